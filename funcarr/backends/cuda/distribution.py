"""Sharing out a nest among a team's threads.

The loops are split into rows, which the main reduction keeps, and the loops that it sums over. A
group of threads takes a row, and in a grid several blocks may. Any other reduction that crosses
threads is done with atomics.
"""

import math
from collections.abc import Mapping

from funcarr.backends.cuda import tuning
from funcarr.backends.cuda.counting import VECTOR_BYTES, Count, Loops, is_aligned
from funcarr.backends.cuda.teams import WARP, Span
from funcarr.backends.llvm.positions import Lanes
from funcarr.backends.llvm.strides import Strides, axes_in, power_below, power_of_two
from funcarr.compiler.ir.buffers import Store
from funcarr.compiler.ir.loops import Nest, may_fail
from funcarr.scalar.affine import Axis


class Distribution:
    """How a nest's iterations are dealt to a team of this span, whose blocks have `size` threads.

    Attributes:
        rows: The loops that the main reduction keeps.
        summed: The other loops.
        row_sums: The reductions that have one result for each row.
        totals: Those that have one result for all the rows together.
        column_sums: Those whose result is the same for all rows, which a warp combines first.
        crossing: The stores that several threads update, and so must update atomically.
        lanes: The vector that each thread works on.
        copies: How many iterations a thread does together.
        group: How many of a block's threads share a row.
        stride: How far apart their ranks are.
        splits: How many blocks share a row.
        blocks: How many there are in all.
    """

    def __init__(
        self, nest: Nest, extents: Loops, span: Span, size: int, tiled: Mapping[Axis, int]
    ) -> None:
        self._nest, self._size, self._strides = nest, size, Strides(nest)
        self.column_sums: list[Store]
        self._wanted = tuning.BUSY_THREADS if span is Span.GRID else size
        loops = self._strides.merged(self._strides.in_memory_order(extents))
        rows, summed = self._sort_reductions(loops)
        self._is_in_order = nest.is_product and math.prod(summed.values()) <= (
            tuning.SHORTEST_SHARED_SUM
        )
        is_along = bool(summed) and not (self.column_sums or self._is_in_order)
        is_along = is_along and self._sums_in_order(rows, summed)
        share = math.prod(loops.values()) / self._wanted * (span is not Span.THREAD)
        together = min(power_below(tuning.WRITTEN_OUT / nest.cost), power_below(1.5 * share))
        self.lanes = self._vectorize(loops, summed if is_along else rows, together, tiled)
        width = self.lanes.width
        self.rows = Count(rows, 1 if is_along else width)
        self.summed = Count(summed, width if is_along else 1)
        self.group = self._group(is_along) if span is not Span.THREAD else 1
        self.stride = 1 if is_along else size // self.group
        if self.stride < WARP:
            self.column_sums = []
        self.copies = 1 if span is Span.THREAD else self._copies(together)
        self.splits = self.blocks = 1
        if span is Span.GRID:
            self._spread()

    def _sort_reductions(self, loops: Loops) -> tuple[Loops, Loops]:
        """Choose the main one, and give its rows and the loops that it sums over."""
        stores = [s for s in self._nest.stores if s.combine]
        kept: dict[Store, frozenset[Axis]] = {
            s: frozenset(axes_in(s).intersection(loops)) for s in stores if not s.access.data
        }
        reducing = [axes for axes in kept.values() if len(axes) < len(loops)]
        last = next(reversed(loops), None)
        main = max(reducing, key=lambda axes: (last in axes, len(axes)), default=frozenset(loops))
        summed = {axis: n for axis, n in loops.items() if axis not in main}
        self.row_sums = [s for s, axes in kept.items() if axes == main and summed]
        self.totals = [s for s, axes in kept.items() if not axes and main]
        elementwise = [s for s, axes in kept.items() if len(axes) == len(loops)]
        owned = {*elementwise, *self.row_sums, *self.totals}
        self.crossing = [s for s in stores if s not in owned]
        self.column_sums = [s for s in self.crossing if s in kept and kept[s].isdisjoint(main)]
        return {axis: n for axis, n in loops.items() if axis in main}, summed

    def _sums_in_order(self, rows: Loops, summed: Loops) -> bool:
        """Whether what is summed has adjacent elements along a row, and never across rows."""
        if not rows:
            return True
        along, across, strides = next(reversed(summed)), next(reversed(rows)), self._strides
        return any(strides.along(flat, along) == 1 for flat in strides.loads) and not any(
            strides.along(flat, across) == 1 and along in flat.terms for flat in strides.loads
        )

    def _vectorize(self, loops: Loops, inner: Loops, most: int, tiled: Mapping[Axis, int]) -> Lanes:
        """Each thread takes up to 16 adjacent bytes, if they are aligned in every access."""
        nest, strides = self._nest, self._strides
        if not inner or self.crossing or may_fail(nest) or any(x.data for x in strides.stores):
            return Lanes()
        axis = next(reversed(inner))
        itemsize = max((x.buffer.dtype.itemsize for x in nest.loads), default=4)
        sums = sum(store.value.dtype.itemsize for store in self.row_sums + self.totals)
        width = min(4, VECTOR_BYTES // itemsize, most, power_below(tuning.SUM_BYTES / (sums or 1)))
        flats = strides.loads + [s for s in strides.stores if loops.keys() <= s.terms.keys()]
        if width > 1 and is_aligned(strides, flats, loops, axis, width, tiled):
            return Lanes(axis, width, None, width)
        return Lanes()

    def _group(self, is_along: bool) -> int:
        """The threads for one row: enough to read memory in order, and more if rows are few."""
        rows, length = self.rows.total, self.summed.total
        if self._is_in_order:
            return 1
        filling = power_below(self._wanted / rows)
        if is_along:
            in_order = min(WARP, power_of_two(math.ceil(length / 4)))
            return min(self._size, power_of_two(length), max(in_order, filling))
        beside = min(WARP // self.lanes.width, power_of_two(rows))
        return min(self._size // beside, power_below(length / 2), filling)

    def _copies(self, together: int) -> int:
        if may_fail(self._nest):
            return 1
        if not self.summed.loops:
            if self.lanes.width == 1 and (axes := self._transposed()):
                self.rows.in_patches(*axes)
            return min(together, 4) // self.lanes.width or 1
        most = power_below(tuning.WRITTEN_OUT / 4 / self._nest.cost / self.lanes.width)
        turns = math.ceil(self.summed.total / self.group)
        return min(most, turns, 8 if self._nest.is_product else 4)

    def _transposed(self) -> tuple[Axis, Axis] | None:
        """The loop along which it writes, and another along which it reads, if both are long."""
        strides, loops = self._strides, [a for a, n in self.rows.loops.items() if n >= 24]
        writes = [a for a in loops if any(strides.along(x, a) == 1 for x in strides.stores)]
        for written in writes[-1:]:
            far = [x for x in strides.loads if abs(strides.along(x, written) or 0) >= 24]
            for read in loops:
                if any(strides.along(flat, read) == 1 for flat in far):
                    return written, read
        return None

    def _spread(self) -> None:
        """Choose a grid's blocks. They cannot wait for each other, so what they share crosses."""
        each = self._size // self.group * (1 if self.summed.loops else self.copies)
        most = tuning.MOST_REDUCING_BLOCKS if self.totals else tuning.MOST_GRID_BLOCKS
        blocks = min(math.ceil(self.rows.total / each), most)
        turns = self.summed.total / self.group
        work = turns * max(self._nest.cost * self.lanes.width, 20)
        if not self._is_in_order and work >= 4 * tuning.LEAST_SPLIT_WORK:
            limits = work / tuning.LEAST_SPLIT_WORK, turns / self.copies
            self.splits = max(1, int(min(*limits, tuning.MOST_REDUCING_BLOCKS / blocks)))
        self.blocks = blocks * self.splits
        self.crossing += self.totals + self.row_sums * (self.splits > 1)
