"""Comparisons, tests of values, and logic."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.modes import state
from funcarr.core.types import BOOL, UINT64, ArrayType, is_inexact
from funcarr.eager.borrowing import on_numpy_arrays
from funcarr.eager.plans import planned
from funcarr.eager.precision import in_32_bits
from funcarr.lax import complex_order
from funcarr.lax.promotion import (
    aligned,
    as_operand,
    binary,
    common_shape,
    promote_inexact,
)
from funcarr.numpy.arguments import no_out
from funcarr.numpy.conversion import asarray
from funcarr.numpy.lifting import as_ufunc, like_ufunc

__all__ = [
    "allclose", "array_equal", "array_equiv", "equal", "greater", "greater_equal", "isclose",
    "iscomplex", "isfinite", "isinf", "isnan", "isneginf", "isposinf", "isreal", "less",
    "less_equal", "logical_and", "logical_not", "logical_or", "logical_xor", "not_equal", "signbit",
]  # fmt: skip


def _is_integer(x: object) -> bool:
    return x.type.dtype.kind in "iu" if isinstance(x, Array) else type(x) is int


def _promotes_exactly(x: object) -> bool:
    """Whether comparing with `x` needs no care, unless the other operand does."""
    if isinstance(x, Array):
        return not x.weak and x.type.dtype != UINT64
    return type(x) is float or (type(x) is int and 0 <= x < 128)


def _comparison(
    ufunc: np.ufunc, primitive: Callable[[Array, Array], Array]
) -> Callable[[ArrayLike, ArrayLike], Array]:
    """A comparison that is exact between any two integers, which no one dtype may hold."""
    promoted = binary(ufunc, primitive)

    @functools.wraps(promoted)
    def compare(x1: ArrayLike, x2: ArrayLike, /) -> Array:
        if _promotes_exactly(x1) and _promotes_exactly(x2):
            return promoted(x1, x2)
        if state.narrows:
            return in_32_bits(compare, (x1, x2), {}, 2)
        if type(x1) is np.ndarray or type(x2) is np.ndarray:
            return on_numpy_arrays(compare, x1, x2)
        x1, x2 = as_operand(x1), as_operand(x2)
        if not (_is_integer(x1) and _is_integer(x2)):
            return promoted(x1, x2)
        if type(x1) is int or type(x2) is int:
            return with_number(x1, x2)
        x1, x2 = asarray(x1), asarray(x2)
        is_mixed = x1.dtype.kind != x2.dtype.kind and UINT64 in (x1.dtype, x2.dtype)
        return across_signs(x1, x2) if is_mixed else promoted(x1, x2)

    def with_number(x1: Any, x2: Any) -> Array:
        if type(x1) is type(x2):
            return asarray(ufunc(x1, x2))
        try:
            return promoted(x1, x2)
        except OverflowError:  # the number lies beyond every element, as it lies beyond 0
            x, result = (x2, ufunc(x1, 0)) if type(x1) is int else (x1, ufunc(0, x2))
            return p.full(result, ArrayType(x.shape, BOOL))

    @planned(2, ufunc)
    def across_signs(x1: Array, x2: Array) -> Array:
        x1, x2 = aligned(x1, x2)
        signed, if_negative = (x2, ufunc(0, -1)) if x1.dtype == UINT64 else (x1, ufunc(-1, 0))
        as_unsigned = primitive(p.cast(x1, UINT64), p.cast(x2, UINT64))
        return p.select(less(signed, 0), asarray(if_negative), as_unsigned)

    return compare


equal = as_ufunc(_comparison(np.equal, p.equal))
not_equal = as_ufunc(_comparison(np.not_equal, p.not_equal))
less = as_ufunc(_comparison(np.less, complex_order.less))
less_equal = as_ufunc(_comparison(np.less_equal, complex_order.less_equal))


@as_ufunc
def greater(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 > x2`, element by element."""
    return less(x2, x1)


