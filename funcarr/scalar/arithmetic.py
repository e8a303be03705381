"""NumPy's arithmetic on real scalars, where one instruction does not give it."""

import numpy as np

from funcarr.core.types import BOOL, DType
from funcarr.scalar import expr
from funcarr.scalar.expr import Expr, bitcast, cast, select
from funcarr.scalar.routine import Routine


def add(x: Expr, y: Expr) -> Expr:
    return x | y if x.dtype == BOOL else x + y


def multiply(x: Expr, y: Expr) -> Expr:
    return x & y if x.dtype == BOOL else x * y


def maximum(x: Expr, y: Expr) -> Expr:
    """NaN wins. Of two zeros, the second does."""
    if x.dtype == BOOL:
        return x | y
    return _keeping_nan(x, expr.larger(x, y))


def minimum(x: Expr, y: Expr) -> Expr:
    if x.dtype == BOOL:
        return x & y
    return _keeping_nan(x, expr.smaller(x, y))


def _keeping_nan(x: Expr, result: Expr) -> Expr:
    return select(x.ne(x), x, result) if x.dtype.kind == "f" else result


def absolute(x: Expr) -> Expr:
    if x.dtype.kind == "i":
        return select(x < 0, -x, x)
    return abs(x) if x.dtype.kind == "f" else x


def sign(x: Expr) -> Expr:
    below = x if x.dtype.kind == "u" else select(x < 0, -1, select(x.eq(0), 0, x))
    return select(x > 0, 1, below)


@Routine
def _long_quotient(x: Expr, y: Expr) -> Expr:
    quotient = expr.quotient(x, y)
    rounded_up = (quotient * y).ne(x) & (x < 0).ne(y < 0)
    return select(rounded_up, quotient - 1, quotient)


def _floored_quotient(x: Expr, y: Expr) -> Expr:
    """Vectors have no integer division, but that of floats is exact enough below 2**52."""
    wide = cast(x, np.dtype("f8"))
    quotient = cast(expr.floor(wide / cast(y, wide.dtype)), x.dtype)
    if x.dtype.itemsize < 8:
        return quotient
    return _long_quotient.rarely(abs(wide) >= 2.0**52, (x, y), quotient)


def _quotient_by_constant(x: Expr, y: Expr) -> Expr:
    """Floored, for a positive `y`. LLVM makes it a multiplication."""
    if x.dtype.kind == "u":
        return expr.quotient(x, y)
    # The floored quotient of a negative number is the complement of its complement's.
    sign, unsigned = x >> (8 * x.dtype.itemsize - 1), np.dtype(f"u{x.dtype.itemsize}")
    quotient = expr.quotient(bitcast(x ^ sign, unsigned), expr.const(y.attr, unsigned))
    return bitcast(quotient, x.dtype) ^ sign


def integer_divmod(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """Floored quotient and remainder. Both are 0 for a divisor of 0, and `MIN // -1` wraps."""
    if y.op == "const" and y.attr > 0 and int(y.attr).bit_count() == 1:
        return x >> (int(y.attr).bit_length() - 1), x & (int(y.attr) - 1)
    if y.op == "const" and y.attr > 0:
        quotient = _quotient_by_constant(x, y)
        return quotient, x - quotient * y
    traps = y.eq(0) | y.eq(-1) if x.dtype.kind == "i" else y.eq(0)
    divisor = select(traps, 1, y)
    quotient = _floored_quotient(x, divisor)
    return select(traps, x * y, quotient), x - quotient * divisor


def _squarings(x: Expr, y: Expr, bits: int) -> Expr:
    result = select((y & 1).eq(0), 1, x)
    for bit in range(1, bits):
        x = x * x
        result = select(((y >> bit) & 1).eq(0), result, result * x)
    return result


@Routine
def _long_power(x: Expr, y: Expr) -> Expr:
    return _squarings(x, y, 8 * y.dtype.itemsize)


def power(x: Expr, y: Expr) -> Expr:
    """An integer to a power, whose bits count as unsigned. It wraps around."""
    return _long_power.rarely((y >> 5).ne(0), (x, y), _squarings(x, y, 5))


def _shifts_out(x: Expr, count: Expr) -> Expr:
    return bitcast(count, np.dtype(f"u{x.dtype.itemsize}")) >= 8 * x.dtype.itemsize


def shift_left(x: Expr, count: Expr) -> Expr:
    return select(_shifts_out(x, count), 0, x << count)


def shift_right(x: Expr, count: Expr) -> Expr:
    if x.dtype.kind == "u":
        return select(_shifts_out(x, count), 0, x >> count)
    return x >> select(_shifts_out(x, count), 8 * x.dtype.itemsize - 1, count)


def saturating_cast(x: Expr, dtype: DType) -> Expr:
    """`cast`, with floats beyond an integer's range sent to its ends, and NaN to 0."""
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return cast(x, dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    too_high = x >= float(high + 1)
    inside = select(x.ne(x) | too_high, 0, expr.larger(x, float(low)))
    return select(too_high, high, cast(inside, dtype))
