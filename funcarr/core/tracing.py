"""Recording the primitives that a Python function applies, as a program."""

from __future__ import annotations

import enum
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self, TypeVar, cast

from funcarr.core.array import Array
from funcarr.core.constant import constant
from funcarr.core.demand import Known, demand, peek
from funcarr.core.devices import CPU
from funcarr.core.modes import state
from funcarr.core.origins import Origins
from funcarr.core.primitive import Primitive, result_type
from funcarr.core.program import Equation, Literal, Params, Program, Var
from funcarr.core.tracer import Tracer, WeakTracer
from funcarr.core.types import ArrayType

T = TypeVar("T")
_new_tuple, _new_object = tuple.__new__, object.__new__


class Mode(enum.Enum):
    """What a trace does with concrete arrays."""

    EAGER = enum.auto()
    """Computes on them at once, and takes the results as inputs, so that programs recur."""
    STAGED = enum.auto()
    """Records operations on them too, and embeds the small ones for the compiler to see."""
    CLOSED = enum.auto()
    """Embeds them all, so that the program has no inputs but those asked for."""


EAGER, STAGED, CLOSED = Mode
_LARGEST_EMBEDDED = 64


class Scope(NamedTuple):
    """What the enclosing transforms may do with recorded work. A trace inherits its parent's."""

    order: int = 0  # how many derivatives are being taken
    is_kept: bool = False  # the program outlives its transform, and may be differentiated later
    is_conditional: bool = False  # it may never run
    takes_leaks: bool = False  # tracers of finished traces may become inputs

    def inside(self, outer: Trace) -> Scope:
        order, is_kept, is_conditional, takes_leaks = outer.scope
        return Scope(
            self.order + order,
            self.is_kept or is_kept or outer.mode is CLOSED,
            self.is_conditional or is_conditional,
            self.takes_leaks or takes_leaks,
        )


class Trace:
    """Records what is applied inside its `with` block.

    Arrays from outside, the tracers of enclosing traces among them, become extra inputs. That
    keeps nested derivatives apart by construction. `name` is only for error messages.
    """

    demand, peek = staticmethod(demand), staticmethod(peek)  # how its tracers find their values

    def __init__(self, name: str, mode: Mode, scope: Scope = Scope()) -> None:  # noqa: B008
        self.name, self.mode, self.scope = name, mode, scope
        self.staged = mode is not EAGER  # whether work on concrete arrays is recorded too
        self.active = False
        self.types: list[ArrayType] = []
        self.equations: list[Equation] = []
        self.arguments: list[Var] = []
        self.captured: dict[Var, Array] = {}
        self.known, self.origins = Known(), Origins()
        self._takes_notes = mode is not CLOSED  # no user's code runs in a closed trace
        self._lifted: dict[object, Var] = {}

    def __enter__(self) -> Self:
        self.parent, state.trace, self.active = state.trace, self, True
        if self.mode is CLOSED:  # rules keep their 64 bits, also in the loops that they trace
            self._narrows, state.narrows = state.narrows, False
        if self.parent is not None:
            self.staged |= self.parent.staged
            self.scope = self.scope.inside(self.parent)
        if state.watcher:
            self.origins.watcher, self.origins.start = state.watcher, sys._getframe(1)
            self._takes_notes = True
        return self

    def __exit__(self, *exception: object) -> None:
        state.trace, self.active = self.parent, False
        if self.mode is CLOSED:
            state.narrows = self._narrows
        if self._takes_notes:
            self.origins.close()

    def argument(self, type: ArrayType, weak: bool = False) -> Tracer:
        """Add an input to the program."""
        var = self._new_var(type)
        self.arguments.append(var)
        return (WeakTracer if weak else Tracer)(self, var, type)

    def record(self, primitive: Primitive[T], operands: Sequence[Array], params: Params) -> T:
        """Add an equation, and give tracers for its results."""
        result = result_type(primitive, [x.type for x in operands], params)
        inputs = tuple(map(self.lift, operands))
        if not primitive.multiple_results:
            return cast("T", self.append(primitive, inputs, params, result))
        outputs = tuple(map(self._new_var, result))
        self.equations.append(Equation(primitive, inputs, params, outputs))
        if self._takes_notes:
            self._takes_notes = self.origins.note(self.equations, self.types[-1], not self.staged)
        return cast("T", [Tracer(self, var, type) for var, type in zip(outputs, result)])

    def append(
        self, primitive: Primitive[T], inputs: tuple[Var, ...], params: Params, type: ArrayType
    ) -> Tracer:
        """`record`, for one result whose type is known. Plain `grad` spends its time here."""
        result = _new_object(Tracer)
        result.recorder, result.var_id, result.type = self, (var := len(self.types)), type
        self.types.append(type)
        self.equations.append(_new_tuple(Equation, (primitive, inputs, params, (var,))))
        if self._takes_notes:
            self._takes_notes = self.origins.note(self.equations, type, not self.staged)
        return result

    def lift(self, x: Array) -> Var:
        """The variable that stands for an array in this trace."""
        if x.recorder is self:
            return x.var_id
        if var := self._lifted.get(id(x)):
            return var
        key: object
        if isinstance(x, Tracer):
            if not (x.recorder.active or self.scope.takes_leaks):
                raise x.leaked()
            key, x = (x.recorder, x.var_id), x.snapshot()
        else:
            key = Literal.of(x.buffer) if self.mode is not EAGER and self._embeds(x) else id(x)
        var = self._lifted.get(key)
        if var is None:
            var = self._lifted[key] = self._new_var(x.type)
            if isinstance(key, Literal):
                self.equations.append(Equation(constant, (), (("value", key),), (var,)))
            else:
                self.captured[var] = x
        return var

    def finish(self, results: Iterable[Array]) -> Program:
        """The program. Its inputs are the arguments, then the values of `captured`."""
        outputs = tuple(map(self.lift, results))
        inputs = (*self.arguments, *self.captured)
        return Program(tuple(self.types), inputs, tuple(self.equations), outputs)

    def _embeds(self, x: Array) -> bool:
        watcher = self.origins.watcher
        is_small = x.size <= _LARGEST_EMBEDDED and not (watcher and watcher.blames(x))
        return x.device is CPU and (is_small or self.mode is CLOSED)

    def _new_var(self, type: ArrayType) -> Var:
        self.types.append(type)
        return len(self.types) - 1
