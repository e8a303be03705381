"""Arrays that hold one value throughout, and evenly spaced values."""

import math
import operator
from typing import Any, Literal, overload

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, from_numpy, scalar
from funcarr.core.errors import error
from funcarr.core.tracer import is_weak
from funcarr.core.types import FLOAT32, FLOAT64, INT64, DTypeLike
from funcarr.eager.direct import at_once
from funcarr.eager.plans import planned
from funcarr.eager.precision import Unrounded, weakened
from funcarr.lax.casting import cast_whole
from funcarr.lax.keywords import by_keyword
from funcarr.lax.promotion import promote_inexact
from funcarr.numpy import ufuncs
from funcarr.numpy.arguments import DeviceLike, Integers, as_axis, as_shape, dtype_or, on_device
from funcarr.numpy.conversion import asarray
from funcarr.numpy.joining import concatenate
from funcarr.numpy.shapes import broadcast_arrays, broadcast_to, expand_dims, moveaxis
from funcarr.transforms.shapes import ShapeDtypeStruct, stood_in

__all__ = [
    "arange", "empty", "empty_like", "full", "full_like", "geomspace", "linspace", "logspace",
    "ones", "ones_like", "zeros", "zeros_like",
]  # fmt: skip


def full(
    shape: Integers, fill_value: ArrayLike, dtype: DTypeLike | None = None, *,
    device: DeviceLike = None,
) -> Array:  # fmt: skip
    """An array filled with a value, whose dtype it takes by default. A number's is weak.

    Args:
        shape: A length, or a tuple of them. Under `jit` it must be static.
        fill_value: A number, or an array that broadcasts to `shape`. It may be traced.
        dtype: The result's.
        device: Where to put it.

    >>> import funcarr.numpy as np
    >>> np.full(3, 0.5, "float32")
    Array([0.5, 0.5, 0.5], dtype=float32)
    """
    filled = broadcast_to(asarray(fill_value, dtype, device=device), as_shape(shape))
    return weakened(filled) if dtype is None and is_weak(fill_value) else filled


def _filled(value: int, shape: Integers, dtype: DTypeLike | None, device: DeviceLike) -> Array:
    number = on_device(scalar(value, dtype_or(dtype, FLOAT64)), device)
    return p.broadcast_along(number, as_shape(shape), ())


