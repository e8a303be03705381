"""Splitting a program into what is known now and what waits for the unknown inputs."""

import functools
from collections.abc import Sequence

from funcarr.core.array import Array
from funcarr.core.interpret import apply, build, interpret
from funcarr.core.program import Equation, Program, Var
from funcarr.primitives.kinds import Control
from funcarr.transforms.flags import Flags, chosen, either
from funcarr.transforms.prune import prune


@functools.lru_cache(64)
def partial_eval(program: Program, unknown: Flags, forced: Flags = ()) -> tuple[Program, Flags]:
    """The program with no equation that is partly known, and which outputs are unknown.

    Only control flow mixes the two, and each of its `split` rules takes itself apart.
    """
    waiting = program.dependents(chosen(program.inputs, unknown))
    if any(_can_split(e) and not waiting.isdisjoint(e.inputs) for e in program.equations):
        program = _apply_split_rules(program, unknown)
        waiting = program.dependents(chosen(program.inputs, unknown))
    return program, either([v in waiting for v in program.outputs], forced)


def _can_split(equation: Equation) -> bool:
    return isinstance(equation.primitive, Control) and bool(equation.primitive.split)


def _apply_split_rules(program: Program, unknown: Flags) -> Program:
    def step(equation: Equation, operands: list[tuple[Array, bool]]) -> list[tuple[Array, bool]]:
        values, flags = [x for x, _ in operands], tuple(flag for _, flag in operands)
        primitive = equation.primitive
        if isinstance(primitive, Control) and primitive.split and any(flags):
            return list(zip(*primitive.split(values, flags, **dict(equation.params))))
        return [(y, any(flags)) for y in apply(equation, values)]

    return build(
        lambda *xs: [y for y, _ in interpret(program, zip(xs, unknown), step)], program.input_types
    )


def residuals(program: Program, unknown: Sequence[Var], outputs: Sequence[Var]) -> list[Var]:
    """The known variables of a separated program that these unknown outputs directly need."""
    waiting = program.dependents(unknown)
    needed = dict.fromkeys(outputs)
    for equation in reversed(program.equations):
        if any(v in waiting and v in needed for v in equation.outputs):
            needed.update(dict.fromkeys(equation.inputs))
    return [v for v in needed if v not in waiting]


def effect_results(program: Program, unknown: Flags, late: Flags) -> list[Var]:
    """The known values that the late outputs need, and that only repeating an effect would give."""
    if not program.has_effect:
        return []
    waiting = program.dependents(chosen(program.inputs, unknown))
    again = prune(program.with_outputs(chosen(program.outputs, late)), effects=False)
    return [v for e in again.equations if e.has_effect for v in e.outputs if v not in waiting]
