"""Square systems, and the triangular factors that solve them."""

import functools

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.types import INT32, real_dtype
from funcarr.eager.plans import planned
from funcarr.lax.matrices import (
    as_inexact,
    as_matrices,
    quiet,
    regular,
    require_option,
    solve_system,
    with_batch,
)
from funcarr.lax.promotion import common_shape
from funcarr.numpy import linalg
from funcarr.primitives.decompositions import shared
from funcarr.scipy.linalg.operands import finite_if, in_scipy, is_one_matrix

__all__ = [
    "cho_factor", "cho_solve", "cholesky", "det", "inv", "lu", "lu_factor", "lu_solve", "solve",
    "solve_sylvester", "solve_triangular",
]  # fmt: skip

_TRANS = [0, 1, 2, "N", "T", "C"]
_STRUCTURES = ["gen", "sym", "her", "pos", "general", "symmetric", "hermitian", "positive definite"]


@planned(1)
def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = False) -> Array:
    """`funcarr.numpy.linalg.det`."""
    return linalg.det(finite_if(check_finite, a))


@planned(1)
def inv(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = False) -> Array:
    """`funcarr.numpy.linalg.inv`."""
    return linalg.inv(finite_if(check_finite, a))


@planned(2)
def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    debug: bool = False,
    check_finite: bool = False,
    assume_a: str | None = None,
) -> Array:
    """`x` with `a @ x = b`.

    If `assume_a` is "sym", "her" or "pos", only the upper or the `lower` triangle is read.
    """
    require_option("assume_a", assume_a, [None, *_STRUCTURES])
    a, b = as_inexact(finite_if(check_finite, a), finite_if(check_finite, b))
    a, structure = as_matrices("solve", a), (assume_a or "gen")[:3]
    if structure == "pos":
        # Read by its upper triangle, a matrix is the transpose of one read by its lower.
        solver = functools.partial(p.solve, transpose=not lower, definite=True, **quiet())
        return solve_system("solve", solver, a if lower else p.swap_last(a), b)
    if structure == "her":
        a = p.hermitian_from_lower(a if lower else p.adjoint(a))
    if structure == "sym":
        a = p.triangle(a, lower) + p.swap_last(p.triangle(a, lower, strict=True))
    return linalg.solve(a, b)


def _substitute(a: Array, b: Array, trans: int, lower: bool, unit: bool = False) -> Array:
    if trans == 2:  # `b` is often much smaller than `a`
        return shared.conjugated(_substitute(a, shared.conjugated(b), 1, lower, unit))
    return p.triangular_solve(a, b, transpose=trans > 0, lower=bool(lower), unit_diagonal=unit)


def _trans_code(trans: int | str) -> int:
    require_option("trans", trans, _TRANS)
    return _TRANS.index(trans) % 3


@planned(2)
def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    debug: bool | None = None,
    check_finite: bool = False,
) -> Array:
    """`x` with `a @ x = b`, from one triangle of `a`. A zero on the diagonal raises `LinAlgError`.

    With `trans` 1 or "T" it solves with the transpose, and with 2 or "C" the adjoint.

    >>> solve_triangular([[2, 0], [1, 1]], [4, 5], lower=True)
    Array([2., 3.], dtype=float64)
    """
    code, unit = _trans_code(trans), bool(unit_diagonal)
    solver = lambda a, b: _substitute(a if unit else regular(a), b, code, lower, unit)
    a, b = finite_if(check_finite, a), finite_if(check_finite, b)
    return solve_system("solve_triangular", solver, a, b)


@planned(1)
def cholesky(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = False
) -> Array:
    """The upper or `lower` factor, from that triangle. If indefinite, it raises `LinAlgError`."""
    return linalg.cholesky(finite_if(check_finite, a), upper=not lower, symmetrize_input=False)


def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = False
) -> tuple[Array, bool]:
    """The result of `cholesky` and `lower`, as `cho_solve` takes them."""
    return cholesky(a, lower, check_finite=check_finite), lower


def cho_solve(
    c_and_lower: tuple[ArrayLike, bool],
    b: ArrayLike,
    overwrite_b: bool = False,
    check_finite: bool = False,
) -> Array:
    """`x` with `a @ x = b`, from `cho_factor(a)`.

    >>> cho_solve(cho_factor([[4, 2], [2, 10]]), [8, 22])
    Array([1., 2.], dtype=float64)
    """
    factor, lower = c_and_lower
    return _cho_solve(factor, b, lower, check_finite)


