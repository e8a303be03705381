"""The parts that kernels are made of: a tile, and the blocks and threads that run it."""

import math
from dataclasses import dataclass

from funcarr.backends.cuda import costs, tuning
from funcarr.backends.cuda.distribution import Distribution
from funcarr.backends.cuda.products import Blocking, Product, best_blocking
from funcarr.backends.cuda.target import elements_per_index
from funcarr.backends.cuda.teams import WARP, Span
from funcarr.backends.llvm.builder import integer
from funcarr.backends.llvm.positions import Block, loops_of
from funcarr.backends.llvm.strides import axes_in, power_of_two
from funcarr.compiler.ir.buffers import Store
from funcarr.compiler.ir.loops import Nest, Statement, Tile, descendants
from funcarr.scalar.affine import Axis, Counter


@dataclass(eq=False)
class Part:
    """`teams` of this span run a tile's chunks. A grid is one team, of that many blocks."""

    tile: Tile
    span: Span
    teams: int
    threads: int
    product: tuple[Product, Blocking] | None = None

    def blocks(self, threads: int) -> int:
        return math.ceil(self.teams / threads) if self.span is Span.THREAD else self.teams

    @property
    def is_one_block(self) -> bool:
        return self.span is Span.BLOCK and self.teams == 1

    @property
    def fills_card(self) -> bool:
        """Whether its blocks take several turns, so that it matters how many fit at once."""
        return self.blocks(self.threads) > 4 * tuning.MULTIPROCESSORS

    @property
    def may_have_more_threads(self) -> bool:
        return self.span is not Span.GRID and not self.fills_card


def _wrapped(statements: list[Statement], chunk: Counter | None = None) -> Tile:
    return Tile(1, 1, chunk or Counter(1), {}, [], statements)


def whole_blocks(tile: Tile) -> list[Block]:
    """A block of full length, of the tile and of each inside it."""
    return [Block(s, integer(0), s.block) for s in descendants([tile]) if isinstance(s, Tile)]


def in_one_block(statements: list[Statement]) -> Part:
    return tile_part(_wrapped(statements))


def tile_part(tile: Tile) -> Part:
    blocks, chunks = whole_blocks(tile), math.prod(counter.extent for counter in tile.chunks())
    is_plain = len(blocks) == 1 and tile.axes and not tile.before and chunks == tile.extent
    if is_plain and elements_per_index(tile.axes) <= tuning.ELEMENTS_PER_THREAD:
        threads = min(tuning.THREADS, power_of_two(chunks // (2 * tuning.MULTIPROCESSORS)))
        return Part(tile, Span.THREAD, chunks, max(WARP, threads))
    nests = costs.nests_in(tile.body)
    largest = max((math.prod(loops_of(nest, *blocks)[0].values()) for nest in nests), default=1)
    each = tuning.ELEMENTS_IN_TILE if chunks > 4 * tuning.MULTIPROCESSORS else 1
    is_long = costs.in_blocks(tile.body, chunks) > 8 * tuning.LAUNCH_WORK
    most = tuning.MOST_THREADS if is_long and chunks <= tuning.MULTIPROCESSORS else tuning.THREADS
    return Part(tile, Span.BLOCK, chunks, min(most, max(WARP, power_of_two(largest // each))))


def nest_parts(nest: Nest) -> list[Part]:
    """A grid cannot wait for itself, so an earlier part clears what it adds to with atomics."""
    plan = Distribution(nest, loops_of(nest)[0], Span.GRID, tuning.THREADS, {})
    if costs.fits_block(nest) or plan.blocks == 1:
        return [in_one_block([nest])]
    clearing = [_clearing(nest, store) for store in plan.crossing if store.fresh]
    own = Part(_wrapped([nest]), Span.GRID, plan.blocks, tuning.THREADS)
    return [*(part for other in clearing for part in nest_parts(other)), own]


def _clearing(nest: Nest, store: Store) -> Nest:
    kept = axes_in(store)
    shape = tuple(n if Axis(k, n) in kept else 1 for k, n in enumerate(nest.shape))
    return Nest(shape, [store.cleared()])


def product_part(nest: Nest, product: Product) -> Part:
    """If blocks share its sums, the counter in its result's index says which copy each writes."""
    (store,) = nest.stores
    (split,) = store.access.index[0].terms if store.access.buffer.is_partial else [Counter(1)]
    assert isinstance(split, Counter)
    plan = best_blocking(product, [split.extent])
    return Part(
        _wrapped([nest], split), Span.GRID, plan.blocks(product), tuning.THREADS, (product, plan)
    )
