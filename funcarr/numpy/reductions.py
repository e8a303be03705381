"""Sums, extremes and moments over axes, and running sums and products."""

import builtins
import math
from collections.abc import Callable

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.primitive import Primitive
from funcarr.core.types import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    UINT64,
    Axes,
    DType,
    DTypeLike,
    is_inexact,
    real_dtype,
    spliced,
)
from funcarr.eager.plans import planned
from funcarr.lax import complex_order
from funcarr.lax.casting import cast_whole
from funcarr.numpy.arguments import Axis, as_axes, as_axis, dtype_or, no_out
from funcarr.numpy.conversion import asarray
from funcarr.numpy.logic import truth
from funcarr.numpy.shapes import broadcast_to, ravel
from funcarr.primitives.kinds import Reduce

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum",
    "cumulative_prod", "cumulative_sum", "max", "mean", "min", "prod", "std", "sum", "var",
]  # fmt: skip

_COMBINE: dict[Reduce, Callable[[Array, Array], Array]] = {
    p.reduce_sum: p.add,
    p.reduce_prod: p.multiply,
    p.reduce_max: complex_order.maximum,
    p.reduce_min: complex_order.minimum,
}


def _axes(x: Array, axis: Axis) -> Axes:
    if type(axis) is int:
        return (as_axis(axis, x.ndim),)
    return tuple(range(x.ndim) if axis is None else sorted(as_axes(axis, x.ndim)))


def _kept(y: Array, x: Array, axes: Axes, keepdims: bool) -> Array:
    if not keepdims:
        return y
    return p.reshape_to(y, tuple(1 if k in axes else n for k, n in enumerate(x.shape)))


def _mask(where: ArrayLike | None, x: Array) -> Array | None:
    if where is None or where is True:
        return None
    mask = asarray(where)
    if mask.dtype != BOOL:
        raise error(TypeError, f"`where` must hold booleans, not {mask.dtype}")
    return broadcast_to(mask, x.shape)


def _reduce(
    reduction: Reduce, x: Array, axis: Axis, out: None, keepdims: bool,
    initial: ArrayLike | None, where: ArrayLike | None,
) -> Array:  # fmt: skip
    no_out(out)
    axes, mask = _axes(x, axis), _mask(where, x)
    if mask is not None:
        x = p.select(mask, x, complex_order.identity(reduction, x))
    y = complex_order.reduced(reduction, x, axes) if axes else x
    if initial is not None:
        if (start := asarray(initial, x.dtype)).ndim:
            raise error(ValueError, f"`initial` must be a scalar, not {start.type}")
        y = _COMBINE[reduction](start, y)
    return _kept(y, x, axes, keepdims)


def _to_accumulate(a: ArrayLike, dtype: DTypeLike | None, promote_integers: bool = True) -> Array:
    """The array in the dtype of its sum: by default, small integers widen."""
    x = asarray(a)
    if dtype is None and (is_inexact(x.dtype) or not (promote_integers or x.dtype == BOOL)):
        return x
    return cast_whole(x, dtype_or(dtype, UINT64 if x.dtype.kind == "u" else INT64))


@planned(1)
def sum(
    a: ArrayLike, axis: Axis = None, dtype: DTypeLike | None = None, out: None = None,
    keepdims: bool = False, initial: ArrayLike | None = None, where: ArrayLike | None = None,
    promote_integers: bool = True,
) -> Array:  # fmt: skip
    """The sum over some axes, or over all.

    Args:
        a: The array.
        axis: An axis or a tuple of them. By default all.
        dtype: The result's. By default that of `a`, with small integers and booleans widened.
        out: Must be None, as arrays are immutable.
        keepdims: Whether those axes stay in the result, with length 1.
        initial: A value to add to each sum.
        where: Which elements take part. The others add nothing to a derivative.
        promote_integers: With False, small integers keep their dtype.

    >>> import funcarr.numpy as np
    >>> np.sum(np.array([[1, 2], [3, 4]]), axis=0)
    Array([4, 6], dtype=int64)
    """
    x = _to_accumulate(a, dtype, promote_integers)
    return _reduce(p.reduce_sum, x, axis, out, keepdims, initial, where)


@planned(1)
def prod(
    a: ArrayLike, axis: Axis = None, dtype: DTypeLike | None = None, out: None = None,
    keepdims: bool = False, initial: ArrayLike | None = None, where: ArrayLike | None = None,
    promote_integers: bool = True,
) -> Array:  # fmt: skip
    """The product over some axes, or over all. Its derivatives are right at zeros too."""
    x = _to_accumulate(a, dtype, promote_integers)
    return _reduce(p.reduce_prod, x, axis, out, keepdims, initial, where)


def _with_an_extreme(
    a: ArrayLike, axis: Axis, initial: ArrayLike | None, where: ArrayLike | None
) -> Array:
    x = asarray(a)
    if initial is None and where is not None and where is not True:
        raise error(ValueError, "a maximum or minimum with `where` needs `initial` too")
    if initial is None and 0 in x.shape and 0 in [x.shape[k] for k in _axes(x, axis)]:
        raise error(ValueError, f"a zero-size axis of shape {x.shape} has no maximum or minimum")
    return x


