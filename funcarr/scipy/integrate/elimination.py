"""Solving `(I + A) x = b` many times, where `A` has a constant pattern.

The order of elimination and the fill-in are worked out once, while tracing. A small system then
becomes straight-line code, and a narrow band is swept. Any other sparse one loops over tables, and
a dense one goes to LAPACK.

Only LAPACK pivots. `A` is a multiple of a step, so a bad pivot spoils that step's estimate of its
error, and a shorter one is tried, whose matrix is nearer the identity.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, from_numpy
from funcarr.core.types import NDArray
from funcarr.scipy.integrate.bands import Band, band_of, band_solver
from funcarr.transforms.control.scan import scan_trees
from funcarr.transforms.control.while_loop import while_trees

__all__ = ["Pattern", "factored"]

_MOST_WRITTEN_OUT = 100  # entries of the factors; each is compiled again for every solve
_WIDEST_BAND = 6  # on each side of the diagonal; wider rows would not stay in registers
_DENSE = 0.25  # the part of the factors' entries from which LAPACK is quicker than tables

Inverse: TypeAlias = Callable[[Array], Array]


class Pattern(NamedTuple):
    """The places of a square matrix's entries, as the bytes of int64 vectors so that they hash."""

    size: int
    rows: bytes
    columns: bytes

    @property
    def places(self) -> tuple[NDArray, NDArray]:
        return np.frombuffer(self.rows, np.int64), np.frombuffer(self.columns, np.int64)

    def transposed(self) -> "Pattern":
        return Pattern(self.size, self.columns, self.rows)


class _Factors(NamedTuple):
    """The pattern of both triangles, by rows, after reordering.

    Attributes:
        order: The unknowns in the order in which they are eliminated.
        rows, columns: Those of each entry of the factors, sorted.
        given: Where among those each entry of the matrix lies.
    """

    order: NDArray
    rows: NDArray
    columns: NDArray
    given: NDArray


def factored(pattern: Pattern, entries: Array) -> Inverse:
    """The function that solves for a vector, or for each column of a matrix."""
    factors = _analysed(pattern)
    if factors is None:
        return _dense(pattern, entries)
    if isinstance(factors, Band):
        return band_solver(factors, entries)
    return (_written_out if len(factors.rows) <= _MOST_WRITTEN_OUT else _by_tables)(
        factors, entries
    )


@functools.lru_cache(32)
def _analysed(pattern: Pattern) -> _Factors | Band | None:
    """None if the factors are dense. The pattern is taken to be symmetric."""
    size, most = pattern.size, max(_MOST_WRITTEN_OUT, _DENSE * pattern.size**2)
    if len(pattern.places[0]) > most:
        return None
    band = band_of(size, *pattern.places)
    if band.width <= _WIDEST_BAND and len(pattern.places[0]) > _MOST_WRITTEN_OUT:
        return band
    rank = _minimum_degree(pattern)
    rows, columns = (rank[x] for x in pattern.places)
    later: list[set[int]] = [set() for _ in range(size)]
    for a, b in zip(np.minimum(rows, columns).tolist(), np.maximum(rows, columns).tolist()):
        later[a].add(b)
    for k, neighbours in enumerate(later):
        # Eliminating an unknown links its neighbours, which the first of them passes on.
        neighbours.discard(k)
        if neighbours:
            later[min(neighbours)] |= neighbours
    low = np.repeat(np.arange(size), list(map(len, later)))
    high = np.array([k for neighbours in later for k in neighbours], np.int64)
    keys = np.sort(np.r_[low * size + high, high * size + low, np.arange(size) * (size + 1)])
    given = np.searchsorted(keys, rows * size + columns)
    return None if len(keys) > most else _Factors(np.argsort(rank), *divmod(keys, size), given)


