"""Orthogonal and spectral decompositions."""

from typing import Any

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import INT64
from funcarr.eager.plans import planned
from funcarr.lax.matrices import (
    as_inexact,
    as_matrices,
    hermitian_part,
    quiet,
    require_option,
    with_batch,
)
from funcarr.lax.promotion import common_shape
from funcarr.numpy import linalg
from funcarr.primitives.decompositions import shared
from funcarr.scipy.linalg.operands import finite_if, in_scipy, is_one_matrix

__all__ = [
    "eigh", "eigh_tridiagonal", "hessenberg", "polar", "qr", "qr_multiply", "rsf2csf", "schur",
    "svd",
]  # fmt: skip


@planned(1)
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = False,
    lapack_driver: str = "gesdd",
) -> Any:
    """`funcarr.numpy.linalg.svd`. The one `lapack_driver` is "gesdd"."""
    require_option("lapack_driver", lapack_driver, ["gesdd"])
    return linalg.svd(finite_if(check_finite, a), full_matrices, compute_uv)


def qr(
    a: ArrayLike,
    overwrite_a: bool = False,
    lwork: None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = False,
) -> tuple[Array, ...]:
    """`(q, r)` in the `mode` "full" or "economic", or `(r,)` in the mode "r".

    With `pivoting`, the order of the columns that were decomposed follows.
    """
    require_option("mode", mode, ["full", "economic", "r"])
    require_option("lwork", lwork, [None, -1])
    a = as_matrices("qr", finite_if(check_finite, a), square=False)
    is_scipys = pivoting and is_one_matrix(a) and not shared.is_large(a)
    return (_qr_by_scipy if is_scipys else _qr)(a, mode=mode, pivoting=bool(pivoting))


def _factors(a: Array, mode: str, pivoting: bool) -> list[Array]:
    if not pivoting:
        return [p.qr_triangle(a)] if mode == "r" else list(p.qr(a, full=mode == "full"))
    if shared.is_large(a):
        return p.pivoted_qr(a, mode=mode)
    order = p.column_pivots(a)  # native code factors a small matrix again in less than a call
    ordered = p.swap_last(p.take_rows(p.swap_last(a), p.cast(order, INT64)))
    return [*_factors(ordered, mode, pivoting=False), order]


@planned(1)
def _qr(a: Array, mode: str, pivoting: bool) -> tuple[Array, ...]:
    if mode != "r":
        return tuple(_factors(a, mode, pivoting))
    r, *order = _factors(a, mode, pivoting)
    below = p.zeros(shared.matrix_type(a.type, a.shape[-2] - r.shape[-2], a.shape[-1]))
    return p.concatenate([r, below], a.ndim - 2), *order


# SciPy finds the pivots and the factors at once.
_qr_by_scipy = planned(1, in_scipy("qr", check_finite=False))(_qr)


@planned(2)
def qr_multiply(
    a: ArrayLike,
    c: ArrayLike,
    mode: str = "right",
    pivoting: bool = False,
    conjugate: bool = False,
    overwrite_a: bool = False,
    overwrite_c: bool = False,
) -> tuple[Array, ...]:
    """The economic `qr`, with `c @ q` in place of `q`, or `q @ c` in the `mode` "left"."""
    require_option("mode", mode, ["left", "right"])
    a, c = as_inexact(a, c)
    if a.ndim == 2 and c.ndim in (1, 2) and shared.is_large(a):
        return _by_reflections(a, c, mode == "right", bool(pivoting), bool(conjugate))
    q, *rest = qr(a, mode="economic", pivoting=pivoting)
    q = shared.conjugated(q) if conjugate else q
    return q @ c if mode == "left" else c @ q, *rest


def _by_reflections(
    a: Array, c: Array, right: bool, pivoting: bool, conjugate: bool
) -> tuple[Array, ...]:
    """Transposes and conjugates make each case a product with `q` or its adjoint on the left."""
    flip = shared.conjugated if conjugate != right else lambda x: x
    columns = c[:, None] if c.ndim == 1 else c.T if right else c
    if len(columns) != (len(a) if right else min(a.shape)):
        raise error(ValueError, f"qr_multiply cannot multiply {c.type} by the `q` of {a.type}")
    y, *rest = p.qr_product(a, flip(columns), adjoint=right, pivoting=pivoting)
    return flip(y[:, 0] if c.ndim == 1 else y.T if right else y), *rest


