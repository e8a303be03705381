"""The binomial distribution of `n` trials whose probability is drawn from `beta(a, b)`."""

from funcarr import primitives
from funcarr.scipy.stats.family import Discrete
from funcarr.scipy.stats.formulas import is_count

__all__ = ["logpmf", "pmf"]


_FAMILY = Discrete(
    name="betabinom",
    shapes=("n", "a", "b"),
    valid=lambda n, a, b: is_count(n) & (a > 0) & (b > 0),
    support=lambda n, a, b: (0, n),
    has_factorials=True,
    log_density=primitives.betabinom_log_mass,
)
logpmf, pmf = _FAMILY.functions(__all__)
