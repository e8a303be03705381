"""Lowering the kinds that need no loop of their own: sources, elementwise work and views."""

from itertools import accumulate, pairwise
from operator import mul

from funcarr import primitives as p
from funcarr.compiler.ir.buffers import Buffer, Place
from funcarr.compiler.ir.loops import Check
from funcarr.compiler.lowering.elements import Elements
from funcarr.compiler.lowering.step import Step
from funcarr.core.program import Literal
from funcarr.core.types import FLOAT32, INT64
from funcarr.primitives import kinds
from funcarr.primitives.checks import Failure
from funcarr.scalar.affine import Index, position_arithmetic
from funcarr.scalar.expr import Expr, walk
from funcarr.scalar.formats import is_half
from funcarr.scalar.routine import cost


def source(step: Step[kinds.Source], value: Literal | None = None, **params: object) -> Elements:
    if lower := step.primitive.lower:
        return step.computed(lambda index, guard: lower(index, **params), 0)
    if value is None:  # memory that is yet to be written
        return Elements.of(Buffer(step.type), step.block)
    if value.is_uniform:
        return Elements.uniform(step.type, step.home, value.value.flat[0])
    return Elements.of(Buffer.constant(value.value), step.home)


def placeholder(x: Elements) -> Expr:
    """Any element of `x`, to try a rule on."""
    return Buffer(x.type.with_shape(())).load(())


def elementwise(
    step: Step[kinds.Elementwise], *operands: Elements, **params: object
) -> Elements | None:
    lower = step.primitive.lower
    trial = lower(*map(placeholder, operands), **params) if lower else NotImplemented
    if not lower or trial is NotImplemented:
        return None
    price = sum(cost(node) for node in walk([trial]) if node.op != "load")
    op = step.primitive.on_positions if all(x.type.dtype == INT64 for x in operands) else None
    if op == "add" and any(x.is_index for x in operands):
        price = 0  # an offset, which indexing wants to see
    for x in operands:
        if x.type.size < step.type.size:
            x.for_repeated_reads()

    def element(index: Index, guard: Expr) -> Expr:
        values = [x.at(index, guard) if x.type.shape else x.at(()) for x in operands]
        known = position_arithmetic(op, *values) if op else None
        return lower(*values, **params) if known is None else known

    widens = step.primitive is p.convert and is_half(operands[0].type.dtype)
    is_widened = widens and step.type.dtype == FLOAT32 and step.block.target.has_tensor_cores
    result = step.computed(element, 0 if is_widened else price)
    result.is_widened, result.may_round = is_widened, step.primitive is p.coarse
    return result


def view(step: Step[kinds.View], x: Elements, **params: object) -> Elements:
    if step.type.size > x.type.size:
        x.for_repeated_reads(x.affordable if step.primitive is p.broadcast else 0)
    if step.type.size >= 16 * x.type.size:
        x = x.unit_strided()
    if step.primitive.may_merge_axes:
        x = _with_merged_axes(x, step)
        if x.type == step.type:
            return x
    return x.viewed(step.type, lambda index: step.primitive.lower(index, x.type.shape, **params))


def _with_merged_axes(x: Elements, step: Step[kinds.View]) -> Elements:
    """Merging axes would put divisions in the index, so it stores. Splitting is free."""
    ends = [set(accumulate(shape, mul, initial=1)) for shape in (x.type.shape, step.type.shape)]
    if ends[0] <= ends[1]:
        return x
    common = sorted(ends[0] & ends[1])
    type = x.type.with_shape(tuple(b // a for a, b in pairwise(common)))
    if x.buffer and x.buffer.place in (Place.ARGUMENT, Place.CONSTANT) and not x.buffer.is_donated:
        return Elements.of(x.buffer.alias(type), x.block)  # safe, as nothing writes to either
    # Inside a branch, which may never run, unless a loop would then copy it again and again.
    block = step.home if step.home.loops == x.block.loops else x.block
    merged = block.buffer(type)
    block.copy(x, merged, lambda index: step.primitive.lower(index, type.shape, shape=x.type.shape))
    return Elements.of(merged, block)


def check(
    step: Step[kinds.Check], x: Elements, ok: Elements, detail: Elements, failure: Failure
) -> Elements:
    block = step.block.certain.deepest([ok, detail])

    def checks(index: Index) -> list[Check]:
        passed = ok.at(index)
        is_certain = passed.op == "const" and passed.attr
        return [] if is_certain else [Check(~passed, detail.at(index), failure)]

    block.add_nest(block.unrolling(ok.type.shape), checks)
    return x
