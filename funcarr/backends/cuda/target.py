"""Tiles on a GPU. A chunk is one thread if its work for each index is small, or else one block."""

import math
from collections.abc import Sequence
from typing import Any

from funcarr import primitives as p
from funcarr.backends.llvm.strides import axes_in
from funcarr.compiler.cuts import Cut, Use
from funcarr.compiler.loops import Buffer, Loop, Nest, Statement, descendants
from funcarr.compiler.target import Sizes
from funcarr.core.primitive import Primitive
from funcarr.core.types import ArrayType

THREADS = 256
SHARED_BYTES = 32 << 10
SMALL_NEST = 1 << 14  # one block runs this in about the time that a launch takes
_MOST_BLOCKS = 2048
_ELEMENTS_PER_THREAD = 16
_LARGEST_GENERATED_PRODUCT = 1 << 22
_LARGEST_PARTIAL_BYTES = 64 << 10


def nests_in(statements: Sequence[Statement]) -> list[Nest]:
    return [s for s in descendants(statements) if isinstance(s, Nest)]


def elements_per_index(nest: Nest, axes: dict[Nest, int]) -> int:
    return math.prod(n for k, n in enumerate(nest.shape) if k != axes.get(nest))


def fits_thread(nests: Sequence[Nest], axes: dict[Nest, int]) -> bool:
    return all(elements_per_index(nest, axes) <= _ELEMENTS_PER_THREAD for nest in nests)


def _scatters(nest: Nest) -> set[Buffer]:
    return {store.access.buffer for store in nest.stores if store.access.data}


def _fills_grid(nest: Nest) -> bool:
    """Whether the nest has enough rows for a whole grid, with no sum that crosses them."""
    kept = {frozenset(axes_in(s)) for s in nest.stores if s.combine and not s.access.data}
    return len(kept) <= 1 and all(
        math.prod(axis.extent for axis in axes) >= SMALL_NEST for axes in kept
    )


class GpuTarget:
    calls_fortran = overwrites_inputs = False

    def prefers_library(self, primitive: Primitive[Any], types: Sequence[ArrayType]) -> bool:
        """Products go to cuBLAS if they are large, and use each element many times."""
        if primitive is not p.contract or types[0].dtype.char not in "fdFD":
            return False
        # For an m×k by k×n product this is m·k·n, and for a batch of them a little more.
        multiplications = math.sqrt(math.prod(t.size for t in types))
        is_large = multiplications > _LARGEST_GENERATED_PRODUCT
        return is_large and multiplications > 16 * max(t.size for t in types)

    def worthwhile(self, statement: Statement, cuts: list[Cut]) -> list[Cut]:
        nests = nests_in([statement])

        def is_worthwhile(cut: Cut) -> bool:
            combined = {buffer for buffer, use in cut.uses.items() if use is Use.COMBINED}
            if cut.bytes_used(Use.COMBINED) > _LARGEST_PARTIAL_BYTES or any(
                combined & _scatters(n) for n in nests
            ):
                return False  # atomic updates do better
            has_few_blocks = cut.extent < 32 and any(
                elements_per_index(n, cut.axes) > 16 * SMALL_NEST for n in nests
            )
            return not has_few_blocks and (cut.extent >= 1024 or not _splits_rows(cut))

        return list(filter(is_worthwhile, cuts))

    def drawback(self, cut: Cut) -> tuple[float, ...]:
        return _splits_rows(cut), -min(cut.extent, _MOST_BLOCKS), cut.bytes_used(Use.COMBINED)

    def choose(self, statements: list[Statement], cut: Cut, private: set[Buffer]) -> Sizes | None:
        nests, loops = (
            nests_in(statements),
            any(isinstance(s, Loop) for s in descendants(statements)),
        )
        if not loops and (
            all(math.prod(n.shape) <= SMALL_NEST for n in nests)
            or (len(nests) == 1 and _fills_grid(nests[0]))
        ):
            return None
        combined = cut.bytes_used(Use.COMBINED)
        if not combined and not _splits_rows(cut) and fits_thread(nests, cut.axes):
            return Sizes(1, cut.extent)
        most = min(_MOST_BLOCKS, (16 << 20) // max(combined, 1))
        widest = max(elements_per_index(nest, cut.axes) for nest in nests)
        wanted = max(
            math.ceil(4 * THREADS / widest),
            32 * _splits_rows(cut),
            1 if private else cut.extent // most,
        )
        if per_index := sum(b.nbytes for b in private if isinstance(cut.uses[b], int)) / cut.extent:
            wanted = min(wanted, max(1, int(SHARED_BYTES / per_index)))
        block = min(cut.extent, 1 << (wanted.bit_length() - 1))
        chunks = min(most, math.ceil(cut.extent / block))
        if combined and 8 * chunks > cut.extent and not (private or loops):
            return None  # adding up the chunks' parts would be much the same job again
        return Sizes(block, chunks)


def _splits_rows(cut: Cut) -> bool:
    """Whether neighbours in memory would go to different blocks."""
    return any(
        use == b.innermost and b.type.size > _ELEMENTS_PER_THREAD * cut.extent
        for b, use in cut.uses.items()
    )
