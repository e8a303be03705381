"""Elementary functions of complex numbers, with the special values of C99's Annex G.

Each takes and gives a real and an imaginary part in double precision.
"""

from collections.abc import Callable
from math import inf
from typing import Any

from funcarr.core.types import FLOAT64, INT64
from funcarr.scalar import formats, math
from funcarr.scalar.expr import Expr, cast, copysign, fma, larger, select, smaller
from funcarr.scalar.expr import sqrt as real_sqrt
from funcarr.scalar.math.exponential import reduce
from funcarr.scalar.math.hyperbolic import bend_and_tail
from funcarr.scalar.math.toolkit import (
    LN2,
    at_least,
    at_most,
    exact_product,
    exact_sum,
    layout,
    ordered_sum,
    power_of_two,
)
from funcarr.scalar.math.trigonometric import extended_cos_and_sin

__all__ = ["cos", "cosh", "exp", "log", "sin", "sinh", "sqrt", "tanh"]

Parts = tuple[Expr, Expr]

_REACH = 1500  # beyond this, e^x times any float but 0 overflows, and e^-x times any underflows
_LIFT = 128  # a power of two that keeps a product clear of the subnormals until it is scaled
_HUGE, _TINY, _RESCALE = 2.0**500, 2.0**-400, 700


def _extending(real: Callable[[Expr], Expr], of_parts: Callable[[Expr, Expr], Parts]) -> Any:
    """A lowering for real and complex numbers alike."""

    def lower(z: Expr) -> Expr:
        if z.op != "pair":
            return real(z)
        x, y = (cast(part, FLOAT64) for part in z.args)
        return formats.pair(*(cast(part, z.args[0].dtype) for part in of_parts(x, y)))

    return lower


def _whole(k: Expr) -> Expr:
    return cast(select(k.eq(k), k, 0), INT64)


def _quartered(k: Expr) -> Expr:
    """4^-k, or something as negligible beside 1."""
    return power_of_two(at_most(k, 40) * -2 + (layout(k).rounder + layout(k).bias))


def _turned(x: Expr, y: Expr, along: Parts, across: Parts, k: Expr) -> Parts:
    """2^k `along` cos y and 2^k `across` sin y, each rounded once from longer factors."""
    exponent = _whole(k) - _LIFT

    def product(size: Parts, wave: Parts) -> Expr:
        high, low = (part * 2.0**_LIFT for part in wave)
        value = math.ldexp(fma(size[0], high, fma(size[0], low, size[1] * high)), exponent)
        zero = copysign(x.like(0), size[0]) * copysign(x.like(0), high)
        return select(size[0].eq(0) | high.eq(0), zero, value)  # a zero outweighs even a NaN

    cosine, sine = extended_cos_and_sin(y)
    has_no_direction = abs(x).eq(inf) & ~(abs(y) < inf)
    real = select(has_no_direction, copysign(x, along[0]), product(along, cosine))
    return real, product(across, sine)


def _exp(x: Expr, y: Expr) -> Parts:
    reduced = reduce(at_most(at_least(x, -_REACH), _REACH), 0)
    head, error = ordered_sum(x.like(1), reduced.high)
    size = ordered_sum(head, error + reduced.tail())
    vanishes = x.eq(-inf) & ~(abs(y) < inf)
    real, imag = _turned(x, y, size, size, reduced.k)
    return select(vanishes, 0, real), select(vanishes, 0, imag)


def _sinh_and_cosh(x: Expr) -> tuple[Parts, Parts, Expr]:
    """Both, over the power of two whose exponent comes third, by the addition formulas."""
    reduced = reduce(at_most(abs(x), _REACH), 0)
    bend, tail = bend_and_tail(reduced)
    falling = _quartered(reduced.k)

    def combined(other: Expr) -> Parts:
        (value, value_low), slope = ordered_sum(x.like(1), other), 1 - other
        rise, rise_low = exact_product(slope, reduced.high)
        head, error = ordered_sum(value, rise)
        return ordered_sum(head, fma(value, bend, fma(slope, tail, error + rise_low + value_low)))

    (odd, odd_low), side = combined(-falling), copysign(x.like(1), x)
    return (odd * side, odd_low * side), combined(falling), reduced.k - 1


