"""The Cauchy distribution."""

from math import log, pi

from funcarr import numpy as fnp
from funcarr.core.array import Array
from funcarr.scipy.special.operands import where
from funcarr.scipy.stats.family import Continuous
from funcarr.scipy.stats.tails import log_tail

__all__ = ["cdf", "isf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


def _log_density(z: Array) -> Array:
    return -where(abs(z) > 1e9, 2 * fnp.log(abs(z)), fnp.log1p(z * z)) - log(pi)


def _logcdf(z: Array) -> Array:
    """Far to the left, the slope of the angle underflows long before that of its logarithm."""
    mass = fnp.arctan2(1, where(z < 0, -z, z)) / pi
    return where(z < -1e9, -fnp.log(-z) - log(pi), log_tail(z < 0, mass))


def _quantile(q: Array) -> Array:
    """The tangent's argument is kept away from its poles, where rounding would ruin it."""
    tail = fnp.sign(q - 0.5) / fnp.tan(pi * fnp.minimum(q, 1 - q))
    return where(abs(q - 0.5) < 0.25, fnp.tan(pi * (q - 0.5)), tail)


_FAMILY = Continuous(
    name="cauchy",
    symmetric=True,
    log_density=_log_density,
    cdf=lambda z: fnp.arctan2(1, -z) / pi,
    logcdf=_logcdf,
    ppf=_quantile,
)
cdf, isf, logcdf, logpdf, logsf, pdf, ppf, sf = _FAMILY.functions(__all__)
