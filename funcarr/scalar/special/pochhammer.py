"""Ratios of gamma functions, in float64."""

from math import inf

from funcarr.core.types import FLOAT64
from funcarr.scalar.expr import Expr, cast, copysign, fma, rint, select
from funcarr.scalar.math import exp, log
from funcarr.scalar.math.toolkit import exact_sum
from funcarr.scalar.routine import Routine
from funcarr.scalar.special.gamma import (
    alternation,
    betaln,
    gamma,
    gammasgn,
    lgamma,
    rough_gamma,
    sine_over_pi,
)

__all__ = ["beta", "poch"]

_LEAST, _MOST = 1e-300, 170  # between these sizes, Γ neither overflows nor underflows
_MOST_ROUNDED = 2.0**36  # below this, the error is far less than 1/2


@Routine
def _ratio_by_logarithms(top: Expr, bottom: Expr, gap: Expr) -> Expr:
    """Γ(top) / Γ(bottom). Where both are positive, `betaln` avoids a difference that cancels."""
    low = select(top < bottom, top, bottom)
    rise = (lgamma(abs(gap)) - betaln(low, abs(gap))) * copysign(gap.like(1), gap)
    size = exp(select(low > 0, rise, lgamma(top) - lgamma(bottom)))
    return size * gammasgn(low)


@Routine
def _with_poles(ratio: Expr, z: Expr, m: Expr) -> Expr:
    """Where an argument is not positive. If neither is, `ratio` is that of their mirror images."""
    y = z + m
    above, below = (sine_over_pi(x) for x in (z, y))
    cancels = m.eq(rint(m)) | above.eq(0) & below.eq(0)
    reflected = ratio * select(cancels, alternation(rint(m)), above / below)
    value = select((z <= 0) & (y <= 0), reflected, ratio)
    top_pole, bottom_pole = (y <= 0) & below.eq(0), (z <= 0) & above.eq(0)
    return select(top_pole ^ bottom_pole, select(top_pole, z.like(inf), 0), value)


@Routine
def poch(z: Expr, m: Expr) -> Expr:
    """Γ(z + m) / Γ(z), which for whole numbers is exact until it is large."""
    dtype, z, m = z.dtype, cast(z, FLOAT64), cast(m, FLOAT64)
    y, lost = exact_sum(z, m)
    mirrors = (z <= 0) & (y <= 0)
    top, bottom = select(mirrors, 1 - z, y), select(mirrors, 1 - y, z)
    if dtype == FLOAT64:
        ratio = gamma(top) / gamma(bottom)
        ratio = select(y > 1, ratio * fma(lost, log(y), 1), ratio)
    else:
        ratio = rough_gamma(top) / rough_gamma(bottom)
    top_fits, bottom_fits = ((abs(x) > _LEAST) & (abs(x) < _MOST) for x in (top, bottom))
    ratio = _ratio_by_logarithms.rarely(~(top_fits & bottom_fits), (top, bottom, m), ratio)
    ratio = _with_poles.rarely((z <= 0) | (y <= 0), (ratio, z, m), ratio)
    is_whole = z.eq(rint(z)) & m.eq(abs(rint(m))) & (abs(ratio) < _MOST_ROUNDED)
    return cast(select(m.eq(0), 1, select(is_whole, rint(ratio), ratio)), dtype)


@Routine
def _beta_by_logarithms(a: Expr, b: Expr) -> Expr:
    a_is_pole, b_is_pole = ((x <= 0) & x.eq(rint(x)) for x in (a, b))
    other, size = select(a_is_pole, b, a), exp(betaln(a, b))
    # At a pole, B(a, b) = (-1)^b B(1 - a - b, b) for a whole b with a + b < 1.
    reflects = other.eq(rint(other)) & (a + b < 1)
    at_pole = select(reflects, alternation(other) * select(other > 0, size, inf), abs(other) + inf)
    signed = select(size.eq(0), 0, size * gammasgn(a) * gammasgn(b) * gammasgn(a + b))
    return select(a_is_pole | b_is_pole, at_pole, signed)


@Routine
def beta(a: Expr, b: Expr) -> Expr:
    """Γ(a) Γ(b) / Γ(a + b), for float32."""
    dtype, a, b = a.dtype, cast(a, FLOAT64), cast(b, FLOAT64)
    ratio = rough_gamma(a) / rough_gamma(a + b) * rough_gamma(b)
    is_ordinary = (a > 0) & (b > 0) & (a + b < _MOST)
    return cast(_beta_by_logarithms.rarely(~is_ordinary, (a, b), ratio), dtype)