def _sinh(x: Expr, y: Expr) -> Parts:
    odd, even, k = _sinh_and_cosh(x)
    return _turned(x, y, odd, even, k)


def _cosh(x: Expr, y: Expr) -> Parts:
    odd, even, k = _sinh_and_cosh(x)
    return _turned(x, y, even, odd, k)


def _sin(x: Expr, y: Expr) -> Parts:
    return _sinh(y, x)[::-1]


def _cos(x: Expr, y: Expr) -> Parts:
    return _cosh(-y, x)


def _product(a: Parts, b: Parts) -> Parts:
    high, low = exact_product(a[0], b[0])
    return high, fma(a[0], b[1], fma(a[1], b[0], low))


def _tanh(x: Expr, y: Expr) -> Parts:
    """(sinh x cosh x + i sin y cos y) / (sinh² x + cos² y), in which nothing cancels."""
    (odd, even, k), (cosine, sine) = _sinh_and_cosh(x), extended_cos_and_sin(y)
    first, second, weight = _product(odd, odd), _product(cosine, cosine), _quartered(k)
    bottom, lost = exact_sum(first[0], second[0] * weight)
    bottom_low, inverse = lost + fma(second[1], weight, first[1]), 1 / bottom

    def over_bottom(top: Parts) -> Expr:
        rough = top[0] * inverse
        rest = fma(-rough, bottom_low, fma(-rough, bottom, top[0]) + top[1])
        return copysign(fma(rest, inverse, rough), rough)

    real = select(x.eq(0), x, over_bottom(_product(odd, even)))
    imag = select(y.eq(0), y, math.ldexp(over_bottom(_product(sine, cosine)), _whole(k * -2)))
    is_flat = abs(x).eq(inf) & ~(abs(y) < inf)
    return select(is_flat, copysign(x.like(1), x), real), select(
        is_flat, copysign(x.like(0), y), imag
    )


def _in_range(x: Expr, y: Expr) -> tuple[Expr, Expr, Callable[[float], Expr]]:
    """The longer and shorter part, scaled so that they can be squared, and powers of the scale."""
    long, short = larger(abs(x), abs(y)), smaller(abs(y), abs(x))  # a NaN lands in one of them

    def by_range(if_tiny: float) -> Expr:
        return select(long > _HUGE, 1 / if_tiny, select(long < _TINY, if_tiny, x.like(1)))

    scale = by_range(2.0**_RESCALE)
    return long * scale, short * scale, by_range


def _log(x: Expr, y: Expr) -> Parts:
    """The squared length is kept to twice the precision, for the sake of those near 1."""
    long, short, by_range = _in_range(x, y)
    (first, first_low), (second, second_low) = (exact_product(v, v) for v in (long, short))
    square, lost = ordered_sum(first, second)
    correction = select(square > 0, (lost + (first_low + second_low)) / square, 0)
    side = by_range(2)
    shift = select(side.eq(1), 0, copysign(x.like(float(_RESCALE * LN2)), 1 - side))
    real = fma(math.log(square) + correction, 0.5, shift)
    return select(abs(x).eq(inf) | abs(y).eq(inf), inf, real), math.arctan2(y, x)


def _sqrt(x: Expr, y: Expr) -> Parts:
    long, short, by_range = _in_range(x, y)
    length = real_sqrt(fma(long, long, short * short))
    mean = fma(abs(x), by_range(2.0**_RESCALE), length) * 0.5
    major = real_sqrt(mean) * by_range(2.0 ** (-_RESCALE // 2))
    major = select(abs(x).eq(inf) | abs(y).eq(inf), inf, major)
    minor = select(abs(y).eq(inf) | major.eq(0), abs(y), abs(y) / (major + major))
    return select(x < 0, minor, major), copysign(select(x < 0, major, minor), y)


exp, log = _extending(math.exp, _exp), _extending(math.log, _log)
sin, cos = _extending(math.sin, _sin), _extending(math.cos, _cos)
sinh, cosh = _extending(math.sinh, _sinh), _extending(math.cosh, _cosh)
sqrt, tanh = _extending(real_sqrt, _sqrt), _extending(math.tanh, _tanh)
