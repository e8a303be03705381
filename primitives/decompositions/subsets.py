"""A few eigenpairs of a Hermitian matrix, by bisection and inverse iteration."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
from numpy.linalg import LinAlgError

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive, sample
from funcarr.core.types import FLOAT64, ArrayType, NDArray, Shape
from funcarr.primitives import rules
from funcarr.primitives.decompositions import shared
from funcarr.primitives.decompositions.eigen import eigh, eigh_tridiagonal, tridiagonal_product
from funcarr.primitives.library import for_each_matrix, library, type_of

__all__ = [
    "eigh_subset",
    "eigh_tridiagonal_subset",
    "some_eigenpairs",
    "some_tridiagonal_eigenpairs",
]

# The shares of the spectrum up to which a subset is clearly quicker than the whole.
_SHARE_WITH_VECTORS, _SHARE = 1 / 8, 1 / 32
_MOST_TRIDIAGONAL_VECTORS = 16


def sliced(whole: Primitive[list[Array]], a: Array, vectors: bool, kept: range) -> list[Array]:
    """A subset, taken from the whole decomposition."""
    return [p.take_range(x, x.ndim - 1, kept) for x in whole(a, vectors=vectors)]


def some_eigenpairs(a: Array, vectors: bool, kept: range) -> list[Array]:
    """The `kept` results of `eigh`, in the quicker way."""
    share = _SHARE_WITH_VECTORS if vectors else _SHARE
    if shared.is_large(a) and 0 < len(kept) <= share * a.shape[-1]:
        return eigh_subset(a, vectors=vectors, kept=kept)
    return sliced(eigh, a, vectors, kept)


def some_tridiagonal_eigenpairs(bands: Array, vectors: bool, kept: range) -> list[Array]:
    """The `kept` results of `eigh_tridiagonal`, in the quicker way."""
    most = _SHARE * bands.shape[-2]
    if 0 < len(kept) <= (min(most, _MOST_TRIDIAGONAL_VECTORS) if vectors else most):
        return eigh_tridiagonal_subset(bands, vectors=vectors, kept=kept)
    return sliced(eigh_tridiagonal, bands, vectors, kept)


def _subset_of(
    whole: Primitive[list[Array]],
    find: Callable[[NDArray, bool, tuple[int, int]], Sequence[NDArray]],
    times: Callable[[Array, Array], Array],
    shape: Shape,
) -> Primitive[list[Array]]:
    """Declare a subset. `find` serves one matrix, and `times` multiplies vectors by its tangent."""
    name = f"{whole.name}_subset"

    def types(a: ArrayType, vectors: bool, kept: range) -> tuple[ArrayType, ...]:
        results = cast("Sequence[ArrayType]", whole.type_rule(a, vectors=vectors))
        fits = kept.step == 1 and 0 <= kept.start < kept.stop <= a.shape[-2]
        rules.require(fits, name, f"a matrix with the eigenvalues {kept}", a)
        return tuple(t.with_shape((*t.shape[:-1], len(kept))) for t in results)

    def of_one(a: NDArray, vectors: bool, kept: range) -> Sequence[NDArray]:
        with contextlib.suppress(LinAlgError):  # both steps can fail in a tight cluster
            found = find(a, vectors, (kept[0], kept[-1]))
            if len(found[0]) == len(kept):
                return found
        return [x[..., kept.start : kept.stop] for x in whole.evaluate(a, vectors=vectors)]

    def evaluate(a: NDArray, vectors: bool, kept: range) -> list[NDArray]:
        each = functools.partial(of_one, vectors=vectors, kept=kept)
        with shared.threads_for(a):
            return for_each_matrix(each, [a], types(type_of(a), vectors, kept))

    def jvp(a: Array, da: Array, vectors: bool, kept: range) -> shared.WithTangents:
        w, v = subset(a, vectors=True, kept=kept)
        dw = shared.value_tangents(v, times(da, v))
        if not vectors:
            return [w], [dw]
        # A vector moves towards all the others, and its twin among them may have another phase.
        assert whole.joint_jvp
        (_, basis), (_, slopes) = whole.joint_jvp([a], [da], vectors=True)
        twins, dv = (p.take_range(x, x.ndim - 1, kept) for x in (basis, slopes))
        phases = p.stop_gradient(shared.column_sums(shared.conjugated(twins) * v))
        return [w, v], [dw, shared.scale_columns(dv, phases)]

    subset: Primitive[list[Array]] = library(
        name,
        types,
        shared.nan_on_failure(evaluate),
        joint_jvp=shared.of_one_operand(jvp),
        multiple_results=True,
        samples=lambda rng: [
            sample(rng.normal(size=shape), vectors=flag, kept=range(1, 3)) for flag in (False, True)
        ],
    )
    return subset


def _dense(a: NDArray, vectors: bool, bounds: tuple[int, int]) -> Sequence[NDArray]:
    from scipy import linalg  # slow to import

    found = linalg.eigh(a, eigvals_only=not vectors, subset_by_index=bounds, check_finite=False)
    return found if vectors else [found]


def _tridiagonal(bands: NDArray, vectors: bool, bounds: tuple[int, int]) -> Sequence[NDArray]:
    from scipy import linalg  # slow to import

    exponent = np.frexp(abs(bands).max())[1]  # bisection squares the band
    diagonal, band = np.ldexp(bands.astype(FLOAT64), -exponent).T
    found = linalg.eigh_tridiagonal(diagonal, band[:-1], not vectors, "i", bounds)
    w, *v = found if vectors else [found]
    return [np.ldexp(w, exponent), *v]


eigh_subset = _subset_of(
    eigh, _dense, lambda da, v: p.matrix_product(p.hermitian_from_lower(da), v), (2, 5, 5)
)
"""The eigenvalues of `eigh` that are `kept`, and perhaps their vectors, with signs of their own."""

eigh_tridiagonal_subset = _subset_of(eigh_tridiagonal, _tridiagonal, tridiagonal_product, (2, 5, 2))
"""The same for `eigh_tridiagonal`."""
