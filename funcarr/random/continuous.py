"""Distributions that are formulas in uniform numbers, and so differentiable in their parameters."""

import math
from collections.abc import Sequence

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import FLOAT64, DType, DTypeLike, Shape, canonical_dtype, real_dtype
from funcarr.eager.plans import planned
from funcarr.lax import select
from funcarr.lax.bits import unsigned_like
from funcarr.random.arguments import Size, parameters
from funcarr.random.implicit import wald_draw
from funcarr.random.keys import one_key, random_bits, split
from funcarr.random.staging import compiled_if_large, staged

__all__ = [
    "cauchy", "double_sided_maxwell", "exponential", "gumbel", "laplace", "logistic", "lognormal",
    "maxwell", "normal", "pareto", "rayleigh", "triangular", "truncated_normal", "uniform", "wald",
    "weibull_min",
]  # fmt: skip

_FAR_TAIL = 36  # standard deviations; past this the normal distribution function underflows


def _fractions(key: Array, shape: Shape, dtype: DType) -> Array:
    """Random bits as the fraction of a number in [1, 2), less 1."""
    digits, word = fnp.finfo(dtype).nmant, unsigned_like(dtype)
    source = word if digits > 8 else np.dtype(np.uint8)
    fraction = p.cast(random_bits(key, shape, source), word) >> (8 * source.itemsize - digits)
    return p.bitcast(fraction | int(np.ones((), dtype).view(word)), dtype=dtype) - 1


def unit(key: ArrayLike, shape: Size, dtype: DTypeLike | None = None) -> Array:
    """Uniform on [0, 1)."""
    return staged(_fractions, [one_key(key)], *parameters(shape, dtype)[:2])


def open_unit(key: ArrayLike, shape: Size, dtype: DTypeLike | None = None) -> Array:
    """Uniform on (0, 1), symmetrically: each of `unit`'s values moves up by half a step."""
    u = unit(key, shape, dtype)
    return u + float(fnp.finfo(u.dtype).epsneg)


def _halves(x: Array) -> tuple[Array, Array]:
    """Two numbers that add up to `x`, each with half of its digits."""
    dropped = fnp.finfo(x.dtype).nmant // 2 + 1
    words = p.bitcast(x, dtype=unsigned_like(x.dtype))
    upper = p.bitcast(words >> dropped << dropped, dtype=x.dtype)
    return upper, x - upper


def _scaled(u: Array, width: Array, low: Array) -> Array:
    """`u * width + low` rounded once, since JAX's stream comes from a fused multiply-add."""
    product = u * width
    total = product + low
    if u.itemsize == 2:
        return total
    (a, b), (c, d), added = _halves(u), _halves(width), total - product
    lost_in_product = a * c - product + a * d + b * c + b * d
    lost = p.stop_gradient(lost_in_product + ((product - (total - added)) + (low - added)))
    return total + p.gate(lost == lost, lost)


def uniform(
    key: ArrayLike, shape: Sequence[int] = (), dtype: DTypeLike | None = None,
    minval: ArrayLike = 0.0, maxval: ArrayLike = 1.0,
) -> Array:  # fmt: skip
    """Uniform on `[minval, maxval)`. As with any float, rounding can reach `maxval` itself.

    >>> from funcarr import random
    >>> random.uniform(random.key(0), (2,))
    Array([0.41845711, 0.21629545], dtype=float64)
    """
    if type(minval) is type(maxval) is float and (minval, maxval) == (0, 1):
        return unit(key, shape, dtype)
    shape, dtype, (low, high) = parameters(shape, dtype, minval, maxval)
    return staged(_scaled, [unit(key, shape, dtype), fnp.maximum(high - low, 0), low])


def _normal(key: Array, shape: Shape, dtype: DType) -> Array:
    return _normal_quantile(staged(_fractions, [key], shape, dtype))


@planned(1)
def _normal_quantile(u: Array) -> Array:
    return p.erf_inv(u * 2 + (float(fnp.finfo(u.dtype).epsneg) - 1)) * math.sqrt(2)


