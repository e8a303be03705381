"""Computing a tracer's value when Python asks for it, from what has been recorded so far."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import TYPE_CHECKING

import numpy as np

from funcarr import advice
from funcarr.core.array import Array
from funcarr.core.errors import TracerValueError, error
from funcarr.core.lines import library_frames
from funcarr.core.modes import state
from funcarr.core.primitive import quiet_context
from funcarr.core.program import Equation, Var
from funcarr.core.tracer import Tracer
from funcarr.core.types import NDArray, is_inexact

if TYPE_CHECKING:
    from funcarr.core.tracing import Trace

_NO_VALUE = """\
{use} needs the value of a traced {type}, but under `{name}` it has none. Instead:
  - to choose between values, use `funcarr.numpy.where` or `funcarr.lax.cond`;
  - to loop, use `funcarr.lax.while_loop`, `fori_loop` or `scan`;
  - to compute on it, {computing};
  - if it is a size or an option, {static}."""

_LOST_DERIVATIVE = """\
{use} on a {type} that is being differentiated would lose its derivative. Instead:
  - to compute on it, {computing};
  - to convert it, write `x.astype(float)`, not `float(x)`;
  - to take its value, call `funcarr.lax.stop_gradient(x)` first, or return it with `has_aux=True`.\
"""


class Known:
    """The values that one trace's variables are known to have."""

    differentiates = False  # whether its arguments are being differentiated
    has_rule = False  # whether a custom rule stands in for the derivative of what it records
    is_live = False  # whether effects and errors happen as they are recorded

    def __init__(self) -> None:
        self.sources: dict[Var, Array] = {}  # what the arguments stand for, where that is known
        self.values: dict[Var, NDArray] = {}  # what Python has asked for, and the steps to it
        self.producers: dict[Var, int] = {}  # each variable's equation, filled in on demand
        self.pauses: list[int] = []  # how many equations there were when all were evaluated


class _Unknown(Exception):
    """The value depends on an argument of the trace that this names."""


def demand(x: Tracer, use: str, keeps_derivative: bool) -> NDArray:
    """The value of `x`, or an error that says why `use` cannot have it."""
    if not x.recorder.active:
        raise x.leaked()
    try:
        value = _value(x, pauses=True)
    except _Unknown as unknown:
        computing, static = advice.for_computing(library_frames()), advice.for_a_size(str(unknown))
        ways = {"computing": computing, "static": static}
        message = _NO_VALUE.format(use=use, type=x.type, name=unknown, **ways)
        raise error(TracerValueError, message) from None
    if not keeps_derivative and is_differentiated(x):
        computing = advice.for_computing(library_frames())
        message = _LOST_DERIVATIVE.format(use=use, type=x.type, computing=computing)
        raise error(TracerValueError, message)
    return value


def truth(x: Tracer) -> bool:
    """For Python's `if` and `while`, which may ask a plain derivative on every line."""
    trace, known, var = x.recorder, x.recorder.known, x.var_id
    if trace is state.trace and trace.parent is None and known.differentiates:
        try:
            if var not in known.values:
                catch_up(trace)
            return bool(known.values[var] if var in known.values else known_value(trace, var))
        except _Unknown:
            pass  # `demand` explains it
    return Array.__bool__(x)


def peek(x: Array) -> NDArray | None:
    """The value of `x`, if it has one. Only what leads to it is computed."""
    if not isinstance(x, Tracer):
        return x.buffer
    try:
        return _value(x) if x.recorder.active else None
    except _Unknown:
        return None


def _value(x: Tracer, pauses: bool = False) -> NDArray:
    trace, known = x.recorder, x.recorder.known
    if (var := x.var_id) not in known.values:
        if pauses and trace.parent is None and known.differentiates:
            catch_up(trace)
        else:
            needed = unknown_history(x)
            if not known.is_live and any(equation.has_effect for equation in needed):
                raise _Unknown(trace.name)  # the effect would happen again when the program runs
            quiet_context().run(_compute, trace, needed)
    return np.asarray(known.values[var] if var in known.values else known_value(trace, var))


def catch_up(trace: Trace) -> None:
    """Evaluate all that a plain derivative has recorded since its last pause."""
    pauses, equations = trace.known.pauses, trace.equations
    quiet_context().run(_compute, trace, equations[pauses[-1] if pauses else 0 :])
    pauses.append(len(equations))


def known_value(trace: Trace, var: Var) -> NDArray:
    """The value of an input, or of a result that has been computed."""
    values = trace.known.values
    if var not in values:
        source = trace.known.sources.get(var, trace.captured.get(var))
        if source is None:
            raise _Unknown(trace.name)
        if isinstance(source, Tracer) and not source.recorder.active:
            raise source.leaked()
        values[var] = _value(source) if isinstance(source, Tracer) else source.snapshot().buffer
    return values[var]


def _compute(trace: Trace, equations: list[Equation]) -> None:
    values = trace.known.values
    for primitive, inputs, params, outputs in equations:
        if params or primitive.multiple_results:
            if not (outputs and values.keys() >= {*outputs}):
                found = primitive.evaluate(*[known_value(trace, v) for v in inputs], **dict(params))
                values.update(zip(outputs, primitive.as_list(found)))
        elif (var := outputs[0]) not in values:  # as every plan is
            operands = []
            for v in inputs:
                operands.append(values[v] if v in values else known_value(trace, v))
            values[var] = primitive.evaluate(*operands)


def unknown_history(x: Tracer) -> list[Equation]:
    """The equations that asking for the value of `x` would run."""
    return _history(x.recorder, x.var_id, x.recorder.known.values, lambda _: True)[0]


def is_differentiated(x: Tracer) -> bool:
    """Whether it depends on a plain derivative's arguments, by steps that have slopes."""
    trace = x.recorder

    def passes_derivative(equation: Equation) -> bool:
        return equation.primitive.is_differentiable and any(
            is_inexact(trace.types[v].dtype) for v in equation.outputs
        )

    if not is_inexact(x.dtype):
        return False
    _, inputs = _history(trace, x.var_id, (), passes_derivative)
    if trace.known.differentiates and not inputs.isdisjoint(trace.known.sources):
        return True
    sources = (
        trace.captured.get(v, None if trace.known.has_rule else trace.known.sources.get(v))
        for v in inputs
    )
    return any(isinstance(source, Tracer) and is_differentiated(source) for source in sources)


def _history(
    trace: Trace, var: Var, known: Container[Var], follow: Callable[[Equation], bool]
) -> tuple[list[Equation], set[Var]]:
    """The equations, in order, and the inputs that lead to `var` from what is `known`."""
    producers = trace.known.producers
    for position in range(next(reversed(producers.values()), -1) + 1, len(trace.equations)):
        producers.update(dict.fromkeys(trace.equations[position].outputs, position))
    found: dict[tuple[int, tuple[Var, ...]], Equation] = {}
    inputs, pending = set(), [var]
    while pending:
        var = pending.pop()
        if var in known:
            continue
        if var in trace.captured or var < len(trace.arguments):
            inputs.add(var)
            continue
        equation = trace.equations[producers[var]]
        if trace.staged:  # a call's other results may need what has no value
            equation = equation.narrowed({var})
        if (key := (producers[var], equation.outputs)) not in found and follow(equation):
            found[key] = equation
            pending += equation.inputs
    return [found[key] for key in sorted(found)], inputs
