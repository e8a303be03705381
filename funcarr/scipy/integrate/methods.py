"""What the stepping loop asks of a method. A state is a list of arrays."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import real_dtype

__all__ = ["Method", "Moment", "Slope", "State", "Step", "System", "combined", "times"]

State: TypeAlias = list[Array]
Slope: TypeAlias = Callable[[State, Array], State]


class System(NamedTuple):
    """The equation `y' = slope(y, t)`: the user's, alone or with derivatives of it.

    A stiff method relies on its Jacobian being triangular by arrays, with the user's Jacobian all
    along the diagonal. In an adjoint it is the negative transpose, and then zero for the arrays
    that only add up.

    Attributes:
        inputs: Those of the user's function, from `y` and `t`.
        cotangents: If it is an adjoint, how many arrays come before those that only add up.
    """

    slope: Slope
    inputs: Slope
    cotangents: int = 0


class Moment(NamedTuple):
    """Where a step begins. The time is in two parts, which keeps digits when it is large."""

    y: State
    slope: State
    start: Array
    elapsed: Array

    def time(self, later: Array | float) -> Array:
        return self.start + (self.elapsed + later)


class Step(NamedTuple):
    """Where a step ends. `at` gives the state within it from the fraction that has passed."""

    y: State
    slope: State
    errors: State
    at: Callable[[Array], State]


class Method(Protocol):
    """A one-step method. It is hashable, since programs are found by it."""

    @property
    def order(self) -> int:
        """The power of the step's length in its estimate of the error."""

    @property
    def evaluations(self) -> int:
        """Of the slope, in one step."""

    @property
    def is_stiff(self) -> bool: ...

    def __hash__(self) -> int: ...

    def step(self, system: System, first: Moment, h: Array) -> Step: ...

    def interpolating(self) -> "Method":
        """A method for the same systems whose `Step.at` meets the tolerance."""


def times(number: Array, x: Array) -> Array:
    """The product, in the precision of `x`."""
    return p.cast(number, real_dtype(x.dtype)) * x


def combined(weights: Sequence[float], stages: Sequence[State]) -> State:
    """The weighted sum of some states."""

    def total(*ks: Array) -> Array:
        terms = [w * k for w, k in zip(weights, ks) if w]
        return sum(terms[1:], terms[0])

    return list(map(total, *stages))
