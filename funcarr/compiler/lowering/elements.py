"""Arrays as functions from an index to a scalar expression, and when to store them.

A view or a chain of elementwise operations is only such a function, so it costs no memory. It is
stored when computing it again would cost more than that; fusion then removes many of the stores.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from funcarr.compiler import tuning
from funcarr.compiler.ir.buffers import Buffer, Store
from funcarr.compiler.ir.loops import Nest, Procedure, Statement
from funcarr.compiler.lowering.unrolling import Domain, Unrolling
from funcarr.compiler.target import Target
from funcarr.core.program import Program
from funcarr.core.types import BOOL, INT64, ArrayType, Axes
from funcarr.scalar import formats
from funcarr.scalar.affine import Index
from funcarr.scalar.expr import TRUE, Expr
from funcarr.scalar.monoids import Monoid
from funcarr.transforms.huge import dwarfs

ElementFunction = Callable[[Index, Expr], Expr]
Placing = Callable[[Index], Index]

_DEEPEST_CHAIN = 32  # index functions call each other, so this bounds the recursion


@dataclass(eq=False)
class Block:
    """A list of statements that is being written. Each value belongs to the outermost that it can.

    Attributes:
        floor: The outermost block that harmless work may move to from here.
        certain: The outermost block that never runs unless this one does, for work that may raise.
        loops: How many loops are around it.
    """

    target: Target
    unrolling: Unrolling
    depth: int = 0
    loops: int = 0
    statements: list[Statement] = field(default_factory=list)
    procedures: dict[Program, Procedure] = field(default_factory=dict)
    floor: Block = field(init=False)
    certain: Block = field(init=False)

    def __post_init__(self) -> None:
        self.floor = self.certain = self

    def loop_body(self, surely_runs: bool) -> Block:
        body = self.branch()
        body.loops += 1
        body.floor, body.certain = self.floor, self.certain if surely_runs else body
        return body

    def branch(self) -> Block:
        return Block(self.target, self.unrolling, self.depth + 1, self.loops)

    def deepest(self, values: Iterable[Elements]) -> Block:
        """This block, or a deeper one if a value belongs to one."""
        return max([self, *(x.block for x in values)], key=lambda block: block.depth)

    def add_nest(self, domain: Domain, actions: Callable[[Index], Iterable[Any]]) -> None:
        indices = domain.indices() if all(domain.shape) else []
        if listed := [action for index in indices for action in actions(index)]:
            self.statements.append(Nest(domain.extents, listed))

    def copy(
        self,
        source: Elements,
        target: Buffer,
        place: Placing = lambda index: index,
        combine: Monoid | None = None,
    ) -> None:
        """Write each element of `source` to `place(index)` in `target`."""

        def stores(index: Index) -> list[Store]:
            value = formats.convert(source.at(index), target.type.dtype)
            return target.stores(place(index), value, combine)

        self.add_nest(self.unrolling(source.type.shape), stores)

    def replace_contents(self, buffers: Sequence[Buffer], values: Sequence[Elements]) -> None:
        """All new values are made before any is written. Fusion removes the copies where it can."""
        targets = set(buffers)
        changed = [
            (buffer, new) for buffer, new in zip(buffers, values) if new.buffer is not buffer
        ]
        made = [
            new.buffer if new.buffer and new.buffer not in targets else new.copied(self)
            for _, new in changed
        ]
        for (buffer, _), source in zip(changed, made):
            self.copy(Elements.of(source, self), buffer)

    def buffer(self, type: ArrayType, order: Axes | None = None) -> Buffer:
        return Buffer(type, self.unrolling(type.shape).memory_order if order is None else order)


class Elements:
    """An array. `at(index)` gives an element; where `guard` is false the index may be wild.

    Attributes:
        cost: Roughly the instructions for one element, beyond reading memory.
        buffer: The buffer that holds exactly these elements, if one does.
        base: The array that it is a view of, if it is one.
        uses: How many reads by the array program are still to come.
        packed: The copies that products have made of it, by the order of their axes.
        narrowed: For indices, their clamped copies, by the length of the axis that they index.
        write: Puts these elements into a buffer, if there is a better way than one by one.
        is_widened: Whether it only widens its operand from 16 bits, which tensor cores take.
        may_round: Whether a product may round it, and the other factor, to TF32.
    """

    def __init__(
        self,
        type: ArrayType,
        block: Block,
        function: ElementFunction,
        operands: Sequence[Elements] = (),
        cost: int = 0,
    ) -> None:
        self.type, self.block, self._function = type, block, function
        self.cost: int = cost + sum(x.cost for x in operands)
        self.depth: int = 1 + max((x.depth for x in operands), default=0)
        self.sources: frozenset[Buffer] = frozenset().union(*(x.sources for x in operands))
        self.buffer: Buffer | None = None
        self.base: Elements | None = None
        self.uses = 0
        self.packed: dict[Axes, Buffer] = {}
        self.narrowed: dict[int, Buffer] = {}
        self.write: Callable[[Block, Buffer, Placing], None] | None = None
        self.is_widened = self.may_round = False
        self._operands = operands  # which keeps the way from a buffer to each of its readers
        self._readers: list[weakref.ref[Elements]] = []  # weak, so that no collection is needed
        self._known: dict[tuple[Index, Expr], Expr] = {}
        for operand in operands:
            operand._readers.append(weakref.ref(self))

    @staticmethod
    def of(buffer: Buffer, block: Block) -> Elements:
        return Elements(buffer.type, block, buffer.load)._held_in(buffer)

    @staticmethod
    def uniform(type: ArrayType, block: Block, value: Any) -> Elements:
        number = formats.number(value, type.dtype)
        return Elements(type, block, lambda index, guard: number)

    def _held_in(self, buffer: Buffer) -> Elements:
        self.buffer, self._function, self.sources = buffer, buffer.load, frozenset([buffer])
        self.cost, self.depth, self._known, self.is_widened = 0, 1, {}, False
        return self

    def at(self, index: Index, guard: Expr = TRUE) -> Expr:
        element = self._known.get((index, guard))
        if element is None:
            element = self._known[index, guard] = self._function(index, guard)
        return element

    def viewed(self, type: ArrayType, source_index: Callable[[Index], Index]) -> Elements:
        view = Elements(
            type, self.block, lambda index, guard: self.at(source_index(index), guard), [self]
        )
        view.base, view.may_round = self, self.may_round
        return view

    def converted(self, type: ArrayType) -> Elements:
        if type == self.type:
            return self
        convert = lambda index, guard: formats.convert(self.at(index, guard), type.dtype)
        return Elements(type, self.block, convert, [self], 1)

    @property
    def is_index(self) -> bool:
        """Whether it is plain arithmetic on positions, which indexing wants to see."""
        return self.type.dtype in (INT64, BOOL) and not self.sources and self.cost <= 6

    def copied(
        self, block: Block | None = None, order: Axes | None = None, dense: bool = False
    ) -> Buffer:
        """A new buffer with these elements."""
        block = block or self.block
        buffer = block.buffer(self.type, order)
        buffer.dense = dense
        self.write_to(block, buffer, lambda index: index)
        return buffer

    def write_to(self, block: Block, buffer: Buffer, place: Placing) -> None:
        if self.write and not self.buffer:
            self.write(block, buffer, place)
        else:
            block.copy(self, buffer, place)

    def stored(self) -> Buffer:
        """The buffer that holds these elements, which later reads then use."""
        if self.buffer is None:
            self._held_in(self.copied())
        assert self.buffer
        return self.buffer

    def for_repeated_reads(self, affordable: int = 0) -> Elements:
        """Get ready for each element to be read many times."""
        if self.cost > affordable and self.is_widened:
            self._operands[0].for_repeated_reads()
            self.cost, self._known = 0, {}
        elif self.cost > affordable and not self.is_index:
            self.stored()
        return self

    @property
    def affordable(self) -> int:
        """The cost up to which it is not stored for a few reads, because it is huge."""
        largest = max((source.type.size for source in self.sources), default=0)
        return tuning.LIGHT_FORMULA if dwarfs(self.type.size, largest) else 0

    def unit_strided(self) -> Elements:
        """A copy if this is an argument with a short last axis, which vectors would stride over."""
        domain = self.block.unrolling(self.type.shape)
        last = next((k for k in reversed(range(self.type.ndim)) if self.type.shape[k] > 1), None)
        if (
            last in domain.unrolled
            and domain.loops
            and any(source.dense for source in self.sources)
        ):
            return Elements.of(self.copied(), self.block)
        return self

    def expect_uses(self, count: int, edges: int = 0) -> None:
        """Note the reads to come, and store the elements if that is cheaper than repeating them.

        `edges` of those reads want only a small part.
        """
        self.uses += count
        if self.depth > _DEEPEST_CHAIN:
            self.stored()
        elif count > 1 and self.write and count - edges <= 1:
            self.for_repeated_reads(tuning.LIGHT_FORMULA)
        elif count > 1:
            streams = sum(2 * source.type.size > self.type.size for source in self.sources)
            is_small = not self.block.unrolling(self.type.shape).loops
            affordable = 3 if streams else tuning.LIGHT_FORMULA
            self.for_repeated_reads(0 if is_small or streams > 1 else affordable)

    def _live_readers(self) -> list[Elements]:
        return [reader for ref in self._readers if (reader := ref()) is not None]

    def store_readers(self, ending: Sequence[Elements] = ()) -> None:
        """Before the buffer is overwritten, store whatever is still to be read from it.

        The uses that are `ending` do not count.
        """
        pending, seen = self._live_readers(), set()
        while pending:
            reader = pending.pop()
            if reader.buffer is None and reader not in seen:
                seen.add(reader)
                if reader.uses > ending.count(reader):
                    reader.stored()
                else:
                    pending += reader._live_readers()
        # An element that was worked out before its operand was stored still loads from the buffer.
        readers = {self}
        for _ in range(_DEEPEST_CHAIN + 1):
            readers = {reader for x in readers for reader in x._live_readers()}
            for reader in readers:
                reader._known.clear()
