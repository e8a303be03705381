"""Lowering contractions: matrix products as nests of their own, and the rest as sums that fuse."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from funcarr import primitives as p
from funcarr.compiler import tuning
from funcarr.compiler.ir.buffers import Buffer, Store
from funcarr.compiler.ir.loops import Nest
from funcarr.compiler.lowering.elements import Block, Elements
from funcarr.compiler.lowering.reductions import reduced
from funcarr.compiler.lowering.step import AnyStep
from funcarr.compiler.lowering.unrolling import as_loops, product_sizes
from funcarr.core.types import ArrayType, Axes, DType
from funcarr.scalar import formats
from funcarr.scalar.affine import Index
from funcarr.scalar.expr import Expr
from funcarr.scalar.monoids import SUM


class _Factor(NamedTuple):
    """An operand, with the label of each axis."""

    elements: Elements
    labels: Axes

    def size(self, labels: Sequence[int]) -> int:
        return math.prod(n for n, k in zip(self.elements.type.shape, self.labels) if k in labels)

    def own_labels(self, other: "_Factor") -> list[int]:
        return [k for k in self.labels if k not in other.labels]

    @property
    def summed(self) -> list[int]:
        return [k for k in self.labels if k < 0]


def contract(step: AnyStep, *operands: Elements, left: Axes, right: Axes) -> Elements:
    x, y = map(_Factor, operands, (left, right))
    *sides, depth = product_sizes(operands[0].type.shape, operands[1].type.shape, left, right)
    dtype = step.type.dtype
    if dtype.kind in "fiu" and dtype.itemsize > 2 and min(*sides, depth) > tuning.SHORT_AXIS:
        return _matrix_product(step, x, y)
    # Looping in the order of the larger operand lets this fuse with whatever makes it.
    x, y = (x, y) if x.elements.type.size >= y.elements.type.size else (y, x)
    is_short = depth <= tuning.SHORT_AXIS
    labels = [*range(step.type.ndim), *x.summed] if is_short else [*x.labels, *y.own_labels(x)]
    if not is_short and max(sides) >= 16:
        y = y._replace(elements=y.elements.for_repeated_reads().unit_strided())
    terms = _terms(step.home, x, y, labels, SUM.accumulator(dtype, 1))
    shape, kept = terms.type.shape, tuple(labels.index(k) for k in range(step.type.ndim))
    domain = (
        as_loops(shape, p.other_axes(len(shape), kept))
        if is_short
        else step.home.unrolling.structured(shape)
    )
    wide = SUM.accumulator(dtype, depth // 16)  # each lane has a sum of its own
    return reduced(step, terms, SUM, domain, kept, wide)


def _terms(block: Block, x: _Factor, y: _Factor, labels: list[int], dtype: DType) -> Elements:
    """The products to be summed, with an axis for each label."""
    extents = p.label_extents(x.elements.type.shape, y.elements.type.shape, x.labels, y.labels)
    type = ArrayType(tuple(extents[k] for k in labels), dtype)
    for operand, _ in (x, y):
        if operand.type.size < type.size:
            operand.for_repeated_reads()

    def element(index: Index, guard: Expr) -> Expr:
        values = (v.at(tuple(index[labels.index(k)] for k in own), guard) for v, own in (x, y))
        return formats.multiply(*(formats.convert(value, dtype) for value in values))

    return Elements(type, block, element, [x.elements, y.elements], 1)


def _matrix_product(step: AnyStep, x: _Factor, y: _Factor) -> Elements:
    """Vectors run along the result's rows, and so along those of `y`."""
    along = _vector_label(step, x, y)
    x, y = (y, x) if along in x.labels else (x, y)
    block, order = step.home, (*p.other_axes(step.type.ndim, [along]), along)
    result = Buffer(step.type, order)
    x.elements.for_repeated_reads()
    if block.target.packs_factors:
        x, y = _for_vectors(block, x, y, along)
    labels = [*result.order, *x.summed]
    terms = _terms(block, x, y, labels, result.dtype)
    domain = as_loops(terms.type.shape)
    (index,) = domain.indices()
    target = tuple(index[labels.index(k)] for k in range(result.type.ndim))
    stores = result.stores(target, terms.at(index), SUM, fresh=True)
    a, b = x.elements, y.elements
    is_coarse = a.may_round or b.may_round or (a.is_widened and b.is_widened)
    block.statements.append(Nest(domain.extents, list(stores), True, is_coarse))
    return Elements.of(result, block)


