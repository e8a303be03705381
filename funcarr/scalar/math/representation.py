"""Functions of a float's exponent and bits. All are exact."""

from math import inf

import numpy as np

from funcarr.core.types import INT32
from funcarr.scalar.expr import Expr, bitcast, cast, copysign, select
from funcarr.scalar.math.toolkit import bits_of, layout, within
from funcarr.scalar.routine import Routine


def is_ordinary(x: Expr) -> Expr:
    """Neither zero, infinite nor NaN."""
    return (abs(x) > 0) & (abs(x) < inf)


def frexp(x: Expr) -> tuple[Expr, Expr]:
    """m in [1/2, 1) and an integer e as wide as `x`, with |x| = m 2^e, for ordinary `x`."""
    form, size = layout(x), abs(x)
    tiny = size < form.least_normal
    normal = select(tiny, size * 2.0**form.fraction, size)
    field = bitcast(bits_of(normal) >> form.fraction, np.dtype(f"i{x.dtype.itemsize}"))
    fraction = (bits_of(normal) & ((1 << form.fraction) - 1)) | bits_of(x.like(0.5))
    return bitcast(fraction, x.dtype), select(tiny, field - form.fraction, field) - (form.bias - 1)


def times_power_of_two(x: Expr, biased: Expr) -> Expr:
    """x 2^k for `x` near 1, where the low bits of `biased` hold k plus twice the bias.

    Two factors reach both overflow and the subnormals, and only the second rounds.
    """
    half = biased >> 1
    first, second = (bitcast(n << layout(x).fraction, x.dtype) for n in (half, biased - half))
    return x * first * second


@Routine
def frexp_exponent(x: Expr) -> Expr:
    """The int32 e with 1/2 <= |x| / 2^e < 1. It is 0 for zeros, infinities and NaN."""
    return select(is_ordinary(x), cast(frexp(x)[1], INT32), 0)


@Routine
def ldexp(x: Expr, n: Expr) -> Expr:
    """x 2^n, rounded once, for an int32 or int64 `n`."""
    bias = layout(x).bias
    fraction, exponent = frexp(x)
    total = exponent + cast(within(n, 4 * bias), exponent.dtype)
    scaled = times_power_of_two(fraction, within(total, 3 * bias // 2) + 2 * bias)
    return select(is_ordinary(x), copysign(scaled, x), x)


@Routine
def nextafter(x: Expr, y: Expr) -> Expr:
    """The float next to `x` on the side of `y`."""
    bits = bits_of(x)
    moved = bitcast(select((x < y) ^ (x < 0), bits + 1, bits - 1), x.dtype)
    least = copysign(bitcast(bits.like(1), x.dtype), y)
    return select((x < y) | (x > y), select(x.eq(0), least, moved), select(x.ne(x), x, y))
