"""Factorisations and solves of small matrices, written out as straight-line expressions."""

from typing import TypeAlias

from funcarr.core.types import INT32
from funcarr.scalar.expr import FALSE, Expr, const, select, sqrt

Matrix: TypeAlias = list[list[Expr]]


def transposed(a: Matrix) -> Matrix:
    return [list(column) for column in zip(*a)]


def _less_products(value: Expr, xs: list[Expr], ys: list[Expr]) -> Expr:
    for x, y in zip(xs, ys):
        value = value - x * y
    return value


def cholesky(a: Matrix) -> tuple[Matrix, Expr]:
    """`a` with its lower triangle factored, and a flag that is not 0 if it is indefinite."""
    factor, failed = [list(row) for row in a], FALSE
    for j, row in enumerate(factor):
        square = _less_products(row[j], row[:j], row[:j])
        row[j], failed = sqrt(square), failed | (square <= 0)
        for below in factor[j + 1 :]:
            below[j] = _less_products(below[j], below[:j], row[:j]) / row[j]
    return factor, select(failed, const(1, INT32), 0)


def substitute(a: Matrix, b: list[Expr], lower: bool, unit_diagonal: bool) -> list[Expr]:
    """Solve a triangular system for one right-hand side."""
    if not lower:
        return substitute([row[::-1] for row in a[::-1]], b[::-1], True, unit_diagonal)[::-1]
    x: list[Expr] = []
    for i, row in enumerate(a):
        value = _less_products(b[i], row, x)
        x.append(value if unit_diagonal else value / row[i])
    return x


def _swap(values: list[Expr], k: int, pivot: Expr) -> None:
    for i in range(k + 1, len(values)):
        here, x, y = pivot.eq(i + 1), values[k], values[i]
        values[k], values[i] = select(here, y, x), select(here, x, y)


def lu(a: Matrix) -> tuple[Matrix, list[Expr]]:
    """Both triangles and the row swaps, counted from 1, as LAPACK's `getrf` gives them."""
    columns, pivots = transposed(a), []
    for k, column in enumerate(columns[: len(a)]):
        best, pivot = abs(column[k]), const(k + 1, INT32)
        for i in range(k + 1, len(a)):
            better = abs(column[i]) > best
            best, pivot = select(better, abs(column[i]), best), select(better, i + 1, pivot)
        pivots.append(pivot)
        for other in columns:
            _swap(other, k, pivot)
        for i in range(k + 1, len(a)):
            column[i] = column[i] / select(best.eq(0), 1, column[k])
            for later in columns[k + 1 :]:
                later[i] = later[i] - column[i] * later[k]
    return transposed(columns), pivots


def lu_solve(factors: Matrix, pivots: list[Expr], b: list[Expr], transpose: bool) -> list[Expr]:
    """Solve for one right-hand side, from the results of `lu`."""
    x = list(b)
    if transpose:
        factors = transposed(factors)
        x = substitute(factors, substitute(factors, x, True, False), False, True)
    for k in range(len(x))[:: -1 if transpose else 1]:
        _swap(x, k, pivots[k])
    return x if transpose else substitute(factors, substitute(factors, x, True, True), False, False)