def normal(key: ArrayLike, shape: Sequence[int] = (), dtype: DTypeLike | None = None) -> Array:
    """Normal with mean 0 and variance 1. With a complex dtype, each part has half that variance.

    Args:
        key: The same key always gives the same draws.
        shape: The result's.
        dtype: The result's, float64 by default.

    >>> from funcarr import random
    >>> random.normal(random.key(0), (3,)).round(3)
    Array([-0.206, -0.785,  1.816], dtype=float64)
    """
    if dtype is not None and canonical_dtype(dtype).kind == "c":
        parts = (normal(k, shape, real_dtype(canonical_dtype(dtype))) for k in split(key))
        return p.make_complex(*parts) * math.sqrt(0.5)
    return compiled_if_large(_normal, [one_key(key)], *parameters(shape, dtype)[:2])


def _left_quantile(u: Array, low: Array, high: Array) -> Array:
    """For a truncated normal that lies mostly below 0, where `ndtr` keeps its digits."""
    below = p.ndtr(low)
    central = p.ndtri(below + (p.ndtr(high) - below) * u)
    ratio = p.exp((high - low) * (high + low) / 2)
    far = -p.sqrt(high * high - 2 * p.log(ratio + (1 - ratio) * u))
    return select(high < -_FAR_TAIL, far, central)


@planned(3)
def _truncated_quantile(level: Array, lower: Array, upper: Array) -> Array:
    u, low, high = (p.cast(x, FLOAT64) for x in (level, lower, upper))
    flips = low + high > 0
    choices = (1 - u, u), (-high, low), (-low, high)
    x = _left_quantile(*(select(flips, *pair) for pair in choices))
    low, high = p.stop_gradient(lower), p.stop_gradient(upper)
    inside = fnp.nextafter(low, high), fnp.nextafter(high, low)
    return fnp.clip(p.cast(select(flips, -x, x), level.dtype), *inside)


def _truncated_normal(key: Array, lower: Array, upper: Array, shape: Shape) -> Array:
    return _truncated_quantile(open_unit(key, shape, lower.dtype), lower, upper)


