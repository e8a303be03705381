"""Diagonals and triangles."""

import operator
from typing import SupportsIndex

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import BOOL, FLOAT64, DType, DTypeLike, NDArray
from funcarr.eager.plans import planned
from funcarr.numpy.arguments import DeviceLike, as_axes, as_shape, dtype_or, no_out, on_device
from funcarr.numpy.conversion import asarray
from funcarr.numpy.shapes import ravel

__all__ = ["diag", "diagflat", "diagonal", "eye", "identity", "trace", "tri", "tril", "triu"]

_SHORTEST_GATHERED = 256


def _positions(N: int, M: int | None, k: SupportsIndex) -> tuple[Array, Array]:
    """Each element's column, and the column of diagonal `k` in its row."""
    shape, rows = as_shape((N, N if M is None else M)), p.iota(size=operator.index(N))
    if isinstance(k, Array):
        if k.ndim or k.dtype.kind not in "iu":
            raise error(TypeError, f"the diagonal `k` must be one integer, not {k.type}")
        rows += p.cast(k, rows.dtype)
    elif k := operator.index(k):
        rows += max(-shape[0], min(k, shape[1]))
    return p.axis_iota(shape, 1), p.broadcast_along(rows, shape, [0])


def _bounded(k: SupportsIndex) -> int:
    """A diagonal as an integer that NumPy can negate and add to."""
    return max(-(2**62), min(int(k), 2**62))


@planned(0, lambda rows, columns, k, dtype: np.eye(rows, columns, _bounded(k), dtype))
def _eye(rows: int, columns: int | None, k: SupportsIndex, dtype: DType) -> Array:
    return p.cast(p.equal(*_positions(rows, columns, k)), dtype)


def eye(
    N: int, M: int | None = None, k: SupportsIndex = 0, dtype: DTypeLike | None = None, *,
    device: DeviceLike = None,
) -> Array:  # fmt: skip
    """A matrix with ones on diagonal `k` and zeros elsewhere.

    Args:
        N: The number of rows.
        M: The number of columns, by default `N`.
        k: How far the diagonal lies above the main one.
        dtype: The result's.
        device: Where to put it.

    >>> import funcarr.numpy as np
    >>> np.eye(1, 3, k=1)
    Array([[0., 1., 0.]], dtype=float64)
    """
    return on_device(_eye(N, M, k, dtype_or(dtype, FLOAT64)), device)


def identity(n: int, dtype: DTypeLike | None = None) -> Array:
    """The identity matrix."""
    return eye(n, dtype=dtype)


@planned(0, lambda N, M=None, k=0, dtype=None: np.tri(N, M, _bounded(k), dtype))
def tri(
    N: int, M: int | None = None, k: SupportsIndex = 0, dtype: DTypeLike | None = None
) -> Array:
    """A matrix with ones on and below diagonal `k`, and zeros above it."""
    return p.cast(p.less_equal(*_positions(N, M, k)), dtype_or(dtype, FLOAT64))


def _triangle(m: ArrayLike, k: SupportsIndex, lower: bool) -> Array:
    x = asarray(m)
    if not x.ndim:
        raise error(ValueError, "a 0-d array has no triangle")
    x = p.repeat_first(x, len(x)) if x.ndim == 1 else x
    column, edge = _positions(x.shape[-2], x.shape[-1], k)
    inside = column <= edge if lower else column >= edge
    return p.select(p.broadcast_to(inside, x.shape), x, p.like(0, x))


@planned(1, lambda m, k=0: np.tril(m, _bounded(k)))
def tril(m: ArrayLike, k: SupportsIndex = 0) -> Array:
    """Each matrix with zeros above diagonal `k`."""
    return _triangle(m, k, lower=True)


@planned(1, lambda m, k=0: np.triu(m, _bounded(k)))
def triu(m: ArrayLike, k: SupportsIndex = 0) -> Array:
    """Each matrix with zeros below diagonal `k`."""
    return _triangle(m, k, lower=False)


def diagonal_on_numpy(a: NDArray, offset: int = 0, axis1: int = 0, axis2: int = 1) -> NDArray:
    """NumPy gets no negative offset, as negating -2**31 crashes it."""
    return a.diagonal(offset, axis1, axis2) if offset >= 0 else a.diagonal(-offset, axis2, axis1)


@planned(1, diagonal_on_numpy)
def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A diagonal of two axes, as the last axis of the result."""
    x, offset = asarray(a), operator.index(offset)
    first, second = as_axes((axis1, axis2), x.ndim)
    if first > second:
        first, second, offset = second, first, -offset
    x = p.move_axis(x, second, first + 1)  # axes that are neighbours already merge with no copy
    rows, columns = x.shape[first : first + 2]
    row, column = max(-offset, 0), max(offset, 0)
    length = max(0, min(rows - row, columns - column))
    if x.ndim == 2 and length >= _SHORTEST_GATHERED:  # flattening would compute every element
        steps = p.iota(size=length)
        return p.gather(x, steps + row, steps + column, batch=0)
    positions = range(row * columns + column, rows * columns, columns + 1)[:length]
    merged = p.reshape_to(x, (*x.shape[:first], rows * columns, *x.shape[first + 2 :]))
    return p.move_axis(p.take_range(merged, first, positions), first, -1)


@planned(1)
def trace(
    a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None,
    out: None = None,
) -> Array:  # fmt: skip
    """The sum along a diagonal."""
    no_out(out)
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@planned(1, lambda v, k=0: np.diag(v, k) if v.ndim == 1 else diagonal_on_numpy(v, k))
def diag(v: ArrayLike, k: int = 0) -> Array:
    """Diagonal `k` of a matrix, or a matrix that has a vector there.

    >>> import funcarr.numpy as np
    >>> np.diag(np.array([[1, 2], [3, 4]]))
    Array([1, 4], dtype=int64)
    """
    x = asarray(v)
    if x.ndim not in (1, 2):
        raise error(ValueError, f"`diag` needs a vector or a matrix, not shape {x.shape}")
    return diagonal(x, k) if x.ndim == 2 else diagflat(x, k)


@planned(1, np.diagflat)
def diagflat(v: ArrayLike, k: int = 0) -> Array:
    """A matrix with the elements of `v` on diagonal `k`."""
    x, k = ravel(v), operator.index(k)
    size = len(x) + abs(k)
    if k:
        x = p.assemble(x, shape=(size,), windows=((range(len(x)),),), add=False)
    spread = p.broadcast_along(x, (size, size), [1 if k < 0 else 0])
    return p.gate(eye(size, k=k, dtype=BOOL), spread)
