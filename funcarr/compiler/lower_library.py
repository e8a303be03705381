"""Lowering library operations: inline if they are small, else a call to Fortran or to Python."""

from collections.abc import Sequence
from typing import Any

from funcarr.compiler.elements import Elements
from funcarr.compiler.loops import Access, Buffer, Call, Evaluation, Loop, Statement
from funcarr.compiler.step import Step
from funcarr.compiler.unrolling import as_loops
from funcarr.core.types import ArrayType, Axes
from funcarr.primitives.library import Fortran, Inline, Operand, Result
from funcarr.scalar.affine import ZERO, Affine, Counter, Index

_LARGEST_FORTRAN_SIZE = 2**31 - 1


def library(step: Step, *operands: Elements, **params: Any) -> Any:
    if not all(t.size for t in [*step.types, *(x.type for x in operands)]):
        return NotImplemented
    plan = step.rule(*(x.type for x in operands), **params)
    if isinstance(plan, Inline):
        return _inline(step, plan)
    is_callable = (
        isinstance(plan, Fortran)
        and step.block.target.calls_fortran
        and all(x.type.size <= _LARGEST_FORTRAN_SIZE for x in operands)
    )
    return _fortran(step, plan) if is_callable else NotImplemented


def _inline(step: Step, plan: Inline) -> list[Elements]:
    block, count = step.home, plan.batch_ndim
    results = [Buffer(t, (*range(count, t.ndim), *range(count))) for t in step.types]

    def nested(x: Elements, index: Index) -> Any:
        if len(index) == x.type.ndim:
            return x.at(index)
        return [nested(x, (*index, Affine(k))) for k in range(x.type.shape[len(index)])]

    def stores(result: Buffer, index: Index, value: Any) -> list[Any]:
        if not isinstance(value, list):
            return result.stores(index, value)
        return [
            s for k, entry in enumerate(value) for s in stores(result, (*index, Affine(k)), entry)
        ]

    def body(index: Index) -> list[Any]:
        values = plan.function(*(nested(x, index) for x in step.operands))
        return [s for result, value in zip(results, values) for s in stores(result, index, value)]

    block.add_nest(as_loops(step.type.shape[:count]), body)
    return [Elements.of(result, block) for result in results]


def _dense(x: Elements, order: Axes) -> Buffer:
    """A buffer that holds `x` with no padding and its axes in this order."""
    significant = lambda axes: [
        axis for axis in axes if axis < x.type.ndim and x.type.shape[axis] > 1
    ]
    if x.buffer and significant(x.buffer.order) == significant(order):
        x.buffer.dense = True
        return x.buffer
    return x.copied(order=order, dense=True)


def _dense_result(type: ArrayType, order: Axes) -> Buffer:
    buffer = Buffer(type, order)
    buffer.dense = True
    return buffer


def _fortran(step: Step, plan: Fortran) -> list[Elements]:
    block, count = step.home, plan.batch_ndim
    counters = [Counter(n) for n in step.type.shape[:count]]

    def order(type: ArrayType) -> Axes:
        own = range(count, type.ndim)
        return (*range(count), *(reversed(own) if plan.by_columns else own))

    def matrix(buffer: Buffer) -> Access:
        return Access(buffer, (*map(Affine.of, counters), *[ZERO] * (len(buffer.shape) - count)))

    results, scratch = [_dense_result(t, order(t)) for t in step.types], []

    def argument(x: Any) -> Any:
        if isinstance(x, Operand):
            operand = step.operands[x.position]
            return matrix(_dense(operand, order(operand.type)))
        if isinstance(x, Result):
            if x.starts_as is not None:
                block.copy(step.operands[x.starts_as], results[x.position])
            return matrix(results[x.position])
        if isinstance(x, ArrayType):
            scratch.append(_dense_result(x, tuple(range(x.ndim))))
            return _start(scratch[-1])
        return x

    arguments = list(map(argument, plan.arguments))
    statement: Statement = Call(plan.routine, arguments, results + scratch, plan.work // 8)
    for counter in reversed(counters):
        statement = Loop(counter, [], [statement], [])
    block.statements.append(statement)
    return [Elements.of(result, block) for result in results]


def _start(buffer: Buffer) -> Access:
    return Access(buffer, (ZERO,) * len(buffer.shape))


def callback(step: Step) -> Sequence[Elements]:
    """Have compiled code call the primitive's evaluation."""
    is_pinned = step.primitive.has_effect
    block = step.block if is_pinned else step.block.certain.deepest(step.operands)
    operands = [_dense(x, tuple(range(x.type.ndim))) for x in step.operands]
    results = [_dense_result(t, tuple(range(t.ndim))) for t in step.types]
    work = 20_000 + 8 * sum(buffer.type.size for buffer in operands + results)
    block.statements.append(
        Call(
            Evaluation(step.primitive, step.params),
            list(map(_start, operands + results)),
            results,
            work,
        )
    )
    return [Elements.of(result, block) for result in results]
