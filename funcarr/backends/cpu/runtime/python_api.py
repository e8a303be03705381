"""What generated code needs to know about CPython's and NumPy's C interfaces."""

import ctypes
import functools
import sysconfig

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from funcarr.backends.llvm.builder import NULL, Function, Value, address
from funcarr.core.array import Array
from funcarr.primitives.capsules import c_function as c_function
from funcarr.primitives.capsules import capsule_contents

# Fields of an object, and those of an ndarray that NumPy's ABI fixes.
HEADER = object.__basicsize__
REFERENCE_COUNT, TYPE = 0, HEADER - 8
DATA, NDIM, DIMENSIONS, DESCRIPTOR, FLAGS = (HEADER + 8 * k for k in (0, 1, 2, 5, 6))
CONTIGUOUS_AND_ALIGNED, WRITEABLE = 0x101, 0x400
_NUMPY_FUNCTIONS = {"PyArray_NewFromDescr": 94, "PyArray_SetBaseObject": 282}
_NUMPY_ABI = 0x2000000  # the version in which those are its functions' slots


def keep_for_good(x: object) -> None:
    c_function("Py_IncRef", None, ctypes.py_object)(x)


def _numpy_function(slot: int) -> int:
    return _word(capsule_contents(_multiarray_umath._ARRAY_API)[1] + 8 * slot)


def _word(location: int) -> int:
    return ctypes.c_int64.from_address(location).value


@functools.cache
def knows_layout() -> bool:
    """Whether generated code may read objects at the offsets above, relying on the GIL.

    Where it may not, as in a free-threaded Python, calls go through `portable.py`.
    """
    if sysconfig.get_config_var("Py_GIL_DISABLED") or np.ndarray.__basicsize__ < FLAGS + 4:
        return False
    if ctypes.PYFUNCTYPE(ctypes.c_uint)(_numpy_function(0))() != _NUMPY_ABI:
        return False
    return _counts_references() and _knows_containers() and _knows_ndarray()


def _counts_references() -> bool:
    holders = [np.empty(0)]
    count = ctypes.c_int32.from_address(id(holders[0]) + REFERENCE_COUNT)
    alone = count.value
    holders *= 7
    return (alone, count.value) == (1, 7)


def _knows_containers() -> bool:
    sequences, probe = ((0,) * 5, [0] * 5), Array(object(), object())  # type: ignore[arg-type]
    return all(
        (_word(id(x) + TYPE), _word(id(x) + HEADER)) == (id(type(x)), 5) for x in sequences
    ) and {id(probe.buffer), id(probe.type)} <= set(_fields(probe))


def _knows_ndarray() -> bool:
    x = np.empty((3, 5), np.float32)
    words = [_word(id(x) + at) for at in (TYPE, DATA, DIMENSIONS, DESCRIPTOR)]
    halves = [ctypes.c_int32.from_address(id(x) + at).value for at in (NDIM, FLAGS)]
    is_placed = [*words[:2], words[3], *halves] == [
        id(np.ndarray), x.ctypes.data, id(x.dtype), x.ndim, x.flags.num
    ]  # fmt: skip
    # Only now is it known that the word between those is a pointer, and safe to follow.
    return is_placed and (_word(words[2]), _word(words[2] + 8)) == x.shape


def call(f: Function, name: str, result: str, *arguments: Value) -> Value:
    """Emit a call of a function of CPython's or of NumPy's."""
    if name in _NUMPY_FUNCTIONS:
        location = _numpy_function(_NUMPY_FUNCTIONS[name])
    else:
        location = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0
    assert location
    return f.call(address(location), result, *arguments)


def retained(f: Function, x: Value) -> Value:
    call(f, "Py_IncRef", "void", x)
    return x


def release(f: Function, *objects: Value) -> None:
    """Give up a reference to each. Null is allowed."""
    for x in objects:
        call(f, "Py_DecRef", "void", x)


def or_fail(f: Function, x: Value, *owned: Value) -> Value:
    """`x`, unless it is null: then the function releases what it owns, and returns null too."""
    with f.when(f.op("icmp eq", x, NULL), likely=False):
        release(f, *owned)
        f.ret(NULL)
    return x


def call_with_integer(f: Function, function: Value, number: Value) -> Value:
    """`function(number)` in Python: a new reference, or null with an exception set."""
    argument, result = call(f, "PyLong_FromLongLong", "ptr", number), f.variable(NULL)
    with f.when(f.op("icmp ne", argument, NULL)):
        f.store(call(f, "PyObject_CallOneArg", "ptr", function, argument), result)
        release(f, argument)
    return f.load("ptr", result)


def pointer_to(x: object) -> Value:
    """An object that something else keeps alive."""
    return address(id(x))


def array_field(name: str) -> int:
    """Where an `Array` keeps one of its attributes."""
    probe = Array(object(), object())  # type: ignore[arg-type]
    return 8 * _fields(probe).index(id(getattr(probe, name)))


def _fields(x: Array) -> list[int]:
    return list((ctypes.c_int64 * (Array.__basicsize__ // 8)).from_address(id(x)))
