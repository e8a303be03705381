"""Emitting a scheduled nest as vector loops."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from funcarr.backends.cpu.interior import interior
from funcarr.backends.cpu.schedule import Schedule, schedule
from funcarr.backends.llvm.builder import Function, Loop, Value, integer
from funcarr.backends.llvm.combining import across_lanes, finished, identity
from funcarr.backends.llvm.expressions import intrinsic, splat, vector
from funcarr.backends.llvm.iteration import Iteration, Surroundings
from funcarr.backends.llvm.positions import Block, Lanes, Position, loops_of
from funcarr.backends.llvm.strides import axes_in, power_of_two
from funcarr.compiler.ir.buffers import Store
from funcarr.compiler.ir.loops import Nest
from funcarr.scalar.affine import Affine, Axis

Watch: TypeAlias = Callable[[Loop, int, int, int], None]
"""Ends a loop's body, given the loop, its extent, its step, and the elements in each index."""


def emit_nest(around: Surroundings, nest: Nest, blocks: Sequence[Block], watch: Watch) -> None:
    _NestEmitter(around, nest, *loops_of(nest, *blocks), watch).emit()


class _Point(NamedTuple):
    """The state inside some of the loops."""

    positions: dict[Axis, Position]
    lanes: Lanes
    copies: int
    stretch: tuple[Value, Value] | None = None  # where its loop stops, and where it starts
    is_interior: bool = False


def _moved(point: _Point, axis: Axis, value: Value) -> _Point:
    moved = point.positions[axis]._replace(value=value)
    return point._replace(positions={**point.positions, axis: moved})


def _picked(f: Function, index: Value, choices: list[Value]) -> Value:
    result = choices[0]
    for k, choice in enumerate(choices[1:], 1):
        result = f.select(f.op("icmp eq", index, k), choice, result)
    return result


