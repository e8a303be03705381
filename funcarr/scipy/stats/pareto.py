"""The Pareto distribution, with exponent `b`."""

from math import inf

from funcarr import numpy as fnp
from funcarr.primitives import log1mexp
from funcarr.scipy.stats.family import Continuous

__all__ = ["cdf", "isf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


_FAMILY = Continuous(
    name="pareto",
    shapes=("b",),
    support=lambda b: (1, inf),
    log_density=lambda z, b: fnp.log(b) - (b + 1) * fnp.log(z),
    cdf=lambda z, b: -fnp.expm1(-b * fnp.log(z)),
    sf=lambda z, b: z**-b,
    logcdf=lambda z, b: log1mexp(-b * fnp.log(z)),
    logsf=lambda z, b: -b * fnp.log(z),
    ppf=lambda q, b: (1 - q) ** (-1 / b),
    isf=lambda q, b: q ** (-1 / b),
)
cdf, isf, logcdf, logpdf, logsf, pdf, ppf, sf = _FAMILY.functions(__all__)
