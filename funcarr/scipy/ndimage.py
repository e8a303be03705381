"""Sampling an array between its elements."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import funcarr.numpy as fnp
from funcarr import lax
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.types import INT64, is_inexact, real_dtype
from funcarr.eager.plans import planned
from funcarr.eager.precision import follow_precision
from funcarr.lax.casting import cast_whole
from funcarr.lax.promotion import as_operand, promote_inexact
from funcarr.numpy.analysis.common import require
from funcarr.scipy.corners import Interval, blend, elements

__all__ = ["map_coordinates"]


def _folded(index: Array, last: int, period: int) -> Array:
    """There and back again, by way of `last / 2`."""
    index = index % max(period, 1)
    return fnp.minimum(index, last - index)


# From any index to one that is in range, for an axis of length `n`.
_EXTENSIONS: dict[str, Callable[[Array, int], Array]] = {
    "constant": lambda index, n: fnp.clip(index, 0, n - 1),
    "nearest": lambda index, n: fnp.clip(index, 0, n - 1),
    "wrap": lambda index, n: index % n,
    "mirror": lambda index, n: _folded(index, 2 * n - 2, 2 * n - 2),
    "reflect": lambda index, n: _folded(index, 2 * n - 1, 2 * n),
}


class _Line(NamedTuple):
    """The element that stands for a grid line, and whether that line lies within the array."""

    position: Array
    is_inside: Array


@planned(2)
def map_coordinates(
    input: ArrayLike, coordinates: Sequence[ArrayLike] | ArrayLike, order: int,
    mode: str = "constant", cval: ArrayLike = 0.0,
) -> Array:  # fmt: skip
    """The values of an array at coordinates that need not be whole, in the array's dtype.

    Args:
        coordinates: An array of them for each axis of `input`. They are broadcast.
        order: 0 for the nearest element, or 1 for linear interpolation.
        mode: How `a b c` goes on: "constant" with `cval`, "nearest" with `c c`, "wrap" with `a b`,
            "mirror" with `b a`, or "reflect" with `c b`. As in JAX, it is extended before it is
            interpolated, so SciPy's names for "constant" and "wrap" start with "grid-".

    >>> map_coordinates([[0.0, 10.0], [20.0, 30.0]], [[0.5, 1.0], [0.5, 0.25]], order=1)
    Array([15. , 22.5], dtype=float64)
    """
    if order not in (0, 1):
        raise error(NotImplementedError, f"map_coordinates has the orders 0 and 1, not {order}")
    if mode not in _EXTENSIONS:
        raise error(NotImplementedError, f"the modes are {list(_EXTENSIONS)}, not {mode!r}")
    x = as_array(input)
    given = coordinates if isinstance(coordinates, Sequence) else list(as_array(coordinates))
    require(len(given) == x.ndim > 0, f"{x.type} needs {x.ndim} coordinates, not {len(given)}")
    require(x.size > 0, f"the empty {x.type} cannot be sampled")
    places = fnp.broadcast_arrays(*given)
    require(all(c.dtype.kind != "c" for c in places), "coordinates must be real", TypeError)
    fill = cast_whole(as_operand(cval), x.dtype)

    def line(whole: Array, n: int) -> _Line:
        return _Line(_EXTENSIONS[mode](p.cast(whole, INT64), n), (whole >= 0) & (whole < n))

    def value_at(lines: Sequence[_Line]) -> Array:
        positions, inside = zip(*lines)
        found = elements(x, positions)
        if mode != "constant":
            return found
        return fnp.where(functools.reduce(operator.and_, inside), found, fill)

    if not any(is_inexact(c.dtype) for c in places):
        return value_at(list(map(line, places, x.shape)))
    places = list(map(p.at_least_single, promote_inexact(*places)))
    if order == 0:
        nearest = value_at([line(lax.round(c), n) for c, n in zip(places, x.shape)])
        is_unknown = functools.reduce(operator.or_, map(fnp.isnan, places))
        return fnp.where(is_unknown, fnp.nan, nearest) if is_inexact(x.dtype) else nearest
    dtype = real_dtype(p.at_least_single(promote_inexact(fill)[0]).dtype)
    intervals = [
        Interval(line(low, n), line(low + 1, n), p.cast(c - low, dtype))
        for c, low, n in zip(places, map(p.floor, places), x.shape)
    ]
    mixed = blend(value_at, intervals)
    return p.cast(mixed if is_inexact(x.dtype) else lax.round(mixed), x.dtype)


follow_precision(__name__)
