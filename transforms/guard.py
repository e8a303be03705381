"""Running a program whose results may be thrown away, as `vmap` does with branches and loops."""

from collections.abc import Iterable, Sequence

from funcarr.core.array import Array
from funcarr.core.interpret import apply, build, interpret
from funcarr.core.program import Equation, Program
from funcarr.core.types import BOOL, ArrayType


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
