"""The Dirichlet distribution. As in SciPy, its components lie along the first axis."""

from math import inf, nan

from funcarr import numpy as fnp
from funcarr import primitives
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.eager.plans import planned
from funcarr.lax.promotion import promote_inexact
from funcarr.scipy.special.operands import where

__all__ = ["logpdf", "pdf"]

_SUM_TOLERANCE = 1e-6  # loose enough for points that were once rounded to float32


@planned(2)
def logpdf(x: ArrayLike, alpha: ArrayLike) -> Array:
    """The logarithm of the density, or -inf off the simplex. `x` may omit its last component."""
    x, alpha = promote_inexact(x, alpha)
    if alpha.ndim != 1 or not x.ndim or len(alpha) - len(x) not in (0, 1):
        raise error(ValueError, f"x of shape {x.shape} does not fit alpha of shape {alpha.shape}")
    if len(x) < len(alpha):
        x = fnp.concatenate([x, 1 - x.sum(0, keepdims=True)])
    value = primitives.dirichlet_log_density(alpha, x)
    tolerance = max(_SUM_TOLERANCE, 16 * float(fnp.finfo(x.dtype).eps))
    outside = (x < 0).any(0) | (abs(x.sum(0) - 1) > tolerance)
    return where((alpha > 0).all(), where(outside, -inf, value), nan)


@planned(2)
def pdf(x: ArrayLike, alpha: ArrayLike) -> Array:
    """The density. See `logpdf`."""
    return fnp.exp(logpdf(x, alpha))
