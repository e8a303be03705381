"""Taking a trend out of a signal."""

import itertools

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.types import real_dtype
from funcarr.eager.plans import planned
from funcarr.lax.promotion import promote_inexact
from funcarr.numpy.analysis.common import require
from funcarr.numpy.arguments import Integers, as_axis, as_integers, check_option

__all__ = ["detrend"]


def _without_line(rows: Array) -> Array:
    """Centred times are orthogonal to a constant, so the two parts of the fit are independent."""
    n, centred = rows.shape[-1], rows - rows.mean(-1, keepdims=True)
    if n < 2:
        return centred
    times = (fnp.arange(n, dtype=real_dtype(rows.dtype)) - (n - 1) / 2) / n
    slope = (centred * times).sum(-1, keepdims=True) * (12 * n / (n * n - 1))
    return centred - slope * times


@planned(1)
def detrend(
    data: ArrayLike, axis: int = -1, type: str = "linear", bp: Integers = 0,
    overwrite_data: bool | None = None,
) -> Array:  # fmt: skip
    """The data less their mean, if `type` is "constant", or else their least-squares line.

    A line is fitted to each stretch between the positions `bp`. Nothing is ever overwritten.

    >>> detrend([1.0, 3.0, 5.0, 9.0]).round(6)
    Array([ 0.4, -0.2, -0.8,  0.6], dtype=float64)
    """
    check_option("type", type, ("linear", "constant", "l", "c"))
    (x,) = promote_inexact(data)
    axis = as_axis(axis, x.ndim)
    if type[0] == "c":
        return x - x.mean(axis, keepdims=True)
    ends = sorted({0, *as_integers(bp), x.shape[axis]})
    require(ends[0] == 0 and ends[-1] == x.shape[axis], f"the breakpoints {bp} leave the signal")
    rows = p.at_least_single(p.move_axis(x, axis, -1))
    pieces = [_without_line(rows[..., start:stop]) for start, stop in itertools.pairwise(ends)]
    return p.cast(p.move_axis(fnp.concatenate(pieces or [rows], -1), -1, axis), x.dtype)
