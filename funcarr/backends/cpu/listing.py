"""Each stage of compiling a program, as text."""

from funcarr.backends.cpu.emit import ProgramEmitter
from funcarr.backends.cpu.machine import host
from funcarr.backends.cpu.pieces import Pieces
from funcarr.backends.cpu.target import CpuTarget
from funcarr.backends.llvm.binding import parsed
from funcarr.compiler import simplified, to_loops
from funcarr.compiler.ir.loops import with_procedures
from funcarr.compiler.ir.printing import show
from funcarr.compiler.passes.memory import plan_memory
from funcarr.core.program import Program


def _loops(program: Program) -> str:
    return show(with_procedures(to_loops(program, CpuTarget())))


def _llvm(program: Program) -> str:
    statements = to_loops(program, CpuTarget())
    ProgramEmitter(statements, plan_memory(statements), pieces := Pieces(host().module()))
    return pieces.rest()


def _assembly(program: Program) -> str:
    target = host().target_machine(optimizes=True)
    with parsed(_llvm(program), target) as module:
        return str(target.emit_assembly(module))


STAGES = {
    "simplified": lambda program: str(simplified(program, CpuTarget())),
    "loops": _loops,
    "llvm": _llvm,
    "assembly": _assembly,
}
