"""Making ufuncs of functions that take arrays of one dtype and shape."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.eager.plans import planned
from funcarr.lax.promotion import ufunc_operands
from funcarr.numpy.conversion import asarray

Result = TypeVar("Result")


def with_converted_operands(function: Callable[..., Any]) -> Callable[..., Any]:
    ufunc = getattr(np, function.__name__)

    @functools.wraps(function)
    def converted(*operands: ArrayLike) -> Any:
        if len(operands) != ufunc.nin:
            raise error(TypeError, f"{ufunc.__name__} takes {ufunc.nin} operands, and no `out`")
        return function(*map(asarray, ufunc_operands(ufunc, *operands)))

    return converted


def promoting(function: Callable[..., Result]) -> Callable[..., Result]:
    """Give a function its operands as NumPy's ufunc of that name would convert them, aligned."""
    return planned(getattr(np, function.__name__).nin)(with_converted_operands(function))


def like_ufunc(function: Callable[..., Result]) -> Callable[..., Result]:
    """`promoting`, for a function whose eager calls that ufunc can serve."""
    ufunc = getattr(np, function.__name__)
    return planned(ufunc.nin, ufunc)(with_converted_operands(function))


def by_parts(function: Callable[[Array], Array], x: Array) -> Array:
    """A real function, applied to each part of `x` if that is complex."""
    if x.dtype.kind != "c":
        return function(x)
    return p.make_complex(function(p.real(x)), function(p.imag(x)))
