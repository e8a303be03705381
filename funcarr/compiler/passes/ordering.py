"""Moving the reads of a large array ahead of a write to it, so that it can be written in place."""

from collections import defaultdict
from dataclasses import replace

from funcarr.compiler import tuning
from funcarr.core.program import Equation, Program, Var
from funcarr.primitives import kinds
from funcarr.transforms.control.cond import cond
from funcarr.transforms.control.scan import scan
from funcarr.transforms.control.while_loop import while_loop


def updates(program: Program, equation: Equation) -> dict[Var, Var]:
    """Its large results that are an operand after some writes, each with that operand."""
    primitive, inputs, _, outputs = equation
    if isinstance(primitive, kinds.Scatter | kinds.Check):
        pairs = [(outputs[0], inputs[0])]
    elif primitive is scan or primitive is while_loop:
        pairs = list(zip(outputs, inputs))[: dict(equation.params).get("carries")]
    elif primitive is cond:
        kept = updated_inputs(equation.param("branches"))
        pairs = [(outputs[result], inputs[1 + operand]) for result, operand in kept.items()]
    else:
        return {}
    return {new: old for new, old in pairs if program.types[new].size > tuning.SMALL_CARRY}


def updated_inputs(branches: tuple[Program, ...]) -> dict[int, int]:
    """The positions of the results that some branch makes by writing to an input, and of that."""
    found: dict[int, int] = {}
    for branch in branches:
        if all(type.size <= tuning.SMALL_CARRY for type in branch.output_types):
            break
        origins = {v: k for k, v in enumerate(branch.inputs)}
        for equation in branch.equations:
            changed = updates(branch, equation).items()
            origins |= {new: origins[old] for new, old in changed if old in origins}
        for k, v in enumerate(branch.outputs):
            is_large = branch.types[v].size > tuning.SMALL_CARRY
            if is_large and v in origins and origins[v] not in found.values():
                found.setdefault(k, origins[v])
    return found


def with_reads_first(program: Program) -> Program:
    """The same equations. A read that needs the write's result, or has an effect, stays."""
    readers: defaultdict[Var, list[int]] = defaultdict(list)
    for position, equation in enumerate(program.equations):
        for var in equation.inputs:
            readers[var].append(position)
    order: dict[int, None] = {}
    for position, equation in enumerate(program.equations):
        is_write = isinstance(equation.primitive, kinds.Scatter) or equation.primitive is cond
        if is_write and position not in order:
            written = updates(program, equation).values()
            later = {k for v in written for k in _reads(program, readers, v) if k > position}
            order |= dict.fromkeys(_movable(program, position, later.difference(order)))
        order[position] = None
    return replace(program, equations=tuple([program.equations[k] for k in order]))


def _reads(program: Program, readers: dict[Var, list[int]], var: Var) -> list[int]:
    """The equations that read an array or a view of it, and do not write to it."""
    found, pending = [], list(readers[var])
    while pending:
        equation = program.equations[position := pending.pop()]
        if not (isinstance(equation.primitive, kinds.Scatter) and equation.inputs[0] == var):
            found.append(position)
        if isinstance(equation.primitive, kinds.View):
            pending += readers[equation.outputs[0]]
    return found


def _movable(program: Program, write: int, reads: set[int]) -> list[int]:
    """Those of these later equations that can go first, with what they need from in between."""
    span = range(write + 1, max(reads, default=write) + 1)
    stuck = set(program.equations[write].outputs)
    for equation in map(program.equations.__getitem__, span):
        if equation.has_effect or not stuck.isdisjoint(equation.inputs):
            stuck.update(equation.outputs)
    moved, needed = [], set[Var]()
    for position in reversed(span):
        equation = program.equations[position]
        is_free = stuck.isdisjoint(equation.outputs) and not equation.has_effect
        if is_free and (position in reads or not needed.isdisjoint(equation.outputs)):
            moved.append(position)
            needed.update(equation.inputs)
    is_seen = any(program.equations[k].has_effect for k in (write, *span))
    return [] if is_seen and any(program.equations[k].acts for k in moved) else moved[::-1]
