"""Tiles on a GPU. A chunk is one thread if its work for each index is small, or else one block."""

import math
from collections.abc import Sequence
from typing import Any

from funcarr import primitives as p
from funcarr.backends.cuda import tuning
from funcarr.backends.cuda.teams import WARP
from funcarr.backends.llvm.strides import axes_in
from funcarr.compiler.ir.buffers import Buffer, Store
from funcarr.compiler.ir.loops import Loop, Nest, Statement, descendants, work
from funcarr.compiler.passes.cuts import Cut, Use
from funcarr.compiler.target import Division
from funcarr.core.primitive import Primitive
from funcarr.core.types import ArrayType
from funcarr.primitives import kinds
from funcarr.scalar.affine import Axis


def nests_in(statements: Sequence[Statement]) -> list[Nest]:
    return [s for s in descendants(statements) if isinstance(s, Nest)]


def has_checks(nest: Nest) -> bool:
    return len(nest.stores) < len(nest.actions)


def kept_axes(nest: Nest) -> dict[Store, frozenset[Axis]]:
    """For each of the nest's reductions, scatters apart, the axes that it does not sum over."""
    return {s: frozenset(axes_in(s)) for s in nest.stores if s.combine and not s.access.data}


def _elements_per_index(nest: Nest, axes: dict[Nest, int]) -> int:
    """The nest's iterations at one index of the axis that a tile divides."""
    return math.prod(n for k, n in enumerate(nest.shape) if k != axes.get(nest))


def fits_thread(nests: Sequence[Nest], axes: dict[Nest, int]) -> bool:
    return all(_elements_per_index(nest, axes) <= tuning.ELEMENTS_PER_THREAD for nest in nests)


def _scatters(nest: Nest) -> set[Buffer]:
    return {store.access.buffer for store in nest.stores if store.access.data}


def _fills_grid(nest: Nest) -> bool:
    """Whether the nest has enough rows for a whole grid, with no sum that crosses them."""
    kept = set(kept_axes(nest).values())
    rows = [math.prod(axis.extent for axis in axes) for axes in kept]
    return len(rows) <= 1 and all(count >= tuning.SMALL_NEST for count in rows)


class GpuTarget:
    """The compiler's `Target` for a GPU."""

    calls_fortran = has_procedures = skips_blocks = overwrites_inputs = swaps_carries = False
    cache_bytes = tuning.CACHE_BYTES
    scatter_buckets = 1

    def prefers_library(self, primitive: Primitive[Any], types: Sequence[ArrayType]) -> bool:
        """Transforms go to cuFFT, and products to cuBLAS if they use each element many times."""
        if primitive is not p.contract or types[0].dtype.char not in "fdFD":
            return isinstance(primitive, kinds.Fourier)
        # For an m×k by k×n product this is m·k·n, and for a batch of them a little more.
        multiplications = math.sqrt(math.prod(t.size for t in types))
        is_large = multiplications > tuning.LARGEST_GENERATED_PRODUCT
        return is_large and multiplications > 16 * max(t.size for t in types)

    def worthwhile(self, statement: Statement, cuts: list[Cut]) -> list[Cut]:
        nests = nests_in([statement])

        def is_worthwhile(cut: Cut) -> bool:
            combined = {buffer for buffer, use in cut.uses.items() if use is Use.COMBINED}
            is_scattered = any(combined & _scatters(nest) for nest in nests)
            if is_scattered or cut.bytes_used(Use.COMBINED) > tuning.LARGEST_PARTIAL_BYTES:
                return False  # atomic updates do better
            has_few_blocks = cut.extent < 32 and any(
                _elements_per_index(n, cut.axes) > 16 * tuning.SMALL_NEST for n in nests
            )
            return not has_few_blocks and (cut.extent >= 1024 or not _splits_rows(cut))

        return list(filter(is_worthwhile, cuts))

    def cost(self, cut: Cut) -> tuple[float, ...]:
        return _splits_rows(cut), -min(cut.extent, tuning.MOST_BLOCKS), cut.bytes_used(Use.COMBINED)

    def panel(self, right: Buffer, rows: int, columns: int) -> None:
        return None

    def work(self, statement: Statement) -> float:
        return work([statement], lambda _: 1)

    def span(self, cuts: list[Cut], work: float) -> float:
        return work  # `worthwhile` has left only cuts that fill the card

    def choose(
        self, statements: list[Statement], cuts: list[Cut], private: set[Buffer]
    ) -> list[Division]:
        cut, nests = cuts[0], nests_in(statements)
        has_loops = any(isinstance(s, Loop) for s in descendants(statements))
        are_small = all(math.prod(nest.shape) <= tuning.SMALL_NEST for nest in nests)
        if not has_loops and (are_small or (len(nests) == 1 and _fills_grid(nests[0]))):
            return []
        combined = cut.bytes_used(Use.COMBINED)
        if not combined and not _splits_rows(cut) and fits_thread(nests, cut.axes):
            return [Division(cut, 1, cut.extent)]
        most = min(tuning.MOST_BLOCKS, tuning.ALL_PARTIAL_BYTES // max(combined, 1))
        block = _block_size(nests, cut, private, most)
        chunks = min(most, math.ceil(cut.extent / block))
        if combined and 8 * chunks > cut.extent and not (private or has_loops):
            return []  # adding up the chunks' parts would be much the same job again
        return [Division(cut, block, chunks)]


def _block_size(nests: Sequence[Nest], cut: Cut, private: set[Buffer], most_chunks: int) -> int:
    """Enough indices to keep a block's threads busy, if their temporaries fit in shared memory."""
    widest = max(_elements_per_index(nest, cut.axes) for nest in nests)
    wanted = max(
        math.ceil(4 * tuning.THREADS / widest),
        WARP if _splits_rows(cut) else 1,
        1 if private else cut.extent // most_chunks,
    )
    if per_index := sum(b.nbytes for b in private if isinstance(cut.uses[b], int)) / cut.extent:
        wanted = min(wanted, max(1, int(tuning.SHARED_BYTES / per_index)))
    return min(cut.extent, 1 << (wanted.bit_length() - 1))


def _splits_rows(cut: Cut) -> bool:
    """Whether neighbours in memory would go to different blocks."""
    return any(
        use == b.innermost and b.type.size > tuning.ELEMENTS_PER_THREAD * cut.extent
        for b, use in cut.uses.items()
    )
