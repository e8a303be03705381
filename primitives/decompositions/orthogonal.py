"""The QR decomposition."""

import functools

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import FLOAT64, INT32, ArrayType, NDArray
from funcarr.primitives import lapack
from funcarr.primitives.decompositions import shared
from funcarr.primitives.decompositions.shared import columns_of, rows_of
from funcarr.primitives.library import (
    Composite,
    Inline,
    Recipe,
    for_each_matrix,
    library,
    require_matrices,
    type_of,
)
from funcarr.primitives.rules import Operation
from funcarr.scalar import matrices

__all__ = ["column_pivots", "qr"]


def _qr_types(a: ArrayType, full: bool) -> tuple[ArrayType, ArrayType]:
    require_matrices("qr", a, square=False)
    m, n = a.shape[-2:]
    inner = m if full else min(m, n)
    return shared.matrix_type(a, m, inner), shared.matrix_type(a, inner, n)


def _thin_tangents(q: Array, r: Array, da: Array) -> tuple[Array, Array]:
    k = q.shape[-1]
    square = columns_of(r, 0, k)
    # A column that is a combination of those before it, to rounding, has no direction of its own.
    noise = shared.column_sums(abs(square)) * shared.rounding(r)
    own = shared.per_column(abs(p.diagonal_of(square)) > noise, k)
    moved = shared.divide_by_upper(columns_of(da, 0, k), shared.nan_unless(own, square))
    inside = p.matrix_product(p.adjoint(q), moved)
    lower = p.half_of_lower(inside)
    rotation = lower - p.adjoint(lower)
    dq = p.accumulate(moved, p.matrix_product(q, rotation - inside))
    dr = p.matrix_product(p.adjoint(q), da) - p.matrix_product(rotation, r)
    return dq, p.triangle(dr, lower=False)


def _complement_tangent(q: Array, dq: Array) -> Array:
    """Householder reflections complete `q` with `[0; I] + (q - [I; 0]) @ z`, orthogonal to it."""
    m, k = q.shape[-2:]
    shifted = q - p.identity_like(q)
    inverse = p.inverse_or_nan(p.adjoint(rows_of(shifted, 0, k)))
    z = p.matrix_product(inverse, p.adjoint(rows_of(q, k, m)))
    moved = p.adjoint(rows_of(dq, k, m)) - p.matrix_product(p.adjoint(rows_of(dq, 0, k)), z)
    dz = p.matrix_product(inverse, moved)
    return p.accumulate(p.matrix_product(dq, z), p.matrix_product(shifted, dz))


@shared.of_one_operand
def _qr_jvp(a: Array, da: Array, full: bool) -> shared.WithTangents:
    q, r = qr(a, full=full)
    k = min(a.shape[-2:])
    thin = columns_of(q, 0, k)
    dq, dr = _thin_tangents(thin, rows_of(r, 0, k), da)
    if q.shape[-1] > k:
        dq = p.concatenate([dq, _complement_tangent(thin, dq)], a.ndim - 1)
        dr = p.concatenate(
            [dr, p.zeros(shared.matrix_type(a.type, q.shape[-1] - k, k))], a.ndim - 2
        )
    return (q, r), (dq, dr)


def _by_lapack(a: Array, full: bool) -> tuple[Array, Array]:
    (m, n), inner = a.shape[-2:], _qr_types(a.type, full)[0].shape[-1]
    packed, weights = p.geqrf(p.cast(a, FLOAT64))
    spare = [p.zeros(shared.matrix_type(packed.type, m, inner - n))] if inner > n else []
    vectors = p.concatenate([columns_of(packed, 0, min(m, n)), *spare], a.ndim - 1)
    r = p.triangle(rows_of(packed, 0, inner), lower=False)
    return p.cast(p.orgqr(vectors, weights), a.dtype), p.cast(r, a.dtype)


def _lower_qr(a: ArrayType, full: bool) -> Recipe:
    if lapack.is_inlined(a):
        return Inline(a.ndim - 2, functools.partial(matrices.qr, full=full))
    return Composite(_by_lapack) if a.dtype.kind == "f" else NotImplemented


qr = library(
    "qr",
    _qr_types,
    lambda a, full: np.linalg.qr(a, "complete" if full else "reduced"),
    joint_jvp=_qr_jvp,
    lower=_lower_qr,
    multiple_results=True,
    samples=shared.general_samples(
        [(3, 3), (2, 5, 2), (2, 4), (2, 10, 3)], "dD", full=[False, True]
    ),
)
"""Orthonormal columns and an upper triangle. With `full`, the columns are a whole basis."""


def _column_pivots_type(a: ArrayType) -> ArrayType:
    require_matrices("qr", a, square=False)
    return ArrayType((*a.shape[:-2], a.shape[-1]), INT32)


def _column_pivots(a: NDArray) -> NDArray:
    routine = lapack.scipy_routine("geqp3", a.dtype)
    order = lambda matrix: [routine(matrix)[1] - 1 if len(matrix) else range(a.shape[-1])]
    return for_each_matrix(order, [a], [_column_pivots_type(type_of(a))])[0]


column_pivots: Operation = library(
    "column_pivots",
    _column_pivots_type,
    _column_pivots,
    jvp=(None,),
    samples=shared.general_samples([(3, 3), (2, 3, 5)]),
)
"""The order of columns in which the diagonal of `r` never grows."""
