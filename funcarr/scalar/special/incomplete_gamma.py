"""The tails P and Q of the gamma distribution, and their slope in its shape, in float64.

Both are multiples of the weight x^a e^-x / Γ(a + 1). P comes from a series on the left, Q from a
continued fraction on the right, and either from Temme's expansion around the mean of a large shape.
Each has a fixed number of terms. Their products overflow only where the weight is 0.
"""

import functools
from fractions import Fraction
from math import factorial, inf, nan, pi

from funcarr.core.types import FLOAT64
from funcarr.scalar.expr import Expr, cast, copysign, fma, larger, select, sqrt
from funcarr.scalar.math import exp, expm1, log
from funcarr.scalar.math.logarithm import half_log_extended
from funcarr.scalar.math.toolkit import at_least, horner
from funcarr.scalar.routine import Routine
from funcarr.scalar.slopes import slope
from funcarr.scalar.special.error import erfc
from funcarr.scalar.special.gamma import lgamma1p, positive_digamma, positive_lgamma, stirling_rest

__all__ = ["gamma_tail", "gammainc_grad_a"]

_LARGE_SHAPE, _SMALL_SHAPE = 12, 0.5
_FRACTION_FROM = 3
_SERIES_TERMS, _FRACTION_TERMS, _TEMME_TERMS, _SMALL_SHAPE_TERMS = 42, 32, 26, 27


def _series(a: Expr, x: Expr) -> Expr:
    """P over the weight: the sum of x^n / ((a + 1) ... (a + n)), over a common denominator."""
    top = bottom = a.like(1)
    for n in range(_SERIES_TERMS, 0, -1):
        bottom = bottom * (a + n)
        top = fma(top, x, bottom)
    return top / bottom


@Routine
def _legendre_fraction(a: Expr, x: Expr) -> Expr:
    """Q over the weight."""
    gap = x - a
    top, bottom = gap + (2 * _FRACTION_TERMS + 1), a.like(1)
    for n in range(_FRACTION_TERMS, 0, -1):
        top, bottom = fma(gap + (2 * n - 1), top, fma(a, n, -n * n) * bottom), top
    return a * (bottom / top)


@Routine
def _legendre_slope(a: Expr, x: Expr, log_slope: Expr) -> Expr:
    """The slope of Q over the weight, given that of the weight's logarithm."""
    fraction = _legendre_fraction.function(a, x)
    return fma(fraction, log_slope, slope(fraction, {a: a.like(1)}))


@Routine
def _small_shape_upper(a: Expr, x: Expr) -> Expr:
    """Q from the alternating series of P, whose first term is too near 1 to be subtracted."""
    top, bottom = a.like(0), a.like(1)
    for n in range(_SMALL_SHAPE_TERMS, 0, -1):
        top, bottom = fma(top, a + n, bottom * (1 / factorial(n))) * -x, bottom * (a + n)
    power = fma(a, log(x), -lgamma1p(a))
    return -fma(exp(power), a * (top / bottom), expm1(power))


@Routine
def _deviance(a: Expr, x: Expr) -> Expr:
    """η²/2 = λ - 1 - log(λ) for λ = x / a, with extra digits for the terms that cancel."""
    ratio = at_least(x / a, 1e-300)
    high, low = half_log_extended(ratio)
    lost = fma(-ratio, a, x) / x * (ratio - 1)
    far, u = fma(high, -2, ratio - 1) + fma(low, -2, lost), (x - a) / a
    return select(abs(u) < 2.0**-10, u * u * horner(-u, [1 / k for k in range(2, 8)]), far)


@functools.cache
def _temme_coefficients() -> list[float]:
    """η / (λ - 1) in powers of η. Those of u = λ - 1 follow from u u' = η (1 + u)."""
    u, inverse = [Fraction(0), Fraction(1)], [Fraction(1)]
    for n in range(2, _TEMME_TERMS + 2):
        u.append(u[n - 1] / (n + 1) - sum(u[k] * u[n + 1 - k] for k in range(2, n)) / Fraction(2))
        inverse.append(-sum((u[k + 1] * inverse[n - 1 - k] for k in range(1, n)), Fraction(0)))
    return list(map(float, inverse))


