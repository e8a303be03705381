"""Gathering statements into groups without breaking their dependencies.

Fusion and tiling both do this, and differ in which groups may merge.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from funcarr.compiler.ir.buffers import Buffer
from funcarr.compiler.ir.loops import Statement, calls_python, may_fail

State = TypeVar("State")


class _Group(Generic[State]):
    def __init__(self, position: int, state: State | None) -> None:
        self.members, self.state = [position], state
        self.bit, self.ancestors = 1 << position, 0
        self.parents: dict[_Group[State], None] = {}
        self.children: dict[_Group[State], None] = {}
        self.merged_into: _Group[State] | None = None

    @property
    def current(self) -> _Group[State]:
        group = self
        while group.merged_into:
            group = group.merged_into
        return group

    def follow(self, parent: _Group[State]) -> None:
        self.parents[parent] = parent.children[self] = None
        self._inherit(parent.ancestors | parent.bit)

    def _inherit(self, ancestors: int) -> None:
        pending = [self]
        while pending:
            group = pending.pop()
            if (merged := ancestors | group.ancestors) != group.ancestors:
                group.ancestors = merged
                pending += group.children

    def has_detour_from(self, other: _Group[State]) -> bool:
        """Whether a third group must run after `other` and before this one."""
        return bool(self.ancestors & other.bit) and any(
            g.ancestors & other.bit for g in self.parents
        )

    def absorb(self, other: _Group[State], state: State) -> None:
        other.merged_into, self.state = self, state
        self.members += other.members
        for parent in other.parents:
            del parent.children[other]
        for child in other.children:
            del child.parents[other]
        for parent in other.parents:
            if parent is not self:
                self.follow(parent)
        for child in other.children:
            if child is not self:
                child.follow(self)


def group(
    statements: Sequence[Statement],
    start: Callable[[Statement], State | None],
    merge: Callable[[State, State], State | None],
) -> list[tuple[list[Statement], State | None]]:
    """Merge each statement with those that it shares buffers with, the largest buffers first.

    Gives the groups in an order that they can run in. One whose state is None stays alone.
    """
    groups: list[_Group[State]] = []
    writers: dict[Buffer | None, _Group[State]] = {}
    readers: dict[Buffer | None, list[_Group[State]]] = defaultdict(list)
    for position, statement in enumerate(statements):
        mine = _Group(position, start(statement))
        groups.append(mine)
        reads, writes = statement.uses
        # Calls into Python keep their order, as if they all wrote one more buffer that checks read.
        written = [*writes, *[None] * calls_python(statement)]
        read = [*reads, *[None] * may_fail(statement)]
        neighbours = []
        for buffer in (*read, *written):
            size = buffer.nbytes if buffer else 0
            if buffer in writers:
                mine.follow(writers[buffer].current)
                neighbours.append((1, size, writers[buffer]))
            neighbours += [(0, size, reader) for reader in readers[buffer][-1:]]
        for buffer in written:
            for reader in readers.pop(buffer, ()):
                mine.follow(reader.current)
            writers[buffer] = mine
        for buffer in read:
            if buffer not in written:
                readers[buffer].append(mine)
        neighbours.sort(key=lambda entry: (*entry[:2], entry[2].bit), reverse=True)
        _merge_with_neighbours(mine, [neighbour for *_, neighbour in neighbours], merge)
    ordered = _in_order([g for g in groups if not g.merged_into])
    for finished in groups:  # so that no cycle is left to collect
        finished.children.clear()
    return [([statements[k] for k in sorted(g.members)], g.state) for g in ordered]


def _merge_with_neighbours(
    mine: _Group[State],
    neighbours: list[_Group[State]],
    merge: Callable[[State, State], State | None],
) -> None:
    """Try again after each merge, which may have removed a detour."""
    pending = list(dict.fromkeys(neighbour.current for neighbour in neighbours))
    position = 0
    while position < len(pending) and mine.state is not None:
        other = pending[position]
        if other.state is not None and (mine.has_detour_from(other) or other.has_detour_from(mine)):
            position += 1
            continue
        del pending[position]
        state = None if other.state is None else merge(other.state, mine.state)
        if state is not None:
            mine, smaller = (
                (other, mine) if len(other.members) >= len(mine.members) else (mine, other)
            )
            mine.absorb(smaller, state)
            position = 0


def _in_order(groups: list[_Group[State]]) -> list[_Group[State]]:
    """Each group after its parents, and otherwise as late as its last member, so data is fresh."""
    waiting = {g: len(g.parents) for g in groups}
    ready = [(max(g.members), g) for g in groups if not g.parents]
    heapq.heapify(ready)
    ordered = []
    while ready:
        ordered.append(heapq.heappop(ready)[1])
        for child in ordered[-1].children:
            waiting[child] -= 1
            if not waiting[child]:
                heapq.heappush(ready, (max(child.members), child))
    assert len(ordered) == len(groups)
    return ordered
