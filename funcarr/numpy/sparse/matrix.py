"""A constant pattern with values that may be traced, and its products with arrays."""

import sys
import weakref
from typing import NamedTuple, Protocol, Self, TypeGuard

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array, from_numpy
from funcarr.core.errors import error
from funcarr.core.modes import outside_traces
from funcarr.core.types import DType, NDArray, Shape
from funcarr.lax.promotion import common_dtype
from funcarr.numpy.conversion import asarray
from funcarr.numpy.sparse.pattern import Pattern, summed_into

__all__ = ["SciPySparse", "SparseMatrix", "as_sparse", "is_sparse", "sparse_matmul"]


class SciPySparse(Protocol):
    """One of SciPy's sparse arrays or matrices. The last three are those of compressed rows."""

    shape: Shape
    data: NDArray
    indices: NDArray
    indptr: NDArray

    def tocsr(self) -> "SciPySparse": ...
    def reshape(self, shape: Shape) -> "SciPySparse": ...


class SparseMatrix:
    """The base of funcarr's sparse arrays. Nothing changes one."""

    __slots__ = ("_arranged", "_data", "_pattern", "_transposed")
    _pattern: Pattern
    _data: Array
    _arranged: list[Array] | None
    _transposed: Self | None

    @classmethod
    def on(cls, pattern: Pattern, data: Array) -> Self:
        """From values in the pattern's order. Nothing is checked: a pytree may hold any leaf."""
        matrix = object.__new__(cls)
        matrix._pattern, matrix._data = pattern, data
        matrix._arranged = matrix._transposed = None
        return matrix

    @property
    def pattern(self) -> Pattern:
        return self._pattern

    @property
    def data(self) -> Array:
        """The stored values, row by row and by rising columns."""
        return self._data

    @property
    def shape(self) -> Shape:
        """The numbers of rows and of columns."""
        return self._pattern.shape

    @property
    def dtype(self) -> DType:
        """The dtype of the values."""
        return self._data.dtype

    @property
    def T(self) -> Self:
        """The transpose."""
        pattern, places = self._pattern.transposed
        if not self._is_constant:
            return self.on(pattern, summed_into(self.values(), places, pattern.nnz))
        if self._transposed is None:
            with outside_traces():
                self._transposed = self.on(pattern, summed_into(self.values(), places, pattern.nnz))
        return self._transposed

    def values(self) -> Array:
        """`data` as an array, refused if a transform has left anything else in its place."""
        data = as_array(self._data)
        if data.shape != (self._pattern.nnz,):
            message = f"a sparse array with {self._pattern.nnz} entries cannot hold {data.type}"
            raise error(ValueError, f"{message}. To work on a batch of them, use `vmap`")
        return data

    def times(self, x: Array) -> Array:
        """The product with the first axis of an array."""
        layout = self._pattern.layout
        if not self._pattern.nnz:
            x = p.cast(x, common_dtype([x.dtype, self.dtype]))
        if not self._is_constant:
            return layout.multiply(layout.arranged(self.values()), x)
        if self._arranged is None:
            with outside_traces():  # or compiled code would arrange them in every call
                self._arranged = layout.arranged(self.values())
        return layout.multiply(self._arranged, x)

    @property
    def _is_constant(self) -> bool:
        return isinstance(self._data, Array) and self._data.recorder is None


def is_sparse(x: object) -> TypeGuard[SparseMatrix | SciPySparse]:
    """Whether it is funcarr's or SciPy's. None of the latter exists unless SciPy is imported."""
    module = sys.modules.get("scipy.sparse")
    return isinstance(x, SparseMatrix) or (module is not None and bool(module.issparse(x)))


class _Copy(NamedTuple):
    """A SciPy matrix as it was when last used. Comparing is much quicker than converting again."""

    matrix: SparseMatrix
    types: object
    bits: list[bytes]


_copies: dict[int, _Copy] = {}


