"""Schur's decomposition and its relatives, Sylvester's equation, and the roots that it serves."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive, sample
from funcarr.core.types import ArrayType, NDArray
from funcarr.primitives import lapack, masks, rules
from funcarr.primitives.decompositions import shared
from funcarr.primitives.library import for_each_matrix, library, require_matrices, type_of
from funcarr.primitives.rules import Operation, Tangents

__all__ = ["hessenberg", "polar_factor", "schur", "sqrtm", "sylvester"]


def _scipy() -> Any:
    from scipy import linalg  # slow to import

    return linalg


def _similarity(
    name: str, decompose: Callable[[NDArray], Sequence[NDArray]]
) -> Primitive[list[Array]]:
    """Declare `(t, q)` with `a = q @ t @ adjoint(q)`. It has no derivative."""

    def type_rule(a: ArrayType) -> tuple[ArrayType, ArrayType]:
        require_matrices(name, a)
        return a, a

    evaluate = shared.nan_on_failure(lambda a: for_each_matrix(decompose, [a], [type_of(a)] * 2))
    samples = shared.general_samples([(2, 4, 4)], "dD")
    return library(name, type_rule, evaluate, multiple_results=True, samples=samples)


schur = _similarity("schur", lambda a: _scipy().schur(a))
hessenberg = _similarity("hessenberg", lambda a: _scipy().hessenberg(a, calc_q=True))


def _sylvester_type(a: ArrayType, b: ArrayType, c: ArrayType, hermitian: bool) -> ArrayType:
    require_matrices("solve_sylvester", a, c)
    expected = shared.matrix_type(c, c.shape[-1], c.shape[-1])
    rules.require(b == expected, "solve_sylvester", f"a second matrix of type {expected}", b)
    return c


def _eigh_in_double(a: NDArray) -> list[NDArray]:
    """In single precision the routine's own error would hide an eigenvalue of 0."""
    w, v = p.eigh.evaluate(a.astype(shared.double(a.dtype), copy=False), vectors=True)
    return [w.astype(a.real.dtype, copy=False), v.astype(a.dtype, copy=False)]


def _sylvester(a: NDArray, b: NDArray, c: NDArray, hermitian: bool) -> Any:
    """Bartels and Stewart's method: in the bases that make `a` and `b` triangular, substitute."""
    (r, u), (s, v) = map(_eigh_in_double if hermitian else schur.evaluate, (a, b))
    c = u.conj().mT @ c @ v
    if hermitian:
        sums = r[..., None] + s[..., None, :]
        scale = abs(sums).max(axis=(-2, -1), keepdims=True, initial=0)
        y = c / np.where(abs(sums) > np.finfo(a.dtype).eps * scale, sums, np.nan)
    else:
        (y,) = for_each_matrix(_triangular_sylvester, [r, s, c], [type_of(c)])
    return u @ y @ v.conj().mT


def _triangular_sylvester(r: NDArray, s: NDArray, c: NDArray) -> list[NDArray]:
    y, scale, is_singular = lapack.scipy_routine("trsyl", c.dtype)(r, s, c)
    return [y / (np.nan if is_singular else scale)]


def _sylvester_jvp(
    operands: Sequence[Array], tangents: Tangents, hermitian: bool
) -> tuple[Array, Array]:
    (a, b, _), (da, db, dc) = operands, tangents
    x = sylvester(*operands, hermitian=hermitian)
    moved = p.zeros(x.type) if dc is None else dc
    moved = moved if da is None else moved - p.matrix_product(da, x)
    moved = moved if db is None else moved - p.matrix_product(x, db)
    return x, sylvester(a, b, moved, hermitian=hermitian)


sylvester: Operation = library(
    "sylvester",
    _sylvester_type,
    _sylvester,
    joint_jvp=_sylvester_jvp,
    masked_transpose=masks.mixing(-2, -1),
    transpose=lambda ct, a, b, c, hermitian: (
        None,
        None,
        sylvester(p.swap_last(a), p.swap_last(b), ct, hermitian=hermitian),
    ),
    samples=lambda rng: [
        sample(a, a[..., :2, :2], c, hermitian=False) for a, c in lapack.matrix_samples(rng, 2)
    ],
)
"""`x` with `a @ x + x @ b = c`, or NaN if it is not unique. `hermitian` says `a` and `b` are."""


def _sqrtm_type(a: ArrayType) -> ArrayType:
    require_matrices("sqrtm", a)
    return ArrayType(a.shape, shared.complex_dtype(a.dtype))


def _sqrtm(a: NDArray) -> NDArray:
    return for_each_matrix(lambda m: [_scipy().sqrtm(m)], [a], [_sqrtm_type(type_of(a))])[0]


sqrtm: Operation = library(
    "sqrtm",
    _sqrtm_type,
    shared.nan_on_failure(_sqrtm),
    jvp=(lambda da, root, a: sylvester(root, root, p.cast(da, root.dtype), hermitian=False),),
    samples=lambda rng: [sample(*operands) for operands in lapack.matrix_samples(rng)],
)
"""The principal square root, which is complex."""


def _polar_type(a: ArrayType) -> ArrayType:
    require_matrices("polar", a, square=False)
    rules.require(a.shape[-2] >= a.shape[-1], "polar", "no more columns than rows", a)
    return a


def _polar(a: NDArray) -> Any:
    u, _, vh = p.svd.evaluate(a, full=False)
    return u @ vh


def _polar_jvp(da: Array, u: Array, a: Array) -> Array:
    """This needs only sums of singular values, so it holds where they repeat."""
    stretch, inside = (p.matrix_product(p.adjoint(u), x) for x in (a, da))
    du = p.matrix_product(
        u, sylvester(stretch, stretch, inside - p.adjoint(inside), hermitian=True)
    )
    if a.shape[-2] == a.shape[-1]:
        return du
    outside = da - p.matrix_product(u, inside)
    return p.accumulate(du, p.matrix_product(outside, p.inverse_or_nan(stretch)))


polar_factor: Operation = library(
    "polar_factor",
    _polar_type,
    _polar,
    jvp=(_polar_jvp,),
    samples=shared.general_samples([(3, 3), (2, 4, 2)], "dD"),
)
"""The nearest matrix with orthonormal columns."""
