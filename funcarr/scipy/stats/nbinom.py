"""The number of failures before `n` successes, each of probability `p`."""

from funcarr import primitives
from funcarr.scipy import special
from funcarr.scipy.stats import tails
from funcarr.scipy.stats.family import Discrete
from funcarr.scipy.stats.formulas import from_zero

__all__ = ["cdf", "logcdf", "logpmf", "logsf", "pmf", "sf"]


_FAMILY = Discrete(
    name="nbinom",
    shapes=("n", "p"),
    valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    support=from_zero,
    wide_tails=True,
    has_factorials=True,
    log_density=primitives.nbinom_log_mass,
    cdf=lambda k, n, p: special.betainc(n, k + 1, p),
    sf=lambda k, n, p: special.betaincc(n, k + 1, p),
    logcdf=lambda k, n, p: tails.log_betainc(n, k + 1, p),
    logsf=lambda k, n, p: tails.log_betaincc(n, k + 1, p),
)
cdf, logcdf, logpmf, logsf, pmf, sf = _FAMILY.functions(__all__)
