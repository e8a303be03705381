"""The Gumbel distribution of minima."""

from funcarr.scipy.stats import gumbel_r

__all__ = ["cdf", "isf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]

cdf, isf, logcdf, logpdf, logsf, pdf, ppf, sf = gumbel_r.FAMILY.mirrored("gumbel_l").functions(
    __all__
)
