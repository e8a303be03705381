"""Eigenvalues and eigenvectors."""

from collections.abc import Sequence

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive
from funcarr.core.types import ArrayType, NDArray
from funcarr.primitives import rules
from funcarr.primitives.decompositions import calls, routines, shared
from funcarr.primitives.decompositions.resolvent import eigenpair_tangents
from funcarr.primitives.decompositions.shared import column_sums, scale_columns
from funcarr.primitives.library import for_each_matrix, library, require_matrices, type_of

__all__ = ["eig", "eigh", "eigh_tridiagonal"]


def _perturbed(w: Array, v: Array, left: Array, moved: Array, vectors: bool) -> list[Array]:
    """The tangents of `w` and `v`, from `moved = da @ v` and the transposed inverse of `v`.

    Each column depends only on its own gaps, so a simple eigenvector has a slope whatever the rest.
    """
    dw = p.cast(column_sums(left * moved), w.dtype)
    if not vectors:
        return [dw]
    mixing = p.matrix_product(p.swap_last(left), moved) * p.cast(shared.inverse_gaps(w), v.dtype)
    return [dw, p.matrix_product(v, mixing)]


def _eigh_types(a: ArrayType, vectors: bool) -> tuple[ArrayType, ...]:
    require_matrices("eigh", a)
    return (shared.values_type(a), a)[: 1 + vectors]


def _eigh(a: NDArray, vectors: bool) -> Sequence[NDArray]:
    if shared.works_in_single(a):
        return routines.iterate(calls.syevd, a, vectors=vectors)
    return np.linalg.eigh(a) if vectors else [np.linalg.eigvalsh(a)]


@shared.of_one_operand
def _eigh_jvp(a: Array, da: Array, vectors: bool) -> shared.WithTangents:
    w, v = eigh(a, vectors=True)
    da = p.hermitian_from_lower(da)
    if not vectors:
        return [w], [shared.value_tangents(v, p.matrix_product(da, v))]
    sharp = shared.sharpened(w, p.hermitian_from_lower(a), shared.conjugated(v), v)
    return [w, v], eigenpair_tangents(a, da, sharp, v)


eigh: Primitive[list[Array]] = library(
    "eigh",
    _eigh_types,
    shared.nan_on_failure(_eigh),
    joint_jvp=_eigh_jvp,
    expand=lambda a, vectors: routines.converged(
        routines.syevd, a, _eigh_types(a.type, vectors), vectors=vectors
    ),
    multiple_results=True,
    samples=shared.general_samples([(3, 3), (2, 5, 5)], vectors=[False, True]),
)
"""Ascending eigenvalues, and perhaps eigenvectors, from a Hermitian matrix's lower triangle.

The tangent of a complex eigenvector is orthogonal to it: its arbitrary phase is held still.
"""


def _tridiagonal_types(bands: ArrayType, vectors: bool) -> tuple[ArrayType, ...]:
    require_matrices("eigh_tridiagonal", bands, square=False)
    fits = bands.shape[-1] == 2 and bands.dtype.kind == "f"
    rules.require(fits, "eigh_tridiagonal", "two real columns", bands)
    return _eigh_types(shared.matrix_type(bands, bands.shape[-2], bands.shape[-2]), vectors)


def _tridiagonal(bands: NDArray, vectors: bool) -> list[NDArray]:
    from scipy import linalg  # slow to import

    def decompose(matrix: NDArray) -> Sequence[NDArray]:
        found = linalg.eigh_tridiagonal(matrix[:, 0], matrix[:-1, 1], eigvals_only=not vectors)
        return found if vectors else [found]

    return for_each_matrix(decompose, [bands], _tridiagonal_types(type_of(bands), vectors))


def tridiagonal_product(bands: Array, v: Array) -> Array:
    """The matrix that `eigh_tridiagonal` reads from these bands, times `v`."""
    diagonal, beside = (
        p.reshape_to(shared.columns_of(bands, k, k + 1), v.shape[:-1]) for k in (0, 1)
    )
    above, below = (
        p.previous(shared.scale_rows(v, beside), 0, v.ndim - 2, False),
        shared.scale_rows(p.previous(v, 0, v.ndim - 2, True), beside),
    )
    return p.accumulate(shared.scale_rows(v, diagonal), p.accumulate(above, below))


@shared.of_one_operand
def _tridiagonal_jvp(a: Array, da: Array, vectors: bool) -> shared.WithTangents:
    w, v = eigh_tridiagonal(a, vectors=True)
    in_single = vectors and a.dtype.char == "f"
    sharp = shared.rayleigh_quotients(w, a, v, v, times=tridiagonal_product) if in_single else w
    return [w, v][: 1 + vectors], _perturbed(sharp, v, v, tridiagonal_product(da, v), vectors)


