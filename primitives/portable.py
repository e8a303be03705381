"""Elementwise primitives in terms of more common ones, for runtimes that lack them.

Declarations name these as `portable`. Floating-point operands are at least single precision.
"""

import math
from collections.abc import Callable

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import FLOAT32, FLOAT64, INT32, T

_ERF_STEP = 0.5  # of the quadrature, whose error is exp(-(pi / step)**2)


def where(condition: Array, x: Array | float, y: Array | float) -> Array:
    """`select`, where one of the choices may be a number."""
    model = next(v for v in (x, y) if isinstance(v, Array))
    return p.select(condition, *(v if isinstance(v, Array) else p.like(v, model) for v in (x, y)))


def _clipped(x: Array, limit: float) -> Array:
    return p.clip(x, p.like(-limit, x), p.like(limit, x))


def _has_sign_bit(x: Array) -> Array:
    return (x < 0) | (1 / x < 0)


def log1p(x: Array) -> Array:
    u = 1 + x
    lost = where((u > 0) & (u < np.inf), (x - (u - 1)) / u, 0)
    return p.log(u) + lost


def expm1(x: Array) -> Array:
    t = p.tanh(x / 2)
    near = where(abs(x) < 1e-18, x, 2 * t / (1 - t))
    return where(abs(x) < 1, near, p.exp(x) - 1)


def _half_exp(x: Array) -> Array:
    root = p.exp(abs(x) / 2)  # so that it overflows no sooner than the result
    return root / 2 * root


def sinh(x: Array) -> Array:
    return where(abs(x) < 20, (p.expm1(x) - p.expm1(-x)) / 2, p.sign(x) * _half_exp(x))


def arcsinh(x: Array) -> Array:
    sign = where(x < 0, p.like(-1, x), 1)
    a = x * sign
    moderate = p.log1p(a + a * a / (1 + p.sqrt(1 + a * a)))
    return sign * where(a < 1e9, moderate, p.log(a) + math.log(2))


def arccosh(x: Array) -> Array:
    moderate = p.log1p(x - 1 + p.sqrt(x - 1) * p.sqrt(x + 1))
    return where(x < 1e9, moderate, p.log(x) + math.log(2))


def arctanh(x: Array) -> Array:
    return (p.log1p(x) - p.log1p(-x)) / 2


def arctan(x: Array) -> Array:
    """The single-precision angle, plus the tangent of the remaining error."""
    x = _clipped(x, 1e18)
    guess = p.stop_gradient(p.cast(p.arctan(p.cast(x, FLOAT32)), FLOAT64))
    sine, cosine = p.sin(guess), p.cos(guess)
    return guess + (x * cosine - sine) / (cosine + x * sine)


def arctan2(y: Array, x: Array) -> Array:
    turn = p.copysign(p.like(math.pi, y), y)
    undefined = (abs(x) == abs(y)) & ((x == 0) | (abs(x) == np.inf))
    ratio = where(undefined, p.sign(y) * p.sign(x), y / x)
    flat = p.arctan(ratio) + where(_has_sign_bit(x), turn, 0)
    return where(abs(y) > abs(x), turn / 2 - p.arctan(x / y), flat)


def hypot(x: Array, y: Array) -> Array:
    large, small = p.maximum(abs(x), abs(y)), p.minimum(abs(x), abs(y))
    length = where(large == 0, 0, large * p.sqrt(1 + (small / large) ** 2))
    return where((abs(x) == np.inf) | (abs(y) == np.inf), np.inf, length)


def logaddexp(x: Array, y: Array) -> Array:
    high, low = p.maximum(x, y), p.minimum(x, y)
    return high + p.log1p(p.exp(where(abs(high) == np.inf, 0, low - high)))


def cbrt(x: Array) -> Array:
    root = p.sign(x) * p.power(abs(x), p.like(1 / 3, x))
    return where((x == 0) | (abs(x) == np.inf), x, root + (x / (root * root) - root) / 3)


def sigmoid_slope(x: Array) -> Array:
    small = p.exp(where(x < 0, x, -x))
    return small / (1 + small) ** 2


