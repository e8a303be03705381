"""Running a chain of elementwise operations on NumPy block by block, so that it stays in cache."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from funcarr.core.primitive import Evaluate
from funcarr.core.program import Equation, Program
from funcarr.core.types import NDArray
from funcarr.primitives import kinds
from funcarr.primitives.reference import as_numpy_function

BLOCK = 12_000  # few enough doubles for the allocator to keep, not to map afresh
_FEWEST_BLOCKS, _SHORTEST_CHAIN = 8, 3


def _last_chain(program: Program) -> list[Equation]:
    """The last large elementwise equation, after those of its shape that only lead up to it."""
    chain: list[Equation] = []
    needed_whole = set(program.outputs)
    for equation in reversed(program.equations):
        if isinstance(equation.primitive, kinds.Elementwise):
            (var,), type = equation.outputs, program.types[equation.outputs[0]]
            starts = not chain and type.size >= _FEWEST_BLOCKS * BLOCK
            fits = chain and type.shape == program.types[chain[0].outputs[0]].shape
            if starts or (fits and var not in needed_whole):
                chain.append(equation)
                continue
        needed_whole.update(equation.inputs)
    return chain[::-1]


def in_blocks(program: Program, single: bool) -> Evaluate:
    """`as_numpy_function`, with the last such chain run in blocks."""
    chain = _last_chain(program)
    if len(chain) < _SHORTEST_CHAIN:
        return as_numpy_function(program, single)
    made, (result,) = {equation.outputs[0] for equation in chain}, chain[-1].outputs
    end = program.equations.index(chain[-1]) + 1
    before = tuple(e for e in program.equations[:end] if made.isdisjoint(e.outputs))
    operands = tuple({v for equation in chain for v in equation.inputs} - made)
    later = {*program.outputs, *(v for e in program.equations[end:] for v in e.inputs)}
    carried = tuple(later.intersection([*program.inputs, *(v for e in before for v in e.outputs)]))
    first = as_numpy_function(replace(program, equations=before, outputs=operands + carried))
    middle = _blockwise(Program(program.types, operands, tuple(chain), (result,)))
    rest = replace(program, inputs=(result, *carried), equations=program.equations[end:])
    last = as_numpy_function(rest, single)

    def run(*arguments: NDArray) -> object:
        values = first(*arguments)
        return last(middle(*values[: len(operands)]), *values[len(operands) :])

    return run


def _blockwise(chain: Program) -> Callable[..., NDArray]:
    arrays = [k for k, type in enumerate(chain.input_types) if type.shape]
    access: Any = [["readonly"]] * len(arrays) + [["writeonly"]]
    function = as_numpy_function(chain, single=True)
    widest = max(chain.types[equation.outputs[0]].dtype.itemsize for equation in chain.equations)
    size = 8 * BLOCK // widest

    def run(*arguments: NDArray) -> NDArray:
        operands, result = list(arguments), np.empty(*chain.output_types[0])
        whole = [*(arguments[k] for k in arrays), result]
        with np.nditer(whole, ["external_loop", "buffered"], access, buffersize=size) as blocks:
            for *given, output in blocks:
                for k, block in zip(arrays, given):
                    operands[k] = block
                output[...] = function(*operands)
        return result

    return run
