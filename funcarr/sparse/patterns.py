"""Reading a Jacobian's pattern from the program of its tangents, through branches and loops.

As it is the derivative that is read, and not the function, a custom rule counts for what it does.
"""

import functools
from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from funcarr.core.program import Equation, Program, Var
from funcarr.primitives import kinds
from funcarr.sparse.constants import Constants
from funcarr.sparse.dependence import Columns, Rows, links, numbered
from funcarr.sparse.rules import RULES, Step, everything
from funcarr.transforms.calls import inlined
from funcarr.transforms.control import ruled_calls
from funcarr.transforms.control.cond import cond
from funcarr.transforms.control.remat import named, remat
from funcarr.transforms.control.scan import scan
from funcarr.transforms.control.while_loop import while_loop
from funcarr.transforms.flags import chosen, cut, fixpoint, present
from funcarr.transforms.known import recalled
from funcarr.transforms.late_backward import pulled_back_late
from funcarr.transforms.prune import prune
from funcarr.transforms.split import partial_eval

__all__ = ["inline_calls", "pattern_of"]

_MOST_STEPS_FOLLOWED = 256
_CALLS = remat, named, ruled_calls.custom, ruled_calls.pulled_back, pulled_back_late, recalled


def inline_calls(program: Program) -> Program:
    """The program without the calls that matter only to further derivatives."""

    def is_call(equation: Equation) -> bool:
        primitive = equation.primitive
        return primitive in _CALLS or (
            isinstance(primitive, kinds.Call) and primitive.is_transparent
        )

    return prune(inlined(program, is_call), effects=False)


def pattern_of(constants: Constants, active: Sequence[Var]) -> Rows:
    """Which elements of these inputs each element of the outputs of a program depends on."""
    sizes = [t.size for t in constants.program.types_of(active)]
    columns, places = Columns(sum(sizes)), np.arange(sum(sizes))
    identity = links(places, places, (sum(sizes),) * 2)
    outputs = _follow(constants, columns, dict(zip(active, _pieces(identity, sizes))))
    return columns.without_hubs(columns.stacked(outputs))


def _pieces(rows: Rows, sizes: Sequence[int]) -> list[Rows]:
    return [rows[end - size : end] for size, end in zip(sizes, np.cumsum(sizes))]


def _follow(constants: Constants, columns: Columns, rows: dict[Var, Rows]) -> list[Rows]:
    program = constants.program
    for equation, dying in zip(program.equations, program.last_uses()):
        operands, primitive = [rows.get(v) for v in equation.inputs], equation.primitive
        if any(present(operands)):
            step = Step(equation, operands, columns, constants)
            if isinstance(primitive, kinds.Control):
                results = _control(step)
            else:
                results = list(primitive.as_list(RULES[kinds.of(primitive)](step)))
            rows.update(zip(equation.outputs, results, strict=True))
        for var in dying:
            rows.pop(var, None)
    found = zip(map(rows.get, program.outputs), program.output_types)
    return [columns.empty(type.size) if known is None else known for known, type in found]


def _control(step: Step) -> list[Rows]:
    if step.primitive is cond:
        return _branches(step)
    if step.primitive is scan or step.primitive is while_loop:
        return _loop(step)
    # A linear solver says how many of the first axes hold problems that are independent.
    return everything(step, step.params.get("batch", 0) if step.primitive.transpose else 0)


def _constants_inside(step: Step, program: Program, shared: int) -> Constants:
    """For a subprogram whose last `shared` inputs are the equation's last operands."""
    pairs = list(zip(program.inputs[::-1], step.inputs[::-1]))[:shared]
    outer = step.constants
    given = {v: functools.partial(outer.value, w) for v, w in pairs if w in outer.known}
    return Constants(program, given)


def _branches(step: Step) -> list[Rows]:
    def follow(branch: Program) -> list[Rows]:
        constants = _constants_inside(step, branch, len(branch.inputs))
        return _follow(constants, step.columns, dict(zip(branch.inputs, step.rows[1:])))

    return [step.columns.union(choices) for choices in zip(*map(follow, step.params["branches"]))]


def _loop(step: Step) -> list[Rows]:
    """From the pattern of one step. Each step may see any carry that the loop ever has."""
    body, columns, length = step.params["body"], step.columns, step.params.get("length")
    carries, slices = step.params.get("carries", len(body.outputs)), step.params.get("slices", 0)
    active, body, late = fixpoint(
        functools.partial(partial_eval, body), present(step.rows), carries
    )
    body = body.with_outputs(chosen(body.outputs, late))
    constants = _constants_inside(step, body, len(body.inputs) - carries - slices)
    pattern = pattern_of(constants, chosen(body.inputs, active))

    # The pattern has `held` columns for the carry, `width` for one step's slices, then the rest.
    first, sliced, fixed = (
        [step.filled(k) for k in group if active[k]]
        for group in cut(range(len(active)), carries, slices)
    )
    start, by_step = columns.stacked(first), _by_steps(columns, sliced, length or 0)
    row_types = cut(chosen(body.input_types, active), len(first), len(sliced))[1]
    held, width = start.shape[0], sum(t.size for t in row_types)
    places = numbered((length or 0, width))
    any_row = columns.linked(np.arange(width), places, width, by_step)
    inflow = columns.through(pattern[:held, held:], columns.stacked([any_row, *fixed]))
    carry = _closure(columns, pattern[:held, :held], columns.union([start, inflow]), length)
    results = _pieces(carry, [rows.shape[0] for rows in first])

    # A stacked result depends on the slices of its own step, and on what all steps share.
    sources = columns.stacked([carry, columns.empty(width), *fixed])
    for own in _pieces(pattern[held:], [t.size for t in body.output_types[len(first) :]]):
        size, entries = own.shape[0], own[:, held : held + width].tocoo()
        targets = numbered((length, size))[:, entries.row]  # type: ignore[arg-type]
        direct = columns.linked(targets, places[:, entries.col], len(places) * size, by_step)
        common = columns.through(own, sources)[np.tile(np.arange(size), len(places))]
        results.append(columns.union([direct, common]))
    found = iter(results)
    return [next(found) if is_active else None for is_active in late]


def _by_steps(columns: Columns, sliced: Sequence[Rows], length: int) -> Rows:
    """The rows of a scan's sliced operands: all that its first step reads, then its second."""
    if not sliced or not length:
        return columns.empty(0)
    rows = columns.stacked(sliced)
    parts = _pieces(np.arange(rows.shape[0]), [part.shape[0] for part in sliced])
    return rows[np.hstack([part.reshape(length, -1) for part in parts]).ravel()]


def _closure(columns: Columns, feeds: Rows, carry: Rows, length: int | None) -> Rows:
    """What the carry comes to depend on, when at each step its elements read those in `feeds`."""
    if length is None or length > _MOST_STEPS_FOLLOWED:
        groups = connected_components(feeds, directed=False)[1]
        return columns.pooled(carry, groups, groups)
    for _ in range(length):
        before = carry.nnz, columns.width
        carry = columns.union([carry, columns.through(feeds, carry)])
        if (carry.nnz, columns.width) == before:
            break
    return carry