def _for_vectors(block: Block, x: _Factor, y: _Factor, along: int) -> tuple[_Factor, _Factor]:
    """The factors, each copied if a processor's cache would take badly to its layout."""
    itemsize = y.elements.type.dtype.itemsize
    is_wide = y.size([along]) * itemsize >= tuning.ALIASING_BYTES // 2
    is_large = (
        is_wide and y.size(y.summed + y.own_labels(x)) * itemsize > block.target.cache_bytes // 2
    )
    # Outside a loop, padding the rows of a large operand costs next to nothing.
    if y.elements.cost or not _runs_along(y, along) or (is_large and y.elements.block is not block):
        y = _packed(y, sorted(y.labels, key=lambda k: (k == along, k < 0)))
    return _packed(x, x.labels) if _aliases_in_cache(x) else x, y


def _vector_label(step: AnyStep, x: _Factor, y: _Factor) -> int:
    """The result's last long axis, unless another fills vectors better or spares a large copy."""
    shape, lanes = step.type.shape, tuning.CACHE_LINE // step.type.dtype.itemsize
    usual = max(x.own_labels(y) + y.own_labels(x), key=lambda k: (min(shape[k], 8), k))
    terms = step.type.size * x.size(x.summed)

    def cost(label: int) -> float:
        factor, vectors = x if label in x.labels else y, math.ceil(shape[label] / lanes)
        # With one vector to a row, each product needs a load of its own.
        arithmetic = terms * vectors * lanes / shape[label] * (1.3 if vectors == 1 else 1)
        is_free = factor.elements.block is not step.home or _runs_along(factor, label)
        copied = (0 if is_free else factor.elements.type.size) + (label != usual) * step.type.size
        return (arithmetic + tuning.TRANSPOSING_TERMS * copied) * (1 if label == usual else 1.1)

    if terms < tuning.SMALLEST_TURNED_PRODUCT or not step.home.target.packs_factors:
        return usual
    return min(
        [usual, *(k for k in x.own_labels(y) + y.own_labels(x) if shape[k] >= lanes)], key=cost
    )


def _packed(factor: _Factor, labels: Sequence[int]) -> _Factor:
    """A copy with its axes in this order."""
    x, order = factor.elements, tuple(map(factor.labels.index, labels))
    if order not in x.packed:
        x.packed[order] = packed = Buffer(x.type, order)

        def stores(index: Index) -> list[Store]:
            unpermuted = tuple(index[order.index(axis)] for axis in range(len(order)))
            return packed.stores(unpermuted, x.at(unpermuted))

        x.block.add_nest(as_loops(tuple(x.type.shape[axis] for axis in order)), stores)
    return _Factor(Elements.of(x.packed[order], x.block), factor.labels)


def _runs_along(factor: _Factor, label: int) -> bool:
    """Whether neighbours along the axis are neighbours in memory, or all the same."""
    (index,) = as_loops(factor.elements.type.shape).indices()
    element = factor.elements.at(index)
    variable = next(iter(index[factor.labels.index(label)].terms), None)
    if element.op != "load":
        return element.op == "const"
    buffer, entries = element.attr
    steps = {k: entry.terms[variable] for k, entry in enumerate(entries) if variable in entry.terms}
    return variable is not None and not element.args and steps in ({}, {buffer.innermost: 1})


def _aliases_in_cache(factor: _Factor) -> bool:
    """Whether the sum strides through an argument whose rows evict each other."""
    x, is_along_sum = factor.elements, any(_runs_along(factor, k) for k in factor.summed)
    if x.type.nbytes <= x.block.target.cache_bytes // 2 or is_along_sum:
        return False
    return any(
        b.dense and b.shape and b.shape[-1] * b.dtype.itemsize % tuning.ALIASING_BYTES == 0
        for b in x.sources
    )
