"""Exponential, hyperbolic and trigonometric functions, all from e^x, cos y and sin y."""

from fractions import Fraction
from math import inf, nan

from funcarr.core.types import INT64
from funcarr.scalar.expr import Expr, cast, copysign, fma, select
from funcarr.scalar.math.complexes.parts import (
    Parts,
    circular,
    has_no_direction,
    unless_zero,
    vanishing,
)
from funcarr.scalar.math.exponential import Reduced, reduce
from funcarr.scalar.math.hyperbolic import bend_and_tail
from funcarr.scalar.math.representation import ldexp
from funcarr.scalar.math.toolkit import LN2, ONE, at_most, layout, power_of_two, within
from funcarr.scalar.math.trigonometric import wide_cos_and_sin
from funcarr.scalar.math.wide import Wide

_REACH = 2200  # beyond this, 2^x times any float but 0 overflows, and 2^-x times any underflows
_LIFT = 128  # a power of two that keeps a product clear of the subnormals until it is scaled
_DWARFING = 40  # beyond this, 1 is lost beside e^x, and e^-x beside 1


def _whole(k: Expr) -> Expr:
    return cast(select(k.eq(k), k, 0), INT64)


def _two_to(k: Expr) -> Expr:
    return power_of_two(k + (layout(k).rounder + layout(k).bias))


def _quartered(k: Expr) -> Expr:
    """4^-k, or something as negligible beside 1."""
    return _two_to(at_most(k, _DWARFING) * -2)


def _turned(x: Expr, y: Expr, along: Wide, across: Wide, k: Expr, unit: Fraction = ONE) -> Parts:
    """2^k `along` cos(unit y) and 2^k `across` sin(unit y), each rounded once."""
    exponent = _whole(k) - _LIFT

    def product(size: Wide, wave: Wide) -> Expr:
        wave = wave.scaled(2.0**_LIFT)
        value = fma(size.high, wave.high, fma(size.high, wave.low, size.low * wave.high))
        return unless_zero(size.high, wave.high, ldexp(value, exponent))

    cosine, sine = wide_cos_and_sin(y, unit)
    real = select(has_no_direction(x, y), copysign(x, along.high), product(along, cosine))
    return real, product(across, sine)


def _exponential(x: Expr, y: Expr, reduced: Reduced, log_base: Fraction = ONE) -> Parts:
    head = Wide.ordered_sum(x.like(1), reduced.high)
    size = Wide.ordered_sum(head.high, head.low + reduced.tail())
    return vanishing(x, y, _turned(x, y, size, size, reduced.k, log_base))


def exp(x: Expr, y: Expr) -> Parts:
    return _exponential(x, y, reduce(within(x, _REACH), 0))


def exp2(x: Expr, y: Expr) -> Parts:
    natural = Wide.of(within(x, _REACH)).times(LN2)
    return _exponential(x, y, reduce(natural.high, 0, natural.low), LN2)


def expm1(x: Expr, y: Expr) -> Parts:
    """The real part is (e^x - 1) cos y + (cos y - 1). Infinities give NumPy's values."""
    reduced, (cosine, _) = reduce(within(x, _DWARFING), 0), wide_cos_and_sin(y)
    power = _two_to(reduced.k)
    growth = Wide.sum(reduced.high, reduced.tail()).scaled(power) + Wide.sum(power, -1)
    modest = (growth * cosine + (cosine + -1)).high
    modest = select(x.eq(0) & modest.eq(0), x, modest)
    real, imag = exp(x, y)
    real = select((x > _DWARFING) & (abs(y) < inf), real - 1, modest)
    is_undefined = ~(abs(y) < inf) | y.eq(0) & ~(x < inf)
    return real, select(is_undefined, nan, imag)


def _sinh_and_cosh(x: Expr) -> tuple[Wide, Wide, Expr]:
    """Both, over the power of two whose exponent comes third, by the addition formulas."""
    reduced = reduce(at_most(abs(x), _REACH), 0)
    bend, tail = bend_and_tail(reduced)
    falling = _quartered(reduced.k)

    def combined(other: Expr) -> Wide:
        value, slope = Wide.ordered_sum(x.like(1), other), 1 - other
        rise = Wide.product(slope, reduced.high)
        head = Wide.ordered_sum(value.high, rise.high)
        rest = fma(value.high, bend, fma(slope, tail, head.low + rise.low + value.low))
        return Wide.ordered_sum(head.high, rest)

    return combined(-falling).scaled(copysign(x.like(1), x)), combined(falling), reduced.k - 1


def sinh(x: Expr, y: Expr) -> Parts:
    odd, even, k = _sinh_and_cosh(x)
    return _turned(x, y, odd, even, k)


def cosh(x: Expr, y: Expr) -> Parts:
    odd, even, k = _sinh_and_cosh(x)
    return _turned(x, y, even, odd, k)


def tanh(x: Expr, y: Expr) -> Parts:
    """(sinh x cosh x + i sin y cos y) / (sinh² x + cos² y), in which nothing cancels."""
    (odd, even, k), (cosine, sine) = _sinh_and_cosh(x), wide_cos_and_sin(y)
    bottom = odd * odd + (cosine * cosine).scaled(_quartered(k))
    real = select(x.eq(0), x, (odd * even / bottom).rounded())
    lifted = (sine.scaled(2.0**_LIFT) * cosine / bottom).rounded()
    imag = select(y.eq(0), y, ldexp(lifted, _whole(k * -2) - _LIFT))
    is_flat = has_no_direction(x, y)
    return copysign(select(is_flat, 1, real), x), select(is_flat, copysign(x.like(0), y), imag)


def tanh_slope(x: Expr, y: Expr) -> Parts:
    """The square of conj(cosh z) / |cosh z|²."""
    (odd, even, k), (cosine, sine) = _sinh_and_cosh(x), wide_cos_and_sin(y)
    bottom = odd * odd + (cosine * cosine).scaled(_quartered(k))
    u, v = even * cosine / bottom, odd * sine / bottom

    def scaled(part: Wide) -> Expr:
        return select(abs(x).eq(inf), 0, ldexp(part.rounded(), _whole(k * -2)))

    return scaled(u * u + -(v * v)), scaled(u.scaled(-2) * v)


def cos(x: Expr, y: Expr) -> Parts:
    return cosh(-y, x)


sin, tan = circular(sinh), circular(tanh)
