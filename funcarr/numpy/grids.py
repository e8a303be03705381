"""Grids of coordinates."""

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.numpy.arguments import check_option
from funcarr.numpy.shapes import ravel

__all__ = ["meshgrid"]


def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> list[Array]:
    """Each vector repeated along the others' axes. "xy" exchanges the first two axes."""
    check_option("indexing", indexing, ("xy", "ij"))
    vectors, axes = list(map(ravel, xi)), list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = tuple(len(vectors[k]) for k in axes)
    if sparse:
        return [
            x.reshape([len(x) if k == axis else 1 for k in range(len(xi))])
            for x, axis in zip(vectors, axes)
        ]
    return [p.broadcast_along(x, shape, [axis]) for x, axis in zip(vectors, axes)]
