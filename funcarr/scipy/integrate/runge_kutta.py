"""Explicit Runge-Kutta pairs, whose last stage is the first of the next step."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from funcarr import numpy as fnp
from funcarr.core.array import Array
from funcarr.scipy.integrate.methods import Moment, Slope, State, Step, System, combined, times

__all__ = ["DORMAND_PRINCE", "RungeKutta", "explicit_method"]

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


class RungeKutta(NamedTuple):
    """A Butcher tableau without its first row.

    Attributes:
        errors: The weights for the difference from the embedded method.
        rough_errors: Those for a second one of lower order, if there is one.
    """

    nodes: tuple[float, ...]
    weights: tuple[tuple[float, ...], ...]
    order: int
    errors: tuple[float, ...]
    rough_errors: tuple[float, ...] = ()

    @property
    def evaluations(self) -> int:
        return len(self.nodes)

    @property
    def is_stiff(self) -> bool:
        return False

    def interpolating(self) -> "RungeKutta":
        return DORMAND_PRINCE

    def stages(self, slope: Slope, first: Moment, h: Array) -> tuple[State, list[State]]:
        """The state after one step, and the slopes of all its stages."""
        stages = [first.slope]
        for node, weights in zip(self.nodes, self.weights):
            y = [a + b for a, b in zip(first.y, _increment(h, weights, stages))]
            stages.append(slope(y, first.time(node * h)))
        return y, stages

    def step(self, system: System, first: Moment, h: Array) -> Step:
        y, stages = self.stages(system.slope, first, h)
        errors = _increment(h, self.errors, stages)
        if self.rough_errors:
            errors = list(map(_extrapolated, errors, _increment(h, self.rough_errors, stages)))
        # Only Dormand and Prince's pair is asked for this, and only by an adjoint.
        at = _interpolant(first.y, h, stages) if self == DORMAND_PRINCE else _no_interpolant
        return Step(y, stages[-1], errors, at)


DORMAND_PRINCE = RungeKutta(_NODES, _WEIGHTS, 5, _ERROR_WEIGHTS)


@functools.cache
def explicit_method(name: str) -> RungeKutta:
    """`"RK23"`, `"RK45"` or `"DOP853"`."""
    if name == "RK45":
        return DORMAND_PRINCE
    import scipy.integrate  # it is slow to import

    known = getattr(scipy.integrate, name)
    rows = [*(row[:k] for k, row in enumerate(known.A) if k), known.B]
    errors = (known.E5, known.E3) if name == "DOP853" else (known.E,)
    return RungeKutta(
        (*known.C[1:].tolist(), 1.0),
        tuple(tuple(row.tolist()) for row in rows),
        known.error_estimator_order + 1,
        *(tuple(weights.tolist()) for weights in errors),
    )


def _increment(h: Array, weights: Sequence[float], stages: Sequence[State]) -> State:
    return [times(h, x) for x in combined(weights, stages)]


def _extrapolated(fine: Array, rough: Array) -> Array:
    """Hairer's estimate of the error at order 8, from those at orders 5 and 3."""
    fine, rough = abs(fine), 0.1 * abs(rough)
    return fnp.where(fine == 0, 0, fine / fnp.sqrt(1 + (rough / fine) ** 2))


def _no_interpolant(done: Array) -> State:
    raise NotImplementedError("only the method that `interpolating` gives has an interpolant")


def _interpolant(y0: State, h: Array, stages: Sequence[State]) -> Callable[[Array], State]:
    """The state within a step, to order 4, as a function of the fraction that has passed."""
    rises = _increment(h, _WEIGHTS[-1], stages)
    bows = [times(h, k) - rise for k, rise in zip(stages[0], rises)]
    skews = [rise - times(h, k) - bow for k, rise, bow in zip(stages[-1], rises, bows)]
    bumps = _increment(h, _QUARTIC_WEIGHTS, stages)

    def at(done: Array) -> State:
        left = 1 - done
        return [
            y + times(done, rise + times(left, bow + times(done, skew + times(left, bump))))
            for y, rise, bow, skew, bump in zip(y0, rises, bows, skews, bumps)
        ]

    return at
