"""Sorting. Every full sort is stable, NaN is last, and derivatives follow their elements."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.types import DTypeLike, canonical_dtype
from funcarr.eager.plans import planned
from funcarr.numpy.analysis.common import cut, require
from funcarr.numpy.arguments import Integers, as_axis, check_option
from funcarr.numpy.shapes import with_axis
from funcarr.primitives.rules import Operation

__all__ = ["argpartition", "argsort", "lexsort", "partition", "sort", "sort_complex"]

_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")


def _along(function: Callable[[Array], Array], a: ArrayLike, axis: int | None, flip: bool) -> Array:
    """Reversing before as well as after keeps ties in order when descending."""
    x, axis = with_axis(a, axis)
    step = -1 if flip else 1
    rows = cut(p.move_axis(x, axis, -1), -1, None, None, step)
    return p.move_axis(cut(function(rows), -1, None, None, step), -1, axis)


@planned(1)
def sort(
    a: ArrayLike,
    axis: int | None = -1,
    *,
    kind: str | None = None,
    order: None = None,
    stable: bool = True,
    descending: bool = False,
) -> Array:
    """A sorted copy. It is always stable, which meets every `kind`. Descending, NaN is first.

    >>> import funcarr.numpy as fnp
    >>> fnp.sort([3, 1, 2], descending=True)
    Array([3, 2, 1], dtype=int64)
    """
    check_option("order", order, (None,))
    check_option("kind", kind, _KINDS)
    return _along(p.sort, a, axis, descending)


@planned(1)
def argsort(
    a: ArrayLike, axis: int | None = -1, *, kind: str | None = None, order: None = None,
    stable: bool = True, descending: bool = False, dtype: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """The indices that `sort` takes its elements from, as int64 or as `dtype`.

    >>> import funcarr.numpy as np
    >>> np.argsort(np.array([30, 10, 20]))
    Array([1, 2, 0], dtype=int64)
    """
    check_option("order", order, (None,))
    check_option("kind", kind, _KINDS)
    x, axis = with_axis(fnp.atleast_1d(a), axis)
    last, dtype = x.shape[axis] - 1, canonical_dtype(int if dtype is None else dtype)
    require(dtype.kind in "iu" and last <= np.iinfo(dtype).max, f"{dtype} cannot hold index {last}")
    indices = _along(p.argsort, x, axis, descending)
    return p.cast(last - indices if descending else indices, dtype)


@planned(1)
def lexsort(keys: ArrayLike | Sequence[ArrayLike], axis: int = -1) -> Array:
    """The indices that sort by the last key, with ties broken by the one before, and so on."""
    arrays = [as_array(key) for key in (keys if isinstance(keys, tuple | list) else as_array(keys))]
    require(bool(arrays), "lexsort needs at least one key", TypeError)
    shapes = {key.shape for key in arrays}
    require(len(shapes) == 1, f"lexsort needs keys of one shape, but got {sorted(shapes)}")
    if not arrays[0].ndim:
        return as_array(0)
    axis = as_axis(axis, arrays[0].ndim)
    first, *others = (p.move_axis(key, axis, -1) for key in arrays)
    order = p.argsort(first)
    for key in others:
        order = p.take_last(order, p.argsort(p.take_last(key, order)))
    return p.move_axis(order, -1, axis)


def _partitioned(operation: Operation, a: ArrayLike, kth: Integers, axis: int | None) -> Array:
    x, axis = with_axis(a, axis)
    size, ranks = x.shape[axis], np.asarray(kth)
    require(ranks.dtype.kind in "iu", f"kth must be an integer, not {kth!r}", TypeError)
    inside = not x.size or bool(np.all((-size <= ranks) & (ranks < size)))
    require(inside, f"kth {kth} is out of bounds for an axis of size {size}")
    places = tuple(sorted({k % size for k in ranks.ravel().tolist()})) if x.size else ()
    return _along(functools.partial(operation, kth=places), x, axis, flip=False)


@planned(1)
def partition(a: ArrayLike, kth: int | Sequence[int], axis: int | None = -1) -> Array:
    """A copy with element `kth` in its sorted place, and none larger before or smaller after it."""
    return _partitioned(p.partition, a, kth, axis)


@planned(1)
def argpartition(a: ArrayLike, kth: int | Sequence[int], axis: int | None = -1) -> Array:
    """Indices that partition `a`. Within each part, their order may differ from `partition`'s."""
    return _partitioned(p.argpartition, a, kth, axis)


@planned(1)
def sort_complex(a: ArrayLike) -> Array:
    """Complex numbers sorted by real part, then by imaginary part."""
    x = sort(a)
    if x.dtype.kind == "c":
        return x
    return p.cast(x, np.dtype(np.complex64 if x.dtype.char in "bBhH" else np.complex128))
