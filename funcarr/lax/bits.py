"""Changing dtypes, and working on the bits of numbers."""

import math

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.types import DType, DTypeLike, canonical_dtype, is_inexact
from funcarr.eager.plans import planned
from funcarr.lax.casting import warn_unless_whole
from funcarr.lax.promotion import aligned, promote

__all__ = [
    "bitcast_convert_type", "clz", "convert_element_type", "reduce_precision",
    "shift_right_arithmetic", "shift_right_logical",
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
    if target == narrow:
        words = p.reshape(words, shape=(*x.shape, 1))
        parts = [p.cast(words >> 8 * narrow.itemsize * k, narrow) for k in range(count)]
        return _bitcast(p.concatenate(parts, x.ndim), dtype)
    if x.shape[-1:] != (count,):
        raise error(ValueError, f"to become {dtype}, {x.type} needs a last axis of length {count}")
    shifts = p.cast(p.iota(size=count) * (8 * narrow.itemsize), wide)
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


@planned(1)
def clz(x: ArrayLike) -> Array:
    """How many zero bits come before the highest one."""
    x = as_array(x)
    if x.dtype.kind not in "iu":
        raise error(TypeError, f"clz counts the bits of integers, not of {x.type}")
    bits = p.cast(x, unsigned_like(x.dtype))
    for k in range(3 + x.itemsize.bit_length() - 1):
        bits |= bits >> (1 << k)
    return p.cast(p.count_ones(~bits), x.dtype)


@planned(1)
def reduce_precision(operand: ArrayLike, exponent_bits: int, mantissa_bits: int) -> Array:
    """The values rounded to even in a narrower format that has no subnormals. Their slope is 1.

    >>> reduce_precision([1.3, 1e6], exponent_bits=5, mantissa_bits=2)
    Array([1.25,  inf], dtype=float64)
    """
    import ml_dtypes

    x = as_array(operand)
    if not is_inexact(x.dtype) or x.dtype.kind == "c":
        raise error(TypeError, f"reduce_precision takes real floats, not {x.type}")
    if exponent_bits < 1 or mantissa_bits < 0:
        widths = f"{exponent_bits} bits of exponent and {mantissa_bits} of mantissa"
        raise error(ValueError, f"no format has {widths}")
    info, y = ml_dtypes.finfo(x.dtype), x  # type: ignore[no-untyped-call]
    if (dropped := info.nmant - mantissa_bits) > 0:
        bits = p.bitcast(x, dtype=unsigned_like(x.dtype))
        bits = bits + ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1)
        y = p.bitcast(bits >> dropped << dropped, dtype=x.dtype)
    if exponent_bits < info.nexp:
        bias = (1 << exponent_bits - 1) - 1
        y = p.select(abs(y) >= 2.0 ** (bias + 1), p.copysign(p.like(math.inf, y), y), y)
        y = p.select(abs(y) < 2.0 ** (1 - bias), p.copysign(p.like(0, y), y), y)
    return p.with_tangent_of(p.select(x != x, x if mantissa_bits else p.like(math.inf, x), y), x)
