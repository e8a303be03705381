"""Running one of several programs. The first operand says which, and must be in range."""

import functools
from collections.abc import Callable, Sequence
from itertools import repeat

import numpy as np

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array
from funcarr.core.interpret import build, interpret
from funcarr.core.primitive import Primitive, Pruned, Sample, sample
from funcarr.core.program import Program, Var
from funcarr.core.types import INT64, ArrayType
from funcarr.primitives import kinds
from funcarr.primitives.masks import Cotangent, Mask, Operand
from funcarr.primitives.reference import reference_function
from funcarr.primitives.rewrites import Simplifier
from funcarr.primitives.rules import Tangents, batch_size, require
from funcarr.pytree import PyTree
from funcarr.transforms.batch import apply_batched, batch_program
from funcarr.transforms.control.staging import sample_program
from funcarr.transforms.cotangents import as_arrays, flags_of, from_arrays, materialized
from funcarr.transforms.flags import Flags, chosen, cut, either, negated, present, spread
from funcarr.transforms.guard import apply_guarded, guarded, kept_when_idle
from funcarr.transforms.jvp import Dual, from_duals, jvp_program, unzipped
from funcarr.transforms.prune import prune, restrict, used_inputs
from funcarr.transforms.split import is_small_control, partial_eval, saved_values
from funcarr.transforms.transpose import Transposer, are_linear

Branches = tuple[Program, ...]


def _result_types(index: ArrayType, *types: ArrayType, branches: Branches) -> tuple[ArrayType, ...]:
    results = branches[0].output_types
    fits = all(b.input_types == list(types) and b.output_types == results for b in branches)
    fits &= index == ArrayType((), INT64)
    require(fits, "cond", "operands that suit its branches", index, *types)
    return tuple(results)


def _alike(
    transform: Callable[..., tuple[Program, Flags]], branches: Branches, *options: object
) -> tuple[Branches, Flags]:
    """Transform each branch, flagging an output in all if any branch flags it."""
    flags = functools.reduce(either, (transform(branch, *options)[1] for branch in branches))
    return tuple(transform(branch, *options, flags)[0] for branch in branches), flags


def _jvp(
    operands: Sequence[Array], tangents: Tangents, branches: Branches
) -> tuple[list[Array], Tangents]:
    moving = present(tangents)
    pushed, moving_results = _alike(jvp_program, branches, moving[1:])
    return unzipped(
        cond(*from_duals(map(Dual, operands, tangents), moving), branches=pushed), moving_results
    )


def _kept_by_all(*labels: int | None, branches: Branches) -> list[int | None]:
    each = zip(*(kept_when_idle(branch, labels) for branch in branches))
    return [found[0] if len(set(found)) == 1 else None for found in each]


def _batch(
    operands: Sequence[Array], batched: list[bool], branches: Branches
) -> tuple[list[Array], Flags]:
    if not batched[0]:
        mapped, flags = _alike(
            batch_program, branches, batch_size(operands, batched), tuple(batched[1:])
        )
        return cond(*operands, branches=mapped), flags

    # An array that the branches write to passes through them all, as only one of them is active.
    places = {id(x): k for k, x in enumerate(operands[1:])}
    same = [places[id(x)] for x in operands[1:]]
    threaded = {
        at: k for k, at in enumerate(_kept_by_all(*same, branches=branches)) if at is not None
    }

    def every_branch(index: Array, *inputs: Array) -> list[Array]:
        results = apply_guarded(branches[0], index == 0, inputs)
        for number, branch in enumerate(branches[1:], 1):
            given = [results[threaded[at]] if at in threaded else inputs[at] for at in same]
            mine = apply_guarded(branch, index == number, given)
            results = [
                y if k in threaded.values() else p.select(index == number, y, other)
                for k, (y, other) in enumerate(zip(mine, results))
            ]
        return results

    program = build(every_branch, [ArrayType((), INT64), *branches[0].input_types])
    return apply_batched(program, operands, batched)


def _split(
    operands: Sequence[Array], unknown: Flags, branches: Branches
) -> tuple[list[Array], Flags]:
    """The unknown part computes most of what it needs again, as branches share no residuals."""
    if unknown[0]:
        return cond(*operands, branches=branches), (True,) * len(branches[0].outputs)
    branches, late = _alike(partial_eval, branches, unknown[1:])
    known, saved = (
        negated(unknown),
        [saved_values(b, unknown[1:], late, is_small_control) for b in branches],
    )
    types = [t for b, own in zip(branches, saved) for t in b.types_of(own)]
    first, second, start = [], [], 0
    for b, own in zip(branches, saved):  # what each branch saves has its own place
        before, after, start = types[:start], types[start + len(own) :], start + len(own)
        early = restrict(b, chosen(b.inputs, known[1:]), chosen(b.outputs, negated(late)) + own)
        first.append(_padded(early, before, len(own), after))
        rest = restrict(b, [*b.inputs, *own], chosen(b.outputs, late), effects=False)
        second.append(rest.with_inputs([*b.inputs, *before, *own, *after]))
    results = cond(*chosen(operands, known), branches=tuple(first))
    early_results, values = cut(results, late.count(False))
    return spread(cond(*operands, *values, branches=tuple(second)), late, early_results), late


