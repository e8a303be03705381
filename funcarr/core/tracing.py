"""Applying a primitive: evaluate it now, or record it in the innermost trace."""

from __future__ import annotations

import contextlib
import contextvars
import enum
import functools
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from funcarr.core.array import Array, common_device
from funcarr.core.backend import Executable, find_backend
from funcarr.core.devices import CPU, Device
from funcarr.core.errors import LeakedTracerError, TracerValueError, error
from funcarr.core.keys import BoundedCache
from funcarr.core.lines import Line, forget_calls, is_early_call, user_line
from funcarr.core.modes import Watcher, modes, open_blocks
from funcarr.core.modes import state as state
from funcarr.core.program import Equation, Literal, Params, Program, Var
from funcarr.core.tracer import Tracer, WeakTracer
from funcarr.core.types import ArrayType, NDArray

if TYPE_CHECKING:
    from funcarr.core.primitive import Primitive


# NumPy keeps its error state in a context variable. Entering a prepared context silences
# floating-point warnings, as compiled code has none, at a tenth of the cost of `np.errstate`.
_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")
quiet_context = _quiet.copy

_result_types: BoundedCache[tuple[Any, ...], Any] = BoundedCache(1 << 14)
_new_tuple, _new_object = tuple.__new__, object.__new__


def bind(primitive: Primitive[Any], operands: Sequence[Array], params: Params) -> Any:
    """Apply a primitive to arrays."""
    trace = state.trace
    if trace is not None:
        if trace.staged or primitive.has_effect:
            return trace.record(primitive, operands, params)
        for x in operands:
            if isinstance(x, Tracer):
                return trace.record(primitive, operands, params)
    if open_blocks and modes.watcher:
        return modes.watcher.apply(primitive, operands, params)
    return evaluate(primitive, operands, params)


def result_type(primitive: Primitive[Any], types: Sequence[ArrayType], params: Params) -> Any:
    """The primitive's type rule, remembered unless that would keep a whole program alive."""
    key = (primitive, params, *types)
    found = _result_types.get(key)
    if found is None:
        found = primitive.type_rule(*types, **dict(params))
        if not primitive.multiple_results:
            _result_types.remember(key, found)
    return found


def evaluate(primitive: Primitive[Any], operands: Sequence[Array], params: Params) -> Any:
    """Compute a primitive's result: with NumPy, unless its operands are on a GPU."""
    types = result_type(primitive, [x.type for x in operands], params)
    for x in operands:
        if x.is_committed and (device := common_device(operands)) != CPU:
            executable = _on_device(primitive, params, tuple([x.type for x in operands]), device)
            results = executable(operands)
            return results if primitive.multiple_results else results[0]
    data = [x.buffer for x in operands]
    result = quiet_context().run(primitive.evaluate, *data, **dict(params))
    if primitive.multiple_results:
        return [Array(np.asarray(x), t) for x, t in zip(result, types, strict=True)]
    return Array(np.asarray(result), types)


@functools.lru_cache(4096)
def _on_device(
    primitive: Primitive[Any], params: Params, types: tuple[ArrayType, ...], device: Device
) -> Executable:
    with Trace("an operation", Mode.CLOSED) as trace:
        result = trace.record(primitive, list(map(trace.argument, types)), params)
        program = trace.finish(primitive.as_list(result))
    return find_backend(device.platform).compile(program, device)


class Mode(enum.Enum):
    """What a trace does with concrete arrays. The value is the largest size that it embeds."""

    EAGER = -1
    """Computes on them at once, and takes the results as inputs, so that programs recur."""
    STAGED = 64
    """Records operations on them too, and embeds the small ones for the compiler to see."""
    CLOSED = math.inf
    """Embeds them all, so that the program has no inputs but those asked for."""


