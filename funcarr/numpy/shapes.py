"""The same elements under another shape, or in another order."""

import math
import operator
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import Shape
from funcarr.eager.plans import planned
from funcarr.lax.promotion import common_shape
from funcarr.numpy.arguments import (
    Axis,
    Integers,
    as_axes,
    as_axis,
    as_integers,
    as_shape,
    check_option,
)
from funcarr.numpy.conversion import asarray
from funcarr.transforms.shapes import ShapeDtypeStruct

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_shapes",
    "broadcast_to", "expand_dims", "flip", "fliplr", "flipud", "matrix_transpose", "moveaxis",
    "ndim", "permute_dims", "ravel", "reshape", "rollaxis", "rot90", "shape", "size", "squeeze",
    "swapaxes", "transpose",
]  # fmt: skip


def shape(a: ArrayLike | ShapeDtypeStruct) -> Shape:
    """The length of each axis."""
    return a.shape if isinstance(a, np.ndarray | ShapeDtypeStruct) else asarray(a).shape


def ndim(a: ArrayLike | ShapeDtypeStruct) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: ArrayLike | ShapeDtypeStruct, axis: Axis = None) -> int:
    """The number of elements, in all or along some axes."""
    extents = shape(a)
    return math.prod(extents[k] for k in as_axes(axis, len(extents)))


def reshape(a: ArrayLike, shape: Integers, order: str = "C", *, copy: bool | None = None) -> Array:
    """The elements in a new shape, in which one length may be -1 for whatever fits.

    With `copy=False` it raises, as NumPy's does, if the result cannot share the array's memory.

    >>> import funcarr.numpy as np
    >>> np.reshape(np.arange(6), (2, -1))
    Array([[0, 1, 2],
           [3, 4, 5]], dtype=int64)
    """
    if copy is None:
        return _reshaped(a, shape, order)
    x = asarray(a)
    y = _reshaped(x, shape, order)
    if not copy and y.is_plain and y.size and not np.may_share_memory(x.buffer, y.buffer):
        raise error(ValueError, f"this {x.type} cannot take the shape {y.shape} without a copy")
    return y.__copy__() if copy else y


