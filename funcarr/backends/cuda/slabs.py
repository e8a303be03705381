"""Making huge temporaries, such as attention's scores, a slab at a time in a loop of the host's.

The slabs are found as a processor's tiles are. Each then becomes the body of a loop, whose nests
are scheduled like any others.
"""

import math
from collections.abc import Mapping

from funcarr.backends.cuda import tuning
from funcarr.backends.cuda.target import GpuTarget
from funcarr.compiler.ir.buffers import Access, Buffer, Place, Store
from funcarr.compiler.ir.loops import Check, Loop, Nest, Statement, Tile
from funcarr.compiler.passes.cuts import Cut, Use
from funcarr.compiler.passes.tile import huge_buffers, tile
from funcarr.compiler.target import Division
from funcarr.core.types import ArrayType
from funcarr.scalar.affine import ZERO, Affine, Atom, Axis, Counter, combine
from funcarr.scalar.expr import Expr


def in_slabs(statements: list[Statement], whole: list[Statement]) -> None:
    """The statements are a block of the `whole` program, whose other parts may use its buffers."""
    for statement in statements:
        for block in statement.blocks:
            in_slabs(block, whole)
        statement.forget_uses()
    huge = huge_buffers(statements)
    is_wanted = any(buffer.nbytes > 2 * tuning.SLAB_BYTES for buffer in huge)
    if is_wanted and not any(_compares(s, huge) for s in statements):
        tile(statements, _SlabTarget(), whole)
        statements[:] = [inner for s in statements for inner in _as_loops(s, {}, {})]


def _compares(statement: Statement, huge: frozenset[Buffer]) -> bool:
    """A product that is made again in slabs of another shape may differ in its last bits."""
    if not isinstance(statement, Nest) or huge.isdisjoint(statement.uses[0]):
        return False
    pairs = (x.args for x in statement.nodes if x.op in ("eq", "ne", "le", "lt"))
    return any(a.dtype.kind == "f" and a is not b and "const" not in (a.op, b.op) for a, b in pairs)


class _SlabTarget(GpuTarget):
    def keeps_whole(self, statement: Statement) -> bool:
        return True

    def worthwhile(self, statement: Statement, cuts: list[Cut]) -> list[Cut]:
        return cuts if isinstance(statement, Nest) else []

    def cost(self, cut: Cut) -> tuple[float, ...]:
        return cut.bytes_used(Use.COMBINED), cut.bytes_used(Use.WHOLE), cut.extent

    def span(self, cuts: list[Cut], work: float) -> float:
        return work**3  # so that only what is huge draws statements together

    def choose(
        self, statements: list[Statement], cuts: list[Cut], private: set[Buffer]
    ) -> list[Division]:
        divisions: list[Division] = []
        largest = max(private, key=lambda buffer: buffer.nbytes, default=None)
        size = largest.nbytes if largest else 0
        for cut in cuts if size > 2 * tuning.SLAB_BYTES else ():
            is_free = all(cut.crosses(other.cut) for other in divisions)
            if (
                largest
                and size > tuning.SLAB_BYTES
                and is_free
                and isinstance(cut.uses[largest], int)
            ):
                block = max(1, cut.extent // math.ceil(size / tuning.SLAB_BYTES))
                divisions.append(Division(cut, block, 1))
                size = size * block // cut.extent
        return divisions


_Slabs = Mapping[Tile, tuple[Affine, int]]
"""For each tile around a statement, where its slab starts and how long it is."""


def _as_loops(statement: Statement, slabs: _Slabs, own: dict[Buffer, Buffer]) -> list[Statement]:
    """`own` has the smaller buffers that stand in for the tiles' temporaries."""
    if not isinstance(statement, Tile):
        return [
            _moved(statement, slabs, own) if slabs and isinstance(statement, Nest) else statement
        ]

    def slab(start: Affine, size: int) -> list[Statement]:
        inside, fresh = {**slabs, statement: (start, size)}, dict[Buffer, Buffer]()
        return [inner for s in statement.body for inner in _as_loops(s, inside, fresh)]

    (count, rest), block = divmod(statement.extent, statement.block), statement.block
    loop = Loop(counter := Counter(count), [], slab(Affine.of(counter) * block, block), [])
    return [*statement.before, loop, *(slab(Affine(count * block), rest) if rest else ())]


def _moved(nest: Nest, slabs: _Slabs, own: dict[Buffer, Buffer]) -> Nest:
    """The nest's work on one slab."""
    cut = {Axis(t.axes[nest], t.extent): slab for t, slab in slabs.items() if nest in t.axes}
    shape = tuple(cut.get(Axis(k, n), (ZERO, n))[1] for k, n in enumerate(nest.shape))
    nodes: dict[Expr, Expr] = {}

    def atom(x: Atom, is_relative: bool) -> Affine:
        if not isinstance(x, Axis):
            return Affine(0, {nodes[x] if isinstance(x, Expr) else x: 1})
        position = sum(n > 1 for n in shape[: x.position])
        start = ZERO if is_relative or x not in cut else cut[x][0]
        return start + Affine.of(Axis(position, shape[x.position]))

    def affine(x: Affine, is_relative: bool = False) -> Affine:
        return combine((atom(term, is_relative) for term in x.terms), x.terms.values()) + x.offset

    def access(x: Access) -> Access:
        buffer, windows = x.buffer, x.buffer.windows
        if buffer.place is Place.PRIVATE and buffer not in own:
            sizes = list(buffer.shape)
            for k in windows:
                sizes[k] = 1 + affine(x.index[k], is_relative=True).bounds()[1]
            own[buffer] = Buffer(ArrayType(tuple(sizes), buffer.dtype), buffer.order)
        index = tuple(affine(entry, k in windows) for k, entry in enumerate(x.index))
        return Access(own.get(buffer, buffer), index)

    def action(x: Store | Check) -> Store | Check:
        if isinstance(x, Store):
            return x._replace(access=access(x.access), value=nodes[x.value])
        return x._replace(failed=nodes[x.failed], detail=nodes[x.detail])

    for x in nest.nodes:
        attr = access(x.attr) if x.op == "load" else affine(x.attr) if x.op == "index" else x.attr
        nodes[x] = Expr(x.op, x.dtype, tuple(map(nodes.__getitem__, x.args)), attr)
    extents = tuple(n for n in shape if n > 1)
    return Nest(extents, list(map(action, nest.actions)), nest.is_product, nest.is_coarse)
