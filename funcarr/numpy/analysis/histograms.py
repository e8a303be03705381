"""Counting values in bins. The counts are differentiable in their weights."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.types import BOOL, FLOAT64, INT64, UINT64, ArrayType, NDArray, is_inexact
from funcarr.eager.direct import at_once
from funcarr.eager.plans import planned
from funcarr.lax.promotion import promote_inexact
from funcarr.numpy.analysis.common import natural, require, vector
from funcarr.numpy.analysis.searching import searchsorted
from funcarr.numpy.shapes import ravel

__all__ = ["bincount", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]


def _weights_for(x: Array, weights: ArrayLike | None) -> Array:
    """The flattened weights of the values `x`."""
    given = p.full(1, ArrayType(x.shape, INT64)) if weights is None else as_array(weights)
    require(given.shape == x.shape, f"weights have shape {given.shape}, not {x.shape}")
    return ravel(p.cast(given, INT64) if given.dtype.kind == "b" else given)


def _totals(bins: Array, inside: Array, weights: Array, size: int) -> Array:
    """The weight in each bin. One more bin collects what is outside, and is dropped."""
    empty = p.zeros(weights.type.with_shape((size + 1,)))
    return p.scatter_add(empty, weights, fnp.where(inside, bins, size), batch=0)[:size]


def _in_double(x: Array) -> Array:
    return p.cast(x, fnp.result_type(x.dtype, FLOAT64))


def _bincount_on_numpy(x: NDArray, weights: NDArray | None, minlength: int) -> NDArray:
    if x.itemsize == 8 and x.item(x.argmax()) == 2**63 - 1:
        raise OverflowError  # so would NumPy's length, and it would write out of bounds
    return np.bincount(x, weights, minlength)


def bincount(
    x: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0, *, length: int | None = None
) -> Array:
    """How often each of 0, 1, 2, ... occurs. `jit` needs a `length`; larger values are dropped.

    >>> import funcarr.numpy as fnp
    >>> fnp.bincount([0, 2, 2, 7], length=4)
    Array([1, 0, 2, 0], dtype=int64)
    """
    values = vector("x", x)
    whole = values.dtype.kind in "biu" or not values.size
    require(whole, f"bincount takes integers, not {values.dtype}", TypeError)
    if length is None and values.dtype != UINT64:
        given = None if weights is None else as_array(weights)
        found = at_once(_bincount_on_numpy, values, given, minlength) if values.size else None
        if found is not None:
            return found
    values = p.cast(values, INT64)
    values = p.checked(values, values >= 0, ValueError, "bincount cannot count {}", values)
    if length is None:
        largest = int(values.concrete("bincount without `length=`").max(initial=-1))
        length = max(largest + 1, natural("minlength", minlength))
    length = natural("length", length)
    require(minlength <= length, f"minlength {minlength} is more than length {length}")
    amounts = _weights_for(values, weights)
    amounts = amounts if weights is None else _in_double(amounts)
    return _totals(values, values < length, amounts, length)


def _outer_edges(x: Array, range: Any) -> tuple[Array, Array]:
    if range is None:
        range = (fnp.min(x), fnp.max(x)) if x.size else (0, 1)
    require(len(range) == 2, f"range must be a pair, but has {len(range)} entries")
    _, low, high = promote_inexact(fnp.zeros((), x.dtype), *range)
    usable = fnp.isfinite(low) & fnp.isfinite(high) & (low <= high)
    low = p.checked(low, usable, ValueError, "the range of a histogram must be finite and rise")
    margin = fnp.where(low == high, p.like(0.5, low), 0)
    return low - margin, high + margin


@planned(1)
def histogram_bin_edges(
    a: ArrayLike, bins: Any = 10, range: Any = None, weights: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """The edges that `histogram` uses. `bins` is a count, the edges, or a NumPy rule's name."""
    x = as_array(a)
    require(x.dtype.kind != "c", "histograms do not take complex numbers", TypeError)
    _weights_for(x, weights)
    if isinstance(bins, str):
        require(weights is None, f"bins={bins!r} cannot take weights", TypeError)
        count = len(np.histogram_bin_edges(x.concrete(f"bins={bins!r}"), bins, range)) - 1
    elif as_array(bins).ndim:
        edges = vector("bins", bins)
        require(len(edges) > 0, "bins must have an edge")
        return p.checked(edges, edges[:-1] <= edges[1:], ValueError, "bins must rise monotonically")
    else:
        count = natural("bins", bins)
    require(count > 0, "there must be at least one bin")
    low, high = _outer_edges(x, range)
    return as_array(fnp.linspace(low, high, count + 1, dtype=low.dtype))


