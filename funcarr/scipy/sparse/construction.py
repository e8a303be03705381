"""Sparse arrays from diagonals, and from other sparse arrays."""

import operator
from collections.abc import Sequence

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import DTypeLike, Shape
from funcarr.lax.promotion import promote_inexact
from funcarr.numpy.arguments import check_option
from funcarr.numpy.sparse.matrix import SparseMatrix, is_sparse, summed
from funcarr.sparse.algebra import kronecker_product
from funcarr.sparse.arrays import SparseArray, coo_array, csr_array
from funcarr.sparse.parsing import MatrixLike, as_shape, folding

__all__ = ["diags_array", "eye_array", "issparse", "kron"]


def issparse(x: object) -> bool:
    """Whether `x` is a sparse array of funcarr's or of SciPy's."""
    return is_sparse(x)


def _formatted(matrix: SparseMatrix, format: str | None) -> SparseArray:
    check_option("format", "csr" if format is None else format, ("csr", "coo"))
    return (coo_array if format == "coo" else csr_array).of(matrix)


def _along(values: Array, offset: int, shape: Shape) -> Array:
    """The values of one diagonal. As in SciPy, one value is repeated, and too many are cut."""
    length = min(shape[0] + offset, shape[1] - offset, *shape)
    if length < 0:
        raise error(ValueError, f"the offset {offset} is out of range for the shape {shape}")
    if values.ndim > 1 or (values.size != 1 and values.size < length):
        message = f"the diagonal at offset {offset} needs 1 or {length} values"
        raise error(ValueError, f"{message}, but has the shape {values.shape}")
    return fnp.broadcast_to(values.ravel()[:length], (length,))


@folding
def diags_array(
    diagonals: ArrayLike, /, *, offsets: int | Sequence[int] = 0,
    shape: Sequence[int] | None = None, format: str | None = None, dtype: DTypeLike | None = None,
) -> SparseArray:  # fmt: skip
    """A sparse array from its diagonals.

    Args:
        diagonals: A vector or a number for each offset, or one vector if there is one offset.
        offsets: 0 is the main diagonal, and positive ones lie above it.
        shape: By default, the square that the first diagonal fills.
        format: "csr", the default, or "coo".
        dtype: By default that of the values, with integers as floats.

    >>> diags_array([1, -2, 1], offsets=[-1, 0, 1], shape=(2, 3)).toarray().tolist()
    [[-2.0, 1.0, 0.0], [1.0, -2.0, 1.0]]
    """
    shifts = list(map(operator.index, np.atleast_1d(offsets)))
    given: list[ArrayLike] = list(diagonals) if np.ndim(offsets) else [diagonals]  # type: ignore[arg-type]
    if not given or len(given) != len(shifts) or len(set(shifts)) < len(shifts):
        raise error(ValueError, f"{len(given)} diagonals need as many distinct offsets: {shifts}")
    arrays = promote_inexact(*given) if dtype is None else [fnp.asarray(x, dtype) for x in given]
    shape = as_shape([arrays[0].size + abs(shifts[0])] * 2 if shape is None else shape)
    arrays = [_along(x, k, shape) for x, k in zip(arrays, shifts)]
    rows = [np.arange(len(x)) + max(-k, 0) for x, k in zip(arrays, shifts)]
    columns = np.concatenate([own + k for own, k in zip(rows, shifts)])
    return _formatted(
        summed(shape, np.concatenate(rows), columns, p.concatenate(arrays, 0)), format
    )


def eye_array(
    m: int, n: int | None = None, *, k: int = 0, dtype: DTypeLike = float, format: str | None = None
) -> SparseArray:
    """`m` rows and `n` columns, with ones on the diagonal `k`.

    >>> eye_array(2, 3, k=1).toarray().tolist()
    [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    """
    return diags_array(1, offsets=k, shape=(m, m if n is None else n), format=format, dtype=dtype)


@folding
def kron(A: MatrixLike, B: MatrixLike, format: str | None = None) -> SparseArray:
    """The Kronecker product of two matrices, which may be sparse or dense.

    >>> kron(eye_array(2), [[1.0, 2.0]]).toarray().tolist()
    [[1.0, 2.0, 0.0, 0.0], [0.0, 0.0, 1.0, 2.0]]
    """
    return _formatted(kronecker_product(csr_array(A), csr_array(B)), format)
