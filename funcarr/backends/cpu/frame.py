"""The frame: the words through which one call of a compiled program reaches the outside."""

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcarr.backends.llvm.builder import Function, Value
from funcarr.compiler.loops import Evaluation
from funcarr.core.tracing import quiet_context
from funcarr.core.types import ArrayType, NDArray

# The error is 0, the number of a failed check counted from 1, or RAISED. Its detail follows.
ERROR, ARENA = 0, 16
ALONE_UNTIL = 24  # the time until which short jobs stay on the calling thread
RAISED = -1  # Python has the exception already

# An argument's slot has the address of its data, the object that owns that, and room for a number.
FIRST_SLOT, SLOT_BYTES = 64, 24
OWNER, NUMBER = 8, 16


def slot(number: int) -> int:
    return FIRST_SLOT + SLOT_BYTES * number


def read_error(f: Function, frame: Value) -> Value:
    return f.here(f"load atomic i64, {f.offset(frame, ERROR)} monotonic, align 8", "i64")


def words(location: int, count: int) -> list[int]:
    return list((ctypes.c_int64 * count).from_address(location))


def _view(location: int, type: ArrayType) -> NDArray:
    memory: Any = (ctypes.c_char * type.nbytes).from_address(location) if type.size else None
    return np.ndarray(type.shape, type.dtype, memory)


def callback(
    evaluation: Evaluation, types: Sequence[ArrayType], results: int
) -> Callable[[int], None]:
    """An evaluation as a function of the address of its arguments' addresses."""
    primitive, params = evaluation
    addresses, count = struct.Struct(f"{len(types)}q"), len(types) - results

    @functools.lru_cache(2)  # a loop passes the same buffers again and again
    def views(packed: bytes) -> tuple[list[NDArray], list[NDArray]]:
        arrays = list(map(_view, addresses.unpack(packed), types))
        return arrays[:count], arrays[count:]

    def evaluate(location: int) -> None:
        operands, outputs = views(ctypes.string_at(location, addresses.size))
        found = quiet_context().run(primitive.evaluate, *operands, **params)
        for output, value in zip(outputs, primitive.as_list(found)):
            np.copyto(output, value, casting="unsafe")

    return evaluate
