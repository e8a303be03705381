"""Lowering library operations: inline if they are small, else a call to Fortran or to Python."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcarr.compiler import tuning
from funcarr.compiler.ir.buffers import Access, Buffer, Place
from funcarr.compiler.ir.loops import Call, Evaluation, Loop, Procedure, Statement, Tile, work
from funcarr.compiler.lowering.elements import Elements
from funcarr.compiler.lowering.step import AnyStep, Step
from funcarr.compiler.lowering.unrolling import as_loops
from funcarr.compiler.passes.simplify import simplify
from funcarr.core.program import Program
from funcarr.core.tracing import Mode, Trace
from funcarr.core.types import ArrayType, Axes
from funcarr.primitives import kinds
from funcarr.primitives.library import Columns, Composite, Fortran, Inline, Operand, Result
from funcarr.scalar.affine import ZERO, Affine, Counter, Index

_LARGEST_FORTRAN_SIZE = 2**31 - 1


def library(
    step: Step[kinds.Library[object]], *operands: Elements, **params: object
) -> list[Elements] | None:
    if not step.primitive.lower or not all(
        t.size for t in [*step.types, *(x.type for x in operands)]
    ):
        return None
    recipe = step.primitive.lower(*(x.type for x in operands), **params)
    if isinstance(recipe, Inline):
        return _inline(step, recipe)
    fits = all(x.type.size <= _LARGEST_FORTRAN_SIZE for x in operands)
    if recipe is NotImplemented or not (fits and step.block.target.calls_fortran):
        return None
    return _composite(step, recipe) if isinstance(recipe, Composite) else _fortran(step, recipe)


def _composite(step: AnyStep, recipe: Composite) -> list[Elements]:
    with Trace("the compiler", Mode.CLOSED) as trace:
        result = recipe.function(*(trace.argument(x.type) for x in step.operands), **step.params)
        program = trace.finish(step.primitive.as_list(result))
    results = step.lower_into(step.home, simplify(program), step.operands)
    for x in results:
        x.uses -= 1
    return results


def _inline(step: AnyStep, recipe: Inline) -> list[Elements]:
    block, count = step.home, recipe.batch_ndim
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
        values = recipe.function(*(nested(x, index) for x in step.operands))
        return [s for result, value in zip(results, values) for s in stores(result, index, value)]

    block.add_nest(as_loops(step.type.shape[:count]), body)
    return [Elements.of(result, block) for result in results]


def _dense(x: Elements, order: Axes) -> Buffer:
    """A buffer that holds `x` with no padding and its axes in this order."""

    def significant(axes: Axes) -> list[int]:
        return [axis for axis in axes if axis < x.type.ndim and x.type.shape[axis] > 1]

    if x.buffer and significant(x.buffer.order) == significant(order):
        x.buffer.dense = True
        return x.buffer
    return x.copied(order=order, dense=True)


def _dense_result(type: ArrayType, order: Axes) -> Buffer:
    buffer = Buffer(type, order)
    buffer.dense = True
    return buffer


def _fortran(step: AnyStep, recipe: Fortran) -> list[Elements]:
    block, count = step.home, recipe.batch_ndim
    counters = [Counter(n) for n in step.type.shape[:count]]

    def order(type: ArrayType) -> Axes:
        own = range(count, type.ndim)
        return (*range(count), *(reversed(own) if recipe.by_columns else own))

    def matrix(buffer: Buffer) -> Access:
        return Access(buffer, (*map(Affine.of, counters), *[ZERO] * (len(buffer.shape) - count)))

    results = [_dense_result(t, order(t)) for t in step.types]
    scratch: list[Buffer] = []
    destroyed: list[Buffer] = []

    def argument(x: Any) -> Any:
        if isinstance(x, Operand):
            operand = step.operands[x.position]
            if not x.destroys:
                return matrix(_dense(operand, order(operand.type)))
            destroyed.append(operand.copied(block, order(operand.type), dense=True))
            return matrix(destroyed[-1])
        if isinstance(x, Result):
            if x.starts_as is not None:
                block.copy(step.operands[x.starts_as], results[x.position])
            return matrix(results[x.position])
        if isinstance(x, ArrayType):
            scratch.append(_dense_result(x, tuple(range(x.ndim))))
            return _start(scratch[-1])
        return x

    arguments = list(map(argument, recipe.arguments))
    call = Call(
        recipe.routine,
        arguments,
        results + scratch + destroyed,
        tuning.LIBRARY_CALL_WORK + recipe.work // 8,
    )
    batch = [counter for counter in counters if counter.extent > 1]
    if not batch and any(x is Columns for x in recipe.arguments):
        block.statements += _by_columns(call, scratch)
    else:
        columns = step.type.shape[-1] if step.type.shape else 1
        block.statements.append(_over_batch(_on_columns(call, ZERO, columns), batch, scratch))
    return [Elements.of(result, block) for result in results]


def _shared_out(statement: Statement, counter: Counter, scratch: list[Buffer]) -> Statement:
    """A loop whose iterations are independent, on threads if it is long enough."""
    total = work([statement], lambda _: 1) * counter.extent
    chunks = min(
        tuning.MOST_LIBRARY_CHUNKS, counter.extent, int(total // tuning.LIBRARY_CHUNK_WORK)
    )
    if chunks < 2:
        return Loop(counter, [], [statement], [])
    for buffer in scratch:
        buffer.place = Place.PRIVATE
    return Tile(counter.extent, 1, Counter(chunks), {}, [], [statement], scratch, counter)


def _over_batch(call: Call, counters: list[Counter], scratch: list[Buffer]) -> Statement:
    statement: Statement = call
    for counter in reversed(counters[1:]):
        statement = Loop(counter, [], [statement], [])
    return _shared_out(statement, counters[0], scratch) if counters else statement


def _on_columns(call: Call, first: Affine, count: int) -> Call:
    result = call.written[0]

    def argument(x: Any) -> Any:
        if isinstance(x, Access) and x.buffer is result and first != ZERO:
            last = result.type.ndim - 1
            return Access(result, (*x.index[:last], first, *x.index[last + 1 :]))
        return np.int32(count) if x is Columns else x

    share = call.work * count // (result.type.shape or (1,))[-1]
    return Call(call.callee, list(map(argument, call.arguments)), call.written, share)


def _by_columns(call: Call, scratch: list[Buffer]) -> list[Statement]:
    """One solve as several, each with an equal share of the columns, and one for those left."""
    total = call.written[0].type.shape[-1]
    wanted = max(
        total // tuning.USUAL_SOLVE_COLUMNS, min(2, total // tuning.FEWEST_SOLVE_COLUMNS), 1
    )
    parts = Counter(1 << min(wanted, tuning.MOST_SOLVE_PARTS).bit_length() - 1)
    width, rest = divmod(total, parts.extent)
    shared = _shared_out(_on_columns(call, Affine.of(parts) * width, width), parts, scratch)
    return [shared, _on_columns(call, Affine(total - rest), rest)] if rest else [shared]


def _start(buffer: Buffer) -> Access:
    return Access(buffer, (ZERO,) * len(buffer.shape))


def callback(step: AnyStep) -> Sequence[Elements]:
    """Have compiled code call the primitive's evaluation."""
    return _call_on_whole(step, Evaluation(step.primitive, step.params))


def _call_on_whole(step: AnyStep, callee: Evaluation | Procedure) -> Sequence[Elements]:
    is_pinned = step.primitive.has_effect
    block = step.block if is_pinned else step.block.certain.deepest(step.operands)
    operands = [_dense(x, tuple(range(x.type.ndim))) for x in step.operands]
    results = [_dense_result(t, tuple(range(t.ndim))) for t in step.types]
    # Most of these are factorisations, sorts or transforms, which take more than linear time.
    guess = 4_000 + int(max((buffer.type.size for buffer in operands + results), default=0) ** 1.5)
    block.statements.append(Call(callee, list(map(_start, operands + results)), results, guess))
    return [Elements.of(result, block) for result in results]


def procedure(step: AnyStep, *_: Elements, program: Program, **__: object) -> Sequence[Elements]:
    """A call that the simplifier has kept."""
    return _call_on_whole(step, step.block.procedures.setdefault(program, Procedure(program)))
