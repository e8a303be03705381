"""Where the loops of a nest, and the tile around it, have got to."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext
from typing import NamedTuple

from funcarr.backends.llvm.builder import Function, Value, integer
from funcarr.backends.llvm.expressions import (
    intrinsic,
)
from funcarr.compiler.ir.loops import Nest, Tile
from funcarr.scalar.affine import Axis

_ZERO = integer(0)


class Position(NamedTuple):
    """Where a loop has got to: `start + value + offset`. `start` is that of a tile's block."""

    value: Value = _ZERO
    offset: int = 0
    start: Value | None = None


class Block(NamedTuple):
    """The block that a tile is at."""

    tile: Tile
    start: Value
    size: int


def loops_of(nest: Nest, *blocks: Block) -> tuple[dict[Axis, int], dict[Axis, Position]]:
    """The trip count and the first position of each loop, within these blocks."""
    extents = {Axis(k, n): n for k, n in enumerate(nest.shape)}
    positions = dict.fromkeys(extents, Position())
    for tile, start, size in blocks:
        if nest in tile.axes:
            axis = Axis(tile.axes[nest], tile.extent)
            extents[axis], positions[axis] = size, Position(start=start)
    return extents, positions


def blocks_of(f: Function, tile: Tile, chunk: Value) -> Iterator[Block]:
    """Open the loop over a chunk's whole blocks, and then the shorter last one if it has that."""
    whole, rest = divmod(tile.extent, tile.block)
    count, chunks = whole + bool(rest), tile.chunk.extent
    # LLVM spends as long on a branch as on a dozen instructions, so none is written in vain.
    if chunks == count:
        last = f.op("add", chunk, 1)
        with f.when(f.op("icmp slt", chunk, whole)) if rest else nullcontext():
            yield Block(tile, f.op("mul", chunk, tile.block), tile.block)
    else:
        ends = (f.op("mul", k, count) for k in (chunk, f.op("add", chunk, 1)))
        first, last = (f.op("udiv", end, chunks) for end in ends)
        stop, step = intrinsic(f, "smin", last, integer(whole)) if rest else last, 1
        if tile.alternates:
            first, stop, step = chunk, integer(whole), chunks
        may_be_empty = count < (2 * chunks if rest else chunks)
        guard = f.when(f.op("icmp slt", first, stop)) if may_be_empty else nullcontext()
        with guard, f.loop(stop, first, step) as loop:
            yield Block(tile, f.op("mul", loop.index, tile.block), tile.block)
    if rest:
        with f.when(f.op("icmp sgt", last, whole)):
            yield Block(tile, integer(whole * tile.block), rest)


class Lanes(NamedTuple):
    """The axis that lanes run along, how many there are, and which of them count."""

    axis: Axis | None = None
    width: int = 1
    mask: Value | None = None
    active: Value | int = 1
