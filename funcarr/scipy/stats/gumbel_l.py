"""The Gumbel distribution of minima."""

from funcarr.lax.keywords import by_keyword
from funcarr.scipy.stats import gumbel_r

__all__ = ["cdf", "isf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]

_FAMILY = gumbel_r.FAMILY.mirrored("gumbel_l")
cdf, isf, logcdf, logpdf, logsf, pdf, ppf, sf = _FAMILY.functions(__all__)
ppf = by_keyword("p")(ppf)
