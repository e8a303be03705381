"""Making a huge array again where it is needed later, so that tiles never hold it whole.

All that uses it in one *phase* can share a tile. A phase ends where it has been summed over more
than its rows, as by a product, since whatever follows from that may need all blocks to be done.
"""

from dataclasses import replace

from funcarr.core.program import Equation, Program, Var
from funcarr.primitives import kinds
from funcarr.transforms.huge import huge_values
from funcarr.transforms.prune import prune


def with_huge_recomputed(program: Program) -> Program:
    """A copy has the same bits, so it may be compared with a maximum that the first one gave."""
    if not (huge := huge_values(program)):
        return program
    types, equations = list(program.types), list[Equation]()
    phases, copies = dict.fromkeys(program.inputs, 0), dict[tuple[Var, int], Var]()

    def add_copies(variables: tuple[Var, ...], phase: int) -> None:
        stale, pending = set[Var](), list(variables)
        while pending:
            var = pending.pop()
            if (
                var in huge
                and phases[var] < phase
                and (var, phase) not in copies
                and var not in stale
            ):
                stale.add(var)
                pending += huge[var].inputs
        for var in filter(stale.__contains__, huge if stale else ()):
            copies[var, phase] = len(types)
            types.append(types[var])
            add(huge[var]._replace(outputs=(copies[var, phase],)), phase)

    def add(equation: Equation, phase: int) -> None:
        inputs = tuple([copies.get((v, phase), v) for v in equation.inputs])
        equations.append(equation._replace(inputs=inputs))

    for equation in program.equations:
        phase = max(map(phases.__getitem__, equation.inputs), default=0)
        add_copies(equation.inputs, phase)
        add(equation, phase)
        ends = not huge.keys().isdisjoint(equation.inputs) and _needs_all_blocks(equation)
        phases.update({v: phase + (ends and v not in huge) for v in equation.outputs})
    return prune(replace(program, types=tuple(types), equations=tuple(equations)))


def _needs_all_blocks(equation: Equation) -> bool:
    if isinstance(equation.primitive, kinds.Reduce):
        return len(equation.param("axes")) > 1
    return isinstance(equation.primitive, kinds.Contract)
