"""Finding the equations of a program that do the same work."""

from collections.abc import Hashable
from dataclasses import replace

from funcarr.core.program import Program, Var


def first_copies(program: Program) -> dict[Var, Var]:
    """For each result, the earliest one that is computed in the same way, which may be itself."""
    first: dict[Var, Var] = {}
    seen: dict[Hashable, tuple[Var, ...]] = {}
    for equation in program.equations:
        primitive, inputs, params, outputs = equation
        is_unique = primitive.is_unique or equation.has_effect
        key = (primitive, params, *(first.get(v, v) for v in inputs))
        first.update(zip(outputs, outputs if is_unique else seen.setdefault(key, outputs)))
    return first


def with_work_shared(program: Program) -> Program:
    """The program with each piece of work done once."""
    first = first_copies(program)
    equations = tuple(
        e._replace(inputs=tuple(first.get(v, v) for v in e.inputs))
        for e in program.equations
        if all(first[v] == v for v in e.outputs)
    )
    return replace(
        program, equations=equations, outputs=tuple(first.get(v, v) for v in program.outputs)
    )
