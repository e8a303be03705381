"""LAPACK's routines as they are: no checks and no derivatives. `linalg` expands into these."""

import functools
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Sample, sample
from funcarr.core.types import INT32, ArrayType, DType, NDArray
from funcarr.primitives import halving
from funcarr.primitives.library import (
    Columns,
    Composite,
    Fortran,
    Inline,
    Operand,
    Recipe,
    Result,
    for_each_matrix,
    library,
    require_matrices,
    type_of,
)
from funcarr.primitives.rules import Rule, random_array
from funcarr.scalar import matrices

__all__ = ["getrf", "getrs", "potrf"]

LARGEST_INLINE_MATRIX = 8
UNUSED_STATUS = ArrayType((), INT32)


def is_inlined(a: ArrayType) -> bool:
    return a.dtype.kind == "f" and max(a.shape[-2:]) <= LARGEST_INLINE_MATRIX


def routine_name(name: str, dtype: DType) -> str:
    return {"f": "s", "d": "d", "F": "c", "D": "z"}[dtype.char] + name


@functools.cache
def scipy_routine(name: str, dtype: DType) -> Any:
    from scipy.linalg import blas, lapack  # slow to import

    name = routine_name(name, dtype)
    return getattr(lapack, name, None) or getattr(blas, name)


def matrix_samples(rng: np.random.Generator, columns: int | None = None) -> list[list[NDArray]]:
    """Positive definite matrices, inlined and not, each with right-hand sides if asked."""
    samples = []
    for shape, dtype in [
        ((3,), "f8"),
        ((5, 2), "f4"),
        ((11,), "f8"),
        ((2, 10), "f4"),
        ((3,), "c16"),
    ]:
        root = random_array(rng, (*shape, shape[-1]), dtype, (-1, 1))
        samples.append([root @ root.conj().mT + np.eye(shape[-1], dtype=dtype)])
        if columns:
            samples[-1].append(random_array(rng, (*shape, columns), dtype))
    return samples


def _potrf_types(a: ArrayType) -> tuple[ArrayType, ArrayType]:
    require_matrices("cholesky", a)
    return a, ArrayType(a.shape[:-2], INT32)


def _potrf(a: NDArray) -> list[NDArray]:
    routine = scipy_routine("potrf", a.dtype)

    def factor(matrix: NDArray) -> tuple[NDArray, int]:
        upper, status = routine(matrix.T, lower=0, clean=0)  # LAPACK reads by columns
        return upper.T, status

    return for_each_matrix(factor, [a], _potrf_types(type_of(a)))


def _lower_potrf(a: ArrayType) -> Recipe:
    if is_inlined(a):
        return Inline(a.ndim - 2, matrices.cholesky)
    if halving.suits_factoring(a):
        return Composite(halving.potrf)
    n = np.int32(a.shape[-1])
    arguments = ["U", n, Result(0, starts_as=0), n, Result(1)]
    return Fortran(a.ndim - 2, routine_name("potrf", a.dtype), arguments, int(n) ** 3 // 3)


potrf = library(
    "potrf",
    _potrf_types,
    _potrf,
    lower=_lower_potrf,
    multiple_results=True,
    samples=lambda rng: [sample(*operands) for operands in matrix_samples(rng)],
)
"""The matrix with its lower triangle factored, and a status that is not 0 if it is indefinite."""


def _getrf_types(a: ArrayType) -> tuple[ArrayType, ArrayType]:
    require_matrices("lu", a, square=False)
    return a, ArrayType((*a.shape[:-2], min(a.shape[-2:])), INT32)


def _getrf(a: NDArray) -> list[NDArray]:
    def factor(matrix: NDArray) -> tuple[NDArray, NDArray]:
        factors, pivots, _ = scipy_routine("getrf", a.dtype)(matrix)
        return factors, pivots + 1

    return for_each_matrix(factor, [a], _getrf_types(type_of(a)))


def _lower_getrf(a: ArrayType) -> Recipe:
    if is_inlined(a):
        return Inline(a.ndim - 2, matrices.lu)
    if halving.suits_factoring(a):
        return Composite(halving.getrf)
    m, n = map(np.int32, a.shape[-2:])
    arguments = [m, n, Result(0, starts_as=0), m, Result(1), UNUSED_STATUS]
    work = int(m) * int(n) * int(min(m, n))
    return Fortran(a.ndim - 2, routine_name("getrf", a.dtype), arguments, work, by_columns=True)


getrf = library(
    "getrf",
    _getrf_types,
    _getrf,
    lower=_lower_getrf,
    multiple_results=True,
    samples=lambda rng: [
        sample(rng.normal(size=shape)) for shape in [(4, 4), (5, 3, 2), (2, 4), (2, 12, 10)]
    ],
)
"""Both LU factors in one matrix, and the row that each was swapped with, counted from 1."""


def _getrs_type(factors: ArrayType, pivots: ArrayType, b: ArrayType, transpose: bool) -> ArrayType:
    require_matrices("solve", factors, b)
    return b


def _getrs(factors: NDArray, pivots: NDArray, b: NDArray, transpose: bool) -> NDArray:
    routine = scipy_routine("getrs", b.dtype)
    solve = lambda lu, rows, rhs: routine(lu, rows - 1, rhs, trans=int(transpose))
    return for_each_matrix(solve, [factors, pivots, b], [type_of(b)])[0]


def by_column(solve: Rule, b: matrices.Matrix) -> list[matrices.Matrix]:
    """The one result of solving for each column of `b`."""
    return [matrices.transposed([solve(column) for column in matrices.transposed(b)])]


def _getrs_by_triangles(factors: Array, pivots: Array, b: Array, transpose: bool) -> Array:
    return p.solve_factored(factors, p.row_order(pivots, len(b)), b, transpose)


def _lower_getrs(a: ArrayType, pivots: ArrayType, b: ArrayType, transpose: bool) -> Any:
    if is_inlined(a) and is_inlined(b):
        solve = lambda lu, rows, rhs: by_column(
            lambda x: matrices.lu_solve(lu, rows, x, transpose), rhs
        )
        return Inline(a.ndim - 2, solve)
    if halving.suits_solving(b):
        return Composite(_getrs_by_triangles)
    n, count = map(np.int32, b.shape[-2:])
    arguments = [
        "NT"[transpose],
        n,
        Columns,
        Operand(0),
        n,
        Operand(1),
        Result(0, 2),
        n,
        UNUSED_STATUS,
    ]
    work = int(n) ** 2 * int(count)
    return Fortran(a.ndim - 2, routine_name("getrs", a.dtype), arguments, work, by_columns=True)


def _getrs_samples(rng: np.random.Generator) -> list[Sample]:
    return [
        sample(*_getrf(a[..., ::-1]), b, transpose=transpose)
        for a, b in matrix_samples(rng, columns=2)
        for transpose in (False, True)
    ]


getrs = library("getrs", _getrs_type, _getrs, lower=_lower_getrs, samples=_getrs_samples)
"""A solve from the results of `getrf`, whose pivots must be in range."""
