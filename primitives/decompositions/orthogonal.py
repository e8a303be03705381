"""The QR decomposition."""

import functools
from collections.abc import Sequence

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive
from funcarr.core.types import ArrayType, NDArray
from funcarr.primitives import lapack
from funcarr.primitives.decompositions import calls, routines, shared
from funcarr.primitives.decompositions.shared import columns_of, rows_of
from funcarr.primitives.library import (
    Composite,
    Inline,
    Recipe,
    library,
    require_matrices,
)
from funcarr.primitives.rules import Operation
from funcarr.scalar import matrices

__all__ = ["qr", "qr_triangle"]


def qr_types(a: ArrayType, full: bool) -> tuple[ArrayType, ArrayType]:
    require_matrices("qr", a, square=False)
    m, n = a.shape[-2:]
    inner = m if full else min(m, n)
    return shared.matrix_type(a, m, inner), shared.matrix_type(a, inner, n)


def _thin_tangents(q: Array, r: Array, da: Array, in_single: bool) -> tuple[Array, Array]:
    k = q.shape[-1]
    square = columns_of(r, 0, k)
    # A column that is a combination of those before it, to rounding, has no direction of its own.
    size = shared.column_sums(abs(square))
    if in_single and k:  # the routine leaves up to 20 epsilons of its largest part
        size = p.maximum(size, 8 * p.reduce_max(abs(square), axes=(r.ndim - 2,)))
    noise = size * shared.rounding(r)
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


def factor_tangents(q: Array, r: Array, da: Array, in_single: bool) -> tuple[Array, Array]:
    k, inner = min(da.shape[-2:]), q.shape[-1]
    thin = columns_of(q, 0, k)
    dq, dr = _thin_tangents(thin, rows_of(r, 0, k), da, in_single)
    if inner > k:
        dq = p.concatenate([dq, _complement_tangent(thin, dq)], q.ndim - 1)
        dr = p.concatenate([dr, p.zeros(shared.matrix_type(q.type, inner - k, k))], q.ndim - 2)
    return dq, dr


@shared.of_one_operand
def _qr_jvp(a: Array, da: Array, full: bool) -> shared.WithTangents:
    q, r = qr(a, full=full)
    return (q, r), factor_tangents(q, r, da, shared.works_in_single(a))


def upper_triangle(packed: NDArray, full: bool = False) -> NDArray:
    return np.triu(packed if full else packed[..., : packed.shape[-1], :])


def unpacked(packed: NDArray, weights: NDArray, full: bool) -> list[NDArray]:
    """`q` and `r` from the results of `geqrf`."""
    m, n = packed.shape[-2:]
    vectors = packed[..., :m]
    if full and m > n:
        vectors = np.zeros((*packed.shape[:-1], m), packed.dtype).mT
        vectors[..., :n] = packed
    return [*routines.run(calls.orgqr, vectors, weights), upper_triangle(packed, full)]


def _qr(a: NDArray, full: bool) -> Sequence[NDArray]:
    if shared.works_in_single(a):
        packed, weights = routines.run(calls.geqrf, a)
        return unpacked(packed, weights, full)
    return np.linalg.qr(a, "complete" if full else "reduced")


def _by_lapack(a: Array, full: bool) -> tuple[Array, Array]:
    (m, n), inner = a.shape[-2:], qr_types(a.type, full)[0].shape[-1]
    packed, weights = p.geqrf(p.cast(a, shared.working_dtype(a)))
    spare = [p.zeros(shared.matrix_type(packed.type, m, inner - n))] if inner > n else []
    vectors = p.concatenate([columns_of(packed, 0, min(m, n)), *spare], a.ndim - 1)
    r = p.triangle(rows_of(packed, 0, inner), lower=False)
    return p.cast(p.orgqr(vectors, weights), a.dtype), p.cast(r, a.dtype)


def _lower_qr(a: ArrayType, full: bool) -> Recipe:
    if lapack.is_inlined(a):
        return Inline(a.ndim - 2, functools.partial(matrices.qr, full=full))
    return Composite(_by_lapack)


qr: Primitive[list[Array]] = library(
    "qr",
    qr_types,
    _qr,
    joint_jvp=_qr_jvp,
    lower=_lower_qr,
    multiple_results=True,
    samples=shared.general_samples(
        [(3, 3), (2, 5, 2), (2, 4), (2, 10, 3)], "dD", full=[False, True]
    ),
)
"""Orthonormal columns and an upper triangle. With `full`, the columns are a whole basis."""


def _qr_triangle(a: NDArray) -> NDArray:
    if shared.works_in_single(a):
        return upper_triangle(routines.run(calls.geqrf, a)[0])
    return np.asarray(np.linalg.qr(a, "r"))


@shared.of_one_operand
def _triangle_jvp(a: Array, da: Array) -> tuple[Array, Array]:
    q, r = qr(a, full=False)
    return r, _thin_tangents(q, r, da, shared.works_in_single(a))[1]


qr_triangle: Operation = library(
    "qr_triangle",
    lambda a: qr_types(a, full=False)[1],
    _qr_triangle,
    joint_jvp=_triangle_jvp,
    expand=lambda a: qr(a, full=False)[1],  # compiled code drops `q` by itself
    samples=shared.general_samples([(2, 5, 2), (2, 4)], "dD"),
)
"""`r` alone."""
