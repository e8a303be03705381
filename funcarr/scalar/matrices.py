"""Factorisations and solves of small matrices, written out as straight-line expressions."""

import functools
import itertools
import operator
from typing import TypeAlias

from funcarr.core.types import FLOAT64, INT32
from funcarr.scalar import math
from funcarr.scalar.expr import FALSE, Expr, cast, const, copysign, select, sqrt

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


def _reflector(column: list[Expr]) -> tuple[Expr, list[Expr], Expr]:
    """What a reflection leaves of a column, its vector and its weight, as LAPACK chooses them."""
    head, *tail = column
    if not tail:
        return head, [head.like(1)], head.like(0)
    rest = functools.reduce(math.hypot, tail[1:], abs(tail[0]))
    is_done, length = rest.eq(0), -copysign(math.hypot(head, rest), head)
    vector = [head.like(1), *(select(is_done, 0, x / (head - length)) for x in tail)]
    return select(is_done, head, length), vector, select(is_done, 0, (length - head) / length)


def _reflect(columns: Matrix, vector: list[Expr], weight: Expr) -> None:
    """Reflect the last elements of each column."""
    for column in columns:
        part = column[-len(vector) :]
        amount = weight * functools.reduce(operator.add, map(operator.mul, vector, part))
        column[-len(vector) :] = [x - amount * v for x, v in zip(part, vector)]


def qr(a: Matrix, full: bool) -> list[Matrix]:
    """Both factors, by Householder's reflections."""
    m, dtype, reflections = len(a), a[0][0].dtype, []
    r = [[cast(x, FLOAT64) for x in column] for column in transposed(a)]  # as NumPy does
    for k, column in enumerate(r[:m]):
        head, vector, weight = _reflector(column[k:])
        column[k:] = [head, *[head.like(0)] * (m - k - 1)]
        _reflect(r[k + 1 :], vector, weight)
        reflections.append((vector, weight))
    inner = m if full else len(reflections)
    q = [[const(i == j, FLOAT64) for i in range(m)] for j in range(inner)]
    for k in reversed(range(len(reflections))):
        _reflect(q[k:], *reflections[k])
    factors = transposed(q), transposed(r)[:inner]
    return [[[cast(x, dtype) for x in row] for row in factor] for factor in factors]


def _cofactor(rows: Matrix, i: int, j: int) -> Expr:
    """One cofactor, by Laplace's expansion."""
    minor = [row[:j] + row[j + 1 :] for row in rows[:i] + rows[i + 1 :]]
    terms = [x * _cofactor(minor, 0, k) for row in minor[:1] for k, x in enumerate(row)]
    value = functools.reduce(operator.add, terms) if terms else rows[0][0].like(1)
    return -value if (i + j) % 2 else value


def cofactors(a: Matrix, *directions: Matrix) -> list[Matrix]:
    """The matrix of cofactors, differentiated along each direction, as the one result."""

    def entry(i: int, j: int) -> Expr:
        total = a[0][0].like(0)
        for replaced in itertools.permutations(set(range(len(a))) - {i}, len(directions)):
            sources = dict(zip(replaced, directions))
            total += _cofactor([sources.get(k, a)[k] for k in range(len(a))], i, j)
        return total

    return [[[entry(i, j) for j in range(len(a))] for i in range(len(a))]]
