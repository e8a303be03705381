"""Divided differences of any function, accurate however close the points are.

The usual quotient cancels between close points. There the mean of a derivative over them gives the
same number (Hermite and Genocchi), by quadrature. How close is close depends on the function, so no
distance decides: the mean is taken wherever the quotient is too rounded to contradict it. Across a
jump they disagree, and the quotient is right.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import NDArray
from funcarr.primitives.decompositions.shared import epsilon
from funcarr.transforms.derivatives import jvp

__all__ = ["Differences", "Functions"]

Functions: TypeAlias = Callable[[Array], Array]
"""Several functions, element by element, stacked along a new first axis."""

_ROUNDING = 2  # of a function's value, in epsilons


class _Entry(NamedTuple):
    """A divided difference, and the size of the terms whose rounding it carries."""

    value: Array
    size: Array


def _slope(functions: Functions) -> Functions:
    return lambda x: jvp(functions, (x,), (fnp.ones_like(x),))[1]


@functools.cache
def _simplex_rules(order: int) -> tuple[NDArray, NDArray]:
    """Grundmann and Möller's points, and their weights in the rules of degrees 5 and 3."""
    points, weights = [], []
    for level in range(3):
        parts = order + 1 + 2 * level
        pair = [
            (-1) ** (s - level) * parts ** (2 * s + 1)
            / (4**s * math.factorial(s - level) * math.factorial(order + 1 + s + level))
            if level <= s else 0
            for s in (2, 1)
        ]  # fmt: skip
        for corners in itertools.combinations_with_replacement(range(order + 1), level):
            points.append(
                (2 * np.bincount(np.array(corners, int), minlength=order + 1) + 1) / parts
            )
            weights.append(pair)
    return np.array(points), np.array(weights).T


def _in_order(indices: Sequence[Array]) -> list[Array]:
    found = list(indices)
    for i, j in itertools.combinations(range(len(found)), 2):
        found[i], found[j] = fnp.minimum(found[i], found[j]), fnp.maximum(found[i], found[j])
    return found


class Differences:
    """Those of the first function, at points that rise. The others help to choose a formula."""

    def __init__(self, functions: Functions, points: Array) -> None:
        self.functions, self.points = functions, points
        values = functions(points)
        sizes, moved = abs(p.stop_gradient(values)), abs(points * _slope(functions)(points))
        self.zeroth = _Entry(values, sizes + fnp.where(fnp.isfinite(moved), moved, 0))
        self.largest = fnp.max(fnp.where(fnp.isfinite(sizes), sizes, 0), axis=1)
        grid = fnp.broadcast_arrays(fnp.arange(len(points))[:, None], fnp.arange(len(points)))
        pair = _in_order(grid)
        self.first = self._next(pair, *(self._entry([k]) for k in pair))

    def at(self, indices: Sequence[Array]) -> Array:
        """The difference over the points that these name, which broadcast."""
        return self._entry(_in_order(fnp.broadcast_arrays(*indices))).value[0]

    def _entry(self, indices: Sequence[Array]) -> _Entry:
        if len(indices) <= 2:
            table = self.zeroth if len(indices) == 1 else self.first
            return _Entry(*(p.move_axis(_read(x, indices), -1, 0) for x in table))
        row = [self._entry(indices[k : k + 2]) for k in range(len(indices) - 1)]
        for width in range(3, len(indices) + 1):  # Newton's triangle
            row = [self._next(indices[k : k + width], *row[k : k + 2]) for k in range(len(row) - 1)]
        return row[0]

    def _means(self, points: Sequence[Array]) -> list[Array]:
        """A finer estimate and a coarser one."""
        derivative, order = self.functions, len(points) - 1
        for _ in range(order):
            derivative = _slope(derivative)
        shares, weights = _simplex_rules(order)
        places = [
            sum((x - points[0]) * float(share) for x, share in zip(points[1:], row[1:])) + points[0]
            for row in shares
        ]
        values = fnp.unstack(derivative(fnp.stack(places)), axis=1)
        return [sum(y * float(w) for y, w in zip(values, rule) if w) for rule in weights]  # type: ignore[misc]

    def _next(self, indices: Sequence[Array], left: _Entry, right: _Entry) -> _Entry:
        points = [_read(self.points[None], [k])[..., 0] for k in indices]
        is_tie, eps = points[-1] == points[0], epsilon(self.points)
        gap = fnp.where(is_tie, 1, points[-1] - points[0])
        quotient, size = (right.value - left.value) / gap, (left.size + right.size) / gap
        mean, coarse = self._means(points)
        discord = abs(mean - quotient)
        # A formula such as `log(1 + x)` rounds by more than its own size suggests.
        floor = self.largest.reshape(-1, *[1] * gap.ndim) / gap ** (len(points) - 1)
        is_settled = abs(mean - coarse) <= eps ** (2 / 3) * abs(mean)
        limit = fnp.where(is_settled, eps ** (2 / 3) * (size + floor), _ROUNDING * eps * size)
        takes_mean = is_tie | fnp.all(discord <= limit, axis=0)
        return _Entry(fnp.where(takes_mean, mean, quotient), fnp.where(takes_mean, abs(mean), size))


def _read(table: Array, indices: Sequence[Array]) -> Array:
    """The functions' axis comes first in the table, and last in the result."""
    return p.gather(p.move_axis(table, 0, -1), *indices, batch=0)
