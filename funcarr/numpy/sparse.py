"""Products with `scipy.sparse` matrices, which are constants."""

import sys
from collections.abc import Callable
from typing import Any

from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.lax.promotion import promote
from funcarr.numpy.conversion import asarray
from funcarr.numpy.creation import zeros
from funcarr.numpy.shapes import moveaxis


def is_sparse(x: object) -> bool:
    """Whether `x` is one of SciPy's sparse arrays. None exists unless SciPy has been imported."""
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(x))


def sparse_matmul(a: Any, b: Any) -> Array:
    """`a @ b` where one is sparse, in time that is proportional to its entries."""
    is_left = is_sparse(a)
    if is_left and is_sparse(b):
        raise error(TypeError, "multiply two sparse matrices with SciPy's own `@`")
    matrix, x = (a, asarray(b)) if is_left else (b.T, asarray(a))
    axis = -2 if is_left and x.ndim > 1 else -1
    if matrix.ndim > 2 or not x.ndim or matrix.shape[-1] != x.shape[axis]:
        shapes = (a.shape, x.shape) if is_left else (x.shape, b.shape)
        raise error(ValueError, "matmul cannot multiply shapes {} and {}".format(*shapes))
    multiply = multiplier(matrix.reshape(1, -1) if matrix.ndim == 1 else matrix)
    product = multiply(moveaxis(x, axis, 0))
    return product[0] if matrix.ndim == 1 else moveaxis(product, 0, axis)


def multiplier(matrix: Any) -> Callable[[Array], Array]:
    """The product with a sparse matrix, along an array's first axis. It reads the entries once."""
    entries = matrix.tocoo()
    data, rows, columns = map(asarray, (entries.data, entries.row, entries.col))

    def multiply(dense: Array) -> Array:
        values, x = promote(data, dense)
        terms = values.reshape(len(values), *[1] * (x.ndim - 1)) * x[columns]
        totals = zeros((matrix.shape[0], *x.shape[1:]), x.dtype)
        return totals.at[rows].add(terms)

    return multiply
