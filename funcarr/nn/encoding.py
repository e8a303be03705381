"""Labels as vectors."""

from numpy.lib.array_utils import normalize_axis_index

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.types import FLOAT64, DTypeLike, canonical_dtype
from funcarr.lax.arrays import as_shape

__all__ = ["one_hot"]


def one_hot(
    x: ArrayLike, num_classes: int, *, dtype: DTypeLike | None = None, axis: int = -1
) -> Array:
    """Whether each label equals 0, 1, ... along a new axis. A label that is no class gives zeros.

    >>> one_hot([2, -1], 3, dtype=int)
    Array([[0, 0, 1],
           [0, 0, 0]], dtype=int64)
    """
    x = as_array(x)
    axis = normalize_axis_index(axis, x.ndim + 1)
    shape = as_shape((*x.shape[:axis], num_classes, *x.shape[axis:]))
    labels = p.broadcast_along(x, shape, p.other_axes(len(shape), [axis]))
    matches = labels == p.axis_iota(shape, axis)
    return p.cast(matches, FLOAT64 if dtype is None else canonical_dtype(dtype))
