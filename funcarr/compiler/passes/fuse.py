"""Merging nests of one shape, so that values pass between them in registers."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from funcarr.compiler import tuning
from funcarr.compiler.ir.buffers import Access, Buffer, Place, Store
from funcarr.compiler.ir.loops import Nest, Statement, count_users, descendants
from funcarr.compiler.passes.grouping import group
from funcarr.core.types import Shape
from funcarr.scalar.affine import Axis
from funcarr.scalar.expr import Expr, walk


class _Fusion(NamedTuple):
    """For each buffer, how a group of nests indexes it: None unless always in one safe way."""

    shape: Shape
    size: int
    patterns: dict[Buffer, Hashable]
    written: frozenset[Buffer]


def _pattern(access: Access, loops: int) -> Hashable:
    """What stays of an index when constants are ignored, if each iteration has its own elements."""
    variables = [atom for entry in access.index if len(entry.terms) == 1 for atom in entry.terms]
    if access.data or len({atom for atom in variables if isinstance(atom, Axis)}) < loops:
        return None
    return tuple(entry if entry.terms else None for entry in access.index)


def _store_pattern(store: Store, loops: int) -> Hashable:
    """Scatters that combine in one way may share a buffer, as their order is no matter."""
    if store.combine:
        return store.combine.name if store.access.data else None
    return _pattern(store.access, loops)


def _start(nest: Statement) -> _Fusion | None:
    if not isinstance(nest, Nest) or nest.is_product:
        return None
    patterns: dict[Buffer, Hashable] = {}
    if nest.shape:
        uses = [
            *((access.buffer, _pattern(access, len(nest.shape))) for access in nest.loads),
            *((s.access.buffer, _store_pattern(s, len(nest.shape))) for s in nest.stores),
        ]
        for buffer, pattern in uses:
            if patterns.setdefault(buffer, pattern) != pattern:
                patterns[buffer] = None
    return _Fusion(nest.shape, nest.length, patterns, frozenset(nest.uses[1] if nest.shape else ()))


def _merge(a: _Fusion, b: _Fusion) -> _Fusion | None:
    if a.shape != b.shape or a.size + b.size > tuning.LONGEST_FUNCTION // 2:
        return None
    patterns, written = a.patterns | b.patterns, a.written | b.written
    for buffer in a.patterns.keys() & b.patterns.keys():
        if a.patterns[buffer] is None or a.patterns[buffer] != b.patterns[buffer]:
            if buffer in written:
                return None
            patterns[buffer] = None
    return _Fusion(a.shape, a.size + b.size, patterns, written)


def _fuse_block(statements: list[Statement]) -> None:
    for statement in statements:
        for block in statement.blocks:
            _fuse_block(block)
    fused: list[Statement] = []
    for members, state in group(statements, _start, _merge):
        if state and len(members) > 1:
            nests = [nest for nest in members if isinstance(nest, Nest)]
            members = [Nest(state.shape, [action for nest in nests for action in nest.actions])]
        fused += members
    statements[:] = fused


def fuse(statements: list[Statement]) -> None:
    """Fuse in every block, and do away with the buffers that no longer reach memory."""
    _fuse_block(statements)
    users = count_users(statements)
    for statement in descendants(statements):
        if isinstance(statement, Nest):
            own = [b for b in statement.uses[1] if users[b] == 1 and b.place is Place.SHARED]
            for buffer in _only_forwarded(statement, own):
                buffer.place = Place.NOWHERE
        statement.forget_uses()


def _only_forwarded(nest: Nest, candidates: Sequence[Buffer]) -> set[Buffer]:
    """Those whose every load repeats the index of a store earlier in the iteration."""
    found, stored = set(candidates), set()
    seen: set[Expr] = set()
    for action in nest.actions:
        for node in walk(action.expressions, seen):
            if node.op == "load" and node.attr not in stored:
                found.discard(node.attr.buffer)
        if isinstance(action, Store):
            stored.add(action.access)
            if action.combine or any(
                not isinstance(a, Axis) for i in action.access.index for a in i.terms
            ):
                found.discard(action.access.buffer)
    return found
