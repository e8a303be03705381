"""Reading and replacing slices, at starts that may be traced."""

import operator
from collections.abc import Sequence
from typing import TypeAlias

from numpy.lib.array_utils import normalize_axis_index

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.types import INT64, UINT64, NDArray, Shape, T, is_inexact
from funcarr.eager.plans import planned
from funcarr.lax.arrays import as_shape, expand_dims, integers, one_each, squeeze

__all__ = [
    "dynamic_index_in_dim", "dynamic_slice", "dynamic_slice_in_dim", "dynamic_update_index_in_dim",
    "dynamic_update_slice", "dynamic_update_slice_in_dim", "index_in_dim", "slice", "slice_in_dim",
]  # fmt: skip


def _within(x: Array, axis: int, start: int, stop: int, step: int) -> range:
    if not 0 <= start <= stop <= x.shape[axis] or step < 1:
        raise error(IndexError, f"{start}:{stop}:{step} is no slice of axis {axis} of {x.shape}")
    return range(start, stop, step)


@planned(1)
def slice(
    operand: ArrayLike,
    start_indices: Sequence[int],
    limit_indices: Sequence[int],
    strides: Sequence[int] | None = None,
) -> Array:
    """A slice with static bounds, which must lie inside the operand."""
    x = as_array(operand)
    bounds = (start_indices, limit_indices, [1] * x.ndim if strides is None else strides)
    by_axis = zip(*(integers(one_each("a slice's bound", b, x.ndim)) for b in bounds))
    return p.take_window(x, window=tuple(_within(x, k, *b) for k, b in enumerate(by_axis)))


@planned(1)
def slice_in_dim(
    operand: ArrayLike,
    start_index: int | None,
    limit_index: int | None,
    stride: int = 1,
    axis: int = 0,
) -> Array:
    """A static slice along one axis. Negative bounds count from the end."""
    x = as_array(operand)
    axis = normalize_axis_index(axis, x.ndim)
    size = x.shape[axis]
    ends = integers([start_index or 0, size if limit_index is None else limit_index])
    start, stop = (end + size * (end < 0) for end in ends)
    return p.take_range(x, axis, _within(x, axis, start, stop, stride))


@planned(1)
def index_in_dim(operand: ArrayLike, index: int, axis: int = 0, keepdims: bool = True) -> Array:
    """What lies at a static position along one axis."""
    piece = slice_in_dim(operand, index, index + 1 or None, axis=axis)
    return piece if keepdims else squeeze(piece, [axis])


Starts: TypeAlias = Sequence[ArrayLike] | Array | NDArray


def _clamped(start: ArrayLike, length: int, size: int, wraps: bool) -> Array | int:
    """`nearest_start` of one integer, which stays a Python integer if it is known."""
    if isinstance(start, int):
        return min(max(start + length * (wraps and start < 0), 0), length - size)
    index = as_array(start)
    if index.ndim or index.dtype.kind not in "iu":
        raise error(TypeError, f"the start of a slice must be one integer, but is {index.type}")
    return 0 if size == length else nearest_start(index, length, size, wraps)


def nearest_start(index: Array, length: int, size: int, wraps: bool) -> Array:
    """For each integer, the nearest int64 start from which `size` elements fit."""
    wide = p.cast(
        p.minimum(index, p.like(length, index)) if index.dtype == UINT64 else index, INT64
    )
    if wraps:
        wide = p.select(wide < 0, wide + length, wide)
    return p.clip(wide, p.like(0, wide), p.like(length - size, wide))


def _starts(x: Array, starts: Starts, sizes: Shape, wraps: bool) -> list[Array | int]:
    if len(sizes) != x.ndim or any(map(operator.gt, sizes, x.shape)):
        raise error(ValueError, f"a slice of shape {sizes} does not fit in the shape {x.shape}")
    one_each("start_indices", starts, x.ndim)
    return [_clamped(*entry, wraps) for entry in zip(starts, x.shape, sizes)]


def _positions(x: Array, starts: Sequence[Array | int], sizes: Shape) -> tuple[list[Array], int]:
    """Indices for the axes from the first that is cut to the last, and how many come before."""
    cut = [axis for axis in range(x.ndim) if sizes[axis] < x.shape[axis]]
    shape = sizes[: cut[-1] + 1]
    along = lambda axis: p.broadcast_along(p.iota(size=sizes[axis]) + starts[axis], shape, [axis])
    return list(map(along, range(cut[0], len(shape)))), cut[0]


