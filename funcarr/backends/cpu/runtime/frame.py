"""The frame: the words through which one call of a compiled program reaches the outside."""

import ctypes

from funcarr.backends.llvm.builder import Function, Value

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
