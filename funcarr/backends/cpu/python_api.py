"""What generated code needs to know about CPython's and NumPy's C interfaces."""

import ctypes
from typing import Any

from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from funcarr.backends.llvm.builder import NULL, Function, Value, address
from funcarr.core.array import Array

# Fields of an object, and those of an ndarray that NumPy's ABI fixes.
HEADER = object.__basicsize__
REFERENCE_COUNT, TYPE = 0, HEADER - 8
DATA, NDIM, DIMENSIONS, DESCRIPTOR, FLAGS = (HEADER + 8 * k for k in (0, 1, 2, 5, 6))
CONTIGUOUS_AND_ALIGNED, WRITEABLE = 0x101, 0x400
_NUMPY_FUNCTIONS = {"PyArray_NewFromDescr": 94, "PyArray_SetBaseObject": 282}


def c_function(name: str, result: Any, *parameters: Any) -> Any:
    """A function of CPython's, without changing the declaration that other code shares."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def keep_for_good(x: object) -> None:
    c_function("Py_IncRef", None, ctypes.py_object)(x)


def capsule_contents(capsule: object) -> tuple[bytes, int]:
    name = c_function("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)(capsule)
    get = c_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return name, get(capsule, name)


def call(f: Function, name: str, result: str, *arguments: Value) -> Value:
    """Emit a call of a function of CPython's or of NumPy's."""
    if name in _NUMPY_FUNCTIONS:
        table = capsule_contents(_multiarray_umath._ARRAY_API)[1]
        location = ctypes.c_void_p.from_address(table + 8 * _NUMPY_FUNCTIONS[name]).value
    else:
        location = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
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
    fields = (ctypes.c_void_p * (Array.__basicsize__ // 8)).from_address(id(probe))
    return 8 * list(fields).index(id(getattr(probe, name)))
