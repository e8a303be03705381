"""The exponential distribution."""

from funcarr import numpy as fnp
from funcarr.scipy.stats.family import Continuous
from funcarr.scipy.stats.formulas import from_zero

__all__ = ["cdf", "isf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


_FAMILY = Continuous(
    name="expon",
    support=from_zero,
    log_density=fnp.negative,
    cdf=lambda z: -fnp.expm1(-z),
    sf=lambda z: fnp.exp(-z),
    logsf=fnp.negative,
    ppf=lambda q: -fnp.log1p(-q),
    isf=lambda q: -fnp.log(q),
)
cdf, isf, logcdf, logpdf, logsf, pdf, ppf, sf = _FAMILY.functions(__all__)
