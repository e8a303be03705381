"""Keeping the elements for which a condition holds.

How many there are depends on values. Under `jit` and `vmap` it is given as `size=`, and the result
is cut or padded to that.
"""

from typing import Any, NamedTuple

import numpy as np

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.types import BOOL, INT64, ArrayType
from funcarr.eager.direct import adopted, at_once
from funcarr.numpy.analysis.common import cut, natural, require, vector
from funcarr.numpy.arguments import Axis, Fills, as_axes, check_option, no_out
from funcarr.numpy.positions import coordinates
from funcarr.numpy.shapes import ravel, with_axis

__all__ = ["argwhere", "compress", "extract", "flatnonzero", "nonzero", "trim_zeros"]


class Positions(NamedTuple):
    """Positions along an axis. Where `found` is given and false, they are padding."""

    positions: Array
    found: Array | None

    def padded(self, taken: Array, fill: ArrayLike | None) -> Array:
        """An array that has a row for each position, with `fill` as padding unless it is None."""
        if self.found is None or fill is None:
            return taken
        found = p.broadcast_along(self.found, taken.shape, (0,))
        return p.select(found, taken, fnp.broadcast_to(fnp.asarray(fill, taken.dtype), taken.shape))

    def take(self, x: Array, fill: ArrayLike | None = None) -> Array:
        """The selected rows. Padding repeats the first row of `x`, unless `fill` is given."""
        if not len(x):
            return self.padded(p.zeros(x.type.with_shape(self.positions.shape + x.shape[1:])), fill)
        return self.padded(p.gather(x, self.positions, batch=0), fill)


def true_positions(name: str, condition: ArrayLike, size: int | None) -> Positions:
    """Where the flattened condition holds. `name` is the function that asks."""
    mask = p.cast(ravel(condition), BOOL)
    if size is None:
        return Positions(adopted(np.flatnonzero(mask.concrete(f"{name} without `size=`"))), None)
    size, counts = natural("size", size), p.cast(mask, INT64)
    rank = p.cumsum(counts, axis=0, reverse=False) - 1
    slots = fnp.where(mask & (rank < size), rank, size)  # one more slot takes all the others
    empty = p.zeros(ArrayType((size + 1,), INT64))
    positions = p.scatter_set(empty, p.iota(size=len(mask)), slots, batch=0)
    return Positions(cut(positions, 0, 0, size), p.iota(size=size) < fnp.sum(counts))


def _coordinates(name: str, x: Array, size: int | None, fill: Fills) -> tuple[Array, ...]:
    fills = fill if isinstance(fill, tuple) else (fill,) * x.ndim
    require(len(fills) == x.ndim, f"fill_value needs one entry for each of {x.ndim} axes")
    selection = true_positions(name, x, size)
    return tuple(map(selection.padded, coordinates(selection.positions, x.shape), fills))


def nonzero(
    a: ArrayLike, *, size: int | None = None, fill_value: Fills = None
) -> tuple[Array, ...]:
    """The indices of the elements that are not zero, as one array for each axis.

    >>> import funcarr.numpy as fnp
    >>> fnp.nonzero([0, 5, 7], size=3, fill_value=-1)
    (Array([ 1,  2, -1], dtype=int64),)
    """
    x = as_array(a)
    require(x.ndim > 0, "nonzero does not take a 0-d array; call `atleast_1d` first")
    return _coordinates("nonzero", x, size, fill_value)


def flatnonzero(a: ArrayLike, *, size: int | None = None, fill_value: Fills = None) -> Array:
    """`nonzero` of the flattened array."""
    return _coordinates("flatnonzero", ravel(a), size, fill_value)[0]


def argwhere(a: ArrayLike, *, size: int | None = None, fill_value: Fills = None) -> Array:
    """The indices of the elements that are not zero, as one row for each element."""
    x = as_array(a)
    return fnp.stack(_coordinates("argwhere", fnp.atleast_1d(x), size, fill_value), 1)[:, : x.ndim]


def compress(
    condition: ArrayLike,
    a: ArrayLike,
    axis: int | None = None,
    *,
    size: int | None = None,
    fill_value: ArrayLike = 0,
    out: None = None,
) -> Array:
    """The slices along an axis for which the condition holds. A short one is false at its end."""
    no_out(out)
    x, axis = with_axis(a, axis)
    mask, extent = p.cast(vector("condition", condition), BOOL), x.shape[axis]
    if size is None and (found := at_once(np.compress, mask, x, axis)) is not None:
        return found
    if len(mask) > extent:
        message = f"the condition selects beyond an axis of size {extent}"
        mask = p.checked(mask[:extent], ~mask[extent:], IndexError, message)
    selection = true_positions("compress or extract", mask, size)
    return p.move_axis(selection.take(p.move_axis(x, axis, 0), fill_value), 0, axis)


def extract(
    condition: ArrayLike, arr: ArrayLike, *, size: int | None = None, fill_value: ArrayLike = 0
) -> Array:
    """The elements for which the condition holds, with both arrays flattened."""
    return compress(ravel(condition), arr, size=size, fill_value=fill_value)


def trim_zeros(filt: ArrayLike, trim: str = "fb", axis: Axis = None) -> Array:
    """The array without the zeros at its front ("f"), back ("b") or both. Not under `jit`."""
    x, trim = as_array(filt), trim.lower()
    check_option("trim", trim, ("fb", "bf", "f", "b"))
    mask = p.cast(x, BOOL).concrete("trim_zeros, whose result's shape depends on values,")
    for k in as_axes(axis, x.ndim):
        used: Any = mask.any(p.other_axes(x.ndim, (k,))) if x.ndim > 1 else mask
        if used.any():
            start, stop = int(used.argmax()), len(used) - int(used[::-1].argmax())
            x = cut(x, k, start if "f" in trim else 0, stop if "b" in trim else None)
        else:
            x = cut(x, k, 0, 0)
    return x
