"""The normal distribution between `a` and `b`, which are in standard deviations."""

from math import inf, log, pi

from funcarr import numpy as fnp
from funcarr.core.array import Array
from funcarr.primitives import log1mexp
from funcarr.primitives.special.far_tails import (
    NARROW,
    log_truncated_density,
    log_truncated_share,
    normal_peak,
    spread,
)
from funcarr.primitives.special.rare import by_precision, mended
from funcarr.scipy import special
from funcarr.scipy.special.operands import where
from funcarr.scipy.stats.family import Continuous

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "sf"]


def _log_mass(low: Array, high: Array) -> Array:
    """`log(ndtr(high) - ndtr(low))`, mirrored into the lower tail, where it is accurate."""
    right = low > -high
    low, high = where(right, -high, low), where(right, -low, high)
    upper = special.log_ndtr(high)
    return upper + where(low == -inf, 0, log1mexp(special.log_ndtr(low) - upper))


def _cancels(low: Array, high: Array) -> Array:
    """Whether an interval is far in a tail, or narrow."""
    return (fnp.maximum(low, -high) > by_precision(low, 4, 16)) | (spread(low, high) < NARROW)


def _log_density(z: Array, a: Array, b: Array) -> Array:
    """Only the height of the peak needs care, and it is the same for every point."""
    peak = normal_peak(a, b)
    plain = -0.5 * peak * peak - (0.5 * log(2 * pi) + _log_mass(a, b))
    height = mended(log_truncated_density, _cancels(a, b), plain, peak, a, b)
    return height + 0.5 * (peak - z) * (peak + z)


def _log_share(low: Array, high: Array, a: Array, b: Array, total: Array) -> Array:
    plain = _log_mass(low, high) - total
    return mended(log_truncated_share, _cancels(low, high), plain, low, high, a, b)


def _logcdf(z: Array, a: Array, b: Array) -> Array:
    total = _log_mass(a, b)
    below, above = _log_share(a, z, a, b, total), _log_share(z, b, a, b, total)
    return where(below < above, below, log1mexp(above))


_FAMILY = Continuous(
    name="truncnorm",
    shapes=("a", "b"),
    valid=lambda a, b: a < b,
    support=lambda a, b: (a, b),
    log_density=_log_density,
    cdf=lambda z, a, b: fnp.exp(_log_share(a, z, a, b, _log_mass(a, b))),
    sf=lambda z, a, b: fnp.exp(_log_share(z, b, a, b, _log_mass(a, b))),
    logcdf=_logcdf,
    logsf=lambda z, a, b: _logcdf(-z, -b, -a),
)
cdf, logcdf, logpdf, logsf, pdf, sf = _FAMILY.functions(__all__)
