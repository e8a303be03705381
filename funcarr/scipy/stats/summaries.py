"""Ranks and summaries of samples.

`nan_policy` says what NaN does: it may "propagate", or the function may "omit" it or "raise".
"""

import math
from typing import NamedTuple

import funcarr.numpy as fnp
from funcarr import lax
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.eager.plans import planned
from funcarr.lax.promotion import promote_inexact
from funcarr.numpy.analysis.common import to_rows
from funcarr.numpy.arguments import Axis, as_axes, check_option

__all__ = ["mode", "rankdata", "sem"]


class ModeResult(NamedTuple):
    mode: Array
    count: Array  # type: ignore[assignment]


def _sample(a: ArrayLike, nan_policy: str) -> Array:
    check_option("nan_policy", nan_policy, ("propagate", "omit", "raise"))
    x = fnp.atleast_1d(as_array(a))
    return p.checked(x, x == x, ValueError, "the input holds NaN") if nan_policy == "raise" else x


def _starts_run(ordered: Array) -> Array:
    """Whether each element of a sorted row differs from the one before. NaN equals NaN."""
    before, after = ordered[..., :-1], ordered[..., 1:]
    differs = (before != after) & ~(fnp.isnan(before) & fnp.isnan(after))
    return fnp.concatenate([fnp.ones_like(ordered[..., :1], bool), differs], -1)


def _equals_before(ordered: Array) -> Array:
    """How many of the earlier elements of a sorted row equal each one."""
    positions = fnp.arange(ordered.shape[-1])
    return positions - lax.cummax(fnp.where(_starts_run(ordered), positions, 0), ordered.ndim - 1)


@planned(1)
def mode(
    a: ArrayLike, axis: Axis = 0, nan_policy: str = "propagate", keepdims: bool = False
) -> ModeResult:
    """The commonest value, or the least of several, and its count. Of no values it is NaN.

    >>> mode([3, 1, 3, 2])
    ModeResult(mode=Array(3, dtype=int64), count=Array(2, dtype=int64))
    """
    x = _sample(a, nan_policy)
    axes = as_axes(axis, x.ndim)
    ordered = fnp.sort(to_rows(x, axes))
    if not ordered.shape[-1]:
        value = fnp.full(ordered.shape[:-1], math.nan, promote_inexact(x)[0].dtype)
        count = fnp.zeros(value.shape, int)
    else:
        counts = _equals_before(ordered) + 1
        counts = fnp.where(fnp.isnan(ordered), 0, counts) if nan_policy == "omit" else counts
        value = fnp.take_along_axis(ordered, counts.argmax(-1, keepdims=True), -1)[..., 0]
        count = counts.max(-1)
    return ModeResult(*(fnp.expand_dims(y, axes) if keepdims else y for y in (value, count)))


def _sorted_ranks(ordered: Array, method: str) -> Array:
    ordinal = fnp.broadcast_to(fnp.arange(1, ordered.shape[-1] + 1), ordered.shape)
    if method in ("dense", "ordinal"):
        return _starts_run(ordered).cumsum(-1) if method == "dense" else ordinal
    low = ordinal - _equals_before(ordered)
    high = ordinal + _equals_before(ordered[..., ::-1])[..., ::-1]
    return low if method == "min" else high if method == "max" else (low + high) / 2


@planned(1)
def rankdata(
    a: ArrayLike, method: str = "average", *, axis: int | None = None, nan_policy: str = "propagate"
) -> Array:
    """The ranks, from 1 and as floats, along an axis or in the flattened array.

    Ties get the "average", "min" or "max" of their places, one place between them ("dense"), or
    each its own ("ordinal").

    >>> rankdata([5, 2, 5])
    Array([2.5, 1. , 2.5], dtype=float64)
    """
    check_option("method", method, ("average", "min", "max", "dense", "ordinal"))
    x = _sample(a, nan_policy)
    rows = to_rows(x, as_axes(axis, x.ndim))
    order, missing = fnp.argsort(rows), fnp.isnan(rows)
    ranks = _sorted_ranks(fnp.take_along_axis(rows, order, -1), method).astype(float)
    ranks = fnp.put_along_axis(ranks, order, ranks, -1, inplace=False)
    missing = missing if nan_policy == "omit" else missing.any(-1, keepdims=True)
    return fnp.moveaxis(fnp.where(missing, math.nan, ranks), -1, axis or 0)


@planned(1)
def sem(
    a: ArrayLike, axis: Axis = 0, ddof: int = 1, nan_policy: str = "propagate", *,
    keepdims: bool = False,
) -> Array:  # fmt: skip
    """The standard error of the mean."""
    (x,) = promote_inexact(_sample(a, nan_policy))
    if nan_policy != "omit":
        size = math.prod(x.shape[k] for k in as_axes(axis, x.ndim))
        return fnp.std(x, axis, ddof=ddof, keepdims=keepdims) / math.sqrt(size)
    spread = fnp.nanstd(x, axis, ddof=ddof, keepdims=keepdims)
    return spread / fnp.sqrt((x == x).sum(axis, keepdims=keepdims)).astype(spread.dtype)
