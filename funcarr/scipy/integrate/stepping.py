"""Steps that adapt. The last of each interval ends exactly on the time that was asked for."""

import math
from collections.abc import Callable
from typing import NamedTuple

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, scalar
from funcarr.core.types import BOOL, FLOAT64, INT64
from funcarr.scipy.integrate.methods import Method, Moment, State, Step, System
from funcarr.scipy.integrate.tolerances import Tolerance, Trial
from funcarr.transforms.control.scan import scan_trees
from funcarr.transforms.control.while_loop import while_trees

__all__ = ["Interval", "Progress", "Solver", "Stepper", "intervals_of"]

_SAFETY, _MOST_SHRINKING, _MOST_GROWTH = 0.9, 0.2, 10.0
_CAUTIOUS_STEP = 1e-6
_RESOLUTION = 1e-15  # the shortest step, as a part of the time since the last output
# To settle, a step covers at most this part of what is left, until that is next to nothing.
_SETTLING, _SETTLED = 0.8, 1e-6

_NOT_FINITE = ": the times, the state or its slope hold NaN or infinity"
_UNDERFLOW = (
    ": its step has shrunk to nothing. The solution blows up, or its slope is NaN or infinity on "
    "the way"
)
_TOO_SHORT = ": it needs a step that is shorter than `min_step`"
_TOO_MANY = " in `{}` steps. The system may be stiff or not smooth"


class Solver(NamedTuple):
    """What is static about how a problem is solved.

    Attributes:
        name: `"odeint"` or `"solve_ivp"`, each of which has its own words in errors.
        settles: Whether steps shrink towards each output. That damps the error in a stiff system's
            fast parts, which a slope at the output would magnify.
    """

    name: str
    method: Method
    settles: bool = False


class Interval(NamedTuple):
    """The time between two outputs. Errors name the one with this `number`."""

    start: Array
    length: Array
    number: Array


def intervals_of(times: Array) -> Interval:
    """All the intervals, stacked."""
    return Interval(times[:-1], times[1:] - times[:-1], p.iota(size=len(times) - 1) + 1)


class Progress(NamedTuple):
    """Where the solver stands within an interval."""

    y: State
    slope: State
    step: Array  # the length to try next
    memory: State  # the tolerance's
    elapsed: Array  # from the start of the interval, which keeps digits when times are large
    tries: Array
    arrived: Array

    @staticmethod
    def at_start(y: State, slope: State, step: Array, memory: State) -> "Progress":
        fresh = scalar(0, FLOAT64), scalar(0, INT64), scalar(False, BOOL)
        return Progress(y, slope, step, memory, *fresh)

    def moment(self, interval: Interval) -> Moment:
        return Moment(self.y, self.slope, interval.start, self.elapsed)


