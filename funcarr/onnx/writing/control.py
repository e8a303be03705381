"""Writing loops and branches, whose programs become subgraphs.

Each writer takes a `Lower`, the results' types, and the operands and parameters.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from funcarr import lax
from funcarr import primitives as p
from funcarr.core.array import Array, from_numpy
from funcarr.core.interpret import interpret
from funcarr.core.primitive import Primitive
from funcarr.core.program import Program
from funcarr.core.types import BOOL, INT64, ArrayType, is_inexact
from funcarr.onnx.domain import LOST_RULE
from funcarr.onnx.writing.nodes import node, nodes
from funcarr.transforms.control.cond import cond
from funcarr.transforms.control.ruled_calls import custom
from funcarr.transforms.control.scan import scan
from funcarr.transforms.control.while_loop import while_loop
from funcarr.transforms.flags import cut

__all__ = ["CONTROL"]

Lower: TypeAlias = Callable[[Callable[..., Iterable[Array]], Iterable[ArrayType]], Program]
"""From a function and the types of its arguments to a program of nodes."""


def _scan(
    lower: Lower,
    out: Sequence[ArrayType],
    *operands: Array,
    body: Program,
    carries: int,
    slices: int,
    length: int,
    reverse: bool,
) -> list[Array]:
    carry, sliced, shared = cut(operands, carries, slices)
    if not length or not out:
        return [*carry, *(from_numpy(np.zeros(*t)) for t in out[carries:])]
    if not slices:  # a Scan takes its length from its inputs
        sliced, (before, after) = [p.iota(size=length)], cut(body.inputs, carries)
        body = body.with_inputs([*before, ArrayType((), INT64), *after])
    directions = {
        "scan_input_directions": len(sliced),
        "scan_output_directions": len(out) - carries,
    }
    return nodes(
        "Scan", out, *carry, *sliced, *shared,
        body=lower(lambda *xs: interpret(body, xs), body.input_types),
        shared=len(shared), num_scan_inputs=len(sliced),
        **{name: (1,) * count for name, count in directions.items() if reverse and count},
    )  # fmt: skip


def _while_loop(
    lower: Lower, out: Sequence[ArrayType], *operands: Array, body: Program
) -> list[Array]:
    def step(count: Array, going: Array, *inputs: Array) -> list[Array]:
        carry = interpret(body, inputs)
        return [carry[0].any(), *carry]

    graph = lower(step, [ArrayType((), INT64), ArrayType((), BOOL), *body.input_types])
    shared = len(operands) - len(out)
    return nodes("Loop", out, None, operands[0].any(), *operands, body=graph, shared=shared)


def _cond(
    lower: Lower, out: Sequence[ArrayType], *operands: Array, branches: Sequence[Program]
) -> list[Array]:
    """Each `If` halves the branches, so that a long `switch` does not nest deeply."""

    def choose(low: int, high: int, index: Array, *xs: Array) -> list[Array]:
        if high - low == 1:
            return interpret(branches[low], xs)
        middle, types = (low + high) // 2, [x.type for x in operands]
        return nodes(
            "If", out, index < middle, index, *xs, shared=len(operands),
            then_branch=lower(lambda *ys: choose(low, middle, *ys), types),
            else_branch=lower(lambda *ys: choose(middle, high, *ys), types),
        )  # fmt: skip

    return choose(0, len(branches), *operands)


def _custom(
    lower: Lower, out: Sequence[ArrayType], *operands: Array, program: Program, **_: object
) -> list[Array]:
    """The function alone. Its results are marked, so that none gets another derivative."""

    def marked(y: Array) -> Array:
        if y.dtype.kind == "c":
            return lax.complex(marked(y.real), marked(y.imag))
        return node("Identity", y.shape, y, doc_string=LOST_RULE) if is_inexact(y.dtype) else y

    return list(map(marked, interpret(program, operands)))


CONTROL: dict[Primitive[list[Array]], Callable[..., list[Array]]] = {
    scan: _scan,
    while_loop: _while_loop,
    cond: _cond,
    custom: _custom,
}
