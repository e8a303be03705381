"""Interpolation on a rectangular grid."""

import dataclasses
import functools
import math
import operator
from collections.abc import Sequence

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr import pytree, tree
from funcarr.core.array import Array, ArrayLike
from funcarr.eager.plans import planned
from funcarr.eager.precision import following_precision
from funcarr.lax.casting import cast_whole
from funcarr.lax.promotion import as_operand, promote_inexact
from funcarr.numpy.analysis.common import require, vector
from funcarr.numpy.arguments import check_option
from funcarr.scipy.corners import Interval, blend, elements

__all__ = ["RegularGridInterpolator"]

_METHODS = ("linear", "nearest")


@following_precision
def _monotonic(points: ArrayLike) -> Array:
    lines = vector("each array of `points`", points)
    rises, falls = (lines[1:] > lines[:-1]).all(), (lines[1:] < lines[:-1]).all()
    return p.checked(lines, rises | falls, ValueError, "`points` must rise or fall strictly")


def _located(lines: Array, x: Array) -> tuple[Interval[Array], Array]:
    """The nearest interval of each point, and whether the point lies beyond the grid."""
    lines, x = promote_inexact(lines, x)
    sign = fnp.where(lines[0] > lines[-1], p.like(-1, x), p.like(1, x))
    lines, x = sign * lines, sign * x
    low = fnp.searchsorted(lines[1:-1], x)
    high = fnp.minimum(low + 1, len(lines) - 1)
    start, stop = elements(lines, [low]), elements(lines, [high])
    share = (x - start) / (stop - start) if len(lines) > 1 else 0 * x
    # The first end is always the lesser, as it is the one that a tie for the nearest goes to.
    ends = fnp.where(sign < 0, high, low), fnp.where(sign < 0, low, high)
    is_beyond = (x < lines[0]) | (x > lines[-1])
    return Interval(*ends, fnp.where(sign < 0, 1 - share, share)), is_beyond


@planned(4)
def _interpolated(
    grid: Sequence[Array], values: Array, points: Array, fill: Sequence[Array], method: str,
    bounds_error: bool,
) -> Array:  # fmt: skip
    intervals, beyond = zip(*(_located(lines, points[..., k]) for k, lines in enumerate(grid)))
    if method == "linear":
        result = blend(functools.partial(elements, values), intervals)
    else:
        result = elements(values, [fnp.where(s <= 0.5, low, high) for low, high, s in intervals])
    for_all = (..., *[None] * (values.ndim - len(grid)))
    is_beyond, is_unknown = functools.reduce(operator.or_, beyond), fnp.isnan(points).any(-1)
    if bounds_error:
        message = "a point lies outside the grid, and `bounds_error` is set"
        return p.checked(result, ~(is_beyond | is_unknown), ValueError, message)
    if fill:
        result = fnp.where(is_beyond[for_all], fill[0], result)
    return fnp.where(is_unknown[for_all], math.nan, result)


@pytree.register_fields
@dataclasses.dataclass(init=False, eq=False)
class RegularGridInterpolator:
    """A function that is known on a grid, whose lines need not be evenly spaced. It is a pytree.

    Args:
        points: For each axis, the positions of the grid's lines, which rise or fall.
        values: The values on the grid. Any further axes are those of each value.
        method: "linear" or "nearest".
        bounds_error: Whether a point outside the grid raises `ValueError`.
        fill_value: The value outside the grid, or None to extrapolate.

    >>> RegularGridInterpolator(([0, 1], [0, 2]), [[0, 2], [10, 12]])([[0.5, 1.0]])
    Array([6.], dtype=float64)
    """

    grid: tuple[Array, ...]
    values: Array
    fill_value: Array | None
    method: str = tree.static()
    bounds_error: bool = tree.static()

    def __init__(
        self, points: Sequence[ArrayLike], values: ArrayLike, method: str = "linear",
        bounds_error: bool = False, fill_value: ArrayLike | None = math.nan,
    ) -> None:  # fmt: skip
        check_option("method", method, _METHODS)
        self.method, self.bounds_error = method, bool(bounds_error)
        self.grid = tuple(map(_monotonic, points))
        (self.values,) = following_precision(promote_inexact)(values)
        shape, dtype = tuple(map(len, self.grid)), self.values.dtype
        fits = min(shape, default=0) > 0 and self.values.shape[: len(shape)] == shape
        require(fits, f"a grid of shape {shape} cannot have the values {self.values.type}")
        self.fill_value = None if fill_value is None else cast_whole(as_operand(fill_value), dtype)

    def __call__(self, xi: ArrayLike, method: str | None = None) -> Array:
        """The values at points along the last axis, or given as a tuple of their coordinates."""
        method, count = method or self.method, len(self.grid)
        check_option("method", method, _METHODS)
        if isinstance(xi, tuple) and len(xi) > 1:
            points = fnp.stack(fnp.broadcast_arrays(*xi), -1)
        else:
            points = fnp.asarray(xi[0] if isinstance(xi, tuple) else xi)
            points = points.reshape(-1, count) if points.ndim == 1 else points
            points = points if points.ndim else points[None]
        require(points.shape[-1] == count, f"{points.type} holds no points of {count} dimensions")
        fill = [] if self.fill_value is None else [self.fill_value]
        return _interpolated(self.grid, self.values, points, fill, method, self.bounds_error)
