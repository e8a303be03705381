"""Handing a call straight to NumPy, where no plan can serve as its shapes depend on its values.

The composition of primitives stays the definition. It serves every trace and device, and it words
every error.
"""

from collections.abc import Callable

import numpy as np

from funcarr.core.array import Array
from funcarr.core.modes import state
from funcarr.core.primitive import quiet_context
from funcarr.core.types import ArrayType

REFUSALS = (AttributeError, IndexError, OverflowError, TypeError, ValueError)
"""How NumPy turns down a call. The primitives then either can, or say why not."""


def is_eager() -> bool:
    """Whether work on plain arrays is done at once, with nothing recording or watching it."""
    trace = state.trace
    return (trace is None or not trace.staged) and not state.watcher


def adopted(result: object) -> Array:
    """What NumPy has computed, which nothing else will write to, as an array."""
    data = np.asarray(result)
    return Array(data, ArrayType(data.shape, data.dtype))


def at_once(function: Callable[..., object], *args: object) -> Array | None:
    """NumPy's result, for calls whose shapes depend on values. None if it cannot or will not."""
    if not is_eager() or not all(x.is_plain for x in args if isinstance(x, Array)):
        return None
    given = [x.buffer if isinstance(x, Array) else x for x in args]
    try:
        return adopted(quiet_context().run(function, *given))
    except REFUSALS:
        return None
