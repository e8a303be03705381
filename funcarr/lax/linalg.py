"""Factorisations and structured solves, with `lax`'s arguments and order of results."""

import enum
from typing import Any

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.types import INT32, INT64
from funcarr.eager.plans import planned
from funcarr.eager.precision import follow_precision
from funcarr.lax.householder import hessenberg, householder_product, tridiagonal
from funcarr.lax.matrices import (
    as_inexact,
    as_matrices,
    hermitian_part,
    quiet,
    regular,
    require_option,
    solve_system,
)
from funcarr.lax.tridiagonal import tridiagonal_solve
from funcarr.primitives.decompositions import shared

__all__ = [
    "SvdAlgorithm", "cholesky", "eig", "eigh", "hessenberg", "householder_product", "lu",
    "lu_pivots_to_permutation", "qr", "schur", "svd", "triangular_solve", "tridiagonal",
    "tridiagonal_solve",
]  # fmt: skip


@planned(1)
def cholesky(x: ArrayLike, *, symmetrize_input: bool = True) -> Array:
    """The lower factor. An indefinite matrix raises `LinAlgError`."""
    a = as_matrices("cholesky", x)
    return p.cholesky(hermitian_part(a) if symmetrize_input else a, **quiet())


@planned(1)
def eig(
    x: ArrayLike, *, compute_left_eigenvectors: bool = True,
    compute_right_eigenvectors: bool = True, enable_eigvec_derivs: bool = False,
    implementation: None = None,
) -> list[Array]:  # fmt: skip
    """The eigenvalues, then the left and the right eigenvectors as columns of length 1.

    The vectors have derivatives even without `enable_eigvec_derivs`. The left ones come from the
    inverse of the right ones, and are NaN if those are exactly dependent.
    """
    require_option("implementation", implementation, [None])
    has_vectors = bool(compute_left_eigenvectors or compute_right_eigenvectors)
    values, *right = p.eig(as_matrices("eig", x), vectors=has_vectors)
    left = [_normalised(p.adjoint(p.inverse_or_nan(v))) for v in right if compute_left_eigenvectors]
    return [values, *left, *(right if compute_right_eigenvectors else [])]


def _normalised(vectors: Array) -> Array:
    """Columns of length 1, whose largest elements are real."""
    if not vectors.size:
        return vectors
    rows = p.swap_last(vectors)
    peak = p.take_last(rows, p.cast(abs(rows).argmax(-1, keepdims=True), INT64))[..., 0]
    return shared.scale_columns(vectors, abs(peak) / peak / p.length(rows, (rows.ndim - 1,)))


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
def lu_pivots_to_permutation(pivots: ArrayLike, permutation_size: int) -> Array:
    """The order of `permutation_size` rows after the swaps that `lu` gives."""
    swaps = as_array(pivots)
    if swaps.dtype.kind not in "iu" or not swaps.ndim or swaps.shape[-1] > permutation_size:
        raise error(ValueError, f"{swaps.type} cannot be the pivots of {permutation_size} rows")
    rows = p.cast(swaps, INT64)
    fits = (rows >= 0) & (rows < permutation_size)
    # LAPACK checks nothing, so it gets rows in range even where this check is off.
    rows = p.checked(p.gate(fits, rows), fits, IndexError, "the pivot {} is out of range", rows)
    return p.cast(p.row_order(p.cast(rows + 1, INT32), permutation_size), INT32)


@planned(1)
def schur(
    x: ArrayLike, *, compute_schur_vectors: bool = True, sort_eig_vals: bool = False,
    select_callable: None = None,
) -> list[Array]:  # fmt: skip
    """The Schur form and its unitary basis, which have no derivative and cannot be sorted."""
    if sort_eig_vals or select_callable:
        raise error(NotImplementedError, "schur cannot sort the eigenvalues")
    return list(p.schur(as_matrices("schur", x))[: 1 + bool(compute_schur_vectors)])


@planned(1)
def qr(x: ArrayLike, *, full_matrices: bool = True) -> tuple[Array, Array]:
    """Orthonormal columns and an upper triangle, whose product is `x`."""
    q, r = p.qr(as_matrices("qr", x, square=False), full=bool(full_matrices))
    return q, r


class SvdAlgorithm(enum.Enum):
    """The methods that a program may ask of `svd`. Each gives the same factorisation."""

    DEFAULT = "default"
    QR = "QR"
    JACOBI = "Jacobi"
    POLAR = "polar"
    DIVIDE_AND_CONQUER = "divide_and_conquer"


@planned(1)
def svd(
    x: ArrayLike, *, full_matrices: bool = True, compute_uv: bool = True,
    algorithm: SvdAlgorithm | None = None,
) -> Any:  # fmt: skip
    """`u`, descending `s` and `vh` with `x = u * s @ vh`, or `s` alone without `compute_uv`."""
    require_option("algorithm", algorithm, [None, *SvdAlgorithm])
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


follow_precision(__name__)
