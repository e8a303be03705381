"""One iteration of a nest, among others that run at the same time."""

import functools
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager

from funcarr.backends.cuda.atomics import update_atomically
from funcarr.backends.cuda.counting import VECTOR_BYTES, Positions
from funcarr.backends.llvm import vectors
from funcarr.backends.llvm.builder import Function, Value
from funcarr.backends.llvm.iteration import Iteration, Surroundings
from funcarr.backends.llvm.positions import Lanes
from funcarr.compiler.ir.buffers import Access, Store
from funcarr.compiler.ir.loops import Nest
from funcarr.scalar.expr import Expr, walk


@contextmanager
def passing(f: Function, tests: Sequence[Value]) -> Iterator[None]:
    """Code that runs if all the tests hold."""
    both = functools.partial(f.op, "and")
    with f.when(functools.reduce(both, tests)) if tests else f.scope():
        yield


class SharedIteration(Iteration):
    """Its vectors are aligned, and other threads also update the stores that are `crossing`."""

    def __init__(
        self,
        around: Surroundings,
        nest: Nest,
        positions: Positions,
        lanes: Lanes,
        crossing: Container[Store] = (),
    ) -> None:
        super().__init__(around, nest, positions, lanes, around.f.depth)
        self.crossing, self.is_alone = crossing, False

    def fetch(self, roots: Iterable[Expr]) -> None:
        """Start the loads that need nothing which the nest writes, so that their waits overlap."""
        written, late = {s.access.buffer for s in self.nest.stores}, set[Expr]()
        for node in walk(roots):
            is_load = node.op == "load"
            if (is_load and node.attr.buffer in written) or not late.isdisjoint(node.args):
                late.add(node)
            elif is_load:
                self.value(node)

    def update(self, store: Store, value: Value) -> None:
        if store.fresh and store not in self.crossing:
            self.write(store.access, value)
        elif store in self.crossing and not self.is_alone:
            update_atomically(self.f, store, self.address(store.access), value)
        else:
            super().update(store, value)

    def _place(self, access: Access, shift: int = 0) -> vectors.Place:
        place = super()._place(access, shift)
        return place._replace(size=min(VECTOR_BYTES, place.size * place.lanes))

    def _guarded(self, place: vectors.Place, access: Access, guard: Value) -> vectors.Place:
        if guard.lanes > 1:
            return super()._guarded(place, access, guard)
        start = self.around.pointer(access.buffer)
        return place._replace(pointer=self.f.select(guard, place.pointer, start))
