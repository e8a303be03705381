"""The generalised normal distribution, with exponent `beta`."""

from math import inf, log

from funcarr import numpy as fnp
from funcarr.core.array import Array
from funcarr.primitives.special.far_tails import gennorm_middle, log_upper_gamma
from funcarr.primitives.special.rare import mended
from funcarr.scipy import special
from funcarr.scipy.special.operands import where
from funcarr.scipy.stats.family import Continuous
from funcarr.scipy.stats.tails import is_tiny, log_tail

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "sf"]


def _power(z: Array, beta: Array) -> Array:
    """`abs(z) ** beta`, which has no kink at 0 once `beta` is above 1."""
    return where((z == 0) & (beta > 1), z, abs(z)) ** beta


def _log_density(z: Array, beta: Array) -> Array:
    return -_power(z, beta) - special.gammaln(1 + 1 / beta) - log(2)


def _cdf(z: Array, beta: Array) -> Array:
    power = _power(z, beta)
    tail = 0.5 * special.gammaincc(1 / beta, power)
    return mended(gennorm_middle, power < 1e-3, where(z < 0, tail, 1 - tail), z, beta)


def _logcdf(z: Array, beta: Array) -> Array:
    power, mass = _power(z, beta), _cdf(where(z < 0, z, -z), beta)
    is_far = (z < 0) & is_tiny(mass) & (power < inf)
    far = mended(log_upper_gamma, is_far, fnp.zeros_like(mass), 1 / beta, power) - log(2)
    return where(is_far, far, log_tail(z < 0, mass))


_FAMILY = Continuous(
    name="gennorm",
    shapes=("beta",),
    symmetric=True,
    wide_tails=True,
    log_density=_log_density,
    cdf=_cdf,
    logcdf=_logcdf,
)
cdf, logcdf, logpdf, logsf, pdf, sf = _FAMILY.functions(__all__)
