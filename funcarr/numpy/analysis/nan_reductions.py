"""Reductions that leave NaN out. What is left out adds exactly nothing to a derivative."""

from collections.abc import Callable
from typing import Any

import numpy as np

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.plans import planned
from funcarr.core.types import BOOL, FLOAT32, DType, canonical_dtype, is_inexact, real_dtype
from funcarr.lax.promotion import promote_inexact
from funcarr.numpy.analysis.common import (
    Axis,
    require,
)
from funcarr.numpy.arguments import no_out

__all__ = [
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin", "nanprod",
    "nanstd", "nansum", "nanvar",
]  # fmt: skip


def _filled(a: ArrayLike, value: float) -> Array:
    x = as_array(a)
    return p.select(x == x, x, p.like(value, x)) if is_inexact(x.dtype) else x


def _present(x: Array, where: ArrayLike | None) -> Array:
    """The elements that count."""
    if where is None:
        return x == x
    return (x == x) & fnp.broadcast_to(p.cast(as_array(where), BOOL), x.shape)


@planned(1)
def nansum(
    a: ArrayLike,
    axis: Axis = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """The sum, with NaN counted as 0."""
    return fnp.sum(_filled(a, 0), axis, dtype, out, keepdims, initial, where)


def nanprod(
    a: ArrayLike,
    axis: Axis = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """The product, with NaN counted as 1."""
    return fnp.prod(_filled(a, 1), axis, dtype, out, keepdims, initial, where)


def nancumsum(a: ArrayLike, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    """The running sum, with NaN counted as 0."""
    return fnp.cumsum(_filled(a, 0), axis, dtype, out)


def nancumprod(a: ArrayLike, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    """The running product, with NaN counted as 1."""
    return fnp.cumprod(_filled(a, 1), axis, dtype, out)


def _extreme(name: str, worst: float) -> Callable[..., Array]:
    def function(
        a: ArrayLike,
        axis: Axis = None,
        out: None = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike | None = None,
    ) -> Array:
        x = as_array(a)
        result: Array = getattr(fnp, name)(_filled(x, worst), axis, out, keepdims, initial, where)
        if initial is not None or not is_inexact(x.dtype):
            return result
        return as_array(fnp.where(fnp.any(x == x, axis, keepdims=keepdims), result, np.nan))

    function.__name__ = function.__qualname__ = f"nan{name}"
    function.__doc__ = f"`{name}` of the values that are not NaN, or NaN if there are none."
    return function


def _place_of(extreme: Callable[..., Array], name: str) -> Callable[..., Array]:
    def function(
        a: ArrayLike, axis: int | None = None, out: None = None, keepdims: bool | None = None
    ) -> Array:
        x = as_array(a)
        best = extreme(x, axis, out, keepdims=True)
        places = fnp.argmax(x == best, axis, keepdims=bool(keepdims))
        return p.checked(places, best == best, ValueError, f"{name} met an all-NaN slice")

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"The first index of `{extreme.__name__}`. An all-NaN slice is an error."
    return function


nanmax = _extreme("max", -np.inf)
nanmin = _extreme("min", np.inf)
nanargmax = _place_of(nanmax, "nanargmax")
nanargmin = _place_of(nanmin, "nanargmin")


def _widened(a: ArrayLike, dtype: Any) -> tuple[Array, DType]:
    """The data in a dtype that can hold its sums and counts, and the dtype of its mean."""
    (x,) = promote_inexact(a)
    result = x.dtype if dtype is None else canonical_dtype(dtype)
    require(is_inexact(result), f"dtype must be floating or complex, not {result}", TypeError)
    return fnp.astype(x, fnp.result_type(x.dtype, result, FLOAT32)), result


def _mean(x: Array, present: Array, axis: Axis, keepdims: bool, ddof: ArrayLike = 0) -> Array:
    count = fnp.sum(present, axis, keepdims=keepdims) - ddof
    total = fnp.sum(fnp.where(present, x, 0), axis, keepdims=keepdims)
    return as_array(fnp.where(count > 0, total / p.cast(count, x.dtype), np.nan))


@planned(1)
def nanmean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    where: ArrayLike | None = None,
) -> Array:
    """The mean of the values that are not NaN.

    >>> import funcarr, funcarr.numpy as fnp
    >>> funcarr.grad(fnp.nanmean)(fnp.asarray([1.0, float("nan"), 3.0]))
    Array([0.5, 0. , 0.5], dtype=float64)
    """
    no_out(out)
    x, dtype = _widened(a, dtype)
    return p.cast(_mean(x, _present(x, where), axis, keepdims), dtype)


def _spread(name: str, finish: Callable[[Array], Array]) -> Callable[..., Array]:
    def function(
        a: ArrayLike,
        axis: Axis = None,
        dtype: Any = None,
        out: None = None,
        ddof: ArrayLike = 0,
        keepdims: bool = False,
        where: ArrayLike | None = None,
        mean: ArrayLike | None = None,
    ) -> Array:
        no_out(out)
        x, dtype = _widened(a, dtype)
        present = _present(x, where)
        centre = _mean(x, present, axis, keepdims=True) if mean is None else mean
        deviations = fnp.where(present, x - centre, 0)
        squares = fnp.real(deviations * fnp.conj(deviations))
        return p.cast(finish(_mean(squares, present, axis, keepdims, ddof)), real_dtype(dtype))

    function.__name__ = function.__qualname__ = f"nan{name}"
    function.__doc__ = f"`{name}` of the values that are not NaN."
    return function


nanvar = _spread("var", lambda variance: variance)
nanstd = _spread("std", p.norm_root)
