"""Tiles on a processor. Their sizes never depend on the number of threads, so nor do results."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

from funcarr.backends.cpu import products, tuning
from funcarr.backends.cpu.machine import host
from funcarr.backends.cpu.runtime.threads import thread_count
from funcarr.backends.cpu.schedule import native_lanes
from funcarr.backends.llvm.strides import power_below
from funcarr.compiler.ir.buffers import Buffer
from funcarr.compiler.ir.loops import Nest, Statement, Tile, descendants, waits, work
from funcarr.compiler.passes.cuts import SHARED, Cut, Use, once_per_cut
from funcarr.compiler.target import Division, Panel
from funcarr.core.primitive import Primitive
from funcarr.core.types import ArrayType
from funcarr.scalar.affine import Counter
from funcarr.transforms.huge import dwarfs


def work_of(statements: Sequence[Statement]) -> float:
    return work(statements, native_lanes)


def dealing_order(tile: Tile) -> list[Counter]:
    """The chunks of a tile and those inside. A thread's share of tasks is a run along the first.

    For a product that is the loop that leaves the threads least to share, if that fits in the
    cache. It is usually the batch, so each core reads the rows that it wrote for the layer before.
    """
    chunks, product = tile.chunks(), next((nest for nest in tile.axes if nest.is_product), None)
    if not (product and chunks):
        return chunks
    tiles = (s for s in descendants([tile]) if isinstance(s, Tile) and s.chunk in chunks)
    loops = {s.axes[product]: s.chunk for s in tiles if product in s.axes}
    shared, loop = min(
        ((products.shared_bytes(product, k), k) for k in loops), default=(math.inf, 0)
    )
    if shared > tuning.SECOND_CACHE:
        return chunks
    return sorted(chunks, key=lambda chunk: chunk is not loops[loop])


@once_per_cut
def _granule(cut: Cut) -> int:
    """The shortest block that keeps the vectors full."""
    granule, is_flat = 1, all(len(nest.shape) == 1 for nest in cut.axes)
    for nest, position in cut.axes.items():
        if nest.is_product:
            result = nest.stores[0].access.buffer
            if cut.uses[result] == result.innermost:
                granule = max(granule, products.panel_width(nest))
        elif position == len(nest.shape) - 1 and (position or is_flat or _carries(nest)):
            # Across rows, a block takes several cache lines of each.
            granule = max(granule, native_lanes(nest) * (tuning.PANEL_VECTORS if position else 1))
    return granule


def _carries(nest: Nest) -> bool:
    """Whether each run of the nest waits for the one before, so that one row alone would stall."""
    return any(not s.combine and s.access in nest.loads for s in nest.stores)


@once_per_cut
def _split_rows(cut: Cut) -> dict[Buffer, int]:
    """The buffers of which a block takes a short piece of many rows, and how many rows."""
    divided = (b for b, use in cut.uses.items() if use == b.innermost)
    rows = {b: cut.touched[b] // b.dtype.itemsize // cut.extent for b in divided}
    return {buffer: count for buffer, count in rows.items() if count > 4}


def _shared_bytes(cut: Cut) -> int:
    """What every block has to go through again."""
    return cut.bytes_used(Use.WHOLE) + 4 * cut.bytes_used(Use.COMBINED)


@once_per_cut
def _traffic(cut: Cut) -> float:
    shared, has_products = _shared_bytes(cut), products.shortest_block(cut) > 0
    if has_products and _granule(cut) > 1 and shared > tuning.SECOND_CACHE:
        return shared / 2.5  # each block packs its own panel, which then stays in cache
    return shared + sum(map(cut.touched.__getitem__, _split_rows(cut))) / (8 if has_products else 1)


def _shares_little(cut: Cut) -> bool:
    """Whether what all blocks go through is dwarfed by what they divide, however large it is."""
    shared = max((b.type.size for b, use in cut.uses.items() if use in SHARED), default=0)
    return dwarfs(max(buffer.type.size for buffer in cut.uses), shared)


def _is_efficient(cut: Cut) -> bool:
    """Pieces of very many rows are slow to fetch, unless a product uses them, or a copy for one."""
    rows = max(_split_rows(cut).values(), default=0)
    if cut.extent < max(2 * _granule(cut), 128 * bool(rows)):
        return False
    return rows <= 2048 or all(nest.is_product or nest.cost <= 2 for nest in cut.axes)


class CpuTarget:
    calls_fortran = has_procedures = packs_factors = True
    has_tensor_cores = False

    @property
    def cache_bytes(self) -> int:
        return tuning.SECOND_CACHE

    @property
    def most_passed_bytes(self) -> float:
        return tuning.MOST_PASSED_BYTES

    @property
    def scatter_buckets(self) -> int:
        """Few, since each task hops through the updates. Many cores need some to spare."""
        return thread_count() * (2 if thread_count() > 4 else 1)

    def prefers_library(self, primitive: Primitive[Any], types: Sequence[ArrayType]) -> bool:
        return False  # generated products keep up with BLAS, and do not depend on its threads

    def keeps_whole(self, statement: Statement) -> bool:
        return False

    def worthwhile(self, statement: Statement, cuts: list[Cut]) -> list[Cut]:
        cuts = [
            cut
            for cut in cuts
            if cut.bytes_used(Use.COMBINED) <= tuning.SECOND_CACHE or _shares_little(cut)
        ]
        return list(filter(_is_efficient, cuts)) or [cut for cut in cuts if not _split_rows(cut)]

    def cost(self, cut: Cut) -> tuple[float, ...]:
        return -min(cut.extent // _granule(cut), 6), _traffic(cut)

    def panel(self, right: Buffer, rows: int, columns: int) -> Panel:
        return products.panel(right, rows, columns)

    def strip_width(self, operand: Buffer, is_vector: bool, depth: int, uses: float) -> int | None:
        return products.strip_width(operand, is_vector, depth, uses)

    def work(self, statement: Statement) -> float:
        return work_of([statement])

    def span(self, cuts: list[Cut], work: float) -> float:
        if work < tuning.JOB_WORK:
            return work
        tasks = math.prod(division.chunks for division in _finest(cuts, work, set()))
        return work / min(tasks, tuning.ENOUGH_TASKS)

    def choose(
        self, statements: list[Statement], cuts: list[Cut], private: set[Buffer]
    ) -> list[Division]:
        work = work_of(statements)
        fits_cache = sum(buffer.nbytes for buffer in private) <= 4 * tuning.FIRST_CACHE
        if work < tuning.JOB_WORK and fits_cache and not waits(statements):
            return []
        *outer, (cut, _, _) = _finest(cuts, work, private)
        chunks = _chunks(cut, work, outer)
        if chunks > 1 or not fits_cache or waits(statements):
            outer.append(
                _sized(statements, cut, private, chunks, math.prod(d.chunks for d in outer))
            )
        return [division for division in outer if division.block < division.cut.extent]


def _finest(cuts: list[Cut], work: float, private: set[Buffer]) -> list[Division]:
    """The best cut, and as many more as it takes to get enough tasks, that each fit in cache."""
    chosen, wanted = [cuts[0]], min(tuning.ENOUGH_TASKS, _most_tasks(work))
    divisions = _in_shortest_blocks(chosen, work)
    for cut in cuts[1:]:
        has_enough = math.prod(division.chunks for division in divisions) >= wanted
        last, block, _ = divisions[-1]
        if has_enough and block * _held_per_index(last, private) <= tuning.SECOND_CACHE:
            break
        if all(map(cut.crosses, chosen)):
            chosen = sorted([*chosen, cut], key=_outer_first)
            divisions = _in_shortest_blocks(chosen, work)
    return divisions


def _outer_first(cut: Cut) -> tuple[float, ...]:
    """Outer cuts get the shortest blocks, which harms a product's rows and sums the most."""
    needs_long_blocks = products.shortest_block(cut) > 0 and _granule(cut) == 1
    return needs_long_blocks, _traffic(cut), cut.extent


