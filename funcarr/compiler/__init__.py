"""From an array program to loops. A GPU takes the first of these passes, and adds its own."""

from dataclasses import replace

from funcarr.compiler.ir.loops import Statement, procedures
from funcarr.compiler.lowering.program import lower
from funcarr.compiler.passes.alternate import alternate
from funcarr.compiler.passes.fuse import fuse
from funcarr.compiler.passes.simplify import simplify
from funcarr.compiler.passes.skipping import skip_hidden
from funcarr.compiler.passes.stages import stage
from funcarr.compiler.passes.strips import pack_strips
from funcarr.compiler.passes.tile import tile
from funcarr.compiler.target import Target
from funcarr.core.program import Program


def simplified(program: Program, target: Target) -> Program:
    return replace(simplify(program, target.has_procedures), overwrites=program.overwrites)


def to_loops(program: Program, target: Target) -> list[Statement]:
    """Every pass but `plan_memory`. The arguments' slots are the inputs, then new outputs."""
    return scheduled(simplified(program, target), target)


def scheduled(program: Program, target: Target, first_slot: int = 0) -> list[Statement]:
    """`to_loops`, for a program that has been simplified."""
    overwrites = program.overwrites
    statements = lower(program, target, overwrites, first_slot)
    for procedure in procedures(statements):
        procedure.first_slot = len(program.inputs) + len(program.outputs) - len(overwrites)
        procedure.statements = scheduled(procedure.program, target, procedure.first_slot)
    fuse(statements)
    tile(statements, target)
    skip_hidden(statements)
    pack_strips(statements, target)
    stage(statements, target)
    alternate(statements)
    return statements