def _padded(
    program: Program, before: list[ArrayType], count: int, after: list[ArrayType]
) -> Program:
    """The program with zeros of these types around its last `count` outputs."""

    def padded(*inputs: Array) -> list[Array]:
        results, own = cut(interpret(program, inputs), len(program.outputs) - count)
        return [*results, *map(p.zeros, before), *own, *map(p.zeros, after)]

    return build(padded, program.input_types) if before or after else program


def _transpose(
    cts: Sequence[Cotangent | None], index: Array, *operands: Operand, branches: Branches
) -> list[Cotangent | None]:
    """An operand that the branch taken does not use comes back masked."""
    linear = are_linear(operands)
    types, masked = [x for x in operands if isinstance(x, ArrayType)], [False] * sum(linear)
    leaves, structure = pytree.flatten(
        (list(map(as_arrays, cts)), chosen(operands, negated(linear)))
    )

    def backward(branch: Program, *inputs: Array) -> list[Array]:
        nonlocal masked
        tree: PyTree = structure.unflatten(inputs)
        given, known = tree
        transposer = Transposer(branch, spread(types, linear, known), masked_inputs=repeat(True))
        found = transposer.pull_back(map(from_arrays, given))
        masked = list(either(masked, [ct is None or ct.mask is not None for ct in found]))
        return [*map(materialized, found, types), *map(flags_of, found, types)]

    transposed = tuple(
        build(functools.partial(backward, b), [x.type for x in leaves]) for b in branches
    )
    values, flags = cut(cond(index, *leaves, branches=transposed), len(types))
    found = [
        Cotangent(x, Mask(mask) if has else None) for x, mask, has in zip(values, flags, masked)
    ]
    return [None, *spread(found, linear)]


def _prune(used: Flags, branches: Branches) -> Pruned:
    pruned = [prune(b.with_outputs(chosen(b.outputs, used))) for b in branches]
    read = functools.reduce(either, map(used_inputs, pruned))
    narrowed = tuple(b.with_inputs(chosen(b.inputs, read)) for b in pruned)
    return (True, *read), used, {"branches": narrowed}


def _simplified(
    simplifier: Simplifier, index: Array, *operands: Array, branches: Branches
) -> list[Array] | None:
    """Take a branch that is known, pass each operand once, and go round with what all pass on."""
    if (known := simplifier.number(index)) is not None:
        return interpret(branches[min(max(known, 0), len(branches) - 1)], operands)
    distinct = {id(x): x for x in operands}
    if len(distinct) < len(operands):
        branches = tuple(_with_inputs_merged(b, list(map(id, operands))) for b in branches)
    given = list(distinct.values())
    sources = [[dict(zip(b.inputs, given)).get(v) for v in b.outputs] for b in branches]
    passed = [xs[0] if all(x is xs[0] for x in xs) else None for xs in zip(*sources)]
    if len(given) == len(operands) and not any(present(passed)):
        return None
    computed = negated(present(passed))
    branches = tuple(b.with_outputs(chosen(b.outputs, computed)) for b in branches)
    results = simplifier.as_it_is(cond, index, *given, branches=branches)
    return spread(results, computed, chosen(passed, present(passed)))


def _with_inputs_merged(program: Program, keys: Sequence[int]) -> Program:
    """With one input for all that have the same key."""
    first = dict(zip(reversed(keys), reversed(program.inputs)))
    same = {v: first[key] for v, key in zip(program.inputs, keys)}

    def renamed(variables: Sequence[Var]) -> tuple[Var, ...]:
        return tuple([same.get(v, v) for v in variables])

    equations = tuple(e._replace(inputs=renamed(e.inputs)) for e in program.equations)
    inputs = tuple(dict.fromkeys(same.values()))
    return Program(program.types, inputs, equations, renamed(program.outputs))


def _samples(rng: np.random.Generator) -> list[Sample]:
    x, y = rng.normal(size=(2, 9))
    functions = [lambda a, b: [p.sin(a) * b], lambda a, b: [a], lambda a, b: [p.zeros(a.type)]]
    branches = tuple(sample_program(f, x, y) for f in functions)
    return [sample(k, x, y, branches=branches) for k in range(3)]


cond: Primitive[list[Array]] = kinds.Control(
    "cond",
    type_rule=_result_types,
    evaluate=lambda index, *operands, branches: reference_function(branches[index])(*operands),
    joint_jvp=_jvp,
    split=_split,
    transpose=_transpose,
    batch=_batch,
    prune=_prune,
    simplify=_simplified,
    guard=lambda active, *operands, branches: cond(
        *operands, active, branches=tuple(map(guarded, branches))
    ),
    idles=lambda _, *labels, branches: _kept_by_all(*labels, branches=branches),
    samples=_samples,
    costly=True,
    onnx="If",
)
