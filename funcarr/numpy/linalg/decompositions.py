"""Decompositions into triangular, orthogonal and diagonal factors.

A matrix that holds NaN or infinity has NaN for its eigenvalues, singular values and their vectors.
"""

from typing import Any, NamedTuple

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.eager.plans import planned
from funcarr.lax.matrices import as_matrices, hermitian_part, quiet, require_option

__all__ = ["cholesky", "eig", "eigh", "eigvals", "eigvalsh", "qr", "svd", "svdvals"]


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


@planned(1)
def cholesky(a: ArrayLike, *, upper: bool = False, symmetrize_input: bool = True) -> Array:
    """The lower or `upper` triangular factor. An indefinite matrix raises `LinAlgError`.

    `a` is averaged with its adjoint, which makes gradients symmetric. Without `symmetrize_input`,
    only the factor's triangle is read.

    >>> cholesky([[4, 2], [2, 10]]).tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    a = as_matrices("cholesky", a)
    if symmetrize_input:
        a = hermitian_part(a)
    return p.swap_last(p.cholesky(p.swap_last(a), **quiet())) if upper else p.cholesky(a, **quiet())


@planned(1)
def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """Orthonormal columns `Q` and an upper triangle `R`, whose product is `a`.

    `mode` is "reduced", "complete" (or "full") for a square `Q`, or "r" for `R` alone.
    """
    require_option("mode", mode, ["reduced", "complete", "full", "r"])
    a = as_matrices("qr", a, square=False)
    return p.qr_triangle(a) if mode == "r" else QRResult(*p.qr(a, full=mode != "reduced"))


def _in_lower_triangle(name: str, a: ArrayLike, uplo: str | None, symmetrize: bool | None) -> Array:
    require_option("UPLO", uplo, [None, "L", "U", "l", "u"])
    a = as_matrices(name, a)
    if symmetrize or (symmetrize is None and uplo is None):
        return hermitian_part(a)
    return p.adjoint(a) if uplo in ("U", "u") else a


@planned(1)
def eigh(a: ArrayLike, UPLO: str | None = None, symmetrize_input: bool | None = None) -> EighResult:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors as columns.

    `a` is averaged with its adjoint, unless `UPLO` ("L" or "U") names the triangle to read;
    `symmetrize_input` decides either way.

    Where eigenvalues repeat to within rounding, their eigenvectors have the slope NaN and the
    others keep theirs. Derivatives hold still the arbitrary phase of a complex eigenvector.

    >>> eigh([[2, 1], [1, 2]]).eigenvalues
    Array([1., 3.], dtype=float64)
    """
    return EighResult(*p.eigh(_in_lower_triangle("eigh", a, UPLO, symmetrize_input), vectors=True))


@planned(1)
def eigvalsh(
    a: ArrayLike, UPLO: str | None = None, *, symmetrize_input: bool | None = None
) -> Array:
    """The eigenvalues of `eigh`."""
    w: Array = p.eigh(_in_lower_triangle("eigvalsh", a, UPLO, symmetrize_input), vectors=False)[0]
    return w


@planned(1)
def eig(a: ArrayLike) -> EigResult:
    """The eigenvalues and right eigenvectors of any square matrix. Both are always complex."""
    return EigResult(*p.eig(as_matrices("eig", a), vectors=True))


@planned(1)
def eigvals(a: ArrayLike) -> Array:
    """The eigenvalues of `eig`."""
    w: Array = p.eig(as_matrices("eigvals", a), vectors=False)[0]
    return w


@planned(1)
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    subset_by_index: tuple[int, int] | None = None,
) -> Any:
    """`U`, descending `S` and `Vh` with `a = U * S @ Vh`, or `S` alone without `compute_uv`.

    Vectors have slopes as those of `eigh` do.

    Args:
        full_matrices: Whether `U` and `Vh` are square.
        hermitian: Whether to average `a` with its adjoint first.
        subset_by_index: The start and stop of the singular values to keep.

    >>> import funcarr.numpy as np
    >>> np.linalg.svd(np.array([[0.0, 2.0], [-3.0, 0.0]]), compute_uv=False)
    Array([3., 2.], dtype=float64)
    """
    a = as_matrices("svd", a, square=hermitian)
    a = hermitian_part(a) if hermitian else a
    count = min(a.shape[-2:])
    kept = range(*subset_by_index or (count,))
    if kept != range(count) and not 0 <= kept.start < kept.stop <= count:
        raise error(ValueError, f"subset_by_index must lie within (0, {count}): {subset_by_index}")
    if not compute_uv:
        return p.take_range(p.singular_values(a), a.ndim - 2, kept)
    if kept == range(count):
        return SVDResult(*p.svd(a, full=bool(full_matrices)))
    if full_matrices:
        raise error(ValueError, "subset_by_index needs full_matrices=False")
    axes = (a.ndim - 1, a.ndim - 2, a.ndim - 2)
    return SVDResult(*(p.take_range(x, axis, kept) for x, axis in zip(p.svd(a, full=False), axes)))


@planned(1)
def svdvals(x: ArrayLike, /) -> Array:
    """The singular values, from the largest down."""
    return p.singular_values(as_matrices("svdvals", x, square=False))
