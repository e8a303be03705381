"""From an array program to loops, for any target."""

from funcarr.compiler.alternate import alternate
from funcarr.compiler.fuse import fuse
from funcarr.compiler.loops import Statement
from funcarr.compiler.lower import lower
from funcarr.compiler.simplify import simplify
from funcarr.compiler.target import Target
from funcarr.compiler.tile import tile
from funcarr.core.program import Program


def to_loops(program: Program, target: Target) -> list[Statement]:
    """Every pass but `plan_memory`. The arguments' slots are the inputs, then new outputs."""
    statements = lower(
        simplify(program), target, program.overwrites if target.overwrites_inputs else ()
    )
    fuse(statements)
    tile(statements, target)
    if target.swaps_carries:
        alternate(statements)
    return statements
