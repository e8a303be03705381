"""Writing a product for one thread of a block, as its `Blocking` says.

Each step copies a panel of both factors into shared memory, from which every thread adds to its own
few sums. The next panels are fetched meanwhile. A factor is any expression, so a convolution's
windows are never written out.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from funcarr.backends.cuda.counting import VECTOR_BYTES, Count, Loops, Positions, is_aligned
from funcarr.backends.cuda.iteration import SharedIteration, passing
from funcarr.backends.cuda.products import Blocking, Product
from funcarr.backends.cuda.teams import Team
from funcarr.backends.llvm import vectors
from funcarr.backends.llvm.builder import Value, integer
from funcarr.backends.llvm.combining import identity
from funcarr.backends.llvm.expressions import intrinsic, lane, splat
from funcarr.backends.llvm.iteration import Surroundings
from funcarr.backends.llvm.positions import Lanes, loops_of
from funcarr.backends.llvm.strides import Strides
from funcarr.compiler.ir.loops import Nest
from funcarr.scalar.affine import Affine, Counter, combine
from funcarr.scalar.expr import Expr, walk

_RUN = 16  # terms that neighbouring threads fetch, if those are adjacent in memory
_Piece: TypeAlias = tuple[Callable[[], Value], tuple[Value, int, int]]
"""What gives a fetched vector, and its place in a panel: two offsets and its lanes' stride."""


class _Side(NamedTuple):
    """A factor, and the block's rows or columns. Its panel has a line of those for each term."""

    factor: Expr
    loops: Loops
    start: Value
    length: int
    own: int
    rank: Value  # among the threads that differ along this side
    offset: int  # of its panel, in elements


def emit_product(
    around: Surroundings, team: Team, nest: Nest, product: Product, plan: Blocking, split: Counter
) -> None:
    """`split` is given the number of this block's share of the sum."""
    _ProductEmitter(around, team, nest, product, plan, split).emit()