@planned(2)
def _cho_solve(factor: ArrayLike, b: ArrayLike, lower: bool, check_finite: bool) -> Array:
    def solver(c: Array, b: Array) -> Array:
        c = regular(c)
        return _substitute(c, _substitute(c, b, 0 if lower else 2, lower), 2 if lower else 0, lower)

    factor, b = finite_if(check_finite, factor), finite_if(check_finite, b)
    return solve_system("cho_solve", solver, factor, b)


@planned(1)
def lu_factor(
    a: ArrayLike, overwrite_a: bool = False, check_finite: bool = False
) -> tuple[Array, Array]:
    """Both triangles of `lu` in one matrix, and the row that each row was swapped with."""
    factors, pivots = p.lu(as_matrices("lu", finite_if(check_finite, a), square=False))
    return factors, pivots - 1


def lu(
    a: ArrayLike, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = False
) -> tuple[Array, ...]:
    """A permutation and two triangles with `a = p @ l @ u`, or `p @ l` and `u` with `permute_l`."""
    a = as_matrices("lu", finite_if(check_finite, a), square=False)
    return (_lu_by_scipy if is_one_matrix(a) else _lu)(a, bool(permute_l))


@planned(1)
def _lu(a: Array, permute_l: bool) -> tuple[Array, ...]:
    factors, pivots = p.lu(a)
    m, k = factors.shape[-2], pivots.shape[-1]
    left, order = shared.columns_of(factors, 0, k), p.row_order(pivots, m)
    lower = p.triangle(left, lower=True, strict=True) + p.identity_like(left)
    upper = p.triangle(shared.rows_of(factors, 0, k), lower=False)
    if permute_l:
        return p.put_rows(lower, order), upper
    targets = shared.per_column(order, m)
    permutation = targets == p.axis_iota(targets.shape, order.ndim - 1)
    return p.cast(permutation, real_dtype(factors.dtype)), lower, upper


_lu_by_scipy = planned(1, in_scipy("lu", check_finite=False))(_lu)


def _row_order(pivots: Array, factors: Array) -> Array:
    if pivots.dtype.kind not in "iu" or pivots.shape != factors.shape[:-1]:
        raise error(ValueError, f"{pivots.type} are not the pivots of the factors {factors.type}")
    n = pivots.shape[-1]
    inside = (pivots >= 0) & (pivots < n)
    pivots = p.checked(p.gate(inside, pivots), inside, IndexError, f"pivots must be in range({n})")
    return p.row_order(p.cast(pivots, INT32) + 1, n)


def lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike],
    b: ArrayLike,
    trans: int | str = 0,
    overwrite_b: bool = False,
    check_finite: bool = False,
) -> Array:
    """`x` with `a @ x = b`, from `lu_factor(a)`. `trans` is as in `solve_triangular`."""
    factors, pivots = lu_and_piv
    return _lu_solve(factors, pivots, b, _trans_code(trans), check_finite)


@planned(3)
def _lu_solve(
    factors: ArrayLike, pivots: ArrayLike, b: ArrayLike, trans: int, check_finite: bool
) -> Array:
    factors = as_matrices("lu_solve", finite_if(check_finite, factors))
    rows = _row_order(as_array(pivots), factors)
    adjusted = shared.conjugated if trans == 2 else as_array

    def solver(a: Array, b: Array) -> Array:
        order = p.broadcast_to(rows, a.shape[:-1])
        return adjusted(p.solve_factored(regular(a), order, adjusted(b), transpose=trans > 0))

    return solve_system("lu_solve", solver, factors, finite_if(check_finite, b))


@planned(3)
def solve_sylvester(A: ArrayLike, B: ArrayLike, C: ArrayLike, *, method: str = "schur") -> Array:
    """`X` with `A @ X + X @ B = C`, or NaN if it is not unique. The one `method` is "schur"."""
    require_option("method", method, ["schur"])
    a, b, c = as_inexact(A, B, C)
    a, b = as_matrices("solve_sylvester", a), as_matrices("solve_sylvester", b)
    if c.shape[-2:] != (a.shape[-1], b.shape[-1]):
        raise error(ValueError, f"solve_sylvester cannot match {c.type} to {a.type} and {b.type}")
    batch = common_shape(*(x.shape[:-2] for x in (a, b, c)))
    return p.sylvester(*(with_batch(x, batch) for x in (a, b, c)), hermitian=False)
