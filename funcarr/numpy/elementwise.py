"""Elementwise functions that are not ufuncs in NumPy."""

import math
import operator
from collections.abc import Sequence
from typing import overload

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.tracer import as_strong, is_weak
from funcarr.core.types import FLOAT32, FLOAT64, NDArray, is_inexact
from funcarr.eager.plans import planned
from funcarr.eager.precision import weakened
from funcarr.lax import complex_order
from funcarr.lax.promotion import aligned, promote, promote_inexact
from funcarr.numpy import ufuncs
from funcarr.numpy.arguments import Fills, no_out
from funcarr.numpy.conversion import asarray
from funcarr.numpy.dtypes import finfo, iscomplexobj
from funcarr.numpy.lifting import by_parts
from funcarr.numpy.logic import truth

__all__ = [
    "angle", "around", "clip", "imag", "nan_to_num", "real", "round", "select", "sinc",
    "where",
]  # fmt: skip

_SINC_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in range(11)]


@overload
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, /) -> Array: ...
@overload
def where(
    condition: ArrayLike, /, *, size: int | None = None, fill_value: Fills = None
) -> tuple[Array, ...]: ...
def where(
    condition: ArrayLike, x: ArrayLike | None = None, y: ArrayLike | None = None, /, *,
    size: int | None = None, fill_value: Fills = None,
) -> Array | tuple[Array, ...]:  # fmt: skip
    """`x` where the condition holds and `y` elsewhere; with neither, `nonzero(condition)`.

    What is not chosen adds nothing to a derivative, even if it is NaN.

    Args:
        condition: Booleans, or numbers that count as true unless they are 0.
        x: The values where it holds. All three are broadcast together.
        y: The values elsewhere.
        size: Without `x` and `y`, how many indices to give. `jit` needs it.
        fill_value: What pads those indices up to `size`.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.grad(lambda x: np.where(x > 0, np.sqrt(x), 2 * x))(-1.0)
    Array(2., dtype=float64)
    """
    if x is None and y is None:
        return asarray(condition).nonzero(size=size, fill_value=fill_value)
    if x is None or y is None or size is not None or fill_value is not None:
        raise error(ValueError, "`where` takes both `x` and `y`, or else `size` and `fill_value`")
    chosen = _chosen(condition, x, y)
    return weakened(chosen) if is_weak(x) and is_weak(y) else as_strong(chosen)


@planned(3, np.where)
def _chosen(condition: ArrayLike, x: ArrayLike, y: ArrayLike) -> Array:
    return p.select(*aligned(truth(condition), *promote(x, y)))


@planned(3)
def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> Array:
    """For each element, the choice whose condition is the first to hold."""
    if len(condlist) != len(choicelist) or not len(condlist):
        counts = f"{len(condlist)} and {len(choicelist)}"
        raise error(ValueError, f"`select` needs conditions and as many choices, not {counts}")
    result, *choices = promote(default, *choicelist)
    for condition, choice in reversed(list(zip(condlist, choices))):
        result = where(condition, choice, result)
    return result


