"""The LU decomposition and its row swaps."""

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import sample
from funcarr.core.types import FLOAT64, INT32, INT64, ArrayType, NDArray
from funcarr.primitives import lapack, rules
from funcarr.primitives.decompositions.shared import (
    WithTangents,
    columns_of,
    divide_by_upper,
    of_one_operand,
    rows_of,
)
from funcarr.primitives.library import Fortran, Operand, Result, for_each_matrix, library, type_of
from funcarr.primitives.rules import Operation

__all__ = ["laswp", "lu", "put_rows", "row_order", "solve_factored", "take_rows"]


def _laswp_type(column: ArrayType, pivots: ArrayType) -> ArrayType:
    fits = column.dtype == FLOAT64 and column.shape[-1:] == (1,) and pivots.dtype == INT32
    fits &= pivots.shape[:-1] == column.shape[:-2] and pivots.size <= column.size
    rules.require(fits, "laswp", "a float64 column and int32 pivots for it", column, pivots)
    return column


def _laswp(column: NDArray, pivots: NDArray) -> NDArray:
    routine = lapack.scipy_routine("laswp", FLOAT64)
    swap = lambda x, rows: [routine(x, rows - 1)]
    return for_each_matrix(swap, [column, pivots], [type_of(column)])[0]


def _lower_laswp(column: ArrayType, pivots: ArrayType) -> Fortran:
    one, rows, swaps = map(np.int32, (1, column.shape[-2], pivots.shape[-1]))
    arguments = [one, Result(0, starts_as=0), rows, one, swaps, Operand(1), one]
    return Fortran(column.ndim - 2, "dlaswp", arguments, int(swaps))


laswp: Operation = library(
    "laswp",
    _laswp_type,
    _laswp,
    lower=_lower_laswp,
    samples=lambda rng: [sample(rng.normal(size=(2, 5, 1)), rng.integers(1, 6, (2, 4), "i4"))],
)
"""A column after the swaps that `getrf` gives, which must be in range."""


def row_order(pivots: Array, rows: int) -> Array:
    """The row that the swaps of `getrf` bring to each position."""
    shape = (*pivots.shape[:-1], rows)
    order = p.axis_iota(shape, pivots.ndim - 1)
    if not pivots.size:
        return order
    column = p.reshape_to(p.cast(order, FLOAT64), (*shape, 1))
    return p.cast(p.reshape_to(laswp(column, pivots), shape), INT64)


def take_rows(a: Array, order: Array) -> Array:
    return p.gather(a, order, batch=a.ndim - 2)


def put_rows(a: Array, order: Array) -> Array:
    """The inverse of `take_rows`."""
    positions = p.axis_iota(order.shape, order.ndim - 1)
    return take_rows(a, p.scatter_set(positions, positions, order, batch=order.ndim - 1))


def solve_factored(factors: Array, order: Array, b: Array, transpose: bool) -> Array:
    """`solve`, from the matrix's LU factors and the `row_order` of its pivots."""

    def divide(x: Array, lower: bool) -> Array:
        return p.triangular_solve(factors, x, transpose=transpose, lower=lower, unit_diagonal=lower)

    if transpose:
        return put_rows(divide(divide(b, lower=False), lower=True), order)
    return divide(divide(take_rows(b, order), lower=True), lower=False)


def _divide_by_lower(factors: Array, b: Array) -> Array:
    return p.triangular_solve(factors, b, transpose=False, lower=True, unit_diagonal=True)


def _square_tangents(factors: Array, da: Array) -> tuple[Array, Array]:
    """The tangents of both triangles. Neither needs the last pivot, which may be 0."""
    k, moved = factors.shape[-1], _divide_by_lower(factors, da)
    is_last = p.on_diagonal(factors) & (p.axis_iota(factors.shape, factors.ndim - 1) == k - 1)
    both = divide_by_upper(moved, p.select(is_last, p.like(1, factors), factors))
    below = p.triangle(both, lower=True, strict=True)
    lower = p.triangle(factors, lower=True, strict=True) + p.identity_like(factors)
    du = moved - p.matrix_product(below, p.triangle(factors, lower=False))
    return p.matrix_product(lower, below), p.triangle(du, lower=False)


@of_one_operand
def _lu_jvp(a: Array, da: Array) -> WithTangents:
    factors, pivots = lu(a)
    (m, n), k = factors.shape[-2:], pivots.shape[-1]
    da, square = (
        take_rows(da, row_order(pivots, m)),
        columns_of(rows_of(factors, 0, k), 0, k),
    )
    dl, du = _square_tangents(square, columns_of(rows_of(da, 0, k), 0, k))
    pieces = [p.accumulate(dl, du)]
    if m > k:
        moved = rows_of(da, k, m) - p.matrix_product(rows_of(factors, k, m), du)
        pieces.append(divide_by_upper(moved, square))
    if n > k:
        moved = columns_of(da, k, n) - p.matrix_product(dl, columns_of(factors, k, n))
        pieces.append(_divide_by_lower(square, moved))
    return (factors, pivots), (p.concatenate(pieces, da.ndim - 1 - (m > k)), None)


lu = library(
    "lu",
    lapack.getrf.type_rule,
    lapack.getrf.evaluate,
    joint_jvp=_lu_jvp,
    lower=lapack.getrf.lower,
    multiple_results=True,
    samples=lapack.getrf.samples,
)
"""`getrf`, with a derivative."""
