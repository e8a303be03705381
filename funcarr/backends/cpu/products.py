"""How a matrix product is blocked for each level of memory.

Tiles give a task a block of the result, wide and high enough to repay fetching its operands from
the last cache. The block is made in stages, each with a panel of the right operand that fits in the
second cache. A few rows of the left one go through the first cache, and their sums stay in
registers. An operand that is used often enough is first copied whole, into strips.
"""

import math

from funcarr.backends.cpu import tuning
from funcarr.backends.cpu.machine import host
from funcarr.backends.llvm.strides import Strides, axes_in
from funcarr.compiler.ir.buffers import Buffer
from funcarr.compiler.ir.loops import Nest
from funcarr.compiler.passes.cuts import Cut, once_per_cut
from funcarr.compiler.passes.stages import loops_in
from funcarr.compiler.target import Panel
from funcarr.compiler.tuning import CACHE_LINE
from funcarr.scalar.affine import Axis
from funcarr.transforms import huge


def panel_width(nest: Nest) -> int:
    return tuning.PANEL_VECTORS * host().vector_bytes // nest.stores[0].value.dtype.itemsize


def _panel_columns(right: Buffer) -> int:
    """Fewer for short vectors, whose tile would find its column in too few sets of the cache."""
    fitting = tuning.MOST_VECTORS_IN_PANEL * max(32, host().vector_bytes) // right.dtype.itemsize
    return min(tuning.PANEL_COLUMNS, fitting)


@once_per_cut
def block_range(cut: Cut) -> tuple[int, int]:
    """The shortest block that uses the products' operands often enough, and the best.

    Both are 0 if the blocks share no operand of a product.
    """
    shortest = best = 0
    for nest, position in cut.axes.items():
        if not nest.is_product:
            continue
        shape, result = cut.shape_of(nest), nest.stores[0].access
        for buffer, index in (*nest.loads, result):
            moving = loops_in(index)
            if position not in moving:
                others = math.prod(n for k, n in enumerate(shape) if k not in (*moving, position))
                few, many = _uses_needed(cut, buffer, result.buffer)
                shortest = max(shortest, math.ceil(few / others))
                best = max(best, math.ceil(many / others))
    return shortest, best


def shared_bytes(product: Nest, position: int) -> int:
    """Of the operands and the result that do not move with one of the loops."""
    accesses = *product.loads, product.stores[0].access
    shared = (loops for x in accesses if position not in (loops := loops_in(x.index)))
    size = product.stores[0].value.dtype.itemsize
    return size * sum(math.prod(product.shape[k] for k in loops) for loops in shared)


def shortest_block(cut: Cut) -> int:
    return block_range(cut)[0]


def _uses_needed(cut: Cut, shared: Buffer, result: Buffer) -> tuple[int, int]:
    if shared.nbytes <= tuning.SECOND_CACHE // 2:
        return tuning.PRODUCT_ROWS, tuning.PRODUCT_ROWS
    if cut.uses[result] == result.innermost:
        return _panel_columns(shared), _panel_columns(shared)
    is_far = cut.touched[shared] > tuning.SECOND_CACHE
    most = tuning.MOST_PRODUCT_ROWS if _is_packed(shared) else tuning.PRODUCT_ROWS
    return tuning.PRODUCT_ROWS << is_far, max(most, tuning.PRODUCT_ROWS << is_far)


def _is_packed(right: Buffer) -> bool:
    """Rows that lie far apart are slow to hop along. An argument's may also evict each other."""
    row = right.shape[right.innermost or 0] * right.dtype.itemsize
    is_large = right.nbytes > tuning.SECOND_CACHE * (0.5 if right.dense else 4)
    return is_large and not right.windows and row > tuning.LONGEST_NEAR_ROW


def panel(right: Buffer, rows: int, columns: int) -> Panel:
    """For a block of the result with so many rows and columns."""
    size, usual = right.dtype.itemsize, _panel_columns(right)
    is_copied = _is_packed(right) and rows >= tuning.PRODUCT_ROWS * (2 / 3 if right.dense else 4)
    width = usual if is_copied and columns > 1.5 * usual else columns
    depth = tuning.PANEL_BYTES // (size * min(width, max(rows, usual)))
    # A product that is made twice must add up its terms in one order.
    return Panel(width, max(depth, huge.DEEPEST_PRODUCT), is_copied)