@planned(0)
def zeros(shape: Integers, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """An array of zeros, float64 by default.

    Args:
        shape: A length, or a tuple of them. Under `jit` it must be static.
        dtype: The result's.
        device: Where to put it.

    >>> import funcarr.numpy as np
    >>> np.zeros((1, 2), np.int32)
    Array([[0, 0]], dtype=int32)
    """
    return _filled(0, shape, dtype, device)


@planned(0)
def ones(shape: Integers, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """An array of ones, float64 by default.

    Args:
        shape: A length, or a tuple of them. Under `jit` it must be static.
        dtype: The result's.
        device: Where to put it.

    >>> import funcarr.numpy as np
    >>> np.ones((1, 2), "float32")
    Array([[1., 1.]], dtype=float32)
    """
    return _filled(1, shape, dtype, device)


def full_like(
    a: ArrayLike | ShapeDtypeStruct, fill_value: ArrayLike, dtype: DTypeLike | None = None,
    shape: Integers | None = None, *, device: DeviceLike = None,
) -> Array:  # fmt: skip
    """An array filled with a value, with the shape and dtype of `a`."""
    a = a if isinstance(a, np.ndarray) else asarray(stood_in(a))
    device = a.device if device is None else device
    shape, dtype = a.shape if shape is None else shape, a.dtype if dtype is None else dtype
    return full(shape, fill_value, dtype, device=device)


def zeros_like(
    a: ArrayLike | ShapeDtypeStruct, dtype: DTypeLike | None = None,
    shape: Integers | None = None, *, device: DeviceLike = None,
) -> Array:  # fmt: skip
    """Zeros with the shape and dtype of `a`.

    >>> import funcarr.numpy as np
    >>> np.zeros_like(np.array([3, 4]))
    Array([0, 0], dtype=int64)
    """
    return full_like(a, 0, dtype, shape, device=device)


def ones_like(
    a: ArrayLike | ShapeDtypeStruct, dtype: DTypeLike | None = None,
    shape: Integers | None = None, *, device: DeviceLike = None,
) -> Array:  # fmt: skip
    """Ones with the shape and dtype of `a`."""
    return full_like(a, 1, dtype, shape, device=device)


empty, empty_like = zeros, by_keyword("prototype")(zeros_like)


def arange(
    start: Unrounded, stop: Unrounded | None = None, step: Unrounded | None = None,
    dtype: DTypeLike | None = None, *, device: DeviceLike = None,
) -> Array:  # fmt: skip
    """Values from `start`, `step` apart, that stop short of `stop`. Under `jit` they are static.

    Args:
        start: The first value. Given alone it is `stop`, and the values start at 0.
        stop: The end, which is left out.
        step: The spacing, by default 1. For a fractional one, `linspace` is safer.
        dtype: The result's. By default it follows from the arguments.
        device: Where to put it.

    >>> import funcarr.numpy as np
    >>> np.arange(2, 11, 3)
    Array([2, 5, 8], dtype=int64)
    """
    if stop is None:
        start, stop = 0, start
    given = start, stop, 1 if step is None else step
    start, stop, step = map(_static_number, given)
    if step == 0:
        raise error(ZeroDivisionError, "the step of `arange` cannot be zero")
    if not math.isfinite(stop - start):
        raise error(ValueError, f"`arange` needs finite ends, not {start} and {stop}")
    is_whole = all(isinstance(x, int) for x in (start, stop, step))
    dtype = dtype_or(dtype, INT64 if is_whole else FLOAT64)
    size = max(0, -((start - stop) // step) if is_whole else math.ceil((stop - start) / step))
    if dtype == (INT64 if is_whole else FLOAT64) and max(map(abs, (start, stop, step))) < 2**53:
        found = at_once(np.arange, start, stop, step, dtype)
        if found is not None and len(found) == size:
            return on_device(found, device)
    if dtype.kind in "iu" and not is_whole:
        start, step, is_whole = int(start), int(start + step) - int(start), True
    if dtype.kind in "iu" and size:
        from_numpy(start, dtype)  # refuses a start that the dtype cannot hold
    if is_whole and (dtype.kind in "iu" or max(abs(start), abs(stop)) < 2**63):
        start, step = ((n + 2**63) % 2**64 - 2**63 for n in (start, step))
    else:
        start, step = float(start), float(start + step) - start  # NumPy's spacing, to the bit
    values = p.iota(size=size) if type(step) is int else p.cast(p.iota(size=size), FLOAT64)
    values = values if step == 1 else values * step
    return on_device(p.cast(values + start if start else values, dtype), device)


def _static_number(x: ArrayLike) -> Any:
    if type(x) in (int, float):
        return x
    value = asarray(x).concrete("`arange`, whose length depends on it,", keeps_derivative=False)
    if value.ndim or value.dtype.kind == "c":
        raise error(TypeError, f"`arange` needs real numbers, not {asarray(x).type}")
    return value.item()


# fmt: off
@overload
def linspace(
    start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: bool = True,
    retstep: Literal[False] = False, dtype: DTypeLike | None = None, axis: int = 0, *,
    device: DeviceLike = None) -> Array: ...
@overload
def linspace(
    start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: bool = True, retstep: bool = ...,
    dtype: DTypeLike | None = None, axis: int = 0, *, device: DeviceLike = None) -> Any: ...
# fmt: on
def linspace(
    start: Unrounded, stop: Unrounded, num: int = 50, endpoint: bool = True, retstep: bool = False,
    dtype: DTypeLike | None = None, axis: int = 0, *, device: DeviceLike = None,
) -> Any:  # fmt: skip
    """`num` evenly spaced values from `start` to `stop`, and with `retstep` their spacing.

    Args:
        start: The first value. An array gives one sequence for each of its elements.
        stop: The last value, with `endpoint`.
        num: How many values. Under `jit` it must be static.
        endpoint: With False, `stop` is one step past the last value.
        retstep: Whether to return `(values, spacing)`.
        dtype: The result's.
        axis: Where the new axis goes, if `start` or `stop` is an array.
        device: Where to put it.

    >>> import funcarr.numpy as np
    >>> np.linspace(0, 1, 5)
    Array([0.  , 0.25, 0.5 , 0.75, 1.  ], dtype=float64)
    """
    if (num := operator.index(num)) < 0:
        raise error(ValueError, f"the number of samples, {num}, must not be negative")
    first, last = (on_device(x, device) for x in promote_inexact(start, stop))
    given, dtype = first.dtype, dtype_or(dtype, first.dtype)
    if first.itemsize == 2:  # too few digits to count in
        first, last = p.cast(first, FLOAT32), p.cast(last, FLOAT32)
    is_floored = dtype.kind in "iu"
    values = _evenly_spaced(first, last, num, bool(endpoint), axis, is_floored)
    values = cast_whole(ufuncs.floor(values) if is_floored else values, dtype)
    if not retstep:
        return values
    intervals = num - bool(endpoint)
    return values, p.cast((last - first) / (intervals if intervals > 0 else math.nan), given)


@planned(2, lambda first, last, num, end, axis, _: np.linspace(first, last, num, end, axis=axis))
def _evenly_spaced(
    first: Array, last: Array, num: int, endpoint: bool, axis: int, is_floored: bool
) -> Array:
    first, last = broadcast_arrays(first, last)
    axis = as_axis(axis, first.ndim + 1)
    shape = (*first.shape[:axis], num, *first.shape[axis:])

    def spread(x: Array) -> Array:
        return p.broadcast_along(x, shape, p.other_axes(len(shape), [axis])) if x.ndim else x

    intervals, position = num - endpoint, p.axis_iota(shape, axis)
    count, step = p.cast(position, first.dtype), (last - first) / max(intervals, 1)
    rise = count * spread(step)
    if is_floored and first.ndim:  # NumPy rounds differently if a step is 0, and a floor shows it
        rise = p.select((step == 0).any(), count / max(intervals, 1) * spread(last - first), rise)
    values = rise + spread(first)
    return p.select(position == intervals, spread(last), values) if endpoint and num > 1 else values


def logspace(
    start: Unrounded, stop: Unrounded, num: int = 50, endpoint: bool = True, base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None, axis: int = 0,
) -> Array:  # fmt: skip
    """`base` to the powers that `linspace` gives."""
    start, stop, base = promote_inexact(start, stop, base)
    if base.ndim:
        start, stop, base = broadcast_arrays(start, stop, base)
        base = expand_dims(base, axis)
    values = base ** linspace(start, stop, num, endpoint, axis=axis)
    return asarray(values, dtype)


@planned(2)
def geomspace(
    start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: bool = True,
    dtype: DTypeLike | None = None, axis: int = 0,
) -> Array:  # fmt: skip
    """`num` values from `start` to `stop`, each a constant multiple of the one before."""
    first, last = broadcast_arrays(*promote_inexact(start, stop))
    is_complex = "c" in (first.dtype.kind, dtype_or(dtype, FLOAT64).kind)
    first, last = (p.cast(x, np.dtype(complex) if is_complex else FLOAT64) for x in (first, last))
    nonzero = (first != 0) & (last != 0)
    first = p.checked(first, nonzero, ValueError, "a geometric sequence cannot include zero")
    direction = ufuncs.sign(first)
    exponents = ufuncs.log10(first / direction), ufuncs.log10(last / direction)
    values = logspace(*exponents, num, endpoint) * direction
    # The ends are exact.
    pieces = [first[None], values[1:-1], last[None] if endpoint else values[-1:]]
    values = concatenate(pieces) if num > 1 else pieces[0][:num]
    return asarray(moveaxis(values, 0, axis), dtype)
