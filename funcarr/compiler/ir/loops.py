"""The loop IR: statements that read and write buffers."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from funcarr.compiler import tuning
from funcarr.compiler.ir.buffers import Access, Buffer, Place, Store
from funcarr.core.keys import computed_once
from funcarr.core.primitive import Primitive
from funcarr.core.program import Program
from funcarr.core.types import Shape
from funcarr.primitives.checks import Failure
from funcarr.scalar.affine import Axis, Counter
from funcarr.scalar.expr import Expr, walk
from funcarr.scalar.routine import cost


class Check(NamedTuple):
    """Notes a failure, to be raised when the program has stopped."""

    failed: Expr
    detail: Expr
    failure: Failure

    @property
    def expressions(self) -> list[Expr]:
        return [self.failed, self.detail]


class _Statement:
    blocks: Sequence[list[Statement]] = ()

    def own_uses(self) -> tuple[list[Buffer], list[Buffer]]:
        return [], []

    @computed_once
    def length(self) -> int:
        """Roughly the instructions that it takes to write down."""
        return 20 + sum(statement.length for block in self.blocks for statement in block)

    def forget_uses(self) -> None:
        vars(self).pop("uses", None)

    @computed_once
    def uses(self) -> tuple[dict[Buffer, None], dict[Buffer, None]]:
        """The buffers that it reads, and those that it writes."""
        reads, writes = map(dict.fromkeys, self.own_uses())
        for block in self.blocks:
            for statement in block:
                reads.update(statement.uses[0])
                writes.update(statement.uses[1])
        return reads, writes


@dataclass(eq=False)
class Nest(_Statement):
    """Perfectly nested loops, whose iterations may run in any order, around a list of actions.

    The exception is a scatter that overwrites, which must run in the order of its points.
    """

    shape: Shape
    actions: list[Store | Check]
    is_product: bool = False  # a matrix product, which is scheduled on its own
    is_coarse: bool = False  # one whose factors are only widened from 16 bits, or may be rounded

    @computed_once
    def nodes(self) -> list[Expr]:
        return list(walk(x for action in self.actions for x in action.expressions))

    @computed_once
    def loads(self) -> list[Access]:
        return [node.attr for node in self.nodes if node.op == "load"]

    @computed_once
    def stores(self) -> list[Store]:
        return [action for action in self.actions if isinstance(action, Store)]

    @computed_once
    def touched(self) -> dict[Buffer, int]:
        """Roughly the bytes that it reaches in each buffer."""
        found: collections.Counter[Buffer] = collections.Counter()
        for buffer, index in {*self.loads, *(store.access for store in self.stores)}:
            atoms = {atom for entry in index for atom in entry.terms}
            count = math.prod(a.extent for a in atoms if isinstance(a, Axis))
            is_gathered = any(isinstance(atom, Expr) for atom in atoms)
            found[buffer] += buffer.nbytes if is_gathered else count * buffer.dtype.itemsize
        return {buffer: min(size, buffer.nbytes) for buffer, size in found.items()}

    @computed_once
    def length(self) -> int:
        if self.shape:
            return 20 + len(self.nodes)
        # LLVM compares each store that reaches memory with those around it.
        buffers = [store.access.buffer for store in self.stores]
        in_memory = sum(b.type.size > 64 or b.place is Place.ARGUMENT for b in buffers)
        return len(self.nodes) + 60 * in_memory

    def change_stores(self, change: Callable[[Store], Store]) -> None:
        self.actions = [change(a) if isinstance(a, Store) else a for a in self.actions]
        vars(self).pop("stores", None)
        self.forget_uses()

    def set_actions(self, actions: list[Store | Check]) -> None:
        """Replace the actions, and forget all that was worked out from them."""
        self.__dict__ = vars(Nest(self.shape, actions, self.is_product, self.is_coarse))

    @computed_once
    def cost(self) -> int:
        """Roughly the instructions in one iteration."""
        return sum(map(cost, self.nodes)) + len(self.actions)

    @computed_once
    def lane_bytes(self) -> int:
        """What one lane of its vectors takes: that of its narrowest numbers, within reason."""
        values = [n for n in self.nodes if n.op in ("load", "call")] + [
            s.value for s in self.stores
        ]
        sizes = [x.dtype.itemsize for x in values if x.dtype.kind != "b"] or [1]
        return max(min(sizes), max(sizes) // 2, 4 * any(n.op == "index" for n in self.nodes))

    def own_uses(self) -> tuple[list[Buffer], list[Buffer]]:
        updated = [s.access.buffer for s in self.stores if s.combine and not s.fresh]
        reads = [x.buffer for x in self.loads] + updated
        writes = [s.access.buffer for s in self.stores]
        return _in_memory(reads), _in_memory(writes)


def _in_memory(buffers: list[Buffer]) -> list[Buffer]:
    return [buffer for buffer in buffers if buffer.place is not Place.NOWHERE]


@dataclass(eq=False)
class Loop(_Statement):
    """Runs `before`, then `body` for each count or while a flag holds, and then `after`.

    The flag is a boolean scalar. The loop may run on after it is false, to no effect. In the body,
    each pair of `swaps` has changed places whenever the count is odd.
    """

    control: Counter | Buffer
    before: list[Statement]
    body: list[Statement]
    after: list[Statement]
    swaps: list[tuple[Buffer, Buffer]] = field(default_factory=list)
    guessed_trips: int = 16

    def __post_init__(self) -> None:
        self.blocks = [self.before, self.body, self.after]

    @property
    def trips(self) -> int:
        """The number of iterations, or a guess."""
        return self.control.extent if isinstance(self.control, Counter) else self.guessed_trips

    def own_uses(self) -> tuple[list[Buffer], list[Buffer]]:
        if isinstance(self.control, Buffer):
            return [self.control], []
        swapped = [buffer for pair in self.swaps for buffer in pair]
        return swapped, swapped


@dataclass(eq=False)
class Branch(_Statement):
    """Runs the block that a scalar buffer names."""

    index: Buffer
    blocks: list[list[Statement]]

    def own_uses(self) -> tuple[list[Buffer], list[Buffer]]:
        return [self.index], []


class Evaluation(NamedTuple):
    """A primitive that Python evaluates. The arguments are its operands, then its results."""

    primitive: Primitive[Any]
    params: dict[str, Any]


@dataclass(eq=False)
class Procedure:
    """A program that is compiled once for many calls. Its arguments' slots follow the caller's."""

    program: Program
    first_slot: int = 0
    statements: list[Statement] = field(default_factory=list)


@dataclass(eq=False)
class Call(_Statement):
    """Calls a Fortran routine by name, or a procedure, or back into Python.

    An argument is the first element of a dense buffer or of one of its matrices, or a constant.
    """

    callee: str | Procedure | Evaluation
    arguments: Sequence[Access | Any]
    written: list[Buffer]
    work: int

    def own_uses(self) -> tuple[list[Buffer], list[Buffer]]:
        return [x.buffer for x in self.arguments if isinstance(x, Access)], self.written


@dataclass(eq=False)
class Tile(_Statement):
    """Runs `body` on one block of an axis after another, so that its temporaries stay in cache.

    The blocks are dealt out in consecutive runs, the chunks, which may run at the same time. Each
    chunk starts with `before`. `axes` says which loop of each nest the blocks divide; a nest that
    it lacks runs whole for each block. A tile inside another divides another loop, and has more
    than one chunk only if it is the other's whole body.
    """

    extent: int
    block: int
    chunk: Counter
    axes: dict[Nest, int]
    before: list[Statement]
    body: list[Statement]
    private: list[Buffer] = field(default_factory=list)
    start: Counter | None = None  # if the body has it in its indices, the start of the block
    alternates: bool = False  # whether chunks take blocks in turn, as their work differs

    def __post_init__(self) -> None:
        self.blocks = [self.before, self.body]

    def chunks(self) -> list[Counter]:
        """Those of this tile and the tiles inside. Each combination of their values is a task."""
        inside = (s.chunk for s in descendants([self]) if isinstance(s, Tile))
        return [counter for counter in inside if counter.extent > 1]


Statement: TypeAlias = Nest | Loop | Branch | Call | Tile


def descendants(statements: Sequence[Statement]) -> Iterator[Statement]:
    """The statements and all that are inside them, in order."""
    for statement in statements:
        yield statement
        for block in statement.blocks:
            yield from descendants(block)


def procedures(statements: Sequence[Statement]) -> list[Procedure]:
    """Those that the statements call, which only the outermost do."""
    callees = (s.callee for s in statements if isinstance(s, Call))
    return list(dict.fromkeys(callee for callee in callees if isinstance(callee, Procedure)))


def with_procedures(statements: Sequence[Statement]) -> list[Statement]:
    return [*statements, *(s for procedure in procedures(statements) for s in procedure.statements)]


def in_functions(statements: Sequence[Statement]) -> list[list[Statement]]:
    """Runs of statements that are each short enough for one function, or are one statement."""
    runs: list[list[Statement]] = []
    length = math.inf
    for statement in statements:
        if length + statement.length > tuning.LONGEST_FUNCTION:
            runs.append([])
            length = 0
        runs[-1].append(statement)
        length += statement.length
    return runs


def waits(statements: Sequence[Statement]) -> bool:
    """Whether there is a loop that runs until a condition fails."""
    return any(
        isinstance(s, Loop) and isinstance(s.control, Buffer) for s in descendants(statements)
    )


def may_fail(statement: Statement) -> bool:
    inside = descendants([statement])
    return any(isinstance(s, Nest) and any(isinstance(a, Check) for a in s.actions) for s in inside)


def calls_python(statement: Statement) -> bool:
    """Whether it may, which a procedure is taken to."""
    if isinstance(statement, Call):
        return not isinstance(statement.callee, str)
    return any(calls_python(inner) for block in statement.blocks for inner in block)


def count_users(statements: Sequence[Statement]) -> collections.Counter[Buffer]:
    """For each buffer, how many statements use it directly."""
    uses = (statement.own_uses() for statement in descendants(statements))
    return collections.Counter(buffer for reads, writes in uses for buffer in {*reads, *writes})


def work(statements: Sequence[Statement], lanes: Callable[[Nest], float]) -> float:
    """Roughly the instructions that the statements take."""
    total = 0.0
    for s in statements:
        if isinstance(s, Nest):
            streams = len(s.uses[0]) + len(s.uses[1])  # memory is slower than an instruction
            total += math.prod(s.shape) * (1.2 if s.is_product else s.cost + 2 * streams) / lanes(s)
        elif isinstance(s, Call):
            total += work(s.callee.statements, lanes) if isinstance(s.callee, Procedure) else s.work
        else:
            repeats = [1, s.trips, 1] if isinstance(s, Loop) else [1] * len(s.blocks)
            repeats = [1, s.extent] if isinstance(s, Tile) and s.start else repeats
            total += sum(n * work(block, lanes) for n, block in zip(repeats, s.blocks))
    return total
