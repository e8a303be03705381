"""Dtypes that processors lack: complex numbers as pairs, and 16-bit floats as bit patterns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from funcarr.core.types import BOOL, FLOAT32, DType, real_dtype
from funcarr.scalar import arithmetic, expr
from funcarr.scalar.expr import Expr, bitcast, cast, const, select

UINT16: DType = np.dtype(np.uint16)
UINT32: DType = np.dtype(np.uint32)


def is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and dtype.kind in "fV"


def pair(real: Expr, imag: Expr) -> Expr:
    """A complex number. It is taken apart again before any code is emitted."""
    return Expr("pair", np.dtype(f"c{2 * real.dtype.itemsize}"), (real, imag))


def parts(x: Expr) -> tuple[Expr, ...]:
    """The machine numbers that make up `x`."""
    return x.args if x.op == "pair" else (x,)


def by_parts(function: Callable[..., Expr], *operands: Expr) -> Expr:
    """Apply a function that treats the real and imaginary parts alike."""
    if operands[0].op != "pair":
        return function(*operands)
    return pair(*map(function, *(x.args for x in operands)))


def number(value: Any, dtype: DType) -> Expr:
    """A constant of any dtype."""
    if dtype.kind == "c":
        return pair(const(value.real, real_dtype(dtype)), const(value.imag, real_dtype(dtype)))
    return const(value, dtype)


def choose(condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
    return by_parts(lambda x, y: select(condition, x, y), if_true, if_false)


def add(x: Expr, y: Expr) -> Expr:
    return by_parts(arithmetic.add, x, y)


def subtract(x: Expr, y: Expr) -> Expr:
    return by_parts(Expr.__sub__, x, y)


def conjugate(x: Expr) -> Expr:
    return pair(x.args[0], -x.args[1])


def multiply(x: Expr, y: Expr) -> Expr:
    if x.op != "pair":
        return arithmetic.multiply(x, y)
    (a, b), (c, d) = x.args, y.args
    return pair(a * c - b * d, a * d + b * c)


def divide(x: Expr, y: Expr) -> Expr:
    """For complex numbers, Smith's method, which overflows only if the quotient does."""
    if x.op != "pair":
        return x / y
    (a, b), (c, d) = x.args, y.args
    flat = abs(c) >= abs(d)
    big, small = select(flat, c, d), select(flat, d, c)
    ratio = small / big
    scale = 1 / (big + small * ratio)
    real = select(flat, a + b * ratio, a * ratio + b) * scale
    imag = select(flat, b - a * ratio, b * ratio - a) * scale
    return choose(big.eq(0), pair(a / abs(c), b / abs(c)), pair(real, imag))


def equal(x: Expr, y: Expr) -> Expr:
    if x.op != "pair":
        return x.eq(y)
    return x.args[0].eq(y.args[0]) & x.args[1].eq(y.args[1])


def convert(x: Expr, dtype: DType) -> Expr:
    """Between any two dtypes, as NumPy's `astype` does."""
    if x.dtype == dtype:
        return x
    if dtype.kind == "c":
        real, imag = (*parts(x), const(0, real_dtype(dtype)))[:2]
        return pair(convert(real, real_dtype(dtype)), convert(imag, real_dtype(dtype)))
    if x.op == "pair":
        return ~equal(x, number(0, x.dtype)) if dtype == BOOL else convert(x.args[0], dtype)
    if is_half(x.dtype):
        return convert(_widen(x), dtype)
    if is_half(dtype):
        return _narrow(x, dtype)
    return arithmetic.saturating_cast(x, dtype)


def _widen(x: Expr) -> Expr:
    bits = cast(bitcast(x, UINT16), UINT32)
    if x.dtype != np.float16:  # bfloat16 is the top half of a float32
        return bitcast(bits << 16, FLOAT32)
    moved = (bits & 0x7FFF) << 13
    finite = bitcast(bitcast(moved, FLOAT32) * 2.0**112, UINT32)  # rebiases subnormals too
    magnitude = select(moved >= 0x7C00 << 13, moved | 0x7F800000, finite)
    return bitcast(magnitude | ((bits & 0x8000) << 16), FLOAT32)


def _narrow(x: Expr, dtype: DType) -> Expr:
    single = cast(x, FLOAT32)
    bits = bitcast(single, UINT32)
    if dtype != np.float16:
        rounded = select(single.ne(single), 0x7FC0, _round_off(bits, 16))
        return bitcast(cast(rounded, UINT16), dtype)
    if x.dtype.itemsize == 8 and x.dtype.kind == "f":  # round to odd, or it would round twice
        back = cast(single, x.dtype)
        bits = select(back.ne(x), (bits - cast(abs(back) > abs(x), UINT32)) | 1, bits)
    magnitude = bits & 0x7FFFFFFF
    subnormal = bitcast(bitcast(magnitude, FLOAT32) + 0.5, UINT32) - 0x3F000000
    normal = expr.smaller(_round_off(magnitude - (112 << 23), 13), 0x7C00)
    rounded = select(single.ne(single), 0x7E00, select(magnitude < 113 << 23, subnormal, normal))
    return bitcast(cast(rounded | ((bits >> 16) & 0x8000), UINT16), dtype)


def _round_off(bits: Expr, count: int) -> Expr:
    """Drop the low bits, rounding to the nearest and ties to even."""
    return (bits + ((bits >> count) & 1) + ((1 << (count - 1)) - 1)) >> count
