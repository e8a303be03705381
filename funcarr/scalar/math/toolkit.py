"""What the routines share: the layout of floats, exact constants, polynomials and exact sums."""

import functools
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from funcarr.core.types import DType
from funcarr.scalar.expr import Expr, Operand, bitcast, fma, larger, smaller

_BITS = 1280  # reducing the largest angles takes over a thousand


def _odd_series(n: int, sign: int) -> Fraction:
    """arctan(1/n) for the sign -1, and artanh(1/n) for 1."""
    power, total, k = (1 << _BITS) // n, 0, 0
    while power:
        total += sign**k * (power // (2 * k + 1))
        power, k = power // (n * n), k + 1
    return Fraction(total, 1 << _BITS)


ONE = Fraction(1)
PI = 16 * _odd_series(5, -1) - 4 * _odd_series(239, -1)
LN2 = 2 * _odd_series(3, 1)
LN10 = 3 * LN2 + 2 * _odd_series(9, 1)


class Layout(NamedTuple):
    """The fields of a float."""

    width: int
    fraction: int  # stored bits of the significand
    bias: int

    @property
    def epsilon(self) -> float:
        return 2.0**-self.fraction

    @property
    def least_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to an integer, and leaves that in the low bits."""
        return 1.5 * 2.0**self.fraction


def layout(x: Expr) -> Layout:
    return {"float32": Layout(32, 23, 127), "float64": Layout(64, 52, 1023)}[x.dtype.name]


def by_width(x: Expr, single: float, double: float) -> float:
    """One constant for float32 and another for float64."""
    return single if x.dtype.itemsize == 4 else double


def bits_of(x: Expr) -> Expr:
    """As an unsigned integer of the same width."""
    return bitcast(x, np.dtype(f"u{x.dtype.itemsize}"))


def power_of_two(rounded: Expr) -> Expr:
    """The float whose exponent field is n, from `rounder + n`."""
    return bitcast(bits_of(rounded) << layout(rounded).fraction, rounded.dtype)


def flip_sign(x: Expr, bits: Expr) -> Expr:
    """`x`, negated where the top one of `bits` is set."""
    return bitcast(bits_of(x) ^ (bits & (1 << (layout(x).width - 1))), x.dtype)


def at_most(x: Expr, limit: float) -> Expr:
    """`x`, clipped from above. NaN is kept."""
    return smaller(x.like(limit), x)


def at_least(x: Expr, limit: float) -> Expr:
    """`x`, clipped from below. NaN is kept."""
    return larger(x.like(limit), x)


def within(x: Expr, limit: float) -> Expr:
    """`x` clipped to ±`limit`. NaN is kept."""
    return at_most(at_least(x, -limit), limit)


@functools.cache
def pieces(value: Fraction, dtype: DType, count: int = 2) -> tuple[float, ...]:
    """Floats of falling size whose sum is closest to `value`."""
    first = float(dtype.type(float(value)))
    return (first, *(pieces(value - Fraction(first), dtype, count - 1) if count > 1 else ()))


def ordered_sum(large: Expr, small: Operand) -> tuple[Expr, Expr]:
    """A rounded sum and its exact error. `large` is a multiple of the last place of `small`."""
    total = large + small
    return total, (large - total) + small


def exact_sum(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """A rounded sum and its exact error, whichever term is larger."""
    total = x + y
    from_y = total - x
    return total, (x - (total - from_y)) + (y - from_y)


def exact_product(x: Expr, y: Operand) -> tuple[Expr, Expr]:
    """A rounded product and its exact error."""
    product = x * y
    return product, fma(x, y, -product)


def horner(x: Expr, coefficients: Sequence[Operand]) -> Expr:
    """A polynomial, from its constant term up."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


class Polynomial(NamedTuple):
    """Minimax coefficients for float32 and for float64, from the constant term up."""

    single: tuple[float, ...]
    double: tuple[float, ...]

    def __call__(self, x: Expr) -> Expr:
        terms = self.single if x.dtype.itemsize == 4 else self.double
        if len(terms) < 7:
            return horner(x, terms)
        # Two chains halve the latency. The terms that decide the rounding error stay in one.
        head = 6 if len(terms) > 12 else 1
        square = x * x
        even, odd = horner(square, terms[head::2]), horner(square, terms[head + 1 :: 2])
        return horner(x, [*terms[:head], even, odd])