def _binned(columns: Sequence[Array], edges: Sequence[Array], weights: Array) -> Array:
    shape = tuple(len(e) - 1 for e in edges)
    cell, inside = as_array(0), as_array(True)
    for x, e, count in zip(columns, edges, shape):
        cell = cell * count + searchsorted(e[1:-1], x, "right")
        inside &= (e[0] <= x) & (x <= e[-1])
    return p.reshape_to(_totals(cell, inside, weights, math.prod(shape)), shape)


def _density(counts: Array, edges: Sequence[Array]) -> Array:
    density = counts / fnp.sum(counts)
    for axis, e in enumerate(edges):
        density /= p.broadcast_along(_in_double(e[1:] - e[:-1]), counts.shape, (axis,))
    return density


def _count_on_numpy(x: NDArray, edges: NDArray, weights: NDArray | None) -> Any:
    """Weights need even bins: for others NumPy takes differences of a running sum."""
    if weights is None:
        return np.histogram(x, edges)[0]
    wide = weights.astype(np.result_type(weights, FLOAT64), copy=False)
    return np.histogram(x, len(edges) - 1, (edges[0], edges[-1]), weights=wide)[0]


def _count(x: Array, edges: Array, weights: Array | None) -> Array:
    return _binned([ravel(x)], [edges], _weights_for(x, weights))


_count_in_any_bins, _count_like_numpy = planned(3)(_count), planned(3, _count_on_numpy)(_count)


def histogram(
    a: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    weights: ArrayLike | None = None,
    density: bool | None = None,
) -> tuple[Array, Array]:
    """The count or weight in each bin, and the edges. Only the last bin includes its upper edge."""
    x, weights = as_array(a), None if weights is None else as_array(weights)
    edges = histogram_bin_edges(x, bins, range, weights)
    is_even = type(bins) is int and x.dtype.char in "fd" and x.dtype == edges.dtype
    suits_numpy = x.dtype != BOOL if weights is None else is_even and is_inexact(weights.dtype)
    counts = (_count_like_numpy if suits_numpy else _count_in_any_bins)(x, edges, weights)
    return _density(counts, [edges]) if density else counts, edges


def _is_sequence(x: object) -> bool:
    return isinstance(x, list | tuple) or bool(getattr(x, "ndim", 0))


@planned(1)
def histogramdd(
    sample: ArrayLike | Sequence[ArrayLike],
    bins: Any = 10,
    range: Any = None,
    weights: ArrayLike | None = None,
    density: bool | None = None,
) -> tuple[Array, list[Array]]:
    """The histogram of points, given as the rows of an array or as a list of coordinates."""
    points = as_array(sample)
    require(points.ndim in (1, 2), f"sample must have one or two axes, not shape {points.shape}")
    columns = list(fnp.atleast_2d(points if isinstance(sample, list | tuple) else points.T))
    count = len(columns)
    bins = bins if _is_sequence(bins) else [bins] * count
    ranges = [None] * count if range is None else range
    require(len(bins) == len(ranges) == count, f"bins and range need {count} entries each")
    edges = [histogram_bin_edges(*arguments) for arguments in zip(columns, bins, ranges)]
    counts = _in_double(_binned(columns, edges, _weights_for(columns[0], weights)))
    return _density(counts, edges) if density else counts, edges


@planned(2)
def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: Any = 10,
    range: Any = None,
    weights: ArrayLike | None = None,
    density: bool | None = None,
) -> tuple[Array, Array, Array]:
    """The histogram of points in a plane, and its edges along `x` and along `y`."""
    if _is_sequence(bins) and len(bins) > 2:
        bins = [bins, bins]
    counts, edges = histogramdd([vector("x", x), vector("y", y)], bins, range, weights, density)
    return counts, edges[0], edges[1]
