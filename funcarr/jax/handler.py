"""The function that XLA calls, as generated code.

It runs a small program by itself, in half the time that a call through Python takes, and hands any
other to Python. A callback of `ctypes` could not do even that: it gives XLA rubbish if Ctrl-C comes
before the first `try`.
"""

import ctypes
import sys
from collections.abc import Callable, Sequence

from funcarr.backends.cpu.executable import CpuExecutable
from funcarr.backends.cpu.machine import NativeCode, host
from funcarr.backends.cpu.runtime import frame
from funcarr.backends.cpu.runtime import python_api as python
from funcarr.backends.cpu.runtime.entry import runtime
from funcarr.backends.llvm.builder import NULL, Function, Value, address, integer
from funcarr.jax import ffi

_FENV_BYTES = 1024  # more than any C library's `fenv_t`
_STACK_BYTES = 16 << 10  # for a small program's frame, and as much again for its arena
_HEADER, _INPUTS, _OUTPUTS, _POSITIONS = range(0, 32, 8)  # the fields of a plan
_STOPPED = ffi.error_arguments("the call was interrupted")


def plan_of(
    executable: CpuExecutable, inputs: int, outputs: Sequence[int]
) -> ctypes.Array[ctypes.c_int64] | None:
    """What the handler needs to run a program by itself. `outputs` are among XLA's results."""
    found = executable.for_native_caller()
    if not found or max(found[1], frame.slot(inputs + len(outputs))) > _STACK_BYTES:
        return None
    words = found[0], inputs, len(outputs), *outputs
    return (ctypes.c_int64 * len(words))(*words)


def _function_at(function: object) -> Value:
    return address(ctypes.cast(function, ctypes.c_void_p).value or 0)  # type: ignore[arg-type]


def _item(f: Function, call: Value, field: str, index: Value | int) -> Value:
    """An argument, a result or an attribute."""
    items = (ffi.Attributes if field == "attributes" else ffi.Buffers).items.offset
    first = f.load("ptr", call, getattr(ffi.CallFrame, field).offset + items)
    return f.load("ptr", f.offset(first, index, "i64"))


def _planned(f: Function, call: Value) -> Value:
    """The address of the call's plan, which is its second attribute, or null."""
    plan = f.variable(NULL)
    with f.when(f.op("icmp eq", f.load("ptr", call, ffi.CallFrame.extension.offset), NULL)):
        scalar = _item(f, call, "attributes", 1)
        f.store(f.load("ptr", f.load("ptr", scalar, ffi.VALUE_OF_SCALAR)), plan)
    return f.load("ptr", plan)


def _run_plan(f: Function, call: Value, plan: Value) -> Value:
    """Whether it failed, with an exception set."""
    words, inputs = f.alloca(_STACK_BYTES), f.load("i64", plan, _INPUTS)
    for offset in range(0, frame.FIRST_SLOT, 8):
        f.store(integer(0), words, offset)
    f.store(f.alloca(_STACK_BYTES), words, frame.ARENA)

    def fill(slot: Value, buffer: Value) -> None:
        place = f.offset(words, f.op("mul", slot, frame.SLOT_BYTES))
        f.store(f.load("ptr", buffer, ffi.DATA_OF_BUFFER), place, frame.FIRST_SLOT)

    with f.each(inputs) as k:
        fill(k, _item(f, call, "arguments", k))
    with f.each(f.load("i64", plan, _OUTPUTS)) as k:
        position = f.load("i64", f.offset(plan, k, "i64"), _POSITIONS)
        fill(f.op("add", inputs, k), _item(f, call, "results", position))
    status = f.call(_function_at(runtime().execute), "i32", f.load("ptr", plan, _HEADER), words)
    return f.op("icmp ne", status, 0)


def _interruption(f: Function, call: Value) -> Value:
    """An error for XLA. The exception is raised again as soon as its thread is back in Python."""
    kind = python.retained(f, python.call(f, "PyErr_Occurred", "ptr"))
    python.call(f, "PyErr_Clear", "void")
    thread = python.call(f, "PyThread_get_thread_ident", f"i{8 * ctypes.sizeof(ctypes.c_ulong)}")
    python.call(f, "PyThreadState_SetAsyncExc", "i32", thread, kind)
    python.release(f, kind)
    api = f.load("ptr", call, ffi.CallFrame.api.offset)
    create = f.load("ptr", api, ffi.Api.create_error.offset)
    return f.call(create, "ptr", address(ctypes.addressof(_STOPPED)))


def _handled(f: Function, call: Value, in_python: Value) -> Value:
    """XLA's error, or null."""
    plan, error = _planned(f, call), f.variable(NULL)
    with f.when(f.op("icmp ne", plan, NULL)), f.when(_run_plan(f, call, plan), likely=False):
        f.store(_interruption(f, call), error)
    with f.when(f.op("icmp eq", plan, NULL)):
        result = python.call_with_integer(f, in_python, f.cast("ptrtoint", call, "i64"))
        with f.when(f.op("icmp ne", result, NULL)):
            f.store(python.call(f, "PyLong_AsVoidPtr", "ptr", result), error)
            python.release(f, result)
        with f.when(f.op("icmp eq", result, NULL), likely=False):
            f.store(_interruption(f, call), error)
    return f.load("ptr", error)


def new_handler(in_python: Callable[[int], int]) -> int:
    """Its address. `in_python` goes from the address of a call to that of an error, or to 0."""
    library, module = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None), host().module()
    library.fegetenv(usual := ctypes.create_string_buffer(_FENV_BYTES))
    f = module.function("handler", "ptr", ["ptr"])
    # XLA has the processor flush subnormal numbers, which funcarr's math routines rely on.
    f.call(_function_at(library.fegetenv), "i32", theirs := f.alloca(_FENV_BYTES))
    f.call(_function_at(library.fesetenv), "i32", module.constant(usual.raw))
    state = python.call(f, "PyGILState_Ensure", "i32")
    error = _handled(f, f.parameters[0], python.pointer_to(in_python))
    python.call(f, "PyGILState_Release", "void", state)
    f.call(_function_at(library.fesetenv), "i32", theirs)
    f.ret(error)
    code = NativeCode.of(module, optimizes=False)
    python.keep_for_good((code, in_python, _STOPPED))
    return code.address("handler")
