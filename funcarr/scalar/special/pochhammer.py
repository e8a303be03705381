"""The ratio of two gamma functions, in float64."""

from math import inf

from funcarr.core.types import FLOAT64
from funcarr.scalar.expr import Expr, cast, copysign, fma, rint, select
from funcarr.scalar.math import exp, log
from funcarr.scalar.math.toolkit import exact_sum
from funcarr.scalar.routine import Routine
from funcarr.scalar.special.gamma import alternation, betaln, gamma, gammasgn, lgamma, sine_over_pi

__all__ = ["poch"]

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
    ratio = gamma(top) / gamma(bottom)
    ratio = select(y > 1, ratio * fma(lost, log(y), 1), ratio)
    top_fits, bottom_fits = ((abs(x) > _LEAST) & (abs(x) < _MOST) for x in (top, bottom))
    ratio = _ratio_by_logarithms.rarely(~(top_fits & bottom_fits), (top, bottom, m), ratio)
    ratio = _with_poles.rarely((z <= 0) | (y <= 0), (ratio, z, m), ratio)
    is_whole = z.eq(rint(z)) & m.eq(abs(rint(m))) & (abs(ratio) < _MOST_ROUNDED)
    return cast(select(m.eq(0), 1, select(is_whole, rint(ratio), ratio)), dtype)
