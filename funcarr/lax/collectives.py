"""Operations across an axis that `vmap` has named.

Each takes a pytree, and a name or a tuple of names. Several axes count as one, in row-major order.
"""

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from funcarr import primitives as p
from funcarr import tree
from funcarr.core.array import Array, from_numpy
from funcarr.core.errors import error
from funcarr.core.tracer import as_weak
from funcarr.core.types import BOOL, INT64, is_inexact, spliced
from funcarr.lax import complex_order
from funcarr.primitives.kinds import Reduce
from funcarr.pytree import PyTree
from funcarr.transforms.named_axes import NamedAxis, axis_gather, axis_sum, find_axis
from funcarr.transforms.record import as_leaf

__all__ = [
    "all_gather", "all_to_all", "axis_index", "axis_size", "pmax", "pmean", "pmin", "ppermute",
    "pshuffle", "psum", "psum_scatter",
]  # fmt: skip


def _axes(axis_name: Hashable, groups: None = None) -> list[NamedAxis]:
    if groups is not None:
        raise error(NotImplementedError, "for `axis_index_groups`, reshape and nest two `vmap`s")
    names = axis_name if isinstance(axis_name, tuple | list) else (axis_name,)
    if len(set(names)) < len(names):
        raise error(ValueError, f"{axis_name!r} names an axis twice")
    return list(map(find_axis, names))


def _size(axes: Sequence[NamedAxis]) -> int:
    return math.prod(axis.size for axis in axes)


def _position(axes: Sequence[NamedAxis]) -> Array:
    position = axes[0].position if axes else from_numpy(0, INT64)
    for axis in axes[1:]:
        position = position * p.like(axis.size, position) + axis.position
    return position


def _each(function: Callable[[Array], Array], x: PyTree) -> PyTree:
    return tree.map(lambda leaf: function(as_leaf(leaf, "a collective got")), x)


def _summed(x: Array, axes: Sequence[NamedAxis]) -> Array:
    x = p.cast(x, INT64) if x.dtype == BOOL else x
    for axis in axes:
        (x,) = axis_sum(x, axis.position)
    return x


def _gathered(x: Array, axes: Sequence[NamedAxis]) -> Array:
    rows = x
    for axis in reversed(axes):
        (rows,) = axis_gather(rows, axis.position, size=axis.size)
    return p.reshape_to(rows, (_size(axes), *x.shape))


def laid_out(rows: Array, axis: int, tiled: bool) -> Array:
    """The rows stacked along `axis`, or joined along it if `tiled`."""
    k = normalize_axis_index(axis, rows.ndim - tiled)
    stack = p.move_axis(rows, 0, k)
    if not tiled:
        return stack
    before, after = stack.shape[:k], stack.shape[k + 2 :]
    return p.reshape_to(stack, (*before, len(rows) * stack.shape[k + 1], *after))


def _own_part(x: Array, k: int, axes: Sequence[NamedAxis], tiled: bool) -> Array:
    """This example's element along axis `k`, or its run of elements if `tiled`."""
    length, size = x.shape[k], _size(axes)
    run = length // max(size, 1) if tiled else 1
    if run * size != length:
        wanted = f"a multiple of {size}" if tiled else size
        raise error(ValueError, f"the length of the axis to split must be {wanted}, not {length}")
    parts = p.reshape_to(x, spliced(x.shape, k, size, run)) if tiled else x
    return p.gather(p.move_axis(parts, k, 0), _position(axes), batch=0)


def axis_size(axis_name: Hashable) -> int:
    """How many examples a named axis has."""
    return _size(_axes(axis_name))


def axis_index(axis_name: Hashable) -> Array:
    """This example's position along a named axis. It promotes as a Python integer does."""
    return as_weak(_position(_axes(axis_name)))


def psum(x: PyTree, axis_name: Hashable, *, axis_index_groups: None = None) -> PyTree:
    """The sum over a named axis. Booleans are counted, and a Python number gives another.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.vmap(lambda x: x / psum(x, "i"), axis_name="i")(np.array([1.0, 3.0]))
    Array([0.25, 0.75], dtype=float64)
    """
    axes = _axes(axis_name, axis_index_groups)

    def total(leaf: PyTree) -> PyTree:
        if type(leaf) in (bool, int, float, complex):
            return leaf * _size(axes)
        return _summed(as_leaf(leaf, "`psum` got"), axes)

    return tree.map(total, x)


