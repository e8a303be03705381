"""Factorisations and structured solves, with `lax`'s arguments and order of results."""

from typing import Any

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.types import INT32
from funcarr.eager.plans import planned
from funcarr.lax.matrices import as_inexact, as_matrices, hermitian_part, regular, solve_system
from funcarr.lax.tridiagonal import tridiagonal_solve

__all__ = ["cholesky", "eigh", "lu", "qr", "svd", "triangular_solve", "tridiagonal_solve"]


@planned(1)
def cholesky(x: ArrayLike, *, symmetrize_input: bool = True) -> Array:
    """The lower factor. An indefinite matrix raises `LinAlgError`."""
    a = as_matrices("cholesky", x)
    return p.cholesky(hermitian_part(a) if symmetrize_input else a)


@planned(1)
def eigh(x: ArrayLike, *, lower: bool = True, symmetrize_input: bool = True) -> tuple[Array, Array]:
    """The eigenvectors, and then the ascending eigenvalues, of a Hermitian matrix."""
    a = as_matrices("eigh", x)
    a = hermitian_part(a) if symmetrize_input else a if lower else p.adjoint(a)
    values, vectors = p.eigh(a, vectors=True)
    return vectors, values


@planned(1)
def lu(x: ArrayLike) -> tuple[Array, Array, Array]:
    """Both triangles in one matrix, the row that each was swapped with, and the rows' new order."""
    factors, pivots = p.lu(as_matrices("lu", x, square=False))
    return factors, pivots - 1, p.cast(p.row_order(pivots, factors.shape[-2]), INT32)


@planned(1)
def qr(x: ArrayLike, *, full_matrices: bool = True) -> tuple[Array, Array]:
    """Orthonormal columns and an upper triangle, whose product is `x`."""
    q, r = p.qr(as_matrices("qr", x, square=False), full=bool(full_matrices))
    return q, r


@planned(1)
def svd(x: ArrayLike, *, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """`u`, descending `s` and `vh` with `x = u * s @ vh`, or `s` alone without `compute_uv`."""
    a = as_matrices("svd", x, square=False)
    return tuple(p.svd(a, full=bool(full_matrices))) if compute_uv else p.singular_values(a)


@planned(2)
def triangular_solve(
    a: ArrayLike,
    b: ArrayLike,
    *,
    left_side: bool = False,
    lower: bool = False,
    transpose_a: bool = False,
    conjugate_a: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """`x` with `x @ a = b`, or with `left_side`, `a @ x = b`, from one triangle of `a`.

    A zero on the diagonal raises `LinAlgError`.
    """
    a, b = as_inexact(a, b)
    transposed, unit = bool(transpose_a) == bool(left_side), bool(unit_diagonal)

    def solver(a: Array, b: Array) -> Array:
        a = a if unit else regular(a)
        return p.triangular_solve(a, b, transpose=transposed, lower=bool(lower), unit_diagonal=unit)

    def sided(x: Array) -> Array:
        return x if left_side or x.ndim < 2 else p.swap_last(x)

    return sided(solve_system("triangular_solve", solver, a.conj() if conjugate_a else a, sided(b)))
