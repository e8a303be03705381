"""Writing a nest for one thread of a team, as its `Distribution` says."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from funcarr.backends.cuda.distribution import Distribution
from funcarr.backends.cuda.teams import WARP, Span, Team, update_atomically
from funcarr.backends.llvm.builder import Function, Value
from funcarr.backends.llvm.combining import across_lanes, identity
from funcarr.backends.llvm.iteration import Iteration, Surroundings
from funcarr.backends.llvm.positions import Lanes, Position
from funcarr.backends.llvm.strides import axes_in
from funcarr.compiler.ir.buffers import Store
from funcarr.compiler.ir.loops import Nest
from funcarr.scalar.affine import Axis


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
    """Write a nest's loops, which start at `origin`, inside a tile with blocks of this size."""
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
    """Code that runs if `index < limit`, which needs no test if it is known `always` to hold."""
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
        self.around, self.f, self.team = around, around.f, team
        self.nest, self.plan, self.origin = nest, plan, origin
        self.slots: dict[Store, Value] = {}

    def emit(self) -> None:
        f, team, plan = self.f, self.team, self.plan
        rows, length = math.prod(plan.rows.values()), math.prod(plan.summed.values())
        member, rows_at_once = f.op("urem", team.rank, plan.group), team.size // plan.group
        all_have_rows = rows % rows_at_once == 0
        self._open(plan.totals)
        # Every thread runs every iteration, since a warp shuffle needs all of its threads.
        with f.loop(rows, step=rows_at_once) as turn:
            row = f.op("add", turn.index, f.op("udiv", team.rank, plan.group))
            at_row = self._positions(self.origin, plan.rows, row)
            self._open(plan.row_sums)
            with (
                _below(f, row, rows, all_have_rows),
                _below(f, member, length, plan.group <= length),
                f.loop(length, start=member if plan.group > 1 else 0, step=plan.group) as element,
            ):
                positions = self._positions(at_row, plan.summed, element.index)
                self._iteration(positions, plan.lanes).run(self.slots.get)
            for store in plan.row_sums:
                total = self._reduced(store, plan.group)
                with _below(f, row, rows, all_have_rows):
                    self._close(store, total, at_row, plan.group)
        for store in plan.totals:
            self._close(store, self._reduced(store, team.size), self.origin, team.size)

    def _open(self, stores: list[Store]) -> None:
        """Give each of these reductions a variable for this thread's part."""
        for store in stores:
            self.slots[store] = self.f.variable(identity(self.f, store, self.plan.lanes.width))

    def _within_reach(self, group: int) -> int:
        """How many of a group's threads can combine their parts without atomics."""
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
            value = flat
            if k:
                value, flat = f.op("urem", flat, extent), f.op("udiv", flat, extent)
            if is_narrow:
                value = f.cast("zext", value, "i64")
            if axis == self.plan.lanes.axis:
                value = f.op("mul", value, self.plan.lanes.width)
            positions[axis] = positions[axis]._replace(value=value)
        return positions
