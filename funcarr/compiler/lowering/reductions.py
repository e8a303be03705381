"""Lowering sums and other reductions, and cumulative operations."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.compiler.ir.buffers import Buffer
from funcarr.compiler.ir.loops import Loop, Nest
from funcarr.compiler.lowering.elements import Elements
from funcarr.compiler.lowering.step import AnyStep, Step
from funcarr.compiler.lowering.unrolling import Domain
from funcarr.core.types import ArrayType, Axes, DType, is_inexact, spliced
from funcarr.primitives import kinds
from funcarr.scalar import formats
from funcarr.scalar.affine import Affine, Counter, Index
from funcarr.scalar.expr import Expr
from funcarr.scalar.monoids import SUM, Monoid


def reduce(step: Step[kinds.Reduce], x: Elements, axes: Axes) -> Any:
    monoid, count = step.primitive.monoid, math.prod(x.type.shape[axis] for axis in axes)
    if x.type.dtype.kind == "c" and monoid is not SUM:
        return None
    kept, domain = p.other_axes(x.type.ndim, axes), step.home.unrolling(x.type.shape)
    return reduced(step, x, monoid, domain, kept, monoid.accumulator(x.type.dtype, count))


def reduced(
    step: AnyStep, x: Elements, monoid: Monoid, domain: Domain, kept: Axes, wide: DType
) -> Elements:
    """Combine `x` over all axes but `kept`, which are in the order of the result's."""
    block, shape = step.home, x.type.shape
    if not x.type.size:
        return Elements.uniform(step.type, block, monoid.identity(step.type.dtype))
    axes = p.other_axes(len(shape), kept)

    def combined(indices: Sequence[Index], *guard: Expr) -> Expr:
        return functools.reduce(
            monoid.combine, [formats.convert(x.at(i, *guard), wide) for i in indices]
        )

    if set(axes).issubset(domain.unrolled):

        def element(index: Index, guard: Expr) -> Expr:
            given = dict(zip(kept, index))
            choices = [
                [given[k]] if k in given else map(Affine, range(n)) for k, n in enumerate(shape)
            ]
            return formats.convert(
                combined(list(itertools.product(*choices)), guard), step.type.dtype
            )

        count = x.type.size // step.type.size
        return Elements(step.type, block, element, [x], (count - 1) * (x.cost + 1))

    order = tuple(kept.index(axis) for axis in domain.memory_order if axis in kept)
    result, groups = Buffer(ArrayType(step.type.shape, wide), order), defaultdict(list)
    for index in domain.indices():
        groups[tuple(index[axis] for axis in kept)].append(index)
    stores = [
        s for at, group in groups.items() for s in result.stores(at, combined(group), monoid, True)
    ]
    block.statements.append(Nest(domain.extents, list(stores)))
    return Elements.of(result, block).converted(step.type)


def cumulative(
    step: Step[kinds.Cumulative], *operands: Elements, axis: int, reverse: bool
) -> Elements:
    monoid, advance = step.primitive.monoid, step.primitive.lower
    block, shape = step.home, step.type.shape
    counter, result = Counter(shape[axis]), Buffer(step.type)
    position = Affine.of(counter) * -1 + (shape[axis] - 1) if reverse else Affine.of(counter)
    type = ArrayType(spliced(shape, axis), monoid.accumulator(step.type.dtype, shape[axis]))
    before, body = block.branch(), block.branch()
    # Adding -0.0 changes no number, where 0.0 would change the sign of a first -0.0.
    is_signed = monoid is SUM and is_inexact(type.dtype)
    start = -np.zeros((), type.dtype) if is_signed else monoid.identity(type.dtype)
    last = Elements.uniform(type, block, start).copied(before)
    for x in operands:
        x.for_repeated_reads(2)  # the loop is sequential, so vectorised work is better done first

    def stores(index: Index) -> Any:
        whole = (*index[:axis], position, *index[axis:])
        value = advance(
            last.load(index), *(formats.convert(x.at(whole), type.dtype) for x in operands)
        )
        rounded = formats.convert(value, step.type.dtype)
        return result.stores(whole, rounded) + last.stores(index, value)

    body.add_nest(block.unrolling(type.shape), stores)
    block.statements.append(Loop(counter, before.statements, body.statements, []))
    return Elements.of(result, block)
