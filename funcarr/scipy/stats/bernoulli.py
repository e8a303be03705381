"""The distribution that is 1 with probability `p`, and otherwise 0."""

from funcarr import numpy as fnp
from funcarr.core.array import Array
from funcarr.scipy import special
from funcarr.scipy.special.operands import where
from funcarr.scipy.stats.family import Discrete
from funcarr.scipy.stats.formulas import is_probability

__all__ = ["cdf", "logcdf", "logpmf", "logsf", "pmf", "ppf", "sf"]


def _mass(k: Array, p: Array) -> Array:
    """At 1 the logarithm adds only a slope in `k`, the one that `logpmf` implies."""
    return where(k == 0, 1 - p, p * (1 + special.xlogy(k - 1, p)))


def _quantile(q: Array, p: Array) -> Array:
    """As in SciPy, 0 gives the integer below the support."""
    step = ((q > 1 - p) | (q == 1)).astype(q.dtype)
    return where(q > 0, step, fnp.floor(q) - 1)


_FAMILY = Discrete(
    name="bernoulli",
    shapes=("p",),
    valid=is_probability,
    support=lambda p: (0, 1),
    log_density=lambda k, p: where(k == 0, fnp.log1p(-p), k * fnp.log(p)),
    density=_mass,
    cdf=lambda k, p: 1 - p + k,  # k is 0 here, or NaN
    sf=lambda k, p: p + k,
    logcdf=lambda k, p: fnp.log1p(-p) + k,
    logsf=lambda k, p: fnp.log(p) + k,
    ppf=_quantile,
)
cdf, logcdf, logpmf, logsf, pmf, ppf, sf = _FAMILY.functions(__all__)
