"""Collectives on pytrees. One rank alone has nothing to send, so they then cost nothing."""

import functools
import operator
from collections.abc import Callable

from funcarr import primitives as p
from funcarr import tree
from funcarr.core.array import Array, scalar
from funcarr.core.errors import error
from funcarr.core.primitive import Primitive
from funcarr.core.types import BOOL, INT64, is_inexact
from funcarr.distributed import primitives
from funcarr.distributed.world import size
from funcarr.lax.collectives import laid_out
from funcarr.pytree import PyTree, leaf_paths
from funcarr.transforms.record import as_leaf

__all__ = ["all_gather", "broadcast", "pmean", "psum"]


def _arrays(name: str, x: PyTree) -> PyTree:
    return tree.map(lambda leaf: as_leaf(leaf, f"`{name}` got"), x)


_paths = functools.lru_cache(64)(leaf_paths)


def _apply(
    primitive: Primitive[list[Array]], arrays: PyTree,
    prepare: Callable[[Array], Array] = lambda leaf: leaf, **params: int,
) -> PyTree:  # fmt: skip
    """Each leaf is named by its path and its own type, so that ranks cannot mix leaves up."""
    leaves, structure = tree.flatten(arrays)
    sent = list(map(prepare, leaves))
    if size() == 1:
        return structure.unflatten(sent)
    names = tuple(f"{path}: {x.type}" for path, x in zip(_paths(structure, "x"), leaves))
    if not leaves:  # the other ranks may have some
        sent, names = [scalar(0, INT64)], ("an empty tree",)
    return structure.unflatten(primitive(*sent, names=names, **params)[: len(leaves)])


def psum(x: PyTree) -> PyTree:
    """Each leaf of a pytree, summed over the ranks. Booleans are counted.

    >>> psum({"examples": 32})
    {'examples': Array(32, dtype=int64)}
    """
    arrays = _arrays("psum", x)
    return _apply(primitives.psum, arrays, lambda v: p.cast(v, INT64) if v.dtype == BOOL else v)


def pmean(x: PyTree) -> PyTree:
    """Each leaf of a pytree, averaged over the ranks."""

    def widened(v: Array) -> Array:  # so that the sum does not overflow
        return p.at_least_single(v) if is_inexact(v.dtype) else v / 1

    def mean(total: Array, v: Array) -> Array:
        return p.cast(total / size(), v.dtype if is_inexact(v.dtype) else total.dtype)

    arrays = _arrays("pmean", x)
    return tree.map(mean, _apply(primitives.psum, arrays, widened), arrays)


def all_gather(x: PyTree, *, axis: int = 0, tiled: bool = False) -> PyTree:
    """Every rank's leaves in the order of the ranks: stacked along `axis`, or joined if `tiled`.

    >>> all_gather(2.5)
    Array([2.5], dtype=float64)
    """

    def arranged(rows: Array) -> Array:
        return laid_out(rows if size() > 1 else p.repeat_first(rows, 1), axis, tiled)

    return tree.map(arranged, _apply(primitives.all_gather, _arrays("all_gather", x)))


def broadcast(x: PyTree, root: int = 0) -> PyTree:
    """The pytree that rank `root` passes. The others pass one of the same shapes and dtypes."""
    if not 0 <= (root := operator.index(root)) < size():
        raise error(ValueError, f"`broadcast` has root={root}, but the ranks are 0 to {size() - 1}")
    return _apply(primitives.broadcast, _arrays("broadcast", x), root=root)
