"""Running a program on NumPy arrays, with each primitive's own evaluation."""

import functools
import operator
from functools import partial
from typing import Any

import numpy as np

from funcarr.core.constant import constant
from funcarr.core.primitive import Evaluate
from funcarr.core.program import Equation, Program, Var
from funcarr.core.types import FLOAT32, FLOAT64, ArrayType, NDArray

# On NumPy's floating scalars these give the same bits as the ufuncs, in a tenth of the time.
_OPERATORS: dict[Evaluate, Evaluate] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.negative: operator.neg,
}
_FLOATS = {ArrayType((), FLOAT32), ArrayType((), FLOAT64)}
_WORTH_DROPPING = 64


def _bound(program: Program, equation: Equation) -> Evaluate:
    evaluate = equation.primitive.evaluate
    if evaluate in _OPERATORS and program.types[equation.outputs[0]] in _FLOATS:
        return _OPERATORS[evaluate]
    return partial(evaluate, **dict(equation.params)) if equation.params else evaluate


def is_one_operation(program: Program) -> bool:
    """Whether it only applies one primitive to its inputs, in their order."""
    ends = [(equation.inputs, equation.outputs) for equation in program.equations[:2]]
    return ends == [(program.inputs, program.outputs)]


def as_numpy_function(program: Program, single: bool = False) -> Evaluate:
    """A function from the inputs to a list of the outputs, or with `single` to the only one.

    Each value is dropped after its last use. Floating-point warnings are the caller's to silence.
    """
    if single and is_one_operation(program) and not program.equations[0].primitive.multiple_results:
        return _bound(program, program.equations[0])
    start: list[Any] = [None] * len(program.types)
    steps: list[tuple[Evaluate, tuple[Var, ...], Any, list[Var] | None]] = []
    floats = [v for v in program.inputs if program.types[v] in _FLOATS]
    for equation, dying in zip(program.equations, program.last_uses()):
        primitive, inputs, _, outputs = equation
        if primitive is constant:
            start[outputs[0]] = _bound(program, equation)()[()]
            continue
        target = outputs if primitive.multiple_results else outputs[0]
        large = [v for v in dying if program.types[v].size > _WORTH_DROPPING]
        # Most steps of a long program only combine two small values.
        is_plain = len(inputs) == 2 and not (large or primitive.multiple_results)
        steps.append((_bound(program, equation), inputs, target, None if is_plain else large))

    def run(*arguments: NDArray) -> object:
        values = start.copy()
        read = values.__getitem__
        for var, argument in zip(program.inputs, arguments):
            values[var] = argument
        for var in floats:
            values[var] = values[var][()]
        for evaluate, inputs, output, dying in steps:
            if dying is None:
                values[output] = evaluate(values[inputs[0]], values[inputs[1]])
                continue
            if isinstance(output, int):
                values[output] = evaluate(*map(read, inputs))
            else:
                for var, value in zip(output, evaluate(*map(read, inputs))):
                    values[var] = value
            for var in dying:
                values[var] = None
        return values[program.outputs[0]] if single else list(map(read, program.outputs))

    return run


reference_function = functools.lru_cache(256)(as_numpy_function)
