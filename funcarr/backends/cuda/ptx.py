"""Turning LLVM IR into PTX, which NVIDIA's driver assembles for the card at hand."""

import functools
from typing import Any

import llvmlite.binding as llvm

from funcarr.backends.llvm.binding import compiling, parsed

__all__ = ["HEADER", "OLDEST_ARCHITECTURE", "assemble"]

OLDEST_ARCHITECTURE = 75
_TRIPLE = "nvptx64-nvidia-cuda"
HEADER = f"""target triple = "{_TRIPLE}"
target datalayout = "e-p6:32:32-i64:64-i128:128-i256:256-v16:16-v32:32-n16:32:64\""""


@functools.cache
def _target_machine() -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(_TRIPLE)
    return target.create_target_machine(f"sm_{OLDEST_ARCHITECTURE}", "+ptx70", opt=2)


def assemble(ir: str) -> str:
    """PTX in which `+ - * / sqrt` each name their rounding, so that nothing may fuse them.

    The driver optimises PTX itself, and so LLVM needs few passes.
    """
    with compiling, parsed(ir, _target_machine()) as module:
        return str(_target_machine().emit_assembly(module))
