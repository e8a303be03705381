"""Differences, slopes and integrals of sampled values."""

import math
from typing import Any

import numpy as np

import funcarr.numpy as fnp
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.types import is_inexact, spliced
from funcarr.eager.plans import planned
from funcarr.lax.casting import cast_whole
from funcarr.lax.promotion import as_operand, promote_inexact
from funcarr.numpy.analysis.common import cut, natural, require
from funcarr.numpy.arguments import Axis, as_axes, as_axis, check_option
from funcarr.numpy.shapes import ravel

__all__ = ["diff", "ediff1d", "gradient", "trapezoid", "unwrap"]


@planned(1)
def diff(
    a: ArrayLike,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    """Each element minus the one before, `n` times over. For booleans, whether they differ.

    >>> import funcarr.numpy as np
    >>> np.diff(np.array([1, 4, 9]))
    Array([3, 5], dtype=int64)
    """
    x = as_array(a)
    if not natural("n", n):
        return x
    require(x.ndim > 0, "diff needs an array with at least one axis")
    axis = as_axis(axis, x.ndim)
    edge = spliced(x.shape, axis, 1)
    pieces = [as_array(piece) for piece in (prepend, x, append) if piece is not None]
    x = fnp.concatenate([v if v.ndim else fnp.broadcast_to(v, edge) for v in pieces], axis)
    for _ in range(min(n, x.shape[axis])):
        later, earlier = cut(x, axis, 1, None), cut(x, axis, None, -1)
        x = later != earlier if x.dtype.kind == "b" else later - earlier
    return x


@planned(1, np.ediff1d)
def ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> Array:
    """The differences of the flattened array, between `to_begin` and `to_end`."""
    x = ravel(ary)
    pieces = [ravel(piece) for piece in (to_begin, x[1:] - x[:-1], to_end) if piece is not None]
    for piece in pieces:
        fits = fnp.can_cast(piece.dtype, x.dtype, "same_kind")
        require(fits, f"ediff1d cannot join {piece.dtype} to {x.dtype}", TypeError)
    return fnp.concatenate([fnp.astype(piece, x.dtype) for piece in pieces])


def _slopes(f: Array, axis: int, spacing: ArrayLike, second_order_ends: bool) -> Array:
    """Along an axis, from the parabola through each three neighbours."""
    size, (step,) = f.shape[axis], promote_inexact(as_array(spacing))
    require(
        size > 1 + second_order_ends, f"an axis of size {size} is too short for this edge_order"
    )
    require(step.shape in ((), (size,)), f"coordinates have shape {step.shape}, not {(size,)}")

    def part(x: Array, start: int | None, stop: int | None) -> Array:
        return cut(x, axis, start, stop)

    if step.ndim:
        step = cast_whole(diff(step), f.dtype).reshape(spliced((1,) * f.ndim, axis, size - 1))
        chords, behind, ahead = diff(f, axis=axis) / step, part(step, 0, -1), part(step, 1, None)
        span, first, last = behind + ahead, part(chords, 0, 1), part(chords, -1, None)
        inner = part(chords, 0, -1) * (ahead / span) + part(chords, 1, None) * (behind / span)
    else:
        step = cast_whole(step, f.dtype)
        first, last = (diff(end, axis=axis) / step for end in (part(f, 0, 2), part(f, -2, None)))
        inner = (part(f, 2, None) - part(f, 0, -2)) / (2 * step)
    if second_order_ends:  # a chord's slope is the mean of the parabola's at its two ends
        first, last = 2 * first - part(inner, 0, 1), 2 * last - part(inner, -1, None)
    return fnp.concatenate([first, inner, last], axis)


@planned(1)
def gradient(
    f: ArrayLike, *varargs: ArrayLike, axis: Axis = None, edge_order: int | None = None
) -> Any:
    """Slopes by central differences: an array for one axis, and a list of them for several.

    `varargs` is one step for all axes, or a step or the coordinates for each.
    """
    check_option("edge_order", edge_order, (None, 1, 2))
    (x,) = promote_inexact(f)
    axes, spacings = as_axes(axis, x.ndim), varargs or (1.0,)
    if len(spacings) == 1 and not as_array(spacings[0]).ndim:
        spacings *= len(axes)
    message = f"gradient got {len(spacings)} spacings for {len(axes)} axes"
    require(len(spacings) == len(axes), message, TypeError)
    slopes = [_slopes(x, k, h, edge_order == 2) for k, h in zip(axes, spacings)]
    return slopes[0] if len(slopes) == 1 else slopes


@planned(2)
def trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1
) -> Array:
    """The integral along an axis by the trapezoidal rule, at the places `x` or in steps of `dx`."""
    values, widths = as_array(y), as_operand(dx)
    along = as_axis(axis, values.ndim)
    if x is not None:
        places = as_array(x)
        if places.ndim == 1:
            widths = diff(places).reshape(-1, *[1] * (values.ndim - along - 1))
        else:
            widths = diff(places, axis=axis)
    # Integers become floats first, as the sum of two could overflow.
    values = fnp.astype(values, fnp.result_type(values, widths, 1.0))
    heights = cut(values, along, 1, None) + cut(values, along, None, -1)
    return fnp.sum(widths * heights / 2, axis)


@planned(1)
def unwrap(
    p: ArrayLike, discont: ArrayLike | None = None, axis: int = -1, period: ArrayLike = 2 * math.pi
) -> Array:
    """Add whole periods so that no jump exceeds `discont`, which is at least half a period."""
    x, period = as_array(p), as_operand(period)
    x = fnp.astype(x, fnp.result_type(x, period))
    require(x.dtype.kind != "c", "unwrap does not take complex numbers", TypeError)
    jumps = diff(x, axis=axis)
    half = period / 2 if is_inexact(x.dtype) else period // 2  # type: ignore[operator]
    wrapped = (jumps + half) % period - half
    wrapped = fnp.where((2 * wrapped == -period) & (jumps > 0), half, wrapped)
    small = fnp.abs(jumps) < (period / 2 if discont is None else discont)
    shifts = fnp.cumsum(fnp.where(small, 0, wrapped - jumps), axis, x.dtype)
    return fnp.concatenate([cut(x, axis, 0, 1), cut(x, axis, 1, None) + shifts], axis)
