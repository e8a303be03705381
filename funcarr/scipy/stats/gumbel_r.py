"""The Gumbel distribution of maxima."""

from math import inf

from funcarr import numpy as fnp
from funcarr.scipy.special.operands import where
from funcarr.scipy.stats.family import Continuous
from funcarr.scipy.stats.formulas import log1mexp

__all__ = ["cdf", "isf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


FAMILY = Continuous(
    name="gumbel_r",
    log_density=lambda z: where(z == -inf, -inf, -z - fnp.exp(-z)),
    cdf=lambda z: fnp.exp(-fnp.exp(-z)),
    sf=lambda z: -fnp.expm1(-fnp.exp(-z)),
    logcdf=lambda z: -fnp.exp(-z),
    logsf=lambda z: where(z > 40, -z, log1mexp(-fnp.exp(-z))),
    ppf=lambda q: -fnp.log(-fnp.log(q)),
    isf=lambda q: -fnp.log(-fnp.log1p(-q)),
)
cdf, isf, logcdf, logpdf, logsf, pdf, ppf, sf = FAMILY.functions(__all__)
