"""Scatters that leave out some of their points, without a copy of the array that they write to."""

import math
from collections.abc import Sequence

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import spliced
from funcarr.primitives.indexing import harmless_term
from funcarr.primitives.kinds import Scatter


def scatter_where(
    scatter: Scatter, fits: Array, x: Array, new: Array, indices: Sequence[Array], batch: int,
    is_apart: bool = False,
) -> Array:  # fmt: skip
    """Only the points where `fits` holds, which has the indices' shape. All must be in range.

    `is_apart` promises that no two points name one element.
    """
    is_kept = p.broadcast_along(fits, new.shape, range(fits.ndim))
    # A complex infinity times 1 is not itself.
    if scatter.monoid and not (scatter is p.scatter_prod and x.dtype.kind == "c"):
        identity = p.like(scatter.monoid.identity(x.dtype), x)
        new = p.select(is_kept, new, harmless_term(x) if scatter is p.scatter_add else identity)
        return scatter(x, new, *indices, batch=batch)
    if not scatter.monoid and (is_apart or math.prod(fits.shape[batch:]) == 1):
        old = p.gather(x, *indices, batch=batch)
        return scatter(x, p.select(is_kept, new, old), *indices, batch=batch)
    if scatter.monoid or 4 * new.size >= x.size:
        return _through_spare_row(scatter, fits, x, new, indices, batch)
    return _set_repeating(
        fits, x, new, [*(p.axis_iota(fits.shape, k) for k in range(batch)), *indices]
    )


def _set_repeating(fits: Array, x: Array, new: Array, indices: Sequence[Array]) -> Array:
    """A point that is left out repeats the last that is not, or else writes what is there."""
    flat, numbers = p.reshape_to(fits, (fits.size,)), p.iota(size=fits.size)
    last = p.reduce_max(p.select(flat, numbers, p.like(0, numbers)), axes=(0,))
    sources = p.select(flat, numbers, last)

    def redirected(y: Array) -> Array:
        return p.gather(p.reshape_to(y, (fits.size, *y.shape[fits.ndim :])), sources, batch=0)

    positions, is_any = list(map(redirected, indices)), p.reduce_max(flat, axes=(0,))
    values = p.select(is_any, redirected(new), p.gather(x, *positions, batch=0))
    return p.scatter_set(x, values, *positions, batch=0)


def _through_spare_row(
    scatter: Scatter, fits: Array, x: Array, new: Array, indices: Sequence[Array], batch: int
) -> Array:
    """For so many points that a copy costs little. The row is cut off afterwards."""
    length, (first, *others) = x.shape[batch], indices
    first = p.select(fits, first, p.like(length, first))
    longer = p.concatenate([x, p.zeros(x.type.with_shape(spliced(x.shape, batch, 1)))], batch)
    return p.take_range(scatter(longer, new, first, *others, batch=batch), batch, range(length))
