"""Grids of coordinates, and the objects that build arrays from slices."""

import math
from collections.abc import Callable
from typing import Any

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import BOOL, INT64, DTypeLike, spliced
from funcarr.eager.plans import planned
from funcarr.eager.precision import following_precision
from funcarr.lax.promotion import promote
from funcarr.numpy.arguments import Integers, as_shape, check_option, dtype_or
from funcarr.numpy.conversion import array, asarray
from funcarr.numpy.creation import arange, linspace
from funcarr.numpy.indexing import as_indices
from funcarr.numpy.joining import concatenate, stack
from funcarr.numpy.shapes import moveaxis, ravel
from funcarr.pytree import PyTree
from funcarr.transforms.vmap import vmap

__all__ = ["c_", "fromfunction", "indices", "ix_", "meshgrid", "mgrid", "ogrid", "r_"]


@planned(8)
def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> list[Array]:
    """Each vector repeated along the others' axes. "xy" exchanges the first two axes.

    >>> import funcarr.numpy as np
    >>> [grid.shape for grid in np.meshgrid(np.arange(2), np.arange(3))]
    [(3, 2), (3, 2)]
    """
    check_option("indexing", indexing, ("xy", "ij"))
    vectors, axes = list(map(ravel, xi)), list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    if sparse:
        return [x.reshape(spliced((1,) * len(xi), k, len(x))) for x, k in zip(vectors, axes)]
    shape = tuple(len(vectors[k]) for k in axes)
    return [p.broadcast_along(x, shape, [k]) for x, k in zip(vectors, axes)]


@planned(0)
def indices(dimensions: Integers, dtype: DTypeLike | None = None, sparse: bool = False) -> Any:
    """For each axis of a grid, every element's position along it."""
    dtype = dtype_or(dtype, INT64)
    vectors = [arange(n, dtype=dtype) for n in as_shape(dimensions)]
    grids = meshgrid(*vectors, sparse=sparse, indexing="ij")
    return tuple(grids) if sparse else stack(grids) if grids else arange(0, dtype=dtype)


def ix_(*args: ArrayLike) -> tuple[Array, ...]:
    """Index arrays that select every combination of these positions, one vector for each axis."""
    vectors = list(map(asarray, args))
    if any(x.ndim != 1 for x in vectors):
        raise error(ValueError, f"`ix_` needs vectors, not shapes {[x.shape for x in vectors]}")
    positions = (arange(len(x))[x] if x.dtype == BOOL else as_indices(x) for x in vectors)
    return tuple(meshgrid(*positions, sparse=True, indexing="ij"))


def fromfunction(
    function: Callable[..., PyTree], shape: Integers, *, dtype: DTypeLike = float, **kwargs: object
) -> PyTree:
    """An array of `function(i, j, ...)` at each position. The function sees scalars."""
    extents = as_shape(shape)
    mapped: Callable[..., PyTree] = lambda *position: function(*position, **kwargs)
    for axis in reversed(range(len(extents))):
        mapped = vmap(mapped, tuple(0 if k == axis else None for k in range(len(extents))))
    return mapped(*(arange(n, dtype=dtype) for n in extents))


def _from_slice(entry: slice) -> Array:
    """An imaginary step is a number of points, which include the end."""
    start = 0 if entry.start is None else entry.start
    if isinstance(entry.step, complex):
        return linspace(start, entry.stop, math.floor(abs(entry.step)))
    return arange(start, entry.stop, entry.step)


class _Grid:
    """`mgrid[0:3, 0:1:5j]` stacks the full grids of its slices; `ogrid` gives sparse ones."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    @following_precision
    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if isinstance(key, slice):
            return _from_slice(key)
        grids = meshgrid(*promote(*map(_from_slice, key)), sparse=self._sparse, indexing="ij")
        return tuple(grids) if self._sparse else stack(grids)


class _Joiner:
    """`r_[...]` joins arrays, numbers and slices along the first axis; `c_[...]` as columns.

    A leading string "axis,ndmin,place" sets the axis, the least number of axes, and where the
    axes of an array with fewer go. "r" and "c" make a row or a column of a vector result.
    """

    def __init__(self, *settings: int) -> None:
        self._settings = settings

    @following_precision
    def __getitem__(
        self, key: ArrayLike | slice | str | tuple[ArrayLike | slice | str, ...]
    ) -> Array:
        entries: list[Any] = list(key) if isinstance(key, tuple) else [key]
        directive = entries.pop(0) if entries and isinstance(entries[0], str) else ""
        given = [] if directive in ("", "r", "c") else list(map(int, directive.split(",")))
        axis, ndmin, place = *given, *self._settings[len(given) :]
        pieces = []
        for x in promote(*(_from_slice(e) if isinstance(e, slice) else e for e in entries)):
            added, axes = max(ndmin - x.ndim, 0), range(-x.ndim, 0)
            first = place if place >= 0 else place + added + 1
            x = array(x, ndmin=ndmin)
            pieces.append(moveaxis(x, axes, range(first, first + len(axes))) if added else x)
        joined = concatenate(pieces, axis)
        if joined.ndim == 1 and directive in ("r", "c"):
            return joined[None] if directive == "r" else joined[:, None]
        return joined


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)
r_, c_ = _Joiner(0, 1, -1), _Joiner(-1, 2, 0)
