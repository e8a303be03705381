"""The logistic distribution."""

from funcarr.scipy import special
from funcarr.scipy.stats.family import Continuous

__all__ = ["cdf", "isf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


_FAMILY = Continuous(
    name="logistic",
    symmetric=True,
    log_density=lambda z: special.log_expit(z) + special.log_expit(-z),
    cdf=special.expit,
    logcdf=special.log_expit,
    ppf=special.logit,
)
cdf, isf, logcdf, logpdf, logsf, pdf, ppf, sf = _FAMILY.functions(__all__)
