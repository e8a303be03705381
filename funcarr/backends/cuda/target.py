"""Tiles on a GPU. A chunk is one thread if its work for each index is small, or else one block."""

import math
from collections.abc import Sequence

from funcarr.backends.cuda import costs, tuning
from funcarr.backends.cuda.teams import WARP
from funcarr.backends.llvm.strides import power_below
from funcarr.compiler.ir.buffers import Buffer
from funcarr.compiler.ir.loops import Nest, Statement
from funcarr.compiler.passes.cuts import Cut, Use, once_per_cut
from funcarr.compiler.target import Division
from funcarr.core.primitive import Primitive
from funcarr.core.types import ArrayType
from funcarr.primitives import kinds


class GpuTarget:
    """The compiler's `Target` for a GPU."""

    calls_fortran = has_procedures = packs_factors = False
    has_tensor_cores = True
    cache_bytes = tuning.CACHE_BYTES
    most_passed_bytes = math.inf  # a card needs all the tasks that it can get
    scatter_buckets = 1

    def prefers_library(self, primitive: Primitive[object], types: Sequence[ArrayType]) -> bool:
        return isinstance(primitive, kinds.Fourier)

    def keeps_whole(self, statement: Statement) -> bool:
        return costs.fits_block(statement)

    def worthwhile(self, statement: Statement, cuts: list[Cut]) -> list[Cut]:
        nests = costs.nests_in([statement])
        if any(map(costs.is_heavy_product, nests)):
            return []
        # Atomic updates, or a product's own kernel, do better than a copy for each chunk.
        adds_better = any(n.is_product or any(s.access.data for s in n.stores) for n in nests)
        return [
            cut
            for cut in cuts
            if not cut.bytes_used(Use.COMBINED) or (not adds_better and _affords_copies(cut))
        ]

    def cost(self, cut: Cut) -> tuple[float, ...]:
        return _granule(cut), -min(cut.extent, tuning.MOST_BLOCKS), cut.bytes_used(Use.COMBINED)

    def panel(self, right: Buffer, rows: int, columns: int) -> None:
        return None

    def strip_width(self, operand: Buffer, is_vector: bool, depth: int, uses: float) -> None:
        return None

    def work(self, statement: Statement) -> float:
        return costs.work_of([statement])

    def span(self, cuts: list[Cut], work: float) -> float:
        tasks = math.prod(map(_tasks, _crossing(cuts)))
        return tuning.LAUNCH_WORK + costs.shared_by(tasks, work)

    def choose(
        self, statements: list[Statement], cuts: list[Cut], private: set[Buffer]
    ) -> list[Division]:
        divisions = _divisions(_crossing(cuts), private)
        chunks = math.prod(division.chunks for division in divisions)
        adding = tuning.BARRIER_WORK * any(d.cut.bytes_used(Use.COMBINED) for d in divisions)
        as_tile = tuning.LAUNCH_WORK + costs.in_blocks(statements, chunks) + adding
        return divisions if chunks > 1 and as_tile < costs.in_launches(statements) else []


def elements_per_index(axes: dict[Nest, int]) -> int:
    """The most iterations that a nest has at one index of the axis that a tile divides."""
    return max(math.prod(nest.shape) // nest.shape[k] for nest, k in axes.items())


@once_per_cut
def _granule(cut: Cut) -> int:
    """The shortest block. If it parts neighbours in memory, it must still take whole sectors."""
    splits_rows = any(
        use == b.innermost and b.type.size > tuning.ELEMENTS_PER_THREAD * cut.extent
        for b, use in cut.uses.items()
    )
    return min(cut.extent, WARP // 4) if splits_rows else 1


@once_per_cut
def _most_chunks(cut: Cut) -> int:
    """Each has its own copy of what they all add to."""
    if not (combined := sum(b.nbytes for b, use in cut.uses.items() if use is Use.COMBINED)):
        return tuning.MOST_BLOCKS
    affordable = max(tuning.FREE_PARTIAL_BYTES, max(cut.touched.values()) // 8)
    return max(1, min(tuning.MOST_REDUCING_BLOCKS, affordable // combined))


def _affords_copies(cut: Cut) -> bool:
    """Not of a buffer that the nest reaches only a part of, as in a slab."""
    is_whole = all(cut.touched[b] == b.nbytes for b, use in cut.uses.items() if use is Use.COMBINED)
    return is_whole and _most_chunks(cut) >= min(cut.extent, tuning.MULTIPROCESSORS) // 2


def _tasks(cut: Cut) -> int:
    return min(cut.extent // _granule(cut), _most_chunks(cut))


def _crossing(cuts: list[Cut]) -> list[Cut]:
    """The best cut, and as many more as it takes to fill the card."""
    chosen = cuts[:1]
    for cut in cuts[1:]:
        has_enough = math.prod(map(_tasks, chosen)) >= 2 * tuning.MULTIPROCESSORS
        if not has_enough and all(map(cut.crosses, chosen)):
            chosen.append(cut)
    return sorted(chosen, key=lambda cut: (_granule(cut), cut.extent))


def _divisions(cuts: list[Cut], private: set[Buffer]) -> list[Division]:
    """The outer cuts get the shortest blocks, and the last what keeps a block's threads busy."""
    *outer, cut = cuts
    is_light = elements_per_index(cut.axes) <= tuning.ELEMENTS_PER_THREAD
    if is_light and not (outer or cut.bytes_used(Use.COMBINED)) and _granule(cut) == 1:
        return [Division(cut, 1, cut.extent)]
    divisions = [Division(x, _granule(x), _tasks(x)) for x in outer]
    for division in divisions:
        cut = cut.within(division.cut, division.block)
    others = math.prod(division.chunks for division in divisions)
    most = _most_chunks(cut) // others or 1
    held = sum(cut.touched[b] for b in private if isinstance(cut.uses[b], int)) / cut.extent
    if held * _granule(cut) > tuning.SHARED_BYTES:  # each chunk then has a part of the arena
        most = min(most, 4 * tuning.MULTIPROCESSORS // others or 1)
    widest = max(math.prod(cut.shape_of(nest)) for nest in cut.axes) / cut.extent
    busy = tuning.ELEMENTS_IN_TILE * tuning.THREADS / widest
    spread = cut.extent * others / (0.7 * tuning.MULTIPROCESSORS)
    wanted = min(max(busy, 0 if held else cut.extent / most), spread, cut.extent)
    block = max(_granule(cut), power_below(min(wanted, tuning.SHARED_BYTES / (held or 1e-9))))
    divisions.append(Division(cut, block, min(most, math.ceil(cut.extent / block))))
    return [division for division in divisions if division.block < division.cut.extent]