class Trace:
    """Records what is applied inside its `with` block.

    Arrays from outside, the tracers of enclosing traces among them, become extra inputs. That
    keeps nested derivatives apart by construction.
    """

    watcher: Watcher | None = None
    called_at: Line | None = None
    is_live = False  # whether effects and errors happen as they are recorded
    is_kept = False  # whether the program outlives its transform, and may be differentiated later
    is_conditional = False  # whether what it records may never run
    takes_leaks = False  # whether tracers of finished traces may become inputs

    def __init__(self, name: str, mode: Mode, order_change: int = 0) -> None:
        self.name, self.embeds, self.staged = name, mode._value_, mode is not Mode.EAGER
        self.types: list[ArrayType] = []
        self.equations: list[Equation] = []
        self.arguments: list[Var] = []
        self.captured: dict[Var, Array] = {}
        self.sources: dict[Var, Array] = {}  # what the arguments stand for, where that is known
        self.differentiates, self.order = order_change > 0, order_change
        self.has_rule = False  # whether a rule stands in for the derivative of what it records
        self.depends_on_order = False
        self.values: dict[Var, NDArray] = {}  # what Python has asked for, and the steps to it
        self.producers: dict[Var, int] = {}  # each variable's equation, filled in on demand
        self.pauses: list[int] = []  # where it has evaluated all that was recorded
        self.active = False
        # The line that made each variable, in case it leaks. No user's code runs in a closed trace.
        self.lines: dict[Var, Line] = {}
        self._takes_notes = self.embeds != math.inf
        self._lifted: dict[Any, Var] = {}

    def __enter__(self) -> Self:
        self.parent, state.trace, self.active = state.trace, self, True
        if self.parent is not None:
            self.staged |= self.parent.staged
            self.order += self.parent.order
            self.is_kept |= self.parent.is_kept or self.parent.embeds == math.inf
            self.is_conditional |= self.parent.is_conditional
            self.takes_leaks |= self.parent.takes_leaks
        if open_blocks and modes.watcher:
            self.watcher, self._takes_notes, self._start = modes.watcher, True, sys._getframe(1)
        return self

    def __exit__(self, *exception: object) -> None:
        state.trace, self.active = self.parent, False
        if self._takes_notes:
            self.called_at = user_line()
            if self.watcher:
                del self._start

    def argument(self, type: ArrayType, weak: bool = False) -> Tracer:
        """Add an input to the program."""
        var = self._new_var(type)
        self.arguments.append(var)
        return (WeakTracer if weak else Tracer)(self, var, type)

    def record(self, primitive: Primitive[Any], operands: Sequence[Array], params: Params) -> Any:
        result = result_type(primitive, [x.type for x in operands], params)
        if not primitive.multiple_results:
            return self.append(primitive, operands, params, result)
        inputs, outputs = tuple(map(self.lift, operands)), tuple(map(self._new_var, result))
        self.equations.append(Equation(primitive, inputs, params, outputs))
        if self._takes_notes:
            self._take_note()
        return [Tracer(self, var, type) for var, type in zip(outputs, result)]

    def append(
        self, primitive: Primitive[Any], operands: Sequence[Any], params: Params, type: ArrayType
    ) -> Tracer:
        """`record`, for one result whose type is known. Plain `grad` spends its time here."""
        inputs: tuple[Var, ...] = ()
        for x in operands:
            inputs += (
                x.variable if x.recorder is self else self._lifted.get(id(x)) or self.lift(x),
            )
        result = _new_object(Tracer)
        result.recorder, result.variable, result.type = self, len(self.types), type
        self.types.append(type)
        self.equations.append(_new_tuple(Equation, (primitive, inputs, params, (result.variable,))))
        if self._takes_notes:
            self._take_note()
        return result

    def _take_note(self) -> None:
        """Note where the last equation came from. A trace that is made on every call soon stops."""
        equation = self.equations[-1]
        if self.watcher:
            self.equations[-1] = self.watcher.located(equation, self._start)
        elif not (self.staged or self.lines or is_early_call((equation[0], self.types[-1]))):
            self._takes_notes = False
            return
        self.lines.update(dict.fromkeys(equation.outputs, user_line()))

    def lift(self, x: Array) -> Var:
        """The variable that stands for an array in this trace."""
        key: Any
        if isinstance(x, Tracer):
            if x.recorder is self:
                return x.variable
            if not (x.recorder.active or self.takes_leaks):
                raise leaked(x)
            key, x = (x.recorder, x.variable), x.snapshot()
        elif self.embeds >= 0 and x.size <= self.embeds and x.device is CPU:
            is_blamed = self.watcher and self.embeds != math.inf and self.watcher.blames(x)
            key = id(x) if is_blamed else Literal.of(x.buffer)
        else:
            key = id(x)
        var = self._lifted.get(key)
        if var is None:
            var = self._lifted[key] = self._new_var(x.type)
            if isinstance(key, Literal):
                self.equations.append(Equation(_constant(), (), (("value", key),), (var,)))
            else:
                self.captured[var] = x
        return var

    def finish(self, results: Iterable[Array]) -> Program:
        """The program. Its inputs are the arguments, then the values of `captured`."""
        outputs = tuple(map(self.lift, results))
        inputs = (*self.arguments, *self.captured)
        if self.watcher:  # it must see the whole program run, not the stretches between pauses
            del self.pauses[:-1]
        return Program(tuple(self.types), inputs, tuple(self.equations), outputs)

    def _new_var(self, type: ArrayType) -> Var:
        self.types.append(type)
        return len(self.types) - 1


def derivative_order() -> int:
    """How many derivatives are being taken here. The traces around note that this was asked."""
    trace = state.trace
    while trace is not None and not trace.depends_on_order:
        trace.depends_on_order, trace = True, trace.parent
    return state.trace.order if state.trace else 0


def may_be_differentiated() -> bool:
    """Whether a derivative of what is applied here is being taken, or could be later."""
    trace = state.trace
    is_kept = trace is not None and (trace.is_kept or trace.embeds == math.inf)
    return derivative_order() > 0 or is_kept


def may_not_run() -> bool:
    """Whether this is the body of a branch or a loop, whose errors must wait until it runs."""
    return state.trace is not None and state.trace.is_conditional


@contextlib.contextmanager
def outside_traces() -> Iterator[None]:
    trace, state.trace = state.trace, None
    try:
        yield
    finally:
        state.trace = trace


SUPERSEDED = Trace("an update in place", Mode.CLOSED)
"""The recorder of a tracer that may or may not have been updated, and so can no longer be read."""


def leaked(x: Tracer) -> Exception:
    trace = x.recorder
    if trace is SUPERSEDED:
        return error(
            TracerValueError,
            f"this {x.type} was updated through another name or a view, as in `a += b`, which "
            "funcarr cannot follow. Write `a = a + b`, and return `a` from any helper.",
        )
    if x.variable in trace.lines:
        origin = f"It was made at {trace.lines[x.variable]}\n  and used"
    elif trace.called_at:
        origin = f"It was an argument in the call at {trace.called_at}\n  and was used"
    else:
        forget_calls()
        origin = (
            "Lines are noted in a function's first calls only; the next will note them. It was used"
        )
    return error(
        LeakedTracerError,
        f"a traced {x.type} leaked out of `{x.recorder.name}`. Return it from the transformed "
        "function; do not keep it in a list, an attribute or a global, or pass it to a thread."
        f"\n  {origin}",
    )


def _constant() -> Primitive[Array]:
    from funcarr.core.constant import constant  # a primitive itself, so it is declared later

    return constant
