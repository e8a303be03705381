"""Plain `grad` of a function whose branches differ from call to call.

The trace pauses to evaluate whenever Python needs a value, as for an `if`. The whole program may
never recur, but the segments between two pauses do. So each segment is reversed on its own, from
the values that were computed at the pauses.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array
from funcarr.core.demand import catch_up, known_value
from funcarr.core.keys import BoundedCache
from funcarr.core.program import Equation, Program, Var
from funcarr.core.tracing import Mode, Trace
from funcarr.core.types import BOOL, ArrayType, is_inexact
from funcarr.transforms.collector import collector_paused
from funcarr.transforms.cotangents import as_arrays, from_arrays
from funcarr.transforms.flags import chosen, cut
from funcarr.transforms.known import with_known_values
from funcarr.transforms.prune import excerpt, prune, used_inputs
from funcarr.transforms.reverse import Linearized
from funcarr.transforms.runner import Runner, ready_to_transform, work_of

_FEWEST_PAUSES, _TIMES_SEEN_TO_RECUR = 3, 3

# How a variable takes part. Only an intermediate value's cotangent needs its mask.
_FIXED, _ARGUMENT, _INTERMEDIATE = range(3)

_Place: TypeAlias = tuple[int, int]
"""A variable, and 0 for its value, 1 for its cotangent or 2 for that one's mask."""


class _Reversed(NamedTuple):
    """A segment's backward pass, and the places of its operands and results."""

    runner: Runner
    reads: Sequence[_Place]
    writes: Sequence[_Place]


_times_seen: BoundedCache[int, int] = BoundedCache(1024)
_routes: BoundedCache[tuple[Program, int], "Route | None"] = BoundedCache(256)
_reversed: BoundedCache[Hashable, _Reversed] = BoundedCache(4096)


def route_of(trace: Trace, program: Program, count: int) -> "Route | None":
    """None if the program is better derived whole."""
    pauses = trace.known.pauses
    if len(pauses) < _FEWEST_PAUSES:
        return None
    if not all(x.is_plain for x in (*trace.known.sources.values(), *trace.captured.values())):
        return None
    seen = _times_seen.remember(hash(program), _times_seen.get(hash(program), 0) + 1)
    recurs = seen >= _TIMES_SEEN_TO_RECUR
    if recurs and not isinstance(found := _routes.get((program, count), False), bool):
        return found
    # After a collective, a rank must go backwards just as the others do.
    is_whole = any(e.primitive.has_effect for e in program.equations)
    is_whole = is_whole or (recurs and _has_most_left(program, pauses[-1]))
    route = None if is_whole else Route(program, count, pauses)
    return _routes.remember((program, count), route) if recurs else route


def _has_most_left(program: Program, pause: int) -> bool:
    """Whether much of the work comes after a pause, so that NumPy had better not do that too."""
    rest = Program(program.types, (), program.equations[pause:], ())
    return 4 * work_of(rest)[0] > work_of(program)[0]


class Route:
    """The backward passes that give the gradient of a program's first output, in their order.

    They read and write one table, in which a place is `variable + part * len(program.types)`.
    """

    def __init__(self, program: Program, count: int, pauses: Sequence[int]) -> None:
        self._types, self._result = program.types, program.outputs[0]
        self._roles = [_INTERMEDIATE if is_inexact(t.dtype) else _FIXED for t in program.types]
        for k, v in enumerate(program.inputs):
            self._roles[v] = _ARGUMENT if k < count and self._roles[v] else _FIXED
        self._parts = {self._result: 1}  # how many each cotangent has so far, if it is not zero
        self._steps: list[tuple[Runner, list[int], list[int]]] = []
        for start, stop in zip([*pauses[::-1], 0], [None, *pauses[::-1]]):
            self._add(program.equations[start:stop])
        self._seed = np.ones((), self._types[self._result].dtype)

    def _add(self, equations: Sequence[Equation]) -> None:
        """Add what of a segment leads to a cotangent. It is found again by its structure."""
        types, roles, parts = self._types, self._roles, self._parts
        kept: list[Equation] = []
        numbers: dict[Var, int] = {}
        key: list[Hashable] = []
        for equation in reversed(equations):
            for var in equation.outputs:
                if var in parts or (var in numbers and roles[var]):
                    kept.append(equation)
                    key += equation.primitive, equation.params
                    for v in equation.outputs + equation.inputs:
                        key.append(numbers.setdefault(v, len(numbers)))
                    break
        if not kept:
            return
        for v in numbers:
            key += types[v], roles[v], parts.get(v)
        found = _reversed.get(whole := tuple(key))
        runner, reads, writes = found or _reversed.remember(whole, self._derived(kept, numbers))
        variables, size, sources, targets = list(numbers), len(types), [], []
        for k, part in reads:
            sources.append(variables[k] + part * size)
        for k, part in writes:
            targets.append(variables[k] + part * size)
            parts[variables[k]] = part
        if targets:
            self._steps.append((runner, sources, targets))

    def _derived(self, backwards: Sequence[Equation], numbers: dict[Var, int]) -> _Reversed:
        """The places that it gives have `numbers` for variables."""
        made = [v for e in reversed(backwards) for v in e.outputs]
        outputs = [v for v in made if v in self._parts]
        read = sorted(set(numbers).difference(made), key=numbers.__getitem__)
        moving = [v for v in read if self._roles[v]]
        segment, inputs = excerpt(self._types, backwards[::-1], outputs, first=moving)
        masked = tuple(self._roles[v] == _INTERMEDIATE for v in moving)
        given = tuple(self._parts.get(v, 0) for v in outputs + moving)
        with collector_paused():
            backward, jitted, known, found = _reverse(segment, masked, given)

        def cotangents(variables: list[Var], lengths: Sequence[int]) -> list[_Place]:
            return [(numbers[v], 1 + k) for v, n in zip(variables, lengths) for k in range(n)]

        values = inputs + list(map((inputs + made).__getitem__, known))
        reads = [(numbers[v], 0) for v in values] + cotangents(outputs + moving, given)
        used = used_inputs(backward)
        runner = Runner(backward.with_inputs(chosen(backward.inputs, used)), jitted)
        return _Reversed(runner, chosen(reads, used), cotangents(moving, found))

    def gradient(self, trace: Trace, program: Program, count: int) -> list[Array]:
        """The gradient in the first `count` inputs, and then the outputs."""
        catch_up(trace)
        for v in program.inputs:
            known_value(trace, v)
        table, size = trace.known.values, len(self._types)
        table[self._result + size] = self._seed
        for runner, sources, targets in self._steps:
            operands = []
            for k in sources:  # a cotangent is read only once
                operands.append(np.asarray(table[k]) if k < size else table.pop(k))
            for k, y in zip(targets, runner.on_buffers(operands)):
                table[k] = y.buffer
        places = [v + size for v in program.inputs[:count]] + list(program.outputs)
        types = program.input_types[:count] + program.output_types
        return [
            Array(np.asarray(table[k], t.dtype), t) if k in table else p.zeros(t)
            for k, t in zip(places, types)
        ]


def _reverse(
    segment: Program, masked: tuple[bool, ...], lengths: tuple[int, ...]
) -> tuple[Program, bool, list[Var], list[int]]:
    """From the inputs, the outputs' cotangents and the inputs' so far, the inputs' new ones.

    The program also takes the values of the variables that come third, after the inputs.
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
    return prune(program, effects=False), jitted, known, list(map(len, results))
