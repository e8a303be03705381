"""Weighted averages, ranges and covariances."""

from typing import Any

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.types import FLOAT64, DTypeLike, is_inexact, real_dtype
from funcarr.eager.plans import planned
from funcarr.lax.casting import cast_whole
from funcarr.lax.control_flow import cond
from funcarr.lax.promotion import promote_inexact
from funcarr.numpy.analysis.common import require
from funcarr.numpy.arguments import Axis, as_axes, no_out

__all__ = ["average", "corrcoef", "cov", "ptp"]


@planned(1)
def ptp(a: ArrayLike, axis: Axis = None, out: None = None, keepdims: bool = False) -> Array:
    """The largest value minus the smallest."""
    no_out(out)
    return fnp.max(a, axis, keepdims=keepdims) - fnp.min(a, axis, keepdims=keepdims)


def spread_weights(weights: Array, x: Array, axis: Axis) -> Array:
    """A weight for each element of `x`, from weights of its shape or along the given axes."""
    if weights.shape == x.shape:
        return weights
    shapes = f"weights of shape {weights.shape} for data of shape {x.shape}"
    require(axis is not None, f"an axis must be given to use {shapes}", TypeError)
    axes = as_axes(axis, x.ndim)
    require(weights.shape == tuple(x.shape[k] for k in axes), f"axis {axis} does not suit {shapes}")
    ascending = sorted(axes)
    return p.broadcast_along(p.permute(weights, map(axes.index, ascending)), x.shape, ascending)


@planned(1)
def average(
    a: ArrayLike,
    axis: Axis = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    keepdims: bool = False,
) -> Any:
    """The weighted mean, and with `returned` the sum of the weights. A sum of 0 is an error."""
    x = as_array(a)
    if weights is None:
        mean = fnp.mean(x, axis, keepdims=keepdims)
        return (mean, fnp.full_like(mean, x.size / max(mean.size, 1))) if returned else mean
    x, weights = promote_inexact(
        x if is_inexact(x.dtype) else p.cast(x, FLOAT64), as_array(weights)
    )
    weighted = fnp.sum(x * spread_weights(weights, x, axis), axis, keepdims=keepdims)
    total = fnp.sum(weights, axis, keepdims=keepdims) if weights.shape == x.shape else weights.sum()
    total = p.checked(total, total != 0, ZeroDivisionError, "the weights sum to zero")
    mean = weighted / total
    return (mean, fnp.broadcast_to(total, mean.shape)) if returned else mean


def _variables(data: ArrayLike, rowvar: bool) -> Array:
    """The data with a row for each variable."""
    x = as_array(data)
    require(x.ndim <= 2, f"covariances take at most two axes, not shape {x.shape}")
    return x.T if x.ndim == 2 and not rowvar else fnp.atleast_2d(x)


def _joined(m: ArrayLike, y: ArrayLike | None, rowvar: bool, dtype: DTypeLike | None) -> Array:
    x = fnp.concatenate([_variables(data, rowvar) for data in (m, y) if data is not None])
    x = fnp.asarray(x, fnp.result_type(x.dtype, FLOAT64) if dtype is None else dtype)
    require(is_inexact(x.dtype), f"dtype must be floating or complex, not {x.dtype}", TypeError)
    return x


def _observation_weights(name: str, given: ArrayLike | None, x: Array) -> Array:
    dtype, shape = real_dtype(x.dtype), x.shape[1:]
    if given is None:
        return fnp.ones(shape, dtype)
    weights = cast_whole(as_array(given), dtype)
    require(weights.shape == shape, f"{name} has shape {weights.shape}, not {shape}")
    if name == "fweights":
        weights = p.checked(weights, weights == p.rint(weights), TypeError, f"{name} must be whole")
    return p.checked(weights, ~(weights < 0), ValueError, f"{name} cannot be negative")


@planned(2)
def cov(
    m: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, bias: bool = False,
    ddof: int | None = None, fweights: ArrayLike | None = None, aweights: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """The covariance matrix of the rows, or of the columns unless `rowvar`.

    `fweights` counts repeats of each observation, and `aweights` says how much each is trusted.
    """
    x = _joined(m, y, rowvar, dtype)
    ddof = int(not bias) if ddof is None else ddof
    if fweights is None and aweights is None:
        centred = x - fnp.mean(x, 1, keepdims=True)
        freedom = fnp.maximum(p.like(x.shape[1], x.real) - ddof, 0)
        return fnp.squeeze(p.times_adjoint(centred) / freedom)
    trust = _observation_weights("aweights", aweights, x)
    weights = _observation_weights("fweights", fweights, x) * trust
    total = fnp.sum(weights)
    centred = x - fnp.sum(x * weights, 1, keepdims=True) / total
    freedom = fnp.maximum(total - ddof * fnp.sum(weights * trust) / total, 0)
    return fnp.squeeze(p.times_adjoint(centred, weights) / freedom)


def _covariance_in_range(x: Array) -> Array:
    """The covariance of the rows, which are first scaled if their variances are extreme."""

    def rescaled() -> Array:
        peak = fnp.max(abs(p.stop_gradient(x)), 1, keepdims=True, initial=0)
        return cov(x / (peak + (peak == 0)), dtype=x.dtype)

    plain = cov(x, dtype=x.dtype)
    variances, limit = abs(fnp.diagonal(fnp.atleast_2d(plain))), float(fnp.finfo(x.dtype).max)
    is_sound = (variances > limit**-0.5) & (variances < limit**0.5)
    result: Array = cond(is_sound.all(), lambda: plain, rescaled)
    return result


@planned(2)
def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, dtype: DTypeLike | None = None
) -> Array:
    """Pearson's correlation between each pair of rows, or of columns unless `rowvar`."""
    covariance = _covariance_in_range(_joined(x, y, rowvar, dtype))
    if not covariance.ndim:
        return covariance / covariance
    spread = fnp.sqrt(fnp.real(fnp.diagonal(covariance)))
    ratio = covariance / spread[:, None] / spread
    if ratio.dtype.kind == "c":
        return p.make_complex(fnp.clip(ratio.real, -1, 1), fnp.clip(ratio.imag, -1, 1))
    return fnp.clip(ratio, -1, 1)
