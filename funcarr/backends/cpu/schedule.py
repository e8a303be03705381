"""How a nest runs on a processor: the order of its loops, its vector axis and its register tile."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from funcarr.backends.cpu import products, tuning
from funcarr.backends.cpu.machine import host
from funcarr.backends.llvm.interleaving import is_interleaved
from funcarr.backends.llvm.strides import Strides, axes_in, power_of_two
from funcarr.backends.llvm.vectors import LARGEST_SHUFFLED_STRIDE, TRANSPOSABLE_STRIDES
from funcarr.compiler.ir.buffers import Access, Store
from funcarr.compiler.ir.loops import Nest
from funcarr.scalar.affine import Affine, Axis, combine


class Schedule(NamedTuple):
    """Loops from the outermost in, each with its trip count.

    Attributes:
        vector: The axis whose loop steps by `lanes`. These may span several registers.
        jammed: The axis whose loop steps by `copies`, with a copy of the body for each.
        masks_always: Whether one masked body serves the whole vector axis, tail and all.
        overlaps: Whether those two axes end with a whole step that repeats some elements.
        stretch: A summed axis, and how many of its iterations all the other loops get at a time.
        ahead: Loads for which memory so many bytes further on is fetched into the cache.
    """

    loops: dict[Axis, int]
    vector: Axis | None = None
    lanes: int = 1
    jammed: Axis | None = None
    copies: int = 1
    masks_always: bool = False
    overlaps: bool = False
    ahead: tuple[tuple[Access, int], ...] = ()
    stretch: tuple[Axis, int] | None = None


def native_lanes(nest: Nest) -> int:
    """The lanes that fill a register with the nest's narrowest numbers."""
    return host().vector_bytes // nest.lane_bytes if nest.shape else 1


def schedule(nest: Nest, extents: dict[Axis, int]) -> Schedule:
    """A schedule for these of the nest's loops."""
    strides, lanes = Strides(nest), native_lanes(nest)
    keeps_order = any(s.access.data and not s.combine for s in nest.stores)
    loops = strides.merged(extents if keeps_order else strides.in_memory_order(extents))
    vector = _vector_axis(nest, loops, strides, lanes, list(loops)[-1:] if keeps_order else loops)
    if vector is None:
        return Schedule(loops)
    extent, is_light = loops[vector], nest.cost <= tuning.LIGHT_BODY and not keeps_order
    if is_light and (found := _square(nest, loops, strides, vector, lanes)):
        return _in_squares(nest, loops, vector, *found)
    if is_light and (kept := _kept_by_sums(nest, loops)) and vector in kept:
        return _register_tiled(nest, loops, strides, vector, kept, lanes)
    loops[vector] = loops.pop(vector)
    lanes = min(lanes, power_of_two(extent))
    sums = (store for store in nest.stores if store.combine and not store.access.data)
    if is_light and any(vector not in axes_in(store) for store in sums):
        return _along_rows(nest, loops, vector, lanes)
    if extent >= 8 * lanes and _waits_on_routines(nest):
        lanes *= 2
    if extent > lanes and nest.cost > tuning.HEAVY_BODY and _may_repeat(nest):
        return Schedule(loops, vector, lanes, overlaps=True)
    masks_always = extent % lanes > 0 and nest.cost > tuning.HEAVY_BODY and host().has_masked_memory
    return Schedule(loops, vector, lanes, masks_always=masks_always, ahead=_ahead(nest, loops))


def _ahead(nest: Nest, loops: dict[Axis, int]) -> tuple[tuple[Access, int], ...]:
    """A copy of short pieces of long rows, as packing is, outruns the processor's own guesses."""
    if nest.cost > 2 or len(loops) < 2 or len(nest.loads) != 1:
        return ()
    (access,), (*_, rows, columns) = nest.loads, loops
    steps, size = combine(access.index, access.buffer.strides).terms, access.buffer.dtype.itemsize
    row, piece = steps.get(rows, 0) * size, loops[columns] * size
    is_hopping = steps.get(columns) == 1 and 2 * piece <= row > tuning.LONGEST_NEAR_ROW
    return ((access, row * tuning.ROWS_AHEAD),) if is_hopping else ()


def _waits_on_routines(nest: Nest) -> bool:
    """A polynomial is one long chain, which a second vector overlaps.

    AVX-512 is left out, as its instruction for scaling takes exactly one register.
    """
    is_long = math.prod(nest.shape) >= tuning.WORTH_TWO_VECTORS and host().vector_bytes < 64
    return is_long and any(node.op == "call" for node in nest.nodes)


def _may_repeat(nest: Nest) -> bool:
    """Whether running some iterations a second time changes nothing."""
    reads, writes = nest.uses
    return reads.keys().isdisjoint(writes) and not any(s.combine for s in nest.stores)


def _kept_by_sums(nest: Nest, loops: dict[Axis, int]) -> frozenset[Axis]:
    """The axes of the results, if the nest only sums over the others, and there are others."""
    if not all(isinstance(a, Store) and a.combine and not a.access.data for a in nest.actions):
        return frozenset()
    kept, *others = {frozenset(axes_in(store) & loops.keys()) for store in nest.stores}
    return frozenset() if others or len(kept) == len(loops) else kept


def _penalty(strides: Strides, axis: Axis, lanes: int, square: Axis | None) -> float:
    """The instructions that moving a vector along this axis takes beyond plain loads."""

    def one(flat: Affine, others: list[Affine]) -> float:
        stride = strides.along(flat, axis)
        if stride in (0, 1):
            return 0
        if stride and is_interleaved(flat, others, stride):
            return stride / (1 if others is strides.loads else 2)
        if stride and -1 <= stride <= LARGEST_SHUFFLED_STRIDE:
            return 2 * abs(stride)
        if square and others is strides.loads and flat.terms.get(square) in TRANSPOSABLE_STRIDES:
            return 2 * math.log2(lanes)
        return 1.5 * lanes

    loads, stores = (sum(one(x, flats) for x in flats) for flats in (strides.loads, strides.stores))
    return loads + 2 * stores


