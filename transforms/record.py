"""Tracing a user's function, which takes and returns pytrees."""

import functools
import inspect
import operator
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

import numpy as np

from funcarr.core import pytree
from funcarr.core.array import Array, as_array, from_numpy
from funcarr.core.errors import error
from funcarr.core.program import Equation, Program
from funcarr.core.tracer import Tracer, is_weak
from funcarr.core.tracing import Mode, Trace
from funcarr.core.types import ArrayType
from funcarr.transforms.flags import Flags
from funcarr.transforms.prune import calls_back, without_inner_effects

F = TypeVar("F", bound=Callable[..., Any])


class Recording(NamedTuple):
    """A traced function. The program's inputs are the arguments, then `captured`."""

    program: Program
    captured: list[Array]
    structure: pytree.PyTreeDef
    weak_outputs: Flags
    trace: Trace


def record(
    name: str,
    function: Callable[..., Any],
    types: Iterable[ArrayType],
    weak: Iterable[bool] = repeat(False),
    mode: Mode = Mode.STAGED,
) -> Recording:
    """Trace a function of flat arguments that returns a pytree."""
    return record_in(Trace(name, mode), function, types, weak)


def record_in(
    trace: Trace, function: Callable[..., Any], types: Iterable[ArrayType], weak: Iterable[bool]
) -> Recording:
    with trace:
        leaves, structure = pytree.flatten(function(*map(trace.argument, types, weak)))
        context = f"the function given to `{trace.name}` returned"
        if trace.pauses:
            _forget_past_effects(trace)
        program = trace.finish([x if isinstance(x, Array) else as_leaf(x, context) for x in leaves])
    return Recording(
        program, list(trace.captured.values()), structure, tuple(map(is_weak, leaves)), trace
    )


def _forget_past_effects(trace: Trace) -> None:
    """Effects before the trace's last pause have happened, so the program takes their results."""
    end = trace.pauses[-1]
    if not any(e.params and e.has_effect for e in trace.equations[:end]):
        return
    kept = []
    for equation in trace.equations[:end]:
        if equation.primitive.has_effect and equation.primitive.transpose:
            # A collective keeps its derivative, and takes its results as further operands.
            past = [Array(np.asarray(trace.values[v]), trace.types[v]) for v in equation.outputs]
            kept.append(equation._replace(inputs=(*equation.inputs, *map(trace.lift, past))))
        elif equation.primitive.has_effect or _is_constant_effect(trace, equation):
            trace.captured |= {
                v: Array(np.asarray(trace.values[v]), trace.types[v]) for v in equation.outputs
            }
        else:
            kept.append(without_inner_effects(equation))
            if calls_back(kept[-1]):
                raise error(
                    NotImplementedError,
                    "Python asked for a value after a loop, branch or jitted function that uses "
                    "the result of an `io_callback`, so differentiating would repeat the callback. "
                    "Call it outside of those, or replace Python's `if` by `lax.cond`.",
                )
    trace.equations[:end], trace.pauses[:] = kept, [len(kept)]


def _is_constant_effect(trace: Trace, equation: Equation) -> bool:
    """Whether it has an effect inside, and no derivative to pass on."""
    operands = map(trace.captured.get, equation.inputs)
    return equation.has_effect and not any(isinstance(x, Tracer | None) for x in operands)


def is_array_like(x: Any) -> bool:
    return isinstance(x, Array | int | float | complex) or hasattr(x, "__array__")


def as_leaf(x: Any, context: str) -> Array:
    """A leaf of a pytree as an array."""
    if type(x) is np.ndarray:
        return from_numpy(x)
    if not is_array_like(x):
        raise error(TypeError, f"{context} a {type(x).__name__}, which is not an array or a number")
    return as_array(x)


def as_positions(numbers: int | Iterable[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, numbers if isinstance(numbers, Iterable) else [numbers]))


def positional_names(function: Callable[..., Any]) -> list[str]:
    """The names of the parameters that may be given by position, as far as they are known."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # some built-in functions have no signature
        return []
    return [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]


def named_after(function: Callable[..., Any], transform: str) -> Callable[[F], F]:
    """Give a transformed function the name, signature and docstring of the original."""
    if not callable(function):
        raise error(TypeError, f"`{transform}` needs a function, not a {type(function).__name__}")
    return functools.wraps(function, updated=())  # type: ignore[return-value]
