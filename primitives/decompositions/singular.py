"""The singular value decomposition, and the root that ends a Euclidean norm."""

from collections.abc import Sequence

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive
from funcarr.core.types import ArrayType, NDArray
from funcarr.primitives.decompositions import calls, routines, shared
from funcarr.primitives.decompositions.shared import columns_of, nan_unless, per_column, per_row
from funcarr.primitives.elementwise import elementwise
from funcarr.primitives.library import Composite, library, require_matrices
from funcarr.primitives.rules import Operation
from funcarr.scalar import expr

__all__ = ["norm_root", "singular_values", "svd"]

_SHAPES = [(3, 3), (2, 4, 3), (2, 3)]

# The slope is made from `sqrt`, so that at 0 the second derivative is NaN and not a false 0.
norm_root: Operation = elementwise(
    "norm_root", np.sqrt, expr.sqrt,
    lambda t, y, x: t * (0.5 * p.sqrt(x) / p.select(x == 0, p.like(1, x), x)),
    kinds="f", domain=(0.3, 3), expand=lambda x: p.sqrt(x), square=lambda x: x, costly=True,
    onnx="Sqrt",
)  # fmt: skip
"""The square root of a sum of squares, with slope 0 at 0."""


def _svd_types(a: ArrayType, full: bool) -> tuple[ArrayType, ArrayType, ArrayType]:
    require_matrices("svd", a, square=False)
    m, n = a.shape[-2:]
    left, right = (m, n) if full else (min(m, n),) * 2
    return shared.matrix_type(a, m, left), shared.values_type(a), shared.matrix_type(a, right, n)


def _svd(a: NDArray, full: bool) -> Sequence[NDArray]:
    if shared.works_in_single(a):
        return routines.iterate(calls.svd, a, job="SA"[full])
    return np.linalg.svd(a, full)


def _singular_values(a: NDArray) -> NDArray:
    if shared.works_in_single(a):
        return routines.iterate(calls.svd, a, job="N")[0]
    return np.linalg.svdvals(a)


def _rotations(s: Array, projected: Array) -> tuple[Array, Array]:
    """How the left and the right vectors turn into each other, given `uh @ da @ v`."""
    k, mirrored = s.shape[-1], p.adjoint(projected)
    sums = per_row(s, k) + per_column(s, k)
    vanishes = sums <= per_row(shared.noise_in(s), k)
    inverse_sums = p.gate(~vanishes, 0.5 / p.select(vanishes, p.like(1, s), sums))
    together = (projected + mirrored) * p.cast(0.5 * shared.inverse_gaps(s), projected.dtype)
    opposed = (projected - mirrored) * p.cast(inverse_sums, projected.dtype)
    return together + opposed, together - opposed


def _vectors_tangent(basis: Array, s: Array, rotation: Array, moved: Array) -> Array:
    """The tangent of one side's vectors. `moved` is the tangent matrix times the other side's."""
    (rows, columns), k = basis.shape[-2:], s.shape[-1]
    u = columns_of(basis, 0, k)
    du = p.matrix_product(u, rotation)
    if rows == k:
        return du
    inverse = 1 / nan_unless(s > shared.noise_in(s), s)
    outside = moved - p.matrix_product(u, p.matrix_product(p.adjoint(u), moved))
    du = p.accumulate(du, shared.scale_columns(outside, inverse))
    if columns == k:
        return du
    overlap = p.matrix_product(p.adjoint(moved), columns_of(basis, k, columns))
    # Two or more vectors beyond the rank share the singular value 0, so none has a slope.
    weights = -inverse if columns == k + 1 else inverse * np.nan
    return p.concatenate([du, p.matrix_product(u, shared.scale_rows(overlap, weights))], u.ndim - 1)


@shared.of_one_operand
def _svd_jvp(a: Array, da: Array, full: bool) -> shared.WithTangents:
    left, s, vh = svd(a, full=full)
    right = p.adjoint(vh)
    u, v = (columns_of(x, 0, s.shape[-1]) for x in (left, right))
    moved = p.matrix_product(da, v)
    sharp = shared.sharpened(s, a, shared.conjugated(u), v)
    turn_u, turn_v = _rotations(sharp, p.matrix_product(p.adjoint(u), moved))
    du = _vectors_tangent(left, sharp, turn_u, moved)
    dv = _vectors_tangent(right, sharp, turn_v, p.matrix_product(p.adjoint(da), u))
    return (left, s, vh), (du, shared.value_tangents(u, moved), p.adjoint(dv))


svd: Primitive[list[Array]] = library(
    "svd",
    _svd_types,
    shared.nan_on_failure(_svd),
    joint_jvp=_svd_jvp,
    expand=lambda a, full: routines.converged(
        routines.gesdd, a, _svd_types(a.type, full), full=full
    ),
    multiple_results=True,
    samples=shared.general_samples(_SHAPES, full=[False, True]),
)
"""`u`, descending `s` and `vh`. The tangents hold still the phase that complex vectors share."""


@shared.of_one_operand
def _singular_values_jvp(a: Array, da: Array) -> tuple[Array, Array]:
    u, s, vh = svd(a, full=False)
    return s, shared.value_tangents(u, p.matrix_product(da, p.adjoint(vh)))


def _by_gesdd(a: Array) -> Array:
    s: Array = routines.converged(routines.gesdd_values, a, [shared.values_type(a.type)])[0]
    return s


singular_values: Operation = library(
    "singular_values",
    lambda a: _svd_types(a, full=False)[1],
    shared.nan_on_failure(_singular_values),
    joint_jvp=_singular_values_jvp,
    lower=lambda a: Composite(_by_gesdd) if routines.is_native(a) else NotImplemented,
    samples=shared.general_samples(_SHAPES, "dD"),
)