class _ProductEmitter:
    def __init__(
        self, around: Surroundings, team: Team, nest: Nest, product: Product, plan: Blocking,
        split: Counter,
    ) -> None:  # fmt: skip
        self.around, self.f, self.team = around, (f := around.f), team
        self.nest, self.product, self.plan, self.strides = nest, product, plan, Strides(nest)
        self.zero, self.itemsize = identity(f, nest.stores[0], 1), product.left.dtype.itemsize
        self.width = VECTOR_BYTES // self.itemsize
        batch, down, across, self.steps = plan.counts(product)
        number, places = team.part, []
        for count in (across, down, batch):
            places.append(f.op("urem", number, count))
            number = f.op("udiv", number, count)
        self.split = around.counters[split] = number
        self.origin = Count(product.batch).positions(f, loops_of(nest)[1], places[2], [])
        beside, first = plan.columns // plan.own_columns, (plan.rows + self.width) * plan.depth
        self.sides = (
            _Side(product.left, product.rows, f.op("mul", places[1], plan.rows), plan.rows,
                  plan.own_rows, f.op("udiv", team.rank, beside), 0),
            _Side(product.right, product.columns, f.op("mul", places[0], plan.columns),
                  plan.columns, plan.own_columns, f.op("urem", team.rank, beside), first),
        )  # fmt: skip
        self.both = first + (plan.columns + self.width) * plan.depth

    def emit(self) -> None:
        f, plan, element = self.f, self.plan, self.zero.element
        shared = self.team.shared.region("block", 2 * self.both * self.itemsize)
        group = min(plan.own_columns, self.width)
        self.sums = [
            [f.variable(splat(f, self.zero, group)) for _ in range(plan.own_columns // group)]
            for _ in range(plan.own_rows)
        ]
        first = f.op("mul", self.split, self.steps)
        started = [piece for side in self.sides for piece in self._fetch(side, first)]
        held = [(f.variable(x := finish()), x, place) for finish, place in started]
        # Even one step is a loop. LLVM would else hold every load, and multiply as it writes.
        with f.loop(integer(self.steps)) as step:
            # Two sets of panels take turns, so one barrier is enough.
            panels = f.offset(shared, f.op("mul", f.op("and", step.index, 1), self.both), element)
            for slot, model, place in held:
                self._share(self._read(slot, model), place, panels)
            self.team.barrier()
            following = f.op("add", first, f.op("add", step.index, 1))
            sides = self.sides if self.steps > 1 else ()
            started = [piece for side in sides for piece in self._fetch(side, following)]
            self._multiply(panels)
            for (slot, *_), (finish, _) in zip(held, started):
                f.store(finish(), slot)
        with f.scope() as depth:  # or the addresses would hold registers all through the loop
            self._write(*(s._replace(rank=s.rank._replace(depth=depth)) for s in self.sides))

    def _read(self, slot: Value, model: Value) -> Value:
        return self.f.here(f"load {model.type}, {slot}", model.element, model.lanes)

    def _lanes(self, flats: list[Affine], loops: Loops, width: int) -> Lanes:
        """A vector along the last of these loops, if every access allows it."""
        _, _, *kinds = self.product
        every, axis = {a: n for kind in kinds for a, n in kind.items()}, next(reversed(loops))
        fits = width > 1 and is_aligned(self.strides, flats, every, axis, width, {})
        return Lanes(axis, width, None, width) if fits else Lanes()

    def _fetch(self, side: _Side, step: Value) -> list[_Piece]:
        """Start this thread's loads for a panel."""
        f, summed, depth = self.f, self.product.summed, self.plan.depth
        loads = [node.attr for node in walk([side.factor]) if node.op == "load"]
        flats = [combine(x.index, x.buffer.strides) for x in loads]
        along_sum = any(self.strides.along(x, next(reversed(summed))) == 1 for x in flats)
        each = side.length * depth // self.team.size
        lanes = self._lanes(flats, summed if along_sum else side.loops, min(self.width, each))
        run, pitch, pieces = _RUN if along_sum else 1, side.length + self.width, list[_Piece]()
        number = f.op("mul", self.team.rank, lanes.width)
        line = f.op("urem", f.op("udiv", number, run), side.length)
        term = f.op("mul", f.op("udiv", number, run * side.length), run)
        term = f.op("add", term, f.op("urem", number, run))
        place = f.op("add", f.op("mul", term, pitch), line)
        for later in range(0, side.length * depth, self.team.size * lanes.width):
            more_terms, more_lines = divmod(later // run, side.length)
            more_terms *= run
            at = self._clamped(self.origin, side.loops, side.start, line, more_lines, lanes)[0]
            start = f.op("mul", step, depth)
            at, is_within = self._clamped(at, summed, start, term, more_terms, lanes)
            iteration = SharedIteration(self.around, self.nest, at, lanes)
            iteration.fetch([side.factor])
            finish = functools.partial(self._factor, iteration, side.factor, is_within)
            shift = side.offset + more_terms * pitch + more_lines
            pieces.append((finish, (place, shift, pitch if along_sum else 1)))
        return pieces

    def _clamped(
        self, known: Positions, loops: Loops, start: Value, own: Value, more: int, lanes: Lanes
    ) -> tuple[Positions, Value]:
        """Where the loops are, moved back inside them, and whether they already were."""
        f, count = self.f, Count(loops)
        number = f.op("add", start, f.op("add", own, more))
        last = count.total - (lanes.width if lanes.axis in loops else 1)
        inside = intrinsic(f, "umin", number, integer(last))
        return count.positions(f, known, inside, []), f.op("icmp ule", number, last)

    def _factor(self, iteration: SharedIteration, factor: Expr, is_within: Value) -> Value:
        """Beyond the end of the sum both factors are 0."""
        f, width, plan = self.f, iteration.lanes.width, self.plan
        value = splat(f, iteration.value(factor), width)
        if self.product.sizes[3] == plan.depth * plan.splits * self.steps:
            return value
        return f.select(is_within, value, splat(f, self.zero, width))

    def _shared(self, panels: Value, own: Value, shift: int, lanes: int) -> vectors.Place:
        element = self.zero.element
        pointer = self.f.offset(self.f.offset(panels, own, element), shift, element)
        return vectors.Place(pointer, element, self.itemsize * lanes, lanes, 1)

    def _share(self, x: Value, place: tuple[Value, int, int], panels: Value) -> None:
        own, shift, stride = place
        pieces = [x] if stride == 1 else [lane(self.f, x, k) for k in range(x.lanes)]
        for k, piece in enumerate(pieces):
            vectors.store(self.f, self._shared(panels, own, shift + k * stride, piece.lanes), piece)

    def _groups(self, side: _Side) -> tuple[Value, int, range]:
        """A thread's lines come in vectors, dealt out in turn so that no two share a bank."""
        width = min(side.own, self.width)
        starts = range(0, side.length, side.length * width // side.own)
        return self.f.op("mul", side.rank, width), width, starts

    def _multiply(self, panels: Value) -> None:
        f = self.f

        def line(side: _Side, term: int) -> list[Value]:
            own, width, starts = self._groups(side)
            shift = side.offset + term * (side.length + self.width)
            return [
                vectors.load(f, self._shared(panels, own, shift + k, width), None) for k in starts
            ]

        model = splat(f, self.zero, self._groups(self.sides[1])[1])
        sums = [[self._read(slot, model) for slot in row] for row in self.sums]
        for term in range(self.plan.depth):
            left, right = (line(side, term) for side in self.sides)
            factors = [splat(f, lane(f, x, k), model.lanes) for x in left for k in range(x.lanes)]
            sums = [
                [self._add_product(x, y, total) for y, total in zip(right, row)]
                for x, row in zip(factors, sums)
            ]
        for slots, row in zip(self.sums, sums):
            for slot, total in zip(slots, row):
                f.store(total, slot)

    def _add_product(self, x: Value, y: Value, total: Value) -> Value:
        if self.product.left.dtype.kind == "f":
            return intrinsic(self.f, "fmuladd", x, y, total)
        return self.f.op("add", self.f.op("mul", x, y), total)

    def _write(self, down: _Side, across: _Side) -> None:
        f, (store,) = self.f, self.nest.stores
        (row, height, rows), (column, width, columns) = map(self._groups, (down, across))
        lanes = self._lanes(self.strides.stores, across.loops, width)
        for slots, shift in zip(self.sums, (n + k for n in rows for k in range(height))):
            at_row, in_rows = self._clamped(self.origin, down.loops, down.start, row, shift, lanes)
            for slot, start in zip(slots, columns):
                whole = self._read(slot, splat(f, self.zero, width))
                for k in range(0, width, lanes.width):
                    at, is_in = self._clamped(
                        at_row, across.loops, across.start, column, start + k, lanes
                    )
                    with passing(f, [in_rows, is_in]):
                        total = whole if lanes.width > 1 else lane(f, whole, k)
                        SharedIteration(self.around, self.nest, at, lanes).update(store, total)
