"""Lowering the kinds that need no loop of their own: sources, elementwise work and views."""

from itertools import accumulate, pairwise
from operator import mul
from typing import Any

from funcarr import primitives as p
from funcarr.compiler.ir.buffers import Buffer, Place
from funcarr.compiler.ir.loops import Check
from funcarr.compiler.lowering.elements import Elements
from funcarr.compiler.lowering.step import Step
from funcarr.core.program import Literal
from funcarr.core.types import INT64
from funcarr.primitives.checks import Failure
from funcarr.scalar.affine import Index, position_arithmetic
from funcarr.scalar.expr import Expr, walk
from funcarr.scalar.routine import cost

_ON_POSITIONS = {x: x.name for x in (p.add, p.subtract, p.multiply, p.less, p.less_equal, p.equal)}


def source(step: Step, value: Literal | None = None, **params: Any) -> Elements:
    if step.primitive is p.uninitialized:
        return Elements.of(Buffer(step.type), step.block)
    if value is None:
        return step.computed(lambda index, guard: step.rule(index, **params), 0)
    if value.bits == value.bits[: value.type.dtype.itemsize] * value.type.size:
        return Elements.uniform(step.type, step.home, value.value.flat[0])
    return Elements.of(Buffer.constant(value.value), step.home)


def placeholder(x: Elements) -> Expr:
    """Any element of `x`, to try a rule on."""
    return Buffer(x.type.with_shape(())).load(())


def elementwise(step: Step, *operands: Elements, **params: Any) -> Any:
    trial = step.rule(*map(placeholder, operands), **params)
    if trial is NotImplemented:
        return trial
    price = sum(cost(node) for node in walk([trial]) if node.op != "load")
    if step.primitive is p.add and step.type.dtype == INT64 and any(x.is_index for x in operands):
        price = 0  # an offset, which indexing wants to see
    for x in operands:
        if x.type.size < step.type.size:
            x.for_repeated_reads()

    op = _ON_POSITIONS.get(step.primitive) if all(x.type.dtype == INT64 for x in operands) else None

    def element(index: Index, guard: Expr) -> Any:
        values = [x.at(index, guard) if x.type.shape else x.at(()) for x in operands]
        known = position_arithmetic(op, *values) if op else None
        return step.rule(*values, **params) if known is None else known

    return step.computed(element, price)


def view(step: Step, x: Elements, **params: Any) -> Elements:
    if step.type.size > x.type.size:
        x.for_repeated_reads()
    if step.type.size >= 16 * x.type.size:
        x = x.unit_strided()
    if step.primitive is p.reshape:
        x = _with_merged_axes(x, step)
        if x.type == step.type:
            return x
    return x.viewed(step.type, lambda index: step.rule(index, x.type.shape, **params))


def _with_merged_axes(x: Elements, step: Step) -> Elements:
    """Merging axes would put divisions in the index, so it stores. Splitting is free."""
    ends = [set(accumulate(shape, mul, initial=1)) for shape in (x.type.shape, step.type.shape)]
    if ends[0] <= ends[1]:
        return x
    common = sorted(ends[0] & ends[1])
    type = x.type.with_shape(tuple(b // a for a, b in pairwise(common)))
    if x.buffer and x.buffer.place in (Place.ARGUMENT, Place.CONSTANT) and not x.buffer.is_donated:
        return Elements.of(x.buffer.alias(type), x.block)  # safe, as nothing writes to either
    merged = x.block.buffer(type)
    x.block.copy(x, merged, lambda index: step.rule(index, type.shape, shape=x.type.shape))
    return Elements.of(merged, x.block)


def check(step: Step, x: Elements, ok: Elements, detail: Elements, failure: Failure) -> Elements:
    block = step.block.certain.deepest([ok, detail])

    def checks(index: Index) -> list[Check]:
        passed = ok.at(index)
        is_certain = passed.op == "const" and passed.attr
        return [] if is_certain else [Check(~passed, detail.at(index), failure)]

    block.add_nest(block.unrolling(ok.type.shape), checks)
    return x
