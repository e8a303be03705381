"""The ways in which statements can be divided into independent blocks along one axis."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

from funcarr.compiler import tuning
from funcarr.compiler.ir.buffers import Access, Buffer, Place, Store
from funcarr.compiler.ir.loops import Call, Loop, Nest, Statement, Tile, count_users, descendants
from funcarr.core.types import Shape, T
from funcarr.scalar.affine import Affine, Axis


class Use(enum.Enum):
    """How blocks use a buffer, if it is not simply one axis that they divide between them."""

    WHOLE = enum.auto()  # any block may read any of it
    NEARBY = enum.auto()  # each reads a part, which may overlap its neighbours'
    SCATTERED = enum.auto()  # each writes its own elements, but not along one axis
    COMBINED = enum.auto()  # they all add to it
    REPEATED = enum.auto()  # each computes all of it for itself


_REPEATED_OR_READ = {Use.REPEATED, Use.WHOLE, Use.NEARBY}


def _either_read(a: int | Use, b: int | Use) -> Use:
    is_near = Use.NEARBY in (a, b) and Use.WHOLE not in (a, b)
    return Use.NEARBY if is_near else Use.WHOLE


@dataclass(frozen=True, eq=False)
class Cut:
    """A division of some statements. A use that is an integer is the axis that is divided."""

    extent: int
    axes: dict[Nest, int]
    uses: dict[Buffer, int | Use]
    written: frozenset[Buffer]
    touched: dict[Buffer, int]  # the most bytes of each buffer that one nest reaches
    outer: tuple[tuple[Cut, int], ...] = ()  # the cuts that it lies within, with their blocks

    def joined(self, other: Cut) -> Cut | None:
        """The cut of both, if each block then needs only what the same block wrote."""
        if self.extent != other.extent:
            return None
        uses, written = self.uses | other.uses, self.written | other.written
        touched = self.touched | other.touched
        for buffer in self.uses.keys() & other.uses.keys():
            touched[buffer] = max(self.touched[buffer], other.touched[buffer])
            mine, theirs = self.uses[buffer], other.uses[buffer]
            if Use.REPEATED in (mine, theirs) and {mine, theirs} <= _REPEATED_OR_READ:
                uses[buffer] = Use.REPEATED
            elif mine != theirs or isinstance(mine, Use):
                if buffer in written:
                    return None
                uses[buffer] = _either_read(mine, theirs)
        return Cut(self.extent, self.axes | other.axes, uses, written, touched)

    def divides_with(self, other: Cut) -> bool:
        """Whether the two divide some buffer in the same way."""
        shared = self.uses.keys() & other.uses.keys()
        return any(isinstance(self.uses[b], int) and self.uses[b] == other.uses[b] for b in shared)

    def bytes_used(self, *uses: Use) -> int:
        return sum(self.touched[buffer] for buffer, use in self.uses.items() if use in uses)

    def crosses(self, other: Cut) -> bool:
        """Whether the two divide different loops of the same nests, so that both can hold."""
        same_nests = self.axes.keys() == other.axes.keys()
        return same_nests and all(other.axes[nest] != k for nest, k in self.axes.items())

    def within(self, outer: Cut, block: int) -> Cut:
        """The cut of one block of another."""
        touched = {
            buffer: size if outer.uses.get(buffer) in SHARED else size * block // outer.extent
            for buffer, size in self.touched.items()
        }
        return replace(self, touched=touched, outer=(*self.outer, (outer, block)))

    def shape_of(self, nest: Nest) -> Shape:
        """The nest's trip counts within the outer blocks."""
        blocks = {cut.axes[nest]: block for cut, block in self.outer}
        return tuple(blocks.get(k, n) for k, n in enumerate(nest.shape))


def once_per_cut(function: Callable[[Cut], T]) -> Callable[[Cut], T]:
    """For what a target asks about a cut again and again."""

    @functools.wraps(function)
    def remembered(cut: Cut) -> T:
        known = vars(cut)
        if function.__name__ not in known:
            known[function.__name__] = function(cut)
        return cast("T", known[function.__name__])

    return remembered


SHARED = Use.WHOLE, Use.COMBINED
"""The uses by which every block goes through all of a buffer."""


def _divided_axis(access: Access, variable: Axis) -> int | None:
    found = [axis for axis, entry in enumerate(access.index) if variable in entry.terms]
    if len(found) == 1 and access.index[found[0]] == Affine.of(variable):
        return found[0] if access.buffer.shape[found[0]] == variable.extent else None
    return None


def _load_use(access: Access, variable: Axis) -> int | Use:
    if (axis := _divided_axis(access, variable)) is not None:
        return axis
    is_near = not access.data and any(variable in entry.terms for entry in access.index)
    return Use.NEARBY if is_near else Use.WHOLE


