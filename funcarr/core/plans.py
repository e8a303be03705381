"""Remembering what a function does at given types, so that calling it again costs one step.

Promotion, broadcasting and the parsing of axes take longer than a small operation does. A plan has
them done already, and plain `grad`, which records on every call, records it as one equation.
"""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from funcarr.core.array import Array
from funcarr.core.interpret import interpret
from funcarr.core.keys import BoundedCache
from funcarr.core.modes import modes, open_blocks
from funcarr.core.primitive import Kind, Primitive
from funcarr.core.program import Program
from funcarr.core.reference import as_numpy_function
from funcarr.core.tracer import Tracer
from funcarr.core.tracing import Mode, Trace, quiet_context, state
from funcarr.core.types import FLOAT64, ArrayType

F = TypeVar("F", bound=Callable[..., Any])
Shortcut = Callable[..., Any] | None
"""NumPy's own call for a whole plan. It is used if the plan's first steps are only views."""

_PLANS_KEPT = 4096
_STATIC = {int, bool, str, tuple, type, type(None)}
_IN_TUPLES = {int, type(None)}
_STRONG = {Array, Tracer}
_NUMBER = ArrayType((), FLOAT64)
_FEW = 16  # longer lists, and larger integers such as counters, seldom recur


def expanded_first(*_: Any, **__: Any) -> None:
    raise AssertionError("this primitive is expanded before a program is transformed")


def _as_primitive(program: Program, shortcut: Shortcut) -> Primitive[Array]:
    """The program's one operation, or a new primitive that stands for all of it."""
    first = program.equations[0]
    if len(program.equations) == 1 and first.inputs == program.inputs and not first.params:
        return first.primitive
    (type,) = program.output_types
    only_aligns = all(e.primitive.kind is Kind.VIEW for e in program.equations[:-1])
    return Primitive(
        "plan",
        kind=Kind.CONTROL,
        type_rule=lambda *_: type,
        evaluate=shortcut if shortcut and only_aligns else as_numpy_function(program, single=True),
        expand=lambda *operands: interpret(program, operands)[0],
        joint_jvp=expanded_first,
        batch=expanded_first,
        samples=lambda _: [],
    )


class Plan:
    """A function from arrays to one array, traced at their types."""

    def __init__(
        self,
        function: Callable[..., Array],
        operands: Sequence[Array],
        weak: Sequence[bool],
        shortcut: Shortcut = None,
    ) -> None:
        with Trace("a plan", Mode.CLOSED) as trace:
            result = function(
                *[trace.argument(x.type, is_weak) for x, is_weak in zip(operands, weak)]
            )
            self.program, self.type = trace.finish([result]), result.type
        self.primitive = _as_primitive(self.program, shortcut) if self.program.equations else None

    def apply(self, *operands: Array) -> Array:
        trace, primitive = state.trace, self.primitive
        if trace is not None and trace.staged:
            if primitive is not None and primitive.batch is not expanded_first:
                return trace.record(primitive, operands, ())  # type: ignore[no-any-return]
        elif primitive is not None:
            data = []
            for x in operands:
                if x.is_plain:
                    data.append(x.buffer)
                elif trace is not None and x.recorder is not None:
                    return trace.append(primitive, operands, (), self.type)
            if len(data) == len(operands) and not (open_blocks and modes.watcher):
                return Array(np.asarray(quiet_context().run(primitive.evaluate, *data)), self.type)
        return cast("Array", interpret(self.program, operands)[0])


class Plans(BoundedCache[Hashable, Plan | None]):
    """Plans by key. One is made when its key comes up again, as many never do."""

    def __init__(self) -> None:
        super().__init__(_PLANS_KEPT)

    def miss(
        self,
        key: Hashable,
        function: Callable[..., Array],
        *operands: Array,
        shortcut: Shortcut = None,
    ) -> Array:
        if key not in self:
            self.remember(key, None)
            return function(*operands)
        plan = Plan(function, operands, [x.weak for x in operands], shortcut)
        self.remember(key, plan)
        return plan.apply(*operands)


def _described(args: Sequence[Any], parts: list[Any], operands: list[Array]) -> bool:
    """Add array-like arguments to a key and to a plan's operands, unless they cannot be planned."""
    for x in args:
        kind = type(x)
        if isinstance(x, Array):
            if x.weak:
                return False
            parts.append(x.type)
            operands.append(x)
        elif kind is float:  # an operand, so that the plan serves every value
            parts.append(float)
            operands.append(Array(np.array(x), _NUMBER))
        elif x is None or kind is str or (kind is int and abs(x) <= _FEW):
            parts += kind, x
        elif kind in (list, tuple) and 0 < len(x) <= _FEW and {*map(type, x)} <= _STRONG:
            parts += kind, len(x)
            _described(x, parts, operands)
        else:
            return False
    return True


def _on_operands(
    function: Callable[..., Array], args: Sequence[Any], operands: Sequence[Array]
) -> Plan:
    """The plan of a call, whose arguments are put together again from the operands."""

    def replaced(x: Any, given: Iterator[Array]) -> Any:
        if isinstance(x, list | tuple):
            return type(x)(next(given) for _ in x)
        return next(given) if isinstance(x, Array | float) else x

    def call(*tracers: Array) -> Array:
        given = iter(tracers)
        return function(*[replaced(x, given) for x in args])

    flat = [y for x in args for y in (x if isinstance(x, list | tuple) else [x])]
    weak = [type(x) is float for x in flat if isinstance(x, Array | float)]
    return Plan(call, operands, weak)


def planned(arrays: int) -> Callable[[F], F]:
    """Decorate a function whose first arguments are arrays, and whose work depends on no value.

    Those arguments may also be numbers or short lists of arrays. A call that gives anything but
    one array is never planned.
    """

    def decorate(function: F) -> F:
        plans = Plans()

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            key: Hashable
            operands: Any
            if len(args) == 1 and not kwargs and type(args[0]) in _STRONG:
                key, operands = args[0].type, args
            else:
                parts: list[Any] = [*kwargs]
                operands = []
                if not _described(args[:arrays], parts, operands) or not operands:
                    return function(*args, **kwargs)
                for x in (*args[arrays:], *kwargs.values()):
                    if type(x) not in _STATIC or (
                        type(x) is tuple and not _IN_TUPLES.issuperset(map(type, x))
                    ):
                        return function(*args, **kwargs)
                    parts += type(x), x
                key = tuple(parts)
            if plan := plans.get(key):
                return plan.apply(*operands)
            if key in plans:
                rest = args[arrays:]
                plan = _on_operands(
                    lambda *xs: function(*xs, *rest, **kwargs), args[:arrays], operands
                )
                plans.remember(key, plan)
                return plan.apply(*operands)
            result = function(*args, **kwargs)
            if type(result) in _STRONG:
                plans.remember(key, None)
            return result

        return cast("F", wrapper)

    return decorate
