"""Handing eager calls to NumPy, where `planned` and its `equivalent` alone cannot.

The composition of primitives stays the definition. It serves every trace and device, and it words
every error.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from funcarr.core.array import Array
from funcarr.core.modes import modes, open_blocks
from funcarr.core.tracing import quiet_context, state
from funcarr.core.types import ArrayType
from funcarr.eager.plans import REFUSALS, planned

__all__ = ["REFUSALS", "adopted", "at_once", "is_eager", "planned_where"]

F = TypeVar("F", bound=Callable[..., Any])


def planned_where(
    arrays: int, equivalent: Callable[..., Any], suits: Callable[..., bool]
) -> Callable[[F], F]:
    """`planned`, with an equivalent for only the calls whose arguments `suits` accepts."""

    def decorate(function: F) -> F:
        general, direct = planned(arrays)(function), planned(arrays, equivalent)(function)

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return (direct if suits(*args, **kwargs) else general)(*args, **kwargs)

        return cast("F", wrapper)

    return decorate


def is_eager() -> bool:
    """Whether work on plain arrays is done at once, with nothing recording or watching it."""
    trace = state.trace
    return (trace is None or not trace.staged) and not (open_blocks and modes.watcher)


def adopted(result: Any) -> Array:
    """What NumPy has computed, which nothing else will write to, as an array."""
    data = np.asarray(result)
    return Array(data, ArrayType(data.shape, data.dtype))


def at_once(function: Callable[..., Any], *args: Any) -> Array | None:
    """NumPy's result, for calls whose shapes depend on values. None if it cannot or will not."""
    if not is_eager() or not all(x.is_plain for x in args if isinstance(x, Array)):
        return None
    given = [x.buffer if isinstance(x, Array) else x for x in args]
    try:
        return adopted(quiet_context().run(function, *given))
    except REFUSALS:
        return None
