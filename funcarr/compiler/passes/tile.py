"""Running chains of statements block by block along axes that they all share.

This undoes `vmap`. Temporaries shrink to one block and stay in cache, each block of a batched loop
stops on its own, and the blocks are what threads share out. Each further axis is a tile inside the
last.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from funcarr.compiler import tuning
from funcarr.compiler.ir.buffers import Access, Buffer, Place, Store
from funcarr.compiler.ir.loops import Nest, Statement, Tile
from funcarr.compiler.lowering.unrolling import as_loops
from funcarr.compiler.passes.cuts import Cut, Cutter, Use
from funcarr.compiler.passes.grouping import group
from funcarr.compiler.target import Division, Target
from funcarr.core.types import ArrayType
from funcarr.scalar.affine import Affine, Counter, Index, combine, row_major_strides
from funcarr.transforms.huge import dwarfs


def tile(statements: list[Statement], target: Target, whole: list[Statement] | None = None) -> None:
    """Replace groups of statements by tiles, at the outermost level that allows it.

    `whole` is the program, if they are only a block inside it.
    """
    _tile_block(statements, target, Cutter(whole or statements))


class _Options(NamedTuple):
    """The cuts that a group of statements allows, the best first."""

    cuts: list[Cut]
    work: float
    span: float  # the busiest core's work, if each statement were cut as suits it alone
    huge: frozenset[Buffer]  # the temporaries that dwarf the rest, and must never be held whole


def _start(
    target: Target, cutter: Cutter, huge: frozenset[Buffer], statement: Statement
) -> _Options | None:
    cuts = sorted(target.worthwhile(statement, cutter.cuts(statement)), key=target.cost)
    if not cuts:
        return None
    work = target.work(statement)
    return _Options(cuts, work, target.span(cuts, work), huge.intersection(cuts[0].uses))


def _merge(target: Target, a: _Options, b: _Options) -> _Options | None:
    if len(a.cuts[0].axes) + len(b.cuts[0].axes) > tuning.MOST_TILED_NESTS and not (
        a.huge or b.huge
    ):
        return None
    heavy, light = (a, b) if a.work >= b.work else (b, a)
    joined = [x.joined(y) if x.divides_with(y) else None for x in heavy.cuts for y in light.cuts]
    if not (cuts := list(filter(None, joined))[: tuning.MOST_CUTS]):
        return None
    cuts = sorted(cuts, key=target.cost) if len(cuts) > 1 else cuts
    merged = _Options(cuts, a.work + b.work, a.span + b.span, a.huge | b.huge)
    if a.huge or b.huge:
        return merged if _may_share_huge(a, b, cuts) else None
    # A little work that shares the cache is not worth a worse cut for a lot.
    if light.work < heavy.work / 16 and not any(joined[: len(light.cuts)]):
        return None
    passed = (x for x in a.cuts[0].written.intersection(b.cuts[0].uses) if x.place is Place.SHARED)
    saves_memory = sum(buffer.nbytes for buffer in passed) > target.most_passed_bytes
    loss = tuning.LOST_SPAN_FOR_MEMORY if saves_memory else tuning.LOST_SPAN
    return merged if target.span(cuts, merged.work) <= loss * merged.span else None


def huge_buffers(statements: list[Statement]) -> frozenset[Buffer]:
    """The results of products that dwarf their operands, and what is made of them at that size."""
    found: set[Buffer] = set()
    for nest in statements:
        if isinstance(nest, Nest):
            reads, writes = nest.uses
            sizes = {b.type.size for b in found.intersection(reads)}
            source = max(b.type.size for b in reads) if nest.is_product and reads else math.inf
            found.update(b for b in writes if b.type.size in sizes or dwarfs(b.type.size, source))
    return frozenset(b for b in found if b.place is Place.SHARED)


def _may_share_huge(a: _Options, b: _Options, cuts: list[Cut]) -> bool:
    """Whatever it costs in parallelism, so long as a block of what is huge stays small.

    A statement that comes before must cost no cut, since those to come may need any.
    """
    holder, other = (a, b) if a.huge else (b, a)
    follows = other.huge or not holder.cuts[0].written.isdisjoint(other.cuts[0].uses)
    if not follows:
        return len(cuts) >= len(holder.cuts)
    largest = max(buffer.type.size for buffer in a.huge | b.huge)
    rows = math.prod(cut.extent for cut in cuts)
    return largest <= rows * min(tuning.LONGEST_HUGE_ROW, largest // 64)


def _tile_block(statements: list[Statement], target: Target, cutter: Cutter) -> None:
    result: list[Statement] = []
    for members, options in group(
        statements,
        partial(_start, target, cutter, huge_buffers(statements)),
        partial(_merge, target),
    ):
        private = cutter.private_to(members) if options else set()
        if options and (divisions := target.choose(members, options.cuts, private)):
            clearing, tiled, adding = as_tile(members, divisions, private)
            for block in (clearing, adding):
                _tile_block(block, target, cutter)
            result += [*clearing, tiled, *adding]
            continue
        for statement in members:
            is_whole = isinstance(statement, Tile) or target.keeps_whole(statement)
            for block in () if is_whole else statement.blocks:
                _tile_block(block, target, cutter)
        result += members
    statements[:] = result


def as_tile(
    body: list[Statement], divisions: list[Division], private: set[Buffer]
) -> tuple[list[Statement], Tile, list[Statement]]:
    """The tile, between what clears its chunks' partial results and what adds them up in order."""
    tiles: list[Tile] = []
    for cut, block, chunks in reversed(divisions):
        tiles.insert(0, Tile(cut.extent, block, Counter(chunks), cut.axes, [], body))
        body = [tiles[0]]
    clearing, adding = list[Statement](), list[Statement]()
    for buffer in divisions[0].cut.uses:
        uses = [division.cut.uses[buffer] for division in divisions]
        if combining := [tile for tile, use in zip(tiles, uses) if use is Use.COMBINED]:
            # A chunk can clear its own part only if no other chunk shares that.
            first = tiles[0].before if len(combining) == len(tiles) else clearing
            adding += _combine_in_chunks(combining, buffer, first)
        elif buffer in private and all(
            isinstance(use, int) or not _is_written_by_parts(buffer, division.cut)
            for use, division in zip(uses, divisions)
        ):
            buffer.place = Place.PRIVATE
            buffer.windows |= {k: t.block for k, t in zip(uses, tiles) if isinstance(k, int)}
            tiles[0].private.append(buffer)
    return clearing, tiles[0], adding


