"""A program as a module of kernels, and the statements by which the host runs those."""

from collections.abc import Sequence

from funcarr.backends.cuda.kernels import Kernels, Launch
from funcarr.backends.cuda.partition import partition
from funcarr.backends.cuda.scheduling import scheduled
from funcarr.compiler.ir.loops import Loop, Statement, Tile
from funcarr.compiler.passes.memory import plan_memory
from funcarr.core.program import Program
from funcarr.scalar.affine import Counter


class Compiled:
    """Making one needs no card. Among the statements, a tile is a kernel and a nest is a `Gemm`."""

    def __init__(self, program: Program, overlaps: bool) -> None:
        self.statements = scheduled(program)
        self.parts, self.gemms = partition(self.statements)
        self.kernels = Kernels(plan_memory(self.statements), overlaps)
        self.launches: dict[Tile, Launch] = {}
        self._emit(self.statements, ())

    def _emit(self, statements: Sequence[Statement], counters: tuple[Counter, ...]) -> None:
        """`counters` are those of the host's loops around the statements."""
        for statement in statements:
            if isinstance(statement, Tile):
                self.launches[statement] = self.kernels.add(self.parts[statement], counters)
            elif isinstance(statement, Loop) and isinstance(statement.control, Counter):
                self._emit(statement.before, counters)
                self._emit(statement.body, (*counters, statement.control))
                self._emit(statement.after, counters)
            else:
                for block in statement.blocks:
                    self._emit(block, counters)