@planned(3)
def clip(
    x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None, out: None = None,
    *, a_min: ArrayLike | None = None, a_max: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """`x` limited to a range. The slope is 1 on the closed range and 0 outside it.

    >>> import funcarr.numpy as np
    >>> np.clip(np.array([-2.0, 0.5, 2.0]), 0, 1)
    Array([0. , 0.5, 1. ], dtype=float64)
    """
    no_out(out)
    if a_min is not None or a_max is not None:
        if min is not None or max is not None:
            raise error(ValueError, "`clip` takes `min` and `max` or `a_min` and `a_max`, not both")
        min, max = a_min, a_max
    x = x if type(x) in (int, float) or isinstance(x, Array) else asarray(x)
    if isinstance(x, Array) and x.dtype.kind in "iu" and not x.weak:
        limits = np.iinfo(x.dtype)  # a Python bound that the dtype cannot reach limits nothing
        min = None if type(min) is int and min <= limits.min else min
        max = None if type(max) is int and max >= limits.max else max
    x, *bounds = promote(x, *(bound for bound in (min, max) if bound is not None))
    if not bounds:
        return asarray(x)
    if len(bounds) == 1 and not is_inexact(x.dtype):
        return (ufuncs.minimum if min is None else ufuncs.maximum)(x, bounds[0])
    low = complex_order.identity(p.reduce_max, x) if min is None else bounds[0]
    high = complex_order.identity(p.reduce_min, x) if max is None else bounds[-1]
    return complex_order.clip(*aligned(x, low, high))


def _scales_exactly(a: object, decimals: object = 0, out: None = None) -> bool:
    is_float = isinstance(a, Array | np.ndarray) and a.dtype.char in "fd"
    return is_float and type(decimals) is int and 0 < decimals <= 22


def _round_on_numpy(a: NDArray, decimals: int, out: None = None) -> NDArray:
    rounded = a.round(decimals)
    overflows = np.isinf(rounded)
    return np.where(overflows, a, rounded) if np.count_nonzero(overflows) else rounded


@planned(1, _round_on_numpy, _scales_exactly)
def round(a: ArrayLike, decimals: int = 0, out: None = None) -> Array:
    """`a` rounded to a number of decimals, with halves going to the even digit."""
    no_out(out)
    x, decimals = asarray(a), operator.index(decimals)
    if not is_inexact(x.dtype) and decimals >= 0:
        return x
    if not decimals:
        return ufuncs.rint(x)
    scale = 10.0 ** min(abs(decimals), 308)

    def rounded(part: Array) -> Array:
        if decimals < 0:
            return p.rint(part / scale) * scale
        scaled = part * scale  # what overflows here has no digits to lose
        return p.select(abs(scaled) < math.inf, p.rint(scaled) / scale, p.stop_gradient(part))

    wide = FLOAT64 if not is_inexact(x.dtype) else FLOAT32 if x.itemsize == 2 else x.dtype
    return p.cast(by_parts(rounded, p.cast(x, wide)), x.dtype)


around = round


@planned(1)
def real(val: ArrayLike, /) -> Array:
    """The real part."""
    x = asarray(val)
    return p.real(x) if x.dtype.kind == "c" else x


@planned(1)
def imag(val: ArrayLike, /) -> Array:
    """The imaginary part."""
    x = asarray(val)
    return p.imag(x) if x.dtype.kind == "c" else p.zeros(x.type)


@planned(1)
def angle(z: ArrayLike, deg: bool = False) -> Array:
    """The angle of a complex number from the positive real axis."""
    radians = ufuncs.arctan2(imag(z) if iscomplexobj(z) else 0, real(z))
    return ufuncs.rad2deg(radians) if deg else radians


def _sinc_on_numpy(x: NDArray) -> NDArray:
    """Only derivatives need the series."""
    y = x * math.pi
    return np.where(y == 0, 1, np.sin(y) / y)


@planned(1, _sinc_on_numpy)
def sinc(x: ArrayLike, /) -> Array:
    """`sin(pi x) / (pi x)`, with accurate derivatives at and near 0."""
    y = promote_inexact(x)[0] * math.pi
    is_small = abs(y) < 1  # where the quotient's derivatives cancel, and a series takes over
    square, far = ufuncs.square(p.gate(is_small, y)), p.select(is_small, p.like(1, y), y)
    series = p.like(_SINC_SERIES[-1], y)
    for coefficient in _SINC_SERIES[-2::-1]:
        series = series * square + coefficient
    return p.select(is_small, series, p.sin(far) / far)


@planned(1)
def nan_to_num(
    x: ArrayLike, copy: bool = True, nan: ArrayLike = 0.0, posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """`x` with NaN and infinities replaced, the latter by the largest finite values by default."""
    x = asarray(x)
    if not is_inexact(x.dtype):
        return x
    limits = finfo(x.dtype)
    high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf

    def replaced(part: Array) -> Array:
        found = part != part, part == math.inf, part == -math.inf
        return select(found, [asarray(v, limits.dtype) for v in (nan, high, low)], part)

    return by_parts(replaced, x)
