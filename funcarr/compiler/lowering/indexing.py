"""Lowering gathers and scatters. Every index is clamped, so no access is ever out of bounds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcarr.compiler import tuning
from funcarr.compiler.lowering.buckets import by_destination
from funcarr.compiler.lowering.elements import Block, Elements
from funcarr.compiler.lowering.step import AnyStep, Step
from funcarr.compiler.lowering.unrolling import as_loops
from funcarr.core.types import Shape
from funcarr.primitives import kinds
from funcarr.scalar import expr, formats
from funcarr.scalar.affine import Affine, Index, as_position
from funcarr.scalar.expr import TRUE, Expr
from funcarr.scalar.monoids import SUM

_NARROW = np.dtype("u4")


def _clamped(position: Expr, extent: int, guard: Expr) -> Affine:
    index = Affine.of(position)
    if index.within(0, extent) is TRUE:
        return index
    if guard is TRUE and len(index.data) == 1 and index.terms[index.data[0]] == 1:
        # Clamping only the start of a run of positions leaves them adjacent.
        run = index + Affine.of(index.data[0]) * -1
        low, high = run.bounds()
        if high - low < extent:
            return run + Affine.of(
                expr.smaller(expr.larger(index.data[0], -low), extent - 1 - high)
            )
    return Affine.of(expr.smaller(expr.larger(position, 0), extent - 1))


def _addressed(
    index: Index, guard: Expr, indices: Sequence[Elements], shape: Shape, batch: int
) -> Index:
    """The position in the operand that an element of the result, or of the updates, goes with."""
    point, window = index[: indices[0].type.ndim], index[indices[0].type.ndim :]
    chosen = [
        _clamped(i.at(point, guard), extent, guard) for i, extent in zip(indices, shape[batch:])
    ]
    return (*point[:batch], *chosen, *window)


def _prepared(
    step: AnyStep, indices: Sequence[Elements], extents: Shape, elements: int
) -> list[Elements]:
    for i in indices:
        if i.type.size < elements:
            i.for_repeated_reads()
    return [
        _narrowed(i, extent) if _is_steady(step, i) and 0 < extent < 1 << 31 else i
        for i, extent in zip(indices, extents)
    ]


def _is_steady(step: AnyStep, i: Elements) -> bool:
    """Whether these are many indices in memory, which a loop reads in every step."""
    is_outside = i.block.floor is step.home.floor and i.block.depth < step.home.depth
    return is_outside and bool(i.sources) and i.type.size >= tuning.FEWEST_NARROWED_INDICES


def _narrowed(i: Elements, extent: int) -> Elements:
    """The indices clamped once, ahead of the loop, and kept in half the memory."""
    if extent not in i.narrowed:
        clamped = lambda at, guard: expr.cast(_clamped(i.at(at), extent, TRUE).as_expr(), _NARROW)
        i.narrowed[extent] = Elements(i.type._replace(dtype=_NARROW), i.block, clamped).copied()
    narrow = Elements.of(i.narrowed[extent], i.block)
    widened = lambda at, guard: as_position(narrow.at(at, guard), extent)
    return Elements(i.type, i.block, widened, [narrow])


def gather(step: Step[kinds.Gather], x: Elements, *indices: Elements, batch: int) -> Elements:
    if not x.type.size:
        return Elements.uniform(step.type, step.home, 0)
    if step.type.size > x.type.size:
        x.for_repeated_reads()
    chosen = _prepared(step, indices, x.type.shape[batch:], step.type.size)

    def element(index: Index, guard: Expr) -> Expr:
        return x.at(_addressed(index, guard, chosen, x.type.shape, batch), guard)

    price = 0 if all(i.is_index for i in indices) else 4
    return Elements(step.type, step.home, element, [x, *chosen], price)


def scatter(
    step: Step[kinds.Scatter], x: Elements, updates: Elements, *indices: Elements, batch: int
) -> Any:
    monoid, block, points = step.primitive.monoid, step.home, indices[0].type.shape
    if not updates.type.size:
        return x
    if x.type.dtype.kind == "c" and monoid not in (None, SUM):
        return None
    # A wider copy pays off only where many updates must be landing on each element.
    count = math.prod(points[batch:]) if updates.type.size >= 4 * x.type.size else 1
    wide = x.type._replace(dtype=monoid.accumulator(x.type.dtype, count)) if monoid else x.type
    chosen = _prepared(step, indices, x.type.shape[batch:], updates.type.size)
    # In a large array each point misses the cache, so its window should lie in one line.
    order = tuple(range(x.type.ndim)) if x.type.nbytes > block.target.cache_bytes // 2 else None
    if wide == x.type:
        result = step.overwritable(x, block, order)
    else:
        result = x.converted(wide).copied(block, order)
    domain = block.unrolling(updates.type.shape)
    if monoid is None and domain.loops:  # the last write stays, so the points keep their order
        domain = as_loops(domain.shape, tuple(k for k in domain.unrolled if k >= len(points)))

    def stores(index: Index) -> Any:
        value = formats.convert(updates.at(index), wide.dtype)
        return result.stores(_addressed(index, TRUE, chosen, x.type.shape, batch), value, monoid)

    if not batch and _is_worth_dividing(block, x, updates, points):
        row = lambda point: _clamped(chosen[0].at(point), x.type.shape[0], TRUE)
        window = as_loops(updates.type.shape[len(points) :])
        block.statements += by_destination(
            block.target.scatter_buckets, points, window, row, stores
        )
    else:
        block.add_nest(domain, stores)
    return Elements.of(result, block).converted(step.type)


def _is_worth_dividing(block: Block, x: Elements, updates: Elements, points: Shape) -> bool:
    """Into a small array, tiles do better: each chunk adds to a copy of its own."""
    buckets, count = block.target.scatter_buckets, math.prod(points)
    work, sorting = updates.type.size + count * tuning.POINT_WORK, 2 * count * tuning.POINT_WORK
    return (
        x.type.nbytes > block.target.cache_bytes
        and min(x.type.shape[0], count) >= tuning.SORTED_RUNS * buckets
        and work >= tuning.SMALLEST_SHARED_SCATTER
        and 1.25 * (work + sorting) < work * buckets
    )
