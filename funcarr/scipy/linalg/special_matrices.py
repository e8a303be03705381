"""Matrices with a pattern. Those made from vectors take stacks of them too."""

import math

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, from_numpy
from funcarr.core.errors import error
from funcarr.core.types import ArrayType, DTypeLike
from funcarr.eager.plans import planned
from funcarr.lax.casting import cast_whole
from funcarr.lax.matrices import require_option, with_batch
from funcarr.lax.promotion import common_shape, promote
from funcarr.numpy.arguments import dtype_or
from funcarr.primitives.decompositions.shared import conjugated
from funcarr.scipy.linalg.operands import in_scipy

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


def _antidiagonals(pieces: list[Array], rows: int, columns: int) -> Array:
    """Matrices with element `i + j` of the joined vectors at `i, j`."""
    joined = p.concatenate(pieces, pieces[0].ndim - 1)
    if not (rows and columns):
        return p.zeros(joined.type.with_shape((*joined.shape[:-1], rows, columns)))
    return p.sliding_window(joined, axis=joined.ndim - 1, size=columns, stride=1, dilation=1)


def _along_lines(n: int, *lines: tuple[Array, tuple[int, int], tuple[int, int]]) -> Array:
    """Square matrices of zeros, with each vector laid out from a position, in equal steps."""
    batch = lines[0][0].shape[:-1]
    runs = [range(i * n + j, n * n, down * n + right) for _, (i, j), (down, right) in lines]
    pieces = [x[..., : len(run)] for (x, _, _), run in zip(lines, runs)]
    windows = tuple((*map(range, batch), run[: x.shape[-1]]) for x, run in zip(pieces, runs))
    flat = p.assemble(*pieces, shape=(*batch, n * n), windows=windows, add=False)
    return p.reshape_to(flat, (*batch, n, n))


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


@planned(2)
def toeplitz(c: ArrayLike, r: ArrayLike | None = None) -> Array:
    """Constant diagonals, from the first column and row. By default the row is `conj(c)`.

    >>> toeplitz([1, 2], [1, 3, 4]).tolist()
    [[1, 3, 4], [2, 1, 3]]
    """
    c, *row = _vectors(c) if r is None else _vectors(c, r)
    r = row[0] if row else conjugated(c)
    return _antidiagonals([c[..., ::-1], r[..., 1:]], c.shape[-1], r.shape[-1])[..., ::-1, :]


@planned(2)
def hankel(c: ArrayLike, r: ArrayLike | None = None) -> Array:
    """Constant antidiagonals, from the first column and the last row, which by default is 0."""
    c, *row = _vectors(c) if r is None else _vectors(c, r)
    r = row[0] if row else p.zeros(c.type)
    return _antidiagonals([c, r[..., 1:]], c.shape[-1], r.shape[-1])


@planned(1)
def circulant(c: ArrayLike) -> Array:
    """The matrix whose columns are `c`, rolled down by one step each."""
    (c,) = _vectors(c)
    n = c.shape[-1]
    return _antidiagonals([c[..., ::-1], c[..., :0:-1]], n, n)[..., ::-1, :]


@planned(1)
def convolution_matrix(a: ArrayLike, n: int, mode: str = "full") -> Array:
    """The matrix whose product with a vector `v` of `n` elements is `convolve(a, v, mode)`."""
    require_option("mode", mode, ["full", "same", "valid"])
    (a,) = _vectors(a)
    short, long = sorted((a.shape[-1], n))
    if short <= 0:
        raise error(ValueError, f"convolution_matrix needs lengths above 0, not {a.type} and {n}")
    dropped = {"full": 0, "same": short - 1, "valid": 2 * (short - 1)}[mode]
    margin, rows = _zeros_beside(a, n - 1), long + short - 1
    full = _antidiagonals([margin, a, margin], rows, n)[..., ::-1]
    return full[..., dropped // 2 : rows - dropped + dropped // 2, :]


@planned(1)
def fiedler(a: ArrayLike) -> Array:
    """The distances between all pairs of elements."""
    (a,) = _vectors(a)
    gaps = a[..., :, None] - a[..., None, :]
    # The diagonal never moves, so the kink there must not spoil second derivatives.
    return p.select(p.on_diagonal(gaps), p.stop_gradient(abs(gaps)), abs(gaps))


@planned(2)
def leslie(f: ArrayLike, s: ArrayLike) -> Array:
    """The fecundities `f` as the first row, and the survival rates `s` below the diagonal."""
    f, s = _vectors(f, s)
    n = f.shape[-1]
    if s.shape[-1] != n - 1:
        raise error(ValueError, f"leslie needs one rate fewer than {f.type} has, not {s.type}")
    return _along_lines(n, (f, (0, 0), (0, 1)), (s, (1, 0), (1, 1)))


def _monic(name: str, a: ArrayLike) -> Array:
    """Minus the coefficients after the first, divided by it."""
    (a,) = _vectors(a)
    if a.shape[-1] < 2:
        raise error(ValueError, f"{name} needs at least two coefficients, but got {a.type}")
    first = a[..., :1]
    first = p.checked(first, first != 0, ValueError, "the first coefficient must not be zero")
    return p.negative(a[..., 1:] / first)


@planned(1)
def companion(a: ArrayLike) -> Array:
    """A matrix whose eigenvalues are the roots of the polynomial, highest power first."""
    row = _monic("companion", a)
    return leslie(row, p.full(1, ArrayType((row.shape[-1] - 1,), row.dtype)))


@planned(1)
def fiedler_companion(a: ArrayLike) -> Array:
    """A pentadiagonal matrix with the eigenvalues of `companion(a)`."""
    row = _monic("fiedler_companion", a)
    n, ones, step = row.shape[-1], p.full(1, row.type), (2, 2)
    return _along_lines(
        n,
        (row[..., :1], (0, 0), step),
        (row[..., 1::2], (0, 1), step),
        (row[..., 2::2], (2, 1), step),
        (ones[..., :1], (1, 0), step),
        (ones[..., 2::2], (0, 2), step),
        (ones[..., 3::2], (3, 1), step),
    )


@planned(0)
def hilbert(n: int) -> Array:
    """`1 / (i + j + 1)`."""
    i, j = _positions(n, n)
    return 1 / (i + j + 1)


@planned(0)
def dft(n: int, scale: str | None = None, *, dtype: DTypeLike = np.complex128) -> Array:
    """The discrete Fourier transform's matrix, divided by "sqrtn" or "n" if that is `scale`."""
    require_option("scale", scale, [None, "sqrtn", "n"])
    i, j = _positions(n, n)
    angles = (i * j % n) * (-2 * math.pi) / n
    divisor = {None: 1, "sqrtn": math.sqrt(n), "n": n}[scale]
    matrix = p.make_complex(p.cos(angles), p.sin(angles)) / divisor
    return cast_whole(matrix, dtype_or(dtype, matrix.dtype))


def _constant(name: str, *args: object) -> Array:
    """A matrix that depends on no array, so that SciPy can make it."""
    return from_numpy(in_scipy(name)(*args))


def hadamard(n: int, dtype: DTypeLike = int) -> Array:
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