@planned(1)
def dynamic_slice(
    operand: ArrayLike, start_indices: Starts, slice_sizes: Sequence[int], *,
    allow_negative_indices: bool = True,
) -> Array:  # fmt: skip
    """A slice of static shape. A start is moved, if need be, so that the whole slice fits.

    >>> dynamic_slice([0, 1, 2, 3], [3], [2])
    Array([2, 3], dtype=int64)
    """
    x, sizes = as_array(operand), as_shape(slice_sizes)
    starts = _starts(x, start_indices, sizes, allow_negative_indices)
    for axis, start in enumerate(starts):
        if isinstance(start, int):
            x, starts[axis] = p.take_range(x, axis, range(start, start + sizes[axis])), 0
    if x.shape == sizes:
        return x
    indices, batch = _positions(x, starts, sizes)
    return p.gather(x, *indices, batch=batch)


def as_update(update: ArrayLike, x: Array) -> Array:
    """Values to write into `x`, in its dtype, which must be of a kind that holds them."""
    new = as_array(update)
    if is_inexact(new.dtype) and not is_inexact(x.dtype):
        raise error(TypeError, f"cannot write {new.type} into {x.type} without losing fractions")
    if new.dtype.kind == "c" and x.dtype.kind != "c":
        raise error(TypeError, f"cannot write {new.type} into {x.type}, which is real")
    return p.cast(new, x.dtype)


@planned(2)
def dynamic_update_slice(
    operand: ArrayLike, update: ArrayLike, start_indices: Starts, *,
    allow_negative_indices: bool = True,
) -> Array:  # fmt: skip
    """The operand with a slice replaced. Starts are moved as in `dynamic_slice`.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.lax.dynamic_update_slice(np.zeros(4), np.ones(2), [1])
    Array([0., 1., 1., 0.], dtype=float64)
    """
    x = as_array(operand)
    new = as_update(update, x)
    starts = _starts(x, start_indices, new.shape, allow_negative_indices)
    if x.shape == new.shape:
        return new
    indices, batch = _positions(x, starts, new.shape)
    return p.scatter_set(x, new, *indices, batch=batch)


def _with(values: Sequence[T], axis: int, value: T) -> list[T]:
    axis = normalize_axis_index(axis, len(values))
    return [*values[:axis], value, *values[axis + 1 :]]


@planned(1)
def dynamic_slice_in_dim(
    operand: ArrayLike, start_index: ArrayLike, slice_size: int, axis: int = 0, **options: bool
) -> Array:
    """`dynamic_slice` along one axis, with the same options."""
    x = as_array(operand)
    starts, sizes = _with([0] * x.ndim, axis, start_index), _with(x.shape, axis, slice_size)
    return dynamic_slice(x, starts, sizes, **options)


@planned(1)
def dynamic_index_in_dim(
    operand: ArrayLike, index: ArrayLike, axis: int = 0, keepdims: bool = True, **options: bool
) -> Array:
    """What lies at one position along an axis, found as in `dynamic_slice`."""
    piece = dynamic_slice_in_dim(operand, index, 1, axis, **options)
    return piece if keepdims else squeeze(piece, [axis])


@planned(2)
def dynamic_update_slice_in_dim(
    operand: ArrayLike, update: ArrayLike, start_index: ArrayLike, axis: int, **options: bool
) -> Array:
    """`dynamic_update_slice` along one axis, with the same options."""
    x = as_array(operand)
    return dynamic_update_slice(x, update, _with([0] * x.ndim, axis, start_index), **options)


@planned(2)
def dynamic_update_index_in_dim(
    operand: ArrayLike, update: ArrayLike, index: ArrayLike, axis: int, **options: bool
) -> Array:
    """The operand with one position along an axis replaced. The update may lack that axis."""
    x, new = as_array(operand), as_array(update)
    new = new if new.ndim == x.ndim else expand_dims(new, [axis])
    return dynamic_update_slice_in_dim(x, new, index, axis, **options)
