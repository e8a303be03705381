"""Recording one call of a function that has a custom rule.

A rule is traced when its function is called, once for each derivative that is being taken around
the call. So it sees the state and the values of that line, and may call the function itself. A
program that is kept, as by `jit` or `vjp`, holds the rule for any later derivative untraced.

A rule with `symbolic_zeros` must know which arguments move. Only an outermost derivative knows that
at the call, so anywhere else the rule waits untraced too.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain, repeat
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array
from funcarr.core.demand import is_differentiated
from funcarr.core.errors import LeakedTracerError, TracerValueError, error
from funcarr.core.interpret import build, interpret
from funcarr.core.modes import state, switched
from funcarr.core.program import Program
from funcarr.core.tracer import is_weak
from funcarr.core.tracing import Mode, Scope, Trace
from funcarr.core.types import ArrayType, is_inexact
from funcarr.pytree import PyTree
from funcarr.transforms.closures import Bindings
from funcarr.transforms.control import ruled_calls
from funcarr.transforms.control.staging import sharing_captures
from funcarr.transforms.derivatives import matching
from funcarr.transforms.flags import Flags, chosen, cut, negated, spread
from funcarr.transforms.inner import record_at, weak_again
from funcarr.transforms.live import LiveTrace
from funcarr.transforms.named_axes import binding, bound
from funcarr.transforms.record import (
    Recording,
    as_leaf,
    is_array_like,
    is_operand,
    is_traced,
    record_in,
)
from funcarr.transforms.zeros import SymbolicZero, instantiated

if TYPE_CHECKING:
    from funcarr.transforms.custom import _Custom


Typed = TypeVar("Typed", Array, ArrayType)


def floats(values: Iterable[Typed]) -> list[Typed]:
    return [x for x in values if is_inexact(x.dtype)]


class Like(NamedTuple):
    """What a function returns."""

    structure: pytree.PyTreeDef
    types: list[ArrayType]

    @staticmethod
    def of(name: str, result: object) -> Like:
        leaves, structure = pytree.flatten(result)
        return Like(structure, [as_leaf(x, f"the rule of `{name}` returned").type for x in leaves])


class RuledCall:
    """One call of a function that has a rule. Its arrays and numbers become operands."""

    def __init__(self, custom: _Custom[..., object], args: Sequence[object]) -> None:
        self.custom, self.name, nondiff = custom, custom._name, custom.nondiff_argnums
        self.is_fixed = [k in nondiff or k - len(args) in nondiff for k in range(len(args))]
        self.fixed = chosen(args, self.is_fixed)
        leaves, self.structure = pytree.flatten(chosen(args, negated(self.is_fixed)))
        self.is_operand = list(map(is_operand, leaves))
        self.others = chosen(leaves, negated(self.is_operand))
        self.weak = [is_weak(x) for x in chosen(leaves, self.is_operand)]
        self.leaves = [x if is_weak(x) else as_leaf(x, "") for x in chosen(leaves, self.is_operand)]
        self.arrays = [as_leaf(x, "") for x in self.leaves]
        self.types = [x.type for x in self.arrays]
        self.constants: dict[int, object] = {}  # results that stay as they are, such as a size
        self.reachable: list[Array] = []  # the tracers that the rules close over

    def record(self, order: int) -> PyTree:
        """The result, under so many derivatives."""
        moving = self._moving_now() if self.custom.symbolic_zeros and order else ()
        is_due = any(moving) if self.custom.symbolic_zeros else order > 0
        value, (program, rule), captured = (
            self._traced(order, moving) if is_due else self._deferred()
        )
        arrays, self.arrays, self.leaves = self.arrays, [], []  # a deferred rule must not hold them
        results = ruled_calls.custom(
            *arrays, *captured, program=program, rule=rule, count=len(arrays)
        )
        leaves = weak_again(value, results)
        return value.structure.unflatten(self.constants.get(k, y) for k, y in enumerate(leaves))

    def _moving_now(self) -> Flags:
        """Which operands to trace the rule for at this line. With none, it waits to be told."""
        self._reachable(Bindings(self.custom._rules))
        trace = state.trace
        if trace and trace.parent is None and trace.known.differentiates:
            return tuple(is_traced(x) and is_differentiated(x) for x in self.arrays)
        if self._has_effect():  # plain `grad` would run it now, and then again in a late rule
            return tuple(is_traced(x) and is_inexact(x.dtype) for x in self.arrays)
        return ()

    def _has_effect(self) -> bool:
        try:
            return self._value(runs_later=True).program.has_effect
        except TracerValueError:  # it may have asked for a callback's result
            return True

    def _arguments(self, operands: Iterable[object]) -> list[PyTree]:
        tree = self.structure.unflatten(spread(operands, self.is_operand, self.others))
        return spread(self.fixed, self.is_fixed, tree)

    def _value(self, runs_later: bool = False) -> Recording:
        def function(*xs: Array) -> PyTree:
            known = (x if is_traced(leaf) else leaf for x, leaf in zip(xs, self.leaves))
            leaves, structure = pytree.flatten(self.custom.fun(*self._arguments(known)))
            self.constants = {
                k: y for k, y in enumerate(leaves) if isinstance(y, int) or not is_array_like(y)
            }
            return structure.unflatten(y if is_array_like(y) else False for y in leaves)

        # The rule stands in for the first derivative, so NumPy may see the values that it needs.
        return record_at(self.name, function, self.leaves, has_rule=True, runs_later=runs_later)

    def _rule(self, like: Like | None, moving: Flags, *xs: Array) -> tuple[PyTree, list[Array]]:
        primals, given = cut(xs, len(self.types))
        at_rest = (p.zeros(x.type) for x in primals if not is_inexact(x.dtype))
        leaves = spread(given, [is_inexact(x.dtype) for x in primals], at_rest)
        if self.custom.symbolic_zeros:
            leaves = [t if moves else SymbolicZero(t) for t, moves in zip(leaves, moving)]
        tangents = self.structure.unflatten(spread(leaves, self.is_operand))
        result, tangent = self.custom._apply_rule(self, self._arguments(primals), tangents, like)
        tangent = instantiated(tangent) if self.custom.symbolic_zeros else tangent
        role = f"of the custom rule of `{self.name}`"
        if like:
            result = like.structure.unflatten(matching(f"the result {role}", result, *like))
        like = like or Like.of(self.name, result)
        return result, floats(matching(f"the tangent {role}", tangent, *like))

    def _traced(
        self, order: int, moving: Flags
    ) -> tuple[Recording, Sequence[Program], list[Array]]:
        def trace_rule(like: Like | None) -> Recording:
            rule = functools.partial(self._rule, like, moving)
            return record_at(self.name, rule, self.leaves, floats(self.types), -1, order == 1)

        slope = trace_rule(None)
        structure, rule = slope.structure.child(0), slope.program
        found = Like(structure, rule.output_types[: structure.num_leaves])
        if isinstance(slope.trace, LiveTrace) and slope.trace.has_acted:
            # The function would repeat the rule's effects and callbacks, which have just run.
            tangents = slice(len(self.types), len(rule.inputs) - len(slope.captured))
            program = ruled_calls.values_by_rule(rule, tangents, structure.num_leaves)
            return slope._replace(structure=structure), (program, rule), slope.captured
        value = self._value()
        if (like := Like(value.structure, value.program.output_types)) != found:
            slope = trace_rule(like)  # which converts Python numbers, and refuses the rest
        return value, *sharing_captures([value, slope])

    def _deferred(self) -> tuple[Recording, tuple[Program, ruled_calls.Deferred], list[Array]]:
        value = self._value()
        like = Like(value.structure, value.program.output_types)
        bindings, axes = Bindings([self.custom.fun, *self.custom._rules]), bound.axes
        extra = self._reachable(bindings)  # the rule may read a tracer that the function does not
        captured = value.captured + extra
        program = value.program.with_inputs([*value.program.inputs, *(x.type for x in extra)])
        closure = Closure(self.name, captured, bindings)
        constants = *self.custom._rules, *self.fixed, *self.others, *bindings.values
        key = (
            *(self.custom, *map(id, constants), self.structure, *self.is_operand, *self.weak),
            *(program, *closure.places, like.structure, *((x.name, x.size) for x in axes)),
            state.options,
        )

        def trace(moving: Flags = ()) -> Program:
            rule = functools.partial(self._rule, like, moving)
            return closure.program(rule, self.types + floats(self.types), self.weak)

        rule = ruled_calls.Deferred(trace, key, self.custom.symbolic_zeros)
        return value, (program, rule), captured

    def _reachable(self, bindings: Bindings) -> list[Array]:
        seen = [*pytree.flatten(self.fixed)[0], *bindings.values, *(x.position for x in bound.axes)]
        self.reachable = [x for x in seen if is_traced(x) and x.recorder.active]
        return self.reachable


class Closure:
    """What a rule may read besides its arguments, for tracing it after its call has returned."""

    def __init__(self, name: str, captured: Sequence[Array], bindings: Bindings) -> None:
        self.name, self.bindings, self.axes = name, bindings, bound.axes
        self.places, self.types = list(map(_place, captured)), [x.type for x in captured]
        self.options = state.options, state.narrows

    def program(
        self, rule: Callable[..., object], types: list[ArrayType], weak: Iterable[bool] = ()
    ) -> Program:
        """The rule's program. A tracer that it closes over stands for the operand that it was."""
        trace = Trace(self.name, Mode.CLOSED, Scope(takes_leaks=True))
        options, narrows = self.options

        def as_at_its_call(*xs: Array) -> object:
            with switched("narrows", narrows):
                return rule(*xs)

        with self.bindings.restored(), binding(self.axes), switched("options", options):
            traced = record_in(trace, as_at_its_call, types, chain(weak, repeat(False)))
        if not set(map(_place, traced.captured)).issubset(self.places):
            raise error(
                LeakedTracerError,
                f"the rule of `{self.name}` reads a traced value of a transform that has returned. "
                "Pass it to the function as an argument.",
            )

        def closed(*xs: Array) -> list[Array]:
            operands = dict(zip(self.places, xs[len(types) :]))
            closure = [operands[_place(x)] for x in traced.captured]
            return interpret(traced.program, [*xs[: len(types)], *closure])

        return build(closed, types + self.types)


def _place(x: Array) -> Hashable:
    return (x.recorder, x.var_id) if is_traced(x) else None
