"""Normalising along axes. Softmax and its relatives shift by the maximum, and so never overflow."""

import math
from typing import Any

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.types import BOOL, Axes, DType, NDArray, real_dtype
from funcarr.eager.plans import planned
from funcarr.lax.promotion import common_shape, promote_inexact
from funcarr.numpy.arguments import Axis, as_axes
from funcarr.primitives.rules import Operation

__all__ = ["log_softmax", "logmeanexp", "logsumexp", "softmax", "standardize"]


def _axes(axis: Axis, x: Array) -> Axes:
    return tuple(sorted(as_axes(axis, x.ndim)))


def _masked(x: Array, where: ArrayLike | None, fill: float = -np.inf) -> Array:
    if where is None:
        return x
    mask = p.cast(as_array(where), BOOL)
    shape = common_shape(mask.shape, x.shape)
    return p.select(p.broadcast_to(mask, shape), p.broadcast_to(x, shape), p.like(fill, x))


def _peak(x: Array, axes: Axes) -> Array:
    """The greatest real part. It cancels out of every result, so it is not differentiated."""
    x = p.stop_gradient(x)
    return p.reduce_max(p.real(x) if x.dtype.kind == "c" else x, axes=axes)


def _finite_or_zero(x: Array) -> Array:
    return p.gate(abs(x) < np.inf, x)


def _normalised(primitive: Operation, x: ArrayLike, axis: Axis, where: ArrayLike | None) -> Array:
    (x,) = promote_inexact(x)
    wide = _masked(p.at_least_single(x), where)
    axes = _axes(axis, wide)
    if x.dtype.kind != "c":
        return p.cast(primitive(wide, axes=axes, masked=where is not None), x.dtype)
    logarithm = wide - logsumexp(wide, axes, keepdims=True)
    return _masked(p.exp(logarithm), where, 0) if primitive is p.softmax else logarithm


@planned(1)
def softmax(x: ArrayLike, axis: Axis = -1, where: ArrayLike | None = None) -> Array:
    """`exp(x) / sum(exp(x))` along an axis. What `where` leaves out gets the value 0.

    Args:
        x: The logits.
        axis: The axis or axes along which the result sums to 1.
        where: Which elements take part.

    >>> softmax([0.0, 0.0, -float("inf")])
    Array([0.5, 0.5, 0. ], dtype=float64)
    """
    return _normalised(p.softmax, x, axis, where)


@planned(1)
def log_softmax(x: ArrayLike, axis: Axis = -1, where: ArrayLike | None = None) -> Array:
    """`x - logsumexp(x)` along an axis. What `where` leaves out gets the value -inf.

    Args:
        x: The logits.
        axis: The axis or axes of the classes.
        where: Which elements take part.

    >>> from funcarr import nn
    >>> nn.log_softmax([0.0, 1000.0])
    Array([-1000.,     0.], dtype=float64)
    """
    return _masked(_normalised(p.log_softmax, x, axis, where), where)


def _weighted_sum(shifted: Array, weights: Array, axes: Axes) -> Array:
    """A term of weight 0 adds nothing, even if it overflows, yet keeps its slope in the weight."""
    size = shifted.real + 0 * shifted.imag if shifted.dtype.kind == "c" else shifted
    usable = (weights != 0) | (size < math.log(np.finfo(size.dtype).max) - 1e-5)
    return p.reduce_sum(weights * p.exp(_masked(shifted, usable)), axes=axes)


@planned(1)
def logsumexp(
    a: ArrayLike,
    axis: Axis = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
    where: ArrayLike | None = None,
) -> Any:
    """`log(sum(b * exp(a)))`, over the elements that `where` selects.

    With `return_sign`, the logarithm of the sum's magnitude, and its sign. If every element is
    -inf, so is the result, and its gradient is 0.

    >>> logsumexp([1000.0, -float("inf")])
    Array(1000., dtype=float64)
    """
    operands = promote_inexact(a) if b is None else promote_inexact(a, b)
    dtype, shape = operands[0].dtype, common_shape(*(v.shape for v in operands))
    x = _masked(p.broadcast_to(p.at_least_single(operands[0]), shape), where)
    axes = _axes(axis, x)

    def finished(y: Array, dtype: DType) -> Array:
        kept = tuple(1 if k in axes else n for k, n in enumerate(x.shape))
        return p.cast(p.reshape_to(y, kept) if keepdims else y, dtype)

    if b is None and not return_sign and dtype.kind != "c":
        return finished(p.logsumexp(x, axes=axes, masked=where is not None), dtype)
    weights = p.like(1, x) if b is None else p.at_least_single(operands[1])
    weights = _masked(p.broadcast_to(weights, shape), where, 0)
    peak = _peak(_masked(x, weights != 0), axes)
    total = _weighted_sum(x - p.unreduce(_finite_or_zero(peak), x, axes), weights, axes)
    # An empty sum counts as 1, so that its slope is not 0 / 0; the peak still makes it -inf.
    logarithm = p.log((abs(total) if return_sign else total) + (peak == -np.inf)) + peak
    if not return_sign:
        return finished(logarithm, dtype)
    sign = total / (abs(total) + (total == 0)) if dtype.kind == "c" else p.sign(total)
    return finished(logarithm, real_dtype(dtype)), finished(sign, dtype)


