"""Where the loops of a nest, and the tile around it, have got to."""

from __future__ import annotations

from collections.abc import Iterator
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


def loops_of(nest: Nest, block: Block | None) -> tuple[dict[Axis, int], dict[Axis, Position]]:
    """The trip count and the first position of each loop, within a block."""
    extents = {Axis(k, n): n for k, n in enumerate(nest.shape)}
    positions = dict.fromkeys(extents, Position())
    if block and nest in block.tile.axes:
        axis = Axis(block.tile.axes[nest], block.tile.extent)
        extents[axis], positions[axis] = block.size, Position(start=block.start)
    return extents, positions


def blocks_of(f: Function, tile: Tile, chunk: Value) -> Iterator[Block]:
    """Open the loop over a chunk's whole blocks, and then the shorter last one if it has that."""
    whole, rest = divmod(tile.extent, tile.block)
    ends = (f.op("mul", k, whole + bool(rest)) for k in (chunk, f.op("add", chunk, 1)))
    first, last = (f.op("udiv", end, tile.chunk.extent) for end in ends)
    if tile.chunk.extent == whole and not rest:
        yield Block(tile, f.op("mul", chunk, tile.block), tile.block)
        return
    stop = intrinsic(f, "smin", last, integer(whole))
    with f.when(f.op("icmp slt", first, stop)), f.loop(stop, start=first) as loop:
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
    aligned: bool = False  # whether each vector in memory starts at a multiple of its size
