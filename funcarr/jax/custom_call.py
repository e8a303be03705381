"""funcarr's code as a custom call inside an XLA executable.

XLA then does all that surrounds a call: it checks the arguments in C++, makes the results, and
keeps effects in order. funcarr's code reads and writes XLA's buffers where they lie. The structs
here are those of XLA's stable C interface, `xla/ffi/api/c_api.h`.
"""

import ctypes
import functools
import itertools
import sys
import traceback
import weakref
from collections.abc import Sequence
from ctypes import POINTER, Structure, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, ClassVar

import jax
import numpy as np

from funcarr.backends.cpu.executable import CpuExecutable
from funcarr.backends.cpu.runtime.python_api import keep_for_good
from funcarr.core.collector import collector_paused
from funcarr.core.devices import CPU
from funcarr.core.modes import outside_traces
from funcarr.core.program import Program

_TARGET = "funcarr_call"
_METADATA, _INTERNAL_ERROR = 1, 13
_VERSION = 0, 3  # of the interface. XLA takes handlers that are built for an older one
_DATA_OF_BUFFER, _VALUE_OF_SCALAR = 24, 8


def _struct(*fields: tuple[str, Any]) -> type[Structure]:
    return type("Struct", (Structure,), {"_fields_": [("struct_size", c_size_t), *fields]})


_NEXT = "extension", c_void_p
_Version = _struct(_NEXT, ("major", c_int), ("minor", c_int))
_Metadata = _struct(("version", _Version))
_Extension = _struct(("type", c_int), _NEXT, ("metadata", POINTER(_Metadata)))
_ErrorArguments = _struct(_NEXT, ("message", c_char_p), ("code", c_int))
_CreateError = ctypes.CFUNCTYPE(c_void_p, POINTER(_ErrorArguments))
_Api = _struct(_NEXT, ("version", _Version), ("internal", c_void_p), ("create_error", _CreateError))
_COUNT = ("size", c_int64), ("types", c_void_p)
_Buffers = _struct(_NEXT, *_COUNT, ("items", POINTER(c_int64)))
_Attributes = _struct(_NEXT, *_COUNT, ("names", c_void_p), ("items", POINTER(c_int64)))
_CallFrame = _struct(
    ("extension", POINTER(_Extension)),
    ("api", POINTER(_Api)),
    ("context", c_void_p),
    ("stage", c_int),
    ("arguments", _Buffers),
    ("results", _Buffers),
    ("attributes", _Attributes),
)
_word = c_int64.from_address


class _Compiled:
    """Native code. It is callable only so that XLA will keep it among an executable's callbacks."""

    by_number: ClassVar[weakref.WeakValueDictionary[int, "_Compiled"]] = (
        weakref.WeakValueDictionary()
    )
    _numbers: ClassVar = itertools.count()

    def __init__(self, program: Program) -> None:
        with collector_paused(), outside_traces():
            self._executable = CpuExecutable(program, CPU)
        self._in_place = {output for _, output in program.overwrites}
        self.number = next(self._numbers)
        self.by_number[self.number] = self

    def __call__(self, arguments: list[int], results: list[int]) -> None:
        if self._in_place:
            results = [x for k, x in enumerate(results) if k not in self._in_place]
        self._executable.run_at(arguments + results)


def _addresses(buffers: Any) -> list[int]:
    return [_word(x + _DATA_OF_BUFFER).value for x in buffers.items[: buffers.size]]


class _Environment:
    """XLA has the processor flush subnormal numbers, which funcarr's math routines rely on."""

    _Saved = ctypes.c_char * 1024

    def __init__(self) -> None:
        library = ctypes.PyDLL("ucrtbase" if sys.platform == "win32" else None)
        self._get, self.set = library.fegetenv, library.fesetenv
        self.usual = self.saved()

    def saved(self) -> object:
        self._get(found := self._Saved())
        return found


def _handle(environment: _Environment, pointer: Any) -> int | None:
    frame = pointer.contents
    if frame.extension and frame.extension.contents.type == _METADATA:
        version = frame.extension.contents.metadata.contents.version
        version.struct_size, version.major, version.minor = ctypes.sizeof(_Version), *_VERSION
        return None
    theirs = environment.saved()
    try:
        environment.set(environment.usual)
        number = _word(_word(frame.attributes.items[0] + _VALUE_OF_SCALAR).value).value
        _Compiled.by_number[number](_addresses(frame.arguments), _addresses(frame.results))
    except BaseException:  # JAX raises it as a `JaxRuntimeError`, as it does a callback's
        message = traceback.format_exc().encode(errors="replace")
        error = _ErrorArguments(ctypes.sizeof(_ErrorArguments), None, message, _INTERNAL_ERROR)
        return int(frame.api.contents.create_error(error))
    finally:
        environment.set(theirs)
    return None


@functools.cache
def _register() -> None:
    handler = ctypes.CFUNCTYPE(c_void_p, POINTER(_CallFrame))(
        functools.partial(_handle, _Environment())
    )
    keep_for_good(handler)
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(handler), platform="cpu")


def lowered(context: Any, program: Program, operands: Sequence[object]) -> Sequence[object]:
    """For a lowering rule: compile a program, and give the results of a call of it."""
    _register()
    compiled = _Compiled(program)
    context.module_context.add_host_callback(compiled)
    rule = jax.ffi.ffi_lowering(
        _TARGET,
        has_side_effect=program.has_effect,
        operand_output_aliases=dict(program.overwrites),
    )
    results: Sequence[object] = rule(context, *operands, number=np.int64(compiled.number))
    context.set_tokens_out(context.tokens_in)
    return results
