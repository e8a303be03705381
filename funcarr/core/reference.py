"""Running a program on NumPy arrays, with each primitive's own evaluation."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from funcarr.core.constant import constant
from funcarr.core.program import Equation, Program
from funcarr.core.types import FLOAT32, FLOAT64, ArrayType

# On NumPy's floating scalars these give the same bits as the ufuncs, in a tenth of the time.
_OPERATORS: dict[Any, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.negative: operator.neg,
}
_FLOATS = {ArrayType((), FLOAT32), ArrayType((), FLOAT64)}


def _bound(program: Program, equation: Equation) -> Callable[..., Any]:
    evaluate = equation.primitive.evaluate
    if evaluate in _OPERATORS and program.types[equation.outputs[0]] in _FLOATS:
        return _OPERATORS[evaluate]
    return partial(evaluate, **dict(equation.params)) if equation.params else evaluate


def as_numpy_function(program: Program, single: bool = False) -> Callable[..., Any]:
    """A function from the inputs to a list of the outputs, or with `single` to the only one.

    Each value is dropped after its last use. Floating-point warnings are the caller's to silence.
    """
    first = program.equations[:1]
    if (
        single
        and len(program.equations) == 1
        and not first[0].primitive.multiple_results
        and (first[0].inputs, first[0].outputs) == (program.inputs, program.outputs)
    ):
        return _bound(program, first[0])
    start: list[Any] = [None] * len(program.types)
    steps, floats = [], [v for v in program.inputs if program.types[v] in _FLOATS]
    for equation, dying in zip(program.equations, program.last_uses()):
        if equation.primitive is constant:
            start[equation.outputs[0]] = _bound(program, equation)()[()]
        else:
            outputs = (
                equation.outputs if equation.primitive.multiple_results else equation.outputs[0]
            )
            steps.append(
                (
                    _bound(program, equation),
                    equation.inputs,
                    outputs,
                    [v for v in dying if program.types[v].size > 64],
                )
            )

    def run(*arguments: Any) -> Any:
        values = start.copy()
        read = values.__getitem__
        for var, argument in zip(program.inputs, arguments):
            values[var] = argument
        for var in floats:
            values[var] = values[var][()]
        for evaluate, inputs, output, dying in steps:
            if isinstance(output, int):
                values[output] = evaluate(*map(read, inputs))
            else:
                for var, value in zip(output, evaluate(*map(read, inputs))):
                    values[var] = value
            for var in dying:
                values[var] = None
        return values[program.outputs[0]] if single else list(map(read, program.outputs))

    return run
