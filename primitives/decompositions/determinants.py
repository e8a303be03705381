"""The determinant, with derivatives of every order at matrices of every rank."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import sample
from funcarr.core.types import FLOAT64, INT64, ArrayType, NDArray
from funcarr.primitives import lapack, masks, rules
from funcarr.primitives.decompositions import shared
from funcarr.primitives.library import Composite, Inline, Recipe, library, require_matrices
from funcarr.primitives.rules import Operation, Tangents, random_array
from funcarr.scalar import matrices

__all__ = ["cofactors", "det"]

_LARGEST_EXPANSION = 4


def _det_type(a: ArrayType) -> ArrayType:
    require_matrices("det", a)
    return a.with_shape(a.shape[:-2])


def _expand_det(a: Array) -> Array:
    if not lapack.is_inlined(a.type):  # a long product could overflow on its way
        sign, size = p.slogdet(a)
        return p.multiply(sign, p.cast(p.exp(size), a.dtype))
    factors, pivots = p.getrf(a)
    diagonal, last = p.cast(p.diagonal_of(factors), FLOAT64), a.ndim - 2
    swapped = p.cast(pivots, INT64) != p.axis_iota(pivots.shape, last) + 1
    return p.cast(p.reduce_prod(p.select(swapped, -diagonal, diagonal), axes=(last,)), a.dtype)


det: Operation = library(
    "det",
    _det_type,
    np.linalg.det,
    jvp=(lambda da, _, a: p.reduce_sum(da * cofactors(a), axes=(a.ndim - 2, a.ndim - 1)),),
    expand=_expand_det,
    samples=shared.general_samples([(2, 2), (2, 3, 3), (9, 9)], "dD"),
)


def _products_of_others(x: NDArray) -> NDArray:
    ones = np.ones_like(x[..., :1])
    before, after = (np.concatenate([ones, y[..., :-1]], -1).cumprod(-1) for y in (x, x[..., ::-1]))
    return np.asarray(before * after[..., ::-1])


def _of_diagonal(s: NDArray, direction: NDArray | None = None) -> NDArray:
    """The cofactors of `diag(s)`, or their derivative along a direction."""
    diagonal = np.eye(s.shape[-1], dtype=bool)
    if direction is None:
        return np.where(diagonal, _products_of_others(s)[..., None], 0)
    without_both = np.where(
        diagonal, 0, _products_of_others(np.where(diagonal, 1, s[..., None, :]))
    )
    along = without_both @ direction.diagonal(0, -2, -1)[..., None]
    return np.where(diagonal, along, -without_both * direction.mT)


def _by_singular_values(a: NDArray, *directions: NDArray) -> Any:
    # In single precision, small singular values and their long products would be lost.
    u, s, vh = p.svd.evaluate(a.astype(shared.double(a.dtype), copy=False), full=False)
    turned = [u.conj().mT @ direction @ vh.conj().mT for direction in directions]
    sign = np.asarray(np.linalg.det(u) * np.linalg.det(vh))
    found = sign[..., None, None] * (u.conj() @ _of_diagonal(s, *turned) @ vh.conj())
    return found.astype(a.dtype, copy=False)


def _by_replacing_rows(a: NDArray, first: NDArray, *rest: NDArray) -> NDArray:
    """A determinant is linear in each row, so a derivative replaces one row at a time."""
    total = np.zeros_like(a)
    for row in np.eye(a.shape[-1], dtype=bool)[:, :, None]:
        part = _cofactors(np.where(row, first, a), *(np.where(row, 0, x) for x in rest))
        total += np.where(row, 0, part)
    return total


def _cofactors(a: NDArray, *directions: NDArray) -> NDArray:
    if not a.size:
        return a
    if directions:
        return (_by_replacing_rows if directions[1:] else _by_singular_values)(a, *directions)
    # With both from one elimination, `det * inv` is accurate however ill-conditioned the matrix.
    # The determinant goes in by halves, since it may overflow or underflow where they do not.
    sign, size = (np.asarray(x)[..., None, None] for x in np.linalg.slogdet(a))
    half, inverse = np.exp(size / 2), p.inverse_or_nan.evaluate(a).mT
    scaled = np.where(inverse == 0, 0, half * (sign * inverse) * half)
    return _mended(a, np.where(np.isfinite(inverse), scaled, np.nan))


def _mended(a: NDArray, cofactors: NDArray) -> NDArray:
    failed = np.isnan(cofactors).any(axis=(-2, -1))
    if failed.any():
        cofactors = cofactors.copy()
        cofactors[failed] = _by_singular_values(a[failed])
    return cofactors


mended_cofactors: Operation = library(
    "mended_cofactors",
    lambda a, cofactors: cofactors,
    _mended,
    samples=lambda rng: [sample(rng.normal(size=(2, 3, 3)), [np.eye(3), np.full((3, 3), np.nan)])],
)
"""The second operand, with the first's cofactors in place of any matrix that holds NaN."""


def _by_inverting(a: Array) -> Array:
    """What `_cofactors` does, in primitives."""
    sign, size = p.slogdet(a)
    half, inverse = p.cast(p.exp(size / 2), a.dtype), p.swap_last(p.inverse_or_nan(a))
    sign, half = (shared.per_matrix(x, a) for x in (sign, half))
    scaled = p.gate(inverse != 0, half * (sign * inverse) * half)
    return mended_cofactors(a, shared.nan_unless(abs(inverse) < np.inf, scaled))


def _lower_cofactors(a: ArrayType, *directions: ArrayType) -> Recipe:
    if a.dtype.kind == "f" and a.shape[-1] <= _LARGEST_EXPANSION:
        return Inline(a.ndim - 2, matrices.cofactors)
    return NotImplemented if directions else Composite(_by_inverting)


def _cofactors_type(a: ArrayType, *directions: ArrayType) -> ArrayType:
    require_matrices("cofactors", a)
    rules.require(set(directions) <= {a}, "cofactors", f"directions of type {a}", *directions)
    return a


def _cofactors_jvp(operands: Sequence[Array], tangents: Tangents) -> tuple[Array, Array]:
    parts = [
        cofactors(*operands[: max(k, 1)], *operands[k + 1 :], tangent)
        for k, tangent in enumerate(tangents)
        if tangent is not None
    ]
    return cofactors(*operands), functools.reduce(p.accumulate, parts)


def _cofactors_transpose(ct: Array, *operands: Array | ArrayType) -> list[Array | None]:
    """Derivatives are symmetric in their directions, so the cotangent takes the place of one."""
    result = cofactors(*(x if isinstance(x, Array) else ct for x in operands))
    return [result if rules.is_linear(x) else None for x in operands]


cofactors: Operation = library(
    "cofactors",
    _cofactors_type,
    _cofactors,
    joint_jvp=_cofactors_jvp,
    transpose=_cofactors_transpose,
    masked_transpose=masks.mixing(-2, -1),
    lower=_lower_cofactors,
    samples=lambda rng: [
        sample(*random_array(rng, (count, *shape), dtype))
        for count in (1, 2, 3)
        for shape, dtype in [((2, 4, 4), "f8"), ((5, 5), "c16")]
    ],
)
"""The matrix of cofactors of the first operand, differentiated along each of the others."""