def _is_written_by_parts(buffer: Buffer, cut: Cut) -> bool:
    return buffer.type.size > 1 and any(buffer in nest.uses[1] for nest in cut.axes)


def _combine_in_chunks(
    tiles: list[Tile], buffer: Buffer, clearing: list[Statement]
) -> list[Statement]:
    nest = next(n for n in tiles[0].axes if buffer in n.uses[1])
    model = next(s for s in nest.stores if s.access.buffer is buffer)
    counts = tuple(tile.chunk.extent for tile in tiles)
    chunks, parts, shape = math.prod(counts), buffer, tuple(buffer.shape[k] for k in buffer.order)
    own: Index = ()
    if chunks > 1:
        type = ArrayType((chunks, *buffer.shape), buffer.dtype)
        parts = Buffer(type, (0, *(k + 1 for k in buffer.order)))
        own = (combine([Affine.of(tile.chunk) for tile in tiles], row_major_strides(counts)),)
        parts.is_partial = True

    def in_parts(store: Store, index: Index) -> Store:
        return store._replace(access=Access(parts, index), fresh=False)

    def unpermuted(index: Index) -> Index:
        return tuple(index[buffer.order.index(axis)] for axis in range(len(shape)))

    def add_up(index: Index) -> Store:
        part = parts.load((index[0], *unpermuted(index[1:])))
        return model._replace(access=Access(buffer, unpermuted(index[1:])), value=part)

    def clear(index: Index) -> Store:
        """Of this chunk's part, or of the one that the index has a further entry for."""
        part, rest = index[: len(index) - len(shape)], index[len(index) - len(shape) :]
        return in_parts(model, (*(part or own), *unpermuted(rest))).cleared()

    nest.change_stores(
        lambda s: in_parts(s, (*own, *s.access.index)) if s.access.buffer is buffer else s
    )
    if model.fresh or chunks > 1:
        is_ahead = clearing is not tiles[0].before and chunks > 1
        clearing.append(_nest_over((chunks,) * is_ahead + shape, clear))
    return [_nest_over((chunks, *shape), add_up)] if chunks > 1 else []


def _nest_over(shape: tuple[int, ...], store: Callable[[Index], Store]) -> Nest:
    domain = as_loops(shape)
    return Nest(domain.extents, list(map(store, domain.indices())))
