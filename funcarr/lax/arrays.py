"""Making arrays and rearranging them, with `lax`'s explicit dimension arguments."""

import itertools
import math
import operator
from collections.abc import Iterator, Sequence, Sized
from functools import reduce
from typing import TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.tracer import Tracer
from funcarr.core.types import BOOL, ArrayType, DTypeLike, Shape, canonical_dtype
from funcarr.eager.plans import planned
from funcarr.lax.casting import cast_whole
from funcarr.lax.promotion import as_operand, common_shape, promote
from funcarr.transforms.shapes import ShapeDtypeStruct, stood_in

__all__ = [
    "broadcast", "broadcast_in_dim", "broadcast_shapes", "broadcast_to_rank", "broadcasted_iota",
    "collapse", "concatenate", "expand_dims", "full", "full_like", "iota", "pad", "reshape", "rev",
    "split", "squeeze", "stack", "transpose", "unstack",
]  # fmt: skip

Entries = TypeVar("Entries", bound=Sized)


def integers(values: Sequence[int]) -> tuple[int, ...]:
    """Static integers, as Python's own."""
    return tuple(map(operator.index, values))


def as_shape(shape: int | Sequence[int]) -> Shape:
    """A shape from a sequence of lengths, or from one length."""
    found = integers(shape if isinstance(shape, tuple | list) or np.ndim(shape) else [shape])  # type: ignore[arg-type, list-item]
    if min(found, default=0) < 0:
        raise error(ValueError, f"negative dimensions are not allowed, but got the shape {found}")
    return found


def one_each(name: str, values: Entries, count: int) -> Entries:
    """`values`, which must have one entry for each of `count` axes."""
    if len(values) != count:
        raise error(ValueError, f"{name} needs an entry for each of {count} axes, but is {values}")
    return values


def stretched(x: Array, shape: Shape) -> Array:
    """NumPy's `broadcast_to`."""
    if common_shape(x.shape, shape) != shape:
        raise error(ValueError, f"cannot broadcast an array of shape {x.shape} to shape {shape}")
    return p.broadcast_to(x, shape)


