"""The loop with a known number of steps.

Its operands are `carries` first values, `slices` arrays that it takes a row of at each step, and
constants. The body takes one of each, and returns the next carries and the rows of the results.
"""

from collections.abc import Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core import pytree
from funcarr.core.array import Array
from funcarr.core.interpret import build
from funcarr.core.primitive import Kind, Primitive, Sample, sample
from funcarr.core.program import Program
from funcarr.core.types import BOOL, ArrayType, NDArray
from funcarr.primitives.rules import Tangents, batch_size, require
from funcarr.transforms.batch import batch_program, ensure_batched
from funcarr.transforms.call import reference_function
from funcarr.transforms.control.saving import choose_saved
from funcarr.transforms.control.staging import sample_program
from funcarr.transforms.cotangents import Cotangent, as_arrays, flags_of, from_arrays, materialized
from funcarr.transforms.flags import Flags, chosen, cut, negated, present, settle, spread
from funcarr.transforms.guard import apply_guarded
from funcarr.transforms.jvp import Dual, from_duals, jvp_program, unzipped
from funcarr.transforms.prune import prune_loop_body, restrict
from funcarr.transforms.record import record
from funcarr.transforms.split import residuals, separate
from funcarr.transforms.transpose import Transposer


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
    fits = body.input_types == [*carry, *map(row_type, sliced), *constants] and following == list(
        carry
    )
    require(
        fits and all(t.shape[0] == length for t in sliced),
        "scan",
        "operands that suit its body",
        *types,
    )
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
    **loop: Any,
) -> Any:
    moving, pushed, moving_results = settle(partial(jvp_program, body), present(tangents), carries)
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
    **loop: Any,
) -> tuple[list[Array], Flags]:
    size = batch_size(operands, batched)
    flags, mapped, result_flags = settle(
        partial(batch_program, body, size), tuple(batched), carries
    )

    def swapped(values: Sequence[Array], flags: Sequence[bool]) -> list[Array]:
        return [p.move_axis(x, 0, 1) if has else x for x, has in zip(values, flags)]

    carry, sliced, constants = cut(ensure_batched(operands, batched, flags, size), carries, slices)
    results = apply_scan(mapped, carry, swapped(sliced, flags[carries:]), constants, **loop)
    return results[:carries] + swapped(results[carries:], result_flags[carries:]), result_flags


def _split(
    operands: Sequence[Array], unknown: Flags, body: Program, carries: int, slices: int, **loop: Any
) -> tuple[list[Array], Flags]:
    """A loop for the known results that stacks a few values, and one for the rest that reads them."""
    unknown, body, late = settle(partial(separate, body), unknown, carries)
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


def _selects(body: Program) -> bool:
    return any(e.primitive is p.select or any(e.subprograms()) for e in body.equations)


def _transpose(
    cts: Sequence[Cotangent | None],
    *operands: Any,
    body: Program,
    carries: int,
    slices: int,
    length: int,
    reverse: bool,
) -> list[Cotangent | None]:
    """Run backwards, carrying the carries' cotangents and the sums of the constants'.

    If anything is masked, masks go round the loop too, so that steps whose results are not
    selected add nothing. Masks of rows and constants are pruned away unless something reads them.
    """
    carry, sliced, constants = cut(operands, carries, slices)
    carry_types, result_cts = body.input_types[:carries], cts[carries:]
    linear_rows, linear_constants = (
        [isinstance(x, ArrayType) for x in xs] for xs in (sliced, constants)
    )
    row_types = [row_type(x) for x in chosen(sliced, linear_rows)]
    masked = _selects(body) or any(ct and ct.mask for ct in cts)
    sum_types = chosen(constants, linear_constants)
    masked_sums: list[bool] = []

    def packed(cts: Sequence[Any], types: Sequence[ArrayType], flagged: bool) -> list[Any]:
        return [
            (materialized(ct, t), flags_of(ct, t) if flagged else None) for ct, t in zip(cts, types)
        ]

    def step(state: Any, rows: Any) -> Any:
        (carried, sums), (given, known_rows) = state, rows
        arguments = [*carry_types, *spread(row_types, linear_rows, known_rows), *constants]
        into = [None] * (carries + len(row_types)) + list(map(from_arrays, sums))
        found = Transposer(body, arguments, masked_inputs=repeat(True)).pull_back(
            map(from_arrays, carried + given), into
        )
        to_carry, to_rows, to_sums = cut(found, carries, len(row_types))
        masked_sums.extend(bool(ct and ct.mask) for ct in to_sums)
        state = packed(to_carry, carry_types, masked), packed(to_sums, sum_types, True)
        return state, list(map(as_arrays, to_rows))

    first = packed(cts, carry_types, masked), packed([None] * len(sum_types), sum_types, True)
    rows = list(map(as_arrays, result_cts)), chosen(sliced, negated(linear_rows))
    (carried, sums), stacks = scan_trees(step, first, rows, length, not reverse)
    sums = [(x, flags if has else None) for (x, flags), has in zip(sums, masked_sums)]
    return [
        *map(from_arrays, carried),
        *spread(map(from_arrays, stacks), linear_rows),
        *spread(map(from_arrays, sums), linear_constants),
    ]


def scan_trees(step: Any, first: Any, sliced: Any, length: int, reverse: bool) -> tuple[Any, Any]:
    """For rules, a scan of a Python function on pytrees of arrays whose types are known to suit."""
    leaves, structure = pytree.flatten((first, sliced))
    carry, stacks = cut(leaves, structure.child(0).num_leaves)
    types = [*(x.type for x in carry), *map(row_type, stacks)]
    traced = record("scan", lambda *xs: step(*structure.unflatten(xs)), types, [False] * len(types))
    results = apply_scan(
        traced.program, carry, stacks, traced.captured, length=length, reverse=reverse
    )
    return traced.structure.unflatten(results)  # type: ignore[return-value]


def _prune(used: Flags, body: Program, carries: int, slices: int, **loop: Any) -> Any:
    inputs, outputs, body = prune_loop_body(body, used, carries)
    carries, slices, _ = map(sum, cut(inputs, carries, slices))
    return inputs, outputs, {"body": body, "carries": carries, "slices": slices, **loop}


def _guard(active: Array, *operands: Array, body: Program, **loop: Any) -> list[Array]:
    types = [*body.input_types, ArrayType((), BOOL)]
    guarded = build(lambda *xs: apply_guarded(body, xs[-1], xs[:-1]), types)
    return scan(*operands, active, body=guarded, **loop)


def _samples(rng: np.random.Generator) -> list[Sample]:
    def step(c: Array, x: Array, k: Array) -> list[Array]:
        return [p.sin(c * k) + x, p.reduce_sum(c * x, axes=(0,))]

    def affine(c: Array, x: Array, k: Array) -> list[Array]:
        return [c * 0.5 + x - k, c]

    return [
        sample(
            c,
            rng.normal(size=(4, n)),
            k,
            body=sample_program(f, c, c, k),
            carries=1,
            slices=1,
            length=4,
            reverse=reverse,
        )
        for f, n, reverse in [(step, 2, False), (step, 19, True), (affine, 6, False)]
        for c, k in [rng.normal(size=(2, n))]
    ]


scan: Primitive[list[Array]] = Primitive(
    "scan",
    kind=Kind.CONTROL,
    type_rule=_result_types,
    evaluate=_evaluate,
    joint_jvp=_jvp,
    split=_split,
    transpose=_transpose,
    batch=_batch,
    prune=_prune,
    guard=_guard,
    samples=_samples,
    multiple_results=True,
    costly=True,
    onnx="Scan",
)