def _in_shortest_blocks(cuts: list[Cut], work: float) -> list[Division]:
    divisions: list[Division] = []
    for cut in cuts:
        for outer in divisions:
            cut = cut.within(outer.cut, outer.block)
        granule, chunks = _granule(cut), _chunks(cut, work, divisions)
        shortest = max(granule, products.shortest_block(cut), cut.extent / chunks)
        block = min(cut.extent, _block_size(cut.extent, shortest, granule))
        divisions.append(Division(cut, block, min(chunks, math.ceil(cut.extent / block))))
    return divisions


def _sized(
    statements: list[Statement], cut: Cut, private: set[Buffer], chunks: int, others: int
) -> Division:
    """The innermost division, whose blocks are as long as the cache and the outer tasks allow."""
    inside = list(descendants(statements))
    granule = _granule(cut)
    longest: float = math.ceil(cut.extent / chunks)
    wanted = longest
    if waits(statements):
        wanted = max(2 * granule, 8)  # few, as each waits for the slowest
    elif (needs := products.block_range(cut))[0]:
        rows, best = needs
        cached = tuning.SECOND_CACHE / 2 / _bytes_per_index(cut, inside)
        most = max(tuning.PRODUCT_ROWS, tuning.MOST_HELD_BYTES / _held_per_index(cut, private))
        wanted = min(max(best, cached if granule <= 16 else 0), most)
        longest = max(longest, min(rows, math.ceil(cut.extent / 2)))
        if best > rows:
            longest = max(longest, cut.extent * min(1, others / tuning.ENOUGH_TASKS))
    elif len(inside) > 1:
        wanted = tuning.FIRST_CACHE / _bytes_per_index(cut, inside)
    block = _block_size(cut.extent, min(wanted, longest), granule)
    blocks = math.ceil(cut.extent / block)
    if 1 < chunks < blocks < 2 * chunks and cut.bytes_used(Use.COMBINED) > tuning.FIRST_CACHE:
        block = granule * math.ceil(longest / granule)  # more chunks would need more copies
        blocks = math.ceil(cut.extent / block)
    elif chunks > 1 and blocks < 2 * chunks:
        chunks = blocks  # one each is better balanced
    return Division(cut, block, min(chunks, blocks))


