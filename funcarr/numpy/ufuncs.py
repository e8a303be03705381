"""NumPy's universal functions, which promote and broadcast their operands."""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import INT64, UINT64, is_inexact
from funcarr.eager.plans import planned
from funcarr.lax import complex_order
from funcarr.lax.keywords import by_keyword
from funcarr.lax.promotion import aligned, binary, ufunc_operands, unary
from funcarr.numpy.conversion import asarray
from funcarr.numpy.lifting import as_ufunc, by_parts, like_ufunc, promoting, with_converted_operands
from funcarr.primitives.arithmetic import LARGEST_INTEGER_POWER

_NEGATIVE_POWER = "Integers to negative integer powers are not allowed."

add = as_ufunc(binary(np.add, p.add))
subtract = as_ufunc(binary(np.subtract, p.subtract))
multiply = as_ufunc(binary(np.multiply, p.multiply))
divide = true_divide = as_ufunc(binary(np.divide, p.divide))
floor_divide = as_ufunc(binary(np.floor_divide, p.floor_divide))
remainder = mod = as_ufunc(binary(np.remainder, p.remainder))
fmod = binary(np.fmod, p.fmod)
maximum = as_ufunc(binary(np.maximum, complex_order.maximum))
minimum = as_ufunc(binary(np.minimum, complex_order.minimum))
logaddexp = as_ufunc(binary(np.logaddexp, p.logaddexp))
hypot = as_ufunc(binary(np.hypot, p.hypot))
arctan2 = atan2 = as_ufunc(binary(np.arctan2, p.arctan2))
copysign = binary(np.copysign, p.copysign)
nextafter = binary(np.nextafter, p.nextafter)
gcd = as_ufunc(by_keyword("x1", "x2")(binary(np.gcd, p.gcd)))
bitwise_and = as_ufunc(binary(np.bitwise_and, p.bitwise_and))
bitwise_or = as_ufunc(binary(np.bitwise_or, p.bitwise_or))
bitwise_xor = as_ufunc(binary(np.bitwise_xor, p.bitwise_xor))
left_shift = bitwise_left_shift = binary(np.left_shift, p.shift_left)
right_shift = bitwise_right_shift = binary(np.right_shift, p.shift_right)

negative = unary(np.negative, p.negative)
invert = bitwise_not = bitwise_invert = unary(np.invert, p.bitwise_not)
absolute = abs = unary(np.absolute, p.absolute)
fabs = unary(np.fabs, p.absolute)
sqrt = unary(np.sqrt, p.sqrt)
cbrt = unary(np.cbrt, p.cbrt)
exp = unary(np.exp, p.exp)
exp2 = unary(np.exp2, p.exp2)
expm1 = unary(np.expm1, p.expm1)
log = unary(np.log, p.log)
log1p = unary(np.log1p, p.log1p)
log2 = unary(np.log2, p.log2)
log10 = unary(np.log10, p.log10)
sin = unary(np.sin, p.sin)
cos = unary(np.cos, p.cos)
tan = unary(np.tan, p.tan)
arcsin = asin = unary(np.arcsin, p.arcsin)
arccos = acos = unary(np.arccos, p.arccos)
arctan = atan = unary(np.arctan, p.arctan)
sinh = unary(np.sinh, p.sinh)
cosh = unary(np.cosh, p.cosh)
tanh = unary(np.tanh, p.tanh)
arcsinh = asinh = unary(np.arcsinh, p.arcsinh)
arccosh = acosh = unary(np.arccosh, p.arccosh)
arctanh = atanh = unary(np.arctanh, p.arctanh)


def _checked_power(x: Array, y: Array) -> Array:
    if y.dtype.kind == "i":
        y = p.checked(y, y >= 0, ValueError, _NEGATIVE_POWER)
    return p.power(x, y)


_general_power = binary(np.power, _checked_power)
_power_of_arrays = planned(2, np.power)(_general_power)
float_power = planned(2, np.float_power)(binary(np.float_power, p.power))