def _minimum_degree(pattern: Pattern) -> NDArray:
    """When to eliminate each unknown, for little fill-in. SuperLU says so only by factoring."""
    from scipy import sparse  # it is slow to import
    from scipy.sparse.linalg import splu

    size, places = pattern.size, pattern.places
    ones = sparse.csc_array((np.ones(len(places[0])), places), (size, size))
    dominant = sparse.csc_array(ones + (size + 1) * sparse.eye_array(size))
    factors = splu(dominant, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    return np.asarray(factors.perm_c, np.int64)


def _dense(pattern: Pattern, entries: Array) -> Inverse:
    size = pattern.size
    matrix = fnp.eye(size, dtype=entries.dtype)
    lu, pivots = p.lu(p.scatter_add(matrix, entries, *map(from_numpy, pattern.places), batch=0))
    order = p.row_order(pivots, size)
    return lambda b: p.solve_factored(lu, order, b.reshape(size, -1), transpose=False).reshape(
        b.shape
    )


def _written_out(factors: _Factors, entries: Array) -> Inverse:
    size = len(factors.order)
    rows: list[dict[int, Array]] = [{k: p.like(1, entries)} for k in range(size)]
    for n, at in enumerate(factors.given):
        i, j = int(factors.rows[at]), int(factors.columns[at])
        rows[i][j] = entries[n] + 1 if i == j else entries[n]
    for k, pivot in enumerate(rows):
        pivot[k] = 1 / pivot[k]
        for row in rows[k + 1 :]:
            if k in row:
                row[k] *= pivot[k]
                for j in (j for j in pivot if j > k):
                    row[j] = row[j] - row[k] * pivot[j] if j in row else -row[k] * pivot[j]

    def solve(b: Array) -> Array:
        x = [b[k] for k in factors.order.tolist()]
        for i, row in enumerate(rows):
            for j in sorted(j for j in row if j < i):
                x[i] -= row[j] * x[j]
        for i, row in reversed([*enumerate(rows)]):
            for j in sorted((j for j in row if j > i), reverse=True):
                x[i] -= row[j] * x[j]
            x[i] *= row[i]
        return fnp.stack([x[k] for k in np.argsort(factors.order)])

    return solve


def _read(x: Array, at: Array) -> Array:
    return p.gather(x, at, batch=0)


def _write(x: Array, at: Array, value: Array) -> Array:
    return p.scatter_set(x, value, at, batch=0)


def _for_range(
    start: Array, stop: Array, step: Callable[[Array, Array], Array], first: Array
) -> Array:
    last: Array = while_trees(
        lambda x: x[0] < stop, lambda x: (x[0] + 1, step(*x)), (start, first)
    )[1]
    return last


def _eliminated(factors: _Factors, entries: Array) -> Array:
    """The factors' entries, with pivots inverted. Each row in turn is spread out and reduced."""
    size, columns = len(factors.order), from_numpy(factors.columns)
    bounds = np.searchsorted(factors.rows, np.arange(size + 1))
    is_pivot = factors.rows == factors.columns
    starts, pivots, stops = map(from_numpy, (bounds[:-1], np.flatnonzero(is_pivot), bounds[1:]))

    def reduce_row(
        carry: tuple[Array, Array], row: tuple[Array, Array, Array]
    ) -> tuple[tuple[Array, Array], None]:
        (lu, line), (start, pivot, stop) = carry, row

        def subtract_row(at: Array, line: Array) -> Array:
            k = _read(columns, at)
            factor = _read(line, k) * _read(lu, _read(pivots, k))

            def subtract(at: Array, line: Array) -> Array:
                return p.scatter_add(line, -factor * _read(lu, at), _read(columns, at), batch=0)

            return _for_range(
                _read(pivots, k) + 1, _read(stops, k), subtract, _write(line, k, factor)
            )

        line = _for_range(
            start, stop, lambda at, line: _write(line, _read(columns, at), _read(lu, at)), line
        )
        line = _for_range(start, pivot, subtract_row, line)
        lu = _for_range(
            start, stop, lambda at, lu: _write(lu, at, _read(line, _read(columns, at))), lu
        )
        return (_write(lu, pivot, 1 / _read(lu, pivot)), line), None

    identity = from_numpy(is_pivot.astype(entries.dtype))
    first = p.scatter_add(identity, entries, from_numpy(factors.given), batch=0)
    carry = first, p.zeros(entries.type.with_shape((size,)))
    lu: Array = scan_trees(reduce_row, carry, (starts, pivots, stops), size, False)[0][0]
    return lu


def _by_tables(factors: _Factors, entries: Array) -> Inverse:
    lu, (order, rows, columns, _) = _eliminated(factors, entries), factors
    pivots = np.flatnonzero(rows == columns)
    # With each column of U over its pivot, both sweeps are one list of updates, and then a scaling.
    updates = np.r_[np.flatnonzero(rows > columns), np.flatnonzero(rows < columns)[::-1]]
    updates = updates[_by_depth(rows[updates], columns[updates], len(order))]
    divisors = _read(lu, from_numpy(pivots[columns[updates]]))
    is_upper = from_numpy(rows[updates] < columns[updates])
    weights = -_read(lu, from_numpy(updates)) * fnp.where(is_upper, divisors, 1)
    table = weights, from_numpy(order[rows[updates]]), from_numpy(order[columns[updates]])
    scales = _read(lu, from_numpy(pivots[np.argsort(order)]))

    def update(x: Array, row: tuple[Array, Array, Array]) -> tuple[Array, None]:
        weight, target, source = row
        return p.scatter_add(x, weight * _read(x, source), target, batch=0), None

    def solve(b: Array) -> Array:
        x: Array = scan_trees(update, b, table, len(updates), False)[0] if len(updates) else b
        return (x.T * scales).T

    return solve


def _by_depth(targets: NDArray, sources: NDArray, size: int) -> NDArray:
    """An order for the updates in which neighbours seldom wait for each other's results."""
    written, read, depths = [0] * size, [0] * size, []
    for target, source in zip(targets.tolist(), sources.tolist()):
        depths.append(depth := 1 + max(written[source], written[target], read[target]))
        written[target], read[source] = depth, max(read[source], depth)
    return np.argsort(np.array(depths, np.int64), kind="stable")
