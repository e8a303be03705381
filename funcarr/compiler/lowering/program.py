"""From an array program to the loop IR."""

from collections import Counter
from collections.abc import Callable, Sequence

from funcarr.compiler import tuning
from funcarr.compiler.ir.buffers import Buffer, Place
from funcarr.compiler.ir.loops import Statement, calls_python, may_fail
from funcarr.compiler.lowering import (
    arrays,
    assembly,
    control,
    fourier,
    indexing,
    library,
    products,
    reductions,
)
from funcarr.compiler.lowering.elements import Block, Elements
from funcarr.compiler.lowering.step import AnyStep, Step
from funcarr.compiler.lowering.unrolling import Unrolling
from funcarr.compiler.target import Target
from funcarr.core.errors import error
from funcarr.core.program import Equation, Program
from funcarr.primitives import kinds
from funcarr.transforms.prune import count_uses

_BY_KIND: dict[type, Callable[..., Elements | Sequence[Elements] | None]] = {
    kinds.Source: arrays.source,
    kinds.Elementwise: arrays.elementwise,
    kinds.View: arrays.view,
    kinds.Assemble: assembly.assemble,
    kinds.Check: arrays.check,
    kinds.Reduce: reductions.reduce,
    kinds.Cumulative: reductions.cumulative,
    kinds.Contract: products.contract,
    kinds.Gather: indexing.gather,
    kinds.Scatter: indexing.scatter,
    kinds.Library: library.library,
    kinds.Fourier: fourier.transform,
    kinds.Control: control.control,
    kinds.Call: library.procedure,
}
"""Each takes the step, its operands and its parameters. None leaves it to a call of Python."""

_MAY_RAISE = kinds.Check, kinds.Control, kinds.Library


def lower(
    program: Program, target: Target, overwrites: Sequence[tuple[int, int]], first_slot: int = 0
) -> list[Statement]:
    """Statements on buffers whose slots are the inputs, then the outputs that overwrite none."""
    block = Block(target, Unrolling(program))
    buffers = [
        _as_argument(Buffer(type), slot)
        for slot, type in enumerate(program.input_types, first_slot)
    ]
    homes = {output: buffers[source] for source, output in overwrites}
    for buffer in homes.values():
        buffer.is_donated = True
    outputs = _lower_into(block, program, [Elements.of(buffer, block) for buffer in buffers])
    fresh = (y for k, y in enumerate(outputs) if k not in homes)
    for slot, output in enumerate(fresh, first_slot + len(buffers)):
        held = output.buffer
        if not (held and held.place is Place.SHARED and held.is_row_major):
            held = output.copied(order=tuple(range(output.type.ndim)))
        _as_argument(held, slot)
    block.replace_contents(list(homes.values()), [outputs[k] for k in homes])
    statements, block.statements = block.statements, []  # the block refers to itself
    return _needed(statements)


def _needed(statements: list[Statement]) -> list[Statement]:
    """Without what only makes buffers that nothing reads, such as an unwanted factor."""
    kept, read = [], set[Buffer]()
    for statement in reversed(statements):
        reads, writes = statement.uses
        is_seen = any(b in read or b.place is Place.ARGUMENT for b in writes)
        if is_seen or may_fail(statement) or calls_python(statement):
            kept.append(statement)
            read.update(reads)
    return kept[::-1]


def _as_argument(buffer: Buffer, slot: int) -> Buffer:
    buffer.place, buffer.slot, buffer.dense = Place.ARGUMENT, slot, True
    return buffer


def _lower_into(block: Block, program: Program, inputs: Sequence[Elements]) -> list[Elements]:
    """The outputs, each with one use to come."""
    uses = count_uses(program)
    edges = Counter(e.inputs[0] for e in program.equations if _reads_an_edge(program, e))
    values: dict[int, Elements] = {}

    def define(variables: Sequence[int], results: Sequence[Elements]) -> None:
        for var, value in zip(variables, results, strict=True):
            values[var] = value
            value.expect_uses(uses[var], edges[var])

    define(program.inputs, inputs)
    for equation in program.equations:
        operands = [values[v] for v in equation.inputs]
        step: AnyStep = Step(
            equation, operands, program.types_of(equation.outputs), block, _lower_into
        )
        results = _lower_step(step)
        for operand in operands:
            operand.uses -= 1
        define(equation.outputs, results)
    return [values[v] for v in program.outputs]


def _reads_an_edge(program: Program, equation: Equation) -> bool:
    """Whether it is a view of a small part of its operand."""
    if not isinstance(equation.primitive, kinds.View):
        return False
    whole, part = program.types_of([*equation.inputs, *equation.outputs])
    return 0 < tuning.EDGES_IN_ARRAY * part.size <= whole.size


def _lower_step(step: AnyStep) -> Sequence[Elements]:
    for type in step.types:
        if type.size >= 1 << 63:
            raise error(MemoryError, f"an array of type {type} has too many elements to count")
    if not any(t.size for t in step.types) and not isinstance(step.primitive, _MAY_RAISE):
        return [Elements.uniform(t, step.home, 0) for t in step.types]
    types = [x.type for x in step.operands] + step.types
    if step.block.target.prefers_library(step.primitive, types):
        return library.callback(step)
    result = _BY_KIND[kinds.of(step.primitive)](step, *step.operands, **step.params)
    if result is None:
        return library.callback(step)
    return [result] if isinstance(result, Elements) else list(result)
