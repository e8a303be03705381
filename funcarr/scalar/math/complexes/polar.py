"""Logarithms and the square root, which come from a number's length and angle."""

from fractions import Fraction
from math import inf

from funcarr.scalar import expr, math
from funcarr.scalar.expr import Expr, copysign, fma, larger, select, smaller
from funcarr.scalar.math.complexes.parts import Parts, is_infinite
from funcarr.scalar.math.inverse_trigonometric import wide_arctan2
from funcarr.scalar.math.logarithm import wide_half_log, with_limits
from funcarr.scalar.math.toolkit import LN2, LN10, ONE
from funcarr.scalar.math.wide import Wide

_HUGE, _TINY, _RESCALE = 2.0**500, 2.0**-400, 700
SMALL = 2.0**-30  # below this, two terms of the series of log1p are enough


def _by_range(x: Expr, y: Expr, if_tiny: float, if_huge: float, otherwise: float) -> Expr:
    """Chooses by whether the longer part is too small or too large to be squared."""
    long = larger(abs(x), abs(y))
    return select(long > _HUGE, if_huge, select(long < _TINY, if_tiny, x.like(otherwise)))


def rescaling(x: Expr, y: Expr) -> Expr:
    """A power of two after which the parts can be squared. It is nearly always 1."""
    return _by_range(x, y, 2.0**_RESCALE, 2.0**-_RESCALE, 1)


def _squared_length(x: Wide, y: Expr) -> tuple[Wide, Expr]:
    """s and k with |x + iy|² = 4^k s. The first is wide, for the sake of lengths near 1."""
    scale = rescaling(x.high, y)
    run, rise = x.scaled(scale), y * scale
    return run * run + Wide.product(rise, rise), _by_range(x.high, y, -_RESCALE, _RESCALE, 0)


def log(x: Expr, y: Expr) -> Parts:
    square, k = _squared_length(Wide.of(x), y)
    correction = select(square.high > 0, square.low / square.high, 0)
    real = fma(math.log(square.high) + correction, 0.5, k * float(LN2))
    return select(is_infinite(x, y), inf, real), math.arctan2(y, x)


def _logarithm(x: Wide, y: Expr, factor: Fraction) -> Parts:
    """`factor` log(x + iy). Scaling what `log` gives would be quicker, but pass 2 ulp."""
    square, k = _squared_length(x, y)
    real = (wide_half_log(square) + Wide.of(k).times(LN2)).times(factor).rounded()
    angle = wide_arctan2(Wide.of(abs(y)), x).times(factor).rounded()
    return select(is_infinite(x.high, y), inf, with_limits(square.high, real)), copysign(angle, y)


def log2(x: Expr, y: Expr) -> Parts:
    return _logarithm(Wide.of(x), y, 1 / LN2)


def log10(x: Expr, y: Expr) -> Parts:
    return _logarithm(Wide.of(x), y, 1 / LN10)


def log1p(x: Expr, y: Expr) -> Parts:
    real, imag = _logarithm(Wide.sum(x, 1), y, ONE)
    is_small = (abs(x) < SMALL) & (abs(y) < SMALL)
    return select(is_small, fma(y * y - x * x, 0.5, x), real), imag


def sqrt(x: Expr, y: Expr) -> Parts:
    scale = rescaling(x, y)
    long, short = larger(abs(x), abs(y)) * scale, smaller(abs(y), abs(x)) * scale  # one keeps a NaN
    length = expr.sqrt(fma(long, long, short * short))
    mean = fma(abs(x), scale, length) * 0.5
    major = expr.sqrt(mean) * _by_range(x, y, 2.0 ** (-_RESCALE // 2), 2.0 ** (_RESCALE // 2), 1)
    major = select(is_infinite(x, y), inf, major)
    minor = select(abs(y).eq(inf) | major.eq(0), abs(y), abs(y) / (major + major))
    return select(x < 0, minor, major), copysign(select(x < 0, major, minor), y)
