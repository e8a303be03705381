"""The native code that all programs share: the entry from Python, and the way back."""

import ctypes
from collections.abc import Callable
from typing import NamedTuple

from funcarr.backends.cpu.machine import NativeCode, host
from funcarr.backends.cpu.runtime import frame, pacing, patterns, pool, threads
from funcarr.backends.cpu.runtime import python_api as python
from funcarr.backends.llvm.binding import compiling
from funcarr.backends.llvm.builder import NULL, TRUE, Function, Module, Value, integer

_METH_FASTCALL = 0x80


class Header(NamedTuple):
    """The words that describe one entry. Patterns and objects are given by address."""

    main: int
    inputs: int
    slots: int
    arena_bytes: int
    releases_gil: int
    pacing: int  # its record, or 0 if the program uses no threads
    raise_failure: int
    args_pattern: int = 0
    kwargs_pattern: int = 0
    constants_pattern: int = 0
    constants: int = 0
    result_pattern: int = 0


class Runtime:
    """The addresses of the shared functions."""

    def __init__(self) -> None:
        module = host().module()
        _define_poll(module)
        _define_call_python(module)
        threads.define(module)
        self._start_workers = lambda _: threads.start(self._code.address("worker"))
        _define_execute(module, python.pointer_to(self._start_workers))
        if python.knows_layout():
            pool.define(module)
            patterns.define(module)
            _define_run(module)
            _define_entry(module)
        code = NativeCode.of(module, optimizes=False)
        self._code: NativeCode = code
        self.functions = {name: code.address(name) for name in ("poll", "call_python", "parallel")}
        self.execute = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(
            code.address("execute")
        )
        self._name = ctypes.create_string_buffer(b"compiled")
        self._method = (ctypes.c_int64 * 4)(
            ctypes.addressof(self._name), code.address("entry"), _METH_FASTCALL, 0
        )
        self._new_function = python.c_function(
            "PyCFunction_NewEx",
            ctypes.py_object,
            ctypes.c_void_p,
            ctypes.py_object,
            ctypes.c_void_p,
        )
        python.keep_for_good(self)  # workers outlive the interpreter

    def entry(self, table: patterns.Table, header: Header) -> Callable[[object, object], object]:
        """A built-in function of `(args, kwargs)`. It gives `NotImplemented` unless they match."""
        return self._new_function(self._method, (table.row(*header), table), None)  # type: ignore[no-any-return]


_instance: list[Runtime] = []


def runtime() -> Runtime:
    if not _instance:
        with compiling:
            _instance[:] = _instance or [Runtime()]
    return _instance[0]


def _holding_gil(f: Function, call_frame: Value, raised: Callable[[], Value]) -> None:
    state = python.call(f, "PyGILState_Ensure", "i32")
    with f.when(raised()):
        f.here(
            f"atomicrmw xchg {f.offset(call_frame, frame.ERROR)}, i64 {frame.RAISED} seq_cst", "i64"
        )
    python.call(f, "PyGILState_Release", "void", state)


def _define_poll(module: Module) -> None:
    """`poll(frame, worker)`: on the calling thread, run Python's signal handlers."""
    f = module.function("poll", "void", ["ptr", "i64"])
    call_frame, worker = f.parameters
    with f.when(f.op("icmp eq", f.op("or", worker, frame.read_error(f, call_frame)), 0)):
        _holding_gil(
            f, call_frame, lambda: f.op("icmp ne", python.call(f, "PyErr_CheckSignals", "i32"), 0)
        )
    f.ret()


def _define_call_python(module: Module) -> None:
    """`call_python(frame, function, address)`, on the calling thread."""
    f = module.function("call_python", "void", ["ptr"] * 3)
    call_frame, function, argument = f.parameters

    def raised() -> Value:
        result = python.call_with_integer(f, function, f.cast("ptrtoint", argument, "i64"))
        python.release(f, result)
        return f.op("icmp eq", result, NULL)

    _holding_gil(f, call_frame, raised)
    f.ret()


def _field(f: Function, header: Value, name: str, element: str = "i64") -> Value:
    return f.load(element, header, 8 * Header._fields.index(name))


def _is_set(f: Function, header: Value, name: str) -> Value:
    return f.op("icmp ne", _field(f, header, name), 0)