def _midpoint_sum(x: Array) -> Array:
    """The midpoint rule for erfc's integral over exp(-t²) / (t² + x²), without its pole term."""
    x = _clipped(x, 40)
    squares = ((np.arange(14) + 0.5) * _ERF_STEP) ** 2
    weights = 2 * _ERF_STEP / math.pi * np.exp(-squares)
    terms = weights.astype(x.dtype) / (squares.astype(x.dtype) + (x * x)[..., None])
    return x * p.exp(-x * x) * p.reduce_sum(terms, axes=(x.ndim,))


def erfc(x: Array) -> Array:
    pole = where(x < math.pi / _ERF_STEP, 2 / (1 + p.exp(2 * math.pi / _ERF_STEP * x)), 0)
    return _midpoint_sum(x) + pole


def by_squaring(times: Callable[[T, T], T], x: T, exponent: int) -> T:
    """`x` to a positive power, in few products."""
    if exponent == 1:
        return x
    root = by_squaring(times, x, exponent // 2)
    square = times(root, root)
    return times(square, x) if exponent % 2 else square


def integer_power(x: Array, exponent: int) -> Array:
    if not exponent:
        return p.full(1, x.type)
    return by_squaring(p.multiply, x if exponent > 0 else 1 / x, abs(exponent))


def power(x: Array, y: Array) -> Array:
    """For integers, which runtimes round through floating point."""
    result = p.like(1, x)
    for _ in range(8 * x.itemsize):
        result, x, y = where(y & 1 == 1, result * x, result), x * x, y >> 1
    return result


def _times_log(x: Array, y: Array, logarithm: Array) -> Array:
    return where((x == 0) & (y == y) & ~(abs(logarithm) < np.inf), 0, x * logarithm)


def ldexp(x: Array, n: Array) -> Array:
    """In three steps, since `2**n` may be out of range where the result is not."""
    n = _clipped(p.cast(n, FLOAT64), 2200)
    third = p.trunc(n / 3)
    step = p.exp2(third)
    return p.cast(p.cast(x, FLOAT64) * step * step * p.exp2(n - 2 * third), x.dtype)


def frexp_exponent(x: Array) -> Array:
    """A rounded logarithm is the exponent, or one less."""
    size = p.cast(where((x != 0) & (abs(x) < np.inf), abs(x), 0.5), FLOAT64)
    guess = p.rint(p.log2(size))
    return p.cast(where(ldexp(size, -guess) < 1, guess, guess + 1), INT32)


def relu(x: Array) -> Array:
    return where(x <= 0, 0, x)


def trunc(x: Array) -> Array:
    return where(x < 0, p.ceil(x), p.floor(x))


def copysign(x: Array, y: Array) -> Array:
    return abs(x) * where(_has_sign_bit(y), p.like(-1, x), 1)


def frexp_fraction(x: Array) -> Array:
    return ldexp(x, -frexp_exponent(x))


def logit(x: Array) -> Array:
    return where(abs(x - 0.5) < 0.25, 2 * p.arctanh(2 * x - 1), p.log(x / (1 - x)))


def xlogy(x: Array, y: Array) -> Array:
    return _times_log(x, y, p.log(y))


def xlog1py(x: Array, y: Array) -> Array:
    return _times_log(x, y, p.log1p(y))


def softplus(x: Array) -> Array:
    return logaddexp(x, p.like(0, x))


def tanh_slope(x: Array) -> Array:
    return 4 * sigmoid_slope(2 * x)


def arcsin(x: Array) -> Array:
    return p.arctan(x / p.sqrt((1 - x) * (1 + x)))


def arccos(x: Array) -> Array:
    return 2 * p.arctan(p.sqrt((1 - x) / (1 + x)))


def cosh(x: Array) -> Array:
    return _half_exp(x) + 0.25 / _half_exp(x)


def erf(x: Array) -> Array:
    return p.tanh(math.pi / _ERF_STEP * x) - _midpoint_sum(x)


def ndtr(x: Array) -> Array:
    return erfc(x * -math.sqrt(0.5)) / 2
