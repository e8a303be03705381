"""Which columns of a Jacobian each element of an array depends on.

That is a boolean sparse matrix with a row for each element. A long row is replaced by one new
column, a hub, that stands for it, so `x - mean(x)` has two entries a row and not all of them. Hubs
are substituted only at the end, and only those that the results need.
"""

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from funcarr.core.errors import error
from funcarr.core.types import NDArray, Shape

__all__ = ["Columns", "Rows", "links", "numbered"]

Rows: TypeAlias = Any  # a `scipy.sparse.csr_array` of booleans

_LONG_ROW = 32
_MOST_ENTRIES = 1 << 28


def numbered(shape: Shape, start: int = 0) -> NDArray:
    """Each element's position."""
    return np.arange(start, start + math.prod(shape)).reshape(shape)


def links(targets: NDArray, sources: NDArray | int, shape: Shape) -> Rows:
    """The matrix with an entry at each pair of positions. They broadcast."""
    targets, sources = (x.ravel() for x in np.broadcast_arrays(targets, sources))
    return sparse.csr_array((np.ones(len(targets), bool), (targets, sources)), shape)


class Columns:
    """The columns of a Jacobian and the hubs after them, with operations on rows over those."""

    def __init__(self, count: int) -> None:
        self.width = count
        self._hubs: list[Rows] = []  # each defines the columns that follow its own last

    def empty(self, size: int) -> Rows:
        return sparse.csr_array((size, self.width), dtype=bool)

    def _widened(self, rows: Rows) -> Rows:
        if rows.shape[1] == self.width:
            return rows
        return sparse.csr_array((rows.data, rows.indices, rows.indptr), (rows.shape[0], self.width))

    def stacked(self, parts: Sequence[Rows]) -> Rows:
        return sparse.vstack([self.empty(0), *map(self._widened, parts)], format="csr")

    def union(self, parts: Iterable[Rows]) -> Rows:
        parts = list(parts)  # making them may add hubs
        return self._shortened(functools.reduce(operator.add, map(self._widened, parts)))

    def through(self, matrix: Rows, rows: Rows) -> Rows:
        """For each row of the matrix, the union of the rows that it names."""
        return self._shortened(matrix @ rows)

    def linked(self, targets: NDArray, sources: NDArray | int, size: int, rows: Rows) -> Rows:
        """`size` rows, of which each target holds the rows of all its sources."""
        return self.through(links(targets, sources, (size, rows.shape[0])), rows)

    def pooled(self, rows: Rows, groups: NDArray, wanted: NDArray) -> Rows:
        """For each group that is `wanted`, the union of all the rows that `groups` puts in it."""
        count = 1 + max(np.max(groups, initial=0), np.max(wanted, initial=0))
        pools = self.linked(np.ravel(groups), np.arange(rows.shape[0]), count, rows)
        return pools[np.ravel(wanted)]

    def _shortened(self, rows: Rows) -> Rows:
        """The rows, with a new hub in place of each long one."""
        lengths = np.diff(rows.indptr)
        (long,) = np.nonzero(lengths > _LONG_ROW)
        if not len(long):
            return rows
        self._hubs.append(self._widened(rows[long]))
        names, self.width = numbered(long.shape, self.width), self.width + len(long)
        (short,) = np.nonzero(lengths <= _LONG_ROW)
        kept = links(short, short, (len(lengths),) * 2) @ rows
        return self._widened(kept) + links(long, names, (len(lengths), self.width))

    def without_hubs(self, rows: Rows) -> Rows:
        """The same rows over the Jacobian's own columns."""
        rows = self._widened(rows)
        for hubs in reversed(self._hubs):
            rows, named = rows[:, : hubs.shape[1]], rows[:, hubs.shape[1] :]
            if named.nnz:
                _require_sparse(named, hubs)
                rows = rows + named @ hubs
        return rows


def _require_sparse(named: Rows, hubs: Rows) -> None:
    """Refuse a product before making it, if the longest hub of each row is too much already."""
    lengths = np.diff(hubs.indptr).astype(np.int64)[named.indices]
    starts = named.indptr[:-1][np.diff(named.indptr) > 0]
    if (least := np.maximum.reduceat(lengths, starts).sum()) > _MOST_ENTRIES:
        raise error(
            ValueError,
            f"this derivative is not sparse: its pattern has at least {least:,} entries, and the "
            f"limit is {_MOST_ENTRIES:,}. Use `jvp`, `vjp` or `hvp` for its products with vectors.",
        )
