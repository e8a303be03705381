"""Finding the places of values in a sorted array."""

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.eager.plans import planned
from funcarr.lax.promotion import promote
from funcarr.numpy.analysis.common import require, vector
from funcarr.numpy.arguments import check_option
from funcarr.numpy.shapes import ravel

__all__ = ["digitize", "searchsorted"]

# JAX's names for its algorithms, which all give the same result.
_METHODS = ("scan", "scan_unrolled", "sort", "compare_all")


@planned(2)
def searchsorted(
    a: ArrayLike,
    v: ArrayLike,
    side: str = "left",
    sorter: ArrayLike | None = None,
    *,
    method: str = "scan",
) -> Array:
    """Where each value would be inserted to keep `a` sorted. Every `method` bisects.

    >>> import funcarr.numpy as fnp
    >>> fnp.searchsorted([1, 2, 2, 3], [2, 5], side="right")
    Array([3, 4], dtype=int64)
    """
    check_option("side", side, ("left", "right"))
    check_option("method", method, _METHODS)
    table, values = promote(vector("the sorted array", a), as_array(v))
    if sorter is not None:
        order = as_array(sorter)
        require(order.shape == table.shape, f"sorter has shape {order.shape}, not {table.shape}")
        table = fnp.take(table, order)
    return p.reshape_to(p.searchsorted(table, ravel(values), right=side == "right"), values.shape)


@planned(2)
def digitize(
    x: ArrayLike, bins: ArrayLike, right: bool = False, *, method: str | None = None
) -> Array:
    """The bin that each value falls in, for edges that rise or fall throughout."""
    values, edges = promote(as_array(x), vector("bins", bins))
    require(values.dtype.kind != "c", "digitize does not take complex numbers", TypeError)
    rising, falling = ~fnp.any(edges[1:] < edges[:-1]), ~fnp.any(edges[1:] > edges[:-1])
    edges = p.checked(edges, rising | falling, ValueError, "bins must rise or fall monotonically")
    table, side = fnp.where(rising, edges, edges[::-1]), "left" if right else "right"
    found = searchsorted(table, values, side, method=method or "scan")
    return as_array(fnp.where(rising, found, len(edges) - found))
