"""Joining and splitting arrays."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from funcarr import lax
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import DTypeLike, NDArray, Shape, spliced
from funcarr.eager.plans import planned
from funcarr.lax.promotion import promote
from funcarr.numpy import shapes
from funcarr.numpy.arguments import Axis, Integers, as_axis, as_integers, is_several, no_out
from funcarr.numpy.conversion import array, asarray
from funcarr.numpy.shapes import atleast_1d, atleast_2d, atleast_3d, ravel

__all__ = [
    "append", "array_split", "block", "column_stack", "concat", "concatenate", "dsplit", "dstack",
    "hsplit", "hstack", "split", "stack", "unstack", "vsplit", "vstack",
]  # fmt: skip


Arrays: TypeAlias = Sequence[ArrayLike] | Array | NDArray


def _of_one_dtype(arrays: Arrays, dtype: DTypeLike | None) -> list[Array]:
    if not len(arrays):
        raise error(ValueError, "need at least one array to join")
    if dtype is not None:
        return [asarray(x, dtype) for x in arrays]
    pieces: list[Any] = list(arrays)
    if not all(isinstance(x, Array) and x.type.dtype is pieces[0].type.dtype for x in pieces):
        pieces = promote(*pieces)
    return list(map(asarray, pieces))


def _require_joinable(found: list[Shape], axis: int) -> None:
    if len({(len(shape), spliced(shape, axis)) for shape in found}) > 1:
        listed = ", ".join(map(str, dict.fromkeys(found)))
        raise error(ValueError, f"cannot concatenate the shapes {listed} along axis {axis}")


def _is_plain_join(*args: object, axis: Axis = 0, **options: object) -> bool:
    return 0 < len(args) < 3 and not options and isinstance(args[0], list | tuple)


@planned(1, np.concatenate, _is_plain_join)
def concatenate(arrays: Arrays, axis: int | None = 0, dtype: DTypeLike | None = None) -> Array:
    """Arrays joined along an axis that they have. With `axis=None` they are flattened first.

    Args:
        arrays: A sequence of arrays, whose shapes differ only along `axis`.
        axis: The axis that grows.
        dtype: The result's. By default the arrays are promoted together.

    >>> import funcarr.numpy as np
    >>> np.concatenate([np.zeros(2), np.ones(1)])
    Array([0., 0., 1.], dtype=float64)
    """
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
def stack(arrays: Arrays, axis: int = 0, out: None = None, dtype: DTypeLike | None = None) -> Array:
    """Arrays of one shape, joined along a new axis.

    Args:
        arrays: A sequence of arrays.
        axis: Where the new axis is in the result.
        out: Must be None, as arrays are immutable.
        dtype: The result's. By default the arrays are promoted together.

    >>> import funcarr.numpy as np
    >>> np.stack([np.zeros(3), np.ones(3)], axis=1).shape
    (3, 2)
    """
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
def vstack(tup: Arrays, dtype: DTypeLike | None = None) -> Array:
    """Arrays joined along the first axis, with vectors as rows."""
    return concatenate(list(map(atleast_2d, _of_one_dtype(tup, dtype))), 0)


@planned(1)
def hstack(tup: Arrays, dtype: DTypeLike | None = None) -> Array:
    """Arrays joined along the second axis, or vectors end to end."""
    pieces = list(map(atleast_1d, _of_one_dtype(tup, dtype)))
    return concatenate(pieces, 1 if pieces[0].ndim > 1 else 0)


@planned(1)
def dstack(tup: Arrays, dtype: DTypeLike | None = None) -> Array:
    """Arrays joined along the third axis."""
    return concatenate(list(map(atleast_3d, _of_one_dtype(tup, dtype))), 2)


@planned(1)
def column_stack(tup: Arrays) -> Array:
    """Arrays joined along the second axis, with vectors as columns."""
    pieces = _of_one_dtype(tup, None)
    return concatenate([x.reshape(x.size, 1) if x.ndim < 2 else x for x in pieces], 1)


@planned(2)
def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    """`values` joined to the end of `arr`."""
    return concatenate([arr, values], axis)


def block(arrays: ArrayLike | list[ArrayLike]) -> Array:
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


def _blocks_in(nested: ArrayLike) -> tuple[int, list[Array]]:
    """How deep the lists go, and their blocks in order."""
    if isinstance(nested, tuple):
        raise error(TypeError, "`block` takes nested lists, not tuples")
    if not isinstance(nested, list):
        return 0, [asarray(nested)]
    parts = list(map(_blocks_in, nested))
    if len({depth for depth, _ in parts}) != 1:
        raise error(ValueError, "`block` needs lists that are not empty and are equally deep")
    return parts[0][0] + 1, [x for _, blocks in parts for x in blocks]


def _arranged(nested: ArrayLike, blocks: Iterator[Array], axis: int) -> tuple[Shape, list[Shape]]:
    """The shape of lists that join along this axis and those after, and where each block starts."""
    if not isinstance(nested, list):
        shape = next(blocks).shape
        return shape, [(0,) * len(shape)]
    parts = [_arranged(part, blocks, axis + 1) for part in nested]
    _require_joinable([shape for shape, _ in parts], axis)
    length, corners = 0, []
    for shape, starts in parts:
        corners += [spliced(start, axis, length) for start in starts]
        length += shape[axis]
    return spliced(shape, axis, length), corners


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The slices along an axis, each without that axis."""
    x = asarray(x)
    return lax.unstack(x, as_axis(axis, x.ndim))


@planned(1)
def array_split(ary: ArrayLike, indices_or_sections: Integers, axis: int = 0) -> list[Array]:
    """Like `split`, but sections may differ in length by one."""
    x = asarray(ary)
    axis = as_axis(axis, x.ndim)
    length, cuts = x.shape[axis], as_integers(indices_or_sections)
    if not is_several(indices_or_sections):
        if cuts[0] <= 0:
            raise error(ValueError, f"the number of sections must be positive, not {cuts[0]}")
        each, longer = divmod(length, cuts[0])
        cuts = tuple(k * each + min(k, longer) for k in range(1, cuts[0]))
    return [p.take_range(x, axis, range(length)[a:b]) for a, b in pairwise([0, *cuts, length])]


@planned(1)
def split(ary: ArrayLike, indices_or_sections: Integers, axis: int = 0) -> list[Array]:
    """The array cut along an axis, at some positions or into a number of equal sections.

    >>> import funcarr.numpy as np
    >>> np.split(np.arange(3), [1])
    [Array([0], dtype=int64), Array([1, 2], dtype=int64)]
    """
    x = asarray(ary)
    pieces = array_split(x, indices_or_sections, axis)
    if not is_several(indices_or_sections) and x.shape[axis] % len(pieces):
        problem = f"{x.shape[axis]} into {len(pieces)}"
        raise error(ValueError, f"array split does not result in an equal division: {problem}")
    return pieces


def vsplit(ary: ArrayLike, indices_or_sections: Integers) -> list[Array]:
    """`split` along the first axis."""
    return split(ary, indices_or_sections, 0)


def hsplit(ary: ArrayLike, indices_or_sections: Integers) -> list[Array]:
    """`split` along the second axis, or along a vector."""
    return split(ary, indices_or_sections, 0 if shapes.ndim(ary) == 1 else 1)


def dsplit(ary: ArrayLike, indices_or_sections: Integers) -> list[Array]:
    """`split` along the third axis."""
    return split(ary, indices_or_sections, 2)
