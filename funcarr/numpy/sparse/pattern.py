"""Where a sparse matrix has its entries. This is all computed with NumPy, and never traced."""

import collections
import weakref
from collections.abc import Hashable
from typing import Self

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, from_numpy
from funcarr.core.keys import computed_once
from funcarr.core.types import NDArray, Shape
from funcarr.numpy.sparse.layout import Layout

__all__ = ["Pattern", "summed_into", "taken"]

_LARGEST_INT32 = 2**31 - 1


class Pattern:
    """Compressed rows, with rising columns in each. Equal patterns are one object.

    So `jit` tells them apart at no cost, and what is worked out for one serves all its matrices.
    """

    shape: Shape
    indptr: NDArray
    indices: NDArray

    def __new__(cls, shape: Shape, indptr: NDArray, indices: NDArray) -> Self:
        dtype = np.int32 if max(*shape, len(indices)) <= _LARGEST_INT32 else np.int64
        bits = [x.astype(dtype, copy=False).tobytes() for x in (indptr, indices)]
        fresh = super().__new__(cls)
        fresh.shape = tuple(map(int, shape))
        fresh.indptr, fresh.indices = (np.frombuffer(x, dtype) for x in bits)
        found: Self = _alive.setdefault((fresh.shape, *bits), fresh)  # type: ignore[assignment]
        if found is fresh:
            _recent.append(found)
        return found

    @staticmethod
    def of_entries(shape: Shape, rows: NDArray, columns: NDArray) -> tuple["Pattern", NDArray]:
        """The pattern of these positions, which may repeat, and the place in it of each."""
        rows, columns = rows.astype(np.int64), columns.astype(np.int64)
        if shape[0] * shape[1] < 2**63:
            order = np.argsort(rows * shape[1] + columns, kind="stable")
        else:
            order = np.lexsort((columns, rows))
        rows, columns = rows[order], columns[order]
        is_new, places = np.ones(len(order), bool), np.empty_like(order)
        is_new[1:] = (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1])
        places[order] = np.cumsum(is_new) - 1
        indptr = np.append(0, np.cumsum(np.bincount(rows[is_new], minlength=shape[0])))
        return Pattern(shape, indptr, columns[is_new]), places

    def __reduce__(self) -> tuple[object, ...]:
        return Pattern, (self.shape, self.indptr, self.indices)

    def __repr__(self) -> str:
        return f"Pattern({self.shape[0]} x {self.shape[1]}, {self.nnz} entries)"

    @property
    def nnz(self) -> int:
        return len(self.indices)

    @computed_once
    def rows(self) -> NDArray:
        """The row of each entry."""
        rows = np.repeat(np.arange(self.shape[0], dtype=self.indices.dtype), np.diff(self.indptr))
        rows.flags.writeable = False
        return rows

    @computed_once
    def operands(self) -> tuple[Array, Array]:
        """`indices` and `indptr`, for a program to take."""
        return from_numpy(self.indices), from_numpy(self.indptr)

    @computed_once
    def transposed(self) -> tuple["Pattern", NDArray]:
        """The transpose, and the place in it of each entry."""
        return Pattern.of_entries(self.shape[::-1], self.indices, self.rows)

    @computed_once
    def layout(self) -> Layout:
        return Layout(self.shape, self.rows, self.indices)


_alive: weakref.WeakValueDictionary[Hashable, Pattern] = weakref.WeakValueDictionary()
# Nothing else holds the pattern of a matrix that a loop builds anew in each step.
_recent: collections.deque[Pattern] = collections.deque(maxlen=4)


def taken(values: Array, places: NDArray) -> Array:
    """`values[places]`, for places that are known to be in range."""
    return p.gather(values, from_numpy(places, np.int64), batch=0)


def summed_into(values: Array, places: NDArray, size: int) -> Array:
    """For each place up to `size`, the sum of the values that go there."""
    if len(places) == size:
        sources = np.full(size, -1)
        sources[places] = np.arange(size)
        if np.array_equal(sources, np.arange(size)):
            return values
        if sources.min() >= 0:  # reading is vectorised, and writing is not
            return taken(values, sources)
    totals = p.zeros(values.type.with_shape((size,)))
    return p.scatter_add(totals, values, from_numpy(places, np.int64), batch=0)
