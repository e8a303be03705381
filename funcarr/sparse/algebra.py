"""Operations on two sparse matrices. NumPy finds the pattern, and the values follow it."""

import numpy as np

from funcarr import primitives as p
from funcarr.core.errors import error
from funcarr.core.types import NDArray
from funcarr.lax.promotion import promote
from funcarr.numpy.sparse.matrix import SparseMatrix, summed
from funcarr.numpy.sparse.pattern import Pattern, taken

__all__ = ["added", "elementwise_product", "kronecker_product", "matrix_product"]


def _entries_of_both(a: SparseMatrix, b: SparseMatrix) -> tuple[NDArray, NDArray]:
    if a.shape != b.shape:
        raise error(ValueError, f"sparse arrays of shapes {a.shape} and {b.shape} do not match")
    first, second = a.pattern, b.pattern
    return np.append(first.rows, second.rows), np.append(first.indices, second.indices)


def added(a: SparseMatrix, b: SparseMatrix) -> SparseMatrix:
    """The sum has every entry that either has, even where they cancel."""
    if a.pattern is b.pattern:
        return SparseMatrix.on(a.pattern, a.values() + b.values())
    data = p.concatenate(promote(a.values(), b.values()), 0)
    return summed(a.shape, *_entries_of_both(a, b), data)


def elementwise_product(a: SparseMatrix, b: SparseMatrix) -> SparseMatrix:
    first = a.pattern
    places = Pattern.of_entries(a.shape, *_entries_of_both(a, b))[1]
    own, others = places[: first.nnz], places[first.nnz :]
    _, left, right = np.intersect1d(own, others, assume_unique=True, return_indices=True)
    data = taken(a.values(), left) * taken(b.values(), right)
    return summed(a.shape, first.rows[left], first.indices[left], data)


def matrix_product(a: SparseMatrix, b: SparseMatrix) -> SparseMatrix:
    """Each entry of `a` meets the row of `b` that its column names."""
    if a.shape[1] != b.shape[0]:
        raise error(ValueError, f"matmul cannot multiply shapes {a.shape} and {b.shape}")
    first, second = a.pattern, b.pattern
    counts = np.diff(second.indptr)[first.indices]
    left = np.repeat(np.arange(first.nnz), counts)
    right = np.arange(len(left)) + (second.indptr[first.indices] + counts - np.cumsum(counts))[left]
    data = taken(a.values(), left) * taken(b.values(), right)
    return summed((a.shape[0], b.shape[1]), first.rows[left], second.indices[right], data)


def kronecker_product(a: SparseMatrix, b: SparseMatrix) -> SparseMatrix:
    first, second, (height, width) = a.pattern, b.pattern, b.shape
    rows = np.add.outer(first.rows.astype(np.int64) * height, second.rows)
    columns = np.add.outer(first.indices.astype(np.int64) * width, second.indices)
    data = (a.values()[:, None] * b.values()).ravel()
    return summed((a.shape[0] * height, a.shape[1] * width), rows.ravel(), columns.ravel(), data)
