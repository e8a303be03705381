"""Piecewise linear interpolation."""

import numpy as np

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.types import FLOAT64
from funcarr.eager.plans import planned
from funcarr.numpy.analysis.common import require, vector
from funcarr.numpy.analysis.searching import searchsorted
from funcarr.numpy.arguments import check_option

__all__ = ["interp"]


def _one_period(x: Array, xp: Array, fp: Array, period: ArrayLike) -> tuple[Array, Array, Array]:
    """The points moved into one period, with a knot from each neighbouring period."""
    length = fnp.abs(as_array(period))
    length = p.checked(length, length != 0, ValueError, "period must not be zero")
    order = p.argsort(xp % length)
    xp, fp = p.take_last(xp % length, order), p.take_last(fp, order)
    knots = fnp.concatenate([xp[-1:] - length, xp, xp[:1] + length])
    return x % length, knots, fnp.concatenate([fp[-1:], fp, fp[:1]])


def _on_lines(x: Array, xp: Array, fp: Array) -> Array:
    """The values on the line through the nearest interval."""
    start = searchsorted(xp[1:-1], x, "right")
    ends = start, fnp.minimum(start + 1, len(xp) - 1)
    x0, x1, f0, f1 = (p.gather(table, i, batch=0) for table in (xp, fp) for i in ends)
    slope = fnp.where(x0 == x1, 0, (f1 - f0) / (x1 - x0))
    # From the right end at the last knot, to be exact there, and wherever the left is infinite.
    from_right = (x >= x1) | (fnp.isinf(f0) & (x != x0))
    knot, value = fnp.where(from_right, x1, x0), fnp.where(from_right, f1, f0)
    line = slope * (x - knot) + value
    level = (x == knot) | ((f0 == f1) & (x == x)) | (len(xp) == 1)
    return as_array(fnp.where(level & (line != line), value, line))


def _has_plain_ends(*args: object, period: object = None, **ends: object) -> bool:
    given = *args[3:], *ends.values(), period
    return len(args) >= 3 and {int, float, type(None)}.issuperset(map(type, given))


@planned(3, np.interp, _has_plain_ends)
def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | str | None = None,
    right: ArrayLike | str | None = None,
    period: ArrayLike | None = None,
) -> Array:
    """The values at `x` of the straight lines that join the points `(xp, fp)`, where `xp` rises.

    Beyond the ends it gives `left` and `right`: by default the end values, and for "extrapolate"
    the nearest line. A `period` leaves no ends.

    >>> import funcarr.numpy as fnp
    >>> fnp.interp([0.5, 3.0], [0, 1], [10, 20])
    Array([15., 20.], dtype=float64)
    """
    x, xp, fp = as_array(x), vector("xp", xp), vector("fp", fp)
    require("c" not in (x.dtype.kind, xp.dtype.kind), "x and xp must be real", TypeError)
    require(len(xp) == len(fp) > 0, f"interp got {len(xp)} places and {len(fp)} values")
    x, xp, fp = (p.cast(v, fnp.result_type(v.dtype, FLOAT64)) for v in (x, xp, fp))
    if period is not None:
        return _on_lines(*_one_period(x, xp, fp, period))
    result = _on_lines(x, xp, fp)
    for outside, given, end in ((x < xp[0], left, fp[0]), (x > xp[-1], right, fp[-1])):
        if isinstance(given, str):
            check_option("a named end", given, ("extrapolate",))
        else:
            result = fnp.where(outside, end if given is None else given, result)
    return result
