"""Copying a product's operand into strips, once, for all the blocks that use it.

A register tile goes down a narrow column of each operand. In a wide array the column's rows lie
far apart, so they fall into a few sets of the cache and evict each other. In a strip they follow
one another.
"""

import math
from typing import NamedTuple

from funcarr.compiler.ir.buffers import Access, Buffer
from funcarr.compiler.ir.loops import Branch, Loop, Nest, Statement, Tile
from funcarr.compiler.lowering.unrolling import as_loops
from funcarr.compiler.passes.stages import Tiles, blocks_in, loops_in
from funcarr.compiler.passes.tile import tile
from funcarr.compiler.target import Target
from funcarr.core.types import ArrayType
from funcarr.scalar.affine import Affine, Axis, first_lane
from funcarr.scalar.expr import Expr

Around = tuple[Statement, ...]


class _Copy(NamedTuple):
    """The strips of one buffer, and the statement before which they are made."""

    source: Buffer
    width: int
    before: Statement


def pack_strips(statements: list[Statement], target: Target) -> None:
    """Have the products read strips wherever the target finds that the copy repays itself."""
    _Packer(target).visit(statements, ())


class _Packer:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.strips: dict[_Copy, Buffer] = {}
        self.ahead: dict[Statement, list[Statement]] = {}

    def visit(self, statements: list[Statement], around: Around) -> None:
        for statement in statements:
            if isinstance(statement, Nest) and statement.is_product:
                self._product(statement, around)
            for block in statement.blocks:
                self.visit(block, (*around, statement))
            statement.forget_uses()
        statements[:] = [x for s in statements for x in (*self.ahead.pop(s, ()), s)]

    def _product(self, product: Nest, around: Around) -> None:
        (store,) = product.stores
        factors = store.value.args
        if store.value.op == "mul" and all(x.op == "load" and not x.args for x in factors):
            x, y = (self._factor(product, factor, around) for factor in factors)
            if (x, y) != factors:
                product.set_actions([store._replace(value=x * y)])

    def _factor(self, product: Nest, factor: Expr, around: Around) -> Expr:
        access, source = factor.attr, factor.attr.buffer
        steady = _steady_in(source, around)
        # What a tile makes is not whole before the tile has ended.
        is_whole = _tiles(steady) == _tiles(around)
        if not (is_whole and (width := self._width(product, access, steady))):
            return factor
        strips = self._strips(_Copy(source, width, (*steady, product)[0]))
        *rows, column = (access.index[axis] for axis in _axes(source))
        place = first_lane(column) if _columns(product) in column.terms else column.as_expr()
        strip = Affine.of(place >> (width.bit_length() - 1))
        return strips.load((strip, *rows, column + strip * -width))

    def _width(self, product: Nest, access: Access, steady: Around) -> int | None:
        if not _goes_down_columns(product, access):
            return None
        along, blocks = _columns(product), blocks_in(product, _tiles(steady))
        shape = [blocks.get(k, n) for k, n in enumerate(product.shape)]
        trips = math.prod(s.trips for s in steady if isinstance(s, Loop))
        uses = trips * math.prod(product.shape) / access.buffer.type.size
        is_vector = along.position in loops_in(access.index)
        depth = math.prod(shape[along.position + 1 :])
        width = self.target.strip_width(access.buffer, is_vector, depth, uses)
        if width and is_vector and not _is_aligned(access, along, blocks, width):
            return None
        return width

    def _strips(self, copy: _Copy) -> Buffer:
        if copy not in self.strips:
            *rows, columns = (copy.source.shape[axis] for axis in _axes(copy.source))
            shape = math.ceil(columns / copy.width), *rows, copy.width
            strips = self.strips[copy] = Buffer(ArrayType(shape, copy.source.dtype))
            copying = _copying(copy.source, strips)
            tile(copying, self.target, [*copying, *copying])  # as others use both buffers too
            self.ahead.setdefault(copy.before, []).extend(copying)
        return self.strips[copy]


def _tiles(around: Around) -> Tiles:
    return tuple(s for s in around if isinstance(s, Tile))


def _columns(product: Nest) -> Axis:
    """The loop that its vectors run along."""
    position = loops_in(product.stores[0].access.index)[-1]
    return Axis(position, product.shape[position])


def _axes(buffer: Buffer) -> list[int]:
    """In the order of memory, with the columns last."""
    return sorted(buffer.order, key=lambda axis: axis == buffer.innermost)


def _goes_down_columns(product: Nest, access: Access) -> bool:
    """Whether neighbours in memory belong to different results, and not to one sum."""
    buffer, kept = access.buffer, loops_in(product.stores[0].access.index)
    if buffer.innermost is None or buffer.is_complex:
        return False
    along = loops_in((access.index[buffer.innermost],))
    return bool(along) and set(along) <= set(kept)


def _steady_in(buffer: Buffer, around: Around) -> Around:
    """The statements that a copy can move out of: they leave the buffer alone.

    It stays inside a branch that may never run, unless that only skips hidden blocks.
    """
    skips = (k for k, s in enumerate(around) if isinstance(s, Tile) and s.alternates)
    skipping_from = next(skips, len(around))
    for k, statement in reversed([*enumerate(around)]):
        if buffer in statement.uses[1] or (isinstance(statement, Branch) and k < skipping_from):
            return around[k + 1 :]
    return around


def _is_aligned(access: Access, along: Axis, blocks: dict[int, int], width: int) -> bool:
    """Whether each vector along this loop would lie within one strip."""
    *rows, column = (access.index[axis] for axis in _axes(access.buffer))
    is_plain = column.terms == {along: 1} and all(along not in row.terms for row in rows)
    return is_plain and column.offset % width == blocks.get(along.position, 0) % width == 0


def _copying(source: Buffer, strips: Buffer) -> list[Statement]:
    """A nest for the whole strips, and one for what is left over."""
    _, *rows, width = strips.shape
    axes = _axes(source)
    whole, rest = divmod(source.shape[axes[-1]], width)

    def nest(first: int, count: int, columns: int) -> Nest:
        domain = as_loops((*rows, count, columns))
        ((*row, strip, column),) = domain.indices()
        index = dict(zip(axes, (*row, (strip + first) * width + column)))
        value = source.load(tuple(index[axis] for axis in range(len(axes))))
        return Nest(domain.extents, [*strips.stores((strip + first, *row, column), value)])

    return [nest(*part) for part in ((0, whole, width), (whole, 1, rest)) if all(part[1:])]
