"""The reference back end: each equation is its primitive's NumPy evaluation."""

from collections.abc import Sequence

import numpy as np

from funcarr.core.array import Array
from funcarr.core.devices import Device
from funcarr.core.primitive import quiet_context
from funcarr.core.program import Program
from funcarr.primitives.reference import as_numpy_function
from funcarr.pytree import PyTree


class NumPyExecutable:
    def __init__(self, program: Program, device: Device) -> None:
        self._function, self._types = as_numpy_function(program), program.output_types

    def __call__(self, arguments: Sequence[Array], /) -> list[Array]:
        outputs = quiet_context().run(self._function, *[x.buffer for x in arguments])
        return list(map(Array, map(np.asarray, outputs), self._types))

    def overwritable(self, x: Array, is_alone: bool) -> Array:
        return x  # results always get new memory

    def resident(self, constants: Sequence[Array], /) -> list[Array]:
        return list(constants)

    def shortcut(
        self, args: PyTree, kwargs: PyTree, constants: Sequence[Array], result: PyTree
    ) -> None:
        return None


compile = NumPyExecutable
