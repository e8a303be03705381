"""Functions of complex64 numbers. Plain formulas in float64 have digits and range to spare."""

from math import inf

from funcarr.scalar import math
from funcarr.scalar.expr import Expr, copysign, fma, select
from funcarr.scalar.math.complexes.parts import (
    Parts,
    circular,
    has_no_direction,
    unless_zero,
    vanishing,
)
from funcarr.scalar.math.toolkit import within

_REACH = 200  # beyond this, e^x times any float32 but 0 overflows, and e^-x times any underflows


def _times(size: Expr, wave: Expr) -> Expr:
    return unless_zero(size, wave, size * wave)


def _turned(x: Expr, y: Expr, along: Expr, across: Expr) -> Parts:
    real = select(has_no_direction(x, y), copysign(x, along), _times(along, math.cos(y)))
    return real, _times(across, math.sin(y))


def exp(x: Expr, y: Expr) -> Parts:
    size = math.exp(within(x, _REACH))
    return vanishing(x, y, _turned(x, y, size, size))


def _sinh_and_cosh(x: Expr) -> tuple[Expr, Expr]:
    return math.sinh(within(x, _REACH)), math.cosh(within(x, _REACH))


def sinh(x: Expr, y: Expr) -> Parts:
    return _turned(x, y, *_sinh_and_cosh(x))


def cosh(x: Expr, y: Expr) -> Parts:
    return _turned(x, y, *_sinh_and_cosh(x)[::-1])


def tanh(x: Expr, y: Expr) -> Parts:
    """(sinh x cosh x + i sin y cos y) / (sinh² x + cos² y), in which nothing cancels."""
    (odd, even), cosine = _sinh_and_cosh(x), math.cos(y)
    inverse, is_flat = 1 / fma(odd, odd, cosine * cosine), has_no_direction(x, y)
    real = select(is_flat, copysign(x.like(1), x), _times(odd, even * inverse))
    return real, select(is_flat, copysign(x.like(0), y), _times(math.sin(y), cosine * inverse))


def tanh_slope(x: Expr, y: Expr) -> Parts:
    """The square of conj(cosh z) / |cosh z|²."""
    (odd, even), cosine = _sinh_and_cosh(x), math.cos(y)
    inverse, is_flat = 1 / fma(odd, odd, cosine * cosine), abs(x).eq(inf)
    u, v = even * cosine * inverse, odd * math.sin(y) * inverse
    return select(is_flat, 0, (u - v) * (u + v)), select(is_flat, 0, u * v * -2)


def cos(x: Expr, y: Expr) -> Parts:
    return cosh(-y, x)


sin, tan = circular(sinh), circular(tanh)