def _widest_tile(registers: int) -> int:
    return tuning.PANEL_VECTORS if registers >= 24 else 2 if registers >= 12 else 1


def strip_width(operand: Buffer, is_vector: bool, depth: int, uses: float) -> int | None:
    """As wide as a register tile, or a cache line for the operand that is read number by number."""
    tile = _widest_tile(sum_registers()) * host().vector_bytes
    width = (tile if is_vector else CACHE_LINE) // operand.dtype.itemsize
    columns = operand.shape[operand.innermost or 0]
    is_wide = columns >= width * (2 if operand.nbytes <= tuning.SECOND_CACHE else 4)
    is_deep = depth * columns * operand.dtype.itemsize > tuning.FEWEST_STRIP_BYTES
    repays = uses >= tuning.STRIP_USES and operand.nbytes <= tuning.MOST_STRIP_BYTES
    return width if is_wide and is_deep and repays else None


def sum_registers() -> int:
    """Those that a register tile's sums may take. The rest hold operands."""
    return host().vector_registers * 3 // 4


def register_tile(width: int, height: int, depth: int, registers: int) -> tuple[int, int]:
    """The vectors and the rows of the block of sums that stays in registers."""
    widest = _widest_tile(registers)

    def step(vectors: int, rows: int) -> float:
        """Half cycles, bound by arithmetic, loads, the sums' latency or the second cache."""
        streams = vectors * depth * host().vector_bytes > tuning.FIRST_CACHE
        return max(vectors * rows, vectors + rows, 8, 4.5 * vectors * streams) + 1 + rows / 2

    def time(tile: tuple[int, int]) -> float:
        across, down = (_runs(n, size) for n, size in zip((width, height), tile))
        steps = sum(m * n * step(vectors, rows) for m, vectors in across for n, rows in down)
        return steps * (1.04 if down[1:] else 1)  # a remainder needs code of its own

    tiles = [
        (vectors, rows)
        for vectors in {min(width, widest), min(width, widest, 2)}
        for rows in range(1, max(1, min(12, registers // vectors, height)) + 1)
    ]
    return min(sorted(tiles, reverse=True), key=time)


def _runs(extent: int, size: int) -> list[tuple[int, int]]:
    """How many whole pieces there are and their size, and then the same of any remainder."""
    whole, rest = divmod(extent, size)
    return [(whole, size), *[(1, rest)] * bool(rest)]


def stretches(
    nest: Nest, strides: Strides, summed: dict[Axis, int]
) -> tuple[dict[Axis, int], tuple[Axis, int] | None]:
    """The summed loops that go outside a block's others, and one that is cut, with its length."""
    if not _outruns_second_cache(nest, strides, summed):
        return {}, None
    early, inside = dict(summed), 1
    while True:
        axis, extent = early.popitem()
        if inside * extent >= tuning.STRETCH:
            return early, (axis, math.ceil(extent / round(inside * extent / tuning.STRETCH)))
        inside *= extent


def _outruns_second_cache(nest: Nest, strides: Strides, summed: dict[Axis, int]) -> bool:
    """Whether each term needs a new line of both operands, as in the gradient of a weight.

    Long strips are fetched ahead in time, and a tile with more registers has more to do meanwhile.
    """
    terms = math.prod(nest.shape[len(axes_in(nest.stores[0])) :])
    if not nest.is_product or terms <= huge.DEEPEST_PRODUCT or host().vector_registers > 16:
        return False
    inner, size = list(summed)[-1], nest.stores[0].value.dtype.itemsize
    steps = {abs(x.terms.get(inner, 0)) * size for x in strides.loads}
    is_streamed = steps == {CACHE_LINE} and summed[inner] >= 2 * tuning.STRETCH
    is_long = math.prod(summed.values()) >= 3 * tuning.STRETCH
    return is_long and min(steps, default=0) >= CACHE_LINE and not is_streamed
