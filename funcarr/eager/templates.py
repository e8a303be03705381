"""Taking a call apart into its operands, which are arrays, and a key for all the rest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from funcarr.core.array import Array
from funcarr.core.modes import state
from funcarr.core.tracer import is_weak
from funcarr.core.types import FLOAT64, ArrayType, NDArray

R = TypeVar("R")

_PLAIN = {bool, str, type(None)}
_FLOAT = ArrayType((), FLOAT64)
_FEW = 16  # longer lists, and larger integers such as counters, seldom recur


def describe(args: Iterable[Any], are_arrays: bool, key: list[Any], operands: list[Array]) -> bool:
    """Add arguments to a key and to the operands, and say whether that was possible.

    Where the function takes arrays, a float is an operand, so that one key serves every value.
    Other numbers that may vary are refused inside a trace, whose programs should recur.
    """
    for x in args:
        kind = type(x)
        if isinstance(x, Array):
            key.append((x.type, True) if x.weak else x.type)
            operands.append(x)
        elif kind is int:
            if are_arrays and abs(x) > _FEW and state.trace is not None:
                return False
            key += kind, x
        elif kind in _PLAIN or isinstance(x, type | np.dtype):
            key += kind, x
        elif kind is float and are_arrays:
            key.append(kind)
            operands.append(Array(np.array(x), _FLOAT))
        elif kind is float and state.trace is None:
            key += kind, x.hex()
        elif (kind is tuple or kind is list) and len(x) <= _FEW:
            key += kind, len(x)
            is_refused = are_arrays and not all(isinstance(entry, Array) for entry in x)
            if is_refused or not describe(x, are_arrays, key, operands):
                return False
        else:
            return False
    return True


class _Hole:
    """Where an operand goes."""


_ARRAY, _NUMBER = _Hole(), _Hole()


class Template:
    """A call that `describe` has accepted, with holes for its operands.

    Attributes:
        weak: For each operand, whether it was a Python float, or made of those.
    """

    def __init__(self, args: Sequence[object], kwargs: dict[str, object], arrays: int) -> None:
        self.weak: list[bool] = []
        self._args = [self._with_holes(x, k < arrays) for k, x in enumerate(args)]
        self._kwargs = {name: self._with_holes(x, False) for name, x in kwargs.items()}

    def _with_holes(self, x: object, is_array: bool) -> object:
        if isinstance(x, list | tuple):
            return type(x)(self._with_holes(entry, is_array) for entry in x)
        if isinstance(x, Array) or (is_array and type(x) is float):
            self.weak.append(is_weak(x))
            return _NUMBER if type(x) is float else _ARRAY
        return x

    def calling(self, function: Callable[..., R]) -> Callable[..., R]:
        """The call as a function of its operands. One that holds a Python float gives it back."""
        args, kwargs, count = self._args, self._kwargs, len(self.weak)
        if args[:count] == [_ARRAY] * count:
            rest = args[count:]
            return (lambda *xs: function(*xs, *rest, **kwargs)) if rest or kwargs else function

        def call(*operands: Array | NDArray) -> R:
            given = iter(operands)
            filled = [_filled(x, given) for x in args]
            return function(*filled, **{name: _filled(x, given) for name, x in kwargs.items()})

        return call


def _filled(x: object, operands: Iterator[Array | NDArray]) -> object:
    if type(x) is _Hole:
        operand = next(operands)
        return operand if x is _ARRAY or isinstance(operand, Array) else float(operand)
    return type(x)(_filled(entry, operands) for entry in x) if isinstance(x, list | tuple) else x
