"""Joining, splitting and repeating arrays."""

import math
import operator
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.plans import planned
from funcarr.core.tracer import Tracer
from funcarr.core.types import INT64, ArrayType, Shape, is_inexact
from funcarr.lax.promotion import promote
from funcarr.numpy import shapes
from funcarr.numpy.arguments import along, as_axis, as_integers, as_shape, no_out, resized
from funcarr.numpy.conversion import array, asarray
from funcarr.numpy.eager import at_once, planned_where
from funcarr.numpy.shapes import atleast_1d, atleast_2d, atleast_3d, ravel, with_axis

__all__ = [
    "append", "array_split", "block", "column_stack", "concat", "concatenate", "dsplit", "dstack",
    "hsplit", "hstack", "repeat", "resize", "roll", "split", "stack", "tile", "unstack", "vsplit",
    "vstack",
]  # fmt: skip


def _of_one_dtype(arrays: Any, dtype: Any) -> list[Array]:
    if not len(arrays):
        raise error(ValueError, "need at least one array to join")
    if dtype is not None:
        return [asarray(x, dtype) for x in arrays]
    pieces = list(arrays)
    if not all(isinstance(x, Array) and x.type.dtype is pieces[0].type.dtype for x in pieces):
        pieces = promote(*pieces)
    return list(map(asarray, pieces))


def _require_joinable(found: list[Shape], axis: int) -> None:
    if len({(len(shape), resized(shape, axis)) for shape in found}) > 1:
        listed = ", ".join(map(str, dict.fromkeys(found)))
        raise error(ValueError, f"cannot concatenate the shapes {listed} along axis {axis}")


def _is_plain_join(*args: Any, axis: Any = 0, **options: Any) -> bool:
    return 0 < len(args) < 3 and not options and isinstance(args[0], list | tuple)


@planned_where(1, np.concatenate, _is_plain_join)
def concatenate(arrays: Any, axis: int | None = 0, dtype: Any = None) -> Array:
    """Arrays joined along an axis that they have. With `axis=None` they are flattened first."""
    if isinstance(arrays, Array | np.ndarray) and arrays.ndim > 1 and axis is not None:
        axis = as_axis(axis, arrays.ndim - 1)
        x = p.move_axis(asarray(arrays, dtype), 0, axis)
        return x.reshape(*x.shape[:axis], math.prod(x.shape[axis : axis + 2]), *x.shape[axis + 2 :])
    pieces = _of_one_dtype(arrays, dtype)
    if axis is None:
        pieces, axis = list(map(ravel, pieces)), 0
    if not pieces[0].ndim:
        raise error(ValueError, "zero-dimensional arrays cannot be concatenated; use `stack`")
    axis = as_axis(axis, pieces[0].ndim)
    _require_joinable([x.shape for x in pieces], axis)
    return p.concatenate([x for x in pieces if x.shape[axis]] or pieces[:1], axis)


concat = concatenate


@planned(1)
def stack(arrays: Any, axis: int = 0, out: None = None, dtype: Any = None) -> Array:
    """Arrays of one shape, joined along a new axis."""
    no_out(out)
    if isinstance(arrays, Array | np.ndarray):
        return shapes.moveaxis(asarray(arrays, dtype), 0, axis)
    pieces = _of_one_dtype(arrays, dtype)
    if len(found := dict.fromkeys(x.shape for x in pieces)) > 1:
        raise error(ValueError, f"all arrays to stack must have the same shape, not {list(found)}")
    shape, axis = pieces[0].shape, as_axis(axis, pieces[0].ndim + 1)
    shape = (*shape[:axis], 1, *shape[axis:])
    return p.concatenate([p.reshape(x, shape=shape) for x in pieces], axis)


@planned(1)
def vstack(tup: Any, dtype: Any = None) -> Array:
    """Arrays joined along the first axis, with vectors as rows."""
    return concatenate(list(map(atleast_2d, _of_one_dtype(tup, dtype))), 0)


@planned(1)
def hstack(tup: Any, dtype: Any = None) -> Array:
    """Arrays joined along the second axis, or vectors end to end."""
    pieces = list(map(atleast_1d, _of_one_dtype(tup, dtype)))
    return concatenate(pieces, 1 if pieces[0].ndim > 1 else 0)


@planned(1)
def dstack(tup: Any, dtype: Any = None) -> Array:
    """Arrays joined along the third axis."""
    return concatenate(list(map(atleast_3d, _of_one_dtype(tup, dtype))), 2)


@planned(1)
def column_stack(tup: Any) -> Array:
    """Arrays joined along the second axis, with vectors as columns."""
    pieces = _of_one_dtype(tup, None)
    return concatenate([x.reshape(x.size, 1) if x.ndim < 2 else x for x in pieces], 1)


@planned(2)
def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    """`values` joined to the end of `arr`."""
    return concatenate([arr, values], axis)


def block(arrays: Any) -> Array:
    """An array from nested lists of blocks. The innermost lists join along the last axis."""
    depth, blocks = _blocks_in(arrays)
    ndim = max(depth, *(x.ndim for x in blocks))
    pieces = [array(x, ndmin=ndim) for x in promote(*blocks)]
    shape, corners = _arranged(arrays, iter(pieces), ndim - depth)
    windows = tuple(
        tuple(range(k, k + n) for k, n in zip(corner, x.shape))
        for corner, x in zip(corners, pieces)
    )
    return p.assemble(*pieces, shape=shape, windows=windows, add=False) if depth else pieces[0]


