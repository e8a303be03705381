"""Dividing a program between kernels and the host. Every kernel becomes a tile."""

import math
from itertools import groupby

from funcarr.backends.cuda import tuning
from funcarr.backends.cuda.target import fits_thread, kept_axes, nests_in
from funcarr.backends.cuda.teams import Span
from funcarr.backends.llvm.strides import axes_in
from funcarr.compiler.ir.buffers import Place, Store
from funcarr.compiler.ir.loops import Call, Loop, Nest, Statement, Tile, descendants, in_functions
from funcarr.compiler.passes.cuts import Cutter
from funcarr.scalar.affine import Axis, Counter


def partition(statements: list[Statement]) -> dict[Tile, Span]:
    """Wrap all that the host does not run in tiles, and give the team of each tile's chunks."""
    spans: dict[Tile, Span] = {}
    _partition(statements, Cutter(statements), spans)
    return spans


def _fits_block(statement: Statement) -> bool:
    # Inside a loop the alternative is a launch for each step, so more is worth keeping.
    limit = 4 * tuning.SMALL_NEST if isinstance(statement, Loop) else tuning.SMALL_NEST
    return all(
        not isinstance(s, Call | Tile)
        and (not isinstance(s, Nest) or math.prod(s.shape) <= limit * (16 if s.is_product else 1))
        for s in descendants([statement])
    )


def _partition(statements: list[Statement], cutter: Cutter, spans: dict[Tile, Span]) -> None:
    result: list[Statement] = []

    def add_kernel(body: list[Statement], span: Span) -> None:
        kernel = Tile(1, 1, Counter(1), {}, [], body)
        if span is Span.BLOCK:
            kernel.private = list(cutter.private_to(body))
            for buffer in kernel.private:
                buffer.place = Place.PRIVATE
        spans[kernel] = span
        result.append(kernel)

    for is_small, run in groupby(statements, _fits_block):
        if is_small:
            for members in in_functions(list(run)):
                add_kernel(members, Span.BLOCK)
            continue
        for statement in run:
            if isinstance(statement, Nest):
                for nest in (*_fills(statement), statement):
                    add_kernel([nest], Span.GRID)
                continue
            result.append(statement)
            if isinstance(statement, Tile):
                spans[statement] = _span_of_tile(statement)
            else:
                for block in statement.blocks:
                    _partition(block, cutter, spans)
    statements[:] = result


def _span_of_tile(tile: Tile) -> Span:
    is_light = tile.block == 1 and not tile.before and fits_thread(nests_in(tile.body), tile.axes)
    return Span.THREAD if is_light and tile.chunk.extent == tile.extent else Span.BLOCK


def _fills(nest: Nest) -> list[Nest]:
    """A grid cannot wait for itself, so an earlier kernel clears what it adds to with atomics."""
    cleared = [store for store in nest.stores if store.fresh]
    kept = set(kept_axes(nest).values())
    if len(kept) == 1 and all(kept):
        return []  # each row has its own threads
    nest.change_stores(lambda store: store._replace(fresh=False))
    return [_clearing(nest, store) for store in cleared]


def _clearing(nest: Nest, store: Store) -> Nest:
    kept = axes_in(store)
    shape = tuple(n if Axis(k, n) in kept else 1 for k, n in enumerate(nest.shape))
    return Nest(shape, [store.cleared()])
