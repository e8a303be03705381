"""Log-probabilities at large counts and shapes, where the logarithms of their factors cancel.

Each is a sum of Poisson terms, and a Poisson term depends mostly on the gap between its count and
its mean, which can be had exactly (Loader, "Fast and accurate computation of binomial
probabilities"). These are the careful formulas that `rare` runs in double precision.
"""

from math import inf, log, pi
from typing import Any

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.primitives.special.declare import polynomial

_STIRLING_FROM = 10
# x (lgamma(x) - (x - 1/2) log(x) + x - log(2π)/2) in powers of 1/x²
_STIRLING = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156]
# h (lgamma(h + 1/2) - lgamma(h) - log(h)/2) in powers of 1/h², for h > 16
_HALF_STEP = [-1 / 8, 1 / 192, -1 / 640, 17 / 14336, -31 / 18432]
# (arctanh(v) - v) / v³ in powers of v², for |v| < 0.1
_ARCTANH_REST = [1 / (2 * k + 3) for k in range(8)]
# log1p(u) / u, for |u| < 0.01
_LOG1P_RATIO = [(-1) ** k / (k + 1) for k in range(10)]


def stirling_rest(x: Any) -> Any:
    """What Stirling's formula lacks of `lgamma(x)`, for x > 10. It takes NumPy's arrays too."""
    inverse = 1 / x
    return inverse * polynomial(inverse * inverse, _STIRLING)


def digamma_gap(a: Array, b: Array) -> Array:
    """`digamma(a) - digamma(a + b)` where both are positive, with `b` factored out of each term."""
    head = sum(b / (a + b + k) / (a + k) for k in range(_STIRLING_FROM))
    a = a + _STIRLING_FROM
    u, v = 1 / a, 1 / (a + b)
    # Horner's rule for the series of digamma in u², beside that for its divided difference.
    value: Array | float = 0
    difference: Array | float = 0
    for k, coefficient in reversed(list(enumerate(_STIRLING))):
        value = value * (u * u) + (2 * k + 1) * coefficient
        difference = difference * (v * v) + value
    series: Array = 0.5 + (u + v) * difference
    return -(p.log1p(b / a) + head + b * v * u * series)


def log_ratio(x: Array, y: Array) -> Array:
    """`log(x / y)`, even if the ratio or its slopes are out of range."""
    ratio = x / y
    fits = (ratio > 1e-20) & (ratio < 1e20)
    return p.log(p.select(fits, ratio, x)) - p.gate(~fits, p.log(y))


def _halves(x: Array) -> tuple[Array, Array]:
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def excess(k: Array, n: Array, chance: Array) -> Array:
    """`k - n * chance`, with what the product loses in rounding (by Dekker's method)."""
    (a, b), (c, d), product = _halves(n), _halves(chance), n * chance
    lost = p.stop_gradient(a * c - product + a * d + b * c + b * d)
    return k - product - p.gate(abs(lost) < inf, lost)


def shape_excess(a: Array, b: Array, x: Array) -> Array:
    """`a - (a + b) * x`, with what the sum loses too."""
    total = a + b
    part = total - a
    return excess(a, total, x) - p.stop_gradient(((a - (total - part)) + (b - part)) * x)


def _stirling_peak(k: Array) -> Array:
    rest: Array = stirling_rest(k)
    return -0.5 * (p.log(k) + log(2 * pi)) - rest


def _saddle(k: Array, mean: Array, gap: Array) -> tuple[Array, Array]:
    """The Poisson term of a large `k`, and `log(k / mean)`."""
    v, logarithm = gap / (k + mean), log_ratio(k, mean)
    near = v * (gap + k * (2 * v * v * polynomial(v * v, _ARCTANH_REST)))
    return _stirling_peak(k) - p.select(abs(v) < 0.1, near, k * logarithm - gap), logarithm


def peak(k: Array) -> Array:
    """Both `poisson` and `gamma`, where the gap is 0."""
    return p.select(k > _STIRLING_FROM, _stirling_peak(k), p.xlogy(k, k) - k - p.lgamma(k + 1))


def poisson(k: Array, mean: Array, gap: Array) -> Array:
    """The Poisson log-probability of any real `k`, given `gap = k - mean`."""
    plain = p.xlogy(k, mean) - mean - p.lgamma(k + 1)
    return p.select(k > _STIRLING_FROM, _saddle(k, mean, gap)[0], plain)


def gamma(a: Array, x: Array, gap: Array) -> Array:
    """The gamma distribution's log-density, given `gap = a - x`."""
    plain = p.xlogy(a - 1, x) - x - p.lgamma(a)
    return p.select((a > _STIRLING_FROM) & (x > 0), p.add(*_saddle(a, x, gap)), plain)


def binomial(k: Array, rest: Array, x: Array, y: Array, gap: Array) -> Array:
    """Of `k` successes and `rest` failures, with chances `x` and `y`, given the excess of `k`."""
    n = k + rest
    return poisson(k, n * x, gap) + poisson(rest, n * y, -gap) - peak(n)


def beta(a: Array, b: Array, x: Array, gap: Array) -> Array:
    """The beta distribution's log-density, given the `shape_excess`."""
    n = a + b
    return gamma(a, n * x, gap) + gamma(b, n * (1 - x), -gap) - peak(n) + p.log(n)


def beta_binomial(k: Array, n: Array, a: Array, b: Array) -> Array:
    """Likelihood times prior over posterior, at any chance. The posterior's mean loses least."""
    mirrors = k + a > n - k + b
    k, a, b = p.select(mirrors, n - k, k), p.select(mirrors, b, a), p.select(mirrors, a, b)
    x = p.stop_gradient((k + a) / (n + a + b))
    seen, prior = excess(k, n, x), shape_excess(a, b, x)
    update = beta(a, b, x, prior) - beta(a + k, b + (n - k), x, prior + seen)
    return binomial(k, n - k, x, 1 - x, seen) + update


def student(df: Array, t: Array) -> Array:
    """Student's log-density, for any `t`, and any `df` up to infinity."""
    half, u = 0.5 * df, p.gate(df < inf, t / df * t)
    series = polynomial(1 / half / half, _HALF_STEP) / half
    constant = p.select(half > 16, series, p.lgamma(half + 0.5) - p.lgamma(half) - p.log(half) / 2)
    far = 2 * p.log(p.select(t < 0, -t, t)) - p.log(df) + p.log1p(df / t / t)
    logarithm = p.select(u > 1e8, far, p.log1p(u))
    fall = p.select(u < 0.01, 0.5 * t * t * polynomial(u, _LOG1P_RATIO), half * logarithm)
    return constant - 0.5 * logarithm - fall - 0.5 * log(2 * pi)