@planned(1)
def _reshaped(a: ArrayLike, shape: Integers, order: str) -> Array:
    x, extents = asarray(a), as_integers(shape)
    if extents.count(-1) == 1:
        known = -math.prod(extents)
        if known > 0 and not x.size % known:
            extents = tuple(x.size // known if n == -1 else n for n in extents)
    if order == "C":
        return p.reshape_to(x, extents)
    check_option("order", order, ("C", "F"))
    return transpose(p.reshape_to(transpose(x), extents[::-1]))


@planned(1)
def ravel(a: ArrayLike, order: str = "C") -> Array:
    """The elements along one axis."""
    x = asarray(a)
    return reshape(x, (x.size,), order)


def with_axis(a: ArrayLike, axis: int | None) -> tuple[Array, int]:
    """An array and one of its axes. Without an axis, the array is flattened."""
    x = ravel(a) if axis is None else asarray(a)
    return x, as_axis(axis or 0, x.ndim)


@planned(1)
def transpose(a: ArrayLike, axes: Axis = None) -> Array:
    """The array with its axes in a new order, reversed by default.

    >>> import funcarr.numpy as np
    >>> np.transpose(np.zeros((2, 3, 4)), (1, 0, 2)).shape
    (3, 2, 4)
    """
    x = asarray(a)
    order = range(x.ndim)[::-1] if axes is None else as_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise error(ValueError, f"axes {axes} don't match an array of shape {x.shape}")
    return p.permute(x, order)


permute_dims = transpose


@planned(1)
def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Array:
    """The array with two axes exchanged."""
    x = asarray(a)
    order, i, j = list(range(x.ndim)), as_axis(axis1, x.ndim), as_axis(axis2, x.ndim)
    order[i], order[j] = j, i
    return p.permute(x, order)


@planned(1)
def matrix_transpose(x: ArrayLike, /) -> Array:
    """The array with its last two axes exchanged."""
    return swapaxes(x, -1, -2)


@planned(1)
def moveaxis(a: ArrayLike, source: Integers, destination: Integers) -> Array:
    """The array with some axes moved, and the others in their old order."""
    x = asarray(a)
    moved, places = as_axes(source, x.ndim), as_axes(destination, x.ndim)
    if len(moved) != len(places):
        raise error(ValueError, f"cannot move the axes {source} to the places {destination}")
    order = list(p.other_axes(x.ndim, moved))
    for place, axis in sorted(zip(places, moved)):
        order.insert(place, axis)
    return p.permute(x, order)


@planned(1)
def rollaxis(a: ArrayLike, axis: int, start: int = 0) -> Array:
    """The array with an axis moved to just before the axis `start`."""
    x = asarray(a)
    axis, start = as_axis(axis, x.ndim), x.ndim if start == x.ndim else as_axis(start, x.ndim)
    return p.move_axis(x, axis, start - (axis < start))


@planned(1)
def expand_dims(a: ArrayLike, axis: Integers = 0) -> Array:
    """The array with new axes of length 1 at these places."""
    x, places = asarray(a), as_integers(axis)
    extents = list(x.shape)
    for place in sorted(as_axes(places, x.ndim + len(places))):
        extents.insert(place, 1)
    return p.reshape_to(x, tuple(extents))


@planned(1)
def squeeze(a: ArrayLike, axis: Axis = None) -> Array:
    """The array without some axes of length 1, or without all of them."""
    x = asarray(a)
    axes = [k for k, n in enumerate(x.shape) if n == 1] if axis is None else as_axes(axis, x.ndim)
    if any(x.shape[k] != 1 for k in axes):
        raise error(ValueError, f"cannot squeeze axis {axis} of shape {x.shape}: its size is not 1")
    return p.reshape_to(x, tuple(n for k, n in enumerate(x.shape) if k not in axes))


def _with_new_axes(arrays: tuple[ArrayLike, ...], *new_axes: tuple[int, ...]) -> Any:
    """Each array, with the new axes that are listed for its number of axes."""
    results = [
        expand_dims(x, new_axes[x.ndim]) if x.ndim < len(new_axes) else x
        for x in map(asarray, arrays)
    ]
    return results[0] if len(results) == 1 else tuple(results)


def atleast_1d(*arys: ArrayLike) -> Any:
    """Each array with at least one axis."""
    return _with_new_axes(arys, (0,))


def atleast_2d(*arys: ArrayLike) -> Any:
    """Each array with at least two axes. A vector becomes a row."""
    return _with_new_axes(arys, (0, 1), (0,))


def atleast_3d(*arys: ArrayLike) -> Any:
    """Each array with at least three axes: `(1, n, 1)` from a vector, `(m, n, 1)` from a matrix."""
    return _with_new_axes(arys, (0, 1, 2), (0, 2), (2,))


def broadcast_shapes(*shapes: Integers) -> Shape:
    """The shape that arrays of these shapes broadcast to."""
    return common_shape(*map(as_shape, shapes))


@planned(1)
def broadcast_to(array: ArrayLike, shape: Integers) -> Array:
    """The array repeated along new leading axes and along its axes of length 1."""
    x, extents = asarray(array), as_shape(shape)
    if x.ndim > len(extents) or any(n not in (1, m) for n, m in zip(x.shape[::-1], extents[::-1])):
        raise error(ValueError, f"cannot broadcast an array of shape {x.shape} to shape {extents}")
    return p.broadcast_to(x, extents)


@planned(8)
def broadcast_arrays(*args: ArrayLike) -> list[Array]:
    """The arrays broadcast to one shape."""
    arrays = list(map(asarray, args))
    extents = common_shape(*(x.shape for x in arrays))
    return [p.broadcast_to(x, extents) for x in arrays]


@planned(1)
def flip(m: ArrayLike, axis: Axis = None) -> Array:
    """The array reversed along some axes, or along all."""
    x = asarray(m)
    axes = as_axes(axis, x.ndim)
    window = tuple(range(n)[:: -1 if k in axes else 1] for k, n in enumerate(x.shape))
    return x if window == p.whole_window(x.shape) else p.take_window(x, window=window)


@planned(1)
def fliplr(m: ArrayLike) -> Array:
    """The array with its columns reversed."""
    return flip(m, 1)


@planned(1)
def flipud(m: ArrayLike) -> Array:
    """The array with its rows reversed."""
    return flip(m, 0)


@planned(1)
def rot90(m: ArrayLike, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Array:
    """The array turned `k` quarter turns from the first of two axes towards the second."""
    x, turns = asarray(m), operator.index(k) % 4
    first, second = as_axes(axes, x.ndim)
    x = flip(x, ((), second, (first, second), first)[turns])
    return swapaxes(x, first, second) if turns % 2 else x
