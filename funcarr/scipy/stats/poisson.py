"""The Poisson distribution, with mean `mu`."""

from funcarr import primitives
from funcarr.scipy import special
from funcarr.scipy.stats import tails
from funcarr.scipy.stats.family import Discrete
from funcarr.scipy.stats.formulas import from_zero

__all__ = ["cdf", "logcdf", "logpmf", "logsf", "pmf", "sf"]


_FAMILY = Discrete(
    name="poisson",
    shapes=("mu",),
    valid=lambda mu: mu >= 0,
    support=from_zero,
    wide_tails=True,
    has_factorials=True,
    log_density=primitives.poisson_log_mass,
    cdf=lambda k, mu: special.gammaincc(k + 1, mu),
    sf=lambda k, mu: special.gammainc(k + 1, mu),
    logcdf=lambda k, mu: tails.log_gammaincc(k + 1, mu),
    logsf=lambda k, mu: tails.log_gammainc(k + 1, mu),
)
cdf, logcdf, logpmf, logsf, pmf, sf = _FAMILY.functions(__all__)
