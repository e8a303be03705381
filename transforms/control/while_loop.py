"""The loop that runs until a condition fails.

The condition is the first of the `carries`, and the loop goes on while any of it is true. Where it
is an array, as under `vmap`, every carry starts with its axes, and the body leaves alone the
entries that have finished.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.interpret import build, interpret
from funcarr.core.primitive import Kind, Primitive, Sample, sample
from funcarr.core.program import Program
from funcarr.core.types import BOOL, ArrayType, NDArray
from funcarr.primitives.rules import Tangents, batch_size, require
from funcarr.transforms.batch import batch_program, ensure_batched
from funcarr.transforms.call import reference_function
from funcarr.transforms.control.staging import sample_program
from funcarr.transforms.flags import Flags, chosen, cut, negated, present, settle, spread
from funcarr.transforms.guard import apply_guarded
from funcarr.transforms.jvp import Dual, from_duals, jvp_program, unzipped
from funcarr.transforms.prune import prune_loop_body, restrict
from funcarr.transforms.split import separate


def tested_loop(step: Program, test: Program) -> Program:
    """`while test(carry): carry = step(carry)`, from the carry and the constants of both."""
    count, own = len(step.outputs), len(step.inputs)
    types = step.input_types + test.input_types[count:]

    def body(_: Array, *inputs: Array) -> list[Array]:
        carry = interpret(step, inputs[:own])
        return interpret(test, [*carry, *inputs[own:]]) + carry

    def loop(*inputs: Array) -> list[Array]:
        going = interpret(test, inputs[:count] + inputs[own:])
        return while_loop(*going, *inputs, body=build(body, [ArrayType((), BOOL), *types]))[1:]

    return build(loop, types)


def _result_types(*types: ArrayType, body: Program) -> tuple[ArrayType, ...]:
    carry = types[: len(body.outputs)]
    fits = body.input_types == list(types) and body.output_types == list(carry)
    require(fits and carry[0].dtype == BOOL, "while_loop", "operands that suit its body", *types)
    return carry


def _evaluate(*operands: NDArray, body: Program) -> Sequence[NDArray]:
    (carry, constants), step = cut(operands, len(body.outputs)), reference_function(body)
    while carry[0].any():
        carry = step(*carry, *constants)
    return carry


def _jvp(operands: Sequence[Array], tangents: Tangents, body: Program) -> Any:
    carries = len(body.outputs)
    moving, pushed, moving_results = settle(partial(jvp_program, body), present(tangents), carries)
    return unzipped(
        while_loop(*from_duals(map(Dual, operands, tangents), moving), body=pushed), moving_results
    )


def _idle_when_finished(body: Program) -> Program:
    def step(*inputs: Array) -> list[Array]:
        following = apply_guarded(body, inputs[0], inputs)
        return [p.select(inputs[0], new, old) for new, old in zip(following, inputs)]

    return build(step, body.input_types)


def _batch(
    operands: Sequence[Array], batched: list[bool], body: Program
) -> tuple[list[Array], Flags]:
    size, carries = batch_size(operands, batched), len(body.outputs)
    flags, mapped, _ = settle(partial(batch_program, body, size), tuple(batched), carries)
    is_elementwise = bool(body.input_types[0].shape)
    if flags[0] or is_elementwise:
        flags = (True,) * carries + flags[carries:]
        idling = body if is_elementwise else _idle_when_finished(body)
        mapped, _ = batch_program(idling, size, flags, flags[:carries])
    return while_loop(*ensure_batched(operands, batched, flags, size), body=mapped), flags[:carries]


def _split(operands: Sequence[Array], unknown: Flags, body: Program) -> tuple[list[Array], Flags]:
    """A loop for the known carries, and the whole loop again for the others."""
    unknown, body, late = settle(partial(separate, body), unknown, len(body.outputs))
    everything = while_loop(*operands, body=body)
    if late[0]:
        return everything, (True,) * len(late)
    known = negated(unknown)
    first = restrict(body, chosen(body.inputs, known), chosen(body.outputs, known))
    return spread(
        chosen(everything, late), late, while_loop(*chosen(operands, known), body=first)
    ), late


def _transpose(*_: Any, body: Program) -> None:
    raise error(
        NotImplementedError,
        "reverse mode cannot go through `while_loop`, or `fori_loop` with traced bounds. "
        "Use `scan`, `fori_loop` with fixed bounds, or forward mode.",
    )


def _prune(used: Flags, body: Program) -> Any:
    inputs, outputs, body = prune_loop_body(body, (True, *used[1:]), len(used))
    return inputs, outputs, {"body": body}


def _samples(rng: np.random.Generator) -> list[Sample]:
    def step(_: Array, x: Array, k: Array) -> list[Array]:
        x = x * k + 0.25
        return [p.reduce_sum(x, axes=(0,)) < 20 * x.size, x]

    starts = [(True, rng.uniform(1, 2, n), rng.uniform(1.5, 2.5)) for n in (2, 11)]
    return [sample(*start, body=sample_program(step, *start)) for start in starts]


while_loop: Primitive[list[Array]] = Primitive(
    "while_loop",
    kind=Kind.CONTROL,
    type_rule=_result_types,
    evaluate=_evaluate,
    joint_jvp=_jvp,
    split=_split,
    transpose=_transpose,
    batch=_batch,
    prune=_prune,
    guard=lambda active, going, *rest, body: while_loop(going & active, *rest, body=body),
    samples=_samples,
    multiple_results=True,
    costly=True,
    onnx="Loop",
)
