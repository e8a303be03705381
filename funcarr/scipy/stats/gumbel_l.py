"""The Gumbel distribution of minima."""

from funcarr.scipy.stats import gumbel_r

__all__ = ["cdf", "isf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]

_FAMILY = gumbel_r.FAMILY.mirrored("gumbel_l")
cdf, isf, logcdf, logpdf, logsf, pdf, ppf, sf = _FAMILY.functions(__all__)