@as_ufunc
def greater_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 >= x2`, element by element."""
    return less_equal(x2, x1)


def truth(x: ArrayLike) -> Array:
    """Whether each element is not zero."""
    return asarray(x, BOOL)


@as_ufunc
@planned(2, np.logical_and)
def logical_and(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether both are true."""
    return truth(x1) & truth(x2)


@as_ufunc
@planned(2, np.logical_or)
def logical_or(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether either is true."""
    return truth(x1) | truth(x2)


@as_ufunc
@planned(2, np.logical_xor)
def logical_xor(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Whether just one is true."""
    return truth(x1) ^ truth(x2)


@planned(1, np.logical_not)
def logical_not(x: ArrayLike, /) -> Array:
    """Whether it is false."""
    return ~truth(x)


def _never(x: Array) -> Array:
    return p.zeros(ArrayType(x.shape, BOOL))


@planned(1, np.isnan)
def isnan(x: ArrayLike, /) -> Array:
    """Whether each element is NaN, in either part."""
    x = asarray(x)
    return p.not_equal(x, x) if is_inexact(x.dtype) else _never(x)


@planned(1, np.isinf)
def isinf(x: ArrayLike, /) -> Array:
    """Whether each element is infinite, in either part."""
    x = asarray(x)
    if x.dtype.kind == "c":
        return isinf(p.real(x)) | isinf(p.imag(x))
    return abs(x) == math.inf if is_inexact(x.dtype) else _never(x)


@planned(1, np.isfinite)
def isfinite(x: ArrayLike, /) -> Array:
    """Whether each element is neither infinite nor NaN."""
    x = asarray(x)
    if x.dtype.kind == "c":
        return isfinite(p.real(x)) & isfinite(p.imag(x))
    return abs(x) < math.inf if is_inexact(x.dtype) else ~_never(x)


def isposinf(x: ArrayLike, /, out: None = None) -> Array:
    """Whether each element is positive infinity."""
    no_out(out)
    return greater_equal(x, math.inf)


def isneginf(x: ArrayLike, /, out: None = None) -> Array:
    """Whether each element is negative infinity."""
    no_out(out)
    return less_equal(x, -math.inf)


@like_ufunc
def signbit(x: Array, /) -> Array:
    """Whether the sign bit is set, as it is in -0.0."""
    return p.copysign(p.like(1, x), x) < 0


@planned(1)
def iscomplex(x: ArrayLike) -> Array:
    """Whether each element has an imaginary part that is not zero."""
    x = asarray(x)
    return p.imag(x) != 0 if x.dtype.kind == "c" else _never(x)


@planned(1)
def isreal(x: ArrayLike) -> Array:
    """Whether each element's imaginary part is zero."""
    x = asarray(x)
    return p.imag(x) == 0 if x.dtype.kind == "c" else ~_never(x)


@planned(2)
def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-05,
    atol: ArrayLike = 1e-08,
    equal_nan: bool = False,
) -> Array:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    a, b = promote_inexact(a, b)
    close = ((abs(a - b) <= abs(b) * rtol + atol) & isfinite(b)) | (a == b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close


@planned(2)
def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-05,
    atol: ArrayLike = 1e-08,
    equal_nan: bool = False,
) -> Array:
    """Whether `isclose` holds everywhere."""
    return isclose(a, b, rtol, atol, equal_nan).all()


@planned(2)
def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Array:
    """Whether two arrays have the same shape and elements."""
    a1, a2 = asarray(a1), asarray(a2)
    if a1.shape != a2.shape:
        return asarray(False)
    return (equal(a1, a2) | (isnan(a1) & isnan(a2)) if equal_nan else equal(a1, a2)).all()


@planned(2)
def array_equiv(a1: ArrayLike, a2: ArrayLike) -> Array:
    """Whether two arrays broadcast to the same shape and elements."""
    a1, a2 = asarray(a1), asarray(a2)
    try:
        common_shape(a1.shape, a2.shape)
    except ValueError:
        return asarray(False)
    return equal(a1, a2).all()
