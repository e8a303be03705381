"""Running chains of statements block by block along an axis that they all share.

This undoes `vmap`. Temporaries shrink to one block and stay in cache, each block of a batched loop
stops on its own, and the blocks are what threads share out.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from funcarr.compiler import tuning
from funcarr.compiler.ir.buffers import Access, Buffer, Place, Store
from funcarr.compiler.ir.loops import Nest, Statement, Tile, work
from funcarr.compiler.lowering.unrolling import as_loops
from funcarr.compiler.passes.cuts import Cut, Cutter, Use
from funcarr.compiler.passes.grouping import group
from funcarr.compiler.target import Sizes, Target
from funcarr.core.types import ArrayType
from funcarr.scalar.affine import Affine, Counter, Index


def tile(statements: list[Statement], target: Target) -> None:
    """Replace groups of statements by tiles, at the outermost level that allows it."""
    _tile_block(statements, target, Cutter(statements))


class _Options(NamedTuple):
    """The cuts that a group of statements allows, the best first."""

    cuts: list[Cut]
    work: float


def _start(target: Target, cutter: Cutter, statement: Statement) -> _Options | None:
    cuts = sorted(target.worthwhile(statement, cutter.cuts(statement)), key=target.cost)
    return _Options(cuts, work([statement], lambda _: 1)) if cuts else None


def _merge(target: Target, a: _Options, b: _Options) -> _Options | None:
    heavy, light = (a, b) if a.work >= b.work else (b, a)
    # A little work that shares the cache is not worth a worse cut for a lot.
    kept = heavy.cuts[:1] if light.work < heavy.work / 16 else heavy.cuts
    joined = [x.joined(y) if x.divides_with(y) else None for x in heavy.cuts for y in light.cuts]
    if not any(joined[: len(kept) * len(light.cuts)]):
        return None
    cuts = list(filter(None, joined))[: tuning.MOST_CUTS]
    return _Options(sorted(cuts, key=target.cost) if len(cuts) > 1 else cuts, a.work + b.work)


def _tile_block(statements: list[Statement], target: Target, cutter: Cutter) -> None:
    result: list[Statement] = []
    for members, options in group(
        statements, partial(_start, target, cutter), partial(_merge, target)
    ):
        private = cutter.private_to(members) if options else set()
        if options and (sizes := target.choose(members, options.cuts[0], private)):
            tiled, combining = _as_tile(members, options.cuts[0], sizes, private)
            _tile_block(combining, target, cutter)
            result += [tiled, *combining]
            continue
        for statement in members:
            for block in statement.blocks:
                _tile_block(block, target, cutter)
        result += members
    statements[:] = result


def _as_tile(
    body: list[Statement], cut: Cut, sizes: Sizes, private: set[Buffer]
) -> tuple[Tile, list[Statement]]:
    """The tile, and the nests that add up its chunks' partial results, in a fixed order."""
    tiled, combining = Tile(cut.extent, sizes.block, Counter(sizes.chunks), cut.axes, [], body), []
    for buffer, use in cut.uses.items():
        if use is Use.COMBINED:
            combining += _combine_in_chunks(tiled, buffer)
        elif buffer in private and (isinstance(use, int) or not _is_written_by_parts(buffer, cut)):
            buffer.place = Place.PRIVATE
            buffer.window = (use, sizes.block) if isinstance(use, int) else None
            tiled.private.append(buffer)
    return tiled, combining


def _is_written_by_parts(buffer: Buffer, cut: Cut) -> bool:
    return buffer.type.size > 1 and any(buffer in nest.uses[1] for nest in cut.axes)


def _combine_in_chunks(tiled: Tile, buffer: Buffer) -> list[Statement]:
    nest = next(n for n in tiled.axes if buffer in n.uses[1])
    model, chunks = next(s for s in nest.stores if s.access.buffer is buffer), tiled.chunk.extent
    parts, shape = buffer, tuple(buffer.shape[axis] for axis in buffer.order)
    own: Index = ()
    if chunks > 1:
        type = ArrayType((chunks, *buffer.shape), buffer.dtype)
        parts, own = Buffer(type, (0, *(k + 1 for k in buffer.order))), (Affine.of(tiled.chunk),)
        parts.is_partial = True

    def in_chunk(store: Store, index: Index) -> Store:
        return store._replace(access=Access(parts, (*own, *index)), fresh=False)

    def unpermuted(index: Index) -> Index:
        return tuple(index[buffer.order.index(axis)] for axis in range(len(shape)))

    def add_up(index: Index) -> Store:
        part = parts.load((index[0], *unpermuted(index[1:])))
        return model._replace(access=Access(buffer, unpermuted(index[1:])), value=part)

    nest.change_stores(lambda s: in_chunk(s, s.access.index) if s.access.buffer is buffer else s)
    if model.fresh or chunks > 1:
        tiled.before.append(_nest_over(shape, lambda i: in_chunk(model, unpermuted(i)).cleared()))
    return [_nest_over((chunks, *shape), add_up)] if chunks > 1 else []


def _nest_over(shape: tuple[int, ...], store: Callable[[Index], Store]) -> Nest:
    domain = as_loops(shape)
    return Nest(domain.extents, list(map(store, domain.indices())))
