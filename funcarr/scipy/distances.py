"""The distances between each point of one set and each of another."""

import functools
import operator
from collections.abc import Callable
from typing import TypeVar

from funcarr import lax
from funcarr import primitives as p
from funcarr.core.array import Array

Result = TypeVar("Result")

_PAIRS_AT_ONCE = 1 << 20  # so that memory grows with the sets, and not with their product
_WRITTEN_OUT = 8  # up to this many coordinates, a sum of terms needs no axis for them


def _squared_distances(point: Array, others: Array) -> Array:
    """From the differences, since the expanded square would cancel for points that are close."""
    if not 0 < len(point) <= _WRITTEN_OUT:
        return p.squared_size(point - others).sum(-1)
    return functools.reduce(operator.add, (p.squared_size(x - y) for x, y in zip(point, others.T)))


def over_distances(reduce: Callable[[Array], Result], points: Array, others: Array) -> Result:
    """`reduce` of the squared distances from one point to all `others`, stacked for all points.

    Both sets have a point in each row.
    """

    def of_point(point: Array) -> Result:
        return reduce(_squared_distances(point, others))

    count = max(1, _PAIRS_AT_ONCE // max(1, others.size))
    result: Result = lax.map(of_point, points, batch_size=count)
    return result
