"""Letting a loop's carry and its next value change places, instead of copying one to the other.

A stencil cannot update its carry in place, so each step would end with a pass over all of it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator

from funcarr.compiler import tuning
from funcarr.compiler.ir.buffers import Buffer, Place, Store
from funcarr.compiler.ir.loops import Loop, Nest, Statement, Tile, count_users, descendants
from funcarr.compiler.lowering.unrolling import as_loops
from funcarr.scalar.affine import Axis, Counter


def alternate(statements: list[Statement]) -> None:
    """Set `swaps` in the counted loops that no tile holds, and drop the copies that it saves."""
    users = count_users(statements)
    for loop in _counted_loops(statements):
        inside = count_users(loop.body)
        for carry, (following, copies) in _plain_copies(loop).items():
            is_temporary = following.place is Place.SHARED and inside[following] == users[following]
            is_free = all(following not in pair for pair in loop.swaps)
            if is_temporary and is_free and _is_last_use(loop, carry, following, copies):
                _swap(loop, carry, following, copies)
    _lay_out_alike([pair for loop in _counted_loops(statements) for pair in loop.swaps])
    for statement in descendants(statements):
        statement.forget_uses()


def _lay_out_alike(pairs: list[tuple[Buffer, Buffer]]) -> None:
    """Nested loops may pass a buffer on from one pair to another."""
    while unlike := [(a, b) for a, b in pairs if a.dense != b.dense]:
        for a, b in unlike:
            a.dense = b.dense = True


def _counted_loops(statements: list[Statement]) -> Iterator[Loop]:
    for statement in statements:
        if isinstance(statement, Loop) and isinstance(statement.control, Counter):
            yield statement
        if not isinstance(statement, Tile):
            for block in statement.blocks:
                yield from _counted_loops(block)


def _steps(statements: list[Statement]) -> Iterator[Statement]:
    """The statements in order, with each tile's in its place."""
    for statement in statements:
        is_tile = isinstance(statement, Tile) and not statement.start
        yield from _steps([s for b in statement.blocks for s in b]) if is_tile else [statement]


def _copied_from(store: Store) -> Buffer | None:
    """The buffer whose element at the same index is stored, if that is all that happens."""
    value, (buffer, index) = store.value, store.access
    if store.combine or value.op != "load" or value.args or value.attr.index != index:
        return None
    source: Buffer = value.attr.buffer
    is_alike = (source.type, source.order) == (buffer.type, buffer.order)
    is_fixed = all(isinstance(atom, Axis) for entry in index for atom in entry.terms)
    return source if is_alike and is_fixed and source is not buffer else None


def _plain_copies(loop: Loop) -> dict[Buffer, tuple[Buffer, Nest]]:
    """The buffers that the body writes only by copying all of another, with that and the nest."""
    writers: dict[Buffer, list[Statement]] = defaultdict(list)
    for statement in _steps(loop.body):
        for buffer in statement.uses[1]:
            writers[buffer].append(statement)
    found = {}
    for buffer, (nest, *others) in writers.items():
        if others or not isinstance(nest, Nest) or buffer.type.size < tuning.SMALLEST_ALTERNATED:
            continue
        stores = [store for store in nest.stores if store.access.buffer is buffer]
        source, *more = set(map(_copied_from, stores))
        is_whole = len(stores) * math.prod(nest.shape) == math.prod(buffer.shape)
        if source and not more and is_whole and buffer.place in (Place.SHARED, Place.ARGUMENT):
            found[buffer] = source, nest
    return found


def _is_last_use(loop: Loop, carry: Buffer, following: Buffer, copies: Nest) -> bool:
    """Whether nothing reads the carry, or changes its next value, from the copy on."""
    steps = list(_steps(loop.body))
    later = steps[steps.index(copies) :]
    return not any(carry in s.uses[0] or following in s.uses[1] for s in later)


def _swap(loop: Loop, carry: Buffer, following: Buffer, copies: Nest) -> None:
    copies.set_actions([a for a in copies.actions if not _writes(a, carry)])
    if not copies.actions:
        _remove(copies, loop.body)
    loop.swaps.append((carry, following))
    if loop.trips % 2:  # the last value has landed in the other's place
        domain = as_loops(carry.type.shape)
        (index,) = domain.indices()
        loop.after.insert(0, Nest(domain.extents, [*carry.stores(index, following.load(index))]))


def _writes(action: object, buffer: Buffer) -> bool:
    return isinstance(action, Store) and action.access.buffer is buffer


def _remove(nest: Nest, statements: list[Statement]) -> None:
    """Take a nest out of the statements, or out of its tile, which goes too if that empties it."""
    holder = next(s for s in statements if nest in _steps([s]))
    if isinstance(holder, Tile):
        holder.axes.pop(nest, None)
        _remove(nest, holder.body)
    if not (isinstance(holder, Tile) and holder.body):
        statements.remove(holder)
