"""The reference back end: each equation is its primitive's NumPy evaluation."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from funcarr.core.array import Array
from funcarr.core.devices import Device
from funcarr.core.program import Program
from funcarr.core.tracing import quiet_context


class NumPyExecutable:
    """A program as a list of calls, with each value dropped after its last use."""

    def __init__(self, program: Program, device: Device) -> None:
        self._program, self._output_types = program, program.output_types
        self._steps = [
            (
                partial(primitive.evaluate, **dict(params)) if params else primitive.evaluate,
                inputs,
                outputs if primitive.multiple_results else outputs[0],
                dying,
            )
            for (primitive, inputs, params, outputs), dying in zip(
                program.equations, program.last_uses()
            )
        ]

    def __call__(self, arguments: Sequence[Array], /) -> list[Array]:
        values: list[Any] = [None] * len(self._program.types)
        for var, x in zip(self._program.inputs, arguments, strict=True):
            values[var] = x.buffer
        quiet_context().run(self._run, values)
        outputs = zip(self._program.outputs, self._output_types)
        return [Array(np.asarray(values[var]), type) for var, type in outputs]

    def resident(self, constants: Sequence[Array], /) -> list[Array]:
        return list(constants)

    def shortcut(self, args: Any, kwargs: Any, constants: Sequence[Array], result: Any) -> None:
        return None

    def _run(self, values: list[Any]) -> None:
        read = values.__getitem__
        for evaluate, inputs, output, dying in self._steps:
            if isinstance(output, int):
                values[output] = evaluate(*map(read, inputs))
            else:
                for var, value in zip(output, evaluate(*map(read, inputs))):
                    values[var] = value
            for var in dying:
                values[var] = None


compile = NumPyExecutable