def logmeanexp(
    x: ArrayLike, axis: Axis = None, where: ArrayLike | None = None, keepdims: bool = False
) -> Array:
    """`log(mean(exp(x)))`, over the elements that `where` selects."""
    (x,) = promote_inexact(x)
    ones = _masked(p.full(1, p.at_least_single(x).type), where, 0)
    count = fnp.sum(ones, _axes(axis, ones), keepdims=keepdims)
    log_total = logsumexp(p.at_least_single(x), axis, keepdims=keepdims, where=where)
    return p.cast(log_total - p.log(count), x.dtype)


def _unit(gaps: Array, axes: Axes, epsilon: ArrayLike) -> Array:
    """1, or a factor that keeps the squares in range if they, or their slopes, would leave it."""
    limits, sizes = np.finfo(gaps.dtype), abs(p.stop_gradient(gaps))
    peak = fnp.max(sizes, axes, keepdims=True, initial=float(limits.tiny))
    peak = p.stop_gradient(p.cast(fnp.maximum(peak, fnp.sqrt(fnp.abs(epsilon))), peak.dtype))
    is_moderate = (peak > float(limits.eps)) & (peak < float(1 / limits.eps))
    return p.select(is_moderate, p.like(1, peak), fnp.maximum(1 / peak, float(limits.tiny)))


def _standardize_moderate(x: NDArray, axis: Axis = -1, *, epsilon: float = 1e-5) -> Any:
    """The common case on NumPy, with no pass to find the unit. It refuses every other."""
    if x.dtype.char not in "fd" or not x.size:
        raise TypeError
    axes = tuple(sorted(as_axes(axis, x.ndim)))
    shape = [1 if k in axes else n for k, n in enumerate(x.shape)]
    count, limits = x.size // math.prod(shape), np.finfo(x.dtype)
    centred = x - p.reduce_sum.evaluate(x, axes).reshape(shape) / count
    variance = p.reduce_sum.evaluate(np.square(centred), axes).reshape(shape) / count + epsilon
    if not limits.tiny / limits.eps < variance.min() <= variance.max() < np.inf:
        raise ValueError
    return centred * np.reciprocal(np.sqrt(variance))


@planned(1, _standardize_moderate)
def standardize(
    x: ArrayLike,
    axis: Axis = -1,
    mean: ArrayLike | None = None,
    variance: ArrayLike | None = None,
    epsilon: ArrayLike = 1e-5,
    where: ArrayLike | None = None,
    *,
    algorithm: str = "fast",
) -> Array:
    """`(x - mean) / sqrt(variance + epsilon)`, by default with the moments of what `where` selects.

    `algorithm` matters only if `mean` is given without `variance`, which is then
    `mean(x ** 2) - mean ** 2` for `"fast"` and `mean((x - mean) ** 2)` for `"stable"`.
    """
    if algorithm not in ("fast", "stable"):
        raise error(ValueError, f"algorithm is 'fast' or 'stable', not {algorithm!r}")
    (x,) = promote_inexact(x)
    wide = p.at_least_single(x)

    def average(v: Array) -> Array:
        return fnp.mean(v, _axes(axis, x), keepdims=True, where=where)

    centred = wide - (average(wide) if mean is None else mean)
    unit = p.like(1, centred.real)
    if variance is None:
        # Gaps from the first element serve as well, and are found in the same pass as the mean.
        axes = _axes(axis, x)
        first = wide[tuple(slice(1 if k in axes else None) for k in range(x.ndim))]
        gaps = wide - first if mean is None and where is None else _masked(centred, where, 0)
        unit = _unit(gaps, axes, epsilon)
        variance, epsilon = average((centred * unit) ** 2), epsilon * unit * unit
        if mean is not None and algorithm == "fast":
            variance = fnp.maximum(variance + 2 * average(centred * unit) * (mean * unit), 0)
    inverse = p.rsqrt(p.cast(fnp.add(variance, epsilon), centred.dtype))
    return p.cast(centred * (inverse * unit), x.dtype)
