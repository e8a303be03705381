"""Dormand and Prince's Runge-Kutta pair of orders 5 and 4, with steps that adapt.

A state is a list of arrays. Derivatives go through the steps that were taken, with their lengths
held fixed, but for the last of each interval, which ends exactly on the time that was asked for.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, scalar
from funcarr.core.types import BOOL, FLOAT64, INT64, real_dtype
from funcarr.transforms.control.scan import scan_trees
from funcarr.transforms.control.while_loop import while_trees

__all__ = ["Limits", "Slope", "State", "Stepper", "held", "take_step"]

State = list[Array]
Slope = Callable[[State, Array], State]

_NODES = (1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1)
_WEIGHTS = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
_ERROR_WEIGHTS = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)

_SAFETY, _MOST_SHRINKING, _MOST_GROWTH = 0.9, 0.2, 10.0
_CAUTIOUS_STEP = 1e-6
# As parts of the time since the last output: the shortest step, and the shortest for a probe.
_RESOLUTION, _PROBE_RESOLUTION = 1e-15, 1e-11

_NOT_FINITE = "`odeint` cannot reach t[{}]: the times, the state or its slope hold NaN or infinity"
_UNDERFLOW = (
    "`odeint` cannot reach t[{}]: its step has shrunk to nothing. The solution blows up, or "
    "`func` gives NaN or infinity on the way"
)
_TOO_MANY = "`odeint` cannot reach t[{}] in `mxstep` steps. The system may be stiff or not smooth"


class Limits(NamedTuple):
    """The options of `odeint`, as float64 scalars."""

    rtol: Array
    atol: Array
    mxstep: Array
    hmax: Array


class _Progress(NamedTuple):
    y: State
    slope: State
    step: Array  # the length to try next
    elapsed: Array  # from the start of the interval, which keeps digits when times are large
    tries: Array
    arrived: Array
    taken: Array  # the steps accepted in all intervals so far
    tape: State


def _increment(h: Array, weights: Sequence[float], slopes: Sequence[State]) -> State:
    def combined(*ks: Array) -> Array:
        terms = [w * k for w, k in zip(weights, ks) if w]
        return p.cast(h, real_dtype(ks[0].dtype)) * sum(terms[1:], terms[0])

    return list(map(combined, *slopes))


def _all_finite(arrays: Sequence[Array]) -> Array:
    return math.prod((fnp.all(fnp.isfinite(x)) for x in arrays), start=scalar(True, BOOL))


def held(arrays: Sequence[Array]) -> State:
    return list(map(p.stop_gradient, arrays))


def take_step(slope: Slope, y0: State, first: State, start: Array, elapsed: Array, h: Array) -> Any:
    """The state after one step, and the slopes of all its stages, from that of the first."""
    slopes = [first]
    for node, weights in zip(_NODES, _WEIGHTS):
        y = [a + b for a, b in zip(y0, _increment(h, weights, slopes))]
        slopes.append(slope(y, start + (elapsed + node * h)))
    return y, slopes


class Stepper:
    """Solves `y' = slope(y, t)`. Any arrays after the first `count` only help to choose steps."""

    def __init__(self, slope: Slope, count: int, limits: Limits) -> None:
        self.slope, self.count, self.limits = slope, count, Limits(*held(limits))

    def solve(
        self, y: State, times: Array, tape: Sequence[Array] = ()
    ) -> tuple[State, Array, State]:
        """For each time after the first, the state and the number of steps so far. Then the tape.

        A tape gets a row for each step while it has room: its elapsed time, its length, and the
        state that it starts from.
        """
        slope = self.slope(y, times[0])
        step = self._first_step(held(y[: self.count]), held(slope[: self.count]))
        first = y, slope, step, scalar(0, INT64), list(tape)
        intervals = times[:-1], times[1:], p.iota(size=len(times) - 1) + 1
        last, (states, taken) = scan_trees(self._cross, first, intervals, len(times) - 1, False)
        return states, taken, last[-1]

    def _size(self, values: State, before: State, after: State) -> Array:
        """The root mean square, in units of the tolerance."""
        total = scalar(0, FLOAT64)
        for x, a, b in zip(values, before, after):
            rtol = fnp.maximum(self.limits.rtol, float(fnp.finfo(x.dtype).eps))
            allowed = self.limits.atol + rtol * fnp.maximum(abs(a), abs(b)) + np.finfo(float).tiny
            total += fnp.sum(fnp.where(allowed < np.inf, abs(x) / allowed, np.inf) ** 2)
        return fnp.sqrt(total / max(1, sum(x.size for x in values)))

    def _first_step(self, y: State, slope: State) -> Array:
        size, speed = self._size(y, y, y), self._size(slope, y, y)
        guess = fnp.minimum(0.01 * size / speed, (0.01 / speed) ** 0.2)
        is_useful = (size > 1e-5) & (speed > 1e-5) & (guess > 0)
        return p.select(is_useful, guess, p.like(_CAUTIOUS_STEP, guess))

    def _cross(self, carry: Any, interval: Any) -> Any:
        """Even an empty interval takes a step, through which its ends are differentiated."""
        y, slope, step, *record = carry
        is_finite = _all_finite([*y[: self.count], *slope[: self.count], *interval[:2]])
        step = p.checked(step, is_finite, RuntimeError, _NOT_FINITE, interval[2])
        fresh = scalar(0, FLOAT64), scalar(0, INT64), scalar(False, BOOL)
        first = _Progress(y, slope, step, *fresh, *record)
        last = while_trees(lambda now: ~now.arrived, lambda now: self._try(now, *interval), first)
        return (*last[:3], last.taken, last.tape), (last.y[: self.count], last.taken)

    def _try(self, now: _Progress, start: Array, end: Array, number: Array) -> _Progress:
        # The checks are on the step, which every result and every derivative needs.
        step = fnp.minimum(now.step, self.limits.hmax)
        step = p.checked(
            step, step > _RESOLUTION * abs(now.elapsed), RuntimeError, _UNDERFLOW, number
        )
        step = p.checked(step, now.tries < self.limits.mxstep, RuntimeError, _TOO_MANY, number)
        left = (end - start) - now.elapsed
        is_last = abs(left) <= step
        h = fnp.where(is_last, left, fnp.where(left < 0, -step, step))
        y, slopes = take_step(self.slope, now.y, now.slope, start, now.elapsed, h)

        h = p.stop_gradient(h)
        errors = _increment(h, _ERROR_WEIGHTS, list(map(held, slopes)))
        excess = self._excess(errors, held(now.y), held(y), step / abs(now.elapsed))
        accepted = excess <= 1
        factor = fnp.minimum(_SAFETY * excess**-0.2, _MOST_GROWTH)
        following = abs(h) * fnp.where(factor > _MOST_SHRINKING, factor, _MOST_SHRINKING)
        return _Progress(
            [p.select(accepted, new, old) for new, old in zip(y, now.y)],
            [p.select(accepted, new, old) for new, old in zip(slopes[-1], now.slope)],
            fnp.where(accepted & is_last, fnp.maximum(step, following), following),
            fnp.where(accepted, now.elapsed + h, now.elapsed),
            now.tries + 1,
            accepted & is_last,
            now.taken + p.cast(accepted, INT64),
            [
                p.scatter_set(rows, x, fnp.minimum(now.taken, len(rows) - 1), batch=0)
                for rows, x in zip(now.tape, [now.elapsed, h, *now.y])
            ],
        )

    def _excess(self, errors: State, before: State, after: State, relative_step: Array) -> Array:
        """A step's error over what is allowed. A probe that is singular never stops the solver."""
        own = self._size(errors[: self.count], before, after)
        if len(errors) == self.count:
            return own
        probe = self._size(errors[self.count :], before[self.count :], after[self.count :])
        counts = (probe > own) & (probe < np.inf) & (relative_step > _PROBE_RESOLUTION)
        return p.select(counts, probe, own)
