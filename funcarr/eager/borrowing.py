"""Computing on a caller's NumPy arrays where they lie, when nothing will keep them."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from funcarr import pytree
from funcarr.core.array import Array, from_numpy
from funcarr.core.modes import state
from funcarr.core.types import ArrayType, NDArray, canonical_dtype

R = TypeVar("R")

SMALLEST_BORROWED = 1 << 15  # bytes: below this, copying is quicker than looking for views


def _can_borrow(x: NDArray) -> bool:
    """Only memory that lies as a copy's would, so that sums add in the same order."""
    return (
        x.nbytes >= SMALLEST_BORROWED
        and x.flags.c_contiguous
        and x.flags.aligned
        and x.dtype.kind in "biufc"
        and x.dtype.isnative
        and state.trace is None
        and not (state.is_debugging or state.narrows)
    )


def borrowed(x: NDArray) -> Array:
    """An array on the caller's own memory, which must not outlive the call."""
    return Array(x, ArrayType(x.shape, canonical_dtype(x.dtype)))


class _Lent(Array):
    """An array on the caller's memory, which is copied if Python asks for its value."""

    __slots__ = ()

    def snapshot(self) -> Array:
        return Array(self.buffer.copy(), self.type)


class Loans:
    """Large NumPy arguments that one call reads where they lie. Meanwhile they are read-only."""

    def __init__(self) -> None:
        self._lent: list[NDArray] = []
        self._locked: list[NDArray] = []

    def take(self, x: object) -> Array | None:
        """None if it is better copied."""
        # A view is copied: its base could still be written, and NumPy may refuse to unlock it.
        if type(x) is not np.ndarray or not x.flags.owndata or not _can_borrow(x):
            return None
        self._lent.append(x)
        if x.flags.writeable:
            x.flags.writeable = False
            self._locked.append(x)
        return _Lent(x, ArrayType(x.shape, canonical_dtype(x.dtype)))

    def detached(self, results: list[Array]) -> list[Array]:
        """The results, with a copy for any that shares memory with an argument."""
        for x in self._lent:
            shares = [y.is_plain and np.may_share_memory(x, y.buffer) for y in results]
            results = [Array(y.buffer.copy(), y.type) if s else y for y, s in zip(results, shares)]
        return results

    def give_back(self) -> None:
        for x in self._locked:
            x.flags.writeable = True


def on_numpy_arrays(function: Callable[..., R], *args: object) -> R:
    """Call a function with `Array`s for the NumPy arrays. No result shares memory with those."""
    lent = [x for x in args if type(x) is np.ndarray and _can_borrow(x)]
    if lent:
        result = _call(function, args, lambda x: borrowed(x) if _can_borrow(x) else from_numpy(x))
        results = [
            y.buffer for y in pytree.flatten(result)[0] if isinstance(y, Array) and y.is_plain
        ]
        if not any(np.may_share_memory(x, y) for x in lent for y in results):
            return result
    return _call(function, args, from_numpy)  # a view is quick to make again


def _call(
    function: Callable[..., R], args: Sequence[object], convert: Callable[[NDArray], Array]
) -> R:
    return function(*[convert(x) if type(x) is np.ndarray else x for x in args])
