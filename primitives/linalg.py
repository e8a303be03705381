"""Differentiable factorisations and solves."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.interpret import build
from funcarr.core.primitive import sample
from funcarr.core.types import INT64, ArrayType, NDArray, real_dtype
from funcarr.primitives import blas_limit, halving, lapack, masks, rules
from funcarr.primitives.checks import Failure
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
from funcarr.primitives.matrices import (
    adjoint,
    diagonal_of,
    half_of_lower,
    hermitian_from_lower,
    identity_like,
    matrix_product,
    swap_last,
    triangle,
)
from funcarr.primitives.reference import reference_function
from funcarr.primitives.rules import Operation, Rule, Tangents
from funcarr.scalar import matrices

__all__ = ["cholesky", "inverse_or_nan", "slogdet", "solve", "triangular_solve"]

_SINGULAR = "Singular matrix"
_INDEFINITE = "Matrix is not positive definite"
_FEWEST_HALVED_ROWS = 256
_SHORT_THREADED_SOLVES = 1e5, 1e8  # in operations


def _on_identity_unless_active(primitive: Callable[[], Operation]) -> Rule:
    def guard(active: Array, a: Array, *rest: Array, **params: object) -> Array:
        return primitive()(p.select(active, a, identity_like(a)), *rest, **params)

    return guard


def raising_at_user_line(function: Rule, *args: object, **kwargs: object) -> Any:
    try:
        return function(*args, **kwargs)
    except LinAlgError as failure:
        raise Failure(LinAlgError, str(failure)).exception(0) from None


def _or_nan(evaluate: Rule, expand: Rule) -> Rule:
    """With the parameter `quiet`, a matrix that fails gives NaN, as the expansion has it."""

    def evaluation(*operands: NDArray, quiet: bool = False, **params: object) -> object:
        try:
            return evaluate(*operands, **params)
        except LinAlgError:
            if not quiet:
                raise
        types = [ArrayType(x.shape, x.dtype) for x in operands]
        program = build(lambda *xs: [expand(*xs, quiet=True, **params)], types)
        return reference_function(program)(*operands)[0]

    return evaluation


def _square_type(name: str) -> Rule:
    def type_rule(*types: ArrayType, **_: object) -> ArrayType:
        require_matrices(name, *types)
        return types[-1]

    return type_rule


def _batch_solve(primitive: Callable[[], Operation]) -> Rule:
    def batch(operands: Sequence[Array], batched: list[bool], **params: object) -> Array:
        if batched[0]:
            return primitive()(*rules.batch_all(operands, batched), **params)
        return as_more_columns(lambda b: primitive()(operands[0], b, **params), operands[1])

    return batch


def as_more_columns(solver: Callable[[Array], Array], batch: Array) -> Array:
    """Solve for a batch of right-hand sides with one matrix, in one call."""
    b = p.move_axis(batch, 0, -1)
    x = solver(p.reshape_to(b, (*b.shape[:-2], b.shape[-2] * b.shape[-1])))
    return p.move_axis(p.reshape_to(x, (*x.shape[:-1], *b.shape[-2:])), -1, 0)


def _solver_jvp(primitive: Callable[[], Operation], used_part: Rule) -> Rule:
    """`dx = solve(a, db - da @ x)`, with one solve for both."""

    def jvp(
        operands: Sequence[Array], tangents: Tangents, transpose: bool, **params: object
    ) -> tuple[Array, Array]:
        (a, b), (da, db) = operands, tangents
        x = primitive()(a, b, transpose=transpose, **params)
        if da is not None:
            da = used_part(da, **params)
            moved = -matrix_product(swap_last(da) if transpose else da, x)
            db = moved if db is None else p.accumulate(db, moved)
        assert db is not None
        return x, primitive()(a, db, transpose=transpose, **params)

    return jvp


def _triangular_solve(
    a: NDArray, b: NDArray, transpose: bool, lower: bool, unit_diagonal: bool
) -> NDArray:
    trsm, trsv = (lapack.scipy_routine(name, a.dtype) for name in ("trsm", "trsv"))

    def solve(m: NDArray, rhs: NDArray) -> list[NDArray]:
        # BLAS reads by columns, so what lies in rows is passed as its transpose, with no copy.
        flips = not m.flags.f_contiguous
        m, is_lower, trans = m.T if flips else m, lower != flips, transpose != flips
        if rhs.shape[1] == 1:
            return [trsv(m, rhs[:, 0], lower=is_lower, trans=trans, diag=unit_diagonal)[:, None]]
        options = {"lower": is_lower, "diag": unit_diagonal}
        if rhs.flags.f_contiguous:
            return [trsm(1, m, rhs, trans_a=trans, **options)]
        return [trsm(1, m, rhs.T, side=1, trans_a=not trans, **options).T]

    # While NumPy's threads still spin after a product, SciPy's take milliseconds to get a core.
    (n, count), (least, most) = b.shape[-2:], _SHORT_THREADED_SOLVES
    is_short = count > 1 and least < n * n * count < most
    with blas_limit.one_thread if is_short else contextlib.nullcontext():
        return for_each_matrix(solve, [a, b], [type_of(b)])[0]


def _lower_triangular_solve(
    a: ArrayType, b: ArrayType, transpose: bool, lower: bool, unit_diagonal: bool
) -> Recipe:
    def substitute(m: matrices.Matrix, rhs: matrices.Matrix) -> list[matrices.Matrix]:
        m = matrices.transposed(m) if transpose else m
        solve = lambda column: matrices.substitute(m, column, lower != transpose, unit_diagonal)
        return lapack.by_column(solve, rhs)

    if lapack.is_inlined(a) and lapack.is_inlined(b):
        return Inline(a.ndim - 2, substitute)
    if halving.suits_solving(b):
        return Composite(halving.triangular_solve)
    n, count = map(np.int32, b.shape[-2:])
    uplo, diag, work = "LU"[lower], "NU"[unit_diagonal], int(n) ** 2 * int(count)
    if count == 1:
        arguments = [uplo, "TN"[transpose], diag, n, Operand(0), n, Result(0, 1), count]
        return Fortran(a.ndim - 2, lapack.routine_name("trsv", a.dtype), arguments, work)
    # Read by columns, the rows of `a @ x = b` say `x.T @ a.T = b.T`: a solve from the right.
    options = ["R", uplo, "NT"[transpose], diag]
    arguments = [*options, Columns, n, a.dtype.type(1), Operand(0), n, Result(0, 1), count]
    return Fortran(a.ndim - 2, lapack.routine_name("trsm", a.dtype), arguments, work)


triangular_solve: Operation = library(
    "triangular_solve",
    _square_type("triangular_solve"),
    _triangular_solve,
    batch=_batch_solve(lambda: triangular_solve),
    joint_jvp=_solver_jvp(
        lambda: triangular_solve,
        lambda da, lower, unit_diagonal: triangle(da, lower, unit_diagonal),
    ),
    linear_in=(1,),
    transpose=lambda ct, a, b, transpose, **params: (
        None,
        triangular_solve(a, ct, transpose=not transpose, **params),
    ),
    masked_transpose=masks.mixing(-2),
    lower=_lower_triangular_solve,
    samples=lambda rng: [
        sample(a / (a.shape[-1] if unit else 1), b, transpose=flip, lower=lower, unit_diagonal=unit)
        for a, b in lapack.matrix_samples(rng, columns=2)
        + lapack.matrix_samples(rng, columns=1)[2:]
        for flip, lower, unit in [(False, True, False), (True, True, True), (True, False, False)]
    ],
)
"""`x` with `a @ x = b`, or `a.T @ x = b`, from one triangle of `a`, with no check."""


def _solve(a: NDArray, b: NDArray, transpose: bool, definite: bool = False) -> Any:
    if not definite:
        return raising_at_user_line(np.linalg.solve, a.mT if transpose else a, b)
    factor, status = p.potrf.evaluate(a)
    if status.any():
        raise Failure(LinAlgError, _INDEFINITE).exception(0)
    return _solve_by_cholesky(_triangular_solve, factor, b, transpose)


def _solve_by_cholesky(substitute: Rule, factor: Any, b: Any, transpose: bool) -> Any:
    """For NumPy's arrays or funcarr's. Conjugating both sides turns a transpose into an adjoint."""
    divide = functools.partial(substitute, factor, lower=True, unit_diagonal=False)
    y = divide(b.conj() if transpose else b, transpose=False)
    x = divide(y.conj(), transpose=True)
    return x if transpose else x.conj()


def _expand_solve(
    a: Array, b: Array, transpose: bool, definite: bool = False, quiet: bool = False
) -> Any:
    if definite:
        return _solve_by_cholesky(triangular_solve, _checked_potrf(a, quiet), b, transpose)
    factors, pivots = p.getrf(a)
    factors = p.checked_or_nan(factors, diagonal_of(factors) != 0, _SINGULAR, quiet)
    return p.getrs(factors, pivots, b, transpose=transpose)


solve: Operation = library(
    "solve",
    _square_type("solve"),
    _or_nan(_solve, _expand_solve),
    batch=_batch_solve(lambda: solve),
    joint_jvp=_solver_jvp(
        lambda: solve, lambda da, definite=False, **_: hermitian_from_lower(da) if definite else da
    ),
    linear_in=(1,),
    transpose=lambda ct, a, b, transpose, **params: (
        None,
        solve(a, ct, transpose=not transpose, **params),
    ),
    masked_transpose=masks.mixing(-2),
    expand=_expand_solve,
    may_raise=True,
    guard=_on_identity_unless_active(lambda: solve),
    samples=lambda rng: [
        sample(a[..., ::-1], b, transpose=transpose)
        for a, b in lapack.matrix_samples(rng, columns=3)
        for transpose in (False, True)
    ],
)
"""`x` with `a @ x = b`, or `a.T @ x = b`. Compiled, solves with one matrix share its factors.

