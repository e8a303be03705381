"""Steps that adapt. The last of each interval ends exactly on the time that was asked for."""

import math
from typing import NamedTuple

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, scalar
from funcarr.core.types import BOOL, FLOAT64, INT64
from funcarr.scipy.integrate.runge_kutta import Slope, State, step_errors, take_step
from funcarr.scipy.integrate.tolerances import Tolerance, Trial
from funcarr.transforms.control.scan import scan_trees
from funcarr.transforms.control.while_loop import while_trees

__all__ = ["Interval", "Progress", "Stepper", "intervals_of"]

_SAFETY, _MOST_SHRINKING, _MOST_GROWTH = 0.9, 0.2, 10.0
_CAUTIOUS_STEP = 1e-6
_RESOLUTION = 1e-15  # the shortest step, as a part of the time since the last output

_NOT_FINITE = "cannot reach t[{}]: the times, the state or its slope hold NaN or infinity"
_UNDERFLOW = (
    "cannot reach t[{}]: its step has shrunk to nothing. The solution blows up, or "
    "`func` gives NaN or infinity on the way"
)
_TOO_MANY = "cannot reach t[{}] in `mxstep` steps. The system may be stiff or not smooth"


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


class Stepper(NamedTuple):
    """Solves `y' = slope(y, t)`. Errors call it `name`."""

    slope: Slope
    tolerance: Tolerance
    name: str

    def solve(self, y: State, times: Array) -> tuple[Progress, Progress]:
        """The progress at the start of each interval and at its end, stacked."""

        def cross(last: Progress, interval: Interval) -> tuple[Progress, tuple[Progress, Progress]]:
            first = self._entered(last, interval)
            last = self.advance(first, interval, interval.length)
            return last, (first, last)

        slope = self.slope(y, times[0])
        first = Progress.at_start(
            y, slope, self._first_step(y, slope), self.tolerance.first_memory(y)
        )
        starts, ends = scan_trees(cross, first, intervals_of(times), len(times) - 1, False)[1]
        return starts, ends

    def advance(self, first: Progress, interval: Interval, goal: Array) -> Progress:
        """Go on until the elapsed time is `goal`."""
        last: Progress = while_trees(
            lambda now: ~now.arrived, lambda now: self.attempt(now, interval, goal), first
        )
        return last

    def attempt(self, now: Progress, interval: Interval, goal: Array) -> Progress:
        """Try one step, which is kept if it is accurate enough."""
        # The checks are on the step, which every result needs.
        limits = self.tolerance.limits
        step = fnp.minimum(now.step, limits.hmax)
        step = self._checked(step, step > _RESOLUTION * abs(now.elapsed), _UNDERFLOW, interval)
        step = self._checked(step, now.tries < limits.mxstep, _TOO_MANY, interval)
        left = goal - now.elapsed
        is_last = abs(left) <= step
        h = fnp.where(is_last, left, fnp.where(left < 0, -step, step))
        y, stages = take_step(self.slope, now.y, now.slope, interval.start, now.elapsed, h)

        share = fnp.where(h == 0, 0, h / interval.length)
        motions = [abs(h) * (abs(a) + abs(b)) / 2 for a, b in zip(stages[0], stages[-1])]
        trial = Trial(now.y, y, step_errors(h, stages), motions, abs(share))
        excess, memory = self.tolerance.judge(trial, now.memory)
        accepted = excess <= 1
        factor = fnp.minimum(_SAFETY * excess**-0.2, _MOST_GROWTH)
        following = abs(h) * fnp.where(factor > _MOST_SHRINKING, factor, _MOST_SHRINKING)
        return Progress(
            [p.select(accepted, new, old) for new, old in zip(y, now.y)],
            [p.select(accepted, new, old) for new, old in zip(stages[-1], now.slope)],
            fnp.where(accepted & is_last, fnp.maximum(step, following), following),
            memory,
            fnp.where(accepted, fnp.where(is_last, goal, now.elapsed + h), now.elapsed),
            now.tries + 1,
            accepted & is_last,
        )

    def _checked(self, step: Array, ok: Array, problem: str, interval: Interval) -> Array:
        return p.checked(step, ok, RuntimeError, f"{self.name} {problem}", interval.number)

    def _first_step(self, y: State, slope: State) -> Array:
        size, speed = self.tolerance.size(y, y, y), self.tolerance.size(slope, y, y)
        guess = fnp.minimum(0.01 * size / speed, (0.01 / speed) ** 0.2)
        is_useful = (size > 1e-5) & (speed > 1e-5) & (guess > 0)
        return p.select(is_useful, guess, p.like(_CAUTIOUS_STEP, guess))

    def _entered(self, last: Progress, interval: Interval) -> Progress:
        count = self.tolerance.count
        arrays = [*last.y[:count], *last.slope[:count], interval.start, interval.length]
        is_finite = math.prod((fnp.all(fnp.isfinite(x)) for x in arrays), start=scalar(True, BOOL))
        step = self._checked(last.step, is_finite, _NOT_FINITE, interval)
        return Progress.at_start(last.y, last.slope, step, last.memory)
