"""Reading the addresses that extension modules export."""

import ctypes
from typing import Any


def c_function(name: str, result: Any, *parameters: Any) -> Any:
    """A function of CPython's, without changing the declaration that other code shares."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def capsule_contents(capsule: object) -> tuple[bytes, int]:
    name = c_function("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)(capsule)
    get = c_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return name, get(capsule, name)
