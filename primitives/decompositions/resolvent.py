"""How the eigenvectors of a Hermitian matrix move.

The plain formula sums over all the eigenvectors, so its own derivative needs all their slopes, and
some have none if eigenvalues repeat. As one operation, each column needs only its own.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import sample
from funcarr.core.types import ArrayType, NDArray
from funcarr.primitives import masks
from funcarr.primitives.decompositions import shared
from funcarr.primitives.decompositions.shared import column_sums, conjugated, scale_columns
from funcarr.primitives.library import library, require_matrices
from funcarr.primitives.rules import Operation, Tangents, random_array

__all__ = ["eigenpair_tangents", "resolvent"]


def eigenpair_tangents(a: Array, da: Array, w: Array, v: Array) -> tuple[Array, Array]:
    """The tangents of `w, v = eigh(a)`. `da` is Hermitian."""
    moved = p.matrix_product(da, v)
    return shared.value_tangents(v, moved), resolvent(a, moved, w, v)


def _type(a: ArrayType, b: ArrayType, *_: ArrayType) -> ArrayType:
    require_matrices("resolvent", a, b)
    return a


def _evaluate(a: NDArray, b: NDArray, *pairs: NDArray) -> Any:
    w, v = pairs or p.eigh.evaluate(a, vectors=True)
    gaps = w[..., None, :] - w[..., None]
    noise = abs(w).max(-1, initial=0)[..., None, None] * shared.rounding(w)
    gaps = np.where(
        np.eye(w.shape[-1], dtype=bool), np.inf, np.where(abs(gaps) > noise, gaps, np.nan)
    )
    return v @ (v.conj().mT @ b * (1 / gaps))


def _expand(a: Array, b: Array, *pairs: Array) -> Array:
    w, v = pairs or p.eigh(a, vectors=True)
    mixing = p.matrix_product(p.adjoint(v), b) * p.cast(shared.inverse_gaps(w), v.dtype)
    return p.matrix_product(v, mixing)


def _jvp(operands: Sequence[Array], tangents: Tangents) -> tuple[Array, Array]:
    """From `(w - a) x = b - v (v* b)` and `v* x = 0`, column by column."""
    (a, b, *pairs), (da, db, *_) = operands, tangents
    w, v = pairs or p.eigh(a, vectors=True)
    x = resolvent(a, b, w, v)
    if da is None:
        assert db is not None
        return x, resolvent(a, db, w, v)
    da = p.hermitian_from_lower(da)
    dw, dv = eigenpair_tangents(a, da, w, v)
    moved = p.matrix_product(da, x) - scale_columns(x, dw)
    moved = moved - scale_columns(dv, column_sums(conjugated(v) * b))
    across = resolvent(a, moved if db is None else p.accumulate(db, moved), w, v)
    return x, across - scale_columns(v, column_sums(conjugated(dv) * x))


def _transpose(ct: Array, a: Array, b: ArrayType, *pairs: Array) -> list[Array | None]:
    return [None, conjugated(resolvent(a, conjugated(ct), *pairs)), *[None] * len(pairs)]


resolvent: Operation = library(
    "resolvent",
    _type,
    _evaluate,
    joint_jvp=_jvp,
    transpose=_transpose,
    masked_transpose=masks.mixing(-2),
    expand=_expand,
    samples=lambda rng: [
        sample(*random_array(rng, (2, *shape), dtype))
        for shape, dtype in [((2, 4, 4), "f8"), ((3, 3), "c16")]
    ],
)
"""Column `j` is `pinv(w[j] - a) @ b[:, j]`, or NaN if the eigenvalue `w[j]` of `a` repeats.

The results of `eigh(a)` may follow as operands, to save computing them again.
"""
