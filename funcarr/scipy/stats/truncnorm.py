"""The normal distribution between `a` and `b`, which are in standard deviations."""

from math import inf, log, pi

from funcarr import numpy as fnp
from funcarr.core.array import Array
from funcarr.scipy import special
from funcarr.scipy.special.operands import where
from funcarr.scipy.stats.family import Continuous
from funcarr.scipy.stats.formulas import log1mexp

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "sf"]


def _log_mass(low: Array, high: Array) -> Array:
    """`log(ndtr(high) - ndtr(low))`, mirrored into the lower tail, where it is accurate."""
    right = low > -high
    low, high = where(right, -high, low), where(right, -low, high)
    upper = special.log_ndtr(high)
    return upper + where(low == -inf, 0, log1mexp(special.log_ndtr(low) - upper))


def _logcdf(z: Array, a: Array, b: Array) -> Array:
    total = _log_mass(a, b)
    below, above = _log_mass(a, z) - total, _log_mass(z, b) - total
    return where(below < above, below, log1mexp(above))


_FAMILY = Continuous(
    name="truncnorm",
    shapes=("a", "b"),
    valid=lambda a, b: a < b,
    support=lambda a, b: (a, b),
    log_density=lambda z, a, b: -0.5 * z * z - 0.5 * log(2 * pi) - _log_mass(a, b),
    cdf=lambda z, a, b: fnp.exp(_log_mass(a, z) - _log_mass(a, b)),
    sf=lambda z, a, b: fnp.exp(_log_mass(z, b) - _log_mass(a, b)),
    logcdf=_logcdf,
    logsf=lambda z, a, b: _logcdf(-z, -b, -a),
)
cdf, logcdf, logpdf, logsf, pdf, sf = _FAMILY.functions(__all__)
