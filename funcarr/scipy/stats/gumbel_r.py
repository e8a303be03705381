"""The Gumbel distribution of maxima."""

from math import inf

from funcarr import numpy as fnp
from funcarr.core.array import Array
from funcarr.lax.keywords import by_keyword
from funcarr.primitives import log1mexp
from funcarr.scipy.special.operands import where
from funcarr.scipy.stats.family import Continuous

__all__ = ["cdf", "isf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


def _logsf(z: Array) -> Array:
    u = fnp.exp(-z)
    return where(z > 8, u * (u / 24 - 0.5) - z, log1mexp(-u))


FAMILY = Continuous(
    name="gumbel_r",
    log_density=lambda z: where(z == -inf, -inf, -z - fnp.exp(-z)),
    cdf=lambda z: fnp.exp(-fnp.exp(-z)),
    sf=lambda z: -fnp.expm1(-fnp.exp(-z)),
    logcdf=lambda z: -fnp.exp(-z),
    logsf=_logsf,
    ppf=lambda q: -fnp.log(-fnp.log(q)),
    isf=lambda q: -fnp.log(-fnp.log1p(-q)),
)
cdf, isf, logcdf, logpdf, logsf, pdf, ppf, sf = FAMILY.functions(__all__)
ppf = by_keyword("p")(ppf)
