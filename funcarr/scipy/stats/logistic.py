"""The logistic distribution."""

from funcarr import numpy as fnp
from funcarr.core.array import Array
from funcarr.scipy import special
from funcarr.scipy.special.operands import where
from funcarr.scipy.stats.family import Continuous

__all__ = ["cdf", "isf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


def _log_density(z: Array) -> Array:
    left = where(z < 0, z, -z)  # unlike `-abs(z)`, this keeps the curvature at 0
    return left - 2 * fnp.log1p(fnp.exp(left))


_FAMILY = Continuous(
    name="logistic",
    symmetric=True,
    log_density=_log_density,
    cdf=special.expit,
    logcdf=special.log_expit,
    ppf=special.logit,
)
cdf, isf, logcdf, logpdf, logsf, pdf, ppf, sf = _FAMILY.functions(__all__)
