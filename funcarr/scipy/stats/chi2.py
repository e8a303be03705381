"""The chi-squared distribution, with `df` degrees of freedom."""

from math import log

from funcarr import primitives
from funcarr.scipy import special
from funcarr.scipy.stats import tails
from funcarr.scipy.stats.family import Continuous
from funcarr.scipy.stats.formulas import from_zero

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "sf"]


_FAMILY = Continuous(
    name="chi2",
    shapes=("df",),
    support=from_zero,
    wide_tails=True,
    log_density=lambda z, df: primitives.gamma_log_density(df / 2, z / 2) - log(2),
    cdf=lambda z, df: special.gammainc(df / 2, z / 2),
    sf=lambda z, df: special.gammaincc(df / 2, z / 2),
    logcdf=lambda z, df: tails.log_gammainc(df / 2, z / 2),
    logsf=lambda z, df: tails.log_gammaincc(df / 2, z / 2),
)
cdf, logcdf, logpdf, logsf, pdf, sf = _FAMILY.functions(__all__)
