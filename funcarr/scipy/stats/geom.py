"""The number of trials up to the first success, which has probability `p`."""

from math import inf

from funcarr import numpy as fnp
from funcarr.primitives import log1mexp
from funcarr.scipy import special
from funcarr.scipy.stats.family import Discrete

__all__ = ["cdf", "logcdf", "logpmf", "logsf", "pmf", "sf"]


_FAMILY = Discrete(
    name="geom",
    shapes=("p",),
    valid=lambda p: (p > 0) & (p <= 1),
    support=lambda p: (1, inf),
    log_density=lambda k, p: special.xlog1py(k - 1, -p) + fnp.log(p),
    cdf=lambda k, p: -fnp.expm1(k * fnp.log1p(-p)),
    sf=lambda k, p: fnp.exp(k * fnp.log1p(-p)),
    logcdf=lambda k, p: log1mexp(k * fnp.log1p(-p)),
    logsf=lambda k, p: k * fnp.log1p(-p),
)
cdf, logcdf, logpmf, logsf, pmf, sf = _FAMILY.functions(__all__)
