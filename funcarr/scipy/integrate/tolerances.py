"""Whether a step is accurate enough: for a state, and for derivatives, whose units are unknown."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, scalar
from funcarr.core.types import FLOAT64, INT64
from funcarr.scipy.integrate.methods import State

__all__ = ["DerivativeTolerance", "LaneTolerance", "Limits", "Tolerance", "Trial", "largest_finite"]

_PART_OF_DIGITS = 2 / 3
# A step is tiny or short if it is under this part of the time between two outputs.
_TINY, _SHORT = 1e-9, 1e-4
_ROUGH = 1e-3  # an error over this part of a step's motion shows that the slope is not smooth
_NEAR_MISS = 30  # in tolerances
_CAUTION = 0.3  # in tolerances: added for an excused element, so that steps grow slowly
_MOST_TURNS = 15  # odd, so that an element that keeps switching ends up excused
_NEGLIGIBLE = 1e-20  # relative to an array's largest; resolving less would take tiny steps


class Limits(NamedTuple):
    """A solver's options, as float64 scalars. `Tolerance` also takes tolerances by element."""

    rtol: Array
    atol: Array
    mxstep: Array
    hmax: Array


class Trial(NamedTuple):
    """A step that was tried. `share` is its length over the time between the outputs around it."""

    before: State
    after: State
    errors: State
    motions: State  # about how far each element travelled
    share: Array


class Tolerance:
    """`atol + rtol * abs(y)`, for a state of `count` arrays."""

    def __init__(self, limits: Limits, count: int) -> None:
        self.limits, self.count = limits, count

    def rtol(self, x: Array) -> Array:
        return fnp.maximum(self.limits.rtol, float(fnp.finfo(x.dtype).eps))

    def size(self, values: State, before: State, after: State) -> Array:
        """The root mean square over the state, in units of the tolerance."""
        total, values = scalar(0, FLOAT64), values[: self.count]
        for x, a, b in zip(values, before, after):
            relative = self.rtol(x) * fnp.maximum(abs(a), abs(b))
            allowed = self.limits.atol + relative + np.finfo(float).tiny
            total += fnp.sum(fnp.where(allowed < np.inf, abs(x) / allowed, np.inf) ** 2)
        return fnp.sqrt(total / max(1, sum(x.size for x in values)))

    def first_memory(self, y: State) -> State:
        """What is carried from one step to the next, before there has been any."""
        return []

    def judge(self, trial: Trial, memory: State) -> tuple[Array, State]:
        """The step's error over what is allowed, and what to remember."""
        return self.size(trial.errors, trial.before, trial.after), memory