With `definite`, `a` is the lower triangle of a positive definite matrix.
"""


def _inverse_or_nan(a: NDArray) -> NDArray:
    try:
        return np.linalg.inv(a)
    except LinAlgError:
        is_singular = np.asarray(np.linalg.slogdet(a).sign == 0)[..., None, None]
        inverse = np.linalg.inv(np.where(is_singular, np.eye(a.shape[-1], dtype=a.dtype), a))
        return np.where(is_singular, np.nan, inverse)


def _expand_inverse_or_nan(a: Array) -> Array:
    factors, pivots = p.getrf(a)
    inverse = p.getrs(factors, pivots, identity_like(a), transpose=False)
    is_singular = p.reduce_sum(diagonal_of(factors) == 0, axes=(a.ndim - 2,))
    last = a.ndim - 2, a.ndim - 1
    return p.select(p.unreduce(is_singular, a, last), p.like(np.nan, a), inverse)


inverse_or_nan: Operation = library(
    "inverse_or_nan",
    _square_type("inverse_or_nan"),
    _inverse_or_nan,
    jvp=(lambda da, inverse, a: -matrix_product(matrix_product(inverse, da), inverse),),
    expand=_expand_inverse_or_nan,
    samples=lambda rng: [sample(a[..., ::-1]) for (a,) in lapack.matrix_samples(rng)],
)
"""The inverse, where a singular matrix is no error."""


def _divide_by_factor(factor: Array, b: Array) -> Array:
    return triangular_solve(factor, b, transpose=False, lower=True, unit_diagonal=False)


def _cholesky_tangent(factor: Array, da: Array, halvings: int = 2) -> Array:
    """The plain formula multiplies triangles as if they were full. Halving skips most zeros."""
    if not halvings or da.shape[-1] < _FEWEST_HALVED_ROWS:
        divide = functools.partial(_divide_by_factor, factor)
        whitened = divide(adjoint(divide(hermitian_from_lower(da))))
        return matrix_product(factor, half_of_lower(whitened))
    k = halving.middle(da.shape[-1])
    first, _, below, second = halving.quarters(factor, k)
    d_first, _, d_below, d_second = halving.quarters(da, k)
    d_first = _cholesky_tangent(first, d_first, halvings - 1)
    beside = _divide_by_factor(first, adjoint(d_below - matrix_product(below, adjoint(d_first))))
    lost = matrix_product(below, beside)
    d_second = _cholesky_tangent(second, d_second - p.accumulate(lost, adjoint(lost)), halvings - 1)
    return halving.joined(d_first, p.zeros(beside.type), adjoint(beside), d_second)


def _checked_potrf(a: Array, quiet: bool) -> Array:
    factor, status = p.potrf(a)
    return p.checked_or_nan(factor, status == 0, _INDEFINITE, quiet)


def _expand_cholesky(a: Array, quiet: bool = False) -> Array:
    return triangle(_checked_potrf(a, quiet), lower=True)


cholesky: Operation = library(
    "cholesky",
    _square_type("cholesky"),
    _or_nan(lambda a: raising_at_user_line(np.linalg.cholesky, a), _expand_cholesky),
    jvp=(lambda da, factor, a, **_: _cholesky_tangent(factor, da),),
    expand=_expand_cholesky,
    may_raise=True,
    guard=_on_identity_unless_active(lambda: cholesky),
    samples=lambda rng: [sample(*operands) for operands in lapack.matrix_samples(rng)],
)
"""The lower factor of the Hermitian matrix whose lower triangle is given."""


def _slogdet_types(a: ArrayType) -> tuple[ArrayType, ArrayType]:
    require_matrices("slogdet", a)
    return a.with_shape(a.shape[:-2]), ArrayType(a.shape[:-2], real_dtype(a.dtype))


def _slogdet(a: NDArray) -> tuple[NDArray, NDArray]:
    sign, size = np.linalg.slogdet(a)
    return np.where(np.isnan(size), size, sign), size  # NumPy's sign hides a NaN


def _expand_slogdet(a: Array) -> tuple[Array, Array]:
    factors, pivots = p.getrf(a)
    diagonal, last = diagonal_of(factors), (a.ndim - 2,)
    size = abs(diagonal)
    phases = p.gate(size != 0, diagonal / size) if a.dtype.kind == "c" else p.sign(diagonal)
    swapped = p.cast(pivots, INT64) != p.axis_iota(pivots.shape, *last) + 1
    sign = p.reduce_prod(p.select(swapped, -phases, phases), axes=last)
    return sign, p.reduce_sum(p.log(size), axes=last)


def _slogdet_jvp(operands: Sequence[Array], tangents: Tangents) -> tuple[Sequence[Array], Tangents]:
    (a,), (da,) = operands, tangents
    assert da is not None
    sign, size = slogdet(a)
    # At a singular matrix the logarithm has no slope, which is NaN and not an error.
    change = p.reduce_sum(da * swap_last(inverse_or_nan(a)), axes=(a.ndim - 2, a.ndim - 1))
    if a.dtype.kind != "c":
        return (sign, size), (None, change)
    return (sign, size), (p.imag(change) * (1j * sign), p.real(change))


slogdet = library(
    "slogdet",
    _slogdet_types,
    _slogdet,
    joint_jvp=_slogdet_jvp,
    expand=_expand_slogdet,
    multiple_results=True,
    samples=lambda rng: [sample(a[..., ::-1]) for (a,) in lapack.matrix_samples(rng)],
)
"""The sign of the determinant, and the logarithm of its size."""
