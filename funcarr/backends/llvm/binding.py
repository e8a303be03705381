"""Handing IR to LLVM."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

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


def object_codes(
    texts: Sequence[str], targets: Sequence[Any], meanwhile: Callable[[], object]
) -> list[bytes]:
    """Each module compiled for its own target machine, all at once, while Python goes on."""
    with compiling, contextlib.ExitStack() as modules:
        if len(texts) == 1:
            return [targets[0].emit_object(modules.enter_context(parsed(texts[0], targets[0])))]
        # The threads need no lock, as no two share a context or a machine.
        emit = llvm.ffi.lib.LLVMPY_TargetMachineEmitToMemory._cfn
        with ThreadPoolExecutor(len(texts)) as threads:
            jobs = [
                threads.submit(
                    emit, target, modules.enter_context(parsed(text, target)), 1, _no_error()
                )
                for text, target in zip(texts, targets)
            ]
            try:
                meanwhile()
            finally:
                _wait_for(jobs)
        return [_contents(job.result()) for job in jobs]


def _no_error() -> object:
    return ctypes.byref(ctypes.c_char_p())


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
