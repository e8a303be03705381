"""Arrays that dwarf what they are made from, as attention's scores do its queries and keys.

Keeping one costs more than making it again, and would take memory quadratic in a length.
"""

import math
from typing import Final

from funcarr.core.program import Equation, Program, Var
from funcarr.primitives import kinds

HUGE_SIZE: Final = 1 << 22
"""Elements. As floats they leave every cache."""

HUGE_RATIO: Final = 8
"""How many times more elements it has than any that it is made from."""

DEEPEST_PRODUCT: Final = 256
"""Terms in each element. More take longer to add up again than to fetch."""


def dwarfs(size: int, source_size: float) -> bool:
    return size >= HUGE_SIZE and size >= HUGE_RATIO * source_size


def huge_values(program: Program) -> dict[Var, Equation]:
    """Each with its equation, which is cheap and needs only small values, inputs and these."""
    found: dict[Var, Equation] = {}
    given = set(program.inputs)
    for equation in program.equations:
        size = sum(program.types[v].size for v in equation.outputs)
        if size < HUGE_SIZE or not _is_cheap(program, equation):
            continue
        others = [v for v in equation.inputs if v not in found]
        is_combined = len(others) < len(equation.inputs)  # such as a bias that was passed in
        if all(dwarfs(size, program.types[v].size) or (is_combined and v in given) for v in others):
            found[equation.outputs[0]] = equation
    return found


def _is_cheap(program: Program, equation: Equation) -> bool:
    primitive = equation.primitive
    if isinstance(primitive, kinds.Contract):
        axes = zip(program.types[equation.inputs[0]].shape, equation.param("left"))
        return math.prod(n for n, label in axes if label < 0) <= DEEPEST_PRODUCT
    is_composite = isinstance(primitive, kinds.Library) and not primitive.multiple_results
    has_code = isinstance(primitive, kinds.View | kinds.Elementwise) and primitive.lower
    return bool(has_code or (is_composite and primitive.expand and not primitive.may_raise))
