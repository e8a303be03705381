"""The frame: the words through which one call of a compiled program reaches the outside."""

import ctypes
from collections.abc import Callable, Sequence

import numpy as np

from funcarr.backends.llvm.builder import Function, Value
from funcarr.core.types import ArrayType, NDArray

# The error is 0, the number of a failed check counted from 1, or RAISED.
ERROR, DETAIL, ARENA = 0, 8, 16
RAISED = -1  # Python has the exception already

# Each argument's slot has the address of its data, the object that owns that, and room for a number.
FIRST_SLOT, SLOT_BYTES = 64, 24
OWNER, NUMBER = 8, 16


def slot(number: int) -> int:
    return FIRST_SLOT + SLOT_BYTES * number


def read_error(f: Function, frame: Value) -> Value:
    return f.here(f"load atomic i64, {f.offset(frame, ERROR)} monotonic, align 8", "i64")


def words(location: int, count: int) -> list[int]:
    return list((ctypes.c_int64 * count).from_address(location))


def on_arrays(function: Callable[..., None], types: Sequence[ArrayType]) -> Callable[[int], None]:
    """A function of NumPy arrays, as a function of the address of their addresses."""

    def view(location: int, type: ArrayType) -> NDArray:
        if not type.size:
            return np.empty(type.shape, type.dtype)
        return np.ndarray(
            type.shape, type.dtype, (ctypes.c_char * type.nbytes).from_address(location)
        )

    return lambda location: function(*map(view, words(location, len(types)), types))
