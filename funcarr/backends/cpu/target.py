"""Tiles on a processor. Their sizes never depend on the number of threads, so nor do results."""

import math
from collections.abc import Sequence
from typing import Any

from funcarr.backends.cpu import tuning
from funcarr.backends.cpu.machine import host
from funcarr.backends.cpu.schedule import native_lanes
from funcarr.compiler.ir.buffers import Buffer
from funcarr.compiler.ir.loops import Loop, Nest, Statement, descendants, waits, work
from funcarr.compiler.passes.cuts import Cut, Use
from funcarr.compiler.target import Sizes
from funcarr.core.primitive import Primitive
from funcarr.core.types import ArrayType
from funcarr.scalar.affine import Axis


def work_of(statements: Sequence[Statement]) -> float:
    return work(statements, native_lanes)


def _granule(cut: Cut) -> int:
    """The shortest block that keeps the vectors full."""
    granule, is_flat = 1, all(len(nest.shape) == 1 for nest in cut.axes)
    for nest, position in cut.axes.items():
        if nest.is_product:
            result = nest.stores[0].access.buffer
            if cut.uses[result] == result.innermost:
                granule = max(granule, tuning.PANEL_VECTORS * native_lanes(nest))
        elif position == len(nest.shape) - 1 and (position or is_flat or _carries(nest)):
            # Across rows, a block takes several cache lines of each.
            granule = max(granule, native_lanes(nest) * (tuning.PANEL_VECTORS if position else 1))
    return granule


def _carries(nest: Nest) -> bool:
    """Whether each run of the nest waits for the one before, so that one row alone would stall."""
    return any(not s.combine and s.access in nest.loads for s in nest.stores)


