"""The distribution whose logarithm is normal, with standard deviation `s`."""

from math import inf, log, pi

from funcarr import numpy as fnp
from funcarr.core.array import Array
from funcarr.scipy import special
from funcarr.scipy.special.operands import where
from funcarr.scipy.stats.family import Continuous
from funcarr.scipy.stats.formulas import from_zero

__all__ = ["cdf", "isf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


def _log_density(z: Array, s: Array) -> Array:
    logs = fnp.log(z)
    return where(z == 0, -inf, -0.5 * (logs / s) ** 2 - logs - fnp.log(s) - 0.5 * log(2 * pi))


_FAMILY = Continuous(
    name="lognorm",
    shapes=("s",),
    support=from_zero,
    log_density=_log_density,
    cdf=lambda z, s: special.ndtr(fnp.log(z) / s),
    sf=lambda z, s: special.ndtr(-fnp.log(z) / s),
    logcdf=lambda z, s: special.log_ndtr(fnp.log(z) / s),
    logsf=lambda z, s: special.log_ndtr(-fnp.log(z) / s),
    ppf=lambda q, s: fnp.exp(s * special.ndtri(q)),
    isf=lambda q, s: fnp.exp(-s * special.ndtri(q)),
)
cdf, isf, logcdf, logpdf, logsf, pdf, ppf, sf = _FAMILY.functions(__all__)
