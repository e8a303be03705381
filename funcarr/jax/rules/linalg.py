"""Factorisations and solves. One that fails gives NaN, and never raises."""

import math
from collections.abc import Sequence
from typing import Any

from jax.extend.core import JaxprEqn

from funcarr import lax
from funcarr import primitives as p
from funcarr.core.array import Array, scalar
from funcarr.core.interpret import build
from funcarr.core.types import BOOL, FLOAT64
from funcarr.jax.translation import rule
from funcarr.transforms.guard import apply_guarded


def _nan_unless(is_sound: Array, x: Array) -> Array:
    """For a flag for each matrix."""
    nan = p.like(complex(math.nan, math.nan) if x.dtype.kind == "c" else math.nan, x)
    return p.select(p.broadcast_along(is_sound, x.shape, range(is_sound.ndim)), x, nan)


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
    solve = build(lambda *xs: [lax.linalg.tridiagonal_solve(*xs)], [x.type for x in operands])
    return apply_guarded(solve, scalar(False, BOOL), operands)[0]  # which turns its check off


@rule("qr")
def _qr(_: JaxprEqn, a: Array, pivoting: bool, full_matrices: bool, use_magma: object) -> Any:
    return None if pivoting else lax.linalg.qr(a, full_matrices=full_matrices)


def _in_double(x: Array) -> Array:
    if x.dtype.kind == "c":
        raise NotImplementedError("complex reflections")
    return p.cast(x, FLOAT64)


@rule("geqrf")
def _reflections(_: JaxprEqn, a: Array) -> Any:
    return p.geqrf(_in_double(a))


@rule("householder_product")
def _reflections_product(_: JaxprEqn, vectors: Array, weights: Array) -> Any:
    return p.orgqr(_in_double(vectors), _in_double(weights))


def _require_all(equation: JaxprEqn, subset: tuple[int, int] | None) -> None:
    if subset not in (None, (0, min(equation.invars[0].aval.shape[-2:]))):
        raise NotImplementedError("subset_by_index")


@rule("eigh")
def _eigh(
    equation: JaxprEqn,
    a: Array,
    lower: bool,
    sort_eigenvalues: bool,
    subset_by_index: tuple[int, int] | None,
    algorithm: None,
) -> Sequence[Array]:
    _require_all(equation, subset_by_index)
    return lax.linalg.eigh(a, lower=lower, symmetrize_input=False)


@rule("svd")
def _svd(
    equation: JaxprEqn,
    a: Array,
    full_matrices: bool,
    compute_uv: bool,
    subset_by_index: tuple[int, int] | None,
    algorithm: object,
) -> Sequence[Array]:
    _require_all(equation, subset_by_index)
    if not compute_uv:
        return [p.singular_values(a)]
    u, s, vh = p.svd(a, full=bool(full_matrices))
    return s, u, vh
