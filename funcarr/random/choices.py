"""Random integers, choices and orders."""

import math
import operator
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from funcarr import lax
from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array, scalar
from funcarr.core.errors import error
from funcarr.core.tracer import is_weak
from funcarr.core.types import INT64, UINT64, DType, DTypeLike, Shape
from funcarr.lax.arrays import as_shape
from funcarr.lax.casting import cast_whole
from funcarr.lax.promotion import promote_inexact
from funcarr.random.arguments import Size, float_dtype, integer_dtype, named_or, sample_shape
from funcarr.random.continuous import fine_unit, gumbel, is_fine, random_signs, unit
from funcarr.random.keys import bits, one_key, split
from funcarr.random.staging import compiled_if_large, staged
from funcarr.random.threefry import UINT32, joined

__all__ = ["bernoulli", "categorical", "choice", "permutation", "rademacher", "randint"]


def _chances(x: ArrayLike) -> Array:
    """In at least single precision, since the steps of a coarser uniform number would show."""
    if is_weak(x):
        return cast_whole(as_array(x), float_dtype(None))
    return p.at_least_single(*promote_inexact(x))


def bernoulli(key: ArrayLike, p: ArrayLike = 0.5, shape: Size = None, mode: str = "low") -> Array:
    """True with the chance `p`. `mode="high"` resolves chances below the dtype's epsilon.

    >>> from funcarr import random
    >>> random.bernoulli(random.key(0), 0.5, (4,))
    Array([ True,  True, False, False], dtype=bool)
    """
    chance = _chances(p)
    shape = sample_shape(shape, chance.shape)
    if not is_fine(mode):
        return unit(key, shape, chance.dtype) < chance
    coarse, fine = fine_unit(key, shape, chance.dtype)
    return fine < chance - coarse


def rademacher(key: ArrayLike, shape: Sequence[int] = (), dtype: DTypeLike | None = None) -> Array:
    """1 or -1, with equal chances."""
    dtype = named_or(dtype, INT64)
    if dtype.kind in "bu":
        raise error(ValueError, f"the dtype {dtype} cannot hold -1")
    return random_signs(key, shape, dtype)


def _nearest(bound: ArrayLike, less: int, dtype: DType) -> Array:
    """The value of this dtype that is nearest to `bound - less`."""
    limits = np.iinfo(dtype)
    if isinstance(bound, int):
        return scalar(min(max(bound - less, limits.min), limits.max), dtype)
    x = as_array(bound)
    x = x if x.dtype == UINT64 else cast_whole(x, INT64)
    own = np.iinfo(x.dtype)
    ends = max(own.min, limits.min) + less, min(own.max, limits.max + less)
    return p.cast(p.clip(x, *(p.like(end, x) for end in ends)) - less, dtype)


def _between(key: Array, low: Array, last: Array, shape: Shape) -> Array:
    """Twice as many bits as the dtype has, modulo the span. A span of 2**64 wraps to 0."""
    span = p.cast(fnp.maximum(last, low), UINT64) - p.cast(low, UINT64) + 1
    upper, lower = (bits(k, shape, UINT64 if low.itemsize == 8 else UINT32) for k in split(key))
    if low.itemsize < 8:
        return p.cast(joined(upper, lower) % span, low.dtype) + low
    weight = (2**32 % span) ** 2 % span
    offset = (upper % span * weight + lower % span) % span
    return p.cast(fnp.where(span == 0, lower, offset), low.dtype) + low


