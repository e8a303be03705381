"""Running a chain of elementwise operations on NumPy block by block, so that it stays in cache."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from funcarr.core.primitive import Kind
from funcarr.core.program import Equation, Program, Var
from funcarr.core.reference import as_numpy_function
from funcarr.core.types import NDArray

BLOCK = 12_000  # few enough doubles for the allocator to keep, not to map afresh
_FEWEST_BLOCKS, _FEWEST_OPERATIONS = 8, 3


def _elementwise_tail(program: Program) -> list[Equation]:
    """The elementwise equations of the output's shape whose results only each other need."""
    shape = program.output_types[0].shape
    tail, needed_whole = [], set[Var]()
    for equation in reversed(program.equations):
        if (
            equation.primitive.kind is Kind.ELEMENTWISE
            and program.types[equation.outputs[0]].shape == shape
            and equation.outputs[0] not in needed_whole
        ):
            tail.append(equation)
        else:
            needed_whole.update(equation.inputs)
    return tail[::-1]


def in_blocks(program: Program) -> Callable[..., NDArray] | None:
    """A program with one output as a NumPy function, if it ends in such a chain on large arrays."""
    (type,) = program.output_types
    tail = _elementwise_tail(program) if type.size >= _FEWEST_BLOCKS * BLOCK else []
    made = {equation.outputs[0] for equation in tail}
    if len(tail) < _FEWEST_OPERATIONS or program.outputs[0] not in made:
        return None
    needed = {v for equation in tail for v in equation.inputs} - made
    arrays = [v for v in needed if program.types[v].shape]
    operands = (*arrays, *needed.difference(arrays))
    rest = tuple(e for e in program.equations if made.isdisjoint(e.outputs))
    head = as_numpy_function(replace(program, equations=rest, outputs=operands))
    chain = as_numpy_function(replace(program, inputs=operands, equations=tuple(tail)), single=True)
    access: Any = [["readonly"]] * len(arrays) + [["writeonly"]]

    def run(*arguments: NDArray) -> NDArray:
        values, result = head(*arguments), np.empty(*type)
        whole, scalars = [*values[: len(arrays)], result], values[len(arrays) :]
        with np.nditer(whole, ["external_loop", "buffered"], access, buffersize=BLOCK) as blocks:
            for *given, output in blocks:
                output[...] = chain(*given, *scalars)
        return result

    return run
