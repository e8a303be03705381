"""Running chains of statements block by block along an axis that they all share.

This undoes `vmap`. Temporaries shrink to one block and stay in cache, each block of a batched loop
stops on its own, and the blocks are what threads share out.
"""

from collections.abc import Callable, Sequence

from funcarr.compiler.cuts import Cut, Cutter, Use
from funcarr.compiler.grouping import group
from funcarr.compiler.loops import Access, Buffer, Nest, Place, Statement, Store, Tile
from funcarr.compiler.target import Sizes, Target
from funcarr.compiler.unrolling import as_loops
from funcarr.core.types import ArrayType
from funcarr.scalar.affine import Affine, Counter, Index
from funcarr.scalar.expr import Expr, const

_MOST_CUTS = 4


def tile(statements: list[Statement], target: Target) -> None:
    """Replace groups of statements by tiles, at the outermost level that allows it."""
    _tile_block(statements, target, Cutter(statements))


def _merge(ours: list[Cut], theirs: list[Cut]) -> list[Cut] | None:
    joined = (a.joined(b) for a in ours for b in theirs if a.divides_with(b))
    return list(filter(None, joined))[:_MOST_CUTS] or None


def _tile_block(statements: list[Statement], target: Target, cutter: Cutter) -> None:
    result: list[Statement] = []
    for members, cuts in group(
        statements, lambda s: target.worthwhile(s, cutter.cuts(s)) or None, _merge
    ):
        private = cutter.private_to(members) if cuts else set()
        choice = cuts and target.choose(members, cuts, private)
        if choice:
            tiled, combining = _as_tile(members, *choice, private)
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
            buffer.place, buffer.window = (
                Place.PRIVATE,
                (use, sizes.block) if isinstance(use, int) else None,
            )
            tiled.private.append(buffer)
    return tiled, combining


def _is_written_by_parts(buffer: Buffer, cut: Cut) -> bool:
    return buffer.type.size > 1 and any(buffer in nest.uses[1] for nest in cut.axes)


def _combine_in_chunks(tiled: Tile, buffer: Buffer) -> list[Statement]:
    nest = next(n for n in tiled.axes if buffer in n.uses[1])
    model, chunks = next(s for s in nest.stores if s.access.buffer is buffer), tiled.chunk.extent
    assert model.combine
    partial, first = buffer, ()
    if chunks > 1:
        partial = Buffer(
            ArrayType((chunks, *buffer.shape), buffer.dtype), (0, *(k + 1 for k in buffer.order))
        )
        partial.is_partial, first = True, (Affine.of(tiled.chunk),)

    def redirected(store: Store) -> Store:
        return store._replace(access=Access(partial, (*first, *store.access.index)), fresh=False)

    nest.actions = [
        redirected(a) if isinstance(a, Store) and a.access.buffer is buffer else a
        for a in nest.actions
    ]
    vars(nest).pop("uses")
    shape = tuple(buffer.shape[axis] for axis in buffer.order)
    in_buffer = lambda index: tuple(index[buffer.order.index(axis)] for axis in range(len(shape)))
    if model.fresh or chunks > 1:
        identity = const(model.combine.identity(buffer.dtype), buffer.dtype)
        tiled.before.append(
            _nest_over(shape, lambda i: Store(Access(partial, (*first, *in_buffer(i))), identity))
        )
    if chunks == 1:
        return []

    def add_up(index: Sequence[Affine]) -> Store:
        part = Expr("load", buffer.dtype, (), Access(partial, (index[0], *in_buffer(index[1:]))))
        return model._replace(access=Access(buffer, in_buffer(index[1:])), value=part)

    return [_nest_over((chunks, *shape), add_up)]


def _nest_over(shape: tuple[int, ...], store: Callable[[Index], Store]) -> Nest:
    domain = as_loops(shape)
    return Nest(domain.extents, list(map(store, domain.indices())))