class Stepper(NamedTuple):
    """Solves a system.

    Attributes:
        origin: What errors add to the system's time.
        shortest: The step below which it gives up, if the user has set one.
    """

    system: System
    tolerance: Tolerance
    solver: Solver
    is_derivative: bool = False
    origin: Array | float = 0.0
    shortest: Array | None = None

    def begin(self, y: State, t: Array) -> Progress:
        slope = self.system.slope(y, t)
        return Progress.at_start(
            y, slope, self._first_step(y, slope), self.tolerance.first_memory(y)
        )

    def solve(self, y: State, times: Array) -> tuple[Progress, Progress]:
        """The progress at the start of each interval and at its end, stacked."""

        def cross(last: Progress, interval: Interval) -> tuple[Progress, tuple[Progress, Progress]]:
            first = Progress.at_start(last.y, last.slope, last.step, last.memory)
            first = self.vetted(first, interval)._replace(arrived=interval.length == 0)
            last = self.advance(first, interval, interval.length)
            return last, (first, last)

        first = self.begin(y, times[0])
        starts, ends = scan_trees(cross, first, intervals_of(times), len(times) - 1, False)[1]
        return starts, ends

    def advance(self, first: Progress, interval: Interval, goal: Array) -> Progress:
        """Go on until the elapsed time is `goal`."""
        return self.advance_until(first, interval, goal, lambda _, now: now.arrived)[1]

    def advance_until(
        self,
        first: Progress,
        interval: Interval,
        goal: Array,
        stops: Callable[[Progress, Progress], Array],
    ) -> tuple[Progress, Progress]:
        """Step towards `goal`. Gives the two ends of the first try of which `stops` holds."""

        def step(ends: tuple[Progress, Progress]) -> tuple[Progress, Progress]:
            return ends[1], self.attempt(ends[1], interval, goal)

        before, after = while_trees(lambda ends: ~stops(*ends), step, (first, first))
        return before, after

    def step(self, now: Progress, interval: Interval, h: Array) -> Step:
        return self.solver.method.step(self.system, now.moment(interval), h)

    def attempt(self, now: Progress, interval: Interval, goal: Array) -> Progress:
        """Try one step, which is kept if it is accurate enough."""
        step, left = self._next_step(now, interval), goal - now.elapsed
        length = step
        if self.solver.settles:
            is_far = abs(left) > _SETTLED * abs(interval.length)
            length = fnp.where(is_far, fnp.minimum(step, _SETTLING * abs(left)), step)
        is_last = abs(left) <= length
        h = fnp.where(is_last, left, fnp.where(left < 0, -length, length))
        y, slope, errors, _ = self.step(now, interval, h)

        share = fnp.where(h == 0, 0, h / interval.length)
        motions = [abs(h) * (abs(a) + abs(b)) / 2 for a, b in zip(now.slope, slope)]
        trial = Trial(now.y, y, errors, motions, abs(share))
        excess, memory = self.tolerance.judge(trial, now.memory)
        accepted = excess <= 1
        factor = fnp.minimum(_SAFETY * excess ** (-1 / self.solver.method.order), _MOST_GROWTH)
        following = abs(h) * fnp.where(factor > _MOST_SHRINKING, factor, _MOST_SHRINKING)
        was_cut = is_last | (length < step) if self.solver.settles else is_last
        return Progress(
            [p.select(accepted, new, old) for new, old in zip(y, now.y)],
            [p.select(accepted, new, old) for new, old in zip(slope, now.slope)],
            fnp.where(accepted & was_cut, fnp.maximum(step, following), following),
            memory,
            fnp.where(accepted, fnp.where(is_last, goal, now.elapsed + h), now.elapsed),
            now.tries + 1,
            accepted & is_last,
        )

    def _next_step(self, now: Progress, interval: Interval) -> Array:
        # The checks are on the step, which every result needs.
        limits = self.tolerance.limits
        step = fnp.minimum(now.step, limits.hmax)
        too_many = _TOO_MANY.format("mxstep" if self.solver.name == "odeint" else "max_steps")
        checks = {
            _UNDERFLOW: step > _RESOLUTION * abs(now.elapsed),
            too_many: now.tries < limits.mxstep,
        }
        if self.shortest is not None:
            checks[_TOO_SHORT] = step >= self.shortest
        for problem, ok in checks.items():
            step = self._checked(step, ok, problem, now, interval)
        return step

    def _checked(
        self, step: Array, ok: Array, problem: str, now: Progress, interval: Interval
    ) -> Array:
        name = "the derivative of " * self.is_derivative + f"`{self.solver.name}`"
        if self.solver.name == "odeint":
            place, detail = "reach t[{}]", interval.number
        else:
            time = self.origin + interval.start + now.elapsed
            place, detail = "get past t = {float}", p.bitcast(time, dtype=INT64)
        return p.checked(step, ok, RuntimeError, f"{name} cannot {place}{problem}", detail)

    def _first_step(self, y: State, slope: State) -> Array:
        size, speed = self.tolerance.size(y, y, y), self.tolerance.size(slope, y, y)
        guess = fnp.minimum(0.01 * size / speed, (0.01 / speed) ** 0.2)
        is_useful = (size > 1e-5) & (speed > 1e-5) & (guess > 0)
        return p.select(is_useful, guess, p.like(_CAUTIOUS_STEP, guess))

    def vetted(self, last: Progress, interval: Interval) -> Progress:
        """The same, after raising unless all is finite."""
        count = self.tolerance.count
        arrays = [*last.y[:count], *last.slope[:count], interval.start, interval.length]
        is_finite = math.prod((fnp.all(fnp.isfinite(x)) for x in arrays), start=scalar(True, BOOL))
        return last._replace(step=self._checked(last.step, is_finite, _NOT_FINITE, last, interval))
