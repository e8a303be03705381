"""Elementwise arithmetic, comparison and selection."""

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.types import BOOL
from funcarr.lax.promotion import aligned, binary, promote, ufunc_operands, unary
from funcarr.primitives.arithmetic import LARGEST_INTEGER_POWER

add = binary(np.add, p.add)
subtract = binary(np.subtract, p.subtract)
multiply = binary(np.multiply, p.multiply)
divide = binary(np.divide, p.divide)
floor_divide = binary(np.floor_divide, p.floor_divide)
remainder = binary(np.remainder, p.remainder)
maximum = binary(np.maximum, p.maximum)
minimum = binary(np.minimum, p.minimum)
logaddexp = binary(np.logaddexp, p.logaddexp)
bitwise_and = binary(np.bitwise_and, p.bitwise_and)
bitwise_or = binary(np.bitwise_or, p.bitwise_or)
bitwise_xor = binary(np.bitwise_xor, p.bitwise_xor)
left_shift = binary(np.left_shift, p.shift_left)
right_shift = binary(np.right_shift, p.shift_right)
equal = binary(np.equal, p.equal)
not_equal = binary(np.not_equal, p.not_equal)
less = binary(np.less, p.less)
less_equal = binary(np.less_equal, p.less_equal)
negative = unary(np.negative, p.negative)
invert = unary(np.invert, p.bitwise_not)
absolute = unary(np.absolute, p.absolute)
sin = unary(np.sin, p.sin)
cos = unary(np.cos, p.cos)
exp = unary(np.exp, p.exp)
sqrt = unary(np.sqrt, p.sqrt)
_general_power = binary(np.power, p.power)


def greater(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 > x2`, element by element."""
    return less(x2, x1)


def greater_equal(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 >= x2`, element by element."""
    return less_equal(x2, x1)


def power(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 ** x2`, element by element. A small whole Python exponent becomes products."""
    if type(x2) not in (int, float) or not (
        x2 == 0.5 or (abs(x2) <= LARGEST_INTEGER_POWER and x2 == int(x2))
    ):
        return _general_power(x1, x2)
    base, _ = ufunc_operands(np.power, x1, x2)
    if x2 < 0 and base.dtype.kind in "iu":
        raise ValueError("Integers to negative integer powers are not allowed.")
    return p.sqrt(base) if x2 == 0.5 else p.integer_power(base, exponent=int(x2))


def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, /) -> Array:
    """`x` where the condition holds and `y` elsewhere. What is not chosen adds nothing to a derivative."""
    return p.select(*aligned(p.cast(as_array(condition), BOOL), *promote(x, y)))
