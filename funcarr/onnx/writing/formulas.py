"""Elementwise primitives in terms of others, where ONNX or its runtime has no operator."""

import math
from collections.abc import Callable

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import FLOAT32, FLOAT64, INT32, T
from funcarr.onnx.writing.nodes import node
from funcarr.primitives.rules import Rule

__all__ = ["FORMULAS", "by_squaring"]

_ERF_STEP = 0.5  # of the quadrature, whose error is exp(-(pi / step)**2)

_where: Callable[..., Array] = fnp.where


def _has_sign_bit(x: Array) -> Array:
    return (x < 0) | (1 / x < 0)


def _log1p(x: Array) -> Array:
    u = 1 + x
    lost = _where((u > 0) & (u < np.inf), (x - (u - 1)) / u, 0)
    return p.log(u) + lost


def _expm1(x: Array) -> Array:
    t = p.tanh(x / 2)
    near = _where(abs(x) < 1e-18, x, 2 * t / (1 - t))
    return _where(abs(x) < 1, near, p.exp(x) - 1)


def _half_exp(x: Array) -> Array:
    root = p.exp(abs(x) / 2)  # so that it overflows no sooner than the result
    return root / 2 * root


def _sinh(x: Array) -> Array:
    return _where(abs(x) < 20, (p.expm1(x) - p.expm1(-x)) / 2, p.sign(x) * _half_exp(x))


def _arcsinh(x: Array) -> Array:
    sign = _where(x < 0, p.like(-1, x), 1)
    a = x * sign
    moderate = p.log1p(a + a * a / (1 + p.sqrt(1 + a * a)))
    return sign * _where(a < 1e9, moderate, p.log(a) + math.log(2))


def _arccosh(x: Array) -> Array:
    moderate = p.log1p(x - 1 + p.sqrt(x - 1) * p.sqrt(x + 1))
    return _where(x < 1e9, moderate, p.log(x) + math.log(2))


def _arctanh(x: Array) -> Array:
    return (p.log1p(x) - p.log1p(-x)) / 2


def _arctan(x: Array) -> Array:
    """The single-precision angle, plus the tangent of what it lacks."""
    x = fnp.clip(x, -1e18, 1e18)
    guess = p.stop_gradient(p.cast(p.arctan(p.cast(x, FLOAT32)), FLOAT64))
    sine, cosine = p.sin(guess), p.cos(guess)
    return guess + (x * cosine - sine) / (cosine + x * sine)


def _arctan2(y: Array, x: Array) -> Array:
    turn = p.copysign(p.like(math.pi, y), y)
    undefined = (abs(x) == abs(y)) & ((x == 0) | (abs(x) == np.inf))
    ratio = _where(undefined, p.sign(y) * p.sign(x), y / x)
    flat = p.arctan(ratio) + _where(_has_sign_bit(x), turn, 0)
    return _where(abs(y) > abs(x), turn / 2 - p.arctan(x / y), flat)


def _hypot(x: Array, y: Array) -> Array:
    large, small = p.maximum(abs(x), abs(y)), p.minimum(abs(x), abs(y))
    length = _where(large == 0, 0, large * p.sqrt(1 + (small / large) ** 2))
    return _where((abs(x) == np.inf) | (abs(y) == np.inf), np.inf, length)


def _logaddexp(x: Array, y: Array) -> Array:
    high, low = p.maximum(x, y), p.minimum(x, y)
    return high + p.log1p(p.exp(_where(abs(high) == np.inf, 0, low - high)))


def _cbrt(x: Array) -> Array:
    root = p.sign(x) * p.power(abs(x), p.like(1 / 3, x))
    return _where((x == 0) | (abs(x) == np.inf), x, root + (x / (root * root) - root) / 3)


def _sigmoid_slope(x: Array) -> Array:
    small = p.exp(_where(x < 0, x, -x))
    return small / (1 + small) ** 2


def _midpoint_sum(x: Array) -> Array:
    """The midpoint rule for erfc's integral over exp(-t²) / (t² + x²), without its pole term."""
    x = fnp.clip(x, -40, 40)
    squares = ((np.arange(14) + 0.5) * _ERF_STEP) ** 2
    weights = 2 * _ERF_STEP / math.pi * np.exp(-squares)
    terms = weights.astype(x.dtype) / (squares.astype(x.dtype) + (x * x)[..., None])
    return x * p.exp(-x * x) * fnp.sum(terms, -1)


def _erfc(x: Array) -> Array:
    pole = _where(x < math.pi / _ERF_STEP, 2 / (1 + p.exp(2 * math.pi / _ERF_STEP * x)), 0)
    return _midpoint_sum(x) + pole


