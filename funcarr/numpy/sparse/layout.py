"""A sparse product as a few dense operations, which the compiler vectorises and shares out.

Diagonals that are mostly full multiply shifted copies of the vector, and need no indices. The other
entries of each row are cut into *runs* of one width, so the program has the same few steps however
uneven the rows are. The gaps in both are gated, so that an infinity in the vector reaches only the
rows that have an entry for it.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, from_numpy
from funcarr.core.interpret import build
from funcarr.core.types import INT64, ArrayType, NDArray, Shape
from funcarr.lax.promotion import promote
from funcarr.transforms.runner import Runner

__all__ = ["Layout"]

_MOST_DIAGONALS = 32  # each is a few equations, and a cube's stencil has 27
_WIDTHS = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64
_SCATTER_COST = 2  # of adding a run to its row, in entries
_BLOCK = 16  # runs that lie side by side, so that vectors of them are read in one stream


class _Form(NamedTuple):
    """What the program depends on. Patterns of one form share their compiled code."""

    shape: Shape
    offsets: tuple[int, ...]
    has_gaps: tuple[bool, ...]


class Layout:
    """How the entries of one pattern are arranged for products.

    Attributes:
        sources: For each diagonal, and then for the runs, the entry in each slot.
        tables: Where the diagonals that have gaps are filled. Then the runs' columns, with -1 for
            a gap, and their rows unless each row is one run.
    """

    def __init__(self, shape: Shape, rows: NDArray, columns: NDArray) -> None:
        entries, shifts = np.arange(len(rows), dtype=rows.dtype), columns - rows
        offsets = _full_diagonals(shifts, shape[0])
        sources, tables, has_gaps = [], [], []
        for offset in offsets:
            span, own = _span(shape, offset), entries[shifts == offset]
            sources.append(_filled((len(span),), (rows[own] - span.start,), own))
            has_gaps.append(len(own) < len(span))
            tables += [sources[-1] >= 0] * has_gaps[-1]
        if len(rest := entries[~np.isin(shifts, offsets)]):
            size, slots, run_rows = _runs(rows[rest], shape[0])
            sources.append(_filled(size, slots, rest))
            tables += [_filled(size, slots, columns[rest]), *run_rows]
        self.form = _Form(shape, offsets, tuple(has_gaps))
        self.sources, self.tables = list(map(from_numpy, sources)), list(map(from_numpy, tables))

    def arranged(self, data: Array) -> list[Array]:
        """The values of a matrix, in the order in which products read them."""
        return [p.gate(places >= 0, _read(data, places)) for places in self.sources]

    def multiply(self, arranged: Sequence[Array], x: Array) -> Array:
        """The product with the first axis of `x`."""
        operands = [x, *arranged, *self.tables]
        if not arranged:
            return p.zeros(x.type.with_shape((self.form.shape[0], *x.shape[1:])))
        return _runner(self.form, len(arranged), *(y.type for y in operands))(operands)[0]


def _full_diagonals(shifts: NDArray, height: int) -> tuple[int, ...]:
    offsets, counts = np.unique(shifts, return_counts=True)
    full = offsets[2 * counts > height]
    return tuple(full.tolist()) if len(full) <= _MOST_DIAGONALS else ()


def _span(shape: Shape, offset: int) -> range:
    """The rows that a diagonal crosses."""
    return range(max(0, -offset), min(shape[0], shape[1] - offset))


def _filled(shape: Shape, slots: tuple[NDArray, ...], values: NDArray) -> NDArray:
    table = np.full(shape, -1, values.dtype)
    table[slots] = values
    return table


def _runs(rows: NDArray, height: int) -> tuple[Shape, tuple[NDArray, ...], list[NDArray]]:
    """The shape of the slots, the slot of each entry, and the runs' rows if they are needed."""
    lengths = np.bincount(rows, minlength=height)
    along = np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]
    sizes, repeats = np.unique(lengths, return_counts=True)
    cost, width = min((-(-sizes // w) @ repeats * (w + _SCATTER_COST), w) for w in _WIDTHS)
    if int(sizes[-1]) * height <= cost:
        width, count, runs, run_rows = int(sizes[-1]), height, rows, []
    else:
        counts = -(-lengths // width)
        count, runs = int(counts.sum()), (np.cumsum(counts) - counts)[rows] + along // width
        run_rows = [np.repeat(np.arange(height, dtype=rows.dtype), counts)]
    slots = runs // _BLOCK, along % width, runs % _BLOCK
    return (-(-count // _BLOCK), width, _BLOCK), slots, run_rows


def _read(x: Array, places: Array) -> Array:
    # The tables stay in 32 bits, since a product waits for memory.
    return p.gather(x, p.cast(p.relu(places), INT64), batch=0)


def _over_rows(y: Array, x: Array) -> Array:
    return p.broadcast_along(y, x.shape, range(y.ndim))


def _terms(values: Array, x: Array, filled: Array | None) -> Array:
    x = x if filled is None else p.gate(_over_rows(filled, x), x)
    return _over_rows(values, x) * x


def _diagonal(shape: Shape, offset: int, values: Array, filled: Array | None, x: Array) -> Array:
    span, others = _span(shape, offset), x.shape[1:]
    terms = _terms(values, p.take_range(x, 0, range(span[0] + offset, span.stop + offset)), filled)
    if len(span) == shape[0]:
        return terms
    window = (span, *p.whole_window(others))
    return p.assemble(terms, shape=(shape[0], *others), windows=(window,), add=False)


def _product(form: _Form, count: int, x: Array, *operands: Array) -> list[Array]:
    (x, *values), tables = promote(x, *operands[:count]), iter(operands[count:])
    parts = [
        _diagonal(form.shape, offset, own, next(tables) if has_gaps else None, x)
        for offset, has_gaps, own in zip(form.offsets, form.has_gaps, values)
    ]
    if len(parts) == count:
        return [functools.reduce(p.add, parts)]
    columns, rows = next(tables), next(tables, None)
    sums = p.reduce_sum(_terms(values[-1], _read(x, columns), columns >= 0), axes=(1,))
    sums = p.reshape_to(sums, (len(sums) * _BLOCK, *x.shape[1:]))
    sums = p.take_range(sums, 0, range(form.shape[0] if rows is None else len(rows)))
    if rows is None:
        return [functools.reduce(p.add, parts, sums)]
    parts = parts or [p.zeros(x.type.with_shape((form.shape[0], *x.shape[1:])))]
    return [p.scatter_add(functools.reduce(p.add, parts), sums, p.cast(rows, INT64), batch=0)]


@functools.lru_cache(256)
def _runner(form: _Form, count: int, *types: ArrayType) -> Runner:
    return Runner(build(functools.partial(_product, form, count), types))
