"""Finding the products that cuBLAS does best: large ones, of plain matrices."""

import itertools
import math
from typing import NamedTuple

from funcarr.backends.cuda import tuning
from funcarr.backends.cuda.counting import Loops
from funcarr.backends.cuda.products import Product
from funcarr.compiler.ir.buffers import Access, Buffer
from funcarr.compiler.ir.loops import Nest
from funcarr.scalar.affine import Affine, Axis, combine
from funcarr.scalar.expr import Expr, walk
from funcarr.scalar.formats import is_half

_LARGEST_EXTENT = 2**31 - 1
_MOST_CALLS = 256


class Matrices(NamedTuple):
    """Stacks of matrices in a buffer. Each start may depend on the counters of the host's loops."""

    buffer: Buffer
    starts: list[Affine]
    by_columns: bool
    pitch: int
    stride: int


class Gemm(NamedTuple):
    """`result = left @ right`, or `+=`. The sizes are the batch's, then m, n and k."""

    left: Matrices
    right: Matrices
    result: Matrices
    sizes: tuple[int, ...]
    is_fresh: bool
    is_coarse: bool


def as_gemm(nest: Nest, product: Product) -> Gemm | None:
    (store,), (_, _, batch, rows, columns, summed) = nest.stores, product
    left, right = (_loaded(x, nest.is_coarse) for x in (product.left, product.right))
    if not (left and right) or any(len(loops) != 1 for loops in (rows, columns, summed)):
        return None
    dtype, calls = left.buffer.dtype, math.prod(list(batch.values())[:-1])
    sizes = product.sizes[0] // calls, *product.sizes[1:]
    least = tuning.LIBRARY_PRODUCT[2 if nest.is_coarse else store.value.dtype.itemsize]
    is_taken = store.value.dtype.kind == "f" and right.buffer.dtype == dtype
    if (
        not is_taken
        or store.access.buffer.is_partial
        or math.prod(sizes) < least
        or max(sizes) > _LARGEST_EXTENT
    ):
        return None
    a, b = _matrices(left, batch, rows, summed), _matrices(right, batch, summed, columns)
    c = _matrices(store.access, batch, rows, columns)
    if not (a and b and c) or c.by_columns or calls > _MOST_CALLS:
        return None
    return Gemm(a, b, c, sizes, store.fresh, nest.is_coarse)


def _loaded(factor: Expr, is_coarse: bool) -> Access | None:
    """The element that a factor is, or that it only widens from 16 bits."""
    loads = [node for node in walk([factor]) if node.op == "load"]
    if len(loads) != 1 or (load := loads[0]).args:
        return None
    return load.attr if load is factor or (is_coarse and is_half(load.dtype)) else None


def _matrices(access: Access, batch: Loops, rows: Loops, columns: Loops) -> Matrices | None:
    """cuBLAS goes along one loop of the batch, and is called for each index of the others."""
    flat = combine(access.index, access.buffer.strides)
    *outer, stride = [flat.terms.get(axis, 0) for axis in batch] or [0]
    ((row, m),), ((column, n),) = rows.items(), columns.items()
    down, across = flat.terms.get(row, 0), flat.terms.get(column, 0)
    unit, pitch, least = (across, down, n) if across == 1 else (down, across, m)
    if unit != 1 or not least <= pitch <= _LARGEST_EXTENT or stride < 0:
        return None
    start = Affine(flat.offset, {a: k for a, k in flat.terms.items() if not isinstance(a, Axis)})
    places = itertools.product(*(range(n) for n, _ in zip(batch.values(), outer)))
    starts = [start + sum(k * step for k, step in zip(place, outer)) for place in places]
    return Matrices(access.buffer, starts, across != 1, pitch, stride)
