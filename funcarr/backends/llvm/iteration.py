"""One iteration of a nest, on one lane or on many. Every target's schedule is built on this."""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Mapping
from typing import Protocol

from funcarr.backends.llvm import interleaving, vectors
from funcarr.backends.llvm.builder import TRUE, Function, Value, integer
from funcarr.backends.llvm.combining import combined, identity
from funcarr.backends.llvm.expressions import (
    Expressions,
    any_lane,
    element_type,
    intrinsic,
    splat,
    vector,
)
from funcarr.backends.llvm.positions import Lanes, Position
from funcarr.compiler import tuning
from funcarr.compiler.ir.buffers import Access, Buffer, Place, Store
from funcarr.compiler.ir.loops import Check, Nest
from funcarr.core.keys import computed_once
from funcarr.core.types import BOOL, DType
from funcarr.primitives.checks import Failure
from funcarr.scalar.affine import Affine, Atom, Axis, Counter, combine
from funcarr.scalar.expr import Expr
from funcarr.scalar.monoids import SUM

_HARMLESS_OVERSHOOT = 16


class Surroundings(Protocol):
    """What the function around a nest provides."""

    f: Function
    counters: dict[Counter, Value]
    inlines_routines: Inlining

    def pointer(self, buffer: Buffer) -> Value: ...

    def fail(self, failure: Failure, detail: Value) -> None: ...


class Inlining:
    """Inlined routines share work and keep their constants in registers, but compile slowly."""

    def __init__(self) -> None:
        self._chosen: dict[Nest, bool] = {}
        self._count = 0

    def __call__(self, nest: Nest) -> bool:
        if nest not in self._chosen:
            count = sum(node.op == "call" for node in nest.nodes)
            self._chosen[nest] = (
                count <= tuning.MOST_INLINED_IN_NEST and self._count < tuning.MOST_INLINED
            )
            self._count += count * self._chosen[nest]
        return self._chosen[nest]


def note_failure(f: Function, status: Value, number: Value, detail: Value) -> None:
    """Write a failed check's number and detail to two words, unless another came first."""
    outcome = f.here(f"cmpxchg {status}, i64 0, {number} monotonic monotonic", "{i64, i1}")
    with f.when(f.here(f"extractvalue {outcome}, 1", "i1")):
        f.store(detail, status, 8)


def _stored_element(buffer: Buffer) -> str:
    return "i8" if buffer.dtype == BOOL else element_type(buffer.dtype)


