"""Lowering sums and other reductions, cumulative operations, and products."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from funcarr import primitives as p
from funcarr.compiler.elements import Block, Elements
from funcarr.compiler.loops import Buffer, Loop, Nest
from funcarr.compiler.step import Step
from funcarr.compiler.unrolling import SHORT_AXIS, Domain, as_loops
from funcarr.core.types import ArrayType, Axes, DType, Shape
from funcarr.scalar import formats
from funcarr.scalar.affine import Affine, Counter, Index
from funcarr.scalar.expr import Expr
from funcarr.scalar.monoids import SUM, Monoid

_LARGEST_UNPACKED_BYTES = 1 << 18
_ALIASING_BYTES = 2048  # rows this far apart fall into the same few sets of the cache


def reduce(step: Step, x: Elements, axes: Axes) -> Any:
    monoid, count = step.rule(), math.prod(x.type.shape[axis] for axis in axes)
    if x.type.dtype.kind == "c" and monoid is not SUM:
        return NotImplemented
    kept, domain = p.other_axes(x.type.ndim, axes), step.home.unrolling(x.type.shape)
    return _reduced(step, x, monoid, domain, kept, monoid.accumulator(x.type.dtype, count))


def _reduced(
    step: Step, x: Elements, monoid: Monoid, domain: Domain, kept: Axes, wide: DType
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


def cumulative(step: Step, *operands: Elements, axis: int, reverse: bool) -> Elements:
    (monoid, advance), block, shape = step.rule(), step.home, step.type.shape
    counter, result = Counter(shape[axis]), Buffer(step.type)
    position = Affine.of(counter) * -1 + (shape[axis] - 1) if reverse else Affine.of(counter)
    type = ArrayType(
        shape[:axis] + shape[axis + 1 :], monoid.accumulator(step.type.dtype, shape[axis])
    )
    before, body = block.branch(), block.branch()
    last = Elements.uniform(type, block, monoid.identity(type.dtype)).copied(before)
    for x in operands:
        x.for_repeated_reads(2)  # the loop is sequential, so vectorised work is better done first

    def stores(index: Index) -> Any:
        whole = (*index[:axis], position, *index[axis:])
        value = advance(
            last.load(index), *(formats.convert(x.at(whole), type.dtype) for x in operands)
        )
        return result.stores(whole, formats.convert(value, step.type.dtype)) + last.stores(
            index, value
        )

    body.add_nest(block.unrolling(type.shape), stores)
    block.statements.append(Loop(counter, before.statements, body.statements, []))
    return Elements.of(result, block)


def contract(step: Step, x: Elements, y: Elements, left: Axes, right: Axes) -> Elements:
    extents = p.label_extents(x.type.shape, y.type.shape, left, right)
    size = lambda labels: math.prod(extents[k] for k in labels)
    summed = [k for k in left if k < 0]
    rows, columns = [k for k in left if k not in right], [k for k in right if k not in left]
    is_native = step.type.dtype.kind in "fiu" and step.type.dtype.itemsize > 2
    if is_native and min(size(rows), size(columns), size(summed)) > SHORT_AXIS:
        return _matrix_product(step, x, y, left, right, extents)
    # Looping in the order of the larger operand lets this fuse with whatever makes it.
    first, second = (left, right) if x.type.size >= y.type.size else (right, left)
    labels = [*first, *(k for k in second if k not in first)]
    if size(summed) <= SHORT_AXIS:
        labels = [*range(step.type.ndim), *summed]
    shape = tuple(extents[k] for k in labels)
    wide = SUM.accumulator(step.type.dtype, size(summed) // 16)  # each lane sums its own share
    terms = _terms(step.home, x, y, left, right, labels, shape, SUM.accumulator(step.type.dtype, 1))
    kept = tuple(labels.index(k) for k in range(step.type.ndim))
    domain = step.home.unrolling.structured(shape)
    if size(summed) <= SHORT_AXIS:
        domain = as_loops(shape, p.other_axes(len(shape), kept))
    return _reduced(step, terms, SUM, domain, kept, wide)


def _terms(
    block: Block,
    x: Elements,
    y: Elements,
    left: Axes,
    right: Axes,
    labels: list[int],
    shape: Shape,
    dtype: DType,
) -> Elements:
    """The products to be summed, with an axis for each label."""
    for operand in (x, y):
        if operand.type.size < math.prod(shape):
            operand.for_repeated_reads()

    def element(index: Index, guard: Expr) -> Expr:
        factors = (
            v.at(tuple(index[labels.index(k)] for k in own), guard)
            for v, own in ((x, left), (y, right))
        )
        return formats.multiply(*(formats.convert(factor, dtype) for factor in factors))

    return Elements(ArrayType(shape, dtype), block, element, [x, y], 1)


def _matrix_product(
    step: Step, x: Elements, y: Elements, left: Axes, right: Axes, extents: dict[int, int]
) -> Elements:
    """A nest whose vectors run along the result's rows, and so along one operand's."""
    private = sorted(set(left) ^ set(right))
    along = max(private, key=lambda k: (min(extents[k], 8), k))
    if along in left:
        x, y, left, right = y, x, right, left
    reuse = math.prod(extents[k] for k in left if k not in right)
    x.for_repeated_reads()
    if (
        y.cost
        or not _runs_along(y, right.index(along))
        or (reuse >= 32 and _matrix_bytes(y, right, left) > _LARGEST_UNPACKED_BYTES)
    ):
        y = _packed(y, sorted(range(len(right)), key=lambda k: (right[k] == along, right[k] < 0)))
    if _aliases_in_cache(x, left):
        x = _packed(x, range(len(left)))
    kept = [k for k in range(step.type.ndim) if k != along] + [along]
    labels = kept + [k for k in left if k < 0]
    shape = tuple(extents[k] for k in labels)
    terms, domain = (
        _terms(step.home, x, y, left, right, labels, shape, step.type.dtype),
        as_loops(shape),
    )
    (index,), result = domain.indices(), Buffer(step.type, tuple(kept))
    target = tuple(index[labels.index(k)] for k in range(step.type.ndim))
    stores = result.stores(target, terms.at(index), SUM, fresh=True)
    step.home.statements.append(Nest(domain.extents, list(stores), is_product=True))
    return Elements.of(result, step.home)


def _matrix_bytes(x: Elements, labels: Axes, others: Axes) -> int:
    """The size of one matrix of a batched operand."""
    own = [n for n, k in zip(x.type.shape, labels) if k < 0 or k not in others]
    return math.prod(own) * x.type.dtype.itemsize


def _packed(x: Elements, order: Sequence[int]) -> Elements:
    packed = Buffer(x.type, tuple(order))
    domain = as_loops(tuple(x.type.shape[axis] for axis in order))
    unpermuted = lambda index: tuple(index[order.index(axis)] for axis in range(len(order)))
    x.block.add_nest(
        domain, lambda index: packed.stores(unpermuted(index), x.at(unpermuted(index)))
    )
    return Elements.of(packed, x.block)


def _runs_along(x: Elements, axis: int) -> bool:
    """Whether neighbours along the axis are neighbours in memory, or all the same."""
    (index,) = as_loops(x.type.shape).indices()
    element, (variable,) = x.at(index), index[axis].terms
    if element.op != "load":
        return element.op == "const"
    buffer, entries = element.attr
    steps = {k: entry.terms[variable] for k, entry in enumerate(entries) if variable in entry.terms}
    return not element.args and steps in ({}, {buffer.innermost: 1})


def _aliases_in_cache(x: Elements, labels: Axes) -> bool:
    """Whether the sum strides through an argument whose rows evict each other."""
    if x.type.nbytes <= _LARGEST_UNPACKED_BYTES or len(x.sources) != 1:
        return False
    (buffer,) = x.sources
    strided = not any(
        k < 0 and n > 1 and _runs_along(x, axis)
        for axis, (k, n) in enumerate(zip(labels, x.type.shape))
    )
    return (
        strided and buffer.dense and buffer.shape[-1] * buffer.dtype.itemsize % _ALIASING_BYTES == 0
    )
