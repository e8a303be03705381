"""How a nest moves through memory, which every target's schedule starts from."""

from collections.abc import Iterable

from funcarr.compiler.ir.buffers import Access, Place, Store
from funcarr.compiler.ir.loops import Nest
from funcarr.scalar.affine import Affine, Axis, combine
from funcarr.scalar.expr import Expr


def axes_in(store: Store) -> set[Axis]:
    return {atom for entry in store.access.index for atom in entry.terms if isinstance(atom, Axis)}


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def power_below(count: float) -> int:
    return 1 << max(0, int(count).bit_length() - 1)


class Strides:
    """How each access of a nest moves through memory along each axis. None is a gather."""

    def __init__(self, nest: Nest) -> None:
        self._depends: dict[Expr, frozenset[Axis]] = {}
        self.as_values: set[Axis] = set()
        for node in nest.nodes:
            own = (
                node.attr.index if node.op == "load" else [node.attr] if node.op == "index" else ()
            )
            axes = {atom for entry in own for atom in entry.terms if isinstance(atom, Axis)}
            self._depends[node] = frozenset(axes).union(*map(self._depends.__getitem__, node.args))
            if node.op in ("index", "first_lane"):
                self.as_values |= {atom for atom in node.attr.terms if isinstance(atom, Axis)}
        self.loads = self._flattened(set(nest.loads) - {s.access for s in nest.stores})
        self.stores = self._flattened(s.access for s in nest.stores)

    @staticmethod
    def _flattened(accesses: Iterable[Access]) -> list[Affine]:
        return [
            combine(a.index, a.buffer.strides)
            for a in accesses
            if a.buffer.place is not Place.NOWHERE
        ]

    def axes_of(self, node: Expr) -> frozenset[Axis]:
        return self._depends[node]

    def along(self, flat: Affine, axis: Axis) -> int | None:
        return None if any(axis in self._depends[x] for x in flat.data) else flat.terms.get(axis, 0)

    def _can_merge(self, outer: Axis, inner: Axis, extent: int) -> bool:
        """Whether the inner loop may simply run on through the outer one's iterations."""
        flats = self.loads + self.stores
        in_step = all(
            flat.terms.get(outer, 0) == extent * flat.terms.get(inner, 0) for flat in flats
        )
        return in_step and self.as_values.isdisjoint((outer, inner))

    def _weight(self, axis: Axis) -> int:
        return sum(abs(flat.terms.get(axis, 0)) for flat in self.loads + self.stores)

    def in_memory_order(self, extents: dict[Axis, int]) -> dict[Axis, int]:
        """The loops from the longest strides to the shortest."""
        return {
            axis: extents[axis]
            for axis in sorted(extents, key=lambda axis: (-self._weight(axis), axis.position))
        }

    def merged(self, loops: dict[Axis, int]) -> dict[Axis, int]:
        """The loops that repeat, with each that memory allows taken into the next one in."""
        merged: dict[Axis, int] = {}
        for axis, extent in loops.items():
            outer = next(reversed(merged), None)
            if extent > 1:
                merged[axis] = extent * (
                    merged.pop(outer) if outer and self._can_merge(outer, axis, extent) else 1
                )
        return merged
