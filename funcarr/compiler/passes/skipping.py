"""Leaving out the blocks of a product that a mask hides, as in causal or padded attention.

A tile's block holds some rows of a large array, whose columns a mask may hide. Where it hides a
whole block of columns, a product need not add up an operand that is zero there, nor make a result
that nothing then depends on. Both are tested as the program runs, so any mask will do. What is
left out would have been multiplied by zero, so only a NaN or an infinity in it is lost.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from funcarr.compiler import tuning
from funcarr.compiler.ir.buffers import Access, Buffer, Place
from funcarr.compiler.ir.loops import Branch, Nest, Statement, Tile
from funcarr.compiler.passes.folding import UNMADE, Known, is_unmade_seen
from funcarr.compiler.passes.stages import clearing, serial_tile
from funcarr.core.types import BOOL, INT64, ArrayType
from funcarr.scalar import expr
from funcarr.scalar.affine import Affine, Axis
from funcarr.scalar.expr import Expr, walk
from funcarr.scalar.monoids import MAXIMUM

_FAR_BELOW = -1e4  # a bias that is meant to hide. Whether it has done so is tested.


def skip_hidden(statements: list[Statement], around: tuple[Tile, ...] = ()) -> None:
    nests = [s for s in statements if isinstance(s, Nest)]
    if around and len(nests) == len(statements) and any(nest.is_product for nest in nests):
        return _Block(statements, nests, around).skip()
    for statement in statements:
        inside = (*around, statement) if isinstance(statement, Tile) else around
        for block in statement.blocks:
            skip_hidden(block, inside)


class _Mask(NamedTuple):
    """Over the iterations of a nest, which are visible, and what is known of the others."""

    nest: Nest
    visible: Expr
    known: Known


class _Block:
    """The body of a tile. Columns are the last loop of the nests that apply a mask."""

    def __init__(self, body: list[Statement], nests: list[Nest], around: tuple[Tile, ...]) -> None:
        self.body, self.nests, self.around = body, nests, around
        self.written = {store.access.buffer for nest in nests for store in nest.stores}
        self.columns_seen: dict[Expr, Buffer] = {}

    def skip(self) -> None:
        masks = [mask for nest in self.nests for mask in self._masks(nest)]
        for product in [nest for nest in self.nests if nest.is_product]:
            if any(
                self._skip_terms(product, m) or self._skip_results(product, m) for m in masks[:2]
            ):
                self.around[-1].alternates = True

    def _is_given(self, x: Expr) -> bool:
        """Whether it needs nothing that the block computes."""
        return all(n.op != "load" or n.attr.buffer not in self.written for n in walk([x]))

    def _masks(self, nest: Nest) -> Iterator[_Mask]:
        last = len(nest.shape) - 1
        if nest.is_product or last < 1 or nest.shape[last] < tuning.SHORTEST_MASKED_AXIS:
            return
        if any(tile.axes.get(nest, last) == last for tile in self.around):
            return
        for node in nest.nodes:
            if node.dtype.kind != "f" or node.op not in ("select", "add", "sub", "mul"):
                continue
            given = [self._is_given(arg) for arg in node.args]
            found = _ways_to_hide(node, given) if any(given) and not all(given) else []
            for visible, known in found:
                if _varies_along(visible, Axis(last, nest.shape[last])):
                    yield _Mask(nest, visible, known)

    def _grid(self, mask: _Mask) -> dict[Buffer, Access]:
        """The block's own buffers that hold an element for each iteration of the mask's nest."""
        found: dict[Buffer, Access] = {}
        for nest in self.nests:
            if nest.shape == mask.nest.shape and not nest.is_product:
                for access in (*nest.loads, *(store.access for store in nest.stores)):
                    atoms = [atom for entry in access.index for atom in entry.terms]
                    if access.buffer in self.written and len(atoms) == len(nest.shape):
                        found.setdefault(access.buffer, access)
        return {buffer: access for buffer, access in found.items() if _is_plain(access)}

    def _column_loop(self, access: Access, mask: _Mask) -> int | None:
        """The loop of a product that runs along the columns of one of its buffers."""
        whole = self._grid(mask).get(access.buffer)
        if whole is None or not _is_plain(access):
            return None
        column = Affine.of(Axis(len(mask.nest.shape) - 1, mask.nest.shape[-1]))
        atom = next(iter(access.index[whole.index.index(column)].terms), None)
        return (
            atom.position if isinstance(atom, Axis) and atom.extent == mask.nest.shape[-1] else None
        )

    def _skip_terms(self, product: Nest, mask: _Mask) -> bool:
        factors = product.stores[0].value.args
        for access in [x.attr for x in factors if x.op == "load"]:
            position = self._column_loop(access, mask)
            if position is not None and self._comes_before(mask.nest, product):
                return self._guard(product, position, mask, [access.buffer])
        return False

    def _skip_results(self, product: Nest, mask: _Mask) -> bool:
        (store,), grid = product.stores, self._grid(mask)
        result, position = store.access.buffer, self._column_loop(store.access, mask)
        if position is None or not store.fresh or result.place is not Place.PRIVATE:
            return False
        later = [n for n in self.nests if n is not product and self._comes_before(product, n)]
        reader = next((nest for nest in later if result in nest.uses[0]), None)
        if not reader or any(
            b in nest.uses[1] for nest in later for b in (*product.uses[0], result)
        ):
            return False
        earlier = [n for n in self.nests if self._comes_before(n, reader) and n is not product]
        candidates = [b for nest in earlier for b in nest.uses[1] if b in grid]
        for zeros in ([], *([buffer] for buffer in candidates)):
            known: Known = {**mask.known, **dict.fromkeys(zeros, 0.0), result: UNMADE}
            if not is_unmade_seen(
                self.nests[self.nests.index(reader) :], known, grid, mask.nest.shape
            ):
                self._sink(product, reader)
                return self._guard(product, position, mask, zeros)
        return False

    def _comes_before(self, first: Nest, second: Nest) -> bool:
        return self.nests.index(first) < self.nests.index(second)

    def _sink(self, product: Nest, reader: Nest) -> None:
        """To just before its first reader, where whatever is tested for it has been computed."""
        for statements in (self.body, self.nests):
            statements.remove(product)
            statements.insert(statements.index(reader), product)

    def _guard(self, product: Nest, position: int, mask: _Mask, zeros: Sequence[Buffer]) -> bool:
        """Run a product by blocks of columns, but for those that are hidden and hold only zeros."""
        if any(tile.axes.get(product) == position for tile in self.around):
            return False
        extent = product.shape[position]
        wanted = tuning.SHORTEST_SKIPPED_BLOCK * math.ceil(
            extent / tuning.SHORTEST_SKIPPED_BLOCK / 32
        )
        tile = serial_tile(product, position, wanted, self.around)
        flag, index = self._private(ArrayType((), BOOL)), self._private(ArrayType((), INT64))
        column = (Affine.of(Axis(0, extent)),)
        tests = [self._any(flag, (extent,), self._visible_columns(mask).load(column), tile, None)]
        for buffer in zeros:
            is_nonzero = buffer.load(self._grid(mask)[buffer].index).ne(0)
            tests.append(self._any(flag, mask.nest.shape, is_nonzero, tile, mask.nest))
        cleared = [clearing(product, (*self.around, tile))] if product.stores[0].fresh else []

        def decide() -> Nest:
            return Nest((), [*index.stores((), expr.cast(flag.load(()), INT64))])

        tile.body[:] = [tests[0], decide()]
        tile.body += [Branch(index, [[test, decide()], []]) for test in tests[1:]]
        tile.body.append(Branch(index, [[*cleared], [product]]))
        self.body[self.body.index(product)] = tile
        return True

    def _any(
        self, flag: Buffer, shape: tuple[int, ...], x: Expr, columns: Tile, like: Nest | None
    ) -> Nest:
        nest = Nest(shape, [*flag.stores((), x, MAXIMUM, fresh=True)])
        columns.axes[nest] = len(shape) - 1
        if like:
            self._divide(nest, like)
        return nest

    def _visible_columns(self, mask: _Mask) -> Buffer:
        """For each column, whether any of the block's rows sees it."""
        if mask.visible not in self.columns_seen:
            shape = mask.nest.shape
            seen = self.columns_seen[mask.visible] = self._private(ArrayType(shape[-1:], BOOL))
            column = (Affine.of(Axis(len(shape) - 1, shape[-1])),)
            nest = Nest(shape, [*seen.stores(column, mask.visible, MAXIMUM, fresh=True)])
            self._divide(nest, mask.nest)
            self.body.insert(0, nest)
        return self.columns_seen[mask.visible]

    def _divide(self, nest: Nest, like: Nest) -> None:
        for tile in self.around:
            tile.axes[nest] = tile.axes[like]

    def _private(self, type: ArrayType) -> Buffer:
        buffer = Buffer(type)
        buffer.place = Place.PRIVATE
        self.around[0].private.append(buffer)
        return buffer


