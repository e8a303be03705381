"""Small compositions of views, for rules and for the layers above. They record no identity."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, scalar
from funcarr.core.types import FLOAT32, ArrayType, Axes, DType, NDArray, Shape, spliced
from funcarr.scalar.formats import is_half

__all__ = [
    "at_least_single", "axis_iota", "broadcast_along", "broadcast_to", "cast", "concatenate",
    "full", "like", "move_axis", "other_axes", "permute", "repeat_first", "reshape_to",
    "take_range", "zeros",
]  # fmt: skip


def like(value: complex | np.generic | NDArray, x: Array | ArrayType) -> Array:
    """A number as a scalar with the dtype of `x`."""
    return scalar(value, x.dtype)


def full(value: complex | np.generic | NDArray, type: ArrayType) -> Array:
    return broadcast_along(like(value, type), type.shape, ())


def zeros(type: ArrayType) -> Array:
    return full(0, type)


def cast(x: Array, dtype: DType) -> Array:
    return x if x.dtype == dtype else p.convert(x, dtype=dtype)


def at_least_single(x: Array) -> Array:
    """Half precision as single, in which a long sum neither overflows nor stalls."""
    return cast(x, FLOAT32) if is_half(x.dtype) else x


def other_axes(ndim: int, axes: Iterable[int]) -> Axes:
    return tuple(sorted(set(range(ndim)).difference(axes)))


def reshape_to(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else p.reshape(x, shape=shape)


def broadcast_along(x: Array, shape: Shape, axes: Iterable[int]) -> Array:
    """`x` laid along these axes of `shape`, and repeated along the others."""
    return x if x.ndim == len(shape) else p.broadcast(x, shape=shape, axes=tuple(axes))


def broadcast_to(x: Array, shape: Shape) -> Array:
    """NumPy's broadcasting, to a shape that is known to suit."""
    if x.shape == shape:
        return x
    axes = [axis for axis, n in enumerate(x.shape, len(shape) - x.ndim) if n == shape[axis]]
    return broadcast_along(reshape_to(x, tuple(shape[axis] for axis in axes)), shape, axes)


def repeat_first(x: Array, size: int) -> Array:
    """`x` repeated along a new first axis."""
    return broadcast_along(x, (size, *x.shape), range(1, x.ndim + 1))


def axis_iota(shape: Shape, axis: int) -> Array:
    """Each element's position along one axis."""
    return broadcast_along(p.iota(size=shape[axis]), shape, (axis,))


def permute(x: Array, axes: Iterable[int]) -> Array:
    axes = tuple(axes)
    return x if axes == tuple(range(x.ndim)) else p.transpose(x, axes=axes)


def move_axis(x: Array, source: int, destination: int) -> Array:
    order = list(range(x.ndim))
    order.insert(destination % x.ndim, order.pop(source))
    return permute(x, order)


def take_range(x: Array, axis: int, positions: range) -> Array:
    """A slice along one axis, which is not negative."""
    if positions == range(x.shape[axis]):
        return x
    return p.take_window(x, window=spliced(p.whole_window(x.shape), axis, positions))


def concatenate(pieces: Sequence[Array], axis: int) -> Array:
    """Join arrays of one dtype along an axis, which is not negative."""
    if len(pieces) == 1:
        return pieces[0]
    ends = [0, *accumulate(x.shape[axis] for x in pieces)]
    shape = spliced(pieces[0].shape, axis, ends[-1])
    windows = tuple(spliced(p.whole_window(shape), axis, range(*run)) for run in pairwise(ends))
    return p.assemble(*pieces, shape=shape, windows=windows, add=False)
