"""The normal distribution.

>>> cdf(1.0, loc=1.0, scale=2.0)
Array(0.5, dtype=float64)
"""

from math import log, pi

from funcarr.scipy import special
from funcarr.scipy.stats.family import Continuous

__all__ = ["cdf", "isf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


_FAMILY = Continuous(
    name="norm",
    symmetric=True,
    log_density=lambda z: -0.5 * z * z - 0.5 * log(2 * pi),
    cdf=special.ndtr,
    logcdf=special.log_ndtr,
    ppf=special.ndtri,
)
cdf, isf, logcdf, logpdf, logsf, pdf, ppf, sf = _FAMILY.functions(__all__)