def _held_per_index(cut: Cut, private: set[Buffer]) -> float:
    """The bytes of the largest temporary."""
    return max([1, *(cut.touched[b] / cut.extent for b in private if b in cut.touched)])


def _bytes_per_index(cut: Cut, inside: list[Statement]) -> float:
    """Roughly what one index of the axis keeps in cache: a little more than the widest nest's."""
    divided = {buffer for buffer, use in cut.uses.items() if isinstance(use, int)}

    def divided_bytes(nest: Nest) -> int:
        sizes = (min(n, cut.touched[b]) for b, n in nest.touched.items() if b in divided)
        return sum(sizes)

    return max(1, 1.5 * max(divided_bytes(s) for s in inside if isinstance(s, Nest)) / cut.extent)


def _most_tasks(work: float) -> int:
    """Short tasks up to a number that balances a desktop's cores, and long ones beyond it."""
    count = work / tuning.TASK_WORK if work >= tuning.JOB_WORK else 1
    return power_below(min(count, max(tuning.USUAL_TASKS, min(count / 256, tuning.MOST_TASKS))))


def _chunks(cut: Cut, work: float, outer: Sequence[Division]) -> int:
    """Enough to balance the threads, unless each needs its own copy of a large sum."""
    count: float = _most_tasks(work) / math.prod(division.chunks for division in outer)
    for_all = {b: b.type.nbytes for b, use in cut.uses.items() if use is Use.COMBINED}
    if combined := sum(for_all.values()):
        copies = math.prod(d.chunks for d in outer if d.cut.bytes_used(Use.COMBINED))
        passes = work * host().vector_bytes / combined
        affordable = max(2 * (passes > 16), min(passes / 256, 16), passes / 1024)
        most = min(affordable, tuning.MOST_PARTIAL_BYTES / combined)
        count = min(count, most / copies)
    return power_below(count)


def _is_even_enough(blocks: int) -> bool:
    return blocks % 2 == 0 or blocks > 8


@functools.lru_cache(1024)
def _divisors(n: int, low: int, high: int) -> list[int]:
    """Those from `low` to `high`, as far as a short search finds them."""
    counts = range(math.ceil(n / high), n // low + 1)
    tried = range(low, high + 1) if high - low < len(counts) else (n // k for k in counts)
    return [size for size in itertools.islice(tried, 4096) if n % size == 0]


def _block_size(extent: int, wanted: float, granule: int) -> int:
    """Near the size wanted. A divisor is best, since a shorter last block needs its own code."""
    units = [granule] if granule > 1 else [16, 8, 1] if wanted >= 24 else [1]
    for unit in units:
        nearest = max(1, round(wanted / unit))
        close = _divisors(extent, unit * math.ceil(0.6 * nearest), unit * int(1.4 * nearest))
        divisors = [n for n in close if n % unit == 0 and _is_even_enough(extent // n)]
        if divisors:
            return min(divisors, key=lambda n: (abs(n - unit * nearest), n))
    return units[0] * max(1, round(wanted / units[0]))
