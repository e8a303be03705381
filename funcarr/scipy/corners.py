"""Multilinear interpolation between the corners of the cells of a grid."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import INT64

Place = TypeVar("Place")


class Interval(NamedTuple, Generic[Place]):
    """Along one axis, the grid lines on both sides of each point, and how far between it lies."""

    low: Place
    high: Place
    share: Array


def elements(table: Array, indices: Sequence[Array]) -> Array:
    """`table[indices]`, for indices of one shape that are known to be in range."""
    return p.gather(table, *(p.cast(index, INT64) for index in indices), batch=0)


def blend(
    value_at: Callable[[Sequence[Place]], Array], intervals: Sequence[Interval[Place]],
    chosen: Sequence[Place] = (),
) -> Array:  # fmt: skip
    """The values at the corners, mixed along one axis after another."""
    if not intervals:
        return value_at(chosen)
    (*ends, share), *rest = intervals
    low, high = (blend(value_at, rest, [*chosen, end]) for end in ends)
    share = p.reshape_to(share, share.shape + (1,) * (low.ndim - share.ndim))
    return (1 - share) * low + share * high
