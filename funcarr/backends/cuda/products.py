"""A product's nest as a stack of matrix products, and how blocks best share those out."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from funcarr.backends.cuda import tuning
from funcarr.backends.cuda.counting import VECTOR_BYTES, Loops
from funcarr.backends.llvm.positions import loops_of
from funcarr.backends.llvm.strides import Strides, axes_in, power_below, power_of_two
from funcarr.compiler.ir.loops import Nest
from funcarr.scalar.expr import Expr


class Product(NamedTuple):
    """The two factors of each term, which may be any expressions, and the four kinds of loop."""

    left: Expr
    right: Expr
    batch: Loops
    rows: Loops
    columns: Loops
    summed: Loops

    @property
    def sizes(self) -> tuple[int, ...]:
        kinds = self.batch, self.rows, self.columns, self.summed
        return tuple(math.prod(loops.values()) for loops in kinds)


def as_product(nest: Nest) -> Product | None:
    """None unless each factor is used often enough to be worth sharing."""
    if not nest.is_product or (store := nest.stores[0]).value.op != "mul":
        return None
    strides, kept = Strides(nest), axes_in(store)
    extents, (left, right) = loops_of(nest)[0], store.value.args
    if max(kept, key=lambda axis: axis.position, default=None) not in strides.axes_of(right):
        left, right = right, left
    on_left, on_right = (strides.axes_of(x) & kept for x in (left, right))
    kinds = on_left & on_right, on_left - on_right, kept - on_left, extents.keys() - kept
    loops = (strides.in_memory_order({axis: extents[axis] for axis in axes}) for axes in kinds)
    product = Product(left, right, *map(strides.merged, loops))
    is_wide = min(product.sizes[1:3]) >= tuning.NARROWEST_SHARED_PRODUCT
    return product if is_wide and product.summed else None


class Blocking(NamedTuple):
    """The part of the result that a block makes, and the part of that which each thread holds.

    Attributes:
        depth: The terms that one step brings into shared memory.
        splits: How many blocks share each sum.
    """

    rows: int
    columns: int
    own_rows: int
    own_columns: int
    depth: int
    splits: int

    def counts(self, product: Product) -> tuple[int, int, int, int]:
        """The blocks along the batch, the rows and the columns, and each block's steps."""
        batch, m, n, k = product.sizes
        steps = math.ceil(k / self.depth / self.splits)
        return batch, math.ceil(m / self.rows), math.ceil(n / self.columns), steps

    def blocks(self, product: Product) -> int:
        return math.prod(self.counts(product)[:3]) * self.splits


def best_blocking(product: Product, splits: Sequence[int]) -> Blocking:
    itemsize, k = product.left.dtype.itemsize, product.sizes[3]
    options = []
    for (rows, columns), across in itertools.product(tuning.OWN_PARTS, (4, 8, 16, 32, 64)):
        m, n = rows * tuning.THREADS // across, columns * across
        deepest = tuning.PANEL_BYTES // ((m + n) * itemsize)
        if min(m, n, deepest) >= 16 and rows * columns * itemsize <= tuning.OWN_BYTES:
            depth = min(power_below(deepest), max(16, power_of_two(k)))
            options += [Blocking(m, n, rows, columns, depth, count) for count in splits]
    return min(options, key=functools.partial(_cycles, product))


def _cycles(product: Product, blocking: Blocking) -> float:
    """A multiprocessor issues four warps' instructions a cycle, and reads 128 shared bytes."""
    itemsize, (m, n, rows, columns, depth, splits) = product.left.dtype.itemsize, blocking
    warps, steps = tuning.THREADS // 32, blocking.counts(product)[3]
    reads = sum(math.ceil(own * itemsize / VECTOR_BYTES) for own in (rows, columns))
    issued = depth * (rows * columns * itemsize / 4 + reads + 6 * (m + n) / tuning.THREADS)
    shared = depth * (max(2, (rows + columns) * itemsize / 8) + 2 * (m + n) / tuning.THREADS)
    step = warps * max(issued / 4, shared)
    turns = math.ceil(blocking.blocks(product) / tuning.MULTIPROCESSORS)
    waiting = math.ceil(turns / 2) * (steps + 2) * tuning.FETCH_CYCLES
    busy = turns * (steps * step + m * n * itemsize / 32)
    parts = splits * math.prod(product.sizes[:3]) * itemsize
    adding = (splits > 1) * (tuning.LAUNCH_CYCLES + parts / 1500)
    return max(busy, waiting) + min(busy, waiting) / 3 + adding
