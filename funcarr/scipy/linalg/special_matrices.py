"""Matrices with a pattern. Those made from vectors take stacks of them too."""

import math
from typing import Any

import numpy as np

from funcarr import numpy as xp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, from_numpy
from funcarr.core.errors import error
from funcarr.core.types import ArrayType
from funcarr.lax.matrices import require_option, with_batch
from funcarr.lax.promotion import common_shape, promote
from funcarr.primitives.decompositions.shared import conjugated

__all__ = [
    "block_diag", "circulant", "companion", "convolution_matrix", "dft", "fiedler",
    "fiedler_companion", "hadamard", "hankel", "helmert", "hilbert", "invhilbert", "invpascal",
    "leslie", "pascal", "toeplitz",
]  # fmt: skip


def _positions(rows: int, columns: int) -> tuple[Array, Array]:
    return p.axis_iota((rows, columns), 0), p.axis_iota((rows, columns), 1)


def _vectors(*values: ArrayLike) -> list[Array]:
    """Stacks of vectors, with one dtype and one batch."""
    arrays = [p.reshape_to(x, x.shape or (1,)) for x in promote(*values)]
    batch = common_shape(*(x.shape[:-1] for x in arrays))
    return [p.broadcast_to(x, (*batch, x.shape[-1])) for x in arrays]


def _laid_out(pieces: list[Array], positions: Array) -> Array:
    """For each joined vector, the matrix of its elements at these positions."""
    joined = p.move_axis(p.concatenate(pieces, pieces[0].ndim - 1), -1, 0)
    return p.permute(p.gather(joined, positions, batch=0), (*range(2, joined.ndim + 1), 0, 1))


def _zeros_beside(x: Array, count: int) -> Array:
    return p.zeros(x.type.with_shape((*x.shape[:-1], count)))


def block_diag(*arrs: ArrayLike) -> Array:
    """A matrix with these blocks along its diagonal. A vector counts as one row.

    >>> block_diag([[1, 2]], 3).tolist()
    [[1, 2, 0], [0, 0, 3]]
    """
    blocks = [p.reshape_to(x, (1,) * (2 - x.ndim) + x.shape) for x in promote(*arrs or ([],))]
    batch = common_shape(*(x.shape[:-2] for x in blocks))
    windows, rows, columns = [], 0, 0
    for m, n in (x.shape[-2:] for x in blocks):
        windows.append((*map(range, batch), range(rows, rows + m), range(columns, columns + n)))
        rows, columns = rows + m, columns + n
    blocks = [with_batch(x, batch) for x in blocks]
    return p.assemble(*blocks, shape=(*batch, rows, columns), windows=tuple(windows), add=False)


def toeplitz(c: ArrayLike, r: ArrayLike = None) -> Array:
    """Constant diagonals, from the first column and row. By default the row is `conj(c)`.

    >>> toeplitz([1, 2], [1, 3, 4]).tolist()
    [[1, 3, 4], [2, 1, 3]]
    """
    c, *row = _vectors(c) if r is None else _vectors(c, r)
    r = row[0] if row else conjugated(c)
    i, j = _positions(c.shape[-1], r.shape[-1])
    return _laid_out([c, r], p.select(i >= j, i - j, j - i + c.shape[-1]))


def hankel(c: ArrayLike, r: ArrayLike = None) -> Array:
    """Constant antidiagonals, from the first column and the last row, which by default is 0."""
    c, *row = _vectors(c) if r is None else _vectors(c, r)
    r = row[0] if row else p.zeros(c.type)
    i, j = _positions(c.shape[-1], r.shape[-1])
    return _laid_out([c, r[..., 1:]], i + j)


def circulant(c: ArrayLike) -> Array:
    """The matrix whose columns are `c`, rolled down by one step each."""
    (c,) = _vectors(c)
    n = c.shape[-1]
    i, j = _positions(n, n)
    return _laid_out([c], i - j + p.gate(i < j, p.like(n, i)))


