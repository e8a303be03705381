"""Making ufuncs of functions that take arrays of one dtype and shape."""

import functools
from collections.abc import Callable
from typing import Protocol, TypeAlias, TypeVar, cast, overload

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.eager.plans import planned
from funcarr.lax.promotion import promoting_as, ufunc_operands
from funcarr.numpy.conversion import asarray

Result = TypeVar("Result")
Binary: TypeAlias = Callable[[ArrayLike, ArrayLike], Result]


class Ufunc(Protocol):
    """A function of two operands with the methods that `ufunc_methods` gives it."""

    def __call__(self, x1: ArrayLike, x2: ArrayLike, /) -> Array: ...

    outer: Binary[Array]
    reduce: Callable[..., Array]
    accumulate: Callable[..., Array]
    at: Callable[..., Array]


def as_ufunc(function: Binary[Array]) -> Ufunc:
    """Give a function `outer`. It stays a plain function, as an object is slower to call."""

    def outer(a: ArrayLike, b: ArrayLike, /) -> Array:
        x, y = asarray(a), asarray(b)
        return function(p.reshape_to(x, x.shape + (1,) * y.ndim), y)

    ufunc = cast("Ufunc", function)
    ufunc.outer = outer
    return ufunc


def with_converted_operands(function: Callable[..., Result]) -> Callable[..., Result]:
    ufunc = getattr(np, function.__name__)

    @functools.wraps(function)
    def converted(*operands: ArrayLike) -> Result:
        if len(operands) != ufunc.nin:
            raise error(TypeError, f"{ufunc.__name__} takes {ufunc.nin} operands, and no `out`")
        return function(*map(asarray, ufunc_operands(ufunc, *operands)))

    return promoting_as(ufunc, converted)


def promoting(function: Callable[[Array], Result]) -> Callable[[ArrayLike], Result]:
    """Give a function its operands as NumPy's ufunc of that name would convert them, aligned."""
    return planned(getattr(np, function.__name__).nin)(with_converted_operands(function))


@overload
def like_ufunc(function: Callable[[Array], Result]) -> Callable[[ArrayLike], Result]: ...
@overload
def like_ufunc(function: Callable[[Array, Array], Result]) -> Binary[Result]: ...
def like_ufunc(function: Callable[..., Result]) -> Callable[..., Result]:
    """`promoting`, for a function whose eager calls that ufunc can serve."""
    ufunc = getattr(np, function.__name__)
    return planned(ufunc.nin, ufunc)(with_converted_operands(function))


def by_parts(function: Callable[[Array], Array], x: Array) -> Array:
    """A real function, applied to each part of `x` if that is complex."""
    if x.dtype.kind != "c":
        return function(x)
    return p.make_complex(function(p.real(x)), function(p.imag(x)))
