"""Tridiagonal systems, in time proportional to their length."""

import math
from collections.abc import Callable, Sequence

from numpy.linalg import LinAlgError

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.lax.arrays import expand_dims, pad
from funcarr.lax.control_flow import scan
from funcarr.lax.elementwise import select
from funcarr.lax.matrices import as_inexact, quiet


def _eliminate(
    held: Sequence[Array], below: Sequence[Array]
) -> tuple[Sequence[Array], Sequence[Array]]:
    """A row is its three entries from the current column on, and its right-hand side."""
    swaps = abs(below[0]) > abs(held[0])
    pivot = [select(swaps, x, y) for x, y in zip(below, held)]
    other = [select(swaps, y, x) for x, y in zip(below, held)]
    factor = other[0] / select(pivot[0] == 0, 1, pivot[0])
    diagonal, upper, rhs = (x - factor * y for x, y in zip(other[1:], pivot[1:]))
    return (diagonal, upper, p.zeros(upper.type), rhs), pivot


def _substitute(later: Sequence[Array], row: Sequence[Array]) -> tuple[Sequence[Array], Array]:
    diagonal, upper, fill, rhs = row
    x = (rhs - upper * later[0] - fill * later[1]) / diagonal
    return (x, later[0]), x


def _with_zero_row(x: Array) -> Array:
    return pad(x, 0, [(0, 1, 0), *[(0, 0, 0)] * (x.ndim - 1)])


def _checked_pivots(x: Array) -> Array:
    return p.checked(x, x != 0, LinAlgError, "Singular matrix")


def _pivots_or_nan(x: Array) -> Array:
    return p.select(x != 0, x, p.like(math.nan, x))


def tridiagonal_solve(dl: ArrayLike, d: ArrayLike, du: ArrayLike, b: ArrayLike) -> Array:
    """`x` with `a @ x = b`, where row `i` of `a` is `dl[i], d[i], du[i]` around the diagonal.

    `dl[0]` and `du[-1]` are not read. It pivots, and a singular matrix raises `LinAlgError`.

    >>> tridiagonal_solve([0, 1], [2, 3], [1, 0], [[4], [7]]).tolist()
    [[1.0], [2.0]]
    """
    *bands, rhs = as_inexact(dl, d, du, b)
    if rhs.ndim < 2 or any(x.shape != rhs.shape[:-1] for x in bands):
        shapes = [x.shape for x in (*bands, rhs)]
        raise error(ValueError, f"expected three bands (..., m) and b (..., m, k), not {shapes}")
    return solve_bands(bands, rhs, _pivots_or_nan if quiet() else _checked_pivots)


def solve_bands(bands: Sequence[Array], rhs: Array, vetted: Callable[[Array], Array]) -> Array:
    """`vetted` deals with zeros among the pivots, which it gets along a first axis."""
    if not rhs.size:
        return rhs
    columns = [*(expand_dims(x, [-1]) for x in bands), rhs]
    lower, diagonal, upper, rhs = (p.move_axis(x, x.ndim - 2, 0) for x in columns)
    upper = _with_zero_row(upper[:-1])
    first = diagonal[0], upper[0], p.zeros(upper[0].type), rhs[0]
    # A last row of zeros makes the held row the last pivot.
    below = [_with_zero_row(x[1:]) for x in (lower, diagonal, upper, rhs)]
    pivots, *rest = scan(_eliminate, first, below)[1]
    zeros = p.zeros(rhs[0].type)
    x = scan(_substitute, (zeros, zeros), (vetted(pivots), *rest), reverse=True)[1]
    return p.move_axis(x, 0, x.ndim - 2)
