"""Medians, quantiles and percentiles, by each of NumPy's methods."""

from collections.abc import Callable

import numpy as np

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.types import FLOAT64, INT64, DType, is_inexact
from funcarr.eager.plans import planned
from funcarr.eager.precision import Unrounded
from funcarr.lax.promotion import Operand, as_operand, common_dtype, promote_inexact, signature
from funcarr.numpy.analysis.common import require, to_rows
from funcarr.numpy.analysis.statistics import spread_weights
from funcarr.numpy.arguments import Axis, as_axes, check_option, no_out
from funcarr.numpy.shapes import ravel

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

Position = Callable[[Array, Array], Array]
"""From the number of values and the level, a place among the sorted values."""


def _plotting(alpha: float, beta: float) -> Position:
    """Hyndman and Fan's family of continuous estimates."""
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


def _halfway(position: Array) -> Array:
    return (fnp.floor(position) + fnp.ceil(position)) / 2


_BETWEEN: dict[str, Position] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: _halfway((n - 1) * q),
    "averaged_inverted_cdf": lambda n, q: (fnp.ceil(n * q) + fnp.floor(n * q) - 1) / 2,
    "interpolated_inverted_cdf": _plotting(0, 1),
    "hazen": _plotting(1 / 2, 1 / 2),
    "weibull": _plotting(0, 0),
    "median_unbiased": _plotting(1 / 3, 1 / 3),
    "normal_unbiased": _plotting(3 / 8, 3 / 8),
}
_OBSERVED: dict[str, Position] = {
    "lower": lambda n, q: fnp.floor((n - 1) * q),
    "higher": lambda n, q: fnp.ceil((n - 1) * q),
    "nearest": lambda n, q: p.rint((n - 1) * q),
    "inverted_cdf": lambda n, q: fnp.ceil(n * q) - 1,
    "closest_observation": lambda n, q: p.rint(n * q) - 1,
}


def _interpolated(ordered: Array, position: Array, count: Array, dtype: DType) -> Array:
    # The last value counts as the end of the last interval, so that the level has a slope there.
    floor = fnp.minimum(p.cast(position, INT64), fnp.maximum(count - 2, 0))
    following = fnp.minimum(floor + 1, fnp.maximum(count - 1, 0))
    low, high = (p.cast(p.take_last(ordered, i), dtype) for i in (floor, following))
    share, gap = p.cast(position - floor, dtype), high - low
    # Measuring from the nearer end is exact at both. It fails only if the gap is not finite.
    accurate = fnp.where(position - floor < 0.5, low + gap * share, high - gap * (1 - share))
    unbounded = fnp.where(share == 1, 0, low * (1 - share)) + fnp.where(share == 0, 0, high * share)
    return as_array(fnp.where(fnp.isfinite(gap), accurate, unbounded))


def _weighted(rows: Array, weights: Array, levels: Array) -> Array:
    """The first values at which the weight so far reaches each level."""
    weights = p.checked(weights, weights >= 0, ValueError, "weights must not be negative or NaN")
    order = p.argsort(rows)
    running = fnp.cumsum(p.take_last(fnp.where(rows == rows, weights, 0), order), -1, FLOAT64)
    shares = fnp.where(running == 0, -1, running / running[..., -1:])  # level 0 skips these too
    places = fnp.minimum(p.searchsorted(shares, levels, right=False), rows.shape[-1] - 1)
    total = fnp.sum(weights, -1)
    usable = (total > 0) & fnp.isfinite(total)
    places = p.checked(places, usable, ValueError, "weights must have a finite, positive sum")
    return p.take_last(rows, p.take_last(order, places))


