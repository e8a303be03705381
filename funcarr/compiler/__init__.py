"""From an array program to planned loops, for any target."""

from funcarr.compiler.fuse import fuse
from funcarr.compiler.loops import Statement
from funcarr.compiler.lower import lower
from funcarr.compiler.memory import Arena, plan_memory
from funcarr.compiler.simplify import simplify
from funcarr.compiler.tile import Tiling, tile
from funcarr.core.program import Program


def to_loops(program: Program, tiling: Tiling) -> tuple[list[Statement], Arena]:
    """Run every pass. The slots of the arguments are the program's inputs, then its outputs."""
    statements = lower(simplify(program))
    fuse(statements)
    tile(statements, tiling)
    return statements, plan_memory(statements)
