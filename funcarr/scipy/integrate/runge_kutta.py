"""Dormand and Prince's Runge-Kutta pair of orders 5 and 4. A state is a list of arrays."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import real_dtype

__all__ = ["Slope", "State", "interpolant", "step_errors", "take_step"]

State: TypeAlias = list[Array]
Slope: TypeAlias = Callable[[State, Array], State]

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
_QUARTIC_WEIGHTS = (
    -12715105075 / 11282082432,
    0,
    87487479700 / 32700410799,
    -10690763975 / 1880347072,
    701980252875 / 199316789632,
    -1453857185 / 822651844,
    69997945 / 29380423,
)


def _times(number: Array, x: Array) -> Array:
    return p.cast(number, real_dtype(x.dtype)) * x


def _increment(h: Array, weights: Sequence[float], stages: Sequence[State]) -> State:
    def combined(*ks: Array) -> Array:
        terms = [w * k for w, k in zip(weights, ks) if w]
        return _times(h, sum(terms[1:], terms[0]))

    return list(map(combined, *stages))


def take_step(
    slope: Slope, y0: State, first: State, start: Array, elapsed: Array, h: Array
) -> tuple[State, list[State]]:
    """The state after one step, and the slopes of all its stages, from that of the first."""
    stages = [first]
    for node, weights in zip(_NODES, _WEIGHTS):
        y = [a + b for a, b in zip(y0, _increment(h, weights, stages))]
        stages.append(slope(y, start + (elapsed + node * h)))
    return y, stages


def step_errors(h: Array, stages: Sequence[State]) -> State:
    """How far the result of order 4 is from the one of order 5."""
    return _increment(h, _ERROR_WEIGHTS, stages)


def interpolant(y0: State, h: Array, stages: Sequence[State]) -> Callable[[Array], State]:
    """The state within a step, to order 4, as a function of the fraction that has passed."""
    rises = _increment(h, _WEIGHTS[-1], stages)
    bows = [_times(h, k) - rise for k, rise in zip(stages[0], rises)]
    skews = [rise - _times(h, k) - bow for k, rise, bow in zip(stages[-1], rises, bows)]
    bumps = _increment(h, _QUARTIC_WEIGHTS, stages)

    def at(done: Array) -> State:
        left = 1 - done
        return [
            y + _times(done, rise + _times(left, bow + _times(done, skew + _times(left, bump))))
            for y, rise, bow, skew, bump in zip(y0, rises, bows, skews, bumps)
        ]

    return at
