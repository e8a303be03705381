"""JAX's types and constants as funcarr's.

A random key of two 32-bit words is one uint64, with the first word in the low half. So it lies in
memory as JAX's does, and whatever moves numbers moves keys too.
"""

from typing import Any

import jax
import numpy as np
from jax.extend.core import AbstractToken

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import BOOL, UINT64, ArrayType, NDArray, canonical_dtype
from funcarr.jax import internals
from funcarr.random.threefry import UINT32, joined

Aval = Any
"""One of JAX's abstract values, whose class is not public."""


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
        if not (is_key(aval) and internals.key_shape(dtype) == (2,)):
            raise Unsupported(f"the dtype {dtype}")
        return ArrayType(shape, UINT64)
    try:
        return ArrayType(shape, BOOL if dtype == jax.dtypes.float0 else canonical_dtype(dtype))
    except TypeError:
        raise Unsupported(f"the dtype {dtype}") from None


def on_host(value: Any, type: ArrayType) -> NDArray:
    """The elements of one of JAX's values, with no copy if they are in the host's memory."""
    if is_key(value):
        words = np.ascontiguousarray(jax.random.key_data(value))
        return words.view(UINT64).reshape(type.shape)
    if getattr(value, "dtype", None) == jax.dtypes.float0:
        return np.zeros(*type)
    return np.asarray(value).astype(type.dtype, copy=False)


def as_array(value: Any, aval: Aval) -> Array:
    type = type_of(aval)
    return Array(on_host(value, type), type)


def words_of(keys: Array) -> Array:
    """`jax.random.key_data`."""
    halves = (p.reshape(p.cast(x, UINT32), shape=(*keys.shape, 1)) for x in (keys, keys >> 32))
    return p.concatenate(list(halves), keys.ndim)


def keys_of(words: Array) -> Array:
    """`jax.random.wrap_key_data`."""
    halves = (p.take_range(words, words.ndim - 1, range(k, k + 1)) for k in (1, 0))
    return p.reshape(joined(*halves), shape=words.shape[:-1])


def conformed(x: Array, type: ArrayType) -> Array:
    """Keys as their words, or words as keys, if that is what `type` has."""
    if (x.dtype, type.dtype) == (UINT64, UINT32) and type.shape == (*x.shape, 2):
        return words_of(x)
    if (x.dtype, type.dtype) == (UINT32, UINT64) and x.shape == (*type.shape, 2):
        return keys_of(x)
    return x
