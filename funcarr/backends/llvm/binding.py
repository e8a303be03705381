"""Handing IR to LLVM."""

import contextlib
import functools
import os
from collections.abc import Iterator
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


@contextlib.contextmanager
def parsed(ir: str, target: Any) -> Iterator[Any]:
    """A checked module with its variables in registers. The emitter did the rest already."""
    with llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
        module.data_layout = str(target.target_data)
        module.verify()
        builder = llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options())
        _passes().run(module, builder)
        yield module