class DerivativeTolerance(Tolerance):
    """For a state followed by derivatives, along tangents or cotangents whose size is `unit`.

    `atol` says what is negligible in the state. It says nothing of a slope in a parameter, which
    may be 1e-20 and matter. So each element is also kept to two thirds of the digits of `rtol`,
    however small it is.

    That cannot be done for an element that is only rounding error, or that jumps from zero. Such an
    element is *excused*: it has only an absolute tolerance, until it changes smoothly again.
    The memory is the largest derivative so far, and then each element's *turns*: how often it has
    gone into or out of that state.
    """

    def __init__(self, limits: Limits, count: int, unit: Array) -> None:
        super().__init__(limits, count)
        self.unit, self.coarse_rtol = unit, limits.rtol**_PART_OF_DIGITS

    def first_memory(self, y: State) -> State:
        return [self.unit, *(p.zeros(x.type._replace(dtype=INT64)) for x in y)]

    def judge(self, trial: Trial, memory: State) -> tuple[Array, State]:
        (largest, *turns), peaks = memory, [largest_finite([x]) for x in trial.before]
        ratios = [
            self._ratios(trial, k, x & 1 == 1, peaks[k], largest) for k, x in enumerate(turns)
        ]
        excess = fnp.sqrt(_greatest([fnp.sum(x * x) / max(1, x.size) for x in ratios]))
        turns = [_turned(trial, k, *pair, excess) for k, pair in enumerate(zip(turns, ratios))]
        return excess, [_greatest([largest, *peaks[self.count :]]), *turns]

    def _ratios(self, trial: Trial, k: int, excused: Array, peak: Array, largest: Array) -> Array:
        """Each error in one array, over what is allowed."""
        before, after, info = trial.before[k], trial.after[k], fnp.finfo(trial.before[k].dtype)
        size, rtol = fnp.maximum(abs(before), abs(after)), self.rtol(before)
        atol = lenient = self.limits.atol
        if k >= self.count:
            atol = fnp.minimum(atol, rtol) * self.unit
            lenient = fnp.maximum(atol, float(info.eps) * largest)
        coarse_rtol = fnp.maximum(self.coarse_rtol, float(info.eps) ** _PART_OF_DIGITS)
        strict = fnp.minimum(atol, coarse_rtol * (size + self._negligible(trial, k, size, peak)))
        allowed = fnp.where(excused, lenient, strict) + rtol * size
        ratios = abs(trial.errors[k]) / (allowed + float(info.tiny) / float(info.eps))
        ratios += fnp.where(excused, _CAUTION, 0)
        # A derivative that a tiny step does not keep finite is NaN or infinite, and stays so.
        is_lost = ((trial.share < _TINY) | ~fnp.isfinite(before)) & (k >= self.count)
        is_finite = (ratios < np.inf) & (allowed < np.inf)
        return p.select(is_finite, ratios, fnp.where(is_lost, 0, np.inf))

    def _negligible(self, trial: Trial, k: int, size: Array, peak: Array) -> Array:
        """The size below which an array's elements need keep no digits."""
        return _NEGLIGIBLE * peak


class LaneTolerance(DerivativeTolerance):
    """For arrays whose second half have a last axis of lanes, each of which has its own unit.

    With `scales_atol`, a lane's absolute tolerance is to its largest element as `atol` is to the
    state's. That saves the many tiny steps that would follow each element up from zero.
    """

    def __init__(self, limits: Limits, count: int, scales_atol: bool) -> None:
        super().__init__(limits, count, scalar(1, FLOAT64))
        self.scales_atol = scales_atol

    def _negligible(self, trial: Trial, k: int, size: Array, peak: Array) -> Array:
        axes = tuple(range(size.ndim - (2 * k >= len(trial.before))))
        largest = fnp.max(fnp.where(size < np.inf, size, 0), axes, initial=0)
        if not self.scales_atol:
            return _NEGLIGIBLE * largest
        part = fnp.fmin(self.limits.rtol, self.limits.atol / largest_finite(trial.before[:1]))
        return part / self.coarse_rtol * largest


def _turned(trial: Trial, k: int, turns: Array, ratios: Array, excess: Array) -> Array:
    """The turns of one array's elements after this step."""
    is_smooth = abs(trial.errors[k]) < _ROUGH * trial.motions[k]
    # Rounding error makes the solver crawl: its steps are short and rough, and only just fail. A
    # step that is too long for a smooth slope is rough too, but fails by far.
    crawls = (trial.share < _SHORT) & (ratios > 1) & (ratios < _NEAR_MISS) & ~is_smooth
    # Zeros are excused with the rest, or each would stall a front that spreads over them.
    is_stuck = (trial.share < _TINY) & ~(excess <= 1) & ((ratios > 1) | (trial.before[k] == 0))
    turn = p.select(
        turns & 1 == 1, is_smooth & ~is_stuck & (turns < _MOST_TURNS), crawls | is_stuck
    )
    return turns + p.cast(turn, INT64)


def _greatest(numbers: Sequence[Array]) -> Array:
    return functools.reduce(fnp.maximum, numbers, scalar(0, FLOAT64))


def largest_finite(arrays: Sequence[Array]) -> Array:
    """The greatest size among the elements that are finite."""
    return _greatest([fnp.max(fnp.where(fnp.isfinite(x), abs(x), 0), initial=0) for x in arrays])
