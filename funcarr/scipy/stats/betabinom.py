"""The binomial distribution of `n` trials whose probability is drawn from `beta(a, b)`."""

from funcarr.core.array import Array
from funcarr.scipy import special
from funcarr.scipy.stats.family import Discrete
from funcarr.scipy.stats.formulas import is_count, log_choose

__all__ = ["logpmf", "pmf"]


def _log_mass(k: Array, n: Array, a: Array, b: Array) -> Array:
    return log_choose(n, k) + special.betaln(k + a, n - k + b) - special.betaln(a, b)


_FAMILY = Discrete(
    name="betabinom",
    shapes=("n", "a", "b"),
    valid=lambda n, a, b: is_count(n) & (a > 0) & (b > 0),
    support=lambda n, a, b: (0, n),
    log_density=_log_mass,
)
logpmf, pmf = _FAMILY.functions(__all__)
