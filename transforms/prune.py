"""Removing what a program's outputs do not need."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from funcarr.core.program import Equation, Program, Var
from funcarr.core.types import ArrayType
from funcarr.primitives.kinds import Control
from funcarr.transforms.flags import Flags, chosen


def prune(program: Program, effects: bool = True) -> Program:
    """Keep the equations between the inputs and the outputs, and those with effects if asked.

    An input may be a variable that an equation defines. It then stands in for that equation.
    """
    given = set(program.inputs)
    needed, kept = set(program.outputs) - given, []
    for equation in reversed(program.equations):
        if needed.isdisjoint(equation.outputs) and not (effects and equation.has_effect):
            continue
        if not effects:
            equation = without_inner_effects(equation)
        equation = equation.narrowed(needed)
        kept.append(equation)
        needed.update([v for v in equation.inputs if v not in given])
    return replace(program, equations=tuple(reversed(kept)))


def _is_backward_rule(equation: Equation) -> bool:
    primitive = equation.primitive
    return bool(primitive.transpose) and not (isinstance(primitive, Control) and primitive.split)


def without_inner_effects(equation: Equation) -> Equation:
    """For work that is being done again. A backward rule has yet to run, so it keeps its own."""
    if not equation.params or _is_backward_rule(equation) or not equation.has_effect:
        return equation
    return equation.with_subprograms(lambda program: prune(program, effects=False))


def calls_back(equation: Equation) -> bool:
    """Whether running it again would repeat an `io_callback`."""
    inner = (e for program in equation.subprograms() for e in program.equations)
    is_callback = equation.primitive.has_effect and not equation.primitive.transpose
    return is_callback or (not _is_backward_rule(equation) and any(map(calls_back, inner)))


def restrict(
    program: Program, inputs: Iterable[Var], outputs: Iterable[Var], effects: bool = True
) -> Program:
    """The part of a program that goes from some of its variables to others."""
    inputs = tuple(inputs)
    if effects and program.has_effect:  # effects on the inputs that are left out go with them
        absent = program.dependents(set(program.inputs).difference(inputs))
        kept = (e for e in program.equations if absent.isdisjoint(e.inputs))
        program = replace(program, equations=tuple(kept))
    return prune(replace(program, inputs=inputs, outputs=tuple(outputs)), effects)


def count_uses(program: Program) -> Counter[Var]:
    """How often each variable is an operand or an output."""
    return Counter([v for e in program.equations for v in e.inputs] + list(program.outputs))


def used_inputs(program: Program) -> Flags:
    read = {v for equation in program.equations for v in equation.inputs}.union(program.outputs)
    return tuple(v in read for v in program.inputs)


def prune_loop_body(body: Program, used: Flags, carries: int) -> tuple[Flags, Flags, Program]:
    """The inputs and outputs that a loop needs for its used results, and that much of its body."""
    while True:
        pruned = prune(body.with_outputs(chosen(body.outputs, used)))
        read = used_inputs(pruned)
        kept = tuple(a or b for a, b in zip(used[:carries], read))
        if kept == used[:carries]:
            inputs = kept + read[carries:]
            return inputs, used, pruned.with_inputs(chosen(body.inputs, inputs))
        used = kept + used[carries:]


def excerpt(
    types: Sequence[ArrayType],
    equations: Sequence[Equation],
    outputs: Sequence[Var],
    first: Sequence[Var] = (),
) -> tuple[Program, list[Var]]:
    """Some equations, numbered afresh so that alike ones are equal, and what they read.

    The inputs start with `first`.
    """
    made = dict.fromkeys(v for e in equations for v in e.outputs)
    read = [v for e in equations for v in e.inputs if v not in made]
    inputs = list(dict.fromkeys([*first, *read]))
    numbers = {v: k for k, v in enumerate([*inputs, *made])}

    def renumbered(variables: Iterable[Var]) -> tuple[Var, ...]:
        return tuple(map(numbers.__getitem__, variables))

    local = [Equation(e[0], renumbered(e[1]), e[2], renumbered(e[3])) for e in equations]
    own_types = tuple([types[v] for v in numbers])
    return Program(own_types, renumbered(inputs), tuple(local), renumbered(outputs)), inputs