def _alone_or_pair(results: list[Array]) -> Array | tuple[Array, ...]:
    return tuple(results) if results[1:] else results[0]


def _index_range(bounds: Any, count: int) -> range:
    """The bounds are inclusive."""
    if bounds is None:
        return range(count)
    first, last = bounds
    if not 0 <= first <= last < count:
        raise error(ValueError, f"the indices {bounds} do not select among {count} eigenvalues")
    return range(first, last + 1)


@planned(2)
def eigh(
    a: ArrayLike,
    b: ArrayLike | None = None,
    lower: bool | None = None,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    turbo: bool = True,
    eigvals: tuple[int, int] | None = None,
    type: int = 1,
    check_finite: bool = False,
    *,
    subset_by_index: tuple[int, int] | None = None,
) -> Any:
    """Ascending eigenvalues and their eigenvectors, with the slopes of `numpy.linalg.eigh`.

    Args:
        b: A positive definite matrix, for the generalised problem.
        lower: Which triangle to read. By default each matrix is averaged with its adjoint.
        turbo: Changes nothing.
        eigvals: Another name for `subset_by_index`.
        type: 1 for `a @ v = w * b @ v`, 2 for `a @ b @ v = w * v`, 3 for `b @ a @ v = w * v`.
        subset_by_index: The first and the last eigenvalue to keep.
    """
    require_option("type", type, [1, 2, 3])

    def completed(x: Array) -> Array:
        x = as_matrices("eigh", finite_if(check_finite, x))
        if lower is None:
            return hermitian_part(x)
        return p.hermitian_from_lower(x if lower else p.adjoint(x))

    a, *metric = map(completed, as_inexact(a) if b is None else as_inexact(a, b))
    vectors, kept = not eigvals_only, _index_range(subset_by_index or eigvals, a.shape[-1])
    if not metric:
        return _alone_or_pair(p.some_eigenpairs(a, vectors, kept))
    return _alone_or_pair(_generalized(a, p.cholesky(metric[0], **quiet()), type, vectors, kept))


def _generalized(a: Array, factor: Array, type: int, vectors: bool, kept: range) -> list[Array]:
    upper = p.adjoint(factor)

    def divide(triangle: Array, x: Array) -> Array:
        options = {"transpose": False, "lower": triangle is factor, "unit_diagonal": False}
        return p.triangular_solve(with_batch(triangle, x.shape[:-2]), x, **options)

    a = with_batch(a, common_shape(a.shape[:-2], factor.shape[:-2]))
    reduced = divide(factor, p.adjoint(divide(factor, a))) if type == 1 else upper @ a @ factor
    w, *v = p.some_eigenpairs(hermitian_part(reduced), vectors, kept)
    return [w, *(factor @ x if type == 3 else divide(upper, x) for x in v)]


@planned(2)
def eigh_tridiagonal(
    d: ArrayLike,
    e: ArrayLike,
    eigvals_only: bool = False,
    select: str = "a",
    select_range: tuple[float, float] | None = None,
    check_finite: bool = False,
) -> Any:
    """`eigh` of the real matrix with the diagonal `d` and the band `e` on both sides of it.

    `select` is "a" for all eigenvalues, "i" for those from one index of `select_range` to the
    other, or "v" for those in `(low, high]`, which is not available under `jit`.
    """
    require_option("select", select, ["a"] if select_range is None else ["i", "v"])
    d, e = as_inexact(finite_if(check_finite, d), finite_if(check_finite, e))
    if not d.ndim or e.shape != (*d.shape[:-1], d.shape[-1] - 1):
        raise error(ValueError, f"the band {e.type} must be one shorter than the diagonal {d.type}")
    e = p.concatenate([e, p.zeros(d.type.with_shape((*d.shape[:-1], 1)))], d.ndim - 1)
    bands = p.concatenate([p.reshape_to(x, (*d.shape, 1)) for x in (d, e)], d.ndim)
    if select != "v":
        kept = _index_range(select_range, d.shape[-1])
        return _alone_or_pair(p.some_tridiagonal_eigenpairs(bands, not eigvals_only, kept))
    results = p.eigh_tridiagonal(bands, vectors=not eigvals_only)
    values = results[0].concrete("`eigh_tridiagonal` with select='v'")
    first, stop = np.searchsorted(values, np.asarray(select_range), side="right").tolist()
    return _alone_or_pair([p.take_range(x, x.ndim - 1, range(first, stop)) for x in results])