def _blocks_in(nested: Any) -> tuple[int, list[Array]]:
    """How deep the lists go, and their blocks in order."""
    if isinstance(nested, tuple):
        raise error(TypeError, "`block` takes nested lists, not tuples")
    if not isinstance(nested, list):
        return 0, [asarray(nested)]
    parts = list(map(_blocks_in, nested))
    if len({depth for depth, _ in parts}) != 1:
        raise error(ValueError, "`block` needs lists that are not empty and are equally deep")
    return parts[0][0] + 1, [x for _, blocks in parts for x in blocks]


def _arranged(nested: Any, blocks: Iterator[Array], axis: int) -> tuple[Shape, list[Shape]]:
    """The shape of lists that join along this axis and those after, and where each block starts."""
    if not isinstance(nested, list):
        shape = next(blocks).shape
        return shape, [(0,) * len(shape)]
    parts = [_arranged(part, blocks, axis + 1) for part in nested]
    _require_joinable([shape for shape, _ in parts], axis)
    length, corners = 0, []
    for shape, starts in parts:
        corners += [resized(start, axis, length) for start in starts]
        length += shape[axis]
    return resized(shape, axis, length), corners


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The slices along an axis, each without that axis."""
    x = asarray(x)
    axis = as_axis(axis, x.ndim)
    return tuple(x[along(axis, k)] for k in range(x.shape[axis]))


@planned(1)
def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Like `split`, but sections may differ in length by one."""
    x = asarray(ary)
    axis = as_axis(axis, x.ndim)
    length, cuts = x.shape[axis], as_integers(indices_or_sections)
    if not shapes.ndim(indices_or_sections):
        if cuts[0] <= 0:
            raise error(ValueError, f"the number of sections must be positive, not {cuts[0]}")
        each, longer = divmod(length, cuts[0])
        cuts = tuple(k * each + min(k, longer) for k in range(1, cuts[0]))
    return [p.take_range(x, axis, range(length)[a:b]) for a, b in pairwise([0, *cuts, length])]


@planned(1)
def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """The array cut along an axis, at some positions or into a number of equal sections."""
    x = asarray(ary)
    pieces = array_split(x, indices_or_sections, axis)
    if not shapes.ndim(indices_or_sections) and x.shape[axis] % len(pieces):
        problem = f"{x.shape[axis]} into {len(pieces)}"
        raise error(ValueError, f"array split does not result in an equal division: {problem}")
    return pieces


def vsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    """`split` along the first axis."""
    return split(ary, indices_or_sections, 0)


def hsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    """`split` along the second axis, or along a vector."""
    return split(ary, indices_or_sections, 0 if shapes.ndim(ary) == 1 else 1)


def dsplit(ary: ArrayLike, indices_or_sections: Any) -> list[Array]:
    """`split` along the third axis."""
    return split(ary, indices_or_sections, 2)


@planned(1)
def tile(A: ArrayLike, reps: Any) -> Array:
    """The whole array repeated a number of times along each axis."""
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
def resize(a: ArrayLike, new_shape: Any) -> Array:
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
    if (found := at_once(np.repeat, x, known, axis)) is not None:
        return found
    if known.size != 1:
        return x[along(axis, np.repeat(np.arange(length), known))]
    (count,) = as_shape(known.item())
    shape = resized(x.shape, axis, length, count)
    spread = p.broadcast_along(x, shape, p.other_axes(len(shape), [axis + 1]))
    return p.reshape_to(spread, resized(x.shape, axis, length * count))


def _repeated_positions(counts: Array, length: int, total: int) -> Array:
    counts = p.broadcast_to(p.cast(counts, INT64), (length,))
    counts = p.checked(counts, counts >= 0, ValueError, "cannot repeat {} times", counts)
    starts = p.cumsum(counts, axis=0, reverse=False) - counts
    marks = p.zeros(ArrayType((total,), INT64)).at[starts].add(1, mode="drop")
    return p.cumsum(marks, axis=0, reverse=False) - 1


@planned(1, np.roll)
def roll(a: ArrayLike, shift: ArrayLike, axis: int | Sequence[int] | None = None) -> Array:
    """The elements moved along some axes, with those that fall off one end entering the other."""
    x = asarray(a)
    if axis is None:
        return p.reshape_to(roll(ravel(x), shift, 0), x.shape)
    shifts = list(shift) if shapes.ndim(shift) else [shift]
    axes = [as_axis(k, x.ndim) for k in as_integers(axis)]
    (count,) = shapes.broadcast_shapes(len(shifts), len(axes))
    for k in range(count if x.size else 0):
        x = _rolled(x, shifts[k % len(shifts)], axes[k % len(axes)])
    return x


def _rolled(x: Array, shift: Any, axis: int) -> Array:
    length = x.shape[axis]
    if isinstance(shift, Tracer):
        if shift.ndim or is_inexact(shift.dtype):
            raise error(TypeError, f"a shift must be an integer, not {shift.type}")
        positions = p.iota(size=length) - p.cast(shift, INT64) % length
        return x[along(axis, positions)]
    cut = -operator.index(shift) % length
    parts = [range(cut, length), range(cut)]
    return p.concatenate([p.take_range(x, axis, part) for part in parts if part], axis)
