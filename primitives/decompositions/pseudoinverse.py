"""Least-squares solutions, with derivatives that hold wherever the rank does not change."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive, Sample, sample
from funcarr.core.types import ArrayType, NDArray, real_dtype
from funcarr.primitives import masks, rules
from funcarr.primitives.decompositions import shared
from funcarr.primitives.decompositions.shared import conjugated, per_column, per_row
from funcarr.primitives.library import for_each_matrix, library, require_matrices, type_of
from funcarr.primitives.linalg import as_more_columns
from funcarr.primitives.rules import Operation, Tangents, random_array

__all__ = ["least_squares", "lstsq", "significant"]


def significant(s: Array, rtol: Array) -> Array:
    """Which singular values exceed their matrix's `rtol` times the largest."""
    return s > shared.largest(s) * shared.per_matrix(rtol, s)


def _type(
    a: ArrayType, rtol: ArrayType, b: ArrayType, *_: ArrayType, adjoint: bool, truncates: bool
) -> ArrayType:
    require_matrices("lstsq", a, square=False)
    m, n = a.shape[:-3:-1] if adjoint else a.shape[-2:]
    require_matrices("lstsq", shared.matrix_type(a, m, n), b, square=False)
    expected = ArrayType(a.shape[:-2], real_dtype(a.dtype))
    rules.require(rtol == expected, "lstsq", f"tolerances of type {expected}", rtol)
    return shared.matrix_type(b, n, b.shape[-1])


def _evaluate(
    a: NDArray, rtol: NDArray, b: NDArray, *svd: NDArray, adjoint: bool, truncates: bool
) -> Any:
    u, s, vh = svd or p.svd.evaluate(a, full=False)
    inverse = np.where(s > s[..., :1] * rtol[..., None], 1 / s, 0)[..., None]
    return u @ (inverse * (vh @ b)) if adjoint else vh.conj().mT @ (inverse * (u.conj().mT @ b))


def _expand(a: Array, rtol: Array, b: Array, *svd: Array, adjoint: bool, truncates: bool) -> Array:
    u, s, vh = svd or p.svd(a, full=False)
    first, second = (vh, u) if adjoint else (p.adjoint(u), p.adjoint(vh))
    inverse = p.gate(significant(s, rtol), 1 / s)
    return p.matrix_product(second, shared.scale_rows(p.matrix_product(first, b), inverse))


def _batch(operands: Sequence[Array], batched: list[bool], **params: object) -> Array:
    a, rtol, b, *svd = operands
    if sum(batched) > batched[2]:
        return least_squares(*rules.batch_all(operands, batched), **params)
    return as_more_columns(lambda columns: least_squares(a, rtol, columns, *svd, **params), b)


def _truncated_tangent(a: Array, rtol: Array, da: Array) -> Array:
    """`da`, plus the pull of the dropped singular vectors on the kept ones."""
    u, s, vh = p.svd(a, full=False)
    k, kept = s.shape[-1], significant(s, rtol)
    mine, crosses = per_row(kept, k), per_row(kept, k) != per_column(kept, k)
    high, low = (p.select(x, per_row(s, k), per_column(s, k)) for x in (mine, ~mine))
    ratio = p.cast(p.select(crosses, low / high, p.like(0, s)), a.dtype)
    projected = p.matrix_product(p.adjoint(u), p.matrix_product(da, p.adjoint(vh)))
    pull = (projected * ratio + p.adjoint(projected)) * (ratio / (1 - ratio * ratio))
    pull = p.matrix_product(u, p.matrix_product(pull, vh))
    # Where only rounding is dropped, higher derivatives must not depend on simple singular values.
    matters = p.reduce_sum(~kept & (s > shared.noise_in(s)), axes=(s.ndim - 1,))
    return p.accumulate(da, p.select(shared.per_matrix(matters, a), pull, p.like(0, a)))


def _jvp(
    operands: Sequence[Array], tangents: Tangents, adjoint: bool, truncates: bool
) -> tuple[Array, Array | None]:
    """Golub and Pereyra's formula, in an order that makes no large square matrix."""
    (a, rtol, b, *svd), (da, _, db, *_) = operands, tangents
    svd = svd or p.svd(a, full=False)

    def divide(y: Array, flip: bool = False) -> Array:
        return least_squares(a, rtol, y, *svd, adjoint=adjoint != flip, truncates=truncates)

    x = divide(b)
    if da is None:
        return x, None if db is None else divide(db)
    da = _truncated_tangent(a, rtol, da) if truncates else da
    m, dm = (p.adjoint(a), p.adjoint(da)) if adjoint else (a, da)
    from_residual = divide(p.matrix_product(p.adjoint(dm), b - p.matrix_product(m, x)), flip=True)
    moved = from_residual if db is None else p.accumulate(db, from_residual)
    if m.shape[-1] < min(m.shape[-2], b.shape[-1]):  # few unknowns: their square matrix is small
        turn = divide(dm)
        drift = p.matrix_product(p.adjoint(turn), x)
        lost = p.accumulate(p.matrix_product(turn, x), p.matrix_product(divide(m), drift))
        return x, p.accumulate(divide(moved) - lost, drift)
    drift = p.matrix_product(p.adjoint(dm), divide(x, flip=True))
    moved = moved - p.matrix_product(dm, x) - p.matrix_product(m, drift)
    return x, p.accumulate(divide(moved), drift)