def _split_rows(cut: Cut) -> dict[Buffer, int]:
    """The buffers of which a block takes a short piece of many rows, and how many rows."""
    divided = (b for b, use in cut.uses.items() if use == b.innermost)
    rows = {b: cut.touched[b] // b.dtype.itemsize // cut.extent for b in divided}
    return {buffer: count for buffer, count in rows.items() if count > 4}


def _shared_bytes(cut: Cut) -> int:
    """What every block has to go through again."""
    return cut.bytes_used(Use.WHOLE) + 4 * cut.bytes_used(Use.COMBINED)


def _product_block(cut: Cut) -> int:
    """The shortest block that uses each element of the products' operands often enough, or 0."""
    block = 0
    for nest, position in cut.axes.items():
        axes = [Axis(k, n) for k, n in enumerate(nest.shape)]
        for access in (*nest.loads, nest.stores[0].access) if nest.is_product else ():
            absent = [a for a in axes if all(a not in entry.terms for entry in access.index)]
            if axes[position] in absent:
                rows = tuning.PRODUCT_ROWS * (
                    2 if access.buffer.nbytes > tuning.SECOND_CACHE else 1
                )
                others = math.prod(axis.extent for axis in absent) // cut.extent
                block = max(block, math.ceil(rows / others))
    return block


def _is_efficient(cut: Cut) -> bool:
    rows = max(_split_rows(cut).values(), default=0)
    return cut.extent >= 2 * _granule(cut) and (
        not rows or (cut.extent >= 128 and (rows <= 2048 or bool(_product_block(cut))))
    )


class CpuTarget:
    calls_fortran = overwrites_inputs = swaps_carries = True

    @property
    def cache_bytes(self) -> int:
        return tuning.SECOND_CACHE

    def prefers_library(self, primitive: Primitive[Any], types: Sequence[ArrayType]) -> bool:
        return False  # generated products keep up with BLAS, and do not depend on its threads

    def worthwhile(self, statement: Statement, cuts: list[Cut]) -> list[Cut]:
        cuts = [cut for cut in cuts if cut.bytes_used(Use.COMBINED) <= tuning.SECOND_CACHE]
        least = 0 if isinstance(statement, Loop) else min(map(_shared_bytes, cuts), default=0)
        limit = max(2 * tuning.SECOND_CACHE, 3 * least)
        cuts = [cut for cut in cuts if _shared_bytes(cut) <= limit or not _product_block(cut)]
        return list(filter(_is_efficient, cuts)) or [cut for cut in cuts if not _split_rows(cut)]

    def cost(self, cut: Cut) -> tuple[float, ...]:
        cost: float = _shared_bytes(cut)
        if _product_block(cut) and _granule(cut) > 1 and cost > tuning.SECOND_CACHE:
            cost /= 2.5  # each block packs its own panel, which then stays in cache
        else:
            cost += sum(map(cut.touched.__getitem__, _split_rows(cut))) / (
                8 if _product_block(cut) else 1
            )
        return -min(cut.extent // _granule(cut), 6), cost

    def choose(self, statements: list[Statement], cut: Cut, private: set[Buffer]) -> Sizes | None:
        chunks, inside = _chunks(cut, work_of(statements)), list(descendants(statements))
        fits_cache = sum(buffer.nbytes for buffer in private) <= 4 * tuning.FIRST_CACHE
        if chunks == 1 and fits_cache and not waits(statements):
            return None
        granule, longest = _granule(cut), math.ceil(cut.extent / chunks)
        wanted: float = longest
        if waits(statements):
            wanted = max(2 * granule, 8)  # few, as each waits for the slowest
        elif rows := _product_block(cut):
            wanted = (
                max(rows, tuning.SECOND_CACHE / 2 / _bytes_per_index(cut, inside))
                if granule <= 16
                else granule
            )
            longest = max(longest, min(rows, math.ceil(cut.extent / 2)))
        elif len(inside) > 1:
            wanted = tuning.FIRST_CACHE / _bytes_per_index(cut, inside)
        block = _block_size(cut.extent, min(wanted, longest), granule)
        blocks = math.ceil(cut.extent / block)
        if blocks < 2 * chunks and chunks > 1:
            chunks = blocks  # one each is better balanced
        return Sizes(block, min(chunks, blocks, tuning.MOST_CHUNKS)) if blocks > 1 else None


def _bytes_per_index(cut: Cut, inside: list[Statement]) -> float:
    """Roughly what one index of the axis keeps in cache: a little more than the widest nest's."""

    def divided_bytes(nest: Nest) -> int:
        return sum(n for b, n in nest.touched.items() if isinstance(cut.uses.get(b), int))

    return max(1, 1.5 * max(divided_bytes(s) for s in inside if isinstance(s, Nest)) / cut.extent)


def _chunks(cut: Cut, total_work: float) -> int:
    """Enough to balance the threads, unless each needs its own copy of a large sum."""
    count = min(tuning.MOST_CHUNKS, total_work / tuning.CHUNK_WORK)
    if combined := cut.bytes_used(Use.COMBINED):
        passes = total_work * host().vector_bytes / combined
        count = min(
            count, max(2 * (passes > 16), min(passes / 256, tuning.MOST_PARTIAL_BYTES / combined))
        )
    return 1 << max(0, int(count).bit_length() - 1)


def _is_even_enough(blocks: int) -> bool:
    return blocks % 2 == 0 or blocks > 8


def _block_size(extent: int, wanted: float, granule: int) -> int:
    """Near the size wanted. A divisor is best, since a shorter last block needs its own code."""
    units = [granule] if granule > 1 else [16, 8, 1] if wanted >= 24 else [1]
    for unit in units:
        nearest = max(1, round(wanted / unit))
        close = range(
            max(math.ceil(0.6 * nearest), nearest - 500), min(int(1.4 * nearest), nearest + 500) + 1
        )
        divisors = [
            k for k in close if extent % (k * unit) == 0 and _is_even_enough(extent // (k * unit))
        ]
        if divisors:
            return unit * min(divisors, key=lambda k: abs(k - nearest))
    return units[0] * max(1, round(wanted / units[0]))
