"""Differentiable factorisations and solves."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.primitive import Rule, sample
from funcarr.core.types import INT64, ArrayType, NDArray, real_dtype
from funcarr.primitives import lapack, rules
from funcarr.primitives.library import (
    Columns,
    Fortran,
    Inline,
    Operand,
    Result,
    for_each_matrix,
    library,
    require_matrices,
    type_of,
)
from funcarr.primitives.rules import Operation, Tangents
from funcarr.scalar import matrices

__all__ = [
    "adjoint", "cholesky", "diagonal_of", "identity_like", "matrix_product", "slogdet", "solve",
    "swap_last", "triangle", "triangular_solve",
]  # fmt: skip

_SINGULAR = "Singular matrix"
_INDEFINITE = "Matrix is not positive definite"


def swap_last(a: Array) -> Array:
    return p.move_axis(a, -1, -2)


def adjoint(a: Array) -> Array:
    return swap_last(p.conjugate(a) if a.dtype.kind == "c" else a)


def matrix_product(a: Array, b: Array) -> Array:
    """`a @ b` for stacks with the same batch axes."""
    batch = range(a.ndim - 2)
    return p.contract_labelled(a, [*batch, *"ik"], b, [*batch, *"kj"], [*batch, *"ij"])


def _offsets(a: Array) -> Array:
    """How far each element lies above the diagonal."""
    return p.axis_iota(a.shape, a.ndim - 1) - p.axis_iota(a.shape, a.ndim - 2)


def identity_like(a: Array) -> Array:
    return p.cast(_offsets(a) == 0, a.dtype)


def triangle(a: Array, lower: bool, strict: bool = False) -> Array:
    """One triangle of each matrix, with zeros in the other."""
    return p.gate(_offsets(a) <= -strict if lower else _offsets(a) >= +strict, a)


def diagonal_of(a: Array) -> Array:
    positions = p.axis_iota((*a.shape[:-2], min(a.shape[-2:])), a.ndim - 2)
    return p.gather(a, positions, positions, batch=a.ndim - 2)


def _on_identity_unless_active(primitive: Callable[[], Operation]) -> Rule:
    def guard(active: Array, a: Array, *rest: Array, **params: Any) -> Array:
        return primitive()(p.select(active, a, identity_like(a)), *rest, **params)

    return guard


def _raising_at_user_line(function: Rule, *operands: NDArray) -> Any:
    try:
        return function(*operands)
    except LinAlgError as failure:
        raise error(LinAlgError, str(failure)) from None


def _square_type(name: str) -> Rule:
    def type_rule(*types: ArrayType, **_: Any) -> ArrayType:
        require_matrices(name, *types)
        return types[-1]

    return type_rule


def _batch_solve(primitive: Callable[[], Operation]) -> Rule:
    def batch(operands: Sequence[Array], batched: list[bool], **params: Any) -> Array:
        if batched[0]:
            return primitive()(*rules.batch_all(operands, batched), **params)
        # One matrix serves the whole batch, as more right-hand sides.
        b = p.move_axis(operands[1], 0, -1)
        columns = p.reshape_to(b, (*b.shape[:-2], b.shape[-2] * b.shape[-1]))
        return p.move_axis(
            p.reshape_to(primitive()(operands[0], columns, **params), b.shape), -1, 0
        )

    return batch


def _solver_jvp(primitive: Callable[[], Operation], used_part: Rule) -> Rule:
    """`dx = solve(a, db - da @ x)`, with one solve for both."""

    def jvp(operands: Sequence[Array], tangents: Tangents, transpose: bool, **params: Any) -> Any:
        (a, b), (da, db) = operands, tangents
        x = primitive()(a, b, transpose=transpose, **params)
        if da is not None:
            da = used_part(da, **params)
            moved = -matrix_product(swap_last(da) if transpose else da, x)
            db = moved if db is None else p.accumulate(db, moved)
        return x, primitive()(a, db, transpose=transpose, **params)

    return jvp


def _triangular_solve(
    a: NDArray, b: NDArray, transpose: bool, lower: bool, unit_diagonal: bool
) -> NDArray:
    routine = lapack.scipy_routine("trsm", a.dtype)
    solve = lambda m, rhs: [routine(1, m, rhs, lower=lower, trans_a=transpose, diag=unit_diagonal)]
    return for_each_matrix(solve, [a, b], [type_of(b)])[0]


def _lower_triangular_solve(
    a: ArrayType, b: ArrayType, transpose: bool, lower: bool, unit_diagonal: bool
) -> Inline | Fortran:
    def substitute(m: matrices.Matrix, rhs: matrices.Matrix) -> Any:
        m = matrices.transposed(m) if transpose else m
        solve = lambda column: matrices.substitute(m, column, lower != transpose, unit_diagonal)
        return lapack.by_column(solve, rhs)

    if lapack.is_inlined(a) and lapack.is_inlined(b):
        return Inline(a.ndim - 2, substitute)
    # Read by columns, the rows of `a @ x = b` say `x.T @ a.T = b.T`: a solve from the right.
    n, count = map(np.int32, b.shape[-2:])
    options = ["R", "LU"[lower], "NT"[transpose], "NU"[unit_diagonal]]
    arguments = [*options, Columns, n, a.dtype.type(1), Operand(0), n, Result(0, 1), count]
    work = int(n) ** 2 * int(count)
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
    transpose=lambda ct, a, b, transpose, **params: (
        None,
        triangular_solve(a, ct, transpose=not transpose, **params),
    ),
    lower=_lower_triangular_solve,
    samples=lambda rng: [
        sample(a / (a.shape[-1] if unit else 1), b, transpose=flip, lower=lower, unit_diagonal=unit)
        for a, b in lapack.matrix_samples(rng, columns=2)
        for flip, lower, unit in [(False, True, False), (True, True, True), (True, False, False)]
    ],
)
"""`x` with `a @ x = b`, or `a.T @ x = b`, from one triangle of `a`, with no check."""


def _expand_solve(a: Array, b: Array, transpose: bool) -> Array:
    factors, pivots = p.getrf(a)
    factors = p.checked(factors, diagonal_of(factors) != 0, LinAlgError, _SINGULAR)
    solution: Array = p.getrs(factors, pivots, b, transpose=transpose)
    return solution


solve: Operation = library(
    "solve",
    _square_type("solve"),
    lambda a, b, transpose: _raising_at_user_line(np.linalg.solve, a.mT if transpose else a, b),
    batch=_batch_solve(lambda: solve),
    joint_jvp=_solver_jvp(lambda: solve, lambda da: da),
    transpose=lambda ct, a, b, transpose: (None, solve(a, ct, transpose=not transpose)),
    expand=_expand_solve,
    guard=_on_identity_unless_active(lambda: solve),
    samples=lambda rng: [
        sample(a[..., ::-1], b, transpose=transpose)
        for a, b in lapack.matrix_samples(rng, columns=3)
        for transpose in (False, True)
    ],
)
"""`x` with `a @ x = b`, or `a.T @ x = b`. Compiled, solves with one matrix share its factors."""


def _cholesky_jvp(da: Array, factor: Array, a: Array) -> Array:

    def divide(b: Array) -> Array:
        return triangular_solve(factor, b, transpose=False, lower=True, unit_diagonal=False)

    diagonal = identity_like(a)
    half = triangle(da, lower=True) * (1 - 0.5 * diagonal)
    whitened = divide(adjoint(divide(p.accumulate(half, adjoint(half)))))
    return matrix_product(factor, triangle(whitened, lower=True) * (1 - 0.5 * diagonal))


def _expand_cholesky(a: Array) -> Array:
    factor, status = p.potrf(a)
    return triangle(p.checked(factor, status == 0, LinAlgError, _INDEFINITE), lower=True)


cholesky: Operation = library(
    "cholesky",
    _square_type("cholesky"),
    lambda a: _raising_at_user_line(np.linalg.cholesky, a),
    jvp=(_cholesky_jvp,),
    expand=_expand_cholesky,
    guard=_on_identity_unless_active(lambda: cholesky),
    samples=lambda rng: [sample(*operands) for operands in lapack.matrix_samples(rng)],
)
"""The lower factor of the Hermitian matrix whose lower triangle is given."""


def _slogdet_types(a: ArrayType) -> tuple[ArrayType, ArrayType]:
    require_matrices("slogdet", a)
    return a.with_shape(a.shape[:-2]), ArrayType(a.shape[:-2], real_dtype(a.dtype))


def _expand_slogdet(a: Array) -> tuple[Array, Array]:
    factors, pivots = p.getrf(a)
    diagonal, last = diagonal_of(factors), (a.ndim - 2,)
    size = abs(diagonal)
    phases = p.gate(size != 0, diagonal / size) if a.dtype.kind == "c" else p.sign(diagonal)
    swapped = p.cast(pivots, INT64) != p.axis_iota(pivots.shape, *last) + 1
    sign = p.reduce_prod(p.select(swapped, -phases, phases), axes=last)
    return sign, p.reduce_sum(p.log(size), axes=last)


def _slogdet_jvp(operands: Sequence[Array], tangents: Tangents) -> Any:
    (a,), (da,) = operands, tangents
    sign, size = slogdet(a)
    # At a singular matrix the logarithm has no slope, which is NaN and not an error.
    singular = p.unreduce(sign == 0, a, (a.ndim - 2, a.ndim - 1))
    inverse = solve(p.select(singular, identity_like(a), a), identity_like(a), transpose=False)
    slope = p.select(singular, p.like(np.nan, a), swap_last(inverse))
    change = p.reduce_sum(da * slope, axes=(a.ndim - 2, a.ndim - 1))
    if a.dtype.kind != "c":
        return (sign, size), (None, change)
    return (sign, size), (p.imag(change) * (1j * sign), p.real(change))


slogdet = library(
    "slogdet",
    _slogdet_types,
    np.linalg.slogdet,
    joint_jvp=_slogdet_jvp,
    expand=_expand_slogdet,
    multiple_results=True,
    samples=lambda rng: [sample(a[..., ::-1]) for (a,) in lapack.matrix_samples(rng)],
)
"""The sign of the determinant, and the logarithm of its size."""