def _transpose(
    ct: Array, a: Array, rtol: Array, b: ArrayType, *svd: Array, adjoint: bool, truncates: bool
) -> Tangents:
    back = least_squares(a, rtol, conjugated(ct), *svd, adjoint=not adjoint, truncates=truncates)
    return None, None, conjugated(back), *[None] * len(svd)


def _samples(rng: np.random.Generator) -> list[Sample]:
    """Matrices with singular values near 5, 4 and 1, of which the last is dropped."""
    return [
        sample(a, np.full(batch, 0.5), b, adjoint=adjoint, truncates=True)
        for batch, dtype, adjoint in [((2,), "f8", False), ((), "c16", True)]
        for a in [random_array(rng, (*batch, 4, 3), dtype) / 9 + np.eye(4, 3) * [5, 4, 1]]
        for b in [random_array(rng, (*batch, 4 - adjoint, 2), dtype)]
    ]


least_squares: Operation = library(
    "least_squares",
    _type,
    _evaluate,
    batch=_batch,
    joint_jvp=_jvp,
    transpose=_transpose,
    masked_transpose=masks.mixing(-2),
    expand=_expand,
    samples=_samples,
)
"""`pinv(a, rtol) @ b`, or that of the adjoint.

`truncates` says that the singular values which are dropped may be more than rounding. The results
of the thin `svd(a)` may follow as operands, to save computing them again.
"""


def has_few_columns(a: Array | NDArray, b: Array | NDArray) -> bool:
    """Whether rotating the columns of `b` is quicker than forming the singular vectors."""
    fits = shared.is_large(a) and a.shape[-2] * a.shape[-1] <= shared.MOST_ELEMENTS
    return fits and 0 < 8 * b.shape[-1] <= min(a.shape[-2:])


def _lstsq_types(a: ArrayType, b: ArrayType, rtol: float) -> tuple[ArrayType, ArrayType]:
    require_matrices("lstsq", a, b, square=False)
    rules.require(0 < rtol < 1, "lstsq", f"a tolerance between 0 and 1, not {rtol}", a)
    return shared.matrix_type(b, a.shape[-1], b.shape[-1]), shared.values_type(a)


def _lstsq(a: NDArray, b: NDArray, rtol: float) -> list[NDArray]:
    from scipy import linalg  # slow to import

    def by_gelsd(a: NDArray, b: NDArray) -> Sequence[NDArray]:
        x, _, _, s = linalg.lstsq(a, b, rtol, check_finite=False, lapack_driver="gelsd")
        return x, s

    if has_few_columns(a, b) and np.isfinite(a).all() and np.isfinite(b).all():
        with contextlib.suppress(np.linalg.LinAlgError), shared.threads_for(a):
            return for_each_matrix(by_gelsd, [a, b], _lstsq_types(type_of(a), type_of(b), rtol))
    u, s, vh = p.svd.evaluate(a, full=False)
    return [_evaluate(a, np.asarray(rtol, s.dtype), b, u, s, vh, adjoint=False, truncates=False), s]


def _with_factors(a: Array, b: Array, rtol: float) -> tuple[list[Array], list[Array]]:
    """The operands of `least_squares` that stand for those of `lstsq`, and the thin `svd`."""
    factors = p.svd(a, full=False)
    limit = p.full(rtol, ArrayType(a.shape[:-2], factors[1].dtype))
    return [a, limit, b, *map(p.stop_gradient, factors)], factors


def lstsq_by_svd(a: Array, b: Array, rtol: float) -> list[Array]:
    """`lstsq`, for a back end that lacks its routine."""
    operands, (_, s, _) = _with_factors(a, b, rtol)
    return [least_squares(*operands, adjoint=False, truncates=False), s]


def _lstsq_jvp(operands: Sequence[Array], tangents: Tangents, rtol: float) -> shared.WithTangents:
    (a, b), (da, db) = operands, tangents
    operands, (u, s, vh) = _with_factors(a, b, rtol)
    x, dx = _jvp(operands, (da, None, db), adjoint=False, truncates=False)
    ds = None if da is None else shared.value_tangents(u, p.matrix_product(da, p.adjoint(vh)))
    return (x, s), (dx, ds)


lstsq: Primitive[list[Array]] = library(
    "lstsq",
    _lstsq_types,
    _lstsq,
    batch=shared.sharing_the_matrix(lambda: lstsq),
    joint_jvp=_lstsq_jvp,
    multiple_results=True,
    samples=lambda rng: [
        sample(*(random_array(rng, (*rows, k), dtype) for k in (3, 2)), rtol=1e-12)
        for rows, dtype in [((2, 5), "f8"), ((2,), "c16")]
    ],
)
"""`least_squares` where `rtol` drops only rounding, and the singular values, with no vectors."""