class _NestEmitter:
    def __init__(
        self,
        around: Surroundings,
        nest: Nest,
        extents: dict[Axis, int],
        positions: dict[Axis, Position],
        watch: Watch,
    ) -> None:
        self.watch = watch
        self.around = around
        self.f = around.f
        self.nest = nest
        self.extents = extents
        self.origin = positions
        self.plan = schedule(nest, extents) if extents else Schedule({})
        self.loops = list(self.plan.loops.items())
        self.interior = interior(nest, self.plan)
        # For each reduction, the level from which no loop moves it, so that it stays in registers.
        # A nest without loops may read what it has combined, so it keeps nothing back.
        sums = [s for s in nest.stores if s.combine and not s.access.data and nest.shape]
        self.levels = {store: self._level(store) for store in sums}
        self.slots: dict[tuple[Store, int], Value] = {}

    def _level(self, store: Store) -> int:
        moving = axes_in(store)
        return max((k + 1 for k, (axis, _) in enumerate(self.loops) if axis in moving), default=0)

    def _is_written_once(self, store: Store) -> bool:
        around = (axis for axis, _ in self.loops[: self.levels[store]])
        return store.fresh and not self.plan.stretch and axes_in(store).issuperset(around)

    def emit(self) -> None:
        for store in self.levels:
            if store.fresh and not self._is_written_once(store):
                self._fill(store)
        with self.f.scope() as self.depth:
            self._enter(0, _Point(self.origin, Lanes(), 1))

    def _fill(self, store: Store) -> None:
        extents = {axis: n for axis, n in self.extents.items() if axis in axes_in(store)}
        _NestEmitter(
            self.around, Nest(self.nest.shape, [store.cleared()]), extents, self.origin, self.watch
        ).emit()

    def _iteration(self, point: _Point, copy: int, lanes: Lanes | None = None) -> Iteration:
        positions, axis = point.positions, self.plan.jammed
        if copy and axis:
            positions = {**positions, axis: positions[axis]._replace(offset=copy)}
        square = axis if point.copies == point.lanes.width > 2 else None
        nest = self.interior.nest if self.interior and point.is_interior else self.nest
        return Iteration(self.around, nest, positions, lanes or point.lanes, self.depth, square)

    def _enter(self, level: int, point: _Point) -> None:
        """Emit the loops from this level in, between opening and closing its accumulators."""
        f, opened = self.f, []
        count = point.lanes.width if point.lanes.axis else self.plan.lanes
        for store, own_level in self.levels.items():
            if own_level == level:
                for copy in range(point.copies if self.plan.jammed in axes_in(store) else 1):
                    start = identity(f, store, count)
                    self.slots[store, copy] = f.variable(start)
                    opened.append((store, copy, start))
        if level < len(self.loops):
            for stretched in self._stretches(level, point):
                for inner in self._pieces(*self.loops[level], stretched):
                    self._enter(level + 1, inner)
        else:
            self._fetch_ahead(point)
            for copy in range(point.copies):
                self._run(point, copy)
        for store, copy, model in opened:
            self._close(
                store,
                copy,
                point,
                f.here(f"load {model.type}, {self.slots[store, copy]}", model.element, count),
            )

    def _run(self, point: _Point, copy: int) -> None:
        iteration = self._iteration(point, copy)
        slots = {
            id(a): self._slot(b, copy) for a, b in zip(iteration.nest.stores, self.nest.stores)
        }
        iteration.run(lambda store: slots[id(store)])

    def _fetch_ahead(self, point: _Point) -> None:
        for access, distance in self.plan.ahead:
            later = self.f.offset(self._iteration(point, 0).address(access), distance)
            read, keep, data = (integer(k, "i32") for k in (0, 3, 1))
            self.f.call("llvm.prefetch.p0", "void", later, read, keep, data)

    def _slot(self, store: Store, copy: int) -> Value | None:
        return self.slots.get((store, copy if self.plan.jammed in axes_in(store) else 0))

    def _close(self, store: Store, copy: int, point: _Point, total: Value) -> None:
        across = self.plan.vector not in axes_in(store)
        total = across_lanes(self.f, store, total) if across else finished(self.f, store, total)
        iteration = self._iteration(point, copy, Lanes() if across else None)
        if self._is_written_once(store):
            iteration.write(store.access, total)
        else:
            iteration.update(store, total)

    def _stretches(self, level: int, point: _Point) -> Iterator[_Point]:
        """Open the loop over stretches of the sum, just outside the first loop of the result."""
        kept = axes_in(self.nest.stores[0]) if self.plan.stretch else set()
        if not self.plan.stretch or point.stretch or self.loops[level][0] not in kept:
            yield point
            return
        f, (axis, length) = self.f, self.plan.stretch
        extent = self.plan.loops[axis]
        with f.loop(extent, step=length) as loop:
            stop = intrinsic(f, "smin", f.op("add", loop.index, length), integer(extent))
            yield point._replace(stretch=(stop, loop.index))

    def _pieces(self, axis: Axis, extent: int, point: _Point) -> Iterator[_Point]:
        """Open the loop over whole steps, and then the remainder."""
        f, plan = self.f, self.plan
        step = plan.lanes if axis == plan.vector else plan.copies if axis == plan.jammed else 1
        overlaps = plan.overlaps and step > 1 and extent % step > 0
        is_masked = axis == plan.vector and plan.masks_always and extent > step
        whole = extent if overlaps or is_masked else extent - extent % step

        def at(value: Value, count: int) -> _Point:
            moved = _moved(point, axis, value)
            if axis == plan.vector:
                return moved._replace(lanes=self._lanes(axis, value, extent, count))
            return moved._replace(copies=count) if axis == plan.jammed else moved

        if point.stretch and plan.stretch and axis == plan.stretch[0]:
            with f.loop(*point.stretch) as loop:
                yield at(loop.index, 1)
        elif whole:
            inner = math.prod(n for _, n in self.loops[self.loops.index((axis, extent)) + 1 :])
            for start, stop, inside in self._spans(axis, extent, whole, point):
                with f.loop(stop, start, step) as loop:
                    index, last = loop.index, integer(extent - step)
                    if inside:
                        yield _moved(inside, axis, index)
                    else:
                        yield at(intrinsic(f, "smin", index, last) if overlaps else index, step)
                    self.watch(loop, whole, step, inner * point.lanes.width * point.copies)
        if whole < extent:
            yield at(integer(whole), extent - whole)

    def _spans(
        self, axis: Axis, extent: int, whole: int, point: _Point
    ) -> Iterator[tuple[Value | int, Value | int, _Point | None]]:
        """The bounds of loops that together go up to `whole`, and the state in an interior one.

        Edges and interiors alternate. The edges share one loop, and so do the interiors.
        """
        if not self.interior or axis != self.plan.vector:
            yield 0, whole, None
            return
        f = self.f
        ends = [integer(0), *self._interior_ends(axis, extent, point), *[integer(whole)] * 2]
        with f.loop(len(ends) // 2) as turn:
            start, middle, stop = (
                _picked(f, turn.index, ends[k : len(ends) - 2 + k : 2]) for k in range(3)
            )
            with f.when(f.op("icmp slt", start, middle)):
                yield start, middle, None
            with f.when(f.op("icmp slt", middle, stop)):
                lanes = Lanes(axis, self.plan.lanes, None, self.plan.lanes)
                inside = point._replace(lanes=lanes, is_interior=True)
                # Loads without their guards must not be hoisted out of this branch.
                for outer in (a for a in self.interior.ranges if a != axis):
                    pinned = f.here(f"freeze {point.positions[outer].value}", "i64")
                    inside = _moved(inside, outer, pinned)
                yield middle, stop, inside

    def _interior_ends(self, axis: Axis, extent: int, point: _Point) -> list[Value]:
        """Where each run of whole vectors in the interior starts and stops. It may be empty."""
        assert self.interior
        f, lanes = self.f, self.plan.lanes
        row = self._iteration(_moved(point, axis, integer(0)), 0, Lanes())

        def step_before(position: Affine, least: Value, most: Value) -> Value:
            in_block = row.value((position + Affine(0, {axis: -1})).as_expr())
            bounded = intrinsic(f, "smax", intrinsic(f, "smin", in_block, most), least)
            return f.op("and", bounded, -lanes)

        end = integer(extent)
        run = self.interior.ranges.get(axis, range(axis.extent + extent))
        first = step_before(Affine(run.start + lanes - 1), integer(0), end)
        last = step_before(Affine(run.stop), first, end)
        for outer, run in self.interior.ranges.items():
            if outer != axis:
                rows = point.copies if outer == self.plan.jammed else 1
                is_inside = Affine.of(outer).within(run.start, max(run.start, run.stop - rows + 1))
                last = f.select(row.value(is_inside), last, first)
        if not (band := self.interior.band):
            return [first, last]
        around = band.start, band.start + (band.length + lanes - 1)
        return [first, *(step_before(position, first, last) for position in around), last]

    def _lanes(self, axis: Axis, position: Value, extent: int, active: int) -> Lanes:
        f, count = self.f, self.plan.lanes
        if active < count:
            if all(self.plan.vector in axes_in(store) for store in self.levels):  # a narrower tail
                count = max(2, power_of_two(active))
            mask = vector([int(k < active) for k in range(count)], "i1") if active < count else None
            return Lanes(axis, count, mask, active)
        if not (self.plan.masks_always and extent % count):
            return Lanes(axis, count, None, count)
        left = intrinsic(f, "smin", f.op("sub", integer(extent), position), integer(count))
        mask = f.op(
            "icmp slt", vector(range(count), "i32"), splat(f, f.cast("trunc", left, "i32"), count)
        )
        return Lanes(axis, count, mask, left)
