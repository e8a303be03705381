"""Plain `grad` of a function whose branches differ from call to call.

The trace pauses to evaluate whenever Python needs a value, as for an `if`. The whole program may
never recur, but the segments between two pauses do. So each segment is reversed on its own, from
the values that were computed at the pauses.
"""

from collections.abc import Container, Hashable, Sequence

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array
from funcarr.core.demand import catch_up
from funcarr.core.keys import BoundedCache
from funcarr.core.program import Equation, Program, Var
from funcarr.core.tracing import Mode, Trace
from funcarr.core.types import BOOL, ArrayType, is_inexact
from funcarr.transforms.cotangents import as_arrays, from_arrays
from funcarr.transforms.flags import chosen, cut
from funcarr.transforms.known import values_of, with_known_values
from funcarr.transforms.prune import excerpt, prune
from funcarr.transforms.reverse import Linearized
from funcarr.transforms.runner import Runner, ready_to_transform

_FEWEST_PAUSES, _TIMES_SEEN_TO_DERIVE = 3, 3

_times_seen: BoundedCache[int, int] = BoundedCache(1024)
_reversed: BoundedCache[Hashable, tuple[Runner, list[Var], list[int]]] = BoundedCache(4096)

# A cotangent is a list of arrays here: none for zero, its value, or its value and its mask.
_Parts = Sequence[Array]


def suits_segments(trace: Trace, program: Program) -> bool:
    """Whether the trace paused often, and its program has not yet shown that it recurs."""
    if len(trace.known.pauses) < _FEWEST_PAUSES:
        return False
    if not all(x.is_plain for x in (*trace.known.sources.values(), *trace.captured.values())):
        return False
    count = _times_seen.remember(hash(program), _times_seen.get(hash(program), 0) + 1)
    # After a collective, a rank must go backwards just as the others do.
    return count < _TIMES_SEEN_TO_DERIVE and not any(
        e.primitive.has_effect for e in program.equations
    )


def gradient_by_segments(trace: Trace, program: Program, count: int) -> list[Array]:
    """The gradient of the first output in the first `count` inputs, and then the outputs."""
    catch_up(trace)
    types, arguments = program.types, set(program.inputs[:count])
    moving = {v for v in program.dependents(arguments) if is_inexact(types[v].dtype)}
    cotangents: dict[Var, _Parts] = {program.outputs[0]: [p.like(1, types[program.outputs[0]])]}

    for start, stop in reversed(list(zip([0, *trace.known.pauses], trace.known.pauses))):
        equations, inputs, outputs = _needed(program.equations[start:stop], cotangents)
        sources = [v for v in inputs if v in moving]
        if not sources:
            continue
        inputs = sources + [v for v in inputs if v not in moving]
        given = [cotangents.pop(v, ()) for v in (*outputs, *sources)]
        numbers = {
            v: k for k, v in enumerate([*inputs, *(v for e in equations for v in e.outputs)])
        }
        renumbered = numbers.__getitem__
        # The excerpt as a key, without the cost of making its equations on every call.
        key = (
            tuple([(e.primitive, tuple(map(renumbered, e.inputs)), e.params) for e in equations]),
            tuple([types[v] for v in inputs]),
            tuple(map(renumbered, outputs)),
            tuple([v not in arguments for v in sources]),
            tuple(map(len, given)),
        )
        found = _reversed.get(key)
        if found is None:
            segment, _ = excerpt(types, equations, outputs, first=inputs)
            found = _reversed.remember(key, _reverse(segment, *key[3:]))
        runner, known, lengths = found
        values = values_of(trace, [*inputs, *map(list(numbers).__getitem__, known)])
        results = runner([*values, *(x for parts in given for x in parts)])
        cotangents.update((v, parts) for v, parts in zip(sources, cut(results, *lengths)) if parts)
    gradients = [
        cotangents[v][0] if v in cotangents else p.zeros(types[v]) for v in program.inputs[:count]
    ]
    return gradients + values_of(trace, program.outputs)


def _needed(
    equations: Sequence[Equation], wanted: Container[Var]
) -> tuple[list[Equation], list[Var], list[Var]]:
    """The equations that lead to wanted variables, what they read, and those variables."""
    kept, outputs, read = [], [], dict[Var, None]()
    for equation in reversed(equations):
        is_needed = False
        for var in equation.outputs:
            if var in wanted:
                outputs.append(var)
            is_needed |= read.pop(var, False) is None or var in wanted
        if is_needed:
            kept.append(equation)
            read.update(dict.fromkeys(equation.inputs))
    return kept[::-1], list(read), outputs


def _reverse(
    segment: Program, masked: tuple[bool, ...], lengths: tuple[int, ...]
) -> tuple[Runner, list[Var], list[int]]:
    """From the inputs, the outputs' cotangents and the inputs' so far, the inputs' new ones.

    The runner also takes the values of the variables that come with it, after the inputs.
    """
    segment, known = with_known_values(segment, tuple(range(len(segment.types))))
    flat, jitted = ready_to_transform(segment)
    linearized = Linearized(flat, len(masked))
    with Trace("a transform", Mode.CLOSED) as trace:
        inputs = list(map(trace.argument, flat.input_types))
        given = []
        for type, length in zip(flat.output_types + flat.input_types, lengths):
            parts = list(map(trace.argument, [type, ArrayType(type.shape, BOOL)][:length]))
            given.append(
                from_arrays((parts[0], parts[1] if length > 1 else None) if parts else None)
            )
        cotangents, into = cut(given, len(flat.outputs))
        transposer, _ = linearized.at(inputs, masked)
        found = transposer.pull_back(chosen(cotangents, linearized.moving_outputs), into)
        results = [pytree.flatten(as_arrays(ct))[0] for ct in found]
        program = trace.finish([x for parts in results for x in parts])
    return Runner(prune(program, effects=False), jitted), known, list(map(len, results))
