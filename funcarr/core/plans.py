"""Remembering what a function does at given types, so that calling it again costs one step.

Promotion, broadcasting and the parsing of axes take longer than a small operation does. A plan has
them done already, and plain `grad`, which records on every call, records it as one equation.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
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

F = TypeVar("F", bound=Callable[..., Any])

_PLANS_KEPT = 4096
_STATIC = {int, bool, str, tuple, type, type(None)}
_IN_TUPLES = {int, type(None)}


def expanded_first(*_: Any, **__: Any) -> None:
    raise AssertionError("this primitive is expanded before a program is transformed")


def _as_primitive(program: Program) -> Primitive[Array]:
    """The program's one operation, or a new primitive that stands for all of it."""
    first = program.equations[0]
    if len(program.equations) == 1 and first.inputs == program.inputs and not first.params:
        return first.primitive
    (type,) = program.output_types
    return Primitive(
        "plan",
        kind=Kind.CONTROL,
        type_rule=lambda *_: type,
        evaluate=as_numpy_function(program, single=True),
        expand=lambda *operands: interpret(program, operands)[0],
        joint_jvp=expanded_first,
        batch=expanded_first,
        samples=lambda _: [],
    )


class Plan:
    """A function from arrays to one array, traced at their types."""

    def __init__(self, function: Callable[..., Array], operands: Sequence[Array]) -> None:
        with Trace("a plan", Mode.CLOSED) as trace:
            result = function(*[trace.argument(x.type, x.weak) for x in operands])
            self.program, self.type = trace.finish([result]), result.type
        self.primitive = _as_primitive(self.program) if self.program.equations else None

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

    def miss(self, key: Hashable, function: Callable[..., Array], *operands: Array) -> Array:
        if key not in self:
            self.remember(key, None)
            return function(*operands)
        return self.remember(key, Plan(function, operands)).apply(*operands)  # type: ignore[union-attr]


def planned(arrays: int) -> Callable[[F], F]:
    """Decorate a function whose first arguments are arrays, and whose work depends on no value."""

    def decorate(function: F) -> F:
        plans = Plans()

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if len(args) == 1 and not kwargs and type(args[0]) in (Tracer, Array):
                plan = plans.get(args[0].type)
                return plan.apply(*args) if plan else plans.miss(args[0].type, function, *args)
            operands, rest = args[:arrays], args[arrays:]
            parts: list[Any] = [*kwargs]
            for x in operands:
                if not isinstance(x, Array) or x.weak:
                    return function(*args, **kwargs)
                parts.append(x.type)
            for x in (*rest, *kwargs.values()):
                if type(x) not in _STATIC or (
                    type(x) is tuple and not _IN_TUPLES.issuperset(map(type, x))
                ):
                    return function(*args, **kwargs)
                parts += type(x), x
            key = tuple(parts)
            if plan := plans.get(key):
                return plan.apply(*operands)
            return plans.miss(key, lambda *xs: function(*xs, *rest, **kwargs), *operands)

        return cast("F", wrapper)

    return decorate
