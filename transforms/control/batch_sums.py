"""Summing over a loop's batch once after the loop, and not in every step.

The gradient of a parameter that all rows share is such a sum. Inside the loop it makes the threads
meet at each step. With a total for each row, each thread runs the whole loop on its own rows.
"""

import math
from collections.abc import Sequence
from itertools import islice
from typing import Any

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.interpret import build, interpret
from funcarr.core.primitive import Primitive
from funcarr.core.program import Equation, Program, Var
from funcarr.core.types import is_inexact
from funcarr.primitives import kinds
from funcarr.primitives.products import label_extents
from funcarr.scalar.formats import is_half
from funcarr.transforms.batch import apply_batched
from funcarr.transforms.flags import Flags, chosen, negated, spread
from funcarr.transforms.linearity import nonlinear_part
from funcarr.transforms.prune import count_uses, restrict, used_inputs

_SMALLEST_STATE = 256
_FEWEST_ROWS = 8
_WORK_PER_TOTAL = 8  # operations in a step that hide loading and storing one more total


def with_sums_after_loop(
    scan: Primitive[list[Array]], operands: Sequence[Array], body: Program, **loop: Any
) -> list[Array] | None:
    """The results of a scan, computed in this way. None unless that leaves its rows apart."""
    if not (rows := _batch_size(body, loop["carries"])):
        return None
    sums = {
        e.outputs[0]: (e, k) for e in body.equations if (k := _summed(body, e, rows)) is not None
    }
    if not any(is_total := _totals(body, loop["carries"], set(sums))):
        return None
    is_input, is_output = is_total[: len(body.inputs)], is_total[: len(body.outputs)]
    terms = [v for equation, _ in sums.values() for v in equation.inputs]
    head = restrict(body, body.inputs, [*chosen(body.outputs, negated(is_output)), *terms])
    tail = restrict(body, [*body.inputs, *sums], chosen(body.outputs, is_output))
    by_row = (*is_input, *[True] * len(sums))
    if not (_is_apart(head, rows, is_input) and _is_linear(tail, by_row)):
        return None
    if _WORK_PER_TOTAL * rows * sum(t.size for t in tail.output_types) > _work(body):
        return None
    head = head.with_inputs(chosen(body.inputs, negated(is_input)))

    def step(*xs: Array) -> list[Array]:
        made = iter(interpret(head, chosen(xs, negated(is_input))))
        others = list(islice(made, is_output.count(False)))
        parts = [_for_each_row(e, k, [*islice(made, len(e.inputs))]) for e, k in sums.values()]
        return spread(apply_batched(tail, [*xs, *parts], by_row)[0], is_output, others)

    starts = [_as_first_row(x, rows) if own else x for x, own in zip(operands, is_input)]
    types = [x.type if own else t for x, t, own in zip(starts, body.input_types, is_input)]
    results = scan(*starts, body=build(step, types), **loop)
    return [p.reduce_sum(y, axes=(0,)) if own else y for y, own in zip(results, is_output)]


def _batch_size(body: Program, carries: int) -> int | None:
    """The length of the first axis of the largest carry that is worth sharing out."""
    state = max(body.input_types[:carries], key=lambda type: type.size, default=None)
    is_large = state and state.size >= _SMALLEST_STATE and state.shape[0] >= _FEWEST_ROWS
    return state.shape[0] if state and is_large and not body.has_effect else None


def _summed(body: Program, equation: Equation, rows: int) -> int | None:
    """For a sum over the batch, which is its operands' first axis: that axis, or its label."""
    shapes = [type.shape for type in body.types_of(equation.inputs)]
    if equation.primitive is p.reduce_sum:
        return 0 if shapes[0][:1] == (rows,) and 0 in equation.param("axes") else None
    if equation.primitive is not p.contract or any(shape[:1] != (rows,) for shape in shapes):
        return None
    label: int = equation.param("left")[0]
    return label if equation.param("right")[0] == label < 0 else None


def _totals(body: Program, carries: int, sums: set[Var]) -> Flags:
    """Flags for the inputs and for the outputs: the carries that only gather such sums."""
    uses = count_uses(body)
    gathered = body.dependents(sums).intersection(
        e.outputs[0] for e in body.equations if e.primitive is p.accumulate
    )
    flags = [
        new in gathered
        and uses[old] == uses[new] == 1
        and is_inexact(t.dtype)
        and not is_half(t.dtype)
        for old, new, t in zip(body.inputs[:carries], body.outputs, body.input_types)
    ]
    return (*flags, *[False] * max(len(body.inputs), len(body.outputs)))


def _is_apart(head: Program, rows: int, is_total: Flags) -> bool:
    """Whether the rest of a step needs no total, no such sum, and no neighbouring row."""

    def mixes_rows(equation: Equation) -> bool:
        if equation.primitive is p.take_window:
            (x,), window = head.types_of(equation.inputs), equation.param("window")
            return x.shape[:1] == (rows,) and window[0] != range(rows)
        return _summed(head, equation, rows) is not None

    return not any(chosen(used_inputs(head), is_total)) and not any(map(mixes_rows, head.equations))


def _is_linear(tail: Program, by_row: Flags) -> bool:
    """Any other term would be added once for each row, and an inner loop might hide one."""
    is_flat = not any(isinstance(e.primitive, kinds.Control) for e in tail.equations)
    return is_flat and not nonlinear_part(tail, by_row)


def _work(body: Program) -> int:
    def operations(equation: Equation) -> int:
        if equation.primitive is p.contract:
            x, y = body.types_of(equation.inputs)
            return math.prod(label_extents(x.shape, y.shape, **dict(equation.params)).values())
        return sum(type.size for type in body.types_of(equation.outputs))

    return sum(operations(e) for e in body.equations if not isinstance(e.primitive, kinds.View))


def _for_each_row(equation: Equation, label: int, operands: list[Array]) -> Array:
    if equation.primitive is p.reduce_sum:
        axes = equation.param("axes")[1:]
        return p.reduce_sum(*operands, axes=axes) if axes else operands[0]
    (x, y), left, right = operands, equation.param("left"), equation.param("right")
    return p.contract_labelled(x, left, y, right, [label, *range(max(-1, *left, *right) + 1)])


def _as_first_row(x: Array, rows: int) -> Array:
    window = p.whole_window((1, *x.shape))
    return p.assemble(p.repeat_first(x, 1), shape=(rows, *x.shape), windows=(window,), add=False)
