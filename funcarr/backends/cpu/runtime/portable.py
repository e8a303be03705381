"""Calling compiled code where the layout of Python's objects is not known to generated code.

Python makes the results and fills in the frame, which takes some microseconds for each array.
"""

import ctypes
from collections.abc import Sequence

import numpy as np

from funcarr.backends.cpu.runtime import frame, pool
from funcarr.backends.cpu.runtime.entry import Header, runtime
from funcarr.backends.cpu.runtime.patterns import Table
from funcarr.core.array import Array
from funcarr.core.types import ArrayType, NDArray


class PortableEntry:
    """A function from a list of dense, aligned NumPy arrays to the program's new outputs."""

    def __init__(self, table: Table, header: Header, outputs: Sequence[ArrayType]) -> None:
        self._table, self.header, self._outputs = table, table.row(*header), outputs
        self._arena_bytes = header.arena_bytes
        self._new_frame = ctypes.c_int64 * (frame.slot(header.slots) // 8)

    def __call__(self, inputs: Sequence[NDArray], _: None) -> list[Array]:
        outputs = list(map(_allocated, self._outputs))
        self.run_at([x.ctypes.data for x in (*inputs, *outputs)])
        return list(map(Array, outputs, self._outputs))

    def run_at(self, addresses: Sequence[int]) -> None:
        """Run on the memory of the inputs and then of the new outputs."""
        words = self._new_frame()
        end = frame.slot(len(addresses)) // 8
        words[frame.FIRST_SLOT // 8 : end : frame.SLOT_BYTES // 8] = [*addresses]
        if self._arena_bytes:
            arena = pool.lease(self._arena_bytes)
            words[frame.ARENA // 8] = arena.ctypes.data
        runtime().execute(self.header, words)  # ctypes raises any exception that it sets


def _allocated(type: ArrayType) -> NDArray:
    if type.nbytes < pool.SMALLEST_POOLED_RESULT:
        return np.empty(*type)
    return np.ndarray(type.shape, type.dtype, pool.lease(type.nbytes))
