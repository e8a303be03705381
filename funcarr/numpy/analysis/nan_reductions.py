"""Reductions that leave NaN out. What is left out adds exactly nothing to a derivative."""

from collections.abc import Callable
from typing import Any

import numpy as np

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.types import (
    BOOL,
    FLOAT32,
    DType,
    DTypeLike,
    NDArray,
    canonical_dtype,
    is_inexact,
    real_dtype,
)
from funcarr.eager.plans import planned
from funcarr.lax.casting import cast_whole
from funcarr.lax.promotion import promote_inexact
from funcarr.numpy.analysis.common import require
from funcarr.numpy.arguments import Axis, no_out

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
    a: ArrayLike, axis: Axis = None, dtype: DTypeLike | None = None, out: None = None,
    keepdims: bool = False, initial: ArrayLike | None = None, where: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """The sum, with NaN counted as 0."""
    return fnp.sum(_filled(a, 0), axis, dtype, out, keepdims, initial, where)


@planned(1)
def nanprod(
    a: ArrayLike, axis: Axis = None, dtype: DTypeLike | None = None, out: None = None,
    keepdims: bool = False, initial: ArrayLike | None = None, where: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """The product, with NaN counted as 1."""
    return fnp.prod(_filled(a, 1), axis, dtype, out, keepdims, initial, where)


@planned(1)
def nancumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: None = None
) -> Array:
    """The running sum, with NaN counted as 0."""
    return fnp.cumsum(_filled(a, 0), axis, dtype, out)


@planned(1)
def nancumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: None = None
) -> Array:
    """The running product, with NaN counted as 1."""
    return fnp.cumprod(_filled(a, 1), axis, dtype, out)


def _published(function: Callable[..., Array], name: str, summary: str) -> Callable[..., Array]:
    function.__name__, function.__qualname__, function.__doc__ = name, name, summary
    return function


def _has_only_axes(
    *args: object, axis: Axis = None, keepdims: bool = False, **others: object
) -> bool:
    return 0 < len(args) < 3 and not others and list not in map(type, (*args, axis))


def _extreme(name: str, ufunc: np.ufunc, worst: float) -> Callable[..., Array]:
    def on_numpy(x: NDArray, axis: Axis = None, keepdims: bool = False) -> Any:
        return ufunc.reduce(x, axis, keepdims=keepdims)

    @planned(1, on_numpy, _has_only_axes)
    def function(
        a: ArrayLike, axis: Axis = None, out: None = None, keepdims: bool = False,
        initial: ArrayLike | None = None, where: ArrayLike | None = None,
    ) -> Array:  # fmt: skip
        x = as_array(a)
        result: Array = getattr(fnp, name)(_filled(x, worst), axis, out, keepdims, initial, where)
        if initial is not None or not is_inexact(x.dtype):
            return result
        return as_array(fnp.where(fnp.any(x == x, axis, keepdims=keepdims), result, np.nan))

    return _published(
        function,
        f"nan{name}",
        f"`{name}` of the values that are not NaN, or NaN if there are none.",
    )


def _place_of(extreme: Callable[..., Array], name: str) -> Callable[..., Array]:
    @planned(1)
    def function(
        a: ArrayLike, axis: int | None = None, out: None = None, keepdims: bool | None = None
    ) -> Array:
        x = as_array(a)
        best = extreme(x, axis, out, keepdims=True)
        places = fnp.argmax(x == best, axis, keepdims=bool(keepdims))
        return p.checked(places, best == best, ValueError, f"{name} met an all-NaN slice")

    return _published(
        function, name, f"The first index of `{extreme.__name__}`. An all-NaN slice is an error."
    )


nanmax = _extreme("max", np.fmax, -np.inf)
nanmin = _extreme("min", np.fmin, np.inf)
nanargmax = _place_of(nanmax, "nanargmax")
nanargmin = _place_of(nanmin, "nanargmin")


def _widened(a: ArrayLike, dtype: DTypeLike | None) -> tuple[Array, DType]:
    """The data in a dtype that can hold its sums and counts, and the dtype of its mean."""
    (x,) = promote_inexact(a)
    result = x.dtype if dtype is None else canonical_dtype(dtype)
    require(is_inexact(result), f"dtype must be floating or complex, not {result}", TypeError)
    return fnp.astype(x, fnp.result_type(x.dtype, result, FLOAT32)), result


def _mean(x: Array, present: Array, count: Array, axis: Axis) -> Array:
    """The sum of what is present over a count, with the axes kept."""
    total = fnp.sum(fnp.where(present, x, 0), axis, keepdims=True)
    return as_array(fnp.where(count > 0, total / p.cast(count, x.dtype), np.nan))


def _finished(x: Array, dtype: DType, axis: Axis, keepdims: bool) -> Array:
    return cast_whole(x if keepdims else fnp.squeeze(x, axis), dtype)


@planned(1)
def nanmean(
    a: ArrayLike, axis: Axis = None, dtype: DTypeLike | None = None, out: None = None,
    keepdims: bool = False, where: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """The mean of the values that are not NaN.

    >>> import funcarr, funcarr.numpy as fnp
    >>> funcarr.grad(fnp.nanmean)(fnp.asarray([1.0, float("nan"), 3.0]))
    Array([0.5, 0. , 0.5], dtype=float64)
    """
    no_out(out)
    x, dtype = _widened(a, dtype)
    present = _present(x, where)
    mean = _mean(x, present, fnp.sum(present, axis, keepdims=True), axis)
    return _finished(mean, dtype, axis, keepdims)


def _variance(gap: Array, present: Array, freedom: Array, axis: Axis) -> Array:
    return _mean(p.squared_size(gap), present, freedom, axis)


def _deviation(gap: Array, present: Array, freedom: Array, axis: Axis) -> Array:
    length = fnp.linalg.vector_norm(fnp.where(present, gap, 0), axis=axis, keepdims=True)
    return length / p.sqrt(p.cast(fnp.where(freedom > 0, freedom, np.nan), length.dtype))


def _spread(
    name: str, measure: Callable[[Array, Array, Array, Axis], Array]
) -> Callable[..., Array]:
    @planned(1)
    def function(
        a: ArrayLike, axis: Axis = None, dtype: DTypeLike | None = None, out: None = None,
        ddof: ArrayLike = 0, keepdims: bool = False, where: ArrayLike | None = None,
        mean: ArrayLike | None = None,
    ) -> Array:  # fmt: skip
        no_out(out)
        x, dtype = _widened(a, dtype)
        present = _present(x, where)
        count = fnp.sum(present, axis, keepdims=True)
        gap = x - (_mean(x, present, count, axis) if mean is None else mean)
        return _finished(
            measure(gap, present, count - ddof, axis), real_dtype(dtype), axis, keepdims
        )

    return _published(function, f"nan{name}", f"`{name}` of the values that are not NaN.")


nanvar = _spread("var", _variance)
nanstd = _spread("std", _deviation)
