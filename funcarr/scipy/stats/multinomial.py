"""The counts of each outcome in `n` trials. Outcomes lie along the last axis."""

from math import inf, nan

from funcarr import numpy as fnp
from funcarr import primitives
from funcarr.core.array import Array, ArrayLike
from funcarr.eager.plans import planned
from funcarr.lax.promotion import promote_inexact
from funcarr.scipy.special.operands import where
from funcarr.scipy.stats.formulas import is_count, is_probability

__all__ = ["logpmf", "pmf"]


@planned(3)
def logpmf(x: ArrayLike, n: ArrayLike, p: ArrayLike) -> Array:
    """The logarithm of the probability of the counts `x`. `p` is taken to sum to 1."""
    x, n, p = promote_inexact(x, n, p)
    value = primitives.multinomial_log_mass(x, n, p)
    possible = is_count(x).all(-1) & (x.sum(-1) == n)
    valid = is_count(n) & is_probability(p).all(-1) & ~fnp.isnan(x).any(-1)
    return where(valid, where(possible, value, -inf), nan)


@planned(3)
def pmf(x: ArrayLike, n: ArrayLike, p: ArrayLike) -> Array:
    """The probability of the counts `x`."""
    return fnp.exp(logpmf(x, n, p))
