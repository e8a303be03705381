"""Sharing out a nest among a team's threads.

The loops are split into rows, which the main reduction keeps, and the loops that it sums over. A
group of threads takes a row. Any other reduction that crosses threads is done with atomics.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import starmap

from funcarr.backends.cuda.teams import WARP, Span, Team, update_atomically
from funcarr.backends.llvm.builder import Function, Value
from funcarr.backends.llvm.iteration import (
    Iteration,
    Lanes,
    Position,
    Surroundings,
    across_lanes,
    identity,
)
from funcarr.backends.llvm.strides import Strides, axes_in, power_of_two
from funcarr.compiler.loops import Nest, Store
from funcarr.scalar.affine import Atom, Axis

_VECTOR_BYTES = 16


class Distribution:
    """How a nest's iterations are dealt to a team of this span and size."""

    def __init__(
        self, nest: Nest, extents: dict[Axis, int], span: Span, size: int, block: int = 0
    ) -> None:
        strides = Strides(nest)
        loops = strides.merged(strides.in_memory_order(extents))
        kept = {
            s: frozenset(axes_in(s) & loops.keys())
            for s in nest.stores
            if s.combine and not s.access.data
        }
        main = max(
            (axes for axes in kept.values() if len(axes) < len(loops)),
            key=len,
            default=frozenset(loops),
        )
        self.rows = {axis: n for axis, n in loops.items() if axis in main}
        self.summed = {axis: n for axis, n in loops.items() if axis not in main}
        self.row_sums = [s for s, axes in kept.items() if axes == main and self.summed]
        self.totals = [s for s, axes in kept.items() if not axes and main]
        owned = {s for s, axes in kept.items() if len(axes) == len(loops)}.union(
            self.row_sums, self.totals
        )
        self.crossing = [s for s in nest.stores if s.combine and s not in owned]
        self.lanes = (
            Lanes()
            if span is Span.THREAD or self.crossing
            else self._lanes(nest, strides, extents, block)
        )
        self.group = self._group(strides, span, size)
        if span is Span.GRID:  # its blocks cannot wait for each other
            self.crossing += self.totals + self.row_sums * (not main)

    def _lanes(self, nest: Nest, strides: Strides, extents: dict[Axis, int], block: int) -> Lanes:
        """Each thread takes 16 adjacent bytes where it can, which memory serves best."""
        loops, flats = self.summed or self.rows, strides.loads + strides.stores
        if (
            not loops
            or len(nest.stores) < len(nest.actions)
            or strides.as_values
            or any(x.data for x in flats)
        ):
            return Lanes()
        axis = next(reversed(loops))
        width = min(
            4, _VECTOR_BYTES // max((x.buffer.dtype.itemsize for x in nest.loads), default=4)
        )

        def step(atom: Atom, stride: int) -> int:
            """What the atom's part of an address is a multiple of."""
            if not isinstance(atom, Axis) or (atom != axis and extents.get(atom, 1) > 1):
                return stride
            return stride * block if extents.get(atom, 0) < atom.extent else 0

        moving = [flat for flat in flats if axis in flat.terms]
        steps = [n for flat in moving for n in (flat.offset, *starmap(step, flat.terms.items()))]
        if any(flat.terms[axis] != 1 for flat in moving) or any(
            n % width for n in (loops[axis], *steps)
        ):
            return Lanes()
        loops[axis] //= width
        return Lanes(axis, width, None, width, aligned=True)

    def _group(self, strides: Strides, span: Span, size: int) -> int:
        """The threads for one row: many if that reads memory in order, or if rows are few."""
        rows, length = math.prod(self.rows.values()), math.prod(self.summed.values())
        if rows == 1:
            return size
        inner = next(reversed(self.summed), None)
        in_order = (
            inner
            and any(strides.along(flat, inner) == 1 for flat in strides.loads)
            and not any(
                strides.along(flat, next(reversed(self.rows))) == 1 and inner in flat.terms
                for flat in strides.loads
            )
        )
        return min(
            WARP,
            size,
            power_of_two(length),
            WARP if in_order else power_of_two(max(1, size // rows)),
        )

    @property
    def threads_wanted(self) -> int:
        rows = math.prod(self.rows.values())
        return rows * self.group if rows > 1 else math.prod(self.summed.values())


class _SharedIteration(Iteration):
    """An iteration among others that run at the same time."""

    crossing: list[Store]
    is_alone: bool

    def update(self, store: Store, value: Value) -> None:
        if store.fresh and store not in self.crossing:
            self.write(store.access, value)
        elif store in self.crossing and not self.is_alone:
            update_atomically(self.f, store, self.address(store.access), value)
        else:
            super().update(store, value)


def emit_nest(
    around: Surroundings,
    team: Team,
    nest: Nest,
    extents: dict[Axis, int],
    origin: dict[Axis, Position],
    block: int,
) -> None:
    plan = Distribution(nest, extents, team.span, team.size, block)
    if team.span is not Span.GRID:  # for a grid, an earlier kernel has done this
        for store in plan.crossing:
            if store.fresh:
                own = {axis: n for axis, n in extents.items() if axis in axes_in(store)}
                emit_nest(around, team, Nest(nest.shape, [store.cleared()]), own, origin, block)
                team.barrier()
    _NestEmitter(around, team, nest, plan, origin).emit()


@contextmanager
def _below(f: Function, index: Value, limit: int, always: bool) -> Iterator[None]:
    with f.scope() if always else f.when(f.op("icmp slt", index, limit)):
        yield


class _NestEmitter:
    def __init__(
        self,
        around: Surroundings,
        team: Team,
        nest: Nest,
        plan: Distribution,
        origin: dict[Axis, Position],
    ) -> None:
        self.around, self.f, self.team, self.nest, self.plan, self.origin = (
            around,
            around.f,
            team,
            nest,
            plan,
            origin,
        )
        self.slots: dict[Store, Value] = {}

    def emit(self) -> None:
        f, team, plan = self.f, self.team, self.plan
        rows, length = math.prod(plan.rows.values()), math.prod(plan.summed.values())
        member, rows_at_once = f.op("urem", team.rank, plan.group), team.size // plan.group
        self._open(plan.totals)
        # Every thread makes every turn, since shuffles need them all.
        with f.loop(rows, step=rows_at_once) as turn:
            row = f.op("add", turn.index, f.op("udiv", team.rank, plan.group))
            has_row, at_row = rows % rows_at_once == 0, self._positions(self.origin, plan.rows, row)
            self._open(plan.row_sums)
            with (
                _below(f, row, rows, has_row),
                _below(f, member, length, plan.group <= length),
                f.loop(length, start=member if plan.group > 1 else 0, step=plan.group) as element,
            ):
                positions = self._positions(at_row, plan.summed, element.index)
                self._iteration(positions, plan.lanes).run(self.slots.get)
            for store in plan.row_sums:
                total = self._reduced(store, plan.group)
                with _below(f, row, rows, has_row):
                    self._close(store, total, at_row, plan.group)
        for store in plan.totals:
            self._close(store, self._reduced(store, team.size), self.origin, team.size)

    def _open(self, stores: list[Store]) -> None:
        self.slots |= {
            store: self.f.variable(identity(self.f, store, self.plan.lanes.width))
            for store in stores
        }

    def _within_reach(self, group: int) -> int:
        return min(group, WARP) if self.team.span is Span.GRID else group

    def _reduced(self, store: Store, group: int) -> Value:
        f, model = self.f, identity(self.f, store, self.plan.lanes.width)
        own = f.here(f"load {model.type}, {self.slots[store]}", model.element, model.lanes)
        return self.team.reduce(store, across_lanes(f, store, own), self._within_reach(group))

    def _close(
        self, store: Store, total: Value, positions: dict[Axis, Position], group: int
    ) -> None:
        with self.team.first(self.f.op("urem", self.team.rank, self._within_reach(group))):
            self._iteration(positions, Lanes()).update(store, total)

    def _iteration(self, positions: dict[Axis, Position], lanes: Lanes) -> Iteration:
        iteration = _SharedIteration(self.around, self.nest, positions, lanes, self.f.depth)
        iteration.crossing, iteration.is_alone = self.plan.crossing, self.team.size == 1
        return iteration

    def _positions(
        self, known: dict[Axis, Position], loops: dict[Axis, int], flat: Value
    ) -> dict[Axis, Position]:
        """Take a count apart into loop variables, in 32 bits if it fits, as that divides faster."""
        f, positions = self.f, dict(known)
        is_narrow = len(loops) > 1 and math.prod(loops.values()) < 1 << 31
        flat = f.cast("trunc", flat, "i32") if is_narrow else flat
        for k, (axis, extent) in reversed(list(enumerate(loops.items()))):
            value, flat = (
                (f.op("urem", flat, extent), f.op("udiv", flat, extent)) if k else (flat, flat)
            )
            value = f.cast("zext", value, "i64") if is_narrow else value
            value = (
                f.op("mul", value, self.plan.lanes.width) if axis == self.plan.lanes.axis else value
            )
            positions[axis] = positions[axis]._replace(value=value)
        return positions
