"""Euclidean lengths, and what gives an absolute value honest second derivatives at 0."""

import math
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import result_type, sample
from funcarr.core.types import FLOAT32, FLOAT64, ArrayType, Axes, DType, NDArray, real_dtype
from funcarr.primitives import kinds, rules
from funcarr.primitives.arithmetic import over_length
from funcarr.primitives.elementwise import elementwise
from funcarr.primitives.rules import Operation
from funcarr.scalar.formats import is_half
from funcarr.scalar.monoids import SUM

__all__ = ["euclidean_length", "kinked", "length", "penalty", "squared_size"]


def length(x: Array, axes: Axes) -> Array:
    """The root of the sum of `|x| ** 2` over these axes, which are not negative.

    It overflows or underflows only if the result does. At 0 its slope is 0, its square has the
    true second derivative, and other functions of it have NaN.
    """
    return p.cast(
        euclidean_length(p.at_least_single(x), axes=tuple(sorted(axes))), real_dtype(x.dtype)
    )


def squared_size(x: Array) -> Array:
    """`|x| ** 2`, with no kink."""
    return p.real(x) ** 2 + p.imag(x) ** 2 if x.dtype.kind == "c" else x**2


def sum_of_squares(x: Array, axes: Axes) -> Array:
    if x.dtype == FLOAT64 and len(axes) == x.ndim:  # a product stores no squares
        return p.contract_labelled(x, axes, x, axes, ())
    return p.reduce_sum(squared_size(x), axes=axes)


def _limits(dtype: DType, count: int) -> tuple[float, float]:
    """The least sum of so many squares that has all its digits, and a scale that rescues any."""
    format = np.finfo(dtype)
    return float(format.tiny) * max(count, 1), 2.0 ** (7 * format.maxexp // 10)


def is_in_range(total: Array, x: Array, axes: Axes) -> Array:
    least, _ = _limits(total.dtype, math.prod(x.shape[k] for k in axes))
    return (total >= least) & (total < math.inf)


def rescaled_length(x: Array, axes: Axes, total: Array) -> Array:
    """The length, from elements that are scaled where their sum of squares is out of range."""
    least, scale = _limits(total.dtype, math.prod(x.shape[k] for k in axes))

    def factor(up: float) -> Array:
        down = p.select(total < math.inf, p.like(1, total), p.like(1 / up, total))
        return p.select(total < least, p.like(up, total), down)

    factors = p.unreduce(factor(scale), x, axes)
    parts = (p.real(x), p.imag(x)) if x.dtype.kind == "c" else (x,)
    squares = [(part * factors) ** 2 for part in parts]
    return p.sqrt(p.reduce_sum(sum(squares[1:], squares[0]), axes=axes)) * factor(1 / scale)


def _total(x: NDArray, axes: Axes) -> Any:
    if x.dtype.kind == "c":
        return _total(x.real, axes) + _total(x.imag, axes)
    if x.dtype is FLOAT64 and len(axes) == x.ndim:
        return np.vdot(x, x)
    return p.reduce_sum.evaluate(np.square(x), axes)


def _length(x: NDArray, axes: Axes) -> Any:
    total = _total(x, axes)
    least, scale = _limits(total.dtype, x.size // max(total.size, 1))
    low, high = (total.min(), total.max()) if total.ndim and total.size else (total, total)
    if not total.size or least <= low <= high < math.inf:
        return np.sqrt(total)
    # Only the rows that need it are done again, as a few zeros are common.
    result, again = np.asarray(np.sqrt(total)), ~((total >= least) & (total < math.inf))
    rows = np.moveaxis(x, axes, range(-len(axes), 0))[again]
    factors = np.where(total[again] < least, scale, 1 / scale).astype(total.dtype)
    inner = tuple(range(1, rows.ndim))
    parts = (rows.real, rows.imag) if x.dtype.kind == "c" else (rows,)
    totals = sum(_total(part * np.expand_dims(factors, inner), inner) for part in parts)
    result[again] = np.sqrt(totals) / factors
    return result


def _length_type(x: ArrayType, axes: Axes) -> ArrayType:
    rules.require_dtype("length", "fc", x)
    rules.require(not is_half(x.dtype), "length", "single or double precision", x)
    return ArrayType(result_type(p.reduce_sum, [x], (("axes", axes),)).shape, real_dtype(x.dtype))


def _length_jvp(t: Array, y: Array, x: Array, axes: Axes) -> Array:
    # One quotient for each row is quicker than one for each element, once its length is moderate.
    limit = 2.0 ** (np.finfo(y.dtype).maxexp // 3)
    down = p.select(y > limit, p.like(limit**-2, y), p.like(1, y))
    scale = p.select(y < 1 / limit, p.like(limit**2, y), down)
    parts = (p.real, p.imag) if x.dtype.kind == "c" else (lambda v: v,)
    terms = [part(t) * (part(x) * p.unreduce(scale, x, axes)) for part in parts]
    total = p.reduce_sum(p.accumulate(*terms) if terms[1:] else terms[0], axes=axes)
    return over_length(total, y * scale)


euclidean_length: Operation = kinds.Reduce(
    "euclidean_length",
    type_rule=_length_type,
    evaluate=_length,
    batch=lambda xs, _, axes: euclidean_length(*xs, axes=rules.shifted(axes)),
    jvp=(_length_jvp,),
    monoid=SUM,
    square=sum_of_squares,
    simplify=lambda simplifier, x, axes: p.ranges.length(simplifier, x, axes),
    expand=lambda x, axes: rescaled_length(x, axes, sum_of_squares(x, axes)),
    samples=lambda rng: [
        sample(rules.random_array(rng, shape, dtype), axes=axes)
        for dtype in (FLOAT64, FLOAT32, "c16")
        for shape, axes in [((41,), (0,)), ((5, 19), (0,)), ((5, 19), (1,)), ((2, 6, 3), (0, 2))]
    ],
    costly=True,
)


def _slope_unless_zero(x: Array) -> Array:
    return p.select(x == 0, p.like(math.nan, x), p.sign(x))


_kinked_tangent: Operation = elementwise(
    "kinked_tangent",
    lambda t, x: np.where(t == 0, t, t * np.where(x == 0, x.dtype.type(math.nan), np.sign(x))),
    None,
    lambda dt, y, t, x: _kinked_tangent(dt, x),
    None,
    transpose=lambda ct, t, x: (ct * _slope_unless_zero(x), None),
    expand=lambda t, x: p.select(t == 0, t, t * _slope_unless_zero(x)),
    kinds="f",
)
"""The tangent of `kinked`. An element that does not move stays at rest, even on the kink."""

kinked: Operation = elementwise(
    "kinked",
    np.absolute,
    None,
    lambda t, y, x: _kinked_tangent(t, x),
    expand=lambda x: p.absolute(x),
    square=squared_size,
    kinds="f",
    is_exact=True,
)
"""`|x|` as it appears inside a derivative, where its own slope at 0 is NaN.

The second derivative of `g(|x|)` holds `g''` times the slope of `|x|` twice over. With the slope 0
that `abs` has, that would be a false 0.
"""

penalty: Operation = elementwise(
    "penalty",
    np.absolute,
    None,
    arity=1,
    joint_jvp=lambda xs, ts: (p.absolute(*xs), ts[0] * p.sign(*xs)),
    expand=lambda x: p.absolute(x),
    kinds="f",
)
"""`|x|` in a function that is linear in it, whose second derivative has no such term."""
