"""Products, and the Array API's versions of functions that `funcarr.numpy` has too."""

import operator
from collections.abc import Sequence
from typing import TypedDict, Unpack

from numpy.linalg import LinAlgError

from funcarr import numpy as xp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.types import DTypeLike
from funcarr.eager.plans import planned
from funcarr.lax.products import PrecisionLike
from funcarr.numpy.arguments import Integers
from funcarr.numpy.linalg.solving import inv
from funcarr.numpy.matrices import diagonal_on_numpy

__all__ = [
    "cross", "diagonal", "matmul", "matrix_power", "matrix_transpose", "multi_dot", "outer",
    "tensordot", "trace", "vecdot",
]  # fmt: skip


class ProductOptions(TypedDict, total=False):
    precision: PrecisionLike
    preferred_element_type: DTypeLike | None


def matmul(x1: ArrayLike, x2: ArrayLike, /, **options: Unpack[ProductOptions]) -> Array:
    """`funcarr.numpy.matmul`."""
    return xp.matmul(x1, x2, **options)


def tensordot(
    x1: ArrayLike, x2: ArrayLike, /, *, axes: int | Sequence[Integers] = 2,
    **options: Unpack[ProductOptions],
) -> Array:  # fmt: skip
    """`funcarr.numpy.tensordot`."""
    return xp.tensordot(x1, x2, axes, **options)


def vecdot(
    x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1, **options: Unpack[ProductOptions]
) -> Array:
    """`funcarr.numpy.vecdot`."""
    return xp.vecdot(x1, x2, axis=axis, **options)


def matrix_transpose(x: ArrayLike, /) -> Array:
    """`funcarr.numpy.matrix_transpose`."""
    return xp.matrix_transpose(x)


@planned(1, lambda x, offset=0: diagonal_on_numpy(x, offset, -2, -1))
def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """A diagonal of the last two axes."""
    return xp.diagonal(x, offset, -2, -1)


@planned(1)
def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum of a diagonal of the last two axes."""
    return xp.trace(x, offset, -2, -1, dtype)


@planned(2)
def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The outer product of two vectors."""
    x1, x2 = as_array(x1), as_array(x2)
    if x1.ndim != 1 or x2.ndim != 1:
        raise error(ValueError, f"outer needs two vectors, but got {x1.type} and {x2.type}")
    return xp.outer(x1, x2)


@planned(2)
def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The cross product of vectors of three elements."""
    x1, x2 = as_array(x1), as_array(x2)
    if x1.shape[axis] != 3 or x2.shape[axis] != 3:
        message = f"cross needs 3 elements along axis {axis}, but got {x1.type} and {x2.type}"
        raise error(ValueError, message)
    return xp.cross(x1, x2, axis=axis)


@planned(1)
def matrix_power(a: ArrayLike, n: int) -> Array:
    """A square matrix to an integer power, by repeated squaring.

    >>> matrix_power([[1, 1], [1, 0]], 10).tolist()
    [[89, 55], [55, 34]]
    """
    a, n = as_array(a), operator.index(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise error(LinAlgError, f"matrix_power needs square matrices, but got {a.type}")
    if n == 0:
        return p.identity_like(a)
    result = base = inv(a) if n < 0 else a
    for bit in f"{abs(n):b}"[1:]:
        result = p.matrix_product(result, result)
        result = p.matrix_product(result, base) if bit == "1" else result
    return result


def _cheapest_splits(sizes: Sequence[int]) -> dict[tuple[int, int], int]:
    """Where to split each run of a chain, whose matrix `k` is `sizes[k]` by `sizes[k + 1]`."""
    count, splits = len(sizes) - 1, {}
    costs = {(k, k + 1): 0 for k in range(count)}
    for length in range(2, count + 1):
        for i, j in enumerate(range(length, count + 1)):
            costs[i, j], splits[i, j] = min(
                (costs[i, k] + costs[k, j] + sizes[i] * sizes[k] * sizes[j], k)
                for k in range(i + 1, j)
            )
    return splits


@planned(1)
def multi_dot(arrays: Sequence[ArrayLike], **options: Unpack[ProductOptions]) -> Array:
    """The product of a chain of matrices, in the cheapest order. The two ends may be vectors."""
    chain = list(map(as_array, arrays))
    if len(chain) < 2:
        raise error(ValueError, f"multi_dot needs at least two arrays, but got {len(chain)}")
    if len(chain) == 2:
        return xp.dot(chain[0], chain[1], **options)
    if any(x.ndim != 2 for x in chain[1:-1]) or not {chain[0].ndim, chain[-1].ndim} <= {1, 2}:
        raise error(LinAlgError, f"multi_dot needs matrices, but got {[x.type for x in chain]}")
    ends = (1, *chain[0].shape)[-2], (*chain[-1].shape, 1)[1]
    splits = _cheapest_splits([ends[0], *map(len, chain[1:]), ends[1]])

    def product(i: int, j: int) -> Array:
        if j == i + 1:
            return chain[i]
        left, right = product(i, splits[i, j]), product(splits[i, j], j)
        return xp.matmul(left, right, **options)

    return product(0, len(chain))