@planned(1)
def max(
    a: ArrayLike, axis: Axis = None, out: None = None, keepdims: bool = False,
    initial: ArrayLike | None = None, where: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """The greatest element, or NaN if there is one. Ties share the derivative equally.

    Args:
        a: The array.
        axis: An axis or a tuple of them. By default all.
        out: Must be None, as arrays are immutable.
        keepdims: Whether those axes stay in the result, with length 1.
        initial: The least that a result can be. It is needed with `where`, or for an empty axis.
        where: Which elements take part. The others add nothing to a derivative.

    >>> import funcarr.numpy as np
    >>> np.max(np.array([[1, 2], [3, 4]]), axis=1)
    Array([2, 4], dtype=int64)
    """
    x = _with_an_extreme(a, axis, initial, where)
    return _reduce(p.reduce_max, x, axis, out, keepdims, initial, where)


@planned(1)
def min(
    a: ArrayLike, axis: Axis = None, out: None = None, keepdims: bool = False,
    initial: ArrayLike | None = None, where: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """The least element, or NaN if there is one. Ties share the derivative equally."""
    x = _with_an_extreme(a, axis, initial, where)
    return _reduce(p.reduce_min, x, axis, out, keepdims, initial, where)


amax, amin = max, min


@planned(1)
def all(
    a: ArrayLike, axis: Axis = None, out: None = None, keepdims: bool = False, *,
    where: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """Whether every element is true."""
    return _reduce(p.reduce_min, truth(a), axis, out, keepdims, None, where)


@planned(1)
def any(
    a: ArrayLike, axis: Axis = None, out: None = None, keepdims: bool = False, *,
    where: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """Whether some element is true."""
    return _reduce(p.reduce_max, truth(a), axis, out, keepdims, None, where)


@planned(1)
def count_nonzero(a: ArrayLike, axis: Axis = None, keepdims: bool = False) -> Array:
    """The number of elements that are not zero."""
    return sum(truth(a), axis, keepdims=keepdims)


def _to_average(a: ArrayLike, dtype: DTypeLike | None) -> tuple[Array, DType]:
    """The array in a dtype that can hold its sums, and the dtype of their mean."""
    x = asarray(a)
    result = dtype_or(dtype, x.dtype if is_inexact(x.dtype) else FLOAT64)
    wide = FLOAT32 if is_inexact(result) and result.itemsize == 2 else result
    return cast_whole(x, wide), result


def _count(x: Array, axes: Axes, mask: Array | None) -> Array | int:
    if mask is None:
        return math.prod([x.shape[k] for k in axes])
    return p.cast(sum(mask, axes), real_dtype(x.dtype))


@planned(1)
def mean(
    a: ArrayLike, axis: Axis = None, dtype: DTypeLike | None = None, out: None = None,
    keepdims: bool = False, *, where: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """The sum divided by the number of elements.

    Args:
        a: The array.
        axis: An axis or a tuple of them. By default all.
        dtype: The result's. By default that of `a`, or float64 for integers.
        out: Must be None, as arrays are immutable.
        keepdims: Whether those axes stay in the result, with length 1.
        where: Which elements take part. The others add nothing to a derivative.

    >>> import funcarr.numpy as np
    >>> np.mean(np.array([[1, 2], [3, 4]]), axis=0)
    Array([2., 3.], dtype=float64)
    """
    x, dtype = _to_average(a, dtype)
    axes, mask = _axes(x, axis), _mask(where, x)
    total = _reduce(p.reduce_sum, x, axis, out, False, None, mask)
    return _kept(p.cast(total / _count(x, axes, mask), dtype), x, axes, keepdims)


def _spread(
    a: ArrayLike, axis: Axis, dtype: DTypeLike | None, ddof: float | Array, keepdims: bool,
    where: ArrayLike | None, centre: ArrayLike | None, correction: float | Array | None,
    squared: bool,
) -> Array:  # fmt: skip
    """The variance, or unless it is `squared` the standard deviation."""
    if correction is not None and not (type(ddof) is int and ddof == 0):
        raise error(ValueError, "`ddof` and `correction` cannot both be given")
    x = asarray(a)
    result = real_dtype(dtype_or(dtype, x.dtype if is_inexact(x.dtype) else FLOAT64))
    x, _ = _to_average(x, result if is_inexact(result) and x.dtype.kind != "c" else None)
    axes, mask = _axes(x, axis), _mask(where, x)
    is_lone = centre is None and {x.shape[k] for k in axes} <= {1}  # so it is 0, with no kink
    if centre is None:
        centre = p.unreduce(mean(x, axes, where=mask), x, axes)
    gap = x - broadcast_to(asarray(centre, x.dtype), x.shape)
    freedom = _count(x, axes, mask) - (ddof if correction is None else correction)
    freedom = freedom.clip(0) if isinstance(freedom, Array) else builtins.max(freedom, 0)
    freedom = asarray(freedom, real_dtype(x.dtype))
    if squared or is_lone:
        spread = sum(p.squared_size(gap), axes, where=mask) / freedom
    else:
        gap = gap if mask is None else p.select(mask, gap, p.like(0, gap))
        spread = p.length(gap, axes) / p.sqrt(freedom)
    return p.cast(_kept(spread, x, axes, keepdims), result)


@planned(1)
def var(
    a: ArrayLike, axis: Axis = None, dtype: DTypeLike | None = None, out: None = None,
    ddof: float | Array = 0, keepdims: bool = False, *, where: ArrayLike | None = None,
    mean: ArrayLike | None = None, correction: float | Array | None = None,
) -> Array:  # fmt: skip
    """The squared distances from the mean, summed and divided by their number less `ddof`.

    >>> import funcarr.numpy as np
    >>> np.var(np.array([1.0, 2.0, 3.0]), ddof=1)
    Array(1., dtype=float64)
    """
    no_out(out)
    return _spread(a, axis, dtype, ddof, keepdims, where, mean, correction, squared=True)


@planned(1)
def std(
    a: ArrayLike, axis: Axis = None, dtype: DTypeLike | None = None, out: None = None,
    ddof: float | Array = 0, keepdims: bool = False, *, where: ArrayLike | None = None,
    mean: ArrayLike | None = None, correction: float | Array | None = None,
) -> Array:  # fmt: skip
    """The square root of `var`. Its slope is 0 where it is 0."""
    no_out(out)
    return _spread(a, axis, dtype, ddof, keepdims, where, mean, correction, squared=False)


def _first_extreme(
    extreme: Callable[..., Array], a: ArrayLike, axis: int | None, keepdims: bool | None
) -> Array:
    given = asarray(a)
    x = p.stop_gradient(ravel(given) if axis is None or not given.ndim else given)
    along = as_axis(axis or 0, x.ndim)
    if not x.shape[along]:
        raise error(ValueError, f"attempt to get arg{extreme.__name__} of an empty sequence")
    greatest = extreme is max
    if x.dtype.kind == "c":
        reduction = p.reduce_max if greatest else p.reduce_min
        x, greatest = complex_order.extreme(reduction, x, (along,))[1], True
    first = p.first_extreme(x, axis=along - x.ndim, greatest=greatest)
    return _kept(first, given, _axes(x if axis is not None else given, axis), bool(keepdims))


@planned(1)
def argmax(
    a: ArrayLike, axis: int | None = None, out: None = None, keepdims: bool | None = None
) -> Array:
    """The position of the first greatest element, or of the first NaN.

    >>> import funcarr.numpy as np
    >>> np.argmax(np.array([1, 5, 5]))
    Array(1, dtype=int64)
    """
    no_out(out)
    return _first_extreme(max, a, axis, keepdims)


@planned(1)
def argmin(
    a: ArrayLike, axis: int | None = None, out: None = None, keepdims: bool | None = None
) -> Array:
    """The position of the first least element, or of the first NaN."""
    no_out(out)
    return _first_extreme(min, a, axis, keepdims)


def _running(
    running: Primitive[Array], a: ArrayLike, axis: int | None, dtype: DTypeLike | None,
    first: int | None = None,
) -> Array:  # fmt: skip
    x = _to_accumulate(a, dtype)
    x = ravel(x) if axis is None or not x.ndim else x
    axis = as_axis(axis or 0, x.ndim)
    y = running(x, axis=axis, reverse=False)
    if first is None:
        return y
    return p.concatenate([p.full(first, y.type.with_shape(spliced(y.shape, axis, 1))), y], axis)


@planned(1)
def cumsum(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: None = None
) -> Array:
    """The running sum along an axis, or through the flattened array.

    >>> import funcarr.numpy as np
    >>> np.cumsum(np.array([1, 2, 3]))
    Array([1, 3, 6], dtype=int64)
    """
    no_out(out)
    return _running(p.cumsum, a, axis, dtype)


@planned(1)
def cumprod(
    a: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, out: None = None
) -> Array:
    """The running product along an axis, or through the flattened array."""
    no_out(out)
    return _running(p.cumprod, a, axis, dtype)


def _needing_axis(x: ArrayLike, axis: int | None) -> Array:
    x = asarray(x)
    if axis is None and x.ndim > 1:
        raise error(ValueError, f"an array of shape {x.shape} needs an `axis` to run along")
    return x


@planned(1)
def cumulative_sum(
    x: ArrayLike, /, *, axis: int | None = None, dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:  # fmt: skip
    """The running sum along an axis, after a 0 with `include_initial`."""
    return _running(p.cumsum, _needing_axis(x, axis), axis, dtype, 0 if include_initial else None)


@planned(1)
def cumulative_prod(
    x: ArrayLike, /, *, axis: int | None = None, dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:  # fmt: skip
    """The running product along an axis, after a 1 with `include_initial`."""
    return _running(p.cumprod, _needing_axis(x, axis), axis, dtype, 1 if include_initial else None)