def _store_use(store: Store, variable: Axis) -> int | Use | None:
    if (axis := _divided_axis(store.access, variable)) is not None:
        return axis
    terms = [entry.terms for entry in store.access.index if variable in entry.terms]
    if not store.access.data and terms and not (store.combine and any(len(t) > 1 for t in terms)):
        return Use.SCATTERED
    return Use.COMBINED if store.combine else None


def _nest_cut(nest: Nest, position: int) -> Cut | None:
    variable, uses = Axis(position, nest.shape[position]), dict[Buffer, int | Use]()
    for store in nest.stores:
        use = _store_use(store, variable)
        if store.access.buffer.place is Place.NOWHERE:
            continue
        if use is None or uses.setdefault(store.access.buffer, use) != use:
            return None
    written = frozenset(uses)
    for access in nest.loads:
        if access.buffer.place is not Place.NOWHERE:
            use = _load_use(access, variable)
            # A nest reads what it writes only at the same index, which is safe however it is cut.
            if uses.setdefault(access.buffer, use) != use and access.buffer not in written:
                uses[access.buffer] = _either_read(uses[access.buffer], use)
    return Cut(variable.extent, {nest: position}, uses, written, nest.touched)


class Cutter:
    """Finds the cuts of the statements of one program."""

    def __init__(self, program: list[Statement]) -> None:
        self._users = count_users(program)

    def private_to(self, statements: list[Statement]) -> set[Buffer]:
        """The temporaries that nothing else uses."""
        users = count_users(statements)
        return {
            b for b, count in users.items() if count == self._users[b] and b.place is Place.SHARED
        }

    def cuts(self, statement: Statement) -> list[Cut]:
        if isinstance(statement, Nest):
            found = (_nest_cut(statement, position) for position in range(len(statement.shape)))
            return [cut for cut in found if cut]
        inside = list(descendants([statement]))
        nests = [s for s in inside if isinstance(s, Nest)]
        if not nests or any(isinstance(s, Call | Tile) for s in inside):
            return []
        choices = {nest: self.cuts(nest) for nest in nests}
        largest = max(nests, key=lambda nest: math.prod(nest.shape))
        grown = (self._through(statement, inside, choices, seed) for seed in choices[largest])
        return [cut for cut in grown if cut]

    def _through(
        self,
        statement: Statement,
        inside: list[Statement],
        choices: dict[Nest, list[Cut]],
        cut: Cut,
    ) -> Cut | None:
        """Extend one nest's cut to a whole loop or branch, which each block then runs by itself."""
        controls = [buffer for s in inside if not isinstance(s, Nest) for buffer in s.own_uses()[0]]
        flags = {s.control for s in inside if isinstance(s, Loop) and isinstance(s.control, Buffer)}

        def own_flags(option: Cut) -> Cut:  # a block stops when its own elements have finished
            return replace(
                option,
                uses={b: Use.REPEATED if b in flags else use for b, use in option.uses.items()},
            )

        cut, pending = own_flags(cut), [nest for nest in choices if nest not in cut.axes]
        while pending:
            divided = {buffer for buffer, use in cut.uses.items() if isinstance(use, int)}
            nest = next(
                (n for n in pending if not all(map(divided.isdisjoint, n.uses))), pending[0]
            )
            pending.remove(nest)
            options = sorted(map(own_flags, choices[nest]), key=cut.divides_with, reverse=True)
            if math.prod(nest.shape) <= tuning.LARGEST_REPEATED_NEST:
                options = [*filter(cut.divides_with, options), _repeated(nest, cut.extent)]
            joined = next(filter(None, map(cut.joined, options)), None)
            if joined is None:
                return None
            cut = joined
        if Use.COMBINED in cut.uses.values() or not self._repeats_safely(statement, inside, cut):
            return None
        read_by_all, sizes = dict.fromkeys(controls, Use.WHOLE), dict.fromkeys(controls, 1)
        joined = cut.joined(Cut(cut.extent, {}, {**read_by_all}, frozenset(), sizes))
        # What is repeated is settled inside the statement, and nothing may share it within a tile.
        return joined and replace(
            joined,
            uses={b: Use.SCATTERED if u is Use.REPEATED else u for b, u in joined.uses.items()},
        )

    def _repeats_safely(self, statement: Statement, inside: list[Statement], cut: Cut) -> bool:
        """Each block needs its own copy of a repeated buffer, unless all only write the same."""
        private, read = self.private_to([statement]), statement.uses[0]
        combined = {
            s.access.buffer for n in inside if isinstance(n, Nest) for s in n.stores if s.combine
        }
        return all(
            buffer in private or (buffer not in read and buffer not in combined)
            for buffer, use in cut.uses.items()
            if use is Use.REPEATED
        )


def _repeated(nest: Nest, extent: int) -> Cut:
    reads, writes = nest.uses
    uses: dict[Buffer, int | Use] = {
        **dict.fromkeys(reads, Use.WHOLE),
        **dict.fromkeys(writes, Use.REPEATED),
    }
    return Cut(extent, {}, uses, frozenset(writes), nest.touched)
