"""Whether a step is accurate enough: for a state, and for derivatives, whose units are unknown."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, scalar
from funcarr.core.types import BOOL, FLOAT64
from funcarr.scipy.integrate.runge_kutta import State

__all__ = ["DerivativeTolerance", "Limits", "Tolerance", "Trial", "largest_finite"]

_PART_OF_DIGITS = 2 / 3
_FINEST_DETAIL = 1e-5  # as a part of the time between two outputs


class Limits(NamedTuple):
    """The options of `odeint`, as float64 scalars."""

    rtol: Array
    atol: Array
    mxstep: Array
    hmax: Array


class Trial(NamedTuple):
    """A step that was tried. `share` is its length over the time between the outputs around it."""

    before: State
    after: State
    errors: State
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

    That cannot be done for an element that is only rounding error, or that jumps from zero. One
    that still fails at a very short step is *excused*: from then on it has an absolute tolerance.
    The memory is the largest derivative so far, and then flags for the excused elements.
    """

    def __init__(self, limits: Limits, count: int, unit: Array) -> None:
        super().__init__(limits, count)
        self.unit, self.coarse_rtol = unit, limits.rtol**_PART_OF_DIGITS

    def first_memory(self, y: State) -> State:
        return [self.unit, *(p.zeros(x.type._replace(dtype=BOOL)) for x in y)]

    def judge(self, trial: Trial, memory: State) -> tuple[Array, State]:
        (largest, *excused), is_short = memory, trial.share < _FINEST_DETAIL
        ratios = [self._ratios(trial, k, x, largest, is_short) for k, x in enumerate(excused)]
        excess = fnp.sqrt(_greatest([fnp.sum(x * x) / max(1, x.size) for x in ratios]))
        # Zeros are excused with the rest, or each would stall a front that spreads over them.
        gives_up = is_short & ~(excess <= 1)
        excused = [
            old | (gives_up & ((ratio > 1) | (x == 0)))
            for old, ratio, x in zip(excused, ratios, trial.before)
        ]
        return excess, [fnp.maximum(largest, largest_finite(trial.before[self.count :])), *excused]

    def _ratios(
        self, trial: Trial, k: int, excused: Array, largest: Array, is_short: Array
    ) -> Array:
        """Each error in one array, over what is allowed."""
        before, after, info = trial.before[k], trial.after[k], fnp.finfo(trial.before[k].dtype)
        size, rtol = fnp.maximum(abs(before), abs(after)), self.rtol(before)
        atol = lenient = self.limits.atol
        if k >= self.count:
            atol = fnp.minimum(atol, rtol) * self.unit
            lenient = fnp.maximum(atol, float(info.eps) * largest)
        coarse_rtol = fnp.maximum(self.coarse_rtol, float(info.eps) ** _PART_OF_DIGITS)
        floor = fnp.where(excused, lenient, fnp.minimum(atol, coarse_rtol * size))
        allowed = floor + rtol * size + float(info.tiny) / float(info.eps)
        ratios = abs(trial.errors[k]) / allowed
        is_finite = (ratios < np.inf) & (allowed < np.inf)
        if k < self.count:
            return fnp.where(is_finite, ratios, np.inf)
        # A derivative that a short step does not keep finite is NaN or infinite, and stays so.
        return fnp.where(is_finite, ratios, fnp.where(is_short | ~fnp.isfinite(before), 0, np.inf))


def _greatest(numbers: Sequence[Array]) -> Array:
    return functools.reduce(fnp.maximum, numbers, scalar(0, FLOAT64))


def largest_finite(arrays: Sequence[Array]) -> Array:
    """The greatest size among the elements that are finite."""
    return _greatest([fnp.max(fnp.where(fnp.isfinite(x), abs(x), 0), initial=0) for x in arrays])