def _temme_series(a: Expr, eta: Expr) -> Expr:
    """What Q has beyond a normal tail, over the weight, by Gil, Segura and Temme's recurrence."""
    terms, inverse = [a.like(d) for d in _temme_coefficients()[1:]], 1 / a
    for m in reversed(range(len(terms) - 2)):
        terms[m] = fma(terms[m + 2] * (m + 2), inverse, terms[m])
    return horner(eta, terms)


@Routine
def _temme_tail(a: Expr, x: Expr, deviance: Expr, weight: Expr) -> Expr:
    """The tail on the side of the mean where `x` is."""
    eta = copysign(sqrt(deviance * 2), x - a)
    rest = select(x < a, -weight, weight) * _temme_series(a, eta)
    return fma(erfc(sqrt(a * deviance)), 0.5, rest)


@Routine
def _temme_slope(a: Expr, x: Expr, deviance: Expr, log_slope: Expr) -> Expr:
    """The slope of Q over the weight, given that of the weight's logarithm."""
    eta = copysign(sqrt(deviance * 2), x - a)
    stretch, series = select(eta.eq(0), 1, (x - a) / a / eta), _temme_series(a, eta)
    normal = exp(stirling_rest(1 / a)) * fma(eta, -0.5, stretch)
    return normal + fma(series, log_slope, slope(series, {a: a.like(1), eta: -stretch / a}))


def _weight_and_deviance(a: Expr, x: Expr) -> tuple[Expr, Expr]:
    """The deviance is infinite where the shape is not large."""
    is_large = a >= _LARGE_SHAPE
    deviance = _deviance.rarely(is_large, (a, x), a.like(inf))
    plain = fma(a, log(x), -x) - positive_lgamma(a + 1)
    scale = select(is_large, sqrt(1 / (2 * pi) / a), 1)
    return exp(select(is_large, -fma(a, deviance, stirling_rest(1 / a)), plain)) * scale, deviance


def _is_right(a: Expr, x: Expr) -> Expr:
    return x >= larger(a, _FRACTION_FROM)


@Routine
def gamma_tail(side: Expr, a: Expr, x: Expr) -> Expr:
    """P where `side` is positive, and elsewhere Q."""
    dtype, wants_lower, a, x = x.dtype, side > 0, cast(a, FLOAT64), cast(x, FLOAT64)
    (weight, deviance), is_right = _weight_and_deviance(a, x), _is_right(a, x)
    is_central = deviance < 0.5
    ratio = _legendre_fraction.rarely(is_right & ~is_central, (a, x), _series(a, x))
    tail = select((weight > 0) & (x > 0), weight * ratio, 0)
    tail = _temme_tail.rarely(is_central, (a, x, deviance, weight), tail)
    is_small = (a < _SMALL_SHAPE) & ~is_right & (x > 0) & (tail > 0.5)
    tail = _small_shape_upper.rarely(is_small, (a, x), tail)
    value = select((is_right | is_small) ^ wants_lower, tail, 1 - tail)
    is_defined = (a >= 0) & (x >= 0) & (a + x > 0) & ((a < inf) | (x < inf))
    return cast(select(is_defined, value, nan), dtype)


@Routine
def gammainc_grad_a(a: Expr, x: Expr) -> Expr:
    """The slope of P in `a`."""
    dtype, a, x = x.dtype, cast(a, FLOAT64), cast(x, FLOAT64)
    (weight, deviance), series = _weight_and_deviance(a, x), _series(a, x)
    is_central, log_slope = deviance < 0.5, log(x) - positive_digamma(a + 1)
    upper = -fma(series, log_slope, slope(series, {a: a.like(1)}))
    upper = _legendre_slope.rarely(_is_right(a, x) & ~is_central, (a, x, log_slope), upper)
    upper = _temme_slope.rarely(is_central, (a, x, deviance, log_slope), upper)
    value = select((weight > 0) & (a > 0), -weight * upper, 0)
    return cast(select((a >= 0) & (x >= 0), value, nan), dtype)