def _define_execute(module: Module, start_workers: Value) -> None:
    """`execute(header, frame)`, for a frame that is filled in: 0, or 1 with an exception set."""
    f = module.function("execute", "i32", ["ptr", "ptr"])
    header, call_frame = f.parameters
    is_paced, releases_gil = (_is_set(f, header, name) for name in ("pacing", "releases_gil"))
    with f.when(is_paced), f.when(f.negated(threads.has_started(f))):
        started = python.call_with_integer(f, start_workers, integer(0))
        with f.when(f.op("icmp eq", started, NULL), likely=False):
            f.ret(integer(1, "i32"))
        python.release(f, started)
    thread = f.variable(NULL)
    with f.when(releases_gil):
        f.store(python.call(f, "PyEval_SaveThread", "ptr"), thread)
    main, record = _field(f, header, "main", "ptr"), _field(f, header, "pacing", "ptr")
    with f.when(is_paced), pacing.paced(f, record, call_frame):
        f.call(main, "void", call_frame)
    with f.when(f.negated(is_paced)):
        f.call(main, "void", call_frame)
    with f.when(releases_gil):
        python.call(f, "PyEval_RestoreThread", "void", f.load("ptr", thread))
    error = frame.read_error(f, call_frame)
    with f.when(f.op("icmp sgt", error, 0), likely=False):
        python.call_with_integer(
            f, _field(f, header, "raise_failure", "ptr"), f.cast("ptrtoint", call_frame, "i64")
        )
    f.ret(f.cast("zext", f.op("icmp ne", error, 0), "i32"))


def _define_run(module: Module) -> None:
    """`run(header, frame)`, for a frame that has its arguments: the result, or null on an error."""
    f = module.function("run", "ptr", ["ptr", "ptr"], "internal")
    header, call_frame = f.parameters
    arena, pattern = f.variable(NULL), _field(f, header, "result_pattern", "ptr")
    result = python.or_fail(f, f.call("make", "ptr", pattern, call_frame))
    with f.when(_is_set(f, header, "arena_bytes")):
        block = f.call("take", "ptr", _field(f, header, "arena_bytes"))
        f.store(python.or_fail(f, block, result), arena)
        f.store(pool.aligned_data(f, f.load("ptr", arena)), call_frame, frame.ARENA)
    has_failed = f.op("icmp ne", f.call("execute", "i32", header, call_frame), 0)
    python.release(f, f.load("ptr", arena))
    f.ret(python.or_fail(f, f.select(has_failed, NULL, result), result))


def _define_entry(module: Module) -> None:
    f = module.function("entry", "ptr", ["ptr", "ptr", "i64"])
    own, arguments, _ = f.parameters
    header = python.call(
        f, "PyLong_AsVoidPtr", "ptr", python.call(f, "PyTuple_GetItem", "ptr", own, integer(0))
    )
    size = f.op("add", f.op("mul", _field(f, header, "slots"), frame.SLOT_BYTES), frame.FIRST_SLOT)
    call_frame = python.call(f, "PyMem_Calloc", "ptr", size, integer(1))
    with f.when(f.op("icmp eq", call_frame, NULL), likely=False):
        f.ret(python.call(f, "PyErr_NoMemory", "ptr"))
    trees = {
        "args": f.load("ptr", arguments),
        "kwargs": f.load("ptr", arguments, 8),
        "constants": _field(f, header, "constants", "ptr"),
    }
    matches = TRUE
    for name, tree in trees.items():
        pattern = _field(f, header, f"{name}_pattern", "ptr")
        matches = f.op("and", matches, f.call("match", "i1", pattern, call_frame, tree))
    result = f.variable(python.pointer_to(NotImplemented))
    with f.when(matches):
        f.store(f.call("run", "ptr", header, call_frame), result)
    with f.when(f.negated(matches)):
        python.retained(f, python.pointer_to(NotImplemented))
    with f.each(_field(f, header, "inputs")) as k:
        slot = f.offset(call_frame, f.op("mul", k, frame.SLOT_BYTES))
        python.release(f, f.load("ptr", slot, frame.FIRST_SLOT + frame.OWNER))
    python.call(f, "PyMem_Free", "void", call_frame)
    f.ret(f.load("ptr", result))
