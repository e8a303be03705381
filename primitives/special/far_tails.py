"""Careful formulas for tails, most of them logarithms of what is too small to hold.

A far tail is a density over a continued fraction. From four standard deviations out, a fixed number
of terms is exact to rounding, and so are their derivatives.
"""

from math import factorial, inf, log, pi, sqrt

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.primitives.special import saddle
from funcarr.primitives.special.rare import rare
from funcarr.primitives.special.saddle import log_ratio, shape_excess

NARROW = 0.02
"""The normal density is nearly flat over an interval whose `spread` is less than this."""


def _lower_gamma(a: Array, x: Array) -> Array:
    gap = fraction = a - x
    for n in range(32, 0, -1):
        fraction = gap + (n - 1) + n * (x / fraction)
    return saddle.poisson(a, x, gap) + log_ratio(a, fraction)


def _upper_gamma(a: Array, x: Array) -> Array:
    """Legendre's fraction. It and the beta's are used from ten standard deviations out."""
    gap = fraction = x - a
    for n in range(12, 0, -1):
        fraction = gap + (2 * n - 1) + n * ((a - n) / fraction)
    return saddle.poisson(a, x, -gap) + log_ratio(a, fraction)


def _beta_fraction(a: Array, b: Array, x: Array, gap: Array) -> Array:
    """x^a (1 - x)^b / B(a, b) over the lower tail (DiDonato and Morris, algorithm 708)."""
    rest, step = p.like(0, a), 2 - x
    for m in range(12, 0, -1):
        span = a + (2 * m - 1)
        rise = m * ((b - m) * x / span)
        bottom = m + rise + (a + m) / (span + 2) * (gap + 1 + m * step)
        rest = (a + (m - 1)) / span * rise * ((a + b + (m - 1)) * x / (bottom + rest))
    return a / (a + 1) * (gap + 1) + rest


def _beta(a: Array, b: Array, x: Array, y: Array, gap: Array) -> Array:
    scale = log_ratio(a / (a + b) * b, _beta_fraction(a, b, x, gap))
    return saddle.binomial(a, b, x, y, gap) + scale


def _normal_deviate(df: Array, t: Array) -> Array:
    """The normal quantile of the same level as `t`, for a huge `df`."""
    square = t * t
    return t - t * (
        (square + 1) / df / 4 - ((13 * square + 8) / df * (square / df) + 3 / df / df) / 96
    )


def _log_student_tail(df: Array, t: Array) -> Array:
    """Beyond `t`, on its own side. Both tails together are betainc(df/2, 1/2, df / (df + t²))."""
    finite, size = p.minimum(df, p.like(1e300, df)), p.select(t < 0, -t, t)
    u = t / finite * t
    x = p.select(u < 1, 1 / (1 + u), finite / t / t / (1 + finite / t / t))
    gap = 0.5 * (finite * p.select(u < 1, u * x, 1 - x) - x)
    fraction = _beta_fraction(0.5 * finite, p.like(0.5, df), x, gap)
    far = saddle.student(df, t) + log_ratio(size, 2 * fraction)
    return p.select(u < 1e-5, p.log_ndtr(-_normal_deviate(df, size)), far)


def _student_cdf(df: Array, t: Array) -> Array:
    """Far out, or for a huge `df`."""
    tail = p.exp(_log_student_tail(df, t))
    return p.select(t * t < 144, p.ndtr(_normal_deviate(df, t)), p.select(t < 0, tail, 1 - tail))


def _gennorm_middle(z: Array, beta: Array) -> Array:
    """A series for the distribution function near 0, where the chain rule would meet 0 × ∞."""
    power = p.select(z < 0, -z, z) ** beta
    terms = ((-power) ** k / factorial(k) / (1 + k * beta) for k in range(1, 6))
    rest = sum(terms, p.like(0, z))
    share = p.select((z == 0) & (beta <= 1), p.like(1, z), 1 + rest)
    return 0.5 + 0.5 * z * share * p.exp(-p.lgamma(1 + 1 / beta))


def spread(low: Array, high: Array) -> Array:
    """About how much the normal log-density changes between two points."""
    return (high - low) * (1 + 0.5 * abs(low + high))


def _log_normal_mass(low: Array, high: Array, peak: Array) -> Array:
    """`log(ndtr(high) - ndtr(low)) + peak**2 / 2`, where `peak` is as near to 0 as they are."""

    def below(x: Array) -> Array:
        scaled = p.log(0.5 * p.erfcx(x * -sqrt(0.5))) + 0.5 * (peak - x) * (peak + x)
        return p.select(x < 0, scaled, p.log_ndtr(x))

    mirrors = low > -high
    low, high = p.select(mirrors, -high, low), p.select(mirrors, -low, high)
    upper = below(high)
    wide = upper + p.select(low == -inf, p.like(0, low), p.log1mexp(below(low) - upper))
    width, middle = high - low, 0.5 * (low + high)
    s, q = width * width, (width * middle) ** 2
    curve = p.log1p((q - s) / 24 + (q * q - 6 * q * s + 3 * s * s) / 1920)
    height = 0.5 * ((peak - high + 0.5 * width) * (peak + middle) - log(2 * pi))
    return p.select(spread(low, high) < NARROW, p.log(width) + height + curve, wide)


def normal_peak(a: Array, b: Array) -> Array:
    """The point of the interval that is nearest to 0, mirrored to the left."""
    return p.stop_gradient(-abs(p.clip(p.like(0, a), a, b)))


def _truncated_density(z: Array, a: Array, b: Array) -> Array:
    peak = normal_peak(a, b)
    return 0.5 * ((peak - z) * (peak + z) - log(2 * pi)) - _log_normal_mass(a, b, peak)


def _truncated_share(low: Array, high: Array, a: Array, b: Array) -> Array:
    peak = normal_peak(a, b)
    return _log_normal_mass(low, high, peak) - _log_normal_mass(a, b, peak)


# fmt: off
log_lower_gamma = rare("log_lower_gamma", _lower_gamma, (20, 30), (1, 2))
log_upper_gamma = rare("log_upper_gamma", _upper_gamma, (1, 3), (30, 40))

# Where the plain formula calls SciPy, a generated routine would only take time to compile.
log_lower_beta = rare(
    "log_lower_beta", lambda a, b, x: _beta(a, b, x, 1 - x, shape_excess(a, b, x)),
    (20, 30), (1, 3), (0.2, 0.3), generated=False)
log_upper_beta = rare(
    "log_upper_beta", lambda a, b, x: _beta(b, a, 1 - x, x, -shape_excess(a, b, x)),
    (1, 3), (20, 30), (0.7, 0.8), generated=False)
log_student_tail = rare("log_student_tail", _log_student_tail, (1, 3), (20, 30), generated=False)
student_cdf = rare("student_cdf", _student_cdf, (1, 3), (-30, -20), generated=False)
gennorm_middle = rare("gennorm_middle", _gennorm_middle, (0.1, 0.2), (2, 3), generated=False)

log_truncated_density = rare("log_truncated_density", _truncated_density, (4, 5), (3, 4), (5, 6))
log_truncated_share = rare(
    "log_truncated_share", _truncated_share, (3, 4), (5, 6), (1, 2), (7, 8))
# fmt: on
