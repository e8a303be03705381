"""Tracing a user's function, which takes and returns pytrees."""

import functools
import inspect
import operator
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any, NamedTuple, TypeVar

import numpy as np

from funcarr import pytree
from funcarr.core.array import Array, as_array, from_numpy
from funcarr.core.errors import error
from funcarr.core.program import Program
from funcarr.core.tracer import is_weak
from funcarr.core.tracing import Mode, Scope, Trace
from funcarr.core.types import ArrayType
from funcarr.transforms.flags import Flags
from funcarr.transforms.known import values_of, with_known_values

F = TypeVar("F", bound=Callable[..., Any])


class Recording(NamedTuple):
    """A traced function. The program's inputs are the arguments, then `captured`."""

    program: Program
    captured: list[Array]
    structure: pytree.PyTreeDef
    weak_outputs: Flags
    trace: Trace

    def with_known_values(self) -> "Recording":
        """The same, taking what was computed while tracing as further captured arrays."""
        if (
            not self.trace.known.values or self.trace.origins.watcher
        ):  # `debug_nans` must see the work
            return self
        program, known = with_known_values(self.program, tuple(self.trace.known.values))
        return self._replace(program=program, captured=self.captured + values_of(self.trace, known))


def record(
    name: str,
    function: Callable[..., Any],
    types: Iterable[ArrayType],
    weak: Iterable[bool] = repeat(False),
    mode: Mode = Mode.STAGED,
    is_kept: bool = False,
    is_conditional: bool = False,
) -> Recording:
    """Trace a function of flat arguments that returns a pytree."""
    trace = Trace(name, mode, Scope(is_kept=is_kept, is_conditional=is_conditional))
    return record_in(trace, function, types, weak).with_known_values()


def record_in(
    trace: Trace, function: Callable[..., Any], types: Iterable[ArrayType], weak: Iterable[bool]
) -> Recording:
    with trace:
        leaves, structure = pytree.flatten(function(*map(trace.argument, types, weak)))
        context = f"the function given to `{trace.name}` returned"
        program = trace.finish([x if isinstance(x, Array) else as_leaf(x, context) for x in leaves])
    return Recording(
        program, list(trace.captured.values()), structure, tuple(map(is_weak, leaves)), trace
    )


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
