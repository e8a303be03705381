"""From an array program to loops, for any target."""

from funcarr.compiler.ir.loops import Statement
from funcarr.compiler.lowering.program import lower
from funcarr.compiler.passes.alternate import alternate
from funcarr.compiler.passes.fuse import fuse
from funcarr.compiler.passes.simplify import simplify
from funcarr.compiler.passes.skipping import skip_hidden
from funcarr.compiler.passes.stages import stage
from funcarr.compiler.passes.tile import tile
from funcarr.compiler.target import Target
from funcarr.core.program import Program


def to_loops(program: Program, target: Target) -> list[Statement]:
    """Every pass but `plan_memory`. The arguments' slots are the inputs, then new outputs."""
    statements = lower(
        simplify(program), target, program.overwrites if target.overwrites_inputs else ()
    )
    fuse(statements)
    tile(statements, target)
    if target.skips_blocks:
        skip_hidden(statements)
    stage(statements, target)
    if target.swaps_carries:
        alternate(statements)
    return statements
