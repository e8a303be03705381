"""`eigsh`: ARPACK's eigenpairs, with derivatives from the equation."""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, from_numpy
from funcarr.core.errors import error
from funcarr.core.types import ArrayType, NDArray, real_dtype
from funcarr.lax.matrices import as_inexact, quiet
from funcarr.numpy.arguments import check_option
from funcarr.primitives.decompositions.shared import nan_unless, rounding
from funcarr.scipy.sparse.construction import eye_array
from funcarr.scipy.sparse.direct import as_square, factorised
from funcarr.sparse.algebra import added
from funcarr.sparse.arrays import csr_array
from funcarr.sparse.parsing import MatrixLike
from funcarr.transforms.callbacks import pure_callback
from funcarr.transforms.custom import custom_jvp
from funcarr.transforms.shapes import ShapeDtypeStruct
from funcarr.transforms.vmap import vmap

__all__ = ["eigsh"]

Pair = tuple[Array, Array]


class _Problem(NamedTuple):
    """`a v = w m v`, and where ARPACK starts and looks."""

    a: csr_array
    m: csr_array | None
    start: Array
    sigma: Array | None


def _generic(type: ArrayType) -> Array:
    """A fixed vector to which no eigenvector is orthogonal, but for a fluke."""
    return from_numpy(np.random.default_rng(0).uniform(0.5, 1.5, type.shape), type.dtype)


@functools.lru_cache(64)  # so that programs which hold it recur
class _Arpack:
    def __init__(
        self, k: int, which: str, ncv: int | None, maxiter: int | None, tol: float, is_quiet: bool
    ) -> None:
        self.is_quiet = is_quiet
        self.k, self.options = k, {"which": which, "ncv": ncv, "maxiter": maxiter, "tol": tol}

    def _nans(self, start: NDArray) -> tuple[NDArray, NDArray]:
        values = np.full(self.k, np.nan, real_dtype(start.dtype))
        return values, np.full((len(start), self.k), np.nan, start.dtype)

    def __call__(self, problem: _Problem) -> tuple[NDArray, NDArray]:
        from scipy.sparse import linalg

        a, m = (None if x is None else x.to_scipy() for x in problem[:2])
        start, real = np.asarray(problem.start), real_dtype(problem.start.dtype)
        given = [x.data for x in (a, m) if x is not None] + [start]
        if not all(np.isfinite(x).all() for x in given):
            return self._nans(start)
        sigma = None if problem.sigma is None else float(problem.sigma)
        try:
            w, v = linalg.eigsh(a, self.k, m, sigma, v0=start, **self.options)
        except RuntimeError as failure:
            if "singular" not in str(failure):
                raise
            if self.is_quiet:
                return self._nans(start)
            culprit = "`M`" if sigma is None else "`A - sigma * M`, so move `sigma` a little"
            raise error(np.linalg.LinAlgError, f"Singular matrix: {culprit}") from None
        w, v = np.sort(w), v[:, np.argsort(w)]
        if start.dtype.kind == "c":  # the general solver stands in, which does not orthogonalise
            gram = v.conj().T @ (v if m is None else m @ v)
            v = v @ np.linalg.inv(np.linalg.cholesky(gram, upper=True))
        overlaps = np.asarray(_generic(ArrayType(start.shape, real))) @ v
        return w.astype(real), (v / np.where(overlaps, np.sign(overlaps), 1)).astype(start.dtype)


def _eigenpairs(arpack: _Arpack, problem: _Problem) -> Pair:
    size, dtype = len(problem.start), problem.start.dtype
    values = ShapeDtypeStruct((arpack.k,), real_dtype(dtype))
    pair: Pair = pure_callback(arpack, (values, ShapeDtypeStruct((size, arpack.k), dtype)), problem)
    return pair


eigenpairs = custom_jvp(_eigenpairs, nondiff_argnums=(0,))


def _particular(a: csr_array, m: csr_array, w: Array, v: Array, force: Array) -> Array:
    """A `z` with `(a - w m) z = force`, or NaN if `w` repeats.

    The matrix is singular along `v`. Nelson's method holds the largest element of `v` at rest,
    which leaves a regular system with the same pattern.
    """
    shifted = csr_array.of(added(a, m * -w))
    pivot, size = fnp.argmax(abs(v)), fnp.max(abs(p.stop_gradient(a.data)), initial=0)
    size = fnp.where(size > 0, size, 1)
    in_row, in_column = (
        fnp.asarray(k) == pivot for k in (shifted.pattern.rows, shifted.pattern.indices)
    )
    data = fnp.where(in_row | in_column, size * (in_row & in_column), shifted.data)
    solve = factorised(shifted.with_data(data), raises=False)
    # ARPACK may not have returned the twin of `w`, so two steps of inverse iteration look for it.
    probe = size * solve(_generic(v.type))
    growth = fnp.max(abs(size * solve(probe))) / fnp.max(abs(probe))
    z = solve(fnp.where(fnp.arange(len(v)) == pivot, 0, force))
    return nan_unless(growth * rounding(v) < 1, z)


