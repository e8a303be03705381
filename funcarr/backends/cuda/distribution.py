"""Sharing out a nest among a team's threads.

The loops are split into rows, which the main reduction keeps, and the loops that it sums over. A
group of threads takes a row. Any other reduction that crosses threads is done with atomics.
"""

import math
from itertools import starmap

from funcarr.backends.cuda.target import has_checks, kept_axes
from funcarr.backends.cuda.teams import WARP, Span
from funcarr.backends.llvm.positions import Lanes
from funcarr.backends.llvm.strides import Strides, power_of_two
from funcarr.compiler.ir.loops import Nest
from funcarr.scalar.affine import Atom, Axis

_VECTOR_BYTES = 16


class Distribution:
    """How a nest's iterations are dealt to a team of this span and size.

    Attributes:
        rows: The extents of the loops that the main reduction keeps.
        summed: Those of the other loops.
        row_sums: The reductions that have one result for each row.
        totals: Those that have one result for all the rows together.
        crossing: The stores that several threads update, and so must update atomically.
        lanes: The vector that each thread works on.
        group: How many threads share a row.
    """

    def __init__(
        self, nest: Nest, extents: dict[Axis, int], span: Span, size: int, block: int = 0
    ) -> None:
        strides = Strides(nest)
        loops = strides.merged(strides.in_memory_order(extents))
        kept = {store: axes.intersection(loops) for store, axes in kept_axes(nest).items()}
        reducing = [axes for axes in kept.values() if len(axes) < len(loops)]
        main = max(reducing, key=len, default=frozenset(loops))
        self.rows = {axis: n for axis, n in loops.items() if axis in main}
        self.summed = {axis: n for axis, n in loops.items() if axis not in main}
        self.row_sums = [s for s, axes in kept.items() if axes == main and self.summed]
        self.totals = [s for s, axes in kept.items() if not axes and main]
        elementwise = [s for s, axes in kept.items() if len(axes) == len(loops)]
        owned = {*elementwise, *self.row_sums, *self.totals}
        self.crossing = [s for s in nest.stores if s.combine and s not in owned]
        is_scalar = span is Span.THREAD or self.crossing
        self.lanes = Lanes() if is_scalar else self._vectorize(nest, strides, extents, block)
        self.group = self._group(strides, size)
        if span is Span.GRID:  # its blocks cannot wait for each other
            self.crossing += self.totals if main else self.row_sums

    def _vectorize(
        self, nest: Nest, strides: Strides, extents: dict[Axis, int], block: int
    ) -> Lanes:
        """Where each thread can take 16 adjacent bytes, shorten the innermost loop to do so."""
        loops, flats = self.summed or self.rows, strides.loads + strides.stores
        if not loops or has_checks(nest) or strides.as_values or any(x.data for x in flats):
            return Lanes()
        axis = next(reversed(loops))
        itemsize = max((x.buffer.dtype.itemsize for x in nest.loads), default=4)
        width = min(4, _VECTOR_BYTES // itemsize)

        def step(atom: Atom, stride: int) -> int:
            """What the atom's part of an address is a multiple of."""
            if not isinstance(atom, Axis) or (atom != axis and extents.get(atom, 1) > 1):
                return stride
            return stride * block if extents.get(atom, 0) < atom.extent else 0

        moving = [flat for flat in flats if axis in flat.terms]
        steps = [n for flat in moving for n in (flat.offset, *starmap(step, flat.terms.items()))]
        is_adjacent = all(flat.terms[axis] == 1 for flat in moving)
        if not is_adjacent or any(n % width for n in (loops[axis], *steps)):
            return Lanes()
        loops[axis] //= width
        return Lanes(axis, width, None, width, aligned=True)

    def _group(self, strides: Strides, size: int) -> int:
        """The threads for one row: many if that reads memory in order, or if rows are few."""
        rows, length = math.prod(self.rows.values()), math.prod(self.summed.values())
        if rows == 1:
            return size
        wanted = WARP if self._sums_in_order(strides) else power_of_two(max(1, size // rows))
        return min(wanted, WARP, size, power_of_two(length))

    def _sums_in_order(self, strides: Strides) -> bool:
        """Whether what is summed has adjacent elements along a row, and never across rows."""
        if not self.summed:
            return False
        along, across = next(reversed(self.summed)), next(reversed(self.rows))
        return any(strides.along(flat, along) == 1 for flat in strides.loads) and not any(
            strides.along(flat, across) == 1 and along in flat.terms for flat in strides.loads
        )

    @property
    def threads_wanted(self) -> int:
        rows = math.prod(self.rows.values())
        return rows * self.group if rows > 1 else math.prod(self.summed.values())
