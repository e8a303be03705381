"""The QR decomposition with pivoting, and products with a `q` that is left as reflections."""

import functools
from collections.abc import Sequence

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive, Sample, sample
from funcarr.core.types import INT32, INT64, ArrayType, NDArray
from funcarr.primitives.decompositions import calls, routines, shared
from funcarr.primitives.decompositions.orthogonal import (
    factor_tangents,
    qr,
    qr_types,
    unpacked,
    upper_triangle,
)
from funcarr.primitives.library import library, require_matrices, type_of
from funcarr.primitives.rules import Operation, Tangents, random_array

__all__ = ["column_pivots", "pivoted_qr", "qr_product"]


def _column_pivots_type(a: ArrayType) -> ArrayType:
    require_matrices("qr", a, square=False)
    return ArrayType((*a.shape[:-2], a.shape[-1]), INT32)


column_pivots: Operation = library(
    "column_pivots",
    _column_pivots_type,
    lambda a: _reflections(a, pivoting=True)[2],
    jvp=(None,),
    samples=shared.general_samples([(3, 3), (2, 3, 5)]),
)
"""The order of columns in which the diagonal of `r` never grows."""


def _reflections(a: NDArray, pivoting: bool) -> list[NDArray]:
    """The results of `geqrf` in the matrix's own precision, and any order of the columns."""
    if not pivoting:
        return routines.run(calls.geqrf, a)
    free = np.zeros(*_column_pivots_type(type_of(a)))
    packed, order, weights = routines.run(calls.geqp3, a, free)
    return [packed, weights, order - 1 if a.size else free + np.arange(a.shape[-1], dtype=INT32)]


def _pivoted_types(a: ArrayType, mode: str) -> tuple[ArrayType, ...]:
    q, r = qr_types(a, full=mode == "full")
    return (q, r, _column_pivots_type(a))[mode == "r" :]


def _pivoted(a: NDArray, mode: str) -> list[NDArray]:
    packed, weights, order = _reflections(a, pivoting=True)
    factors = [upper_triangle(packed)] if mode == "r" else unpacked(packed, weights, mode == "full")
    return [*factors, order]


@shared.of_one_operand
def _pivoted_jvp(a: Array, da: Array, mode: str) -> shared.WithTangents:
    q, r, order = pivoted_qr(a, mode="economic" if mode == "r" else mode)
    da = p.swap_last(p.take_rows(p.swap_last(da), p.cast(order, INT64)))
    dq, dr = factor_tangents(q, r, da, in_single=a.dtype.char in "fF")
    return (q, r, order)[mode == "r" :], (dq, dr, None)[mode == "r" :]


pivoted_qr: Primitive[list[Array]] = library(
    "pivoted_qr",
    _pivoted_types,
    _pivoted,
    joint_jvp=_pivoted_jvp,
    multiple_results=True,
    samples=shared.general_samples([(2, 4, 3), (2, 4)], "D", mode=["full", "economic", "r"]),
)
"""`q`, `r` and `column_pivots`, in the `mode` "full" or "economic". The mode "r" omits `q`."""


def _product_types(
    a: ArrayType, c: ArrayType, adjoint: bool, pivoting: bool
) -> tuple[ArrayType, ...]:
    q, r = qr_types(a, full=False)
    rows, inner = q.shape[:-3:-1] if adjoint else q.shape[-2:]
    require_matrices("qr_multiply", shared.matrix_type(a, inner, rows), c, square=False)
    return (shared.matrix_type(a, rows, c.shape[-1]), r, _column_pivots_type(a))[: 2 + pivoting]


def _product(a: NDArray, c: NDArray, adjoint: bool, pivoting: bool) -> list[NDArray]:
    packed, weights, *order = _reflections(a, pivoting)
    m, k = a.shape[-2], weights.shape[-1]
    c = np.pad(c, [*[(0, 0)] * (c.ndim - 2), (0, m - c.shape[-2]), (0, 0)])
    (y,) = routines.run(calls.ormqr, packed[..., :k], weights, c, left=True, transpose=adjoint)
    return [y[..., :k, :] if adjoint else y, upper_triangle(packed), *order]


def _times(q: Array, c: Array, adjoint: bool) -> Array:
    return p.matrix_product(p.adjoint(q) if adjoint else q, c)


def _product_jvp(
    operands: Sequence[Array], tangents: Tangents, adjoint: bool, pivoting: bool
) -> shared.WithTangents:
    (a, c), (da, dc) = operands, tangents
    factor: Primitive[list[Array]] = pivoted_qr if pivoting else qr
    params = {"mode": "economic"} if pivoting else {"full": False}
    assert factor.joint_jvp
    (q, *rest), (dq, *slopes) = (
        (factor(a, **params), [None] * (2 + pivoting))
        if da is None
        else factor.joint_jvp([a], [da], **params)
    )
    pairs = [(x, y) for x, y in [(dq, c), (q, dc)] if x is not None and y is not None]
    parts = [_times(x, y, adjoint) for x, y in pairs]
    return [_times(q, c, adjoint), *rest], [functools.reduce(p.accumulate, parts), *slopes]


def product_by_forming(a: Array, c: Array, adjoint: bool, pivoting: bool) -> list[Array]:
    """`qr_product`, for a back end that cannot apply the reflections."""
    q, *rest = pivoted_qr(a, mode="economic") if pivoting else qr(a, full=False)
    return [_times(q, c, adjoint), *rest]


def _product_samples(rng: np.random.Generator) -> list[Sample]:
    return [
        sample(a, c, adjoint=adjoint, pivoting=pivoting)
        for shape, pivoting in [((2, 5, 3), False), ((3, 4), True)]
        for adjoint, dtype in [(False, "f8"), (True, "c16")]
        for a in [random_array(rng, shape, dtype)]
        for c in [random_array(rng, (*shape[:-2], shape[-2] if adjoint else 3, 2), dtype)]
    ]


qr_product: Primitive[list[Array]] = library(
    "qr_product",
    _product_types,
    _product,
    batch=shared.sharing_the_matrix(lambda: qr_product),
    joint_jvp=_product_jvp,
    multiple_results=True,
    samples=_product_samples,
)
"""`q @ c` or `adjoint(q) @ c` for the thin `q`, which is never formed; then `r`, and any pivots."""
