"""funcarr's code as a custom call inside an XLA executable.

XLA then does all that surrounds a call: it checks the arguments in C++, makes the results, and
keeps effects in order. funcarr's code reads and writes XLA's buffers where they lie. The structs
here are those of XLA's stable C interface, `xla/ffi/api/c_api.h`.
"""

import ctypes
import functools
import itertools
import sys
import threading
import traceback
import weakref
from collections.abc import Sequence
from ctypes import POINTER, Structure, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, ClassVar

import jax
import numpy as np
from jax.interpreters import mlir

from funcarr.backends.cpu.executable import CpuExecutable
from funcarr.backends.cpu.machine import NativeCode, host
from funcarr.backends.cpu.runtime import python_api as python
from funcarr.backends.llvm.builder import NULL, Function, Value, address
from funcarr.core.collector import collector_paused
from funcarr.core.devices import CPU
from funcarr.core.modes import outside_traces
from funcarr.core.program import Program

_TARGET = "funcarr_call"
_METADATA, _INTERNAL_ERROR = 1, 13
_VERSION = 0, 3  # of the interface. XLA takes handlers that are built for an older one
_DATA_OF_BUFFER, _VALUE_OF_SCALAR = 24, 8
_FENV_BYTES = 1024  # more than any C library's `fenv_t`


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
_INTERRUPTED = _ErrorArguments(ctypes.sizeof(_ErrorArguments), None, b"stopped", _INTERNAL_ERROR)
_word = c_int64.from_address


class Compiled:
    """Native code. It is callable only so that XLA will keep it among an executable's callbacks."""

    by_number: ClassVar[weakref.WeakValueDictionary[int, "Compiled"]] = (
        weakref.WeakValueDictionary()
    )
    _numbers: ClassVar = itertools.count()

    def __init__(self, program: Program) -> None:
        with collector_paused(), outside_traces():
            self._executable = CpuExecutable(program, CPU)
        self.has_effect, self.overwrites = program.has_effect, dict(program.overwrites)
        self._inputs, in_place = len(program.inputs), set(self.overwrites.values())
        self._new = [k for k in range(len(program.outputs)) if k not in in_place]
        self.number = next(self._numbers)
        self.by_number[self.number] = self

    def __call__(self, frame: Any) -> None:
        """Any tokens come after the arrays."""
        results = frame.results.items
        buffers = frame.arguments.items[: self._inputs] + [results[k] for k in self._new]
        self._executable.run_at([_word(x + _DATA_OF_BUFFER).value for x in buffers])


def _handle(location: int) -> int:
    """What XLA asks of the handler. It gives the address of an error, or 0."""
    frame = _CallFrame.from_address(location)
    if frame.extension and frame.extension.contents.type == _METADATA:
        version = frame.extension.contents.metadata.contents.version
        version.struct_size, version.major, version.minor = ctypes.sizeof(_Version), *_VERSION
        return 0
    try:
        number = _word(_word(frame.attributes.items[0] + _VALUE_OF_SCALAR).value).value
        Compiled.by_number[number](frame)
    except Exception:  # JAX raises it as a `JaxRuntimeError`, as it does a callback's
        message = traceback.format_exc().encode(errors="replace")
        error = _ErrorArguments(ctypes.sizeof(_ErrorArguments), None, message, _INTERNAL_ERROR)
        return int(frame.api.contents.create_error(error))
    return 0


def _emit_interruption(f: Function, frame: Value) -> Value:
    """An error for XLA. The exception is raised again as soon as its thread is back in Python."""
    kind = python.retained(f, python.call(f, "PyErr_Occurred", "ptr"))
    python.call(f, "PyErr_Clear", "void")
    thread = python.call(f, "PyThread_get_thread_ident", f"i{8 * ctypes.sizeof(ctypes.c_ulong)}")
    python.call(f, "PyThreadState_SetAsyncExc", "i32", thread, kind)
    python.release(f, kind)
    create = f.load("ptr", f.load("ptr", frame, _CallFrame.api.offset), _Api.create_error.offset)
    return f.call(create, "ptr", address(ctypes.addressof(_INTERRUPTED)))


def _emit_handling(f: Function, frame: Value) -> Value:
    """Not a callback of `ctypes`, which gives XLA rubbish if Ctrl-C comes before any `try`."""
    state, error = python.call(f, "PyGILState_Ensure", "i32"), f.variable(NULL)
    location = f.cast("ptrtoint", frame, "i64")
    result = python.call_with_integer(f, python.pointer_to(_handle), location)
    with f.when(f.op("icmp ne", result, NULL)):
        f.store(python.call(f, "PyLong_AsVoidPtr", "ptr", result), error)
        python.release(f, result)
    with f.when(f.op("icmp eq", result, NULL), likely=False):
        f.store(_emit_interruption(f, frame), error)
    python.call(f, "PyGILState_Release", "void", state)
    return f.load("ptr", error)


def _handler() -> NativeCode:
    """XLA has the processor flush subnormal numbers, which funcarr's math routines rely on."""
    library, module = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None), host().module()
    library.fegetenv(usual := ctypes.create_string_buffer(_FENV_BYTES))
    save, restore = (
        address(ctypes.cast(function, c_void_p).value or 0)
        for function in (library.fegetenv, library.fesetenv)
    )
    f = module.function("handler", "ptr", ["ptr"])
    f.call(save, "i32", theirs := f.alloca(_FENV_BYTES))
    f.call(restore, "i32", module.constant(usual.raw))
    error = _emit_handling(f, *f.parameters)
    f.call(restore, "i32", theirs)
    f.ret(error)
    return NativeCode(module, optimizes=False)


@functools.cache
def _register() -> None:
    code = _handler()
    python.keep_for_good((code, _handle, _INTERRUPTED))
    handler = ctypes.CFUNCTYPE(None)(code.address("handler"))
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(handler), platform="cpu")


_registering = threading.Lock()  # XLA refuses a second handler of one name


def lowered(context: Any, compiled: Compiled, operands: Sequence[object]) -> Sequence[object]:
    """For a lowering rule: the results of a call of native code.

    JAX's tokens pass through the call, which keeps its effects in their place among others.
    """
    with _registering:
        _register()
    context.module_context.add_host_callback(compiled)
    rule = jax.ffi.ffi_lowering(
        _TARGET,
        has_side_effect=compiled.has_effect,
        operand_output_aliases=compiled.overwrites,
    )
    tokens, count = dict(context.tokens_in.items()), len(context.avals_out)
    more = [jax.make_jaxpr(jax.lax.create_token)().out_avals[0] for _ in tokens]
    wider = context.replace(
        avals_in=[*context.avals_in, *more], avals_out=[*context.avals_out, *more]
    )
    results = list(rule(wider, *operands, *tokens.values(), number=np.int64(compiled.number)))
    context.set_tokens_out(mlir.TokenSet(dict(zip(tokens, results[count:]))))
    return results[:count]