def by_squaring(times: Callable[[T, T], T], x: T, exponent: int) -> T:
    """`x` to a positive power, in few products."""
    if exponent == 1:
        return x
    root = by_squaring(times, x, exponent // 2)
    square = times(root, root)
    return times(square, x) if exponent % 2 else square


def _integer_power(x: Array, exponent: int) -> Array:
    if not exponent:
        return p.full(1, x.type)
    return by_squaring(p.multiply, x if exponent > 0 else 1 / x, abs(exponent))


def _power(x: Array, y: Array) -> Array:
    """For integers, which runtimes round through floating point."""
    result = p.like(1, x)
    for _ in range(8 * x.itemsize):
        result, x, y = _where(y & 1 == 1, result * x, result), x * x, y >> 1
    return result


def _binary_node(op: str, x: Array, y: Array, **attributes: str | int) -> Array:
    return node(op, x.shape or y.shape, x, y, data=(0, 1), **attributes)


def _safe_divisor(y: Array) -> Array:
    """Integer division traps on 0 and may on -1. Modulo 1, as modulo these, everything is 0."""
    return _where((y == 0) | (y == -1) if y.dtype.kind == "i" else y == 0, 1, y)


def _fmod(x: Array, y: Array) -> Array:
    if x.dtype.kind == "f":
        return _binary_node("Mod", x, y, fmod=1)
    y = _safe_divisor(y)
    return x - _binary_node("Div", x, y) * y


def _wraps(residue: Array, y: Array) -> Array:
    return (residue != 0) & ((residue < 0) != (y < 0))


def _remainder(x: Array, y: Array) -> Array:
    residue = _fmod(x, y)
    return _where(_wraps(residue, y), residue + y, residue)


def _floor_divide(x: Array, y: Array) -> Array:
    residue = _fmod(x, y)
    lower = p.cast(_wraps(residue, y), x.dtype)
    if x.dtype.kind == "f":
        return _where(y == 0, x / y, p.rint((x - residue) / y) - lower)
    safe = _safe_divisor(y)
    return _where(safe == y, _binary_node("Div", x, safe) - lower, x * y)


def _shift(x: Array, count: Array, direction: str) -> Array:
    """`BitShift` takes unsigned numbers, and leaves long shifts undefined."""
    if direction == "RIGHT" and x.dtype.kind == "i":
        sign = -p.cast(x < 0, x.dtype)
        return _logical_shift(x ^ sign, count, direction) ^ sign
    return _logical_shift(x, count, direction)


def _logical_shift(x: Array, count: Array, direction: str) -> Array:
    fits = (count >= 0) & (count < 8 * x.itemsize)
    unsigned = [p.cast(v, np.dtype(f"u{x.itemsize}")) for v in (x, _where(fits, count, 0))]
    shifted = _binary_node("BitShift", *unsigned, direction=direction)
    return _where(fits, p.cast(shifted, x.dtype), 0)


def _times_log(x: Array, y: Array, logarithm: Array) -> Array:
    return _where((x == 0) & (y == y) & ~(abs(logarithm) < np.inf), 0, x * logarithm)


def _ldexp(x: Array, n: Array) -> Array:
    """In three steps, since `2**n` may be out of range where the result is not."""
    n = fnp.clip(p.cast(n, FLOAT64), -2200, 2200)
    third = p.trunc(n / 3)
    step = p.exp2(third)
    return p.cast(p.cast(x, FLOAT64) * step * step * p.exp2(n - 2 * third), x.dtype)


def _frexp_exponent(x: Array) -> Array:
    """A rounded logarithm is the exponent, or one less."""
    size = p.cast(_where((x != 0) & (abs(x) < np.inf), abs(x), 0.5), FLOAT64)
    guess = p.rint(p.log2(size))
    return p.cast(_where(_ldexp(size, -guess) < 1, guess, guess + 1), INT32)


FORMULAS: dict[str, Rule] = {
    "not_equal": lambda x, y: ~(x == y),
    "gate": lambda condition, x: p.select(condition, x, p.like(0, x)),
    "relu": lambda x: _where(x <= 0, 0, x),
    "trunc": lambda x: _where(x < 0, p.ceil(x), p.floor(x)),
    "copysign": lambda x, y: abs(x) * _where(_has_sign_bit(y), p.like(-1, x), 1),
    "fmod": _fmod,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "shift_left": lambda x, count: _shift(x, count, "LEFT"),
    "shift_right": lambda x, count: _shift(x, count, "RIGHT"),
    "ldexp": _ldexp,
    "frexp_exponent": _frexp_exponent,
    "frexp_fraction": lambda x: _ldexp(x, -_frexp_exponent(x)),
    "power": _power,
    "integer_power": _integer_power,
    "rsqrt": lambda x: p.reciprocal(p.sqrt(x)),
    "cbrt": _cbrt,
    "hypot": _hypot,
    "exp2": lambda x: p.power(p.like(2, x), x),
    "expm1": _expm1,
    "log1p": _log1p,
    "log2": lambda x: p.log(x) / math.log(2),
    "log10": lambda x: p.log(x) / math.log(10),
    "logaddexp": _logaddexp,
    "logit": lambda x: _where(abs(x - 0.5) < 0.25, 2 * p.arctanh(2 * x - 1), p.log(x / (1 - x))),
    "xlogy": lambda x, y: _times_log(x, y, p.log(y)),
    "xlog1py": lambda x, y: _times_log(x, y, p.log1p(y)),
    "softplus": lambda x: _logaddexp(x, p.like(0, x)),
    "sigmoid_slope": _sigmoid_slope,
    "tanh_slope": lambda x: 4 * _sigmoid_slope(2 * x),
    "tan": lambda x: p.sin(x) / p.cos(x),
    "arcsin": lambda x: p.arctan(x / p.sqrt((1 - x) * (1 + x))),
    "arccos": lambda x: 2 * p.arctan(p.sqrt((1 - x) / (1 + x))),
    "arctan": _arctan,
    "arctan2": _arctan2,
    "sinh": _sinh,
    "cosh": lambda x: _half_exp(x) + 0.25 / _half_exp(x),
    "arcsinh": _arcsinh,
    "arccosh": _arccosh,
    "arctanh": _arctanh,
    "erf": lambda x: p.tanh(math.pi / _ERF_STEP * x) - _midpoint_sum(x),
    "erfc": _erfc,
    "ndtr": lambda x: _erfc(x * -math.sqrt(0.5)) / 2,
}
"""By the primitive's name. Floating-point operands are at least single precision."""
