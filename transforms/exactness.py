"""Which results are the same on every back end, and which may differ in their last bits."""

from funcarr.core.program import Equation, Program
from funcarr.core.types import is_inexact
from funcarr.primitives import kinds, stop_gradient


def is_exact(program: Program, equation: Equation) -> bool:
    """Whether equal operands always give equal bits."""
    primitive, dtypes = equation.primitive, [program.types[v].dtype for v in equation.inputs]
    if not isinstance(primitive, kinds.Elementwise):
        return isinstance(primitive, kinds.ONLY_MOVE)
    is_real = all(dtype.kind != "c" for dtype in dtypes)
    return (primitive.is_exact and is_real) or not any(map(is_inexact, dtypes))


def is_decision(program: Program, equation: Equation) -> bool:
    """Whether it compares or rounds floats, so that a last bit may change its result wholly."""
    takes, gives = (
        any(is_inexact(program.types[v].dtype) for v in variables)
        for variables in (equation.inputs, equation.outputs)
    )
    is_step = not equation.primitive.is_differentiable and equation.primitive is not stop_gradient
    return takes and (is_step or not gives)


def decides_on_inexact(program: Program, unsure_inputs: bool = False) -> bool:
    """Whether it makes a decision about a value that another back end might compute otherwise."""
    unsure = set(program.inputs if unsure_inputs else ())
    for equation in program.equations:
        is_unsure = not unsure.isdisjoint(equation.inputs)
        if is_unsure and is_decision(program, equation):
            return True
        if any(decides_on_inexact(inner, is_unsure) for inner in equation.subprograms()):
            return True
        if is_unsure or not is_exact(program, equation):
            unsure.update(equation.outputs)
    return False