def _ways_to_hide(node: Expr, given: list[bool]) -> list[tuple[Expr, Known]]:
    """A choice between a computed value and a given one, or a given bias or factor."""
    if node.op == "select":
        condition = node.args[0]
        ways: list[tuple[Expr, Known]] = [
            (condition, {condition: 0.0}),
            (~condition, {condition: 1.0}),
        ]
        return [ways[given[1]]] if given[0] and given[1] != given[2] else []
    operand = node.args[given.index(True)]
    if node.op == "mul":
        return [(operand.ne(0), {operand: 0.0})] if operand.op in ("cast", "select") else []
    if node.op == "sub":
        return [(~(operand >= -_FAR_BELOW), {})] if given[1] else []
    return [(~(operand <= _FAR_BELOW), {}), (operand.ne(-math.inf), {operand: -math.inf})]


def _varies_along(x: Expr, axis: Axis) -> bool:
    leaves = (n for n in walk([x]) if n.op in ("load", "index"))
    return any(
        axis in i.terms for n in leaves for i in (n.attr.index if n.op == "load" else [n.attr])
    )


def _is_plain(access: Access) -> bool:
    """Whether each of the buffer's axes is one whole loop."""
    loops = [atom for entry in access.index for atom in entry.terms if isinstance(atom, Axis)]
    long = [(i, n) for i, n in zip(access.index, access.buffer.shape) if n > 1]
    return len(set(loops)) == len(long) and all(
        i == Affine.of(axis) and axis.extent == n for (i, n), axis in zip(long, loops)
    )
