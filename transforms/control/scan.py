"""The loop with a known number of steps.

Its operands are `carries` first values, `slices` arrays that it takes a row of at each step, and
constants. The body takes one of each, and returns the next carries and the rows of the results.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypedDict, Unpack

import numpy as np

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive, Pruned, Sample, sample
from funcarr.core.program import Program
from funcarr.core.types import ArrayType, NDArray
from funcarr.primitives import kinds
from funcarr.primitives.masks import Cotangent, Operand
from funcarr.primitives.reference import reference_function
from funcarr.primitives.rewrites import Simplifier
from funcarr.primitives.rules import Tangents, batch_size, require
from funcarr.pytree import PyTree
from funcarr.transforms.batch import batch_program, ensure_batched
from funcarr.transforms.control.backward import BackwardStep
from funcarr.transforms.control.batch_sums import with_sums_after_loop
from funcarr.transforms.control.hoisting import with_reads_before_loop
from funcarr.transforms.control.saving import choose_saved
from funcarr.transforms.control.stacking import with_products_after_loop
from funcarr.transforms.control.staging import sample_program
from funcarr.transforms.cotangents import as_arrays, from_arrays
from funcarr.transforms.flags import Flags, chosen, cut, fixpoint, negated, present, spread
from funcarr.transforms.guard import guarded, idle_carries
from funcarr.transforms.jvp import Dual, from_duals, jvp_program, unzipped
from funcarr.transforms.prune import prune_loop_body, restrict
from funcarr.transforms.record import record
from funcarr.transforms.split import partial_eval, residuals
from funcarr.transforms.transpose import are_linear


class Steps(TypedDict):
    """The parameters that no transform changes."""

    length: int
    reverse: bool


def row_type(x: Array | ArrayType) -> ArrayType:
    return ArrayType(x.shape[1:], x.dtype)


def apply_scan(body: Program, *groups: Sequence[Array], length: int, reverse: bool) -> list[Array]:
    """A scan from its body, its first carries, its sliced arrays and its constants."""
    carry, sliced, constants = groups
    loop = {"carries": len(carry), "slices": len(sliced), "length": length, "reverse": reverse}
    return scan(*carry, *sliced, *constants, body=body, **loop)


def _result_types(
    *types: ArrayType, body: Program, carries: int, slices: int, length: int, reverse: bool
) -> tuple[ArrayType, ...]:
    carry, sliced, constants = cut(types, carries, slices)
    following, rows = cut(body.output_types, carries)
    fits = body.input_types == [*carry, *map(row_type, sliced), *constants]
    fits &= following == list(carry) and all(t.shape[0] == length for t in sliced)
    require(fits, "scan", "operands that suit its body", *types)
    return (*carry, *(t.with_shape((length, *t.shape)) for t in rows))


def _evaluate(
    *operands: NDArray, body: Program, carries: int, slices: int, length: int, reverse: bool
) -> list[NDArray]:
    carry, sliced, constants = cut(operands, carries, slices)
    stacks = [np.empty((length, *t.shape), t.dtype) for t in body.output_types[carries:]]
    step = reference_function(body)
    for t in range(length)[:: -1 if reverse else 1]:
        carry, rows = cut(step(*carry, *[x[t] for x in sliced], *constants), carries)
        for stack, row in zip(stacks, rows):
            stack[t] = row
    return [*carry, *stacks]


def _jvp(
    operands: Sequence[Array],
    tangents: Tangents,
    body: Program,
    carries: int,
    slices: int,
    **loop: Unpack[Steps],
) -> tuple[list[Array], Tangents]:
    moving, pushed, moving_results = fixpoint(
        partial(jvp_program, body), present(tangents), carries
    )
    groups = zip(
        cut(list(map(Dual, operands, tangents)), carries, slices), cut(moving, carries, slices)
    )
    flat = [from_duals(duals, tuple(flags)) for duals, flags in groups]
    return unzipped(apply_scan(pushed, *flat, **loop), moving_results)


def _batch(
    operands: Sequence[Array],
    batched: list[bool],
    body: Program,
    carries: int,
    slices: int,
    **loop: Unpack[Steps],
) -> tuple[list[Array], Flags]:
    size = batch_size(operands, batched)
    flags, mapped, result_flags = fixpoint(
        partial(batch_program, body, size), tuple(batched), carries
    )

    def swapped(values: Sequence[Array], flags: Sequence[bool]) -> list[Array]:
        return [p.move_axis(x, 0, 1) if has else x for x, has in zip(values, flags)]

    carry, sliced, constants = cut(ensure_batched(operands, batched, flags, size), carries, slices)
    results = apply_scan(mapped, carry, swapped(sliced, flags[carries:]), constants, **loop)
    return results[:carries] + swapped(results[carries:], result_flags[carries:]), result_flags


def _split(
    operands: Sequence[Array],
    unknown: Flags,
    body: Program,
    carries: int,
    slices: int,
    **loop: Unpack[Steps],
) -> tuple[list[Array], Flags]:
    """A loop for the known results that stacks a few values, and one for the rest."""
    unknown, body, late = fixpoint(partial(partial_eval, body), unknown, carries)
    known, late_outputs = negated(unknown), chosen(body.outputs, late)
    needed = residuals(body, chosen(body.inputs, unknown), late_outputs)
    saved = choose_saved(body, needed, carries, slices)

    first = restrict(body, chosen(body.inputs, known), chosen(body.outputs, negated(late)) + saved)
    groups = map(chosen, cut(operands, carries, slices), cut(known, carries, slices))
    early_results, stacks = cut(apply_scan(first, *groups, **loop), late.count(False))

    inputs = [*chosen(body.inputs[:carries], unknown), *saved, *body.inputs[carries:]]
    carry, sliced, constants = cut(operands, carries, slices)
    second = restrict(body, inputs, late_outputs, effects=False)
    late_results = apply_scan(second, chosen(carry, unknown), [*stacks, *sliced], constants, **loop)
    return spread(late_results, late, early_results), late


def _transpose(
    cts: Sequence[Cotangent | None],
    *operands: Operand,
    body: Program,
    carries: int,
    slices: int,
    length: int,
    reverse: bool,
) -> list[Cotangent | None]:
    _, sliced, constants = cut(operands, carries, slices)
    linear_rows = are_linear(sliced)
    back = BackwardStep(body, [True] * carries, constants, cts, linear_rows)
    row_types = [row_type(x) for x in chosen(sliced, linear_rows)]

    def step(state: PyTree, rows: PyTree) -> tuple[PyTree, PyTree]:
        return back(state, (), spread(row_types, linear_rows, rows[0]), rows[1])

    rows = chosen(sliced, negated(linear_rows)), list(map(as_arrays, cts[carries:]))
    state, stacks = scan_trees(step, back.first, rows, length, not reverse)
    to_carries, to_constants = back.results(state)
    return [*to_carries, *spread(map(from_arrays, stacks), linear_rows), *to_constants]


def scan_trees(
    step: Callable[[PyTree, PyTree], tuple[PyTree, PyTree]],
    first: PyTree,
    sliced: PyTree,
    length: int,
    reverse: bool,
) -> tuple[PyTree, PyTree]:
    """For rules, a scan of a Python function on pytrees of arrays whose types are known to suit."""
    leaves, structure = pytree.flatten((first, sliced))
    carry, stacks = cut(leaves, structure.child(0).num_leaves)
    types = [*(x.type for x in carry), *map(row_type, stacks)]
    traced = record("scan", lambda *xs: step(*structure.unflatten(xs)), types)
    results = apply_scan(
        traced.program, carry, stacks, traced.captured, length=length, reverse=reverse
    )
    return traced.structure.unflatten(results)  # type: ignore[return-value]


def one_by_one(
    function: Callable[..., PyTree], operands: Sequence[Array], batched: Sequence[bool]
) -> PyTree:
    """A batching rule for any function: a scan over the examples."""

    def step(_: None, rows: list[Array]) -> tuple[None, PyTree]:
        return None, function(*spread(rows, batched, chosen(operands, negated(batched))))

    size = batch_size(operands, batched)
    return scan_trees(step, None, chosen(operands, batched), size, False)[1]


def _prune(used: Flags, body: Program, carries: int, slices: int, **loop: object) -> Pruned:
    inputs, outputs, body = prune_loop_body(body, used, carries)
    carries, slices, _ = map(sum, cut(inputs, carries, slices))
    return inputs, outputs, {"body": body, "carries": carries, "slices": slices, **loop}


def _simplified(_: Simplifier, *operands: Array, **loop: Any) -> list[Array] | None:
    varying = loop["carries"] + loop["slices"]
    hoisted = with_reads_before_loop(scan, operands, loop["carries"], varying, **loop)
    stacked = hoisted or with_products_after_loop(scan, operands, **loop)
    return stacked or with_sums_after_loop(scan, operands, **loop)


def _samples(rng: np.random.Generator) -> list[Sample]:
    def step(c: Array, x: Array, k: Array) -> list[Array]:
        return [p.sin(c * k) + x, p.reduce_sum(c * x, axes=(0,))]

    def affine(c: Array, x: Array, k: Array) -> list[Array]:
        return [c * 0.5 + x - k, c]

    samples = []
    for f, n, reverse in [(step, 2, False), (step, 19, True), (affine, 6, False)]:
        (c, k), rows = rng.normal(size=(2, n)), rng.normal(size=(4, n))
        loop = {"carries": 1, "slices": 1, "length": 4, "reverse": reverse}
        samples.append(sample(c, rows, k, body=sample_program(f, c, c, k), **loop))
    return samples


scan: Primitive[list[Array]] = kinds.Control(
    "scan",
    type_rule=_result_types,
    evaluate=_evaluate,
    joint_jvp=_jvp,
    split=_split,
    transpose=_transpose,
    batch=_batch,
    prune=_prune,
    simplify=_simplified,
    idles=lambda *labels, body, carries, **_: [
        label if is_kept else None for label, is_kept in zip(labels[:carries], idle_carries(body))
    ],
    guard=lambda active, *operands, body, **loop: scan(
        *operands, active, body=guarded(body), **loop
    ),
    samples=_samples,
    costly=True,
    onnx="Scan",
)