@as_ufunc
def power(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 ** x2`, element by element. A small whole Python exponent becomes products."""
    if type(x1) is type(x2) is Array:
        return _power_of_arrays(x1, x2)
    if (type(x2) is not int and type(x2) is not float) or not (
        x2 == 0.5 or (-LARGEST_INTEGER_POWER <= x2 <= LARGEST_INTEGER_POWER and x2 == int(x2))
    ):
        return _general_power(x1, x2)
    return _raising_to(x2)(x1)


@functools.lru_cache(None, typed=True)
def _raising_to(exponent: float) -> Callable[[ArrayLike], Array]:
    """A function for each literal exponent, as those of one array find their plans soonest."""

    @planned(1)
    def raised(x: ArrayLike) -> Array:
        if not (isinstance(x, Array) and is_inexact(x.type.dtype)):
            x = ufunc_operands(np.power, x, exponent)[0]
        if exponent < 0 and x.dtype.kind in "iu":
            raise error(ValueError, _NEGATIVE_POWER)
        return p.sqrt(x) if exponent == 0.5 else p.integer_power(x, exponent=int(exponent))

    return raised


pow = power


@promoting
def positive(x: Array, /) -> Array:
    """`+x`."""
    return x


@promoting
def square(x: Array, /) -> Array:
    """`x * x`."""
    return p.integer_power(x, exponent=2)


@promoting
def reciprocal(x: Array, /) -> Array:
    """`1 / x`, in the dtype of `x`."""
    return p.reciprocal(x) if is_inexact(x.dtype) else p.gate(absolute(x) == 1, x)


@promoting
def conjugate(x: Array, /) -> Array:
    """The complex conjugate."""
    return p.conjugate(x) if x.dtype.kind == "c" else x


conj = conjugate


@like_ufunc
def sign(x: Array, /) -> Array:
    """-1, 0 or 1; for a complex number, `x / abs(x)`."""
    return p.direction(x) if x.dtype.kind == "c" else p.sign(x)


@promoting
def floor(x: Array, /) -> Array:
    """The greatest whole number that is not above `x`."""
    return p.floor(x) if is_inexact(x.dtype) else x


@promoting
def ceil(x: Array, /) -> Array:
    """The least whole number that is not below `x`."""
    return p.ceil(x) if is_inexact(x.dtype) else x


@by_keyword("x")
@promoting
def trunc(x: Array, /) -> Array:
    """`x` rounded towards zero."""
    return p.trunc(x) if is_inexact(x.dtype) else x


fix = trunc


@like_ufunc
def rint(x: Array, /) -> Array:
    """The nearest whole number, with halves going to the even one."""
    return by_parts(p.rint, x)


@like_ufunc
def modf(x: Array, /) -> tuple[Array, Array]:
    """The fractional and the whole part, both with the sign of `x`."""
    whole, side = p.trunc(x), copysign(1, p.stop_gradient(x))
    # Subtracting magnitudes keeps both the sign of a zero fraction and the slope 1 there.
    return p.gate(absolute(x) != math.inf, side * x - side * whole) * side, whole


@like_ufunc
def divmod(x1: Array, x2: Array, /) -> tuple[Array, Array]:
    """`x1 // x2` and `x1 % x2`."""
    return floor_divide(x1, x2), remainder(x1, x2)


@as_ufunc
@by_keyword("x1", "x2")
@like_ufunc
def lcm(x1: Array, x2: Array, /) -> Array:
    """The least common multiple."""
    return absolute(x1) // gcd(x1, x2) * absolute(x2)


@as_ufunc
@by_keyword("x1", "x2")
@like_ufunc
def fmax(x1: Array, x2: Array, /) -> Array:
    """The greater of the two, ignoring a NaN."""
    return maximum(p.select(x1 == x1, x1, x2), p.select(x2 == x2, x2, x1))


@as_ufunc
@by_keyword("x1", "x2")
@like_ufunc
def fmin(x1: Array, x2: Array, /) -> Array:
    """The lesser of the two, ignoring a NaN."""
    return minimum(p.select(x1 == x1, x1, x2), p.select(x2 == x2, x2, x1))


@like_ufunc
def heaviside(x1: Array, x2: Array, /) -> Array:
    """0 where `x1` is negative, 1 where it is positive, and `x2` where it is zero."""
    return p.select(x1 == 0, x2, p.relu(p.sign(x1)))


@like_ufunc
def logaddexp2(x1: Array, x2: Array, /) -> Array:
    """`log2(2**x1 + 2**x2)`, without overflow."""
    high, low = p.select(x1 < x2, x2, x1), p.select(x1 < x2, x1, x2)
    is_infinite_tie = (low == high) & (absolute(high) == math.inf)
    total = high + log1p(exp2(low - high)) * (1 / math.log(2))
    return p.select(is_infinite_tie, (low + high) / 2, total)


@promoting
def deg2rad(x: Array, /) -> Array:
    """Degrees as radians."""
    return x * (math.pi / 180)


@promoting
def rad2deg(x: Array, /) -> Array:
    """Radians as degrees."""
    return x * (180 / math.pi)


radians, degrees = deg2rad, rad2deg


def ldexp(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 * 2**x2`, for integer `x2`."""
    return _scaled(asarray(x1), asarray(x2))


@planned(2, np.ldexp)
def _scaled(x: Array, n: Array) -> Array:
    (x,) = ufunc_operands(np.fabs, x)
    if is_inexact(n.dtype) or n.dtype == UINT64:
        raise error(TypeError, f"ldexp needs an exponent that int64 holds, not {n.type}")
    return p.ldexp(*aligned(x, p.cast(n, INT64)))


@planned(1)  # NumPy's own gives the exponent -1 for NaN and infinity on Windows
@with_converted_operands
def frexp(x: Array, /) -> tuple[Array, Array]:
    """A fraction of magnitude in [1/2, 1) and an exponent, with `x = fraction * 2**exponent`."""
    return p.frexp_fraction(x), p.frexp_exponent(x)


@like_ufunc
def spacing(x: Array, /) -> Array:
    """The distance from `x` to the next float away from zero; in float16, as in NumPy, upwards."""
    x = p.stop_gradient(x)
    falls = x == -math.inf if x.dtype == np.float16 else x < 0
    return nextafter(x, p.select(falls, p.like(-math.inf, x), p.like(math.inf, x))) - x


@like_ufunc
def bitwise_count(x: Array, /) -> Array:
    """The number of bits that are set in the absolute value."""
    return p.cast(p.count_ones(absolute(x)), np.dtype(np.uint8))


if not TYPE_CHECKING:  # type checkers take the names that are defined here
    __all__ = [
        name
        for name, value in globals().items()
        if name[0] != "_" and getattr(value, "__module__", None) in (__name__, "funcarr.numpy")
    ]
