"""The number of successes in `n` trials, each of probability `p`."""

from funcarr import primitives
from funcarr.scipy import special
from funcarr.scipy.stats import tails
from funcarr.scipy.stats.family import Discrete
from funcarr.scipy.stats.formulas import is_count, is_probability

__all__ = ["cdf", "logcdf", "logpmf", "logsf", "pmf", "sf"]


_FAMILY = Discrete(
    name="binom",
    shapes=("n", "p"),
    valid=lambda n, p: is_count(n) & is_probability(p),
    support=lambda n, p: (0, n),
    wide_tails=True,
    has_factorials=True,
    log_density=primitives.binom_log_mass,
    cdf=lambda k, n, p: special.betaincc(k + 1, n - k, p),
    sf=lambda k, n, p: special.betainc(k + 1, n - k, p),
    logcdf=lambda k, n, p: tails.log_betaincc(k + 1, n - k, p),
    logsf=lambda k, n, p: tails.log_betainc(k + 1, n - k, p),
)
cdf, logcdf, logpmf, logsf, pmf, sf = _FAMILY.functions(__all__)
