"""Resampling along an axis, as a weighted sum of the neighbours of each new sample.

The weights are computed by NumPy where positions are known beforehand, and else by funcarr.
"""

from typing import TypeVar

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import INT64, NDArray, real_dtype

Values = TypeVar("Values", Array, NDArray)


def triangle(distance: Values) -> Values:
    result: Values = distance.__array_namespace__().maximum(1 - distance, 0)
    return result


def cubic(distance: Values, slope: float) -> Values:
    """Keys's filter, with this slope at the distance 1."""
    d, where = distance, distance.__array_namespace__().where
    near, far = ((slope + 2) * d - (slope + 3)) * d * d + 1, slope * (((d - 5) * d + 8) * d - 4)
    result: Values = where(d <= 1, near, where(d < 2, far, 0))
    return result


def lanczos(distance: Values, radius: int) -> Values:
    xp = distance.__array_namespace__()
    result: Values = xp.where(distance < radius, xp.sinc(distance) * xp.sinc(distance / radius), 0)
    return result


def neighbours(centres: Values, reach: int) -> Values:
    """For each centre, a row with the `reach` whole positions on each side of it."""
    xp = centres.__array_namespace__()
    taps: Values = xp.floor(centres)[:, None] + xp.arange(1 - reach, reach + 1, dtype=centres.dtype)
    return taps


def filtered(x: Array, axis: int, taps: Values, weights: Values) -> Array:
    """For each row of taps, the weighted sum of those elements. The ends of `x` go on outwards."""
    positions = fnp.asarray(taps.clip(0, x.shape[axis] - 1), INT64)
    shares = fnp.asarray(weights, real_dtype(x.dtype))
    taken = fnp.take(x, positions, axis, mode="clip")
    return (taken * p.reshape_to(shares, taps.shape + (1,) * (x.ndim - 1 - axis))).sum(axis + 1)
