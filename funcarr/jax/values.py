"""JAX's types and constants as funcarr's.

A random key is one number with the bits of its 32-bit words: a uint64 for the usual two, and a
complex128 for four. So it lies in memory as JAX's does, and whatever moves numbers moves keys too.
"""

import math
from typing import Any

import jax
import numpy as np
from jax.extend.core import AbstractToken

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import (
    BOOL,
    FLOAT64,
    UINT64,
    ArrayType,
    DType,
    NDArray,
    canonical_dtype,
)
from funcarr.jax import internals
from funcarr.random.threefry import UINT32, joined

Aval = Any
"""One of JAX's abstract values, whose class is not public."""

BFLOAT16 = canonical_dtype("bfloat16")
_KEY_DTYPES: dict[int, DType] = {1: UINT32, 2: UINT64, 4: np.dtype(np.complex128)}


class Unsupported(Exception):
    """funcarr cannot translate this, so XLA must run it."""


def is_key(x: Any) -> bool:
    return hasattr(x, "dtype") and bool(jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key))


def type_of(aval: Aval) -> ArrayType:
    """Tokens, and the tangents of integers, hold nothing. Booleans stand in for them."""
    if not isinstance(aval, jax.core.ShapedArray):
        if isinstance(aval, AbstractToken):
            return ArrayType((), BOOL)
        raise Unsupported(f"a value of type {aval}")
    shape, dtype = tuple(aval.shape), aval.dtype
    if not all(type(n) is int for n in shape):
        raise Unsupported(f"the symbolic shape {shape}")
    if not isinstance(dtype, np.dtype):
        words = math.prod(internals.key_shape(dtype)) if is_key(aval) else 0
        if words not in _KEY_DTYPES:
            raise Unsupported(f"the dtype {dtype}")
        return ArrayType(shape, _KEY_DTYPES[words])
    try:
        return ArrayType(shape, BOOL if dtype == jax.dtypes.float0 else canonical_dtype(dtype))
    except TypeError:
        raise Unsupported(f"the dtype {dtype}") from None


def on_host(value: Any, type: ArrayType) -> NDArray:
    """The elements of one of JAX's values, with no copy if they are in the host's memory."""
    if is_key(value):
        words = np.ascontiguousarray(jax.random.key_data(value))
        return words.reshape(-1).view(type.dtype).reshape(type.shape)
    if getattr(value, "dtype", None) == jax.dtypes.float0:
        return np.zeros(*type)
    return np.asarray(value).astype(type.dtype, copy=False)


def as_array(value: Any, aval: Aval) -> Array:
    type = type_of(aval)
    return Array(on_host(value, type), type)


def words_of(keys: Array) -> Array:
    """`jax.random.key_data`."""
    if keys.dtype.kind == "c":
        halves = [words_of(p.bitcast(x, dtype=UINT64)) for x in (keys.real, keys.imag)]
        return p.concatenate(halves, keys.ndim)
    words = [keys, keys >> 32] if keys.dtype == UINT64 else [keys]
    columns = [p.reshape(p.cast(x, UINT32), shape=(*keys.shape, 1)) for x in words]
    return p.concatenate(columns, keys.ndim)


def keys_of(words: Array) -> Array:
    """`jax.random.wrap_key_data`."""
    *shape, count = words.shape
    columns = (p.take_range(words, len(shape), range(k, k + 1)) for k in range(count))
    parts = [p.reshape(x, shape=tuple(shape)) for x in columns]
    if count > 1:
        parts = [joined(high, low) for low, high in zip(parts[::2], parts[1::2])]
    return p.make_complex(*(p.bitcast(x, dtype=FLOAT64) for x in parts)) if count > 2 else parts[0]


def conformed(x: Array, type: ArrayType) -> Array:
    """Keys as their words, or words as keys, if that is what `type` has."""
    if _holds_words(type, x.type):
        return p.reshape_to(words_of(x), type.shape)
    if _holds_words(x.type, type):
        return keys_of(p.reshape_to(x, (*type.shape, type.dtype.itemsize // 4)))
    return x


def _holds_words(words: ArrayType, keys: ArrayType) -> bool:
    outer, own = words.shape[: keys.ndim], words.shape[keys.ndim :]
    if words.dtype != UINT32 or outer != keys.shape or not own:
        return False
    return math.prod(own) in _KEY_DTYPES and _KEY_DTYPES[math.prod(own)] == keys.dtype