def _along_rows(nest: Nest, loops: dict[Axis, int], vector: Axis, lanes: int) -> Schedule:
    """Light sums along the vectors. Several at once hide their latency, and that of memory."""
    *outer, _ = loops
    extent, rows = loops[vector], outer[-1] if outer else None
    is_kept = all(rows in axes_in(s) and not s.access.data for s in nest.stores)
    if rows and is_kept and loops[rows] >= 4 and extent >= 8 * lanes and len(nest.stores) <= 3:
        return Schedule(loops, vector, 2 * lanes, rows, 4)
    return Schedule(
        loops, vector, lanes * (4 if extent >= 16 * lanes else 2 if extent >= 6 * lanes else 1)
    )


def _vector_axis(
    nest: Nest, loops: dict[Axis, int], strides: Strides, lanes: int, allowed: Iterable[Axis]
) -> Axis | None:
    def cost_per_element(axis: Axis | None) -> float:
        if axis is None:
            return nest.cost
        extent = loops[axis]
        folds = sum(12 for s in nest.stores if s.combine and axis not in axes_in(s))
        rows = math.prod(
            n
            for a, n in loops.items()
            if all(a not in axes_in(s) for s in nest.stores if s.combine)
        )
        square = _square(nest, loops, strides, axis, lanes) if is_large else None
        rows_axis, width = square or (None, lanes)
        step = nest.cost + _penalty(strides, axis, min(width, extent), rows_axis)
        return math.ceil(extent / width) * step / extent + folds / max(rows, extent)

    is_large = math.prod(nest.shape) >= tuning.WORTH_SQUARES  # they are slow to compile
    if nest.is_product:
        (store,) = nest.stores
        return next((a for a in loops if strides.along(strides.stores[0], a) == 1), None) or min(
            [*axes_in(store) & loops.keys(), None], key=cost_per_element
        )
    return min([*reversed(list(allowed)), None], key=cost_per_element)


def _register_tiled(
    nest: Nest,
    loops: dict[Axis, int],
    strides: Strides,
    vector: Axis,
    kept: frozenset[Axis],
    lanes: int,
) -> Schedule:
    """Sums innermost, into a tile of the result that stays in registers, as in a matrix product."""
    registers = products.sum_registers() // len(nest.stores)
    registers //= (
        max(s.value.dtype.itemsize for s in nest.stores) * lanes // host().vector_bytes or 1
    )
    # The copies along an axis share the vectors that do not depend on it.
    sharing = [
        a
        for a in loops
        if a in kept
        and a != vector
        and any(vector in x.terms and a not in x.terms for x in strides.loads)
    ]
    rows = max(sharing, key=lambda a: min(loops[a], 24), default=None)
    outer = [a for a in loops if a in kept and a not in (vector, rows)]
    tiled = [vector, rows] if rows else [vector]
    # The operand that is gone through again and again, from the second cache, is the smaller.
    is_along_rows = any(strides.along(x, rows) == 1 for x in strides.loads) if rows else True
    if nest.is_product and not is_along_rows and loops[vector] <= loops[tiled[1]]:
        tiled.reverse()
    summed = strides.merged({axis: n for axis, n in loops.items() if axis not in kept})
    depth = math.prod(summed.values())
    needed = math.ceil(loops[vector] / lanes)
    vectors, copies = products.register_tile(needed, loops[rows] if rows else 1, depth, registers)
    # LLVM handles other widths badly. It drops the registers that a mask leaves unused.
    width = power_of_two(min(vectors * lanes, loops[vector]))
    ordered = {a: loops[a] for a in outer + tiled} | summed
    early, stretch = products.stretches(nest, strides, summed)
    return Schedule(early | ordered, vector, width, rows, copies, stretch=stretch)


def _square(
    nest: Nest, loops: dict[Axis, int], strides: Strides, vector: Axis, lanes: int
) -> tuple[Axis, int] | None:
    """An axis along which a load is dense that would otherwise be a gather, and a square's side."""
    if nest.is_product or nest.cost > tuning.LIGHT_BODY:
        return None
    far = [x for x in strides.loads if abs(strides.along(x, vector) or 0) > LARGEST_SHUFFLED_STRIDE]
    if (
        len(far) > tuning.MOST_SQUARES or len(strides.stores) > 2 * tuning.MOST_SQUARES
    ):  # slow to compile
        return None
    largest = tuning.LARGEST_SQUARE // min(2, len(far) or 1)  # so that they stay in registers
    for flat in (x for x in far if not x.data):
        for axis, extent in loops.items():
            side = 1 << min(lanes, largest, extent, loops[vector]).bit_length() - 1
            if flat.terms.get(axis) in TRANSPOSABLE_STRIDES and side >= tuning.SMALLEST_SQUARE:
                return axis, side
    return None


def _in_squares(
    nest: Nest, loops: dict[Axis, int], vector: Axis, rows: Axis, side: int
) -> Schedule:
    """Square blocks, which are transposed in registers. A partial one would have to be gathered."""
    order = [*(axis for axis in loops if axis not in (rows, vector))]
    is_summed = any(s.combine and rows not in axes_in(s) for s in nest.stores)
    order += (vector, rows) if is_summed or loops[rows] < loops[vector] else (rows, vector)
    ordered = {axis: loops[axis] for axis in order}
    return Schedule(ordered, vector, side, rows, side, overlaps=_may_repeat(nest))
