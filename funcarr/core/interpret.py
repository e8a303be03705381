"""Going between Python functions on arrays and programs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from funcarr.core.array import Array
from funcarr.core.modes import Role, state
from funcarr.core.primitive import bind
from funcarr.core.program import Equation, Program, Var
from funcarr.core.tracing import Mode, Trace
from funcarr.core.types import ArrayType


def build(function: Callable[..., Iterable[Array]], types: Iterable[ArrayType]) -> Program:
    """The program of a function that closes over no tracer."""
    with Trace("a transform", Mode.CLOSED) as trace:
        program = trace.finish(function(*[trace.argument(type) for type in types]))
    assert not trace.captured
    return program


def apply(equation: Equation, operands: Sequence[Array]) -> Sequence[Array]:
    """The results of an equation's operation on these operands."""
    return equation.primitive.as_list(bind(equation.primitive, operands, equation.params))


def walk(equations: Iterable[Equation], role: Role = "value") -> Iterable[Equation]:
    """The equations, for a transform to work on in turn, so that `debug_nans` can follow."""
    watcher = state.watcher
    return watcher.following(equations, role) if watcher else equations


def interpret(
    program: Program,
    arguments: Iterable[Any],
    step: Callable[[Equation, list[Any]], Sequence[Any]] = apply,
    role: Role = "value",
) -> list[Any]:
    """Walk a program, with `step` giving each equation's results from its operands."""
    values: dict[Var, Any] = dict(zip(program.inputs, arguments, strict=True))
    for equation in walk(program.equations, role):
        results = step(equation, [values[v] for v in equation.inputs])
        values.update(zip(equation.outputs, results, strict=True))
    return [values[v] for v in program.outputs]


def rebuilt(program: Program, step: Callable[[Equation, list[Array]], Sequence[Array]]) -> Program:
    """The program with what `step` applies in place of each equation."""
    return build(lambda *xs: interpret(program, xs, step), program.input_types)