eigh_tridiagonal: Primitive[list[Array]] = library(
    "eigh_tridiagonal",
    _tridiagonal_types,
    shared.nan_on_failure(_tridiagonal),
    joint_jvp=_tridiagonal_jvp,
    multiple_results=True,
    samples=shared.general_samples([(4, 2), (2, 5, 2)], vectors=[False, True]),
)
"""`eigh` from two columns: the diagonal, and the band beside it with one unused element after."""


def _eig_types(a: ArrayType, vectors: bool) -> tuple[ArrayType, ...]:
    require_matrices("eig", a)
    v = ArrayType(a.shape, shared.complex_dtype(a.dtype))
    return (v.with_shape(a.shape[:-1]), v)[: 1 + vectors]


def _eig_in_single(a: NDArray, vectors: bool) -> list[NDArray]:
    # Where `geev` has to scale a matrix itself, some versions do not scale the eigenvalues back.
    exponent = np.frexp(np.maximum(abs(a.real), abs(a.imag)).max((-2, -1)))[1][..., None]
    scale = np.ldexp(np.float32(1), exponent - exponent.clip(-30, 30))
    w, *rest = routines.iterate(calls.geev, a / scale[..., None], left=False, right=vectors)
    if a.dtype.kind == "c":
        return [w * scale, *rest]
    imag, *packed = rest
    return [(w + 1j * imag) * scale, *(_unpacked(v, imag[..., None, :]) for v in packed)]


def _unpacked(v: NDArray, imag: NDArray) -> NDArray:
    """For a conjugate pair, LAPACK gives the real and the imaginary part of the first's vector."""
    real = np.where(imag < 0, np.roll(v, 1, -1), v)
    return np.asarray(real + 1j * np.where(imag > 0, np.roll(v, -1, -1), v * np.sign(imag)))


def _eig(a: NDArray, vectors: bool) -> list[NDArray]:
    if shared.works_in_single(a):
        return _eig_in_single(a, vectors)
    results = np.linalg.eig(a) if vectors else [np.linalg.eigvals(a)]
    return [x.astype(shared.complex_dtype(a.dtype), copy=False) for x in results]


def _has_slope(a: Array, w: Array, sharp: Array, left: Array) -> Array:
    """A defective eigenvalue has none, and shows as a left eigenvector that is all rounding.

    A single-precision routine splits it too far for that. It then shows as a long left eigenvector,
    and an error that is not small beside the split.
    """
    sound: Array = column_sums(abs(left)) < shared.epsilon(w) ** -0.75
    if not shared.works_in_single(a):
        return sound
    n, rows = w.shape[-1], (a.ndim - 2,)
    gaps = abs(shared.per_row(w, n) - shared.per_column(w, n))
    is_near = ~p.on_diagonal(gaps) & (gaps <= shared.per_column(16 * abs(sharp - w), n))
    is_long = p.reduce_max(abs(left), axes=rows) > shared.epsilon(w) ** -0.25
    return p.gate(~(is_long & p.reduce_sum(is_near, axes=rows)), sound)


def _normalized(v: Array, dv: Array) -> Array:
    """The tangent of vectors that keep length 1 and a real largest element, as LAPACK's do."""
    real = p.swap_last(p.real(v))
    anchor = p.swap_last(p.gate(abs(real) == shared.largest(real), real))
    growth = p.real(column_sums(p.conjugate(v) * dv))
    turn = column_sums(anchor * p.imag(dv)) / column_sums(anchor * p.real(v))
    return dv - scale_columns(v, p.make_complex(growth, turn))


@shared.of_one_operand
def _eig_jvp(a: Array, da: Array, vectors: bool) -> shared.WithTangents:
    w, v = eig(a, vectors=True)
    left = p.swap_last(p.inverse_or_nan(v))
    sharp = shared.sharpened(w, a, left, v, dual=True)
    sound = _has_slope(a, w, sharp, left)
    moved = p.matrix_product(p.cast(da, v.dtype), v)
    dw, *dv = _perturbed(sharp, v, left, moved, vectors)
    in_sound_column = shared.per_column(sound, v.shape[-2])
    dv = [shared.nan_unless(in_sound_column, _normalized(v, x)) for x in dv]
    return [w, v][: 1 + vectors], [shared.nan_unless(sound, dw), *dv]


eig = library(
    "eig",
    _eig_types,
    shared.nan_on_failure(_eig),
    joint_jvp=_eig_jvp,
    multiple_results=True,
    samples=shared.general_samples([(3, 3), (2, 4, 4)], "dD", vectors=[False, True]),
)
"""The eigenvalues of any square matrix, and perhaps its right eigenvectors. Both are complex."""
