"""What depends on a matrix's numerical rank: least squares and the pseudoinverse."""

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.types import INT32, INT64, ArrayType
from funcarr.eager.plans import planned
from funcarr.lax.matrices import (
    as_inexact,
    as_matrices,
    hermitian_part,
    solve_system,
    tolerances,
    with_batch,
)
from funcarr.numpy.linalg.decompositions import svd
from funcarr.primitives.decompositions.pseudoinverse import has_few_columns
from funcarr.primitives.decompositions.shared import epsilon, per_matrix, real_part

__all__ = ["lstsq", "matrix_rank", "pinv"]


def _rounding(a: Array) -> float:
    return max(a.shape[-2:]) * epsilon(a)


def _require_at_most_one(**tolerance: ArrayLike | None) -> None:
    if sum(value is not None for value in tolerance.values()) > 1:
        raise error(ValueError, f"give only one of {' and '.join(tolerance)}")


def _count(flags: Array) -> Array:
    return p.reduce_sum(p.cast(flags, INT64), axes=(flags.ndim - 1,))


@planned(1)
def matrix_rank(
    M: ArrayLike, rtol: ArrayLike | None = None, *, hermitian: bool = False,
    tol: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """How many singular values exceed `tol`, or `rtol` times the largest.

    By default `rtol` is the longer side times the dtype's epsilon.
    """
    _require_at_most_one(rtol=rtol, tol=tol)
    a = as_array(M)
    if a.ndim < 2:
        return p.cast(p.reduce_sum(a != 0, axes=tuple(range(a.ndim))), INT64)
    a = p.stop_gradient(as_matrices("matrix_rank", a, square=False))
    s = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return _count(s > per_matrix(tolerances(tol, a), s))
    return _count(p.significant(s, tolerances(_rounding(a) if rtol is None else rtol, a)))


@planned(1)
def pinv(
    a: ArrayLike, rtol: ArrayLike | None = None, hermitian: bool = False, *,
    rcond: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """The pseudoinverse. Its derivatives are right wherever the rank stays the same.

    Args:
        rtol: Singular values up to this times the largest count as 0. By default it is ten times
            the longer side times the dtype's epsilon. `rcond` is another name for it.
        hermitian: Whether to average `a` with its adjoint first.

    >>> pinv([[2, 0], [0, 0], [0, 0]]).tolist()
    [[0.5, 0.0, 0.0], [0.0, 0.0, 0.0]]
    """
    _require_at_most_one(rtol=rtol, rcond=rcond)
    a = as_matrices("pinv", a, square=hermitian)
    a = hermitian_part(a) if hermitian else a
    given = rcond if rtol is None else rtol
    limit = tolerances(10 * _rounding(a) if given is None else given, a)
    m, n = a.shape[-2:]
    identity = p.identity_like(p.zeros(a.type.with_shape((*a.shape[:-2], min(m, n), min(m, n)))))
    x = p.least_squares(a, limit, identity, adjoint=m > n, truncates=given is not None)
    return p.adjoint(x) if m > n else x


@planned(2)
def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: ArrayLike | None = None, *, numpy_resid: bool = False
) -> tuple[Array, Array, Array, Array]:
    """The shortest `x` that minimises `norm(a @ x - b)`, with derivatives as those of `pinv`.

    Also gives the sums of squared residuals, the rank and the singular values.

    Args:
        rcond: Singular values up to this times the largest count as 0. By default it is the longer
            side times the dtype's epsilon; a negative one stands for epsilon.
        numpy_resid: Whether the residuals are empty unless `a` is tall and of full rank, as in
            NumPy. That shape depends on values, so it is not available under `jit`.

    >>> lstsq([[1, 0], [1, 1], [1, 2]], [1, 3, 5])[0]
    Array([1., 2.], dtype=float64)
    """
    a, b = as_inexact(a, b)
    a = as_matrices("lstsq", a, square=False)
    limit = tolerances(_rounding(a) if rcond is None else rcond, a)
    limit = p.select(limit < 0, p.like(epsilon(a), limit), limit)

    x, s = _fitted(a, b, limit, truncates=rcond is not None)
    rank = p.cast(_count(p.significant(s, limit)), INT32)
    m, n = a.shape[-2:]
    if numpy_resid and (m <= n or np.any(rank.concrete("`lstsq` with `numpy_resid`") < n)):
        return x, p.zeros(ArrayType((0,), s.dtype)), rank, s
    return x, _squared_residuals(a, x, b), rank, s


def _fitted(a: Array, b: Array, limit: Array, truncates: bool) -> tuple[Array, Array]:
    """The solution and the singular values."""
    columns = p.reshape_to(b, (*b.shape, 1)) if b.ndim == 1 else b
    is_plain = not truncates and a.ndim == columns.ndim and a.shape[:-1] == columns.shape[:-1]
    if is_plain and has_few_columns(a, columns):
        x, s = p.lstsq(a, columns, rtol=_rounding(a))
        return x[..., 0] if b.ndim == 1 else x, s
    u, s, vh = p.svd(a, full=False)

    def solver(a: Array, b: Array) -> Array:
        batch = a.shape[:-2]
        factors = (
            with_batch(u, batch),
            p.broadcast_to(s, (*batch, s.shape[-1])),
            with_batch(vh, batch),
        )
        options = {"adjoint": False, "truncates": truncates}
        return p.least_squares(
            a, tolerances(limit, a), b, *map(p.stop_gradient, factors), **options
        )

    return solve_system("lstsq", solver, a, b, square=False), s


def _squared_residuals(a: Array, x: Array, b: Array) -> Array:
    if b.ndim == 1:
        x, b = (p.reshape_to(y, (*y.shape, 1)) for y in (x, b))
    errors = b - p.matrix_product(with_batch(a, x.shape[:-2]), x)
    squares = real_part(errors * p.conjugate(errors)) if b.dtype.kind == "c" else errors * errors
    return p.reduce_sum(squares, axes=(x.ndim - 2,))