@eigenpairs.defjvp
def _eigenpairs_jvp(
    arpack: _Arpack, problems: Sequence[_Problem], tangents: Sequence[_Problem]
) -> tuple[Pair, Pair]:
    (a, m, start, _), (da, dm, _, _) = problems[0], tangents[0]
    w, v = eigenpairs(arpack, problems[0])
    mass = csr_array.of(eye_array(len(v), dtype=v.dtype)) if m is None else m
    weighted, moved = mass.times(v), da.times(v)
    if dm is not None:
        moved = moved - dm.times(v) * w
    dw = fnp.real(fnp.sum(v.conj() * moved, 0))
    z = vmap(functools.partial(_particular, a, mass), (0, 1, 1), 1)(w, v, weighted * dw - moved)
    along = fnp.sum(weighted.conj() * z, 0)
    if dm is not None:
        along = along + fnp.real(fnp.sum(v.conj() * dm.times(v), 0)) / 2
    dv = z - v * along
    if v.dtype.kind == "c":  # the phase turns, so that the overlap stays real
        generic = _generic(start.type)[:, None]
        dv = dv - 1j * v * (fnp.sum(generic * dv, 0).imag / fnp.sum(generic * v, 0).real)
    return (w, v), (dw, dv)


def _hermitian(matrix: csr_array, data: Array) -> csr_array:
    half = matrix.with_data(data) * 0.5
    return csr_array.of(added(half, half.T.conj()))


def eigsh(
    A: MatrixLike, k: int = 6, M: MatrixLike | None = None, sigma: ArrayLike | None = None,
    which: str = "LM", v0: ArrayLike | None = None, ncv: int | None = None,
    maxiter: int | None = None, tol: float = 0, return_eigenvectors: bool = True,
) -> Array | Pair:  # fmt: skip
    """A few eigenvalues of a Hermitian matrix, in rising order, and eigenvectors as columns.

    Like `eigh`, it averages a matrix with its adjoint. The slopes of the values cost one product.
    Those of each vector cost a sparse factorisation, and are NaN if its value repeats.

    Args:
        A: A square sparse array of funcarr's or SciPy's.
        k: How many. It must be less than the size, and for a complex matrix less by two.
        M: A positive definite matrix, for `A @ v = w * M @ v`.
        sigma: With the default `which`, find the values nearest to this, by factorising
            `A - sigma * M`. That is much the quickest way to the lowest ones of a PDE.
        which: The largest ("LM") or smallest ("SM") in size, the highest ("LA"), the lowest
            ("SA"), or half from each end ("BE").
        v0: Where ARPACK starts. The default is fixed, so results repeat.
        ncv: How many Lanczos vectors it keeps.
        maxiter: The most restarts.
        tol: The relative accuracy of the values, or 0 for all that the dtype has.
        return_eigenvectors: Whether to give `(values, vectors)`, or the values alone.

    Raises:
        RuntimeError: SciPy's `ArpackNoConvergence`, if it does not converge.
        LinAlgError: If `sigma` is exactly an eigenvalue.

    >>> from funcarr.scipy.sparse import diags_array
    >>> eigsh(diags_array([4.0, 1.0, 3.0, 2.0]), 2, which="SA")[0].round(6)
    Array([1., 2.], dtype=float64)
    """
    check_option("which", which, ("LM", "SM", "LA", "SA", "BE"))
    matrices = [as_square("eigsh", x) for x in ((A,) if M is None else (A, M))]
    a, *m = map(_hermitian, matrices, as_inexact(*(x.values() for x in matrices)))
    size, k = a.shape[0], operator.index(k)
    if not 0 < k <= (most := size - 1 - (a.dtype.kind == "c")):
        raise error(ValueError, f"`k` must be from 1 to {most}, not {k}. `eigh` gives all {size}")
    start = _generic(ArrayType((size,), a.dtype)) if v0 is None else fnp.asarray(v0, a.dtype)
    if start.shape != (size,) or matrices[-1].shape != a.shape or a.dtype.itemsize == 2:
        need = f"`M` and `v0` of size {size}, in single or double precision"
        raise error(ValueError, f"`eigsh` needs {need}")
    shift = None if sigma is None else fnp.asarray(sigma, real_dtype(a.dtype)).reshape(())
    problem = _Problem(a, m[0] if m else None, start, shift)
    w, v = eigenpairs(_Arpack(k, which, ncv, maxiter, tol, bool(quiet())), problem)
    return (w, v) if return_eigenvectors else w
