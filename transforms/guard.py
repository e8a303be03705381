"""Running a program whose results may be thrown away, as `vmap` does with branches and loops."""

import operator
from collections.abc import Iterable, Sequence
from itertools import count

from funcarr.core.array import Array
from funcarr.core.interpret import apply, build, interpret
from funcarr.core.program import Equation, Program
from funcarr.core.types import BOOL, ArrayType
from funcarr.transforms.flags import Flags


def apply_guarded(program: Program, active: Array, arguments: Iterable[Array]) -> list[Array]:
    """The outputs if `active`. If not, any values, but no error, effect or endless loop."""

    def step(equation: Equation, operands: list[Array]) -> Sequence[Array]:
        primitive = equation.primitive
        if primitive.guard is None:
            return apply(equation, operands)
        return primitive.as_list(primitive.guard(active, *operands, **dict(equation.params)))

    return interpret(program, arguments, step)


def guarded(program: Program) -> Program:
    """The program with one more input, the last, which says whether it is active."""
    types = [*program.input_types, ArrayType((), BOOL)]
    return build(lambda *xs: apply_guarded(program, xs[-1], xs[:-1]), types)


def kept_when_idle(program: Program, labels: Iterable[int | None]) -> list[int | None]:
    """The label of the input that each output equals when the program is guarded and inactive."""
    found = dict(zip(program.inputs, labels))
    for primitive, inputs, params, outputs in program.equations:
        if primitive.idles:
            found.update(zip(outputs, primitive.idles(*map(found.get, inputs), **dict(params))))
    return list(map(found.get, program.outputs))


def idle_carries(body: Program) -> Flags:
    """Which of a loop's results an inactive step leaves as they were."""
    return tuple(map(operator.eq, kept_when_idle(body, count()), count()))
