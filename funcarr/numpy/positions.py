"""Building index arrays."""

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import INT64, DTypeLike, Shape
from funcarr.eager.direct import adopted
from funcarr.eager.plans import planned
from funcarr.numpy.arguments import Integers, as_shape, check_option
from funcarr.numpy.conversion import asarray
from funcarr.numpy.creation import ones
from funcarr.numpy.indexing import as_indices
from funcarr.numpy.shapes import shape as shape_of

__all__ = [
    "diag_indices", "diag_indices_from", "mask_indices", "ravel_multi_index", "tril_indices",
    "tril_indices_from", "triu_indices", "triu_indices_from", "unravel_index",
]  # fmt: skip


def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    """The index of the main diagonal of an array with `ndim` axes of length `n`."""
    n, ndim = as_shape((n, ndim))
    return (p.iota(size=n),) * ndim


def diag_indices_from(arr: ArrayLike) -> tuple[Array, ...]:
    """The index of the main diagonal of `arr`."""
    shape = shape_of(arr)
    if len(shape) < 2 or len(set(shape)) > 1:
        raise error(ValueError, f"a main diagonal needs equal axes, at least two, not {shape}")
    return diag_indices(shape[0], len(shape))


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The rows and columns of the elements on and below diagonal `k`."""
    n, m = as_shape((n, n if m is None else m))
    return tuple(map(adopted, np.tril_indices(n, operator.index(k), m)))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The rows and columns of the elements on and above diagonal `k`."""
    n, m = as_shape((n, n if m is None else m))
    return tuple(map(adopted, np.triu_indices(n, operator.index(k), m)))


def _matrix_shape(arr: ArrayLike) -> Shape:
    if len(shape := shape_of(arr)) != 2:
        raise error(ValueError, f"the indices of a triangle need a matrix, not shape {shape}")
    return shape


def tril_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Array, ...]:
    """`tril_indices` for the shape of `arr`."""
    rows, columns = _matrix_shape(arr)
    return tril_indices(rows, k, columns)


def triu_indices_from(arr: ArrayLike, k: int = 0) -> tuple[Array, ...]:
    """`triu_indices` for the shape of `arr`."""
    rows, columns = _matrix_shape(arr)
    return triu_indices(rows, k, columns)


def mask_indices(
    n: int, mask_func: Callable[[Array, int], ArrayLike], k: int = 0, *, size: int | None = None
) -> tuple[Array, ...]:
    """The rows and columns that a function such as `triu` keeps of an `n` by `n` matrix."""
    return asarray(mask_func(ones((n, n)), k)).nonzero(size=size)


def _flattenable(shape: Integers, order: str) -> Shape:
    check_option("order", order, ("C", "F"))
    if math.prod(extents := as_shape(shape)) >= 2**63:
        raise error(ValueError, f"positions in an array of shape {extents} do not fit in int64")
    return extents


def _within(index: Array, extent: int, problem: str) -> Array:
    return p.checked(index, (index >= 0) & (index < extent), ValueError, problem, index)


@planned(1)
def ravel_multi_index(
    multi_index: Sequence[ArrayLike], dims: Integers, mode: str | Sequence[str] = "raise",
    order: str = "C", *, dtype: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """Positions in the flattened array, from positions along each axis."""
    shape = _flattenable(dims, order)
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    if not len(multi_index) == len(modes) == len(shape):
        raise error(ValueError, f"shape {shape} needs {len(shape)} index arrays, and as many modes")
    strides = [math.prod(shape[k + 1 :] if order == "C" else shape[:k]) for k in range(len(shape))]
    total = asarray(0)
    for given, n, stride, how in zip(multi_index, shape, strides, modes):
        check_option("mode", how, ("raise", "clip", "wrap", "ignore"))
        index = p.cast(as_indices(given), INT64)
        if how == "raise":
            index = _within(index, n, f"coordinate {{}} is out of bounds for shape {shape}")
        elif how != "ignore":
            index = index % n if how == "wrap" else index.clip(0, n - 1)
        total += index * stride
    return asarray(total, dtype)


@planned(1)
def unravel_index(indices: ArrayLike, shape: Integers, order: str = "C") -> tuple[Array, ...]:
    """Positions along each axis, from positions in the flattened array."""
    extents = _flattenable(shape, order)
    size, index = math.prod(extents), p.cast(as_indices(indices), INT64)
    index = _within(index, size, f"index {{}} is out of bounds for an array with size {size}")
    return coordinates(index, extents) if order == "C" else coordinates(index, extents[::-1])[::-1]


def coordinates(position: Array, shape: Shape) -> tuple[Array, ...]:
    """`unravel_index` with no checks. NumPy's remainders are much slower than its quotients."""
    found = []
    for extent in shape[:0:-1]:
        quotient = position // max(extent, 1)
        found.append(position - quotient * extent)
        position = quotient
    return (position, *found[::-1]) if shape else ()
