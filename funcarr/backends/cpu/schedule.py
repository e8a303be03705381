"""How a nest runs on a processor: the order of its loops, its vector axis and its register tile."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from funcarr.backends.cpu.machine import host
from funcarr.backends.llvm.strides import Strides, axes_in, power_of_two
from funcarr.backends.llvm.vectors import LARGEST_SHUFFLED_STRIDE
from funcarr.compiler.loops import Nest, Store
from funcarr.scalar.affine import Axis

PANEL_VECTORS = 4
_FIRST_CACHE = 32 << 10
_LIGHT_BODY = 16
_HEAVY_BODY = 48


class Schedule(NamedTuple):
    """Loops from the outermost in, each with its trip count.

    Attributes:
        vector: The axis whose loop steps by `lanes`. These may span several registers.
        jammed: The axis whose loop steps by `copies`, with a copy of the body for each.
        masks_always: Whether one masked body serves the whole vector axis, tail and all.
    """

    loops: dict[Axis, int]
    vector: Axis | None = None
    lanes: int = 1
    jammed: Axis | None = None
    copies: int = 1
    masks_always: bool = False


def native_lanes(nest: Nest) -> int:
    """The lanes that fill a register with the nest's narrowest numbers."""
    if not nest.shape:
        return 1
    values = [n.dtype for n in nest.nodes if n.op in ("load", "call")] + [
        s.value.dtype for s in nest.stores
    ]
    sizes = [dtype.itemsize for dtype in values if dtype.kind != "b"] or [1]
    has_indices = any(node.op == "index" for node in nest.nodes)
    return host().vector_bytes // max(min(sizes), max(sizes) // 2, 4 * has_indices)


def schedule(nest: Nest, extents: dict[Axis, int]) -> Schedule:
    """A schedule for these of the nest's loops."""
    strides, lanes = Strides(nest), native_lanes(nest)
    keeps_order = any(s.access.data and not s.combine for s in nest.stores)
    loops = strides.merged(extents if keeps_order else strides.in_memory_order(extents))
    vector = _vector_axis(nest, loops, strides, lanes, list(loops)[-1:] if keeps_order else loops)
    if vector is None:
        return Schedule(loops)
    extent, indexed = loops[vector], {frozenset(axes_in(s) & loops.keys()) for s in nest.stores}
    only_sums = len(indexed) == 1 and all(
        isinstance(a, Store) and a.combine and not a.access.data for a in nest.actions
    )
    if (
        only_sums
        and nest.cost <= _LIGHT_BODY
        and vector in (kept := indexed.pop())
        and len(kept) < len(loops)
    ):
        return _register_tiled(nest, loops, strides, vector, kept, lanes)
    loops[vector] = loops.pop(vector)
    lanes = min(lanes, power_of_two(extent))
    if nest.cost <= _LIGHT_BODY and not keeps_order:
        if square := _transposing_axis(loops, strides, vector, lanes):
            loops = {
                **{a: n for a, n in loops.items() if a not in (square, vector)},
                square: loops[square],
                vector: extent,
            }
            return Schedule(loops, vector, lanes, square, lanes)
        if any(s.combine and vector not in axes_in(s) and not s.access.data for s in nest.stores):
            return _along_rows(nest, loops, vector, lanes)
    masks_always = extent % lanes > 0 and nest.cost > _HEAVY_BODY and host().has_masked_memory
    return Schedule(loops, vector, lanes, masks_always=masks_always)


def _penalty(strides: Strides, axis: Axis, lanes: int) -> float:
    """The instructions that moving a vector along this axis takes beyond plain loads."""

    def one(stride: int | None) -> float:
        if stride in (0, 1):
            return 0
        return (
            2 * abs(stride) if stride and -1 <= stride <= LARGEST_SHUFFLED_STRIDE else 1.5 * lanes
        )

    return sum(one(strides.along(x, axis)) for x in strides.loads) + 2 * sum(
        one(strides.along(x, axis)) for x in strides.stores
    )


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
        return math.ceil(extent / lanes) * (
            nest.cost + _penalty(strides, axis, min(lanes, extent))
        ) / extent + folds / max(rows, extent)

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
    registers = host().vector_registers * 3 // 4 // len(nest.stores)
    registers //= (
        max(s.value.dtype.itemsize for s in nest.stores) * lanes // host().vector_bytes or 1
    )
    needed = math.ceil(loops[vector] / lanes)
    widest = PANEL_VECTORS if registers >= 24 else 2 if registers >= 12 else 1
    vectors = min(needed, widest)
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
    order = [*outer, vector, *([rows] if rows else []), *(a for a in loops if a not in kept)]
    panel_bytes = (
        vectors * host().vector_bytes * math.prod(n for a, n in loops.items() if a not in kept)
    )
    most = max(1, min(12, registers // vectors))
    copies = _row_count(loops[rows], most, panel_bytes > _FIRST_CACHE) if rows else 1
    # LLVM handles other widths badly. It drops the registers that a mask leaves unused.
    width = power_of_two(min(vectors * lanes, loops[vector]))
    return Schedule({axis: loops[axis] for axis in order}, vector, width, rows, copies)


def _row_count(extent: int, most: int, streams_panel: bool) -> int:
    """As many as fit, or a few less if that leaves no remainder, which would need its own code."""
    fewest = most if extent > (4 if streams_panel else 16) * most else math.ceil(most * 0.6)
    return next((n for n in range(most, fewest - 1, -1) if extent % n == 0), min(most, extent))


def _transposing_axis(
    loops: dict[Axis, int], strides: Strides, vector: Axis, lanes: int
) -> Axis | None:
    """An axis along which a load is contiguous that would otherwise be a gather."""
    for flat in strides.loads:
        if (
            abs(flat.terms.get(vector, 0)) > LARGEST_SHUFFLED_STRIDE
            and not flat.data
            and 4 <= lanes <= min(16, loops[vector])
        ):
            for axis, extent in loops.items():
                if flat.terms.get(axis) == 1 and extent >= lanes:
                    return axis
    return None
