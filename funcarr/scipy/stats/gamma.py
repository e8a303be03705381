"""The gamma distribution, with shape `a`."""

from funcarr import primitives
from funcarr.scipy import special
from funcarr.scipy.stats import tails
from funcarr.scipy.stats.family import Continuous
from funcarr.scipy.stats.formulas import from_zero

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "sf"]


_FAMILY = Continuous(
    name="gamma",
    shapes=("a",),
    support=from_zero,
    wide_tails=True,
    log_density=lambda z, a: primitives.gamma_log_density(a, z),
    cdf=lambda z, a: special.gammainc(a, z),
    sf=lambda z, a: special.gammaincc(a, z),
    logcdf=lambda z, a: tails.log_gammainc(a, z),
    logsf=lambda z, a: tails.log_gammaincc(a, z),
)
cdf, logcdf, logpdf, logsf, pdf, sf = _FAMILY.functions(__all__)
