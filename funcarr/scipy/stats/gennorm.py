"""The generalised normal distribution, with exponent `beta`."""

from math import log

from funcarr import numpy as fnp
from funcarr.core.array import Array
from funcarr.scipy import special
from funcarr.scipy.special.operands import where
from funcarr.scipy.stats.family import Continuous

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "sf"]


def _log_density(z: Array, beta: Array) -> Array:
    return -(abs(z) ** beta) - special.gammaln(1 + 1 / beta) - log(2)


def _cdf(z: Array, beta: Array) -> Array:
    power = abs(z) ** beta
    tail = 0.5 * special.gammaincc(1 / beta, power)
    # Where the density is flat to rounding, the chain rule would meet 0 × ∞.
    middle = 0.5 + 0.5 * z * fnp.exp(-special.gammaln(1 + 1 / beta))
    return where(power < 1e-17, middle, where(z < 0, tail, 1 - tail))


_FAMILY = Continuous(
    name="gennorm",
    shapes=("beta",),
    symmetric=True,
    log_density=_log_density,
    cdf=_cdf,
)
cdf, logcdf, logpdf, logsf, pdf, sf = _FAMILY.functions(__all__)
