"""Tiles on a processor. Their sizes never depend on the number of threads, so nor do results."""

import math
from collections.abc import Sequence
from typing import Any

from funcarr.backends.cpu.machine import host
from funcarr.backends.cpu.schedule import PANEL_VECTORS, native_lanes
from funcarr.compiler.cuts import Cut, Use
from funcarr.compiler.loops import Buffer, Loop, Nest, Statement, descendants, work
from funcarr.compiler.target import Sizes
from funcarr.core.primitive import Primitive
from funcarr.core.types import ArrayType
from funcarr.scalar.affine import Axis

MOST_CHUNKS = 64
_FIRST_CACHE, _SECOND_CACHE = 32 << 10, 512 << 10
_CHUNK_WORK = 12_000  # instructions: a few microseconds, against one to hand a chunk over
_PRODUCT_ROWS = 48
_MOST_PARTIAL_BYTES = 8 << 20


def work_of(statements: Sequence[Statement]) -> float:
    return work(statements, native_lanes)


def _is_innermost(buffer: Buffer, use: int | Use) -> bool:
    return use == buffer.innermost


def _granule(cut: Cut) -> int:
    """The shortest block that keeps the vectors full."""
    granule = 1
    for nest, position in cut.axes.items():
        lanes = native_lanes(nest)
        if nest.is_product:
            result = nest.stores[0].access.buffer
            granule = max(
                granule, PANEL_VECTORS * lanes if _is_innermost(result, cut.uses[result]) else 1
            )
        elif position == len(nest.shape) - 1 and (
            len(nest.shape) > 1 or all(len(n.shape) == 1 for n in cut.axes)
        ):
            granule = max(granule, lanes)
    return granule


def _bytes_per_index(cut: Cut) -> float:
    return sum(b.nbytes for b, use in cut.uses.items() if isinstance(use, int)) / cut.extent


def _strided_bytes(cut: Cut) -> int:
    """The bytes of which blocks would take a short piece of every row."""
    return sum(
        b.nbytes
        for b, use in cut.uses.items()
        if _is_innermost(b, use) and b.type.size > 4 * cut.extent
    )


def _shared_bytes(cut: Cut) -> int:
    """What every block has to go through again."""
    return cut.bytes_used(Use.WHOLE) + 4 * cut.bytes_used(Use.COMBINED)


def _has_product_rows(cut: Cut) -> bool:
    """Whether a block's length decides how often a product's operand is read."""

    def is_shared(nest: Nest, position: int) -> bool:
        axis = Axis(position, cut.extent)
        accesses = [*nest.loads, nest.stores[0].access]
        return any(all(axis not in entry.terms for entry in access.index) for access in accesses)

    return any(nest.is_product and is_shared(nest, k) for nest, k in cut.axes.items())


class CpuTarget:
    calls_fortran = True

    def prefers_library(self, primitive: Primitive[Any], types: Sequence[ArrayType]) -> bool:
        return False  # generated products keep up with BLAS, and do not depend on its threads

    def worthwhile(self, statement: Statement, cuts: list[Cut]) -> list[Cut]:
        cuts = [cut for cut in cuts if cut.bytes_used(Use.COMBINED) <= _SECOND_CACHE]
        least = min(map(_shared_bytes, cuts), default=0)
        limit = (
            2 * _SECOND_CACHE if isinstance(statement, Loop) else max(2 * _SECOND_CACHE, 2 * least)
        )
        cuts = [cut for cut in cuts if _shared_bytes(cut) <= limit or not _has_product_rows(cut)]

        def is_efficient(cut: Cut) -> bool:
            if cut.extent < 2 * _granule(cut):
                return False
            rows = max(
                (b.type.size // cut.extent for b, use in cut.uses.items() if _is_innermost(b, use)),
                default=1,
            )
            return rows <= 4 or (cut.extent >= 128 and rows <= 2048)

        return list(filter(is_efficient, cuts)) or [cut for cut in cuts if not _strided_bytes(cut)]

    def choose(
        self, statements: list[Statement], cuts: list[Cut], private: set[Buffer]
    ) -> tuple[Cut, Sizes] | None:
        total = work_of(statements)
        cut = min(
            cuts,
            key=lambda c: (-min(c.extent // _granule(c), 8), _strided_bytes(c) + _shared_bytes(c)),
        )
        chunks = _chunks(cut, total)
        inside = list(descendants(statements))
        waits = any(isinstance(s, Loop) and isinstance(s.control, Buffer) for s in inside)
        fits_cache = sum(b.nbytes for b in private) <= 4 * _FIRST_CACHE
        if chunks == 1 and fits_cache and not waits:
            return None
        granule, longest = _granule(cut), math.ceil(cut.extent / chunks)
        if waits:
            wanted = max(2 * granule, 8)  # few, as each waits for the slowest
        elif _has_product_rows(cut):
            wanted = (
                granule
                if granule > 16
                else max(_PRODUCT_ROWS, _SECOND_CACHE / 4 / _bytes_per_index(cut))
            )
            longest = max(longest, min(_PRODUCT_ROWS, math.ceil(cut.extent / 2)))
        elif len(inside) > 1:
            wanted = _FIRST_CACHE / _reused_bytes(cut, inside, private)
        else:
            wanted = longest
        block = _block_size(cut.extent, min(wanted, longest), granule)
        blocks = math.ceil(cut.extent / block)
        return (cut, Sizes(block, min(chunks, blocks))) if blocks > 1 else None


def _reused_bytes(cut: Cut, inside: list[Statement], private: set[Buffer]) -> float:
    """Roughly what one index of the axis keeps in cache: a few of the largest buffers."""
    nests = [s for s in inside if isinstance(s, Nest)]
    own = (
        [b for uses in nest.uses for b in uses if isinstance(cut.uses.get(b), int)]
        for nest in nests
    )
    return max(1, *(sum(b.nbytes for b in buffers) / cut.extent for buffers in own)) * (
        1.5 if private else 1
    )


def _chunks(cut: Cut, total_work: float) -> int:
    """Enough to balance the threads, unless each needs its own copy of a large sum."""
    count = min(MOST_CHUNKS, total_work / _CHUNK_WORK)
    if combined := cut.bytes_used(Use.COMBINED):
        vectors = combined / host().vector_bytes
        count = min(
            count,
            max(
                2 * (total_work > 16 * vectors),
                min(total_work / (256 * vectors), _MOST_PARTIAL_BYTES / combined),
            ),
        )
    return 1 << max(0, int(count).bit_length() - 1)


def _block_size(extent: int, wanted: float, granule: int) -> int:
    """Near the size wanted, and if possible a divisor, since a shorter last block needs its own code."""
    unit = max(granule, 16 if wanted >= 32 else 1)
    nearest = max(1, round(wanted / unit))
    if unit == 16 and granule == 1 and extent % 8:
        unit, nearest = 1, round(wanted)
    multiples = sorted(
        range(math.ceil(nearest * 0.6), min(nearest + 500, int(nearest * 1.4)) + 1)[-1000:],
        key=lambda k: abs(k - nearest),
    )
    divisors = (k * unit for k in multiples if extent % (k * unit) == 0 and k * unit < extent)
    return next(divisors, nearest * unit)
