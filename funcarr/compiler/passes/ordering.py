"""Moving the reads of a large array ahead of a write to it, so that it can be written in place."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate

from funcarr.compiler import tuning
from funcarr.core.program import Equation, Program, Var
from funcarr.primitives import kinds, take_window
from funcarr.transforms.control.cond import cond
from funcarr.transforms.control.scan import scan
from funcarr.transforms.control.while_loop import while_loop


def updates(program: Program, equation: Equation) -> dict[Var, Var]:
    """Its large results that are an operand after some writes, each with that operand."""
    primitive, inputs, _, outputs = equation
    if isinstance(primitive, kinds.Scatter | kinds.Check):
        pairs = [(outputs[0], inputs[0])]
    elif primitive is scan or primitive is while_loop:
        pairs = list(zip(outputs, inputs))[: dict(equation.params).get("carries")]
    elif primitive is cond:
        kept = updated_inputs(equation.param("branches"))
        pairs = [(outputs[result], inputs[1 + operand]) for result, operand in kept.items()]
    else:
        return {}
    return {new: old for new, old in pairs if program.types[new].size > tuning.SMALL_CARRY}


def updated_inputs(branches: tuple[Program, ...]) -> dict[int, int]:
    """The positions of the results that some branch makes by writing to an input, and of that."""
    found: dict[int, int] = {}
    for branch in branches:
        if all(type.size <= tuning.SMALL_CARRY for type in branch.output_types):
            break
        origins = {v: k for k, v in enumerate(branch.inputs)}
        slabs = {e.outputs[0]: e for e in branch.equations if e.primitive is take_window}
        for e in branch.equations:
            is_join = isinstance(e.primitive, kinds.Assemble)
            changed = _window_updates(branch, e, slabs) if is_join else updates(branch, e)
            origins |= {new: origins[old] for new, old in changed.items() if old in origins}
        for k, v in enumerate(branch.outputs):
            is_large = branch.types[v].size > tuning.SMALL_CARRY
            if is_large and v in origins and origins[v] not in found.values():
                found.setdefault(k, origins[v])
    return found


def _window_updates(program: Program, join: Equation, slabs: dict[Var, Equation]) -> dict[Var, Var]:
    """As `updates`, for `x.at[window].set(y)` with a small `y`, which joins it to slabs of `x`."""
    (new,), y, slab = join.outputs, join.inputs[0], slabs.get(join.inputs[-1])
    if not slab or slab.param("window") != join.param("windows")[-1]:
        return {}
    type, (old,) = program.types[new], slab.inputs
    is_small = type.size >= max(tuning.SMALLEST_UPDATED_IN_PLACE, 4 * program.types[y].size)
    return {new: old} if is_small and program.types[old] == type else {}


def _is_write(equation: Equation) -> bool:
    return isinstance(equation.primitive, kinds.Scatter) or equation.primitive is cond


def with_reads_first(program: Program) -> Program:
    """The same equations. A read that needs the write's result, or has an effect, stays."""
    if not any(map(_is_write, program.equations)):
        return program
    order = _Order(program)
    for position, equation in enumerate(program.equations):
        if _is_write(equation) and position not in order.placed:
            order.place_reads(position, updates(program, equation).values())
        order.placed[position] = None
    return replace(program, equations=tuple([program.equations[k] for k in order.placed]))


class _Order:
    """A program's equations, by their positions, as they are put in a new order."""

    def __init__(self, program: Program) -> None:
        self.equations = program.equations
        self.placed: dict[int, None] = {}
        self.readers: defaultdict[Var, list[int]] = defaultdict(list)
        self.needs: list[list[int]] = []
        self.has_effect = [equation.has_effect for equation in self.equations]
        self.effects_before = list(accumulate(self.has_effect, initial=0))
        self.last_write: list[int] = []  # or effect, among each equation and all that it needs
        makers: dict[Var, int] = {}
        for position, equation in enumerate(self.equations):
            for var in equation.inputs:
                self.readers[var].append(position)
            self.needs.append(needs := [makers[v] for v in equation.inputs if v in makers])
            inherited = max([self.last_write[k] for k in needs], default=-1)
            is_own = _is_write(equation) or self.has_effect[position]
            self.last_write.append(position if is_own else inherited)
            makers.update(dict.fromkeys(equation.outputs, position))

    def place_reads(self, write: int, written: Iterable[Var]) -> None:
        """Those that can go ahead of a write, with what they need from in between."""
        later = {k for v in written for k in self._reads(v) if k > write and k not in self.placed}
        free = [k for k in later if self._is_free(k, write)]
        moved = sorted(self._waiting(free, since=-1))
        is_seen = self.effects_before[max(later, default=write) + 1] > self.effects_before[write]
        if not (is_seen and any(self.equations[k].acts for k in moved)):
            self.placed |= dict.fromkeys(moved)

    def _reads(self, var: Var) -> Iterator[int]:
        """The equations that read an array or a view of it, and do not write to it."""
        pending = list(self.readers[var])
        while pending:
            equation = self.equations[position := pending.pop()]
            if not (isinstance(equation.primitive, kinds.Scatter) and equation.inputs[0] == var):
                yield position
            if isinstance(equation.primitive, kinds.View):
                pending += self.readers[equation.outputs[0]]

    def _is_free(self, read: int, write: int) -> bool:
        return not any(
            k == write or self.has_effect[k] or count > tuning.LONGEST_SEARCH_FOR_WRITE
            for count, k in enumerate(self._waiting([read], since=write))
        )

    def _waiting(self, roots: list[int], since: int) -> Iterator[int]:
        """These and what they need that has no place yet, if its last write is no older."""
        seen, pending = set[int](), list(roots)
        while pending:
            k = pending.pop()
            if k not in seen and k not in self.placed and self.last_write[k] >= since:
                seen.add(k)
                yield k
                pending += self.needs[k]