@planned(1)
def schur(a: ArrayLike, output: str = "real") -> tuple[Array, Array]:
    """A triangular `t` and a unitary `z` with `a = z @ t @ adjoint(z)`. It has no derivative.

    For a real matrix `t` has blocks of two on its diagonal, unless `output` is "complex".
    """
    require_option("output", output, ["real", "complex", "r", "c"])
    a = as_matrices("schur", a)
    t, z = p.schur(p.cast(a, shared.complex_dtype(a.dtype)) if output[0] == "c" else a)
    return t, z


@planned(2)
def rsf2csf(T: ArrayLike, Z: ArrayLike, check_finite: bool = False) -> tuple[Array, Array]:
    """The complex Schur form and its basis, from the real ones."""
    t, z = (as_matrices("rsf2csf", finite_if(check_finite, x)) for x in as_inexact(T, Z))
    if t.shape[-1] != z.shape[-1]:
        raise error(ValueError, f"the form {t.type} and the basis {z.type} differ in size")
    t, z = (p.cast(x, shared.complex_dtype(x.dtype)) for x in (t, z))
    t, z = (with_batch(x, common_shape(t.shape[:-2], z.shape[:-2])) for x in (t, z))
    if t.shape[-1] < 2:
        return t, z
    turns = _triangularising(t)
    t = p.adjoint(_turned(p.adjoint(_turned(t, *turns)), *turns))
    return p.triangle(t, lower=False), _turned(z, *turns)


def _triangularising(t: Array) -> tuple[Array, Array, Array]:
    """For each place on the subdiagonal: whether a block of two is there, and its rotation."""
    diagonal, above, below = (t.diagonal(k, -2, -1) for k in (0, 1, -1))
    first, second = diagonal[..., :-1], diagonal[..., 1:]
    is_block = abs(below) > shared.epsilon(t) * (abs(first) + abs(second))
    half = (first - second) / 2
    scale = p.stop_gradient(abs(half) + fnp.sqrt(abs(above)) * fnp.sqrt(abs(below)))
    half, above, below = (x / (scale + (scale == 0)) for x in (half, above, below))
    shift = half + 1j * fnp.sqrt(-half * half - above * below)  # an eigenvalue less `second`
    size = fnp.hypot(abs(shift), abs(below))
    return is_block, shift / size, below / size


def _turned(a: Array, is_block: Array, cos: Array, sin: Array) -> Array:
    """Each block's pair of columns, rotated. No two blocks share a column."""
    is_block, cos, sin = (x[..., None, :] for x in (is_block, cos, sin))
    left, right = a[..., :-1], a[..., 1:]
    firsts = fnp.where(is_block, left * cos + right * sin.conj(), left)
    a = fnp.concatenate([firsts, a[..., -1:]], -1)
    seconds = fnp.where(is_block, right * cos.conj() - left * sin, a[..., 1:])
    return fnp.concatenate([a[..., :1], seconds], -1)


@planned(1)
def hessenberg(
    a: ArrayLike, calc_q: bool = False, overwrite_a: bool = False, check_finite: bool = False
) -> Any:
    """`h`, zero below its subdiagonal, with `a = q @ h @ adjoint(q)`. It has no derivative."""
    h, q = p.hessenberg(as_matrices("hessenberg", finite_if(check_finite, a)))
    return (h, q) if calc_q else h


@planned(1)
def polar(a: ArrayLike, side: str = "right", *, method: str = "svd") -> tuple[Array, Array]:
    """A unitary `u` and a semidefinite `p` with `a = u @ p`, or `a = p @ u` for the "left" `side`.

    Derivatives hold at full rank, also where singular values repeat. The one `method` is "svd".
    """
    require_option("side", side, ["left", "right"])
    require_option("method", method, ["svd"])
    a = as_matrices("polar", a, square=False)
    is_wide = a.shape[-2] < a.shape[-1]
    u = p.adjoint(p.polar_factor(p.adjoint(a))) if is_wide else p.polar_factor(a)
    factors = (p.adjoint(u), a) if side == "right" else (a, p.adjoint(u))
    return u, hermitian_part(p.matrix_product(*factors))
