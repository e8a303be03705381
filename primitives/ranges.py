"""Lengths and products that leave the range of floats no sooner than they must.

A long one is computed plainly, and again with care only if a result looks wrong.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import FLOAT32, INT64, Axes, is_inexact, spliced
from funcarr.primitives.lengths import is_in_range, rescaled_length, sum_of_squares
from funcarr.primitives.rewrites import Simplifier
from funcarr.primitives.special.rare import mended, rare
from funcarr.scalar import formats

_LONGEST_UNBRANCHED = 16  # up to here care costs less than a branch, which would end a fused loop
_SHORT_ROW = 4

_short_length = rare(
    "short_length", lambda *xs: functools.reduce(p.hypot, xs), *[(-2, 2)] * _SHORT_ROW
)


def length(simplifier: Simplifier, x: Array, axes: Axes) -> Array:
    count, total = math.prod(x.shape[k] for k in axes), sum_of_squares(x, axes)
    if 0 < count <= _SHORT_ROW and x.dtype.kind != "c":
        elements = [*_elements(x, axes), *[p.like(0, x)] * (_SHORT_ROW - count)]
        return mended(_short_length, ~is_in_range(total, x, axes), p.sqrt(total), *elements)
    if count <= _LONGEST_UNBRANCHED:
        return rescaled_length(x, axes, total)

    # A batched loop of at most one step. Unlike a branch, it can be tiled along the rows.
    def body(is_wrong: Array, value: Array, x: Array) -> list[Array]:
        return [p.zeros(is_wrong.type), p.select(is_wrong, rescaled_length(x, axes, value), value)]

    is_wrong = ~is_in_range(total, x, axes)
    return simplifier.loop(body, is_wrong, p.select(is_wrong, total, p.sqrt(total)), x)[1]


def product(simplifier: Simplifier, x: Array, axes: Axes) -> Array | None:
    """NumPy multiplies from left to right, where neighbours may cancel that lanes keep apart."""
    if not is_inexact(x.dtype) or not x.size:
        return None
    if formats.is_half(x.dtype):
        return p.cast(p.reduce_prod(p.cast(x, FLOAT32), axes=axes), x.dtype)
    if math.prod(x.shape[k] for k in axes) <= _LONGEST_UNBRANCHED:
        return functools.reduce(p.multiply, _elements(x, axes))
    if x.dtype.kind == "c":
        # A reduction would keep each part by itself. Neighbours are paired, as they may cancel
        # where distant factors would overflow together.
        quick = p.by_halves(p.multiply, x, axes)
    else:
        quick = simplifier.as_it_is(p.reduce_prod, x, axes=axes)
    is_normal = (abs(quick) >= float(np.finfo(x.dtype).tiny)) & (abs(quick) < math.inf)

    def careful(x: Array, quick: Array, is_sound: Array) -> Array:
        return p.select(is_sound, quick, _last_running_product(x, axes))

    def unless_zero(x: Array, quick: Array, is_normal: Array) -> Array:
        """A factor that is 0 is the usual cause, and is quicker to look for."""
        is_sound = is_normal | ((quick == 0) & p.reduce_sum(x == 0, axes=axes))
        return unless(is_sound, careful, x, quick)

    def unless(is_sound: Array, mend: Callable[..., Array], x: Array, quick: Array) -> Array:
        is_needed = p.cast(p.reduce_sum(~is_sound, axes=tuple(range(is_sound.ndim))), INT64)
        return simplifier.branch(is_needed, [lambda x, quick, _: quick, mend], x, quick, is_sound)

    return unless(is_normal, unless_zero, x, quick)


def _as_rows(x: Array, axes: Axes) -> Array:
    kept = p.other_axes(x.ndim, axes)
    shape = (*(x.shape[k] for k in kept), math.prod(x.shape[k] for k in axes))
    return p.reshape_to(p.permute(x, (*kept, *axes)), shape)


def _elements(x: Array, axes: Axes) -> list[Array]:
    """One array for each position along these axes, in NumPy's order."""

    def element(index: tuple[int, ...]) -> Array:
        window = p.whole_window(x.shape)
        for axis, k in zip(axes, index):
            window = spliced(window, axis, range(k, k + 1))
        shape = tuple(x.shape[k] for k in p.other_axes(x.ndim, axes))
        return p.reshape_to(p.take_window(x, window=window), shape)

    return list(map(element, np.ndindex(*(x.shape[k] for k in axes))))


def _last_running_product(x: Array, axes: Axes) -> Array:
    rows = _as_rows(x, axes)
    running, count = p.cumprod(rows, axis=rows.ndim - 1, reverse=False), rows.shape[-1]
    return p.reshape_to(
        p.take_range(running, rows.ndim - 1, range(count - 1, count)), rows.shape[:-1]
    )
