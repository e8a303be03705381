"""Repeating an array or its elements, and rolling them around."""

import math
import operator
from collections.abc import Sequence
from typing import SupportsIndex

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.tracer import Tracer
from funcarr.core.types import INT64, ArrayType, is_inexact, spliced
from funcarr.eager.direct import at_once
from funcarr.eager.plans import planned
from funcarr.lax.slicing import dynamic_slice_in_dim
from funcarr.numpy import shapes
from funcarr.numpy.arguments import Integers, along, as_axis, as_integers, as_shape, is_several
from funcarr.numpy.conversion import array, asarray
from funcarr.numpy.shapes import ravel, with_axis

__all__ = ["repeat", "resize", "roll", "tile"]


@planned(1)
def tile(A: ArrayLike, reps: Integers) -> Array:
    """The whole array repeated a number of times along each axis.

    >>> import funcarr.numpy as np
    >>> np.tile(np.array([1, 2]), 2)
    Array([1, 2, 1, 2], dtype=int64)
    """
    counts = as_shape(reps)
    x = array(A, ndmin=len(counts))
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, x.shape))
    shape: list[int] = []
    axes = []
    for count, extent in pairs:
        shape += [extent] if count == 1 else [count, extent]
        axes.append(len(shape) - 1)
    return p.reshape_to(p.broadcast_along(x, tuple(shape), axes), tuple(map(math.prod, pairs)))


@planned(1)
def resize(a: ArrayLike, new_shape: Integers) -> Array:
    """An array of a new shape, filled with the elements of `a` over and over."""
    x, shape = ravel(a), as_shape(new_shape)
    if not x.size:
        return p.zeros(x.type.with_shape(shape))
    return p.reshape_to(tile(x, -(-math.prod(shape) // x.size))[: math.prod(shape)], shape)


def repeat(
    a: ArrayLike,
    repeats: ArrayLike,
    axis: int | None = None,
    *,
    total_repeat_length: int | None = None,
) -> Array:
    """Each element repeated along an axis, all equally often or each by its own count.

    Traced counts need `total_repeat_length` under `jit`. The result is cut to that length, or
    filled up with the last element.
    """
    x, axis = with_axis(a, axis)
    counts, length = asarray(repeats), x.shape[axis]
    if (is_inexact(counts.dtype) and counts.size) or counts.shape not in ((), (1,), (length,)):
        raise error(ValueError, f"`repeat` needs 1 or {length} whole counts, not {counts.type}")
    if total_repeat_length is not None:
        sources = _repeated_positions(counts, length, operator.index(total_repeat_length))
        return x[along(axis, sources)]
    known = counts.concrete("`repeat` without `total_repeat_length`").astype(INT64, copy=False)
    total = known.item() * length if known.size == 1 else known.sum(dtype=float)
    if abs(total) >= 2**62:  # NumPy's own count would overflow, and it would write out of bounds
        raise error(ValueError, f"`repeat` cannot make an axis of {total:.3g} elements")
    if (found := at_once(np.repeat, x, known, axis)) is not None:
        return found
    if known.size != 1:
        return x[along(axis, np.repeat(np.arange(length), known))]
    (count,) = as_shape(known.item())
    shape = spliced(x.shape, axis, length, count)
    spread = p.broadcast_along(x, shape, p.other_axes(len(shape), [axis + 1]))
    return p.reshape_to(spread, spliced(x.shape, axis, length * count))


def _repeated_positions(counts: Array, length: int, total: int) -> Array:
    counts = p.broadcast_to(p.cast(counts, INT64), (length,))
    counts = p.checked(counts, counts >= 0, ValueError, "cannot repeat {} times", counts)
    starts = p.cumsum(counts, axis=0, reverse=False) - counts
    marks = p.zeros(ArrayType((total,), INT64)).at[starts].add(1, mode="drop")
    return p.cumsum(marks, axis=0, reverse=False) - 1


@planned(1, np.roll)
def roll(a: ArrayLike, shift: Integers, axis: int | Sequence[int] | None = None) -> Array:
    """The elements moved along some axes, with those that fall off one end entering the other.

    Args:
        a: The array.
        shift: How many places towards the end, or a tuple with an entry for each of `axis`.
        axis: An axis or a tuple of them. By default the elements move in flattened order.

    >>> import funcarr.numpy as np
    >>> np.roll(np.array([1, 2, 3]), 1)
    Array([3, 1, 2], dtype=int64)
    """
    x = asarray(a)
    if axis is None:
        return p.reshape_to(roll(ravel(x), shift, 0), x.shape)
    shifts = list(shift) if isinstance(shift, Sequence) or is_several(shift) else [shift]
    axes = [as_axis(k, x.ndim) for k in as_integers(axis)]
    (count,) = shapes.broadcast_shapes(len(shifts), len(axes))
    for k in range(count if x.size else 0):
        x = _rolled(x, shifts[k % len(shifts)], axes[k % len(axes)])
    return x


def _rolled(x: Array, shift: SupportsIndex, axis: int) -> Array:
    length = x.shape[axis]
    if isinstance(shift, Tracer):
        if shift.ndim or is_inexact(shift.dtype):
            raise error(TypeError, f"a shift must be an integer, not {shift.type}")
        start = -(p.cast(shift, INT64) % max(length, 1)) + length
        return dynamic_slice_in_dim(p.concatenate([x, x], axis), start, length, axis)
    cut = -operator.index(shift) % length
    parts = [range(cut, length), range(cut)]
    return p.concatenate([p.take_range(x, axis, part) for part in parts if part], axis)
