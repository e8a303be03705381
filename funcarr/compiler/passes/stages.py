"""Making a block of a product in stages, so that each stage's panel of an operand stays in cache.

A product's loops are those of its result, with the columns last, and then those of its sum.
"""

import math

from funcarr.compiler.ir.buffers import Buffer, Place
from funcarr.compiler.ir.loops import Nest, Statement, Tile
from funcarr.compiler.target import Target
from funcarr.core.types import ArrayType
from funcarr.scalar.affine import Affine, Axis, Counter, Index
from funcarr.scalar.expr import Expr, walk

Tiles = tuple[Tile, ...]


def stage(statements: list[Statement], target: Target, around: Tiles = ()) -> None:
    for k, statement in enumerate(statements):
        if isinstance(statement, Nest) and statement.is_product:
            statements[k] = _in_stages(statement, target, around)
        inside = (*around, statement) if isinstance(statement, Tile) else around
        for block in statement.blocks:
            stage(block, target, inside)
        statement.forget_uses()


def loops_in(index: Index) -> list[int]:
    return sorted({a.position for entry in index for a in entry.terms if isinstance(a, Axis)})


def blocks_in(nest: Nest, around: Tiles) -> dict[int, int]:
    return {tile.axes[nest]: tile.block for tile in around if nest in tile.axes}


def _in_stages(product: Nest, target: Target, around: Tiles) -> Statement:
    (store,), blocks = product.stores, blocks_in(product, around)
    shape = [blocks.get(k, n) for k, n in enumerate(product.shape)]
    *others, columns = loops_in(store.access.index)
    right = next((x for x in store.value.args if _runs_along(x, columns)), None)
    if right is None:
        return product
    rows = math.prod(shape[k] for k in others if k not in loops_in(right.attr.index))
    if not (panel := target.panel(right.attr.buffer, rows, shape[columns])):
        return product
    tiles: list[Tile] = []
    if panel.width < shape[columns] and columns not in blocks:
        tiles.append(serial_tile(product, columns, panel.width, around))
    depth = math.prod(shape[columns + 1 :])
    free = [k for k in range(columns + 1, len(shape)) if k not in blocks]
    if free and depth > 1.5 * panel.depth:
        # The first summed loop is outermost in memory, so its stretches are the most compact.
        k = next(
            (k for k in free if shape[k] * panel.depth >= depth), max(free, key=shape.__getitem__)
        )
        tiles.append(
            serial_tile(product, k, max(1, shape[k] * panel.depth // depth), (*around, *tiles))
        )
    if len(tiles) > 1:
        tiles[0].body[:] = tiles[1:]
    return (
        _with_packing(product, right, around, tiles)
        if panel.is_packed
        else next(iter(tiles), product)
    )


def _runs_along(x: Expr, position: int) -> bool:
    """Whether it is a load that follows this loop, with no guard and no index from data."""
    is_plain = all(n.op in ("first_lane", "shr", "const") for n in walk(x.args))
    return x.op == "load" and is_plain and position in loops_in(x.attr.index)


def _with_packing(product: Nest, right: Expr, around: Tiles, own: list[Tile]) -> Statement:
    """Each stage first copies its panel into a buffer of its own, row after row."""
    (store,), loops = product.stores, loops_in(right.attr.index)
    columns = loops_in(store.access.index)[-1]
    loops = sorted(loops, key=lambda k: k == columns)
    own = own or [Tile(1, 1, Counter(1), {}, [], [product])]
    blocks, tiles = blocks_in(product, (*around, *own)), (*around, *own)
    panel = Buffer(ArrayType(tuple(product.shape[k] for k in loops), right.dtype))
    panel.place, panel.windows = (
        Place.PRIVATE,
        {loops.index(k): n for k, n in blocks.items() if k in loops},
    )
    index = tuple(Affine.of(Axis(k, product.shape[k])) for k in loops)
    shape = tuple(n if k in loops else 1 for k, n in enumerate(product.shape))
    packing = Nest(shape, [*panel.stores(index, right)])
    for tile in tiles:
        if tile.axes.get(product) in loops:
            tile.axes[packing] = tile.axes[product]
    left, _ = sorted(store.value.args, key=lambda x: x is right)
    product.set_actions([store._replace(value=left * panel.load(index))])
    tiles[0].private.append(panel)
    own[-1].body.insert(0, packing)
    return own[0]


def serial_tile(product: Nest, position: int, wanted: int, around: Tiles) -> Tile:
    """A tile of one chunk along a loop. For a summed one, the result is cleared at first."""
    (store,), extent = product.stores, product.shape[position]
    is_summed = position not in loops_in(store.access.index)
    block = _even_block(extent, wanted) if is_summed else wanted
    tile = Tile(extent, block, Counter(1), {product: position}, [], [product])
    if store.fresh and is_summed:
        tile.before.append(clearing(product, around))
        product.change_stores(lambda store: store._replace(fresh=False))
    return tile


def clearing(product: Nest, around: Tiles) -> Nest:
    """A nest that zeroes what the product writes."""
    (store,) = product.stores
    kept = len(loops_in(store.access.index))
    nest = Nest(product.shape[:kept], [store.cleared()])
    for tile in around:
        if tile.axes.get(product, kept) < kept:
            tile.axes[nest] = tile.axes[product]
    return nest


def _even_block(extent: int, wanted: int) -> int:
    """Near the length wanted. A divisor is best, since a shorter last block needs its own code."""
    counts = range(math.ceil(extent / wanted), 2 * math.ceil(extent / wanted))
    return math.ceil(extent / next((n for n in counts if extent % n == 0), counts[0]))
