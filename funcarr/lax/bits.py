"""Changing dtypes, and working on the bits of numbers."""

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.types import DType, DTypeLike, canonical_dtype
from funcarr.eager.plans import planned
from funcarr.lax.casting import warn_unless_whole
from funcarr.lax.promotion import aligned, promote

__all__ = [
    "bitcast_convert_type", "convert_element_type", "shift_right_arithmetic", "shift_right_logical",
]  # fmt: skip


def unsigned_like(dtype: DType) -> DType:
    """The unsigned integers that are as wide."""
    return np.dtype(f"u{dtype.itemsize}")


def _bitcast(x: Array, dtype: DType) -> Array:
    return x if x.dtype == dtype else p.bitcast(x, dtype=dtype)


def convert_element_type(operand: ArrayLike, new_dtype: DTypeLike) -> Array:
    """The same values in another dtype."""
    x, dtype = as_array(operand), canonical_dtype(new_dtype)
    warn_unless_whole(x.dtype, dtype)
    return p.cast(x, dtype)


@planned(1)
def bitcast_convert_type(operand: ArrayLike, new_dtype: DTypeLike) -> Array:
    """The same bits as another dtype.

    A narrower dtype adds a last axis, with the lowest bits first, and a wider one takes it away.
    """
    x, dtype = as_array(operand), canonical_dtype(new_dtype)
    if x.itemsize == dtype.itemsize:
        return _bitcast(x, dtype)
    words, target = _bitcast(x, unsigned_like(x.dtype)), unsigned_like(dtype)
    narrow, wide = sorted([words.dtype, target], key=lambda word: word.itemsize)
    count = wide.itemsize // narrow.itemsize
    shifts = p.cast(p.iota(size=count) * (8 * narrow.itemsize), wide)
    if target == narrow:
        return _bitcast(p.cast(p.reshape(words, shape=(*x.shape, 1)) >> shifts, narrow), dtype)
    if x.shape[-1:] != (count,):
        raise error(ValueError, f"to become {dtype}, {x.type} needs a last axis of length {count}")
    return _bitcast(p.reduce_sum(p.cast(words, wide) << shifts, axes=(x.ndim - 1,)), dtype)


def _shift_right(x: ArrayLike, y: ArrayLike, kind: str) -> Array:
    x, y = aligned(*promote(x, y))
    if x.dtype.kind not in "iu":
        raise error(TypeError, f"only integers can be shifted, not {x.type}")
    dtype = np.dtype(f"{kind}{x.itemsize}")
    return _bitcast(p.shift_right(_bitcast(x, dtype), _bitcast(y, dtype)), x.dtype)


@planned(2)
def shift_right_arithmetic(x: ArrayLike, y: ArrayLike) -> Array:
    """`x >> y`, filling with copies of the highest bit."""
    return _shift_right(x, y, "i")


@planned(2)
def shift_right_logical(x: ArrayLike, y: ArrayLike) -> Array:
    """`x >> y`, filling with zeros."""
    return _shift_right(x, y, "u")
