"""Logarithms. With x = 2^k (1 + f) and 1 + f in [√½, √2), log(x) is k ln 2 + log(1 + f)."""

from fractions import Fraction
from math import inf, nan, sqrt

import numpy as np

from funcarr.core.types import FLOAT32, INT32
from funcarr.scalar.expr import Expr, bitcast, cast, fma, select
from funcarr.scalar.math.toolkit import (
    LN2,
    LN10,
    Polynomial,
    at_least,
    bits_of,
    exact_product,
    horner,
    layout,
    pieces,
)
from funcarr.scalar.math.wide import Wide
from funcarr.scalar.routine import Routine

# The two widths use different series: see `_excess`.
# float32: (log(1 + f) - f) / f² for √½ <= 1 + f <= √2
# float64: (2 artanh(s) - 2s) / s³ in powers of s², for |s| <= 3 - 2√2
_LOG = Polynomial(
    (-0.4999999, 0.33333945, -0.25001776, 0.19962241, -0.16570316, 0.14916341, -0.14307685,
     0.08738777),
    (0.6666666666666734, 0.39999999999416935, 0.285714287419343, 0.22222198616070601,
     0.18183562246835402, 0.15314100545943535, 0.14795477342123892),
)  # fmt: skip
# (artanh(s) - s - s³/3) / s⁵ in powers of s², for |s| <= 3 - 2√2
_ARTANH_TAIL = Polynomial(
    (0.20000076, 0.14273545, 0.11709819),
    (0.20000000000001128, 0.1428571428504977, 0.1111111125996714, 0.09090892182972626,
     0.07693378694370002, 0.06628408193271355, 0.06598170642360639),
)  # fmt: skip


def _split_normal(x: Expr) -> tuple[Expr, Expr]:
    """k and 1 + f, for a positive normal number."""
    form = layout(x)
    start = int(np.array(sqrt(0.5), x.dtype).view(bits_of(x).dtype))
    if x.dtype == FLOAT32:
        moved = bits_of(x) - start
        k = cast(bitcast(moved, INT32) >> form.fraction, x.dtype)
    else:  # few processors convert vectors of int64
        moved = bits_of(x) + ((form.bias << form.fraction) - start)
        field = (moved >> form.fraction) | bits_of(x.like(form.rounder))
        k = bitcast(field, x.dtype) - (form.rounder + form.bias)
    return k, bitcast((moved & ((1 << form.fraction) - 1)) + start, x.dtype)


def split(x: Expr) -> tuple[Expr, Expr]:
    """k and f, for a positive finite number."""
    form = layout(x)
    tiny = x < form.least_normal
    k, near_one = _split_normal(select(tiny, x * 2.0**form.fraction, x))
    return select(tiny, k - form.fraction, k), near_one - 1


def _excess(f: Expr) -> tuple[Expr, Expr]:
    """Two factors of log(1 + f) - f."""
    if f.dtype == FLOAT32:  # few enough terms to do without a division
        return f * f, _LOG(f)
    return excess_by_artanh(f, _LOG)


def excess_by_artanh(f: Expr, series: Polynomial) -> tuple[Expr, Expr]:
    """Two factors of log(1 + f) - f, from log(1 + f) = 2 artanh(s) and 2s = f - sf."""
    s = f / (f + 2)
    return s, fma(s * s, series(s * s), -f)


def with_limits(x: Expr, logarithm: Expr) -> Expr:
    """`logarithm` where `x` is positive and finite, and elsewhere what every logarithm gives."""
    return select(x > 0, select(x < inf, logarithm, x), select(x.eq(0), x.like(-inf), nan))


@Routine
def log(x: Expr) -> Expr:
    """The natural logarithm."""
    k, f = split(x)
    return with_limits(x, fma(k, float(LN2), fma(*_excess(f), f)))


def _log1p_times(f: Expr, factor: Fraction) -> Expr:
    high, low = pieces(factor, f.dtype)
    first, second = _excess(f)
    return fma(f, high, fma(first * high, second, f * low))


@Routine
def log2(x: Expr) -> Expr:
    """The logarithm to base 2, exact at powers of 2."""
    k, f = split(x)
    return with_limits(x, k + _log1p_times(f, 1 / LN2))


@Routine
def log10(x: Expr) -> Expr:
    """The logarithm to base 10, exact at powers of 10."""
    k, f = split(x)
    high, low = pieces(LN2 / LN10, x.dtype)
    return with_limits(x, fma(k, high, fma(k, low, _log1p_times(f, 1 / LN10))))


def log_of_sum(high: Expr, low: Expr, doubled: Expr | None = None) -> Expr:
    """log(high + low) for a normal `high` and a rounding error `low`, plus ln 2 where `doubled`."""
    k, near_one = _split_normal(high)
    f = near_one - 1
    # This is 2^-k, but for the largest k, where it wraps below zero and `low` does not matter.
    shrink = bitcast(bits_of(near_one) - bits_of(high) + bits_of(high.like(1)), high.dtype)
    low = low * at_least(shrink, 0)
    k = k if doubled is None else select(doubled, k + 1, k)
    ln2, ln2_low = pieces(LN2, high.dtype)
    return fma(k, ln2, f + fma(*_excess(f), fma(k, ln2_low, fma(-low, f, low))))


@Routine
def log1p(x: Expr) -> Expr:
    """log(1 + x)."""
    total = x + 1
    return select(total.eq(1), x, with_limits(total, log_of_sum(total, x - (total - 1))))


def half_log_extended(x: Expr) -> tuple[Expr, Expr]:
    """log(x) / 2 as a sum of two floats, with some ten extra bits, for positive finite `x`."""
    k, f = split(x)
    head, head_low = _artanh_extended(f)
    # With so few bits, its product with any k is exact.
    places = layout(x).fraction - layout(x).bias.bit_length()
    short = Fraction(round(LN2 / 2 * 2**places), 2**places)
    total = fma(k, float(short), head)
    error = fma(k, float(short), -total) + head
    return total, error + fma(k, float(LN2 / 2 - short), head_low)


def wide_half_log(x: Wide) -> Wide:
    """log(x) / 2, for positive finite `x`."""
    high, low = half_log_extended(x.high)
    return Wide.sum(high, fma(x.low / x.high, 0.5, low))


def _artanh_extended(f: Expr) -> tuple[Expr, Expr]:
    """artanh(s) = s + s³ (1/3 + ...) for s = f / (2 + f), and the error of that sum."""
    inverse = 1 / (f + 2)
    s = f * inverse
    s_low = fma(-s, f, fma(s, -2, f)) * inverse
    square, square_low = exact_product(s, s)
    cube, cube_low = exact_product(s, square)
    cube_low = fma(s, square_low, cube_low)
    third, third_low = pieces(Fraction(1, 3), f.dtype)
    tail = _ARTANH_TAIL(square)
    factor = fma(square, tail, third)
    factor_low = fma(square, tail, third - factor) + third_low
    total = fma(cube, factor, s)
    low = fma(s_low, horner(square, [1, 1, 1]), fma(cube, factor, s - total))
    return total, fma(cube, factor_low, fma(cube_low, factor, low))
