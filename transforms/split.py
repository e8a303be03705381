"""Splitting a program into what is known now and what waits for the unknown inputs."""

import functools
from collections.abc import Callable, Sequence

from funcarr.core.array import Array
from funcarr.core.interpret import apply, build, interpret
from funcarr.core.program import Equation, Program, Var
from funcarr.primitives.kinds import Control
from funcarr.primitives.rewrites import SMALL
from funcarr.transforms.flags import Flags, chosen, either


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


def saved_values(
    program: Program, unknown: Flags, late: Flags, is_wanted: Callable[[Program, Equation], bool]
) -> list[Var]:
    """Of the known values that the late outputs need, those of effects and of wanted equations."""
    waiting = program.dependents(chosen(program.inputs, unknown))
    needed, saved = set(chosen(program.outputs, late)), list[Var]()
    for equation in reversed(program.equations):
        own = [v for v in equation.outputs if v in needed]
        if own and own[0] not in waiting and (equation.has_effect or is_wanted(program, equation)):
            saved += own
        elif own:
            needed.update(equation.narrowed(needed).inputs)
    return saved[::-1]


def is_small_control(program: Program, equation: Equation) -> bool:
    """If it were not saved, it would run again for each level of control flow around it."""
    return _can_split(equation) and all(program.types[v].size <= SMALL for v in equation.outputs)