def pmean(x: PyTree, axis_name: Hashable, *, axis_index_groups: None = None) -> PyTree:
    """The mean over a named axis."""
    axes = _axes(axis_name, axis_index_groups)

    def mean(leaf: Array) -> Array:
        leaf = leaf if is_inexact(leaf.dtype) else leaf / 1  # so that the sum does not overflow
        return p.cast(_summed(p.at_least_single(leaf), axes) / _size(axes), leaf.dtype)

    return _each(mean, x)


def _extreme(reduction: Reduce, x: PyTree, axes: Sequence[NamedAxis]) -> PyTree:
    return _each(lambda leaf: complex_order.reduced(reduction, _gathered(leaf, axes), (0,)), x)


def pmax(x: PyTree, axis_name: Hashable, *, axis_index_groups: None = None) -> PyTree:
    """The maximum over a named axis."""
    return _extreme(p.reduce_max, x, _axes(axis_name, axis_index_groups))


def pmin(x: PyTree, axis_name: Hashable, *, axis_index_groups: None = None) -> PyTree:
    """The minimum over a named axis."""
    return _extreme(p.reduce_min, x, _axes(axis_name, axis_index_groups))


def all_gather(
    x: PyTree, axis_name: Hashable, *, axis_index_groups: None = None, axis: int = 0,
    tiled: bool = False,
) -> PyTree:  # fmt: skip
    """Every example's value: stacked along `axis`, or joined along it if `tiled`."""
    axes = _axes(axis_name, axis_index_groups)
    return _each(lambda leaf: laid_out(_gathered(leaf, axes), axis, tiled), x)


def psum_scatter(
    x: PyTree, axis_name: Hashable, *, scatter_dimension: int = 0, axis_index_groups: None = None,
    tiled: bool = False,
) -> PyTree:  # fmt: skip
    """Each example's part of `psum`: one element along a dimension, or a run if `tiled`."""
    axes = _axes(axis_name, axis_index_groups)

    def part(leaf: Array) -> Array:
        k = normalize_axis_index(scatter_dimension, leaf.ndim)
        return _own_part(_summed(leaf, axes), k, axes, tiled)

    return _each(part, x)


def all_to_all(
    x: PyTree, axis_name: Hashable, split_axis: int, concat_axis: int, *,
    axis_index_groups: None = None, tiled: bool = False,
) -> PyTree:  # fmt: skip
    """Each example's part of all examples along `split_axis`, laid out as by `all_gather`."""
    axes = _axes(axis_name, axis_index_groups)

    def exchanged(leaf: Array) -> Array:
        k = 1 + normalize_axis_index(split_axis, leaf.ndim)
        return laid_out(_own_part(_gathered(leaf, axes), k, axes, tiled), concat_axis, tiled)

    return _each(exchanged, x)


def ppermute(x: PyTree, axis_name: Hashable, perm: Iterable[tuple[int, int]]) -> PyTree:
    """Send values along the `(source, destination)` pairs. An example that gets none has zeros."""
    axes = _axes(axis_name)
    pairs = [(operator.index(source), operator.index(target)) for source, target in perm]
    places = set(range(_size(axes)))
    if any(len(places.intersection(ends)) < len(pairs) for ends in zip(*pairs)):
        message = f"the sources and the destinations must each be distinct, and below {len(places)}"
        raise error(ValueError, f"{message}, but the pairs are {pairs}")
    sources = np.full(len(places), -1, INT64)
    sources[[target for _, target in pairs]] = [source for source, _ in pairs]
    source = p.gather(from_numpy(sources, INT64), _position(axes), batch=0)

    def received(leaf: Array) -> Array:
        row = p.gather(_gathered(leaf, axes), p.maximum(source, p.like(0, source)), batch=0)
        return p.select(source >= 0, row, p.like(0, row))

    return _each(received, x)


def pshuffle(x: PyTree, axis_name: Hashable, perm: Sequence[int]) -> PyTree:
    """For example `i`, the value of example `perm[i]`."""
    if len(perm) != (size := axis_size(axis_name)):
        raise error(ValueError, f"`perm` must be a permutation of {size} examples, not {perm}")
    return ppermute(x, axis_name, zip(perm, range(size)))
