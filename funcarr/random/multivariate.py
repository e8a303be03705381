"""Random vectors and matrices."""

from collections.abc import Callable, Sequence

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import FLOAT32, FLOAT64, DTypeLike
from funcarr.lax.arrays import as_shape
from funcarr.lax.casting import cast_whole
from funcarr.lax.promotion import promote_inexact
from funcarr.random.arguments import Size, float_dtype, sample_shape
from funcarr.random.continuous import exponential, normal
from funcarr.random.gammas import generalized_normal
from funcarr.random.keys import split

__all__ = ["ball", "multivariate_normal", "orthogonal"]


def _in_double(decompose: Callable[[Array], Sequence[Array]], cov: Array) -> Sequence[Array]:
    """A key's draws depend on the signs of vectors, which single precision would change."""
    if cov.dtype != FLOAT32:
        return decompose(cov)
    return [p.cast(x, FLOAT32) for x in decompose(p.cast(cov, FLOAT64))]


def _root(cov: Array, method: str) -> Array:
    """A matrix whose product with its transpose is `cov`."""
    if method == "cholesky":
        return fnp.linalg.cholesky(cov)
    if method == "svd":
        vectors, values, rows = _in_double(fnp.linalg.svd, cov)
        # A singular value hides its eigenvalue's sign, which shows as vectors that disagree.
        negative = values * (1 - fnp.vecdot(vectors.mT, rows))
        allowed = fnp.finfo(cov.dtype).eps ** 0.5 * values[..., :1]
        values = fnp.where(abs(negative) <= allowed, values, fnp.nan)
    elif method == "eigh":
        values, vectors = _in_double(fnp.linalg.eigh, cov)
        rounding = fnp.finfo(cov.dtype).eps * cov.shape[-1] * values[..., -1:]
        values = fnp.where(abs(values) <= rounding, 0, values)
    else:
        raise error(ValueError, f"method is 'cholesky', 'svd' or 'eigh', not {method!r}")
    return fnp.multiply(vectors, fnp.sqrt(values)[..., None, :])


def multivariate_normal(
    key: ArrayLike, mean: ArrayLike, cov: ArrayLike, shape: Size = None,
    dtype: DTypeLike | None = None, method: str = "cholesky",
) -> Array:  # fmt: skip
    """Normal vectors, whose axis follows `shape`. A singular `cov` needs `"svd"` or `"eigh"`."""
    mean, cov = promote_inexact(mean, cov)
    if not mean.ndim or cov.shape[-2:] != mean.shape[-1:] * 2:
        raise error(ValueError, f"a mean of shape {mean.shape} does not suit cov of {cov.shape}")
    shape, dtype = sample_shape(shape, mean.shape[:-1], cov.shape[:-2]), float_dtype(dtype)
    z = normal(key, (*shape, mean.shape[-1]), dtype)
    return cast_whole(fnp.add(mean, fnp.einsum("...ij,...j->...i", _root(cov, method), z)), dtype)


def orthogonal(
    key: ArrayLike, n: int, shape: Sequence[int] = (), dtype: DTypeLike | None = None,
    m: int | None = None,
) -> Array:  # fmt: skip
    """Uniform `n` by `m` matrices with orthonormal rows or columns, whichever are fewer."""
    m = n if m is None else m
    z = normal(key, (*as_shape(shape), max(n, m), min(n, m)), dtype)
    q, r = fnp.linalg.qr(z if z.itemsize > 2 else z.astype(fnp.float32))
    # QR has a convention for signs, which would bias the distribution.
    basis: Array = (q * fnp.sign(fnp.diagonal(r, 0, -2, -1))[..., None, :]).astype(z.dtype)
    return basis.mT if n < m else basis


def ball(
    key: ArrayLike, d: int, p: float = 2, shape: Sequence[int] = (), dtype: DTypeLike | None = None
) -> Array:
    """Uniform in the unit ball of the `p`-norm in `d` dimensions, whose axis follows `shape`."""
    shape, (for_direction, for_radius) = as_shape(shape), split(key)
    x = generalized_normal(for_direction, p, (*shape, d), dtype)
    total = fnp.sum(abs(x) ** p, axis=-1) + exponential(for_radius, shape, dtype)
    return x / total[..., None] ** (1 / p)
