"""Running as one the `while_loop`s that take the same steps.

Reverse mode runs a loop for its result, and again to count its steps. Each is pruned to what it
needs, so they are not equal. Their carries are compared by optimistic value numbering: those that
start alike are taken to stay alike, until the body tells them apart.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import chain

from funcarr.compiler.passes.ordering import with_reads_first
from funcarr.core.program import Equation, Program, Var
from funcarr.core.types import ArrayType
from funcarr.transforms.control.while_loop import while_loop
from funcarr.transforms.flags import chosen
from funcarr.transforms.prune import prune_loop_body


def with_twin_loops_merged(program: Program) -> Program:
    operands = [v for e in program.equations if e.primitive is while_loop for v in set(e.inputs)]
    if len(set(operands)) == len(operands):  # twins start from the same condition
        return program
    slots: list[list[Equation]] = []  # each ends in its own equation, after any that moved there
    slot_of: dict[Var, int] = {}
    latest: dict[frozenset[Var], int] = {}  # the slot of a loop, by what its condition needs
    same: dict[Var, Var] = {}

    def place(equations: Iterable[Equation], slot: int) -> None:
        for equation in equations:
            slots[slot].append(equation)
            slot_of.update(dict.fromkeys(equation.outputs, slot))

    def joins(loop: Equation, slot: int) -> bool:
        needed = _needed_after(slot, loop, slots, slot_of, same)
        if needed is None or not (merged := _merged(slots[slot][-1], loop)):
            return False
        slots[slot].pop()
        for at, equation in needed:
            slots[at].remove(equation)
        place([*(equation for _, equation in needed), merged[0]], slot)
        same.update({v: merged[1].get(w, w) for v, w in same.items()} | merged[1])
        return True

    for equation in program.equations:
        equation = equation._replace(inputs=_renamed(equation.inputs, same))
        if equation.has_effect:  # a loop may raise, so none moves ahead of this
            latest.clear()
        elif equation.primitive is while_loop:
            tested = _tested_operands(equation)
            if tested in latest and joins(equation, latest[tested]):
                continue
            latest[tested] = len(slots)
        slots.append([])
        place([equation], len(slots) - 1)
    ordered = (e._replace(inputs=_renamed(e.inputs, same)) for e in chain(*slots))
    return replace(program, equations=tuple(ordered), outputs=_renamed(program.outputs, same))


def _renamed(variables: Iterable[Var], same: dict[Var, Var]) -> tuple[Var, ...]:
    return tuple([same.get(v, v) for v in variables])


def _tested_operands(loop: Equation) -> frozenset[Var]:
    only_condition = tuple(k == 0 for k in range(len(loop.outputs)))
    inputs = prune_loop_body(loop.param("body"), only_condition, len(loop.outputs))[0]
    return frozenset(chosen(loop.inputs, inputs))


def _needed_after(
    first: int,
    loop: Equation,
    slots: list[list[Equation]],
    slot_of: dict[Var, int],
    same: dict[Var, Var],
) -> list[tuple[int, Equation]] | None:
    """What `loop` needs from the slots after `first`, in order. None if that cannot move there."""
    found: set[tuple[int, int]] = set()
    pending, twin = list(loop.inputs), slots[first][-1]
    while pending:
        if (var := pending.pop()) in twin.outputs:
            return None
        if (slot := slot_of.get(var, -1)) > first:
            rank, maker = next((k, e) for k, e in enumerate(slots[slot]) if var in e.outputs)
            if maker.primitive is while_loop:
                return None
            if (slot, rank) not in found:
                found.add((slot, rank))
                pending += _renamed(maker.inputs, same)
    return [(slot, slots[slot][rank]) for slot, rank in sorted(found)]


class _SharedBody:
    """The bodies of loops in one numbering, given a label for each carry that is like no other."""

    def __init__(self, loops: Sequence[Equation], labels: Sequence[Hashable]) -> None:
        self.types: list[ArrayType] = []
        self.equations: list[Equation] = []
        self.carries: list[Var] = []
        self.constants: dict[Var, Var] = {}  # by the operand
        self.outputs: list[Var] = []
        self.repeated_elements = 0
        self._known: dict[Hashable, tuple[Var, ...]] = {}
        for loop in loops:
            self._add(loop, labels[len(self.carries) :][: len(loop.outputs)])

    def _variables(self, key: Hashable, types: Sequence[ArrayType]) -> tuple[Var, ...]:
        if key not in self._known:
            self._known[key] = tuple(range(len(self.types), len(self.types) + len(types)))
            self.types += types
        return self._known[key]

    def _add(self, loop: Equation, labels: Sequence[Hashable]) -> None:
        body: Program = loop.param("body")
        operands = loop.inputs[len(labels) :]
        keys = [*(("carry", x) for x in labels), *(("constant", v) for v in operands)]
        inputs = [self._variables(key, [t])[0] for key, t in zip(keys, body.input_types)]
        self.carries += inputs[: len(labels)]
        self.constants.update(zip(operands, inputs[len(labels) :]))
        numbers = dict(zip(body.inputs, inputs))
        for primitive, read, params, made in body.equations:
            read = _renamed(read, numbers)
            key = object() if primitive.is_unique else (primitive, params, read)
            is_repeated, results = key in self._known, self._variables(key, body.types_of(made))
            if is_repeated:
                self.repeated_elements += sum(body.types[v].size for v in made)
            else:
                self.equations.append(Equation(primitive, read, params, results))
            numbers.update(zip(made, results))
        self.outputs += _renamed(body.outputs, numbers)


def _elements_made(loop: Equation) -> int:
    body: Program = loop.param("body")
    return sum(body.types[v].size for e in body.equations for v in e.outputs)


def _merged(*loops: Equation) -> tuple[Equation, dict[Var, Var]] | None:
    """One loop for two, and which of its results stands for each of theirs."""
    starts = [v for loop in loops for v in loop.inputs[: len(loop.outputs)]]
    shared = _SharedBody(loops, starts)
    while len(set(labels := list(zip(shared.carries, shared.outputs)))) > len(set(shared.carries)):
        shared = _SharedBody(loops, labels)
    if shared.carries[0] != shared.carries[len(loops[0].outputs)]:
        return None
    # Loops that share little more than a counter are better apart, each with the cache to itself.
    if 2 * shared.repeated_elements < min(map(_elements_made, loops)):
        return None
    kept: dict[Var, int] = {}
    stand_ins = [kept.setdefault(carry, k) for k, carry in enumerate(shared.carries)]
    results = [v for loop in loops for v in loop.outputs]

    def of_kept(variables: Sequence[Var]) -> tuple[Var, ...]:
        return tuple([variables[k] for k in kept.values()])

    inputs = (*kept, *shared.constants.values())
    body = Program(tuple(shared.types), inputs, tuple(shared.equations), of_kept(shared.outputs))
    params = (("body", with_reads_first(with_twin_loops_merged(body))),)
    loop = Equation(while_loop, (*of_kept(starts), *shared.constants), params, of_kept(results))
    return loop, {v: results[k] for v, k in zip(results, stand_ins)}
