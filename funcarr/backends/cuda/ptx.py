"""Turning LLVM IR into PTX, which NVIDIA's driver assembles for the card at hand."""

import functools
from typing import Any

import llvmlite.binding as llvm

from funcarr.backends.llvm.binding import compiling, parsed

__all__ = [
    "HEADER",
    "OLDEST_ARCHITECTURE",
    "OVERLAPPING_ARCHITECTURE",
    "WAIT_FOR_PREVIOUS",
    "assemble",
]

OLDEST_ARCHITECTURE, OVERLAPPING_ARCHITECTURE = 75, 90
WAIT_FOR_PREVIOUS = (
    'call void asm sideeffect "griddepcontrol.wait; griddepcontrol.launch_dependents;", '
    '"~{memory}"()'
)
"""Wait until the kernel before has ended, and let the next one get ready."""
_TRIPLE = "nvptx64-nvidia-cuda"
HEADER = f"""target triple = "{_TRIPLE}"
target datalayout = "e-p6:32:32-i64:64-i128:128-i256:256-v16:16-v32:32-n16:32:64\""""


@functools.cache
def _target_machine(overlaps: bool) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(_TRIPLE)
    architecture, version = (
        (OVERLAPPING_ARCHITECTURE, 78) if overlaps else (OLDEST_ARCHITECTURE, 70)
    )
    return target.create_target_machine(f"sm_{architecture}", f"+ptx{version}", opt=2)


def assemble(ir: str) -> str:
    """PTX in which `+ - * / sqrt` each name their rounding, so that nothing may fuse them.

    The driver optimises PTX itself, and so LLVM needs few passes.
    """
    machine = _target_machine(WAIT_FOR_PREVIOUS in ir)
    with compiling, parsed(ir, machine) as module:
        return str(machine.emit_assembly(module))
