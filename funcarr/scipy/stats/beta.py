"""The beta distribution, with shapes `a` and `b`."""

from funcarr import primitives
from funcarr.scipy import special
from funcarr.scipy.stats import tails
from funcarr.scipy.stats.family import Continuous

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "sf"]


_FAMILY = Continuous(
    name="beta",
    shapes=("a", "b"),
    support=lambda a, b: (0, 1),
    wide_tails=True,
    log_density=lambda z, a, b: primitives.beta_log_density(a, b, z),
    cdf=lambda z, a, b: special.betainc(a, b, z),
    sf=lambda z, a, b: special.betaincc(a, b, z),
    logcdf=lambda z, a, b: tails.log_betainc(a, b, z),
    logsf=lambda z, a, b: tails.log_betaincc(a, b, z),
)
cdf, logcdf, logpdf, logsf, pdf, sf = _FAMILY.functions(__all__)
