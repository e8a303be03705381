"""Copies of an array with elements replaced, added or left out."""

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import BOOL, INT64, spliced
from funcarr.eager.direct import at_once
from funcarr.eager.plans import planned
from funcarr.numpy.arguments import along, not_in_place
from funcarr.numpy.conversion import array, asarray
from funcarr.numpy.creation import arange, ones, zeros
from funcarr.numpy.elementwise import where
from funcarr.numpy.grids import indices as grid_indices
from funcarr.numpy.indexing import along_axis, as_indices, numpy_mode
from funcarr.numpy.joining import concatenate
from funcarr.numpy.logic import truth
from funcarr.numpy.positions import coordinates
from funcarr.numpy.repeating import resize
from funcarr.numpy.shapes import broadcast_to, ravel, with_axis
from funcarr.numpy.subscripts import out_of_bounds

__all__ = ["delete", "fill_diagonal", "insert", "place", "put", "put_along_axis"]


@planned(3)
def put(
    a: ArrayLike, ind: ArrayLike, v: ArrayLike, mode: str | None = None, *, inplace: bool = True
) -> Array:
    """A copy with the values, repeated as needed, at these positions of the flattened array."""
    not_in_place("put", inplace)
    x, values = asarray(a), ravel(v)
    if not values.size:
        return x
    index, mode, wraps = numpy_mode(ravel(as_indices(ind)), x.size, mode)
    changed: Array = (
        ravel(x).at[index].set(resize(values, index.shape), mode=mode, wrap_negative_indices=wraps)
    )
    return changed.reshape(x.shape)


@planned(3)
def put_along_axis(
    arr: ArrayLike, indices: ArrayLike, values: ArrayLike, axis: int | None, inplace: bool = True,
    *, mode: str | None = None,
) -> Array:  # fmt: skip
    """A copy with the values at the positions that `take_along_axis` would read."""
    not_in_place("put_along_axis", inplace)
    arr = asarray(arr)
    x, index, axis = along_axis(arr, indices, axis)
    others = grid_indices(x.shape, sparse=True)
    changed: Array = x.at[(*others[:axis], index, *others[axis + 1 :])].set(values, mode=mode)
    return changed.reshape(arr.shape)


@planned(3)
def place(arr: ArrayLike, mask: ArrayLike, vals: ArrayLike, *, inplace: bool = True) -> Array:
    """A copy with the values, in order and repeated as needed, where the mask holds."""
    not_in_place("place", inplace)
    x, chosen = asarray(arr), ravel(truth(mask))
    values = ravel(asarray(vals, x.dtype))
    if chosen.size != x.size or not values.size:
        sizes = f"{chosen.size} and {values.size}"
        raise error(ValueError, f"`place` needs a mask of size {x.size} and values, not {sizes}")
    return p.select(chosen, values[(chosen.cumsum() - 1) % values.size], ravel(x)).reshape(x.shape)


@planned(2)
def fill_diagonal(
    a: ArrayLike, val: ArrayLike, wrap: bool = False, *, inplace: bool = True
) -> Array:
    """A copy with the values, repeated as needed, on the main diagonal."""
    not_in_place("fill_diagonal", inplace)
    x = asarray(a)
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise error(ValueError, f"an array of shape {x.shape} has no main diagonal")
    step = sum(x.shape[-1] ** k for k in range(x.ndim))
    end = x.size if wrap else min(x.size, x.shape[-1] ** x.ndim)
    values, places = ravel(asarray(val, x.dtype)), coordinates(arange(0, end, step), x.shape)
    return p.scatter_set(x, resize(values, places[0].shape), *places, batch=0) if values.size else x


def _as_positions(obj: ArrayLike) -> Array:
    given = asarray(obj)
    return given if given.dtype == BOOL else as_indices(given)


def delete(
    arr: ArrayLike, obj: ArrayLike | slice, axis: int | None = None, *,
    assume_unique_indices: bool = False,
) -> Array:  # fmt: skip
    """The array without some slices along an axis.

    Under `jit`, several traced positions need `assume_unique_indices`, which fixes the length.
    """
    x, axis = with_axis(arr, axis)
    length = x.shape[axis]
    given = obj if isinstance(obj, slice) else _as_positions(obj)
    if (found := at_once(np.delete, x, given, axis)) is not None:
        return found
    if isinstance(given, slice):
        return x[along(axis, np.delete(np.arange(length), given))]
    if isinstance(obj, Array) and obj.dtype != BOOL and obj.size == 1:
        index = p.cast(given, INT64).reshape(())
        message = out_of_bounds(axis, length)
        index = p.checked(index, (-length <= index) & (index < length), IndexError, message, index)
        before, after = (x[along(axis, part)] for part in (slice(-1), slice(1, None)))
        gap = where(index < 0, index + length, index)
        return where(p.axis_iota(before.shape, axis) < gap, before, after)
    if isinstance(obj, Array) and obj.dtype != BOOL and assume_unique_indices:
        kept = ones(length, BOOL).at[given].set(False)
        message = "`delete` was told that its positions are unique, but some repeat"
        kept = p.checked(kept, kept.sum() == length - obj.size, ValueError, message)
        return x[along(axis, kept.nonzero(size=length - obj.size)[0])]
    positions = np.delete(np.arange(length), given.concrete("`delete` without unique indices"))
    return x[along(axis, positions)]


def insert(
    arr: ArrayLike, obj: ArrayLike | slice, values: ArrayLike, axis: int | None = None
) -> Array:
    """The array with values put in before some positions along an axis."""
    x, axis = with_axis(arr, axis)
    length, new = x.shape[axis], array(values, x.dtype, ndmin=x.ndim)
    given = arange(*obj.indices(length)) if isinstance(obj, slice) else asarray(obj)
    if given.ndim > 1:
        raise error(ValueError, f"`insert` needs a position or a vector of them, not {given.type}")
    index = p.cast(as_indices(given.nonzero()[0] if given.dtype == BOOL else given), INT64)
    new = new if index.ndim else p.move_axis(new, 0, axis)
    count = new.shape[axis] if index.size == 1 else index.size
    new = broadcast_to(new, spliced(x.shape, axis, count))
    if isinstance(obj, int | np.integer) and -length <= obj <= length:
        return concatenate(
            [x[along(axis, slice(obj))], new, x[along(axis, slice(obj, None))]], axis
        )
    return _interleaved(x, new, index, axis)


@planned(3)
def _interleaved(x: Array, new: Array, index: Array, axis: int) -> Array:
    """Each new slice lands past those that go in before it. The old ones fill the gaps in order."""
    length, count = x.shape[axis], new.shape[axis]
    inside = (-length <= index) & (index <= length)
    index = p.checked(index, inside, IndexError, out_of_bounds(axis, length), index)
    index = broadcast_to(where(index < 0, index + length, index), count)
    order = p.argsort(index)
    places = p.take_last(index, order) + arange(count)
    is_new = p.scatter_set(zeros(length + count, INT64), ones(count, INT64), places, batch=0)
    old = arange(length + count) - is_new.cumsum()
    sources = p.scatter_set(old, length + order, places, batch=0)
    return concatenate([x, new], axis)[along(axis, sources)]