def as_sparse(x: SparseMatrix | SciPySparse) -> SparseMatrix:
    """SciPy's is copied, and a vector becomes one row."""
    if isinstance(x, SparseMatrix):
        return x
    if len(x.shape) > 2:
        raise error(ValueError, f"a sparse array must have two axes, not the shape {x.shape}")
    rows = (x.reshape((1, *x.shape)) if len(x.shape) == 1 else x).tocsr()
    parts = [np.ascontiguousarray(part) for part in (rows.indptr, rows.indices, rows.data)]
    types = rows.shape, [(part.shape, part.dtype) for part in parts]
    known = _copies.get(id(x))
    if known and known.types == types and all(map(bytes.startswith, known.bits, parts)):  # type: ignore[arg-type]
        return known.matrix
    with outside_traces():
        matrix = compressed(rows.shape, parts[0], parts[1], from_numpy(parts[2]))
    if not known:
        weakref.finalize(x, _copies.pop, id(x), None)
    _copies[id(x)] = _Copy(matrix, types, [part.tobytes() for part in parts])
    return matrix


def compressed(shape: Shape, indptr: NDArray, indices: NDArray, data: Array) -> SparseMatrix:
    """From compressed rows, whose columns may come in any order and may repeat."""
    is_whole = len(indptr) == shape[0] + 1 and indptr[0] == 0 and indptr[-1] <= len(indices)
    if not is_whole or (indptr[1:] < indptr[:-1]).any():
        need = f"{shape[0] + 1} positions that rise from 0 to at most {len(indices)}"
        raise error(ValueError, f"`indptr` must hold {need}")
    require_entries(data, indices)
    indices, data = indices[: indptr[-1]], p.take_range(data, 0, range(indptr[-1]))
    require_in_range("column", indices, shape[1])
    rises = np.ones(len(indices) + 1, bool)
    np.greater(indices[1:], indices[:-1], out=rises[1:-1])
    rises[indptr] = True
    if rises.all():
        return SparseMatrix.on(Pattern(shape, indptr, indices), data)
    return summed(shape, np.repeat(np.arange(shape[0]), np.diff(indptr)), indices, data)


def summed(shape: Shape, rows: NDArray, columns: NDArray, data: Array) -> SparseMatrix:
    """From entries that are in range. Those in one place are added up."""
    pattern, places = Pattern.of_entries(shape, rows, columns)
    return SparseMatrix.on(pattern, summed_into(data, places, pattern.nnz))


def require_entries(data: Array, indices: NDArray) -> None:
    if data.ndim != 1 or data.shape != indices.shape:
        shapes = f"{data.shape} and {indices.shape}"
        raise error(ValueError, f"values and indices must be vectors of one length, not {shapes}")


def require_in_range(axis: str, indices: NDArray, extent: int) -> None:
    for index in (indices.min(), indices.max()) if indices.size else ():
        if not 0 <= index < extent:
            raise error(
                ValueError, f"the {axis} index {index} is out of range for {extent} {axis}s"
            )


def sparse_matmul(
    a: ArrayLike | SparseMatrix | SciPySparse, b: ArrayLike | SparseMatrix | SciPySparse
) -> Array:
    """`a @ b` where one is sparse, in time that is proportional to its entries."""
    is_left = is_sparse(a)
    given, other = (a, b) if is_left else (b, a)
    if is_sparse(other):
        raise error(TypeError, "`matmul` gives a dense array; multiply two sparse ones with `@`")
    assert is_sparse(given)
    x, is_vector = asarray(other), len(given.shape) == 1  # type: ignore[arg-type]
    axis = -2 if is_left and x.ndim > 1 else -1
    if not x.ndim or given.shape[-1 if is_left else 0] != x.shape[axis]:
        shapes = (given.shape, x.shape) if is_left else (x.shape, given.shape)
        raise error(ValueError, "matmul cannot multiply shapes {} and {}".format(*shapes))
    matrix = as_sparse(given) if is_left or is_vector else as_sparse(given).T
    if x.ndim == 1 and not is_vector:
        return matrix.times(x)
    product = matrix.times(p.move_axis(x, axis, 0))
    return product[0] if is_vector else p.move_axis(product, 0, axis)