def full(shape: Sequence[int], fill_value: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """An array filled with one value."""
    x = as_array(fill_value)
    if dtype is not None:
        x = cast_whole(fill_value if type(fill_value) is int else x, canonical_dtype(dtype))
    return stretched(x, as_shape(shape))


def full_like(
    x: ArrayLike | ShapeDtypeStruct, fill_value: ArrayLike, dtype: DTypeLike | None = None,
    shape: Sequence[int] | None = None,
) -> Array:  # fmt: skip
    """`full`, with the shape and dtype of `x` unless others are given."""
    x = as_array(stood_in(x))
    return full(
        x.shape if shape is None else shape, fill_value, x.dtype if dtype is None else dtype
    )


def iota(dtype: DTypeLike, size: int) -> Array:
    """0, 1, ..., size - 1."""
    return broadcasted_iota(dtype, (size,), 0)


def broadcasted_iota(dtype: DTypeLike, shape: Sequence[int], dimension: int) -> Array:
    """Each element's position along one axis."""
    positions = p.axis_iota(as_shape(shape), normalize_axis_index(dimension, len(shape)))
    return p.cast(positions, canonical_dtype(dtype))


def broadcast_shapes(*shapes: Sequence[int]) -> Shape:
    """The shape that arrays of these shapes broadcast to."""
    return common_shape(*map(as_shape, shapes))


def broadcast(operand: ArrayLike, sizes: Sequence[int]) -> Array:
    """The operand, repeated along new leading axes of these lengths."""
    x = as_array(operand)
    return p.broadcast_to(x, as_shape(sizes) + x.shape)


def broadcast_to_rank(x: ArrayLike, rank: int) -> Array:
    """`x` with leading axes of length 1, up to `rank` axes."""
    x = as_array(x)
    return p.reshape_to(x, (1,) * (rank - x.ndim) + x.shape)


@planned(1)
def broadcast_in_dim(
    operand: ArrayLike, shape: Sequence[int], broadcast_dimensions: Sequence[int]
) -> Array:
    """The operand broadcast to `shape`, with its axes at `broadcast_dimensions`."""
    x = as_array(operand)
    one_each("broadcast_dimensions", broadcast_dimensions, x.ndim)
    axes = normalize_axis_tuple(broadcast_dimensions, len(shape))
    ordered = p.permute(x, sorted(range(x.ndim), key=axes.__getitem__))
    return stretched(expand_dims(ordered, p.other_axes(len(shape), axes)), as_shape(shape))


@planned(1)
def expand_dims(array: ArrayLike, dimensions: Sequence[int]) -> Array:
    """The array with axes of length 1 at these positions of the result."""
    x = as_array(array)
    ndim, lengths = x.ndim + len(dimensions), iter(x.shape)
    new = normalize_axis_tuple(dimensions, ndim)
    return p.reshape_to(x, tuple(1 if k in new else next(lengths) for k in range(ndim)))


@planned(1)
def squeeze(array: ArrayLike, dimensions: Sequence[int]) -> Array:
    """The array without these axes, which must have length 1."""
    x = as_array(array)
    axes = normalize_axis_tuple(dimensions, x.ndim)
    if any(x.shape[k] != 1 for k in axes):
        raise error(ValueError, f"cannot squeeze the axes {axes} out of the shape {x.shape}")
    return p.reshape_to(x, tuple(n for k, n in enumerate(x.shape) if k not in axes))


@planned(1)
def transpose(operand: ArrayLike, permutation: Sequence[int]) -> Array:
    """The operand with its axes in this order."""
    x = as_array(operand)
    return p.permute(x, normalize_axis_tuple(one_each("permutation", permutation, x.ndim), x.ndim))


@planned(1)
def reshape(
    operand: ArrayLike, new_sizes: Sequence[int], dimensions: Sequence[int] | None = None
) -> Array:
    """The operand in a new shape, after transposing it by `dimensions` if they are given."""
    x = as_array(operand) if dimensions is None else transpose(operand, dimensions)
    return p.reshape_to(x, as_shape(new_sizes))


def collapse(operand: ArrayLike, start_dimension: int, stop_dimension: int | None = None) -> Array:
    """The operand with a run of its axes merged into one."""
    x = as_array(operand)
    start, stop, _ = slice(start_dimension, stop_dimension).indices(x.ndim)
    return p.reshape_to(x, (*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


@planned(1)
def rev(operand: ArrayLike, dimensions: Sequence[int]) -> Array:
    """The operand reversed along these axes."""
    x = as_array(operand)
    axes = normalize_axis_tuple(dimensions, x.ndim)
    window = tuple(range(n)[:: -1 if k in axes else 1] for k, n in enumerate(x.shape))
    return p.take_window(x, window=window)


@planned(1)
def concatenate(operands: Sequence[ArrayLike], dimension: int) -> Array:
    """The operands joined along an axis."""
    xs = promote(*operands)
    axis = normalize_axis_index(dimension, xs[0].ndim)
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in xs}) > 1:
        raise error(ValueError, f"cannot join the shapes {[x.shape for x in xs]} along axis {axis}")
    return p.concatenate(xs, axis)


@planned(1)
def split(operand: ArrayLike, sizes: Sequence[int], axis: int = 0) -> list[Array]:
    """Consecutive pieces of these lengths along an axis."""
    x = as_array(operand)
    axis = normalize_axis_index(axis, x.ndim)
    ends = [0, *itertools.accumulate(as_shape(sizes))]
    if ends[-1] != x.shape[axis]:
        raise error(ValueError, f"the sizes {sizes} do not add up to axis {axis} of {x.shape}")
    return [p.take_range(x, axis, range(a, b)) for a, b in itertools.pairwise(ends)]


@planned(1)
def stack(operands: Sequence[ArrayLike], axis: int = 0) -> Array:
    """Operands of one shape, joined along a new axis."""
    return concatenate([expand_dims(x, [axis]) for x in promote(*operands)], axis)


@planned(1)
def unstack(x: ArrayLike, axis: int = 0) -> tuple[Array, ...]:
    """The slices along an axis, each without that axis."""
    x = as_array(x)
    axis = normalize_axis_index(axis, x.ndim)
    return tuple(squeeze(piece, [axis]) for piece in split(x, [1] * x.shape[axis], axis))


def is_known_to_be(x: Array, value: object) -> bool:
    """Whether a scalar is a constant with the bits of `value`."""
    if isinstance(x, Tracer):
        return False
    return x.concrete("a constant").tobytes() == np.array(value, x.dtype).tobytes()


def _placement(size: int, low: int, high: int, interior: int) -> tuple[int, range, range]:
    """An axis's padded length, the elements that survive negative padding, and where they go."""
    step = interior + 1
    length = low + high + (size and (size - 1) * step + 1)
    if interior < 0 or length < 0:
        raise error(ValueError, f"cannot pad an axis of length {size} by {(low, high, interior)}")
    kept = slice(max(0, -(low // step)), max(0, -((low - length) // step)))
    return length, range(size)[kept], range(low, low + size * step, step)[kept]


def pad(
    operand: ArrayLike, padding_value: ArrayLike, padding_config: Sequence[Sequence[int]]
) -> Array:
    """Pad each axis by `(low, high, interior)`. A negative `low` or `high` crops.

    >>> pad([1, 2, 3], 0, [(1, -1, 1)])
    Array([0, 1, 0, 2, 0], dtype=int64)
    """
    x = as_array(operand)
    value = cast_whole(as_operand(padding_value), x.dtype)
    config = list(map(integers, one_each("padding_config", padding_config, x.ndim)))
    if value.ndim:
        raise error(ValueError, f"the padding value must be a scalar, but has shape {value.shape}")
    if not any(map(any, config)):
        return x
    shape, kept, window = zip(*(_placement(n, *entry) for n, entry in zip(x.shape, config)))
    x = x if kept == p.whole_window(x.shape) else p.take_window(x, window=kept)
    padded = p.assemble(x, shape=shape, windows=(window,), add=False)
    if is_known_to_be(value, 0):
        return padded
    return p.select(reduce(p.bitwise_and, _covered(shape, window)), padded, value)


def _covered(shape: Shape, window: p.Window) -> Iterator[Array]:
    """For each axis, which elements lie within the window along it."""
    for axis, run in enumerate(window):
        line = p.full(True, ArrayType((len(run),), BOOL))
        flags = p.assemble(line, shape=(shape[axis],), windows=((run,),), add=False)
        yield p.broadcast_along(flags, shape, [axis])
