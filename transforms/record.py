"""Tracing a user's function, which takes and returns pytrees."""

import functools
import inspect
import operator
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import NamedTuple, ParamSpec, Protocol, TypeGuard, TypeVar

import numpy as np

from funcarr import pytree
from funcarr.core.array import Array, ArrayLike, as_array, from_numpy
from funcarr.core.errors import error
from funcarr.core.modes import state
from funcarr.core.program import Program
from funcarr.core.tracer import Tracer, is_weak
from funcarr.core.tracing import Mode, Scope, Trace
from funcarr.core.types import ArrayType
from funcarr.eager.precision import narrowed
from funcarr.pytree import PyTree
from funcarr.transforms.flags import Flags, chosen, negated, spread
from funcarr.transforms.known import values_of, with_known_values

F = TypeVar("F", bound=Callable[..., object])
P = ParamSpec("P")
R = TypeVar("R")


class Decorator(Protocol):
    """A transform that has its options, and keeps a function's parameters and result."""

    def __call__(self, fun: Callable[P, R], /) -> Callable[P, R]: ...


class Recording(NamedTuple):
    """A traced function. The program's inputs are the arguments, then `captured`."""

    program: Program
    captured: list[Array]
    structure: pytree.PyTreeDef
    weak_outputs: Flags
    trace: Trace

    def with_known_values(self) -> "Recording":
        """The same, taking what was computed while tracing as further captured arrays."""
        # `debug_nans` must see the work.
        if not self.trace.known.values or self.trace.origins.watcher:
            return self
        program, known = with_known_values(self.program, tuple(self.trace.known.values))
        return self._replace(program=program, captured=self.captured + values_of(self.trace, known))


def record(
    name: str,
    function: Callable[..., object],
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
    trace: Trace, function: Callable[..., object], types: Iterable[ArrayType], weak: Iterable[bool]
) -> Recording:
    with trace:
        leaves, structure = pytree.flatten(function(*map(trace.argument, types, weak)))
        context = f"the function given to `{trace.name}` returned"
        program = trace.finish([x if isinstance(x, Array) else as_leaf(x, context) for x in leaves])
    return Recording(
        program, list(trace.captured.values()), structure, tuple(map(is_weak, leaves)), trace
    )


def is_traced(x: object) -> TypeGuard[Tracer]:
    return isinstance(x, Tracer)


def is_array_like(x: object) -> TypeGuard[ArrayLike]:
    return isinstance(x, Array | int | float | complex) or hasattr(x, "__array__")


def is_operand(x: object) -> bool:
    """Whether a leaf is traced. NumPy's strings and scalar types have `__array__`, but are not."""
    return is_array_like(x) and not isinstance(x, str | type)


def sift(
    tree: PyTree, is_wanted: Callable[[object], bool]
) -> tuple[list[PyTree], Callable[[Iterable[object]], PyTree]]:
    """The wanted leaves, and a function that gives the tree with others in their places."""
    leaves, structure = pytree.flatten(tree)
    flags = list(map(is_wanted, leaves))
    rest = chosen(leaves, negated(flags))
    return chosen(leaves, flags), lambda new: structure.unflatten(spread(new, flags, rest))


def as_leaf(x: object, context: str) -> Array:
    """A leaf of a pytree as an array."""
    if type(x) is not np.ndarray and not is_array_like(x):
        raise error(TypeError, f"{context} a {type(x).__name__}, which is not an array or a number")
    if state.narrows and (not isinstance(x, Array) or x.weak):
        return narrowed(as_array(x))
    return from_numpy(x) if type(x) is np.ndarray else as_array(x)


def as_positions(numbers: int | Iterable[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, numbers if isinstance(numbers, Iterable) else [numbers]))


def positional_names(function: Callable[..., object]) -> list[str]:
    """The names of the parameters that may be given by position, as far as they are known."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # some built-in functions have no signature
        return []
    return [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]


def named_after(function: Callable[..., object], transform: str) -> Callable[[F], F]:
    """Give a transformed function the name, signature and docstring of the original."""
    if not callable(function):
        raise error(TypeError, f"`{transform}` needs a function, not a {type(function).__name__}")
    return functools.wraps(function, updated=())  # type: ignore[return-value]
