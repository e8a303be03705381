"""The stand-in for an array while a function is traced."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from funcarr.core.array import Array
from funcarr.core.types import ArrayType, NDArray

if TYPE_CHECKING:
    from funcarr.core.program import Var
    from funcarr.core.tracing import Trace


class Tracer(Array):
    """One variable of the program that a trace is recording."""

    __slots__ = ("recorder", "var_id")  # xarray would take a `variable` for the data
    __pandas_priority__ = 5000  # a column cannot hold a tracer, so `column * x` is left to `x`
    recorder: Trace
    is_plain = False

    def __init__(self, recorder: Trace, variable: Var, type: ArrayType) -> None:
        self.recorder = recorder
        self.var_id = variable
        self.type = type

    @property
    def buffer(self) -> NDArray:  # type: ignore[override]
        """Only code that runs outside of any trace asks for this."""
        raise self.leaked()

    def leaked(self) -> Exception:
        """The error for using it after its trace has ended."""
        return self.recorder.origins.leaked(self.var_id, self.type, self.recorder.name)

    def concrete(self, use: str, keeps_derivative: bool = True) -> NDArray:
        return self.recorder.demand(self, use, keeps_derivative)

    def __repr__(self) -> str:
        value = self.recorder.peek(self)
        return f"Traced({self.type})" if value is None else f"Traced({value}, {self.type})"

    __str__ = __repr__

    def __format__(self, spec: str) -> str:
        return format(self.concrete("formatting"), spec) if spec else repr(self)


class WeakTracer(Tracer):
    """Made of Python numbers alone. Like them, it takes the precision of arrays that it meets."""

    __slots__ = ()
    weak = True


class WeakArray(Array):
    """The same with a value, such as `sqrt(2)`."""

    __slots__ = ()
    weak = True


_WEAK_DTYPES = {np.dtype(kind) for kind in (bool, int, float, complex, "i4", "f4", "c8")}


def as_weak(x: Array) -> Array:
    """The same traced value, promoting as a Python number does."""
    if isinstance(x, Tracer) and x.type.dtype in _WEAK_DTYPES:
        return WeakTracer(x.recorder, x.var_id, x.type)
    return x


def weak_array(x: Array) -> Array:
    """`as_weak`, also for an array that is not traced."""
    is_number = type(x) is Array and x.type.dtype in _WEAK_DTYPES
    return WeakArray(x.buffer, x.type) if is_number else as_weak(x)


def as_strong(x: Array) -> Array:
    if isinstance(x, WeakTracer):
        return Tracer(x.recorder, x.var_id, x.type)
    return Array(x.buffer, x.type) if x.weak else x.snapshot()


WEAK_TYPES = {bool, int, float, complex, WeakTracer, WeakArray}


def is_weak(x: object) -> bool:
    """Whether `x` is a Python bool, int, float or complex, or was computed from those alone."""
    return type(x) in WEAK_TYPES
