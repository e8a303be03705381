"""The loop that runs until a condition fails.

The condition is the first of the `carries`, and the loop goes on while any of it is true. Where it
is an array, as under `vmap`, every carry starts with its axes, and the body leaves alone the
entries that have finished.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.interpret import build, interpret
from funcarr.core.primitive import Primitive, Pruned, Sample, sample
from funcarr.core.program import Program
from funcarr.core.types import BOOL, ArrayType, NDArray
from funcarr.primitives import kinds
from funcarr.primitives.masks import Cotangent, Cotangents
from funcarr.primitives.reference import reference_function
from funcarr.primitives.rules import Tangents, batch_size, require
from funcarr.pytree import PyTree
from funcarr.transforms.batch import batch_program, ensure_batched
from funcarr.transforms.control.backward import BackwardStep
from funcarr.transforms.control.hoisting import with_reads_before_loop
from funcarr.transforms.control.reversal import in_reverse
from funcarr.transforms.control.staging import sample_program
from funcarr.transforms.flags import Flags, T, chosen, cut, fixpoint, negated, present, spread
from funcarr.transforms.guard import apply_guarded, idle_carries
from funcarr.transforms.jvp import Dual, from_duals, jvp_program, unzipped
from funcarr.transforms.prune import calls_back, prune, prune_loop_body, restrict
from funcarr.transforms.record import record
from funcarr.transforms.split import partial_eval
from funcarr.transforms.transpose import are_linear


def tested_loop(step: Program, test: Program) -> Program:
    """`while test(carry): carry = step(carry)`, from the carry and the constants of both."""
    count, own = len(step.outputs), len(step.inputs)
    types = step.input_types + test.input_types[count:]
    # What the step only passes on is a constant of the loop, so `vmap` need not batch it.
    changes = [new != old for new, old in zip(step.outputs, step.inputs)]

    def reordered(inputs: Sequence[T]) -> list[T]:
        return [*chosen(inputs, changes), *chosen(inputs, negated(changes)), *inputs[count:]]

    def body(_: Array, *given: Array) -> list[Array]:
        moving, fixed, constants = cut(given, sum(changes), count - sum(changes))
        carry = interpret(step, [*spread(moving, changes, fixed), *constants[: own - count]])
        return interpret(test, [*carry, *constants[own - count :]]) + chosen(carry, changes)

    def loop(*inputs: Array) -> list[Array]:
        going = interpret(test, inputs[:count] + inputs[own:])
        program = build(body, [ArrayType((), BOOL), *reordered(types)])
        last = while_loop(*going, *reordered(inputs), body=program)[1:]
        return spread(last, changes, chosen(inputs, negated(changes)))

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


def _jvp(
    operands: Sequence[Array], tangents: Tangents, body: Program
) -> tuple[list[Array], Tangents]:
    carries = len(body.outputs)
    moving, pushed, moving_results = fixpoint(
        partial(jvp_program, body), present(tangents), carries
    )
    return unzipped(
        while_loop(*from_duals(map(Dual, operands, tangents), moving), body=pushed), moving_results
    )


def _idle_when_finished(body: Program) -> Program:
    def step(*inputs: Array) -> list[Array]:
        following = apply_guarded(body, inputs[0], inputs)
        return [
            new if kept else p.select(inputs[0], new, old)
            for new, old, kept in zip(following, inputs, idle_carries(body))
        ]

    return build(step, body.input_types)


def _batch(
    operands: Sequence[Array], batched: list[bool], body: Program
) -> tuple[list[Array], Flags]:
    size, carries = batch_size(operands, batched), len(body.outputs)
    flags, mapped, _ = fixpoint(partial(batch_program, body, size), tuple(batched), carries)
    is_elementwise = bool(body.input_types[0].shape)
    if flags[0] or is_elementwise:
        flags = (True,) * carries + flags[carries:]
        idling = body if is_elementwise else _idle_when_finished(body)
        mapped, _ = batch_program(idling, size, flags, flags[:carries])
    return while_loop(*ensure_batched(operands, batched, flags, size), body=mapped), flags[:carries]


def _split(operands: Sequence[Array], unknown: Flags, body: Program) -> tuple[list[Array], Flags]:
    """A loop for the known carries, and the whole loop again for the others."""
    unknown, body, late = fixpoint(partial(partial_eval, body), unknown, len(body.outputs))
    if late[0]:
        return while_loop(*operands, body=body), (True,) * len(late)
    again = prune(body, effects=False)
    needed = prune_loop_body(again, (True, *late[1:]), len(late))[2] if again.has_effect else again
    if any(map(calls_back, needed.equations)):
        raise error(
            NotImplementedError,
            "reverse mode runs the steps of a `while_loop` again, which would repeat an "
            "`io_callback` whose result they use. Use `scan`, `pure_callback` or forward mode.",
        )
    everything = while_loop(*operands, body=again)
    known = negated(unknown)
    first = restrict(body, chosen(body.inputs, known), chosen(body.outputs, known))
    early = while_loop(*chosen(operands, known), body=first)
    return spread(chosen(everything, late), late, early), late


def while_trees(
    goes_on: Callable[[PyTree], Array], step: Callable[[PyTree], PyTree], first: PyTree
) -> PyTree:
    """For rules, a loop of Python functions on pytrees of arrays whose types are known to suit."""
    leaves, structure = pytree.flatten((goes_on(first), first))

    def body(*xs: Array) -> tuple[Array, PyTree]:
        following = step(structure.unflatten(xs)[1])
        return goes_on(following), following

    traced = record("while_loop", body, [x.type for x in leaves], is_conditional=True)
    return structure.unflatten(while_loop(*leaves, *traced.captured, body=traced.program))[1]


def _transpose(cts: Sequence[Cotangent | None], *operands: Any, body: Program) -> Cotangents:
    """Take the steps backwards from the known carries, computed again."""
    carries = len(body.outputs)
    linear, body, _ = fixpoint(partial(partial_eval, body), tuple(are_linear(operands)), carries)
    if linear[0]:
        raise error(
            ValueError, "a `while_loop` whose condition depends on its input is not linear in it"
        )
    known = negated(linear)
    start = chosen(operands[:carries], known)
    constants = chosen(operands[carries:], known[carries:])
    forward = restrict(body, chosen(body.inputs, known), chosen(body.outputs, known), effects=False)
    back = BackwardStep(body, linear[:carries], operands[carries:], cts)

    def advance(values: list[Array]) -> list[Array]:
        return interpret(forward, values + constants)

    def goes_on(values: list[Array]) -> Array:
        going = values[0]
        return p.reduce_sum(going, axes=tuple(range(going.ndim))) if going.ndim else going

    state = in_reverse(
        while_trees, advance, start, goes_on, lambda state, x: back(state, x)[0], back.first
    )
    return [ct for part in back.results(state) for ct in part]


def _prune(used: Flags, body: Program) -> Pruned:
    inputs, outputs, body = prune_loop_body(body, (True, *used[1:]), len(used))
    return inputs, outputs, {"body": body}


def _samples(rng: np.random.Generator) -> list[Sample]:
    def step(_: Array, x: Array, k: Array) -> list[Array]:
        x = x * k + 0.25
        return [p.reduce_sum(x, axes=(0,)) < 20 * x.size, x]

    starts = [(True, rng.uniform(1, 2, n), rng.uniform(1.5, 2.5)) for n in (2, 11)]
    return [sample(*start, body=sample_program(step, *start)) for start in starts]


while_loop: Primitive[list[Array]] = kinds.Control(
    "while_loop",
    type_rule=_result_types,
    evaluate=_evaluate,
    joint_jvp=_jvp,
    split=_split,
    transpose=_transpose,
    batch=_batch,
    prune=_prune,
    simplify=lambda _, *operands, body: with_reads_before_loop(
        while_loop, operands, len(body.outputs), len(body.outputs), body=body
    ),
    idles=lambda _, *labels, body: [None, *labels],
    guard=lambda active, going, *rest, body: while_loop(going & active, *rest, body=body),
    samples=_samples,
    costly=True,
    onnx="Loop",
)
