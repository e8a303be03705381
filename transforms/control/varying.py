"""Running a loop outside `jit` whose closure has other numbers in it each time.

A number is part of the program, which is quicker. Once it has been seen to change it becomes an
argument, so that the loop is compiled twice and not on every call.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import count

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.keys import BoundedCache
from funcarr.core.modes import state
from funcarr.core.program import Equation, Literal, Program
from funcarr.core.types import ArrayType
from funcarr.transforms.runner import derive, unchanged

# By a program's outline, the constants that it has always had. One that has changed is None.
_seen: BoundedCache[Hashable, list[Literal | None]] = BoundedCache(256)


def run_control(program: Program, operands: Sequence[Array]) -> list[Array]:
    if state.watcher or (state.trace and state.trace.staged):
        return derive(unchanged, program)(operands)
    constants: list[Literal] = []
    outline = _outline(program, constants)
    steady = [x if x == y else None for x, y in zip(constants, _seen.get(outline, constants))]
    _seen.remember(outline, steady)
    if changed := {k: x for k, x in enumerate(constants) if steady[k] is None}:
        program = _lifted(program, {k: x.type for k, x in changed.items()}, count())
    return derive(unchanged, program)(
        [*operands, *(Array(x.value, x.type) for x in changed.values())]
    )


def _is_open(equation: Equation) -> bool:
    """Whether it passes any further operands on to its programs, as loops and branches do."""
    return any(name in ("body", "branches") for name, _ in equation.params)


def _outline(program: Program, constants: list[Literal]) -> Hashable:
    """All of it but the values of its constants, which are listed in the order met."""
    parts: list[Hashable] = [*program.input_types, program.inputs, program.outputs]
    for equation in program.equations:
        if equation.primitive is p.constant:
            constants.append(value := equation.param("value"))
            parts.append((value.type, equation.outputs))
        elif _is_open(equation):
            parts.append(equation.with_subprograms(lambda inner: _outline(inner, constants)))  # type: ignore[arg-type, return-value]
        else:
            parts.append(equation)
    return tuple(parts)


def _lifted(program: Program, changed: dict[int, ArrayType], numbers: Iterator[int]) -> Program:
    """With a last input for each of the constants that have these numbers."""
    program = program.with_inputs([*program.inputs, *changed.values()])
    given = dict(zip(changed, program.inputs[-len(changed) :]))
    equations = []
    for equation in program.equations:
        if equation.primitive is p.constant and (number := next(numbers)) in given:
            same = (("shape", changed[number].shape),)
            equation = Equation(p.reshape, (given[number],), same, equation.outputs)
        elif _is_open(equation):
            equation = equation.with_subprograms(lambda inner: _lifted(inner, changed, numbers))
            equation = equation._replace(inputs=(*equation.inputs, *given.values()))
        equations.append(equation)
    return replace(program, equations=tuple(equations))