def _of_rows(
    rows: Array, levels: Array, method: str, weights: Array | None, dtype: DType, skip_nan: bool
) -> Array:
    """Each row's quantiles, along a last axis."""
    size = rows.shape[-1]
    levels = p.broadcast_to(levels, (*rows.shape[:-1], len(levels)))
    if not size:
        return fnp.full(levels.shape, np.nan, dtype)
    count = fnp.sum(rows == rows, -1, keepdims=True)
    if weights is not None:
        result = _weighted(rows, weights, levels)
    else:
        position = (_OBSERVED | _BETWEEN)[method](count, levels)
        position = fnp.clip(position, 0, fnp.maximum(count - 1, 0))
        if method in _OBSERVED:
            result = p.take_last(p.sort(rows), p.cast(position, INT64))
        else:
            result = _interpolated(p.sort(rows), position, count, dtype)
    if not is_inexact(rows.dtype):
        return result
    return as_array(fnp.where(count > 0 if skip_nan else count == size, result, np.nan))


def _estimate(
    x: Array, q: Operand, axis: Axis, method: str, keepdims: bool, weights: ArrayLike | None,
    skip_nan: bool,
) -> Array:  # fmt: skip
    axes, levels = as_axes(axis, x.ndim), p.cast(as_array(q), FLOAT64)
    dtype = common_dtype([x.dtype, signature(q), float])
    if weights is not None:
        require(method == "inverted_cdf", f"only 'inverted_cdf' takes weights, not {method!r}")
        weights = to_rows(spread_weights(as_array(weights), x, axis), axes)
    result = _of_rows(to_rows(x, axes), ravel(levels), method, weights, dtype, skip_nan)
    shape = [1 if k in axes else n for k, n in enumerate(x.shape) if keepdims or k not in axes]
    return p.reshape_to(p.move_axis(result, -1, 0), (*levels.shape, *shape))


def _no_writing(out: None, overwrite_input: bool) -> None:
    no_out(out)
    check_option("overwrite_input", overwrite_input, (False,))


def _quantile_function(name: str, whole: int, skip_nan: bool) -> Callable[..., Array]:
    @planned(3)
    def estimate(
        x: Array, q: Operand, weights: ArrayLike | None, axis: Axis, method: str, keepdims: bool
    ) -> Array:
        levels = as_array(q)
        inside, message = (levels >= 0) & (levels <= whole), f"{name} needs q in [0, {whole}]"
        x = p.checked(x, inside, ValueError, message)
        return _estimate(x, q / whole, axis, method, keepdims, weights, skip_nan)

    def function(
        a: ArrayLike,
        q: Unrounded,
        axis: Axis = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: ArrayLike | None = None,
    ) -> Array:
        _no_writing(out, overwrite_input)
        check_option("method", method, [*_BETWEEN, *_OBSERVED])
        x, q = as_array(a), as_operand(q)
        require(x.dtype.kind != "c", f"{name} does not take complex numbers", TypeError)
        given = None if weights is None else as_array(weights)
        return estimate(x, q, given, axis, method, keepdims)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"""The value below which `q` parts in {whole} of the data lie.

    The axes of `q` lead the result's. NaN {"is left out" if skip_nan else "in the data gives NaN"}.
    `method` is any of NumPy's, and only "inverted_cdf" takes `weights`.
    """
    return function


quantile = _quantile_function("quantile", 1, skip_nan=False)
percentile = _quantile_function("percentile", 100, skip_nan=False)
nanquantile = _quantile_function("nanquantile", 1, skip_nan=True)
nanpercentile = _quantile_function("nanpercentile", 100, skip_nan=True)


@planned(1)
def median(
    a: ArrayLike,
    axis: Axis = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """The middle value, or the mean of the middle two."""
    _no_writing(out, overwrite_input)
    return _estimate(promote_inexact(a)[0], 0.5, axis, "midpoint", keepdims, None, skip_nan=False)


@planned(1)
def nanmedian(
    a: ArrayLike,
    axis: Axis = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """The median of the values that are not NaN."""
    _no_writing(out, overwrite_input)
    return _estimate(promote_inexact(a)[0], 0.5, axis, "midpoint", keepdims, None, skip_nan=True)
