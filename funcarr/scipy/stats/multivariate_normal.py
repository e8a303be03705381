"""The normal distribution of vectors, which lie along the last axis."""

from math import log, pi

from funcarr import numpy as fnp
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.eager.plans import planned
from funcarr.lax.promotion import promote_inexact
from funcarr.scipy.linalg import solve_triangular

__all__ = ["logpdf", "pdf"]


def _whitened(gap: Array, cov: Array) -> tuple[Array, Array]:
    """The vectors with their correlations removed, and the standard deviations divided out."""
    size = gap.shape[-1]
    if cov.shape not in ((), (size,)) and cov.shape[-2:] != (size, size):
        raise error(ValueError, f"cov of shape {cov.shape} does not fit vectors of length {size}")
    if cov.ndim < 2:
        deviations = fnp.broadcast_to(fnp.sqrt(cov), (size,))
        return gap / deviations, deviations
    factor = fnp.linalg.cholesky(cov)
    if cov.ndim == 2:  # one solve serves all the vectors
        white = solve_triangular(factor, gap.reshape(-1, size).T, lower=True).T.reshape(gap.shape)
    else:
        white = solve_triangular(factor, gap[..., None], lower=True)[..., 0]
    return white, fnp.diagonal(factor, axis1=-2, axis2=-1)


@planned(3)
def logpdf(
    x: ArrayLike, mean: ArrayLike, cov: ArrayLike, allow_singular: bool | None = None
) -> Array:
    """The logarithm of the density. Leading axes are broadcast.

    `cov` is a positive definite matrix, a vector of variances, or one variance for all. A scalar
    `mean` with a scalar `cov` is a distribution of scalars. `allow_singular=True` is not supported.
    """
    if allow_singular:
        raise error(NotImplementedError, "multivariate_normal needs a positive definite cov")
    x, mean, cov = promote_inexact(x, mean, cov)
    gap = x - mean
    white, deviations = _whitened(gap if mean.ndim or cov.ndim else gap[..., None], cov)
    constant = fnp.log(deviations).sum(-1) + 0.5 * white.shape[-1] * log(2 * pi)
    return -0.5 * (white * white).sum(-1) - constant


@planned(3)
def pdf(x: ArrayLike, mean: ArrayLike, cov: ArrayLike, allow_singular: bool | None = None) -> Array:
    """The density. See `logpdf`."""
    return fnp.exp(logpdf(x, mean, cov, allow_singular))
