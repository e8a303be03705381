"""The Laplace, or double exponential, distribution."""

from math import log

from funcarr import numpy as fnp
from funcarr.scipy.special.operands import where
from funcarr.scipy.stats.family import Continuous

__all__ = ["cdf", "isf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


_FAMILY = Continuous(
    name="laplace",
    symmetric=True,
    log_density=lambda z: -abs(z) - log(2),
    cdf=lambda z: where(z < 0, 0.5 * fnp.exp(z), 1 - 0.5 * fnp.exp(-z)),
    logcdf=lambda z: where(z < 0, z - log(2), fnp.log1p(-0.5 * fnp.exp(-z))),
    ppf=lambda q: where(q < 0.5, fnp.log(2 * q), -fnp.log(2 - 2 * q)),
)
cdf, isf, logcdf, logpdf, logsf, pdf, ppf, sf = _FAMILY.functions(__all__)