def randint(
    key: ArrayLike, shape: Sequence[int], minval: ArrayLike, maxval: ArrayLike,
    dtype: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """Uniform integers in `[minval, maxval)` that fit the dtype; `minval` if there are none.

    >>> from funcarr import random
    >>> random.randint(random.key(0), (4,), 1, 7)
    Array([4, 6, 6, 6], dtype=int64)
    """
    dtype = integer_dtype(dtype)
    low, last = _nearest(minval, 0, dtype), _nearest(maxval, 1, dtype)
    return staged(_between, [one_key(key), low, last], sample_shape(shape, low.shape, last.shape))


def _shuffled(key: ArrayLike, x: Array, axis: int) -> Array:
    """Sort by random words, often enough that ties in all of them are negligible."""
    key = one_key(key)
    for _ in range(math.ceil(3 * math.log(max(1, x.size), 2**32 - 1))):
        key, for_words = split(key)
        _, x = lax.sort_key_val(bits(for_words, x.shape, UINT32), x, axis)
    return x


def _population(x: ArrayLike) -> tuple[Array | None, int]:
    """An array to draw from, or else None and the number of integers to draw from."""
    if not isinstance(x, int | np.integer) and (x := as_array(x)).ndim:
        return x, 0
    (count,) = as_shape(operator.index(x))
    return None, count


def permutation(key: ArrayLike, x: ArrayLike, axis: int = 0, independent: bool = False) -> Array:
    """An array shuffled along an axis, or for an integer, its `arange` shuffled.

    With `independent`, each line along the axis gets an order of its own.

    >>> from funcarr import random
    >>> random.permutation(random.key(0), 5)
    Array([0, 1, 4, 3, 2], dtype=int64)
    """
    array, count = _population(x)
    array = p.iota(size=count) if array is None else array
    axis = normalize_axis_index(axis, array.ndim)
    if independent or array.ndim == 1:
        return _shuffled(key, array, axis)
    return fnp.take(array, _shuffled(key, p.iota(size=array.shape[axis]), 0), axis)


def categorical(
    key: ArrayLike,
    logits: ArrayLike,
    axis: int = -1,
    shape: Size = None,
    replace: bool = True,
    mode: str | None = None,
) -> Array:
    """Positions along an axis, with the chances `softmax(logits, axis)`.

    `shape` ends with the other axes of `logits`. Without `replace`, the draws along its leading
    axes all differ. `mode` is that of `gumbel`.

    >>> from funcarr import random
    >>> random.categorical(random.key(0), [0.0, 0.0, 2.0], shape=(5,))
    Array([2, 2, 2, 1, 1], dtype=int64)
    """
    logits = _chances(logits)
    axis = normalize_axis_index(axis, logits.ndim)
    shape = sample_shape(shape, logits.shape[:axis] + logits.shape[axis + 1 :])
    extra = len(shape) - logits.ndim + 1
    each = (*shape[extra : extra + axis], logits.shape[axis], *shape[extra + axis :])
    if replace:
        noise = gumbel(key, shape[:extra] + each, logits.dtype, mode)
        return fnp.argmax(noise + logits, extra + axis)
    noisy = gumbel(key, each, logits.dtype, mode) + logits
    _, places = lax.top_k(p.move_axis(noisy, axis, 0), math.prod(shape[:extra]), axis=0)
    return places.reshape(shape)


def _positions(totals: Array, u: Array, shape: Shape) -> Array:
    # A target of 0 would pick a first choice whose weight is 0.
    targets = totals[-1] * fnp.maximum(1 - u, fnp.finfo(u.dtype).epsneg)
    return p.searchsorted(totals, targets.ravel(), right=False).reshape(shape)


def _weighted(
    key: ArrayLike, weights: Array, shape: Shape, replace: bool, mode: str | None
) -> Array:
    usable = (weights >= 0).all() & ((weights > 0).sum() >= (1 if replace else math.prod(shape)))
    message = "the weights of `choice` must not be negative or NaN, and enough must be positive"
    weights = p.checked(p.stop_gradient(weights), usable, ValueError, message)
    if not replace:
        return categorical(key, p.log(weights), 0, shape, replace, mode)
    drawn = key, shape, weights.dtype
    u = fnp.add(*fine_unit(*drawn)) if is_fine(mode) else unit(*drawn)
    return compiled_if_large(_positions, [lax.cumsum(weights), u], shape)


def choice(
    key: ArrayLike,
    a: ArrayLike,
    shape: Sequence[int] = (),
    replace: bool = True,
    p: ArrayLike | None = None,
    axis: int = 0,
    mode: str | None = None,
) -> Array:
    """Draws from along an axis of `a`, or for an integer, from its `arange`, with weights `p`.

    >>> from funcarr import random
    >>> random.choice(random.key(0), 10, (3,), replace=False)
    Array([0, 1, 8], dtype=int64)
    """
    (array, count), shape = _population(a), as_shape(shape)
    count = count if array is None else array.shape[normalize_axis_index(axis, array.ndim)]
    draws = math.prod(shape)
    if draws > count and not (replace and count):
        raise error(ValueError, f"cannot draw {draws} from {count} with replace={replace}")
    if p is not None:
        weights = _chances(p)
        if weights.shape != (count,):
            raise error(ValueError, f"{count} choices need as many weights, not {weights.shape}")
        picks = _weighted(key, weights, shape, replace, mode)
    elif replace:
        picks = randint(key, shape, 0, count)
    else:
        picks = permutation(key, count)[:draws].reshape(shape)
    return picks if array is None else fnp.take(array, picks, axis)
