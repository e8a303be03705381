"""Lengths and products that leave the range of floats no sooner than they must.

A long one is computed plainly, and again with care only if a result looks wrong.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.interpret import build
from funcarr.core.types import INT64, Axes, spliced
from funcarr.primitives.lengths import is_in_range, rescaled_length, sum_of_squares
from funcarr.transforms.control.cond import cond

_LONGEST_UNBRANCHED = 16  # up to here care costs less than a branch, which would end a fused loop


def length(x: Array, axes: Axes) -> Array:
    total = sum_of_squares(x, axes)
    if math.prod(x.shape[k] for k in axes) <= _LONGEST_UNBRANCHED:
        return rescaled_length(x, axes, total)
    return _either(
        is_in_range(total, x, axes),
        lambda x, total: p.sqrt(total),
        lambda x, total: rescaled_length(x, axes, total),
        x,
        total,
    )


def product(x: Array, axes: Axes, in_any_order: Callable[[], Array]) -> Array:
    """NumPy multiplies from left to right, where neighbours may cancel that lanes keep apart."""
    if math.prod(x.shape[k] for k in axes) <= _LONGEST_UNBRANCHED:
        return _written_out(x, axes)
    quick = in_any_order()
    is_normal = (abs(quick) >= float(np.finfo(x.dtype).tiny)) & (abs(quick) < math.inf)

    def careful(x: Array, quick: Array, is_normal: Array) -> Array:
        return p.select(is_normal, quick, _last_running_product(x, axes))

    return _either(is_normal, lambda x, quick, _: quick, careful, x, quick, is_normal)


def _as_rows(x: Array, axes: Axes) -> Array:
    kept = p.other_axes(x.ndim, axes)
    shape = (*(x.shape[k] for k in kept), math.prod(x.shape[k] for k in axes))
    return p.reshape_to(p.permute(x, (*kept, *axes)), shape)


def _written_out(x: Array, axes: Axes) -> Array:
    def factor(index: tuple[int, ...]) -> Array:
        window = p.whole_window(x.shape)
        for axis, k in zip(axes, index):
            window = spliced(window, axis, range(k, k + 1))
        return p.take_window(x, window=window)

    y = functools.reduce(p.multiply, map(factor, np.ndindex(*(x.shape[k] for k in axes))))
    return p.reshape_to(y, tuple(x.shape[k] for k in p.other_axes(x.ndim, axes)))


def _last_running_product(x: Array, axes: Axes) -> Array:
    rows = _as_rows(x, axes)
    running, count = p.cumprod(rows, axis=rows.ndim - 1, reverse=False), rows.shape[-1]
    return p.reshape_to(
        p.take_range(running, rows.ndim - 1, range(count - 1, count)), rows.shape[:-1]
    )


def _either(
    is_sound: Array, plain: Callable[..., Array], careful: Callable[..., Array], *operands: Array
) -> Array:
    """`plain(*operands)` if every result is sound, and otherwise `careful(*operands)`."""
    is_needed = p.reduce_sum(~is_sound, axes=tuple(range(is_sound.ndim)))
    types = [x.type for x in operands]
    branches = tuple(build(lambda *xs, f=f: [f(*xs)], types) for f in (plain, careful))
    return cond(p.cast(is_needed, INT64), *operands, branches=branches)[0]
