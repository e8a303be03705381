"""Laying out each buffer, and placing the temporaries in one arena by their lifetimes."""

import bisect
import heapq
from collections.abc import Sequence
from typing import NamedTuple

from funcarr.compiler import tuning
from funcarr.compiler.ir.buffers import Buffer, Place
from funcarr.compiler.ir.loops import (
    Call,
    Loop,
    Nest,
    Statement,
    Tile,
    descendants,
    procedures,
)


class Arena(NamedTuple):
    """The bytes that a program needs once, and those that it needs for each worker."""

    shared: int
    private: int


def plan_memory(statements: list[Statement]) -> Arena:
    """Give every buffer its strides, and every temporary its place."""
    own = _planned(statements, 0)
    arenas = [own, *(_planned(p.statements, own.shared) for p in procedures(statements))]
    return Arena(*map(max, zip(*arenas)))


def _planned(statements: list[Statement], start: int) -> Arena:
    """Procedures run one at a time, so they all start where their caller's buffers end."""
    lifetimes = _Lifetimes(statements).spans
    for buffer in lifetimes:
        lay_out(buffer)
    _keep_on_stack(statements)
    sizes = [
        _allocate([(*span, buffer) for buffer, span in lifetimes.items() if buffer.place is place])
        for place in (Place.SHARED, Place.PRIVATE)
    ]
    for buffer in lifetimes:
        buffer.offset += start * (buffer.place is Place.SHARED)
    return Arena(start + sizes[0], sizes[1])


def _rounded(size: int) -> int:
    return size + -size % tuning.CACHE_LINE


def lay_out(buffer: Buffer) -> None:
    """Give a buffer its strides, and the bytes that they span."""
    shape = [buffer.windows.get(axis, n) for axis, n in enumerate(buffer.shape)]
    strides, itemsize = [0] * len(shape), buffer.dtype.itemsize
    size = itemsize
    for axis in reversed(buffer.order):
        if buffer.is_partial and axis == 0:
            size = _rounded(size)  # chunks must not share a line
        if not buffer.dense and shape[axis] > 1 and size % tuning.ALIASING_BYTES == 0:
            size += tuning.CACHE_LINE  # or the rows would evict each other
        strides[axis] = size // itemsize
        size *= shape[axis]
    buffer.strides, buffer.nbytes = strides, size


def _keep_on_stack(statements: list[Statement]) -> None:
    """Small buffers with constant indices, if one outermost statement or tile has them alone."""
    owners: dict[Buffer, Statement | None] = {}

    def visit(statement: Statement, owner: Statement) -> None:
        owner = statement if isinstance(statement, Tile) else owner
        reads, writes = statement.own_uses()
        for buffer in reads + writes:
            if owners.setdefault(buffer, owner) is not owner or isinstance(statement, Call):
                owners[buffer] = None
        if isinstance(statement, Nest):
            for access in statement.loads + [store.access for store in statement.stores]:
                if any(entry.terms for entry in access.index):
                    owners[access.buffer] = None
        # A long loop is cut into functions, but each statement in it may still fit into one.
        is_cut = isinstance(owner, Loop) and owner.length > tuning.LONGEST_FUNCTION
        for block in statement.blocks:
            for inner in block:
                visit(inner, inner if is_cut else owner)

    for statement in statements:
        visit(statement, statement)
    for buffer, owner in owners.items():
        own_place = Place.PRIVATE if isinstance(owner, Tile) else Place.SHARED
        is_one_function = owner and owner.length <= tuning.LONGEST_FUNCTION
        if (
            is_one_function
            and buffer.place is own_place
            and buffer.type.size <= tuning.LARGEST_ON_STACK
        ):
            buffer.place = Place.STACK


class _Lifetimes:
    """When each buffer is first and last used, counted in statements.

    One that is used inside a loop or a tile and also outside of it lives through all of it.
    """

    def __init__(self, statements: list[Statement]) -> None:
        self.spans: dict[Buffer, tuple[int, int]] = {}
        self._time = 0
        self._repeats: list[tuple[int, int, list[Buffer], bool]] = []
        self._visit(statements)
        for start, end, buffers, is_tile in self._repeats:
            for buffer in buffers:
                first, last = self.spans[buffer]
                if first < start or last > end or (is_tile and buffer.place is not Place.PRIVATE):
                    self.spans[buffer] = min(first, start), max(last, end)

    def _use(self, statement: Statement) -> None:
        self._time += 1
        for buffers in statement.own_uses():
            for buffer in buffers:
                self.spans[buffer] = self.spans.get(buffer, (self._time,))[0], self._time

    def _visit(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            self._use(statement)
            for block in statement.blocks:
                start = self._time + 1
                self._visit(block)
                if isinstance(statement, Loop | Tile) and block is statement.body:
                    self._use(statement)
                    inside = [b for s in descendants(block) for used in s.own_uses() for b in used]
                    self._repeats.append((start, self._time, inside, isinstance(statement, Tile)))


def _allocate(lifetimes: list[tuple[int, int, Buffer]]) -> int:
    """Best fit, in the order of first use. Gives the bytes needed."""
    free, live = _Gaps(), list[tuple[int, int, int]]()  # a heap of last use, start and end
    for first, last, buffer in sorted(lifetimes, key=lambda entry: (entry[0], -entry[2].nbytes)):
        while live and live[0][0] < first:
            free.give_back(*heapq.heappop(live)[1:])
        if size := _rounded(buffer.nbytes):
            buffer.offset = free.take(size)
            heapq.heappush(live, (last, buffer.offset, buffer.offset + size))
    return free.total


class _Gaps:
    """The free stretches of an arena that grows as needed."""

    def __init__(self) -> None:
        self.total = 0
        self._by_size: list[tuple[int, int]] = []
        self._ends: dict[int, int] = {}
        self._starts: dict[int, int] = {}

    def _remove(self, start: int) -> int:
        end = self._ends.pop(start)
        del self._starts[end]
        del self._by_size[bisect.bisect_left(self._by_size, (end - start, start))]
        return end

    def give_back(self, start: int, end: int) -> None:
        if start in self._starts:
            start = self._starts[start]
            self._remove(start)
        if end in self._ends:
            end = self._remove(end)
        self._ends[start], self._starts[end] = end, start
        bisect.insort(self._by_size, (end - start, start))

    def take(self, size: int) -> int:
        position = bisect.bisect_left(self._by_size, (size, 0))
        fits = position < len(self._by_size)
        start = self._by_size[position][1] if fits else self._starts.get(self.total, self.total)
        end = self._remove(start) if start in self._ends else start
        if start + size < end:
            self.give_back(start + size, end)
        self.total = max(self.total, start + size)
        return start
