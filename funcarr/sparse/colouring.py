"""Choosing few products with a Jacobian from which all its entries can be read.

Columns that share no row have one colour, and one forward derivative gives them all. Likewise one
reverse derivative gives rows that share no column.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from funcarr import lax
from funcarr.core.array import Array, from_numpy
from funcarr.core.types import NDArray, Shape
from funcarr.transforms.jit import jit

__all__ = ["Colouring", "colour"]

_PALETTE = 62  # colours that fit in an int64, with room to add one


class Colouring(NamedTuple):
    """The colour of each column and row, or -1, and where each entry lies among the products.

    The forward products come first, one after another, and then the reverse ones.
    """

    columns: NDArray
    rows: NDArray
    positions: NDArray


def colour(pattern: sparse.csr_array) -> Colouring:
    """Colour a pattern whose indices are sorted."""
    (height, width), columns = pattern.shape, pattern.indices.astype(np.int64)
    rows = np.repeat(np.arange(height), np.diff(pattern.indptr))
    forward = _by_forward_mode(rows, columns)
    of_columns = _colour_columns(rows[forward], columns[forward], (height, width))
    of_rows = _colour_columns(columns[~forward], rows[~forward], (width, height))
    start = (of_columns.max(initial=-1) + 1) * height
    positions = np.where(
        forward, of_columns[columns] * height + rows, start + of_rows[rows] * width + columns
    )
    return Colouring(of_columns, of_rows, positions)


def _longest(lines: NDArray) -> int:
    return int(np.bincount(lines).max(initial=0))


def _by_forward_mode(rows: NDArray, columns: NDArray) -> NDArray:
    """Which entries to get by forward mode: those of the short rows, or of the long columns.

    A dense row would give each column its own colour, but takes only one reverse product.
    """

    def cost(forward: NDArray) -> int:
        reverse = _longest(columns[~forward])
        return _longest(rows[forward]) + reverse + (reverse > 0)  # a reverse pass has its own cost

    def splits(lines: NDArray) -> Iterator[NDArray]:
        orders = np.frexp(np.bincount(lines))[1].astype(np.int8)
        return (orders[lines] <= most for most in np.unique(orders))

    everything = np.ones(len(rows), bool)
    choices = itertools.chain(
        [everything, ~everything], splits(rows), (~s for s in splits(columns))
    )
    return min(choices, key=cost)


def _colour_columns(rows: NDArray, columns: NDArray, shape: Shape) -> NDArray:
    """Colours that differ within each row, for the columns that have entries."""
    matrix = sparse.csc_array((np.ones(len(rows), bool), (rows, columns)), shape)
    is_used, least = np.diff(matrix.indptr) > 0, max(_longest(rows), 1)
    cyclic = (np.cumsum(is_used) - 1) % least
    # The longest row is a lower bound on the colours. Cycling through that many is optimal if no
    # row gets one twice, as in banded and block matrices, and it saves the greedy search.
    seen = sparse.csr_array((matrix.data, (rows, cyclic[columns])), (shape[0], least))
    return np.where(is_used, cyclic if seen.nnz == len(rows) else _greedy(matrix), -1)


def _greedy(matrix: sparse.csc_array) -> NDArray:
    """Give each column the first colour that none of its rows has, one palette after another."""
    colours, first = np.full(matrix.shape[1], -1), 0
    rows, starts = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    taken = np.zeros(matrix.shape[0], np.int64)
    while (waiting := colours < 0).any():
        stops = np.where(waiting, starts[1:], starts[:-1])
        bits = np.asarray(_first_free(*map(from_numpy, (taken, rows, starts[:-1], stops))))
        colours = np.where(waiting & (bits > 0), first + np.frexp(bits)[1] - 1, colours)
        first += _PALETTE
    return colours


@jit
def _first_free(taken: Array, rows: Array, starts: Array, stops: Array) -> Array:
    """Each column's colour as a bit, or zero if none is free. `taken` has those of each row."""

    def column(taken: Array, span: tuple[Array, Array]) -> tuple[Array, Array]:
        near = lax.fori_loop(*span, lambda k, near: near | taken[rows[k]], 0)
        free = ~near & (near + 1) & ((1 << _PALETTE) - 1)
        return lax.fori_loop(*span, lambda k, taken: taken.at[rows[k]].add(free), taken), free

    bits: Array = lax.scan(column, taken, (starts, stops))[1]
    return bits
