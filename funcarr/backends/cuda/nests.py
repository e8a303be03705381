"""Writing a nest for one thread of a team, as its `Distribution` says."""

import math
from collections.abc import Iterator, Mapping

from funcarr.backends.cuda.counting import Count, Loops, Positions, below
from funcarr.backends.cuda.distribution import Distribution
from funcarr.backends.cuda.iteration import SharedIteration, passing
from funcarr.backends.cuda.teams import WARP, Span, Team
from funcarr.backends.llvm.builder import Value
from funcarr.backends.llvm.combining import across_lanes, identity
from funcarr.backends.llvm.expressions import lane
from funcarr.backends.llvm.iteration import Surroundings
from funcarr.backends.llvm.positions import Lanes
from funcarr.backends.llvm.strides import axes_in
from funcarr.compiler.ir.buffers import Store
from funcarr.compiler.ir.loops import Nest
from funcarr.scalar.affine import Axis


def emit_nest(
    around: Surroundings,
    team: Team,
    nest: Nest,
    extents: Loops,
    origin: Positions,
    tiled: Mapping[Axis, int],
) -> None:
    """Write a nest's loops, which start at `origin`, inside tiles with blocks of these lengths."""
    plan = Distribution(nest, extents, team.span, team.size, tiled)
    # For a grid, an earlier launch has done this.
    if fresh := [store for store in plan.crossing if store.fresh and team.span is not Span.GRID]:
        for store in fresh:
            own = {axis: n for axis, n in extents.items() if axis in axes_in(store)}
            emit_nest(around, team, Nest(nest.shape, [store.cleared()]), own, origin, tiled)
        team.barrier()
    with around.f.scope():  # what it loads is not to be taken for what a later nest finds there
        _NestEmitter(around, team, nest, plan).emit(origin)


class _NestEmitter:
    """Every thread runs every turn, since a shuffle or a barrier needs them all."""

    def __init__(self, around: Surroundings, team: Team, nest: Nest, plan: Distribution) -> None:
        self.around, self.f, self.team, self.nest, self.plan = around, around.f, team, nest, plan
        self.slots: dict[Store, Value] = {}

    def emit(self, origin: Positions) -> None:
        f, team, plan = self.f, self.team, self.plan
        if not plan.summed.loops:
            return self._iterations(
                origin, [], plan.rows, team.rank, team.size, team.part, plan.blocks
            )
        rows_at_once, row_blocks = team.size // plan.group, plan.blocks // plan.splits
        member = f.op("urem", f.op("udiv", team.rank, plan.stride), plan.group)
        row = f.op("udiv", team.rank, plan.group if plan.stride == 1 else 1)
        row, split = f.op("urem", row, rows_at_once), f.op("udiv", team.part, row_blocks)
        self._open(plan.totals)
        part = f.op("urem", team.part, row_blocks)
        for ((at_row, tests),) in self._turns(
            origin, plan.rows, row, rows_at_once, part, row_blocks, 1
        ):
            self._open(plan.row_sums)
            self._iterations(at_row, tests, plan.summed, member, plan.group, split, plan.splits)
            self._close(plan.row_sums, at_row, tests, plan.group, plan.stride)
        self._close(plan.totals, origin, [], team.size)

    def _turns(
        self, known: Positions, count: Count, rank: Value, size: int, part: Value, parts: int,
        copies: int,
    ) -> Iterator[list[tuple[Positions, list[Value]]]]:  # fmt: skip
        """Open a loop in which each of `parts` sets of `size` threads takes its turns.

        Gives where each copy is, and the tests of whether it is within the loops.
        """
        f, step = self.f, size * copies
        turns = math.ceil(count.total / (step * parts))
        own = f.op("add", f.op("mul", part, step), rank) if parts > 1 else rank
        with f.loop(turns * parts * step, step=parts * step) as turn:
            places = []
            for k in range(copies):
                tests: list[Value] = []
                number = f.op("add", f.op("add", turn.index, own), k * size)
                reach = turns * parts * step - (copies - 1 - k) * size
                number = below(f, number, count.total, reach, tests)
                places.append((count.positions(f, known, number, tests), tests))
            yield places

    def _iterations(
        self, known: Positions, outer: list[Value], count: Count, rank: Value, size: int,
        part: Value, parts: int,
    ) -> None:  # fmt: skip
        plan, roots = self.plan, [x for action in self.nest.actions for x in action.expressions]
        for places in self._turns(known, count, rank, size, part, parts, plan.copies):
            early = [self._iteration(at, plan.lanes) for at, _ in places if plan.copies > 1]
            for iteration in early:
                iteration.fetch(roots)
            for k, (positions, tests) in enumerate(places):
                self._open(plan.column_sums)
                with passing(self.f, outer + tests):
                    iteration = early[k] if early else self._iteration(positions, plan.lanes)
                    iteration.run(self.slots.get)
                self._close(plan.column_sums, positions, tests, WARP)

    def _open(self, stores: list[Store]) -> None:
        """Give each of these reductions a variable for this thread's part."""
        for store in stores:
            self.slots[store] = self.f.variable(identity(self.f, store, self.plan.lanes.width))

    def _close(
        self, stores: list[Store], at: Positions, tests: list[Value], group: int, stride: int = 1
    ) -> None:
        """Combine the threads' parts of these reductions, and write them."""
        parts = [(store, *part) for store in stores for part in self._parts(store, at)]
        values = [(store, x) for store, x, _ in parts]
        for k, total in self.team.totals(values, group, stride) if parts else ():
            with passing(self.f, tests):
                self._iteration(parts[k][2], Lanes()).update(parts[k][0], total)

    def _parts(self, store: Store, at: Positions) -> list[tuple[Value, Positions]]:
        """This thread's part of each result that its lanes work on."""
        f, axis, width = self.f, self.plan.lanes.axis, self.plan.lanes.width
        model = identity(f, store, width)
        own = f.here(f"load {model.type}, {self.slots[store]}", model.element, width)
        if axis is None or axis not in axes_in(store):
            return [(across_lanes(f, store, own), at)]
        return [(lane(f, own, k), at | {axis: at[axis]._replace(offset=k)}) for k in range(width)]

    def _iteration(self, positions: Positions, lanes: Lanes) -> SharedIteration:
        iteration = SharedIteration(self.around, self.nest, positions, lanes, self.plan.crossing)
        iteration.is_alone = self.team.size == 1
        return iteration
