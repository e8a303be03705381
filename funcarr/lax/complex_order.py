"""Comparisons and extremes that also take complex numbers.

These are in NumPy's order: by real part, and then by imaginary part. Primitives order only reals.
"""

import math
from collections.abc import Callable

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive
from funcarr.core.types import Axes
from funcarr.primitives.arithmetic import one_or_nan
from funcarr.primitives.kinds import Reduce


class _Extended:
    """A primitive, with a composition for complex operands. NumPy's ufunc evaluates both."""

    def __init__(self, real: Primitive[Array], composition: Callable[[Array, Array], Array]):
        self._real, self._composition, self.evaluate = real, composition, real.evaluate

    def __call__(self, x: Array, y: Array) -> Array:
        return (self._composition if x.dtype.kind == "c" else self._real)(x, y)


def _comparison(real: Primitive[Array]) -> _Extended:
    def compare(x: Array, y: Array) -> Array:
        in_order = p.select(x.real == y.real, real(x.imag, y.imag), x.real < y.real)
        return in_order & (x == x) & (y == y)

    return _Extended(real, compare)


less, less_equal = _comparison(p.less), _comparison(p.less_equal)


def _with_slope_of(y: Array, mean: Array) -> Array:
    """`y`, derived as the mean of the values that tie for it. At NaN the slope is NaN."""
    return p.with_tangent_of(y, mean * one_or_nan(y))


def _either(x: Array, y: Array, x_wins: Array) -> Array:
    winner = p.select(x_wins | (x != x), x, y)
    return _with_slope_of(winner, p.select(x == y, x * 0.5 + y * 0.5, winner))


maximum = _Extended(p.maximum, lambda x, y: _either(x, y, less_equal(y, x)))
minimum = _Extended(p.minimum, lambda x, y: _either(x, y, less_equal(x, y)))


def clip(x: Array, low: Array, high: Array) -> Array:
    """The slope is 1 on the closed range."""
    if x.dtype.kind != "c":
        return p.clip(x, low, high)
    x = p.select(less_equal(low, x) | (x != x), x, low)
    x = p.select(less_equal(x, high) | (x != x), x, high)
    return _with_slope_of(x, x)


def _orders(reduction: Reduce, x: Array) -> bool:
    return x.dtype.kind == "c" and reduction in (p.reduce_max, p.reduce_min)


def identity(reduction: Reduce, x: Array) -> Array:
    """The scalar that changes no reduction of elements like those of `x`."""
    if not _orders(reduction, x):
        return p.like(reduction.monoid.identity(x.dtype), x)
    end = -math.inf if reduction is p.reduce_max else math.inf
    return p.like(complex(end, end), x)


def extreme(reduction: Reduce, x: Array, axes: Axes) -> tuple[Array, Array]:
    """The extreme of complex numbers, and which of them equal it. NaN beats every number."""
    x = p.stop_gradient(x)
    real = reduction(x.real, axes=axes)
    leads = x.real == p.unreduce(real, x, axes)
    imag = reduction(p.select(leads, x.imag, identity(reduction, x.imag)), axes=axes)
    has_nan = p.reduce_max(x != x, axes=axes)
    y = p.select(has_nan, p.like(complex(math.nan, math.nan), x), p.make_complex(real, imag))
    return y, (x == p.unreduce(y, x, axes)) | (x != x)


def reduced(reduction: Reduce, x: Array, axes: Axes) -> Array:
    """Any reduction, of any dtype."""
    if not _orders(reduction, x):
        return reduction(x, axes=axes)
    y, ties = extreme(reduction, x, axes)
    total, count = (p.reduce_sum(v, axes=axes) for v in (p.gate(ties, x), p.cast(ties, x.dtype)))
    return _with_slope_of(y, total / count)
