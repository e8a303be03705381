"""`csr_array` and `coo_array`: pytrees whose one leaf is their values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, from_numpy
from funcarr.core.errors import error
from funcarr.core.types import DTypeLike, NDArray
from funcarr.eager.precision import following_precision
from funcarr.lax.promotion import as_operand, common_shape
from funcarr.numpy.sparse.matrix import SparseMatrix, as_sparse, is_sparse, sparse_matmul
from funcarr.numpy.sparse.pattern import summed_into, taken
from funcarr.pytree.nodes import register_node
from funcarr.pytree.paths import GetAttrKey
from funcarr.sparse import algebra
from funcarr.sparse.parsing import MatrixLike, Source, as_shape, folding, parsed

if TYPE_CHECKING:  # SciPy is slow to import
    import scipy.sparse

__all__ = ["SparseArray", "coo_array", "csr_array"]


class SparseArray(SparseMatrix):
    """What both formats can do. They store the same, and differ in how they show their pattern."""

    __slots__ = ()
    __array_ufunc__ = None  # so that NumPy's operators give way
    __array_priority__ = 200
    format: ClassVar[str]
    ndim = 2

    @following_precision
    def __new__(
        cls, arg1: Source, shape: Sequence[int] | None = None, dtype: DTypeLike | None = None,
        copy: bool = False,
    ) -> Self:  # fmt: skip
        shape = None if shape is None else as_shape(shape)
        found = folding(parsed)(arg1, shape, dtype)
        if shape not in (None, found.shape):
            raise error(ValueError, f"`shape` is {shape}, but the matrix has {found.shape}")
        return cls.of(found)

    @classmethod
    def of(cls, matrix: SparseMatrix) -> Self:
        return matrix if isinstance(matrix, cls) else cls.on(matrix.pattern, matrix.data)

    def __reduce__(self) -> tuple[object, ...]:
        return self.on, (self.pattern, self.data)

    def __repr__(self) -> str:
        values = self.data.dtype if isinstance(self.data, Array) else repr(self.data)
        return f"{type(self).__name__}(shape={self.shape}, nnz={self.nnz}, {values})"

    @property
    def nnz(self) -> int:
        """The number of stored values, zeros among them included."""
        return self.pattern.nnz

    def with_data(self, data: ArrayLike) -> Self:
        """The same pattern with other values, in the order of `data`."""
        return self.on(self.pattern, self.on(self.pattern, fnp.asarray(data)).values())

    @folding
    def _mapped(self, function: Callable[..., Array], *others: ArrayLike | DTypeLike) -> Self:
        return self.on(self.pattern, function(self.values(), *others))

    # Conversions

    def tocsr(self, copy: bool = False) -> csr_array:
        """The same matrix as a `csr_array`."""
        return csr_array.of(self)

    def tocoo(self, copy: bool = False) -> coo_array:
        """The same matrix as a `coo_array`."""
        return coo_array.of(self)

    def to_scipy(self) -> scipy.sparse.sparray:
        """A copy as SciPy's array of the same format. The values must be known."""
        return self._in_scipy(np.asarray(self.values())).asformat(self.format)

    def _in_scipy(self, data: NDArray) -> scipy.sparse.csr_array:
        from scipy import sparse

        parts = data, self.pattern.indices, self.pattern.indptr
        return sparse.csr_array(parts, self.shape, copy=True)

    def toarray(self) -> Array:
        """The dense matrix."""
        places = self.pattern.rows.astype(np.int64) * self.shape[1] + self.pattern.indices
        return summed_into(self.values(), places, self.shape[0] * self.shape[1]).reshape(self.shape)

    todense = toarray

    def astype(self, dtype: DTypeLike) -> Self:
        """With its values converted."""
        return self._mapped(fnp.astype, dtype)

    def transpose(self) -> Self:
        """The same as `T`."""
        return self.T

    def conj(self) -> Self:
        """The complex conjugate."""
        return self._mapped(fnp.conj)

    conjugate = conj

    # Parts and sums

    def __getitem__(self, key: object) -> Self | Array:
        """As SciPy indexes, by constants. A result with fewer than two axes is dense."""
        # SciPy indexes a matrix of the entries' numbers, in which 0 stands for no entry.
        parts = key if isinstance(key, tuple) else (key,)
        key = tuple(np.asarray(k) if isinstance(k, Array) else k for k in parts)
        found = self._in_scipy(np.arange(1, self.nnz + 1))[key]
        if is_sparse(found) and len(found.shape) == 2:
            numbers = as_sparse(found)
            chosen = self._mapped(taken, np.asarray(numbers.data) - 1)
            return self.on(numbers.pattern, chosen.data)
        places = np.asarray(found.toarray() if hasattr(found, "toarray") else found)
        return taken(fnp.pad(self.values(), (1, 0)), places)

    def diagonal(self, k: int = 0) -> Array:
        """The elements `[i, i + k]`."""
        rows, columns, k = self.pattern.rows, self.pattern.indices, operator.index(k)
        size = max(min(self.shape[0] + min(k, 0), self.shape[1] - max(k, 0)), 0)
        own = np.flatnonzero(columns - rows == k)
        return summed_into(taken(self.values(), own), np.minimum(rows[own], columns[own]), size)

    def trace(self, offset: int = 0) -> Array:
        """The sum of a diagonal."""
        return fnp.sum(self.diagonal(offset))

    @following_precision
    def sum(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
        """The sum of all elements, or a dense vector of the sums along an axis."""
        if axis is None:
            return fnp.sum(self.values(), dtype=dtype)
        axis = np.lib.array_utils.normalize_axis_index(axis, 2)
        data = fnp.sum(self.values()[:, None], 1, dtype)  # which widens small integers
        places = (self.pattern.indices, self.pattern.rows)[axis]
        return summed_into(data, places, self.shape[1 - axis])

    # Arithmetic

    @folding
    def _with(
        self, operation: Callable[[SparseMatrix, SparseMatrix], SparseMatrix], other: SparseMatrix
    ) -> Self:
        return self.of(operation(self, other))

    @following_precision
    def __matmul__(self, other: MatrixLike) -> Self | Array:
        if is_sparse(other):
            return self._with(algebra.matrix_product, as_sparse(other))
        return sparse_matmul(self, other)

    @following_precision
    def __rmatmul__(self, other: MatrixLike) -> Self | Array:
        return self.of(as_sparse(other)) @ self if is_sparse(other) else sparse_matmul(other, self)

    dot = __matmul__

    @following_precision
    def _combined(self, other: MatrixLike, signs: tuple[bool, bool]) -> Self | Array:
        """The sum, with the flagged operands negated once they have their common dtype."""
        if isinstance(other, int | float) and not other:  # which is where `sum` starts
            return -self if signs[0] else self
        if is_sparse(other):
            pair = self, self.of(as_sparse(other))
            dtype = fnp.result_type(*(x.dtype for x in pair))
            a, b = (-x.astype(dtype) if sign else x for x, sign in zip(pair, signs))
            return a._with(algebra.added, b)
        dense = fnp.asarray(other)  # type: ignore[arg-type]
        if not dense.ndim:
            message = "adding a number would fill a sparse array: use `toarray()` or `eye_array`"
            raise error(NotImplementedError, message)
        own = self.toarray()
        return dense - own if signs[0] else own - dense if signs[1] else own + dense

    def __add__(self, other: MatrixLike) -> Self | Array:
        return self._combined(other, (False, False))

    __radd__ = __add__

    def __sub__(self, other: MatrixLike) -> Self | Array:
        return self._combined(other, (False, True))

    def __rsub__(self, other: MatrixLike) -> Self | Array:
        return self._combined(other, (True, False))

    def __neg__(self) -> Self:
        return self._mapped(fnp.negative)

    def __abs__(self) -> Self:
        return self._mapped(fnp.abs)

    @folding
    def _at_entries(self, other: ArrayLike) -> ArrayLike:
        """A number as it is, or the elements of an array that broadcasts to this shape."""
        x = as_operand(other)
        if not isinstance(x, Array) or not x.ndim:
            return x
        if common_shape(x.shape, self.shape) != self.shape:
            raise error(ValueError, f"the shape {x.shape} does not broadcast to {self.shape}")
        x = p.reshape_to(x, (1, *x.shape)[-2:])
        pairs = zip((self.pattern.rows, self.pattern.indices), x.shape)
        return p.gather(x, *(from_numpy(k * (n > 1), np.int64) for k, n in pairs), batch=0)

    @following_precision
    def __mul__(self, other: MatrixLike) -> Self:
        if is_sparse(other):
            return self._with(algebra.elementwise_product, as_sparse(other))
        return self._mapped(fnp.multiply, self._at_entries(other))  # type: ignore[arg-type]

    multiply = __mul__

    def __rmul__(self, other: MatrixLike) -> Self:
        if hasattr(other, "getH"):  # `numpy.matrix` and SciPy's matrices, whose `*` is `@`
            message = f"`*` of a `{type(other).__name__}` is ambiguous; write `@` or `multiply`"
            raise error(TypeError, message)
        return self * other

    @following_precision
    def __truediv__(self, other: ArrayLike) -> Self:
        if is_sparse(other):
            raise error(TypeError, "a sparse array can be divided only by a dense one or a number")
        return self._mapped(fnp.divide, self._at_entries(other))

    def __eq__(self, other: object) -> bool:
        raise error(TypeError, "sparse arrays are not compared: use `toarray()` or `data`")

    __hash__ = None  # type: ignore[assignment]
    __iter__ = None


class csr_array(SparseArray):
    """A sparse matrix whose pattern is constant, and whose values may be traced.

    Entries are sorted by rows and then by columns, and those in one place are summed.

    As SciPy's, it is called as `csr_array(arg1, shape=None, dtype=None, copy=False)`. `arg1` is
    `(data, (rows, columns))`, `(data, indices, indptr)`, a dense or sparse matrix, or a shape.
    Indices must be known while tracing. The default shape is the least that holds the entries.

    Raises:
        ValueError: If an index is negative or out of range.

    >>> import funcarr, funcarr.numpy as np
    >>> def total(values):
    ...     return (csr_array((values, ([0, 0, 1], [1, 1, 0]))) @ np.array([2.0, 3.0])).sum()
    >>> funcarr.grad(total)(np.ones(3))
    Array([3., 3., 2.], dtype=float64)
    """

    __slots__ = ()
    format = "csr"

    @property
    def indices(self) -> NDArray:
        """The column of each value."""
        return self.pattern.indices

    @property
    def indptr(self) -> NDArray:
        """Where the values of each row start, and then their number."""
        return self.pattern.indptr


class coo_array(SparseArray):
    """Like `csr_array`, with `row` and `col`. Unlike SciPy's, it too is sorted and summed at once.

    >>> coo_array(([1, 2, 4], ([1, 0, 1], [0, 1, 0]))).data
    Array([2, 5], dtype=int64)
    """

    __slots__ = ()
    format = "coo"

    @property
    def row(self) -> NDArray:
        """The row of each value."""
        return self.pattern.rows

    @property
    def col(self) -> NDArray:
        """The column of each value."""
        return self.pattern.indices

    @property
    def coords(self) -> tuple[NDArray, NDArray]:
        """`(row, col)`."""
        return self.row, self.col


def _register(kind: type[SparseArray]) -> None:
    register_node(
        kind,
        lambda x: ((x.data,), x.pattern, (GetAttrKey("data"),)),
        lambda pattern, children: kind.on(pattern, *children),
    )


_register(csr_array)
_register(coo_array)
