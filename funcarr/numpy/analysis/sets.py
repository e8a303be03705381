"""Distinct values, and arrays as sets.

Under `jit` and `vmap` the number of results is given as `size=`. They are cut to that, or padded
with `fill_value`, by default the smallest. A repeated value's derivative goes to its first place.
"""

from typing import Any, NamedTuple

import numpy as np

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.types import BOOL, INT64, UINT64, ArrayType
from funcarr.eager.direct import at_once
from funcarr.eager.plans import planned
from funcarr.lax.control_flow import cond
from funcarr.lax.promotion import promote
from funcarr.numpy.analysis.common import to_rows
from funcarr.numpy.analysis.selection import Positions, true_positions
from funcarr.numpy.analysis.sorting import lexsort
from funcarr.numpy.arguments import check_option
from funcarr.numpy.shapes import ravel, with_axis

__all__ = [
    "intersect1d", "isin", "setdiff1d", "setxor1d", "union1d", "unique", "unique_all",
    "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip

_FEW_MEMBERS = 8  # up to here, comparing with each is quicker than searching
_SMALLEST_TABLE, _TABLE_PER_ELEMENT = 1 << 12, 2  # in bytes


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


@planned(1)
def _run_starts(ordered: Array, equal_nan: bool = True) -> Array:
    """Whether each row differs from the one before."""
    this, last = ordered[1:], ordered[:-1]
    differs = (this != last) & ((this == this) | (last == last)) if equal_nan else this != last
    first = p.full(True, ArrayType((min(len(ordered), 1),), BOOL))
    return p.concatenate([first, fnp.any(differs, tuple(range(1, ordered.ndim)))], 0)


@planned(1)
def _row_order(x: Array) -> Array:
    if x.ndim == 1:
        return p.argsort(x)
    return lexsort(to_rows(x, tuple(range(1, x.ndim))).T[::-1]) if x.size else p.iota(size=len(x))


def _run_lengths(starts: Array, size: int | None) -> Array:
    bounds = true_positions("unique", fnp.append(starts, True), None if size is None else size + 1)
    edges = bounds.padded(bounds.positions, len(starts))
    return edges[1:] - edges[:-1]


def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices along an axis, which always come in sorted order.

    On request there follow each one's first index, the indices that rebuild `ar`, and the counts.

    >>> import funcarr.numpy as fnp
    >>> fnp.unique([3, 1, 3], return_counts=True)
    (Array([1, 3], dtype=int64), Array([1, 2], dtype=int64))
    """
    given = as_array(ar)
    x, along = with_axis(given, axis)
    x = p.move_axis(x, along, 0)
    order = _row_order(x) if return_index or return_inverse or x.ndim > 1 else None
    ordered = p.sort(x) if order is None else Positions(order, None).take(x)
    starts = _run_starts(ordered, equal_nan)
    firsts = true_positions("unique", starts, size)
    results = [p.move_axis(firsts.take(ordered, fill_value), 0, along)]
    if order is not None and return_index:
        results.append(firsts.take(order))
    if order is not None and return_inverse:
        runs = p.cumsum(p.cast(starts, INT64), axis=0, reverse=False) - 1
        inverse = p.scatter_set(p.zeros(order.type), runs, order, batch=0)
        results.append(p.reshape_to(inverse, given.shape) if axis is None else inverse)
    if return_counts:
        results.append(_run_lengths(starts, size))
    return results[0] if len(results) == 1 else tuple(results)


def unique_all(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> UniqueAllResult:
    """All four results of `unique`, with every NaN distinct."""
    found = unique(x, True, True, True, equal_nan=False, size=size, fill_value=fill_value)
    return UniqueAllResult(*found)


def unique_counts(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> UniqueCountsResult:
    """The distinct values and their counts, with every NaN distinct."""
    found = unique(x, return_counts=True, equal_nan=False, size=size, fill_value=fill_value)
    return UniqueCountsResult(*found)


def unique_inverse(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> UniqueInverseResult:
    """The distinct values and the indices that rebuild `x`, with every NaN distinct."""
    found = unique(x, return_inverse=True, equal_nan=False, size=size, fill_value=fill_value)
    return UniqueInverseResult(*found)


def unique_values(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> Array:
    """The distinct values, with every NaN distinct."""
    return as_array(unique(x, equal_nan=False, size=size, fill_value=fill_value))


@planned(2)
def _look_up(table: Array, values: Array) -> tuple[Array, Array]:
    """Each value's first place in a sorted table, and whether it is there."""
    places = p.searchsorted(table, values, right=False)
    if not len(table):
        return places, p.zeros(ArrayType(values.shape, BOOL))
    places = fnp.minimum(places, len(table) - 1)
    return places, p.take_last(table, places) == values


def _is_found(x: Array, members: Array) -> Array:
    return _look_up(p.sort(members), x)[1]


def _is_among_integers(x: Array, members: Array) -> Array:
    """Members that lie close together are marked in a table, which needs no sorting."""
    size = max(_SMALLEST_TABLE, _TABLE_PER_ELEMENT * (len(x) + len(members)))
    least = p.cast(members.min(), UINT64)

    def offset(values: Array) -> Array:
        return p.cast(values, UINT64) - least  # what is smaller wraps around to beyond the table

    def is_marked(x: Array, members: Array) -> Array:
        slots = p.cast(offset(members), INT64)
        table = p.zeros(ArrayType((size + 1,), BOOL))  # the last slot is for all that lies outside
        table = p.scatter_set(table, fnp.ones(len(slots), BOOL), slots, batch=0)
        return p.take_last(table, p.cast(fnp.minimum(offset(x), size), INT64))

    return as_array(cond(offset(members.max()) < size, is_marked, _is_found, x, members))


@planned(2)
def _isin(x: Array, members: Array, method: str, invert: bool) -> Array:
    if method == "compare_all" or (method == "auto" and len(members) <= _FEW_MEMBERS):
        found = fnp.any(members[:, None] == ravel(x), 0)
    elif method == "auto" and x.dtype.kind in "iu":
        found = _is_among_integers(ravel(x), members)
    else:
        found = _is_found(ravel(x), members)
    return p.reshape_to(~found if invert else found, x.shape)


def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    method: str = "auto",
) -> Array:
    """Whether each element is among `test_elements`. The result needs no `assume_unique`."""
    check_option("method", method, ("auto", "compare_all", "binary_search", "sort"))
    x, members = promote(as_array(element), ravel(test_elements))
    # The sizes of sets seldom recur, and a plan takes far longer to make than NumPy takes.
    found = None if x.dtype.kind == "V" else at_once(np.isin, x, members, False, bool(invert))
    return _isin(x, members, method, bool(invert)) if found is None else found


