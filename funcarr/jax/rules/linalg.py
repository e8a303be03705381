"""Factorisations and solves. One that fails gives NaN, and never raises."""

import math
from collections.abc import Sequence

from jax.extend.core import JaxprEqn
from jax.lax import linalg

from funcarr import lax
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive
from funcarr.jax.rules import lapack
from funcarr.jax.translation import rule
from funcarr.lax.tridiagonal import solve_bands
from funcarr.primitives.decompositions.shared import per_column, per_matrix
from funcarr.primitives.lapack import is_inlined


def _nan_unless(is_sound: Array, x: Array) -> Array:
    """For a flag for each matrix."""
    nan = p.like(complex(math.nan, math.nan) if x.dtype.kind == "c" else math.nan, x)
    return p.select(per_matrix(is_sound, x), x, nan)


@rule("cholesky")
def _cholesky(_: JaxprEqn, a: Array) -> Array:
    factor, status = p.potrf(a)
    return _nan_unless(status == 0, factor)


@rule("lu")
def _lu(_: JaxprEqn, a: Array) -> Sequence[Array]:
    return lax.linalg.lu(a)


@rule("lu_pivots_to_permutation")
def _permutation(_: JaxprEqn, pivots: Array, permutation_size: int) -> Array:
    return p.row_order(pivots + 1, permutation_size)


@rule("triangular_solve")
def _triangular_solve(
    _: JaxprEqn,
    a: Array,
    b: Array,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> Array:
    sided = (lambda x: x) if left_side else p.swap_last
    options = {"lower": bool(lower), "unit_diagonal": bool(unit_diagonal)}
    matrix, transposes = a.conj() if conjugate_a else a, bool(transpose_a) == bool(left_side)
    return sided(p.triangular_solve(matrix, sided(b), transpose=transposes, **options))


@rule("tridiagonal_solve")
def _tridiagonal_solve(_: JaxprEqn, *operands: Array, perturb_singular: bool = False) -> Array:
    if perturb_singular:
        raise NotImplementedError("perturb_singular")

    def nan_if_singular(pivots: Array) -> Array:
        is_regular = p.unreduce(p.reduce_min(pivots != 0, axes=(0,)), pivots, (0,))
        return _nan_unless(is_regular, pivots)

    return solve_bands(operands[:3], operands[3], nan_if_singular)


def _called(routine: Primitive[list[Array]], *operands: Array, **params: object) -> list[Array]:
    *results, status = routine(*operands, **params)
    return [_nan_unless(status == 0, x) for x in results]


def _iterated(routine: Primitive[list[Array]], a: Array, **params: object) -> list[Array]:
    """For a routine that might never end unless its matrix is finite."""
    is_finite = p.reduce_min(lax.is_finite(a), axes=(a.ndim - 2, a.ndim - 1))
    *results, status = routine(p.gate(per_matrix(is_finite, a), a), **params)
    return [_nan_unless(is_finite & (status == 0), x) for x in results]


@rule("qr")
def _qr(
    _: JaxprEqn, a: Array, pivoting: bool, full_matrices: bool, use_magma: object
) -> Sequence[Array] | None:
    """JAX's own lowering makes the larger ones of the next three."""
    is_small = a.size and is_inlined(a.type) and not pivoting
    return p.qr(a, full=bool(full_matrices)) if is_small else None


@rule("geqrf")
def _reflections(_: JaxprEqn, a: Array) -> Sequence[Array]:
    return lapack.geqrf(a)


@rule("geqp3")
def _pivoted_reflections(_: JaxprEqn, a: Array, order: Array, use_magma: object) -> Sequence[Array]:
    return lapack.geqp3(a, order)


@rule("householder_product")
def _reflections_product(_: JaxprEqn, vectors: Array, weights: Array) -> Array:
    return lapack.orgqr(vectors, weights)[0]


@rule("ormqr")
def _reflected(_: JaxprEqn, *operands: Array, left: bool, transpose: bool) -> Array:
    return lapack.ormqr(*operands, left=bool(left), transpose=bool(transpose))[0]


@rule("hessenberg")
def _hessenberg(_: JaxprEqn, a: Array) -> Sequence[Array]:
    return lapack.gehrd(a)


@rule("tridiagonal")
def _tridiagonal(_: JaxprEqn, a: Array, lower: bool) -> Sequence[Array]:
    return lapack.sytrd(a, lower=bool(lower))


def _require_usual(a: Array, subset: tuple[int, int] | None, algorithm: object) -> None:
    """XLA refuses the rest, in JAX's words."""
    if subset not in (None, (0, min(a.shape[-2:]))):
        raise NotImplementedError("subset_by_index")
    if getattr(algorithm, "name", "QR") not in ("DEFAULT", "DIVIDE_AND_CONQUER", "LAPACK", "QR"):
        raise NotImplementedError(algorithm)


@rule("eigh")
def _eigh(
    _: JaxprEqn,
    a: Array,
    lower: bool,
    sort_eigenvalues: bool,
    subset_by_index: tuple[int, int] | None,
    algorithm: object,
) -> Sequence[Array]:
    _require_usual(a, subset_by_index, algorithm)
    return _called(lapack.syevd, a, vectors=True, lower=bool(lower))[::-1]


@rule("svd")
def _svd(
    _: JaxprEqn,
    a: Array,
    full_matrices: bool,
    compute_uv: bool,
    subset_by_index: tuple[int, int] | None,
    algorithm: object,
) -> Sequence[Array] | None:
    _require_usual(a, subset_by_index, algorithm)
    job = "SA"[bool(full_matrices)] if compute_uv else "N"
    divides = algorithm != linalg.SvdAlgorithm.QR
    if not min(a.shape[-2:]):
        return None
    results = _iterated(lapack.svd, a, job=job, divides=divides)
    return [results[1], results[0], results[2]] if compute_uv else results


@rule("eig")
def _eig(
    _: JaxprEqn,
    a: Array,
    compute_left_eigenvectors: bool,
    compute_right_eigenvectors: bool,
    implementation: object,
    enable_eigvec_derivs: bool = False,
) -> Sequence[Array]:
    _require_usual(a, None, implementation)
    sides = {"left": bool(compute_left_eigenvectors), "right": bool(compute_right_eigenvectors)}
    results = _iterated(lapack.geev, a, **sides)
    if a.dtype.kind == "c":
        return results
    real, imag, *vectors = results
    by_column = per_column(imag, a.shape[-1])
    return [p.make_complex(real, imag), *(_unpacked(v, by_column) for v in vectors)]


def _unpacked(vectors: Array, imag: Array) -> Array:
    """For a conjugate pair, LAPACK gives the real and the imaginary part of the first's vector."""
    before, after = (p.previous(vectors, 0, vectors.ndim - 1, back) for back in (False, True))
    real = p.select(imag < 0, before, vectors)
    return p.make_complex(real, p.select(imag > 0, after, p.gate(imag != 0, -vectors)))


@rule("schur")
def _schur(
    _: JaxprEqn, a: Array, compute_schur_vectors: bool, sort_eig_vals: bool, select_callable: object
) -> Sequence[Array]:
    if sort_eig_vals:
        raise NotImplementedError("sort_eig_vals")
    return _iterated(lapack.gees, a, vectors=bool(compute_schur_vectors))
