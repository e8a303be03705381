"""Handing IR to LLVM."""

import contextlib
import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Self

import llvmlite.binding as llvm

# Every call into LLVM takes this lock, those of finalisers included. A fork waits for it.
compiling = llvm.ffi.lib._lock


def _release() -> None:
    compiling.__exit__(None, None, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiling.__enter__, after_in_parent=_release, after_in_child=_release
    )


@functools.cache
def _passes() -> Any:
    """One for all modules, since llvmlite never frees a pass manager."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    return passes


class Compilers(contextlib.ExitStack):
    """Threads that compile modules while Python goes on, inside a `with` block.

    They need no lock, as no two share a context or a machine. `target(0)` is the caller's machine.
    """

    def __init__(self, target: Callable[[int], Any], threads: int) -> None:
        super().__init__()
        self._target, self._count = target, threads
        self._idle: list[Any] = []
        self._jobs: list[Future[object]] = []

    def __enter__(self) -> Self:
        self.enter_context(compiling)
        self._modules = self.enter_context(contextlib.ExitStack())
        self._threads = self.enter_context(ThreadPoolExecutor(self._count))
        self.callback(_wait_for, self._jobs)
        return self

    def start(self, text: str) -> None:
        """Compile a module as soon as a thread is free."""
        if len(self._jobs) < self._count:
            self._idle.append(self._target(len(self._jobs) + 1))
        module, is_taken = self._parsed(text), threading.Event()
        has_free_thread = sum(not job.done() for job in self._jobs) < self._count
        self._jobs.append(self._threads.submit(self._emit, module, is_taken))
        if has_free_thread:  # which would else wait milliseconds for the GIL
            is_taken.wait()

    def finish(self, text: str) -> list[bytes]:
        """The object code of each module. This last one is compiled on the caller's thread."""
        last = self._target(0).emit_object(self._parsed(text))
        return [*(_contents(job.result()) for job in self._jobs), last]

    def _parsed(self, text: str) -> object:
        return self._modules.enter_context(parsed(text, self._target(0)))

    def _emit(self, module: object, is_taken: threading.Event) -> object:
        is_taken.set()
        target, no_error = self._idle.pop(), ctypes.byref(ctypes.c_char_p())
        buffer = llvm.ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn(target, module, 1, no_error)
        self._idle.append(target)
        return buffer


def _wait_for(jobs: Sequence[Future[Any]]) -> None:
    """Ctrl-C must wait too, however often it is pressed: the modules are freed after this."""
    try:
        wait(jobs)
    except BaseException:
        _wait_for(jobs)
        raise


def _contents(buffer: object) -> bytes:
    lib = llvm.ffi.lib
    assert buffer, "LLVM cannot write object code for this processor"
    try:
        return ctypes.string_at(lib.LLVMPY_GetBufferStart(buffer), lib.LLVMPY_GetBufferSize(buffer))
    finally:
        lib.LLVMPY_DisposeMemoryBuffer(buffer)


@contextlib.contextmanager
def parsed(ir: str, target: Any) -> Iterator[Any]:
    """A checked module with its variables in registers. The emitter did the rest already."""
    with llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
        module.data_layout = str(target.target_data)
        module.verify()
        builder = llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options())
        _passes().run(module, builder)
        yield module
