"""Solving `(I + A) x = b` for a narrow band, in sweeps that keep the last rows in registers."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, from_numpy
from funcarr.core.types import NDArray
from funcarr.transforms.control.scan import scan_trees

__all__ = ["Band", "band_of", "band_solver"]

_Solved: TypeAlias = tuple[list[Array], Array]  # the last few unknowns, and all of them


class Band(NamedTuple):
    """A matrix whose entries lie within `width` of the diagonal, with its unknowns in `order`."""

    order: NDArray
    width: int
    rows: NDArray
    columns: NDArray


def band_of(size: int, rows: NDArray, columns: NDArray) -> Band:
    """In the given order, or in Cuthill and McKee's if that makes it narrower."""
    from scipy import sparse  # it is slow to import
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    def band(order: NDArray) -> Band:
        rank = np.argsort(order)
        width = int(abs(rank[rows] - rank[columns]).max(initial=1))
        return Band(order.astype(np.int64), width, rank[rows], rank[columns])

    graph = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (size, size))
    return min(band(np.arange(size)), band(reverse_cuthill_mckee(graph)), key=lambda x: x.width)


def band_solver(band: Band, entries: Array) -> Callable[[Array], Array]:
    """The function that solves for a vector, or for each column of a matrix."""
    size, width = len(band.order), band.width
    places = map(from_numpy, (band.columns - band.rows + width, band.rows))
    zeros = p.zeros(entries.type.with_shape((2 * width + 1, size)))
    diagonals = list(p.scatter_add(zeros, entries, *places, batch=0))
    diagonals[width] += 1
    before = [[p.like(0, entries)] * (width + 1)] * width
    lower, scales, upper = scan_trees(_eliminate, before, diagonals, size, False)[1]
    order = from_numpy(band.order)

    # The sweeps reorder the unknowns one by one, which is quicker than gathering vectors of them.
    def solve(b: Array) -> Array:
        def down(before: list[Array], row: tuple[Array, list[Array]]) -> tuple[list[Array], Array]:
            before = _substituted(before, p.gather(b, row[0], batch=0), row[1])
            return before, before[-1]

        def up(
            carry: _Solved, row: tuple[Array, Array, Array, list[Array]]
        ) -> tuple[_Solved, None]:
            (before, x), (place, y, scale, weights) = carry, row
            before = _substituted(before, y * scale, weights)
            return (before, p.scatter_set(x, before[-1], place, batch=0)), None

        none = [p.zeros(b.type.with_shape(b.shape[1:]))] * width
        y = scan_trees(down, none, (order, lower), size, False)[1]
        first = none, p.zeros(b.type)
        x: Array = scan_trees(up, first, (order, y, scales, upper[::-1]), size, True)[0][1]
        return x

    return solve


def _eliminate(
    before: list[list[Array]], row: list[Array]
) -> tuple[list[list[Array]], tuple[list[Array], Array, list[Array]]]:
    """A row of each factor. One of U is the inverse of its pivot, and then the rest times that."""
    row, lower = list(row), []
    for k, (scale, *upper) in enumerate(before):
        lower.append(row[k] * scale)
        for j, entry in enumerate(upper, k + 1):
            row[j] -= row[k] * entry
    scale = 1 / row[len(before)]
    upper = [entry * scale for entry in row[len(before) + 1 :]]
    return [*before[1:], [scale, *upper]], (lower, scale, upper)


def _substituted(before: list[Array], x: Array, weights: list[Array]) -> list[Array]:
    """The last few unknowns, after one more. The latest is used last, so that little waits."""
    for weight, known in zip(weights, before):
        x -= weight * known
    return [*before[1:], x]