class Iteration:
    """Emits a nest's actions at one position.

    `depth` is the scope around the whole nest, which loads may be hoisted to. `square` names an
    axis of which as many copies are emitted as there are lanes.
    """

    def __init__(
        self,
        around: Surroundings,
        nest: Nest,
        positions: Mapping[Axis, Position],
        lanes: Lanes,
        depth: int,
        square: Axis | None = None,
    ) -> None:
        self.around, self.f, self.nest = around, around.f, nest
        self.positions, self.lanes, self.depth, self.square = positions, lanes, depth, square
        self.value = Expressions(self.f, self._leaf, around.inlines_routines(nest))
        self._written: dict[Buffer, dict[Access, Value]] = {}
        self._held_back: dict[Buffer, interleaving.Stores] = {}

    def run(self, accumulator: Callable[[Store], Value | None] = lambda _: None) -> None:
        """Emit every action. A store for which `accumulator` gives a slot combines into that."""
        for action in self.nest.actions:
            if isinstance(action, Check):
                self._check(action)
            elif not action.combine:
                self.write(action.access, self.value(action.value), may_wait=True)
            elif slot := accumulator(action):
                self._accumulate(action, slot)
            else:
                self.update(action, self.value(action.value))
        for stores in self._held_back.values():
            stores.flush()

    def _catch_up(self, buffer: Buffer) -> None:
        if buffer in self._held_back:
            self._held_back[buffer].flush()

    def _accumulate(self, store: Store, slot: Value) -> None:
        assert store.combine
        f, dtype, count = self.f, store.value.dtype, self.lanes.width
        model = identity(f, store, count)
        before = f.here(f"load {model.type}, {slot}", model.element, count)
        if store.combine is SUM and store.value.op == "mul" and dtype.kind == "f":
            factors = [splat(f, self.value(x), count) for x in store.value.args]
            after = intrinsic(f, "fmuladd", *factors, before)
        else:
            value = self.value(store.value)
            value = value if value.element == model.element else _widened(f, value)
            after = combined(f, store.combine, dtype, before, value)
        is_across_lanes = all(self.lanes.axis not in entry.terms for entry in store.access.index)
        f.store(
            f.select(self.lanes.mask, after, before)
            if self.lanes.mask and is_across_lanes
            else after,
            slot,
        )

    def write(self, access: Access, value: Value, may_wait: bool = False) -> None:
        known = self._written.setdefault(access.buffer, {})
        if access.buffer.place is not Place.NOWHERE:
            place = self._place(access)
            if place.lanes == 1 < value.lanes:  # all points of a scatter name one element
                value = self._last_lane(value)
            if may_wait and not access.data and interleaving.may_interleave(place):
                stores = self._held_back.setdefault(access.buffer, interleaving.Stores(self.f))
                stores.add(access, place, _widened(self.f, value))
            else:
                self._catch_up(access.buffer)
                self._store(place, value)
            if any(entry.terms for other in (access, *known) for entry in other.index):
                known.clear()
        if not access.data:
            known[access] = value

    def _last_lane(self, x: Value) -> Value:
        count = self.lanes.active
        last = integer(count - 1) if isinstance(count, int) else self.f.op("sub", count, 1)
        return self.f.pure(f"extractelement {x}, {last}", x.element, 1, x, last)

    def update(self, store: Store, value: Value) -> None:
        """Combine a value into memory. Lanes that may share an element take turns."""
        assert store.combine
        f, place, monoid = self.f, self._place(store.access), store.combine
        self._written.pop(store.access.buffer, None)
        self._catch_up(store.access.buffer)

        def update(place: vectors.Place, value: Value) -> None:
            self._store(
                place,
                combined(
                    f, monoid, store.value.dtype, self._load(place, store.access.buffer), value
                ),
            )

        if not place.offsets:
            return update(place, value)
        both = [splat(f, _widened(f, value), place.lanes), place.pointers(f)]
        is_short = (
            not self.square and len(self.nest.stores) * place.lanes <= tuning.MOST_TURNS_WRITTEN_OUT
        )
        for one, pointer in vectors.each_lane(f, both, self.lanes.active, is_short):
            single = vectors.Place(pointer, place.element, place.size)
            update(single, _narrowed(f, one, store.value.dtype))

    def _store(self, place: vectors.Place, value: Value) -> None:
        vectors.store(self.f, place, _widened(self.f, value))

    def _load(self, place: vectors.Place, buffer: Buffer) -> Value:
        return _narrowed(self.f, vectors.load(self.f, place, self._steady(buffer)), buffer.dtype)

    def _steady(self, buffer: Buffer) -> int | None:
        """The depth of the scope inside which a buffer stays the same, if there is one."""
        return None if buffer in self.nest.uses[1] else self.depth

    @computed_once
    def _interleaved(self) -> interleaving.Loads:
        return interleaving.Loads(self.nest)

    def _check(self, check: Check) -> None:
        f, failed = self.f, self._masked(self.value(check.failed))
        detail = self.value(check.detail)
        with f.when(any_lane(f, failed), likely=False):
            if failed.lanes > 1 and detail.lanes > 1:
                bits = f.here(f"bitcast {failed} to i{failed.lanes}", f"i{failed.lanes}")
                first = intrinsic(f, "cttz", bits, TRUE)
                detail = f.here(f"extractelement {detail}, {first}", "i64")
            elif detail.lanes > 1:
                detail = f.here(f"extractelement {detail}, i32 0", "i64")
            self.around.fail(check.failure, detail)

    def _masked(self, condition: Value) -> Value:
        mask = self.lanes.mask
        return self.f.op("and", splat(self.f, condition, mask.lanes), mask) if mask else condition

    def _leaf(self, node: Expr, args: list[Value]) -> Value:
        if node.op == "index":
            return self._index(node.attr, element_type(node.dtype))
        if node.op == "first_lane":
            offset, values = self._terms(node.attr)
            return self._sum([*values, integer(offset)])
        f, access = self.f, node.attr
        if (written := self._written.get(access.buffer)) and (known := written.get(access)):
            return known
        self._catch_up(access.buffer)
        place, guard = self._place(access), args[-1] if len(args) > len(access.data) else None
        if guard:
            place = self._guarded(place, access, guard)
        elif not (args or self.square) and interleaving.may_interleave(place):
            loaded = self._interleaved.load(f, access, place, self._steady(access.buffer))
            return _narrowed(f, loaded, node.dtype)
        elif self.square and (step := self._column_step(access, place)):
            row = self.positions[self.square].offset
            corner = place._replace(pointer=self._place(access, -row * step).pointer)
            return _narrowed(
                f, vectors.load_transposed(f, corner, row, step, self.depth), node.dtype
            )
        return self._load(place, access.buffer)

    def _guarded(self, place: vectors.Place, access: Access, guard: Value) -> vectors.Place:
        """Where no lane is wanted, point somewhere harmless. Even a masked load is slow if wild."""
        f, buffer = self.f, access.buffer
        if place.lanes == 1 or access.overshoot > _HARMLESS_OVERSHOOT:
            start = self.around.pointer(buffer)
            place = place._replace(pointer=f.select(any_lane(f, guard), place.pointer, start))
        if place.lanes == 1:
            return place
        return place._replace(mask=self._masked(splat(f, guard, place.lanes)))

    def _column_step(self, access: Access, place: vectors.Place) -> int | None:
        """The stride along the square's axis, if a load is better made that way and transposed."""
        is_plain = not (place.mask or access.data or access.buffer in self.nest.uses[1])
        step = combine(access.index, access.buffer.strides).terms.get(self.square)  # type: ignore[arg-type]
        is_far = abs(place.stride) > vectors.LARGEST_SHUFFLED_STRIDE
        return step if is_plain and is_far and step in vectors.TRANSPOSABLE_STRIDES else None

    def _terms(self, index: Affine, relative: Container[Atom] = ()) -> tuple[int, list[Value]]:
        """A constant and values that add up to the index at the first lane, outermost first.

        The `relative` axes count from the start of their block.
        """
        offset, terms = index.offset, []
        for atom, k in index.terms.items():
            if isinstance(atom, Axis):
                value, shift, start = self.positions[atom]
                offset += k * shift
                terms.append((value, k))
                if start and atom not in relative:
                    terms.append((start, k))
            else:
                terms.append(
                    (self.value(atom) if isinstance(atom, Expr) else self.around.counters[atom], k)
                )
        values = []
        for value, k in sorted(terms, key=lambda term: term[0].depth):
            if value.name[0] != "%" and value.lanes == 1:
                offset += k * int(value.name)
            else:
                values.append(value if k == 1 else self._times(value, k))
        return offset, values

    def _times(self, x: Value, k: int) -> Value:
        factor = k if x.lanes == 1 else f"splat (i64 {k})"
        return self.f.pure(f"mul {x}, {factor}", x.element, x.lanes, x)

    def _sum(self, values: list[Value]) -> Value:
        def add(x: Value, y: Value) -> Value:
            return self.f.op("add", *(splat(self.f, v, max(x.lanes, y.lanes)) for v in (x, y)))

        return functools.reduce(add, values)

    def _index(self, index: Affine, element: str) -> Value:
        offset, values = self._terms(index)
        if element != "i64":
            values = [self.f.cast("trunc", value, element) for value in values]
        stride = index.terms.get(self.lanes.axis, 0)  # type: ignore[arg-type]
        if stride and self.lanes.width > 1:
            return self._sum(
                [*values, vector([offset + k * stride for k in range(self.lanes.width)], element)]
            )
        return self._sum([*values, integer(offset, element)] if offset or not values else values)

    def address(self, access: Access) -> Value:
        return self._place(access).pointer

    def _place(self, access: Access, shift: int = 0) -> vectors.Place:
        f, buffer, element = self.f, access.buffer, _stored_element(access.buffer)
        flat = combine(access.index, buffer.strides)
        in_windows = [atom for axis in buffer.windows for atom in access.index[axis].terms]
        offset, values = self._terms(flat, in_windows)
        pointer = self.around.pointer(buffer)
        for value in values:
            pointer = f.offset(pointer, value, element) if value.lanes == 1 else pointer
        pointer, size = f.offset(pointer, offset + shift, element), buffer.dtype.itemsize
        axis, width, mask, _ = self.lanes
        stride, varying = flat.terms.get(axis, 0), [x for x in values if x.lanes > 1]  # type: ignore[arg-type]
        if width == 1 or not (stride or varying):
            return vectors.Place(pointer, element, size)
        offsets = self._sum(varying) if varying else None
        return vectors.Place(pointer, element, size, width, stride, offsets, mask)


def _widened(f: Function, x: Value) -> Value:
    return f.cast("zext", x, "i8") if x.element == "i1" else x


def _narrowed(f: Function, x: Value, dtype: DType) -> Value:
    return f.op("icmp ne", x, splat(f, integer(0, "i8"), x.lanes)) if dtype == BOOL else x