def _members(x: Array, selection: Positions, fill: ArrayLike | None) -> Array:
    taken = selection.take(x, 0)
    return selection.padded(taken, taken[:1] if fill is None else fill)


def union1d(
    ar1: ArrayLike, ar2: ArrayLike, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> Array:
    """The sorted, distinct values that are in either array."""
    both = fnp.concatenate([ravel(ar1), ravel(ar2)])
    return as_array(unique(both, size=size, fill_value=fill_value))


def intersect1d(
    ar1: ArrayLike,
    ar2: ArrayLike,
    assume_unique: bool = False,
    return_indices: bool = False,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
) -> Any:
    """The sorted, distinct values that are in both arrays, and on request their first indices."""
    x, y = promote(ravel(ar1), ravel(ar2))
    x_order, y_order = p.argsort(x), p.argsort(y)
    x, y = p.take_last(x, x_order), p.take_last(y, y_order)
    places, shared = _look_up(y, x)
    kept = true_positions("intersect1d", shared if assume_unique else shared & _run_starts(x), size)
    values = _members(x, kept, fill_value)
    if not return_indices:
        return values
    in_y = Positions(kept.take(places), kept.found)
    return values, kept.take(x_order, len(x)), in_y.take(y_order, len(y))


def setdiff1d(
    ar1: ArrayLike,
    ar2: ArrayLike,
    assume_unique: bool = False,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
) -> Array:
    """The distinct values of `ar1` that `ar2` lacks: sorted unless `assume_unique`, 0-padded."""
    x = ravel(ar1) if assume_unique else p.sort(ravel(ar1))
    own = isin(x, ar2, invert=True)
    kept = true_positions("setdiff1d", own if assume_unique else own & _run_starts(x), size)
    return kept.take(x, 0 if fill_value is None else fill_value)


def setxor1d(
    ar1: ArrayLike,
    ar2: ArrayLike,
    assume_unique: bool = False,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
) -> Array:
    """The sorted, distinct values that are in just one of the arrays."""
    sides = [p.sort(x) for x in promote(ravel(ar1), ravel(ar2))]
    own = [~_look_up(other, x)[1] for x, other in zip(sides, sides[::-1])]
    if not assume_unique:
        own = [mask & _run_starts(x) for mask, x in zip(own, sides)]
    both = p.concatenate(sides, 0)
    order = p.argsort(both)
    kept = true_positions("setxor1d", p.take_last(p.concatenate(own, 0), order), size)
    return _members(p.take_last(both, order), kept, fill_value)