def truncated_normal(
    key: ArrayLike, lower: ArrayLike, upper: ArrayLike, shape: Size = None,
    dtype: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """The standard normal distribution, given that it lies strictly between two bounds."""
    shape, _, bounds = parameters(shape, dtype, lower, upper)
    return compiled_if_large(_truncated_normal, [one_key(key), *bounds], shape)


def exponential(key: ArrayLike, shape: Sequence[int] = (), dtype: DTypeLike | None = None) -> Array:
    """Exponential with mean 1."""
    return -p.log1p(-unit(key, shape, dtype))


def is_fine(mode: str | None) -> bool:
    """Whether a sampler's `mode` asks for two uniform numbers for each draw."""
    if mode not in (None, "low", "high"):
        raise error(ValueError, f"mode is 'low' or 'high', not {mode!r}")
    return mode == "high"


def fine_unit(key: ArrayLike, shape: Shape, dtype: DType) -> tuple[Array, Array]:
    """Uniform on [0, 1), as the sum of a coarse part and one that fills its steps."""
    coarse, fine = unit(key, (2, *shape), dtype)
    return coarse, fine * float(fnp.finfo(dtype).eps)


def gumbel(
    key: ArrayLike, shape: Sequence[int] = (), dtype: DTypeLike | None = None,
    mode: str | None = None,
) -> Array:  # fmt: skip
    """Standard Gumbel. `mode="high"` reaches twice as far into the upper tail."""
    shape, dtype, _ = parameters(shape, dtype)
    tiny = float(fnp.finfo(dtype).tiny)
    if not is_fine(mode):
        return -p.log(-p.log(fnp.maximum(unit(key, shape, dtype), tiny)))
    coarse, fine = fine_unit(key, shape, dtype)
    return -p.log(-p.log1p(-(coarse + select(coarse < 0.5, fine, 0) + tiny)))


def cauchy(key: ArrayLike, shape: Sequence[int] = (), dtype: DTypeLike | None = None) -> Array:
    """Standard Cauchy."""
    return p.tan((open_unit(key, shape, dtype) - 0.5) * math.pi)


def laplace(key: ArrayLike, shape: Sequence[int] = (), dtype: DTypeLike | None = None) -> Array:
    """Standard Laplace."""
    u = open_unit(key, shape, dtype) * 2 - 1
    return p.sign(u) * p.log1p(-abs(u))


def logistic(key: ArrayLike, shape: Sequence[int] = (), dtype: DTypeLike | None = None) -> Array:
    """Standard logistic."""
    u = open_unit(key, shape, dtype)
    return p.log(u / (1 - u))


def lognormal(
    key: ArrayLike, sigma: ArrayLike = 1.0, shape: Size = None, dtype: DTypeLike | None = None
) -> Array:
    """The exponential of a normal variable with mean 0 and standard deviation `sigma`."""
    shape, dtype, (sigma,) = parameters(shape, dtype, sigma)
    return p.exp(normal(key, shape, dtype) * sigma)


def pareto(
    key: ArrayLike, b: ArrayLike, shape: Size = None, dtype: DTypeLike | None = None
) -> Array:
    """Pareto on `[1, inf)` with the exponent `b`."""
    shape, dtype, (b,) = parameters(shape, dtype, b)
    return p.exp(exponential(key, shape, dtype) / b)


def rayleigh(
    key: ArrayLike, scale: ArrayLike, shape: Size = None, dtype: DTypeLike | None = None
) -> Array:
    """Rayleigh: the length of a normal vector in the plane."""
    shape, dtype, (sigma,) = parameters(shape, dtype, scale)
    return p.sqrt(p.log(open_unit(key, shape, dtype)) * -2) * sigma


def _maxwell(key: Array, shape: Shape, dtype: DType) -> Array:
    return p.sqrt(fnp.sum(normal(key, (*shape, 3), dtype) ** 2, axis=-1))


def maxwell(key: ArrayLike, shape: Sequence[int] = (), dtype: DTypeLike | None = None) -> Array:
    """Maxwell: the length of a standard normal vector in space."""
    return compiled_if_large(_maxwell, [one_key(key)], *parameters(shape, dtype)[:2])


def random_signs(key: ArrayLike, shape: Size, dtype: DType) -> Array:
    """1 or -1, with equal chances."""
    return p.cast(unit(key, shape) < 0.5, dtype) * 2 - 1


def double_sided_maxwell(
    key: ArrayLike, loc: ArrayLike, scale: ArrayLike, shape: Sequence[int] = (),
    dtype: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """Maxwell with a random sign, scaled and moved. The parameters' axes follow `shape`."""
    inner, dtype, (loc, scale) = parameters(None, dtype, loc, scale)
    shape, (for_size, for_sign) = (*shape, *inner), split(key)
    return random_signs(for_sign, shape, dtype) * maxwell(for_size, shape, dtype) * scale + loc


def weibull_min(
    key: ArrayLike, scale: ArrayLike, concentration: ArrayLike, shape: Sequence[int] = (),
    dtype: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """Weibull, with the survival function `exp(-(x / scale) ** concentration)`."""
    shape, dtype, (size, k) = parameters(shape or None, dtype, scale, concentration)
    return exponential(key, shape, dtype) ** p.reciprocal(k) * size


def _triangular(key: Array, left: Array, mode: Array, right: Array, shape: Shape) -> Array:
    u, width = open_unit(key, shape, mode.dtype), right - left
    rising = left + p.sqrt(u * width * (mode - left))
    falling = right - p.sqrt((1 - u) * width * (right - mode))
    return select(u * width < mode - left, rising, falling)


def triangular(
    key: ArrayLike, left: ArrayLike, mode: ArrayLike, right: ArrayLike, shape: Size = None,
    dtype: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """With a density that rises in a line from `left` to `mode`, and falls to `right`."""
    shape, _, corners = parameters(shape, dtype, left, mode, right)
    return staged(_triangular, [one_key(key), *corners], shape)


def _wald_root(z: Array, u: Array, mean: Array) -> Array:
    half = z * z * mean / 2
    # The two roots are `mean / ratio` and `mean * ratio`; written so, neither cancels.
    ratio = 1 + half + p.sqrt(half) * p.sqrt(half + 2)
    return select(u * (1 + ratio) <= ratio, mean / ratio, mean * ratio)


def wald(
    key: ArrayLike, mean: ArrayLike, shape: Size = None, dtype: DTypeLike | None = None
) -> Array:
    """Inverse Gaussian with this mean and shape 1, by the method of Michael, Schucany and Haas.

    Its derivative in `mean` holds the draw's quantile fixed.
    """
    shape, dtype, (mean,) = parameters(shape, dtype, mean)
    for_roots, for_choice = split(key)
    draws = normal(for_roots, shape, dtype), unit(for_choice, shape, dtype)
    # The choice of root jumps as `mean` moves, so the formula's own slope would be biased.
    draw = staged(_wald_root, [*draws, p.stop_gradient(mean)])
    return wald_draw(p.broadcast_to(mean, shape), draw)