def convolution_matrix(a: ArrayLike, n: int, mode: str = "full") -> Array:
    """The matrix whose product with a vector `v` of `n` elements is `convolve(a, v, mode)`."""
    require_option("mode", mode, ["full", "same", "valid"])
    (a,) = _vectors(a)
    short, long = sorted((a.shape[-1], n))
    if short <= 0:
        raise error(ValueError, f"convolution_matrix needs lengths above 0, not {a.type} and {n}")
    dropped = {"full": 0, "same": short - 1, "valid": 2 * (short - 1)}[mode]
    i, j = _positions(long + short - 1 - dropped, n)
    margin = _zeros_beside(a, n - 1)
    return _laid_out([margin, a, margin], i - j + (dropped // 2 + n - 1))


def fiedler(a: ArrayLike) -> Array:
    """The distances between all pairs of elements."""
    (a,) = _vectors(a)
    return p.absolute(a[..., :, None] - a[..., None, :])


def leslie(f: ArrayLike, s: ArrayLike) -> Array:
    """The fecundities `f` as the first row, and the survival rates `s` below the diagonal."""
    f, s = _vectors(f, s)
    n = f.shape[-1]
    if s.shape[-1] != n - 1:
        raise error(ValueError, f"leslie needs one rate fewer than {f.type} has, not {s.type}")
    i, j = _positions(n, n)
    positions = p.select(i == 0, j + 1, p.gate(i == j + 1, i + n))
    return _laid_out([_zeros_beside(f, 1), f, s], positions)


def _monic(name: str, a: ArrayLike) -> Array:
    """Minus the coefficients after the first, divided by it."""
    (a,) = _vectors(a)
    if a.shape[-1] < 2:
        raise error(ValueError, f"{name} needs at least two coefficients, but got {a.type}")
    first = a[..., :1]
    first = p.checked(first, first != 0, ValueError, "the first coefficient must not be zero")
    return p.negative(a[..., 1:] / first)


def companion(a: ArrayLike) -> Array:
    """A matrix whose eigenvalues are the roots of the polynomial, highest power first."""
    row = _monic("companion", a)
    return leslie(row, p.full(1, ArrayType((row.shape[-1] - 1,), row.dtype)))


def fiedler_companion(a: ArrayLike) -> Array:
    """A pentadiagonal matrix with the eigenvalues of `companion(a)`."""
    row = _monic("fiedler_companion", a)
    n = row.shape[-1]
    i, j = _positions(n, n)
    even, first = i % 2 == 0, (i == 0) & (j == 0)
    coefficient = first | (even & ((j == i - 1) | (j == i + 1)))
    one = p.select(even, j == i + 2, j == xp.maximum(i - 2, 0))
    positions = p.select(
        coefficient, xp.maximum(i, j), p.select(one, p.like(n, i), p.like(n + 1, i))
    )
    zero = _zeros_beside(row, 1)
    return _laid_out([row, zero + 1, zero], positions)


def hilbert(n: int) -> Array:
    """`1 / (i + j + 1)`."""
    i, j = _positions(n, n)
    return 1 / (i + j + 1)


def dft(n: int, scale: str | None = None, *, dtype: Any = np.complex128) -> Array:
    """The discrete Fourier transform's matrix, divided by "sqrtn" or "n" if that is `scale`."""
    require_option("scale", scale, [None, "sqrtn", "n"])
    i, j = _positions(n, n)
    angles = (i * j % n) * (-2 * math.pi) / n
    divisor = {None: 1, "sqrtn": math.sqrt(n), "n": n}[scale]
    return xp.astype(p.make_complex(p.cos(angles), p.sin(angles)) / divisor, dtype or np.complex128)


def _constant(name: str, *args: Any) -> Array:
    """A matrix that depends on no array, so that SciPy can make it."""
    from scipy import linalg  # slow to import

    return from_numpy(getattr(linalg, name)(*args))


def hadamard(n: int, dtype: Any = int) -> Array:
    """Sylvester's matrix of 1 and -1 with orthogonal rows. `n` is a power of 2."""
    return _constant("hadamard", n, dtype)


def helmert(n: int, full: bool = False) -> Array:
    """Orthonormal contrasts, below a constant row if `full`."""
    return _constant("helmert", n, full)


def invhilbert(n: int) -> Array:
    """The inverse of `hilbert(n)`."""
    return _constant("invhilbert", n)


def pascal(n: int, kind: str | None = None) -> Array:
    """Binomial coefficients as float64: "symmetric" (the default), "lower" or "upper"."""
    return _constant("pascal", n, kind or "symmetric", False)


def invpascal(n: int, kind: str | None = None) -> Array:
    """The inverse of `pascal(n, kind)`."""
    return _constant("invpascal", n, kind or "symmetric", False)
