"""Reduction of an angle to k π/2 + r with |r| <= π/4, right even next to a multiple of π/2.

An angle may come in a `unit` of about a radian, which r is then in too.
"""

import functools
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from funcarr.core.types import INT64, NDArray
from funcarr.scalar.expr import Expr, bitcast, fma, lookup, rint
from funcarr.scalar.math.toolkit import (
    ONE,
    PI,
    bits_of,
    by_width,
    exact_product,
    exact_sum,
    layout,
    ordered_sum,
    pieces,
)


class Angle(NamedTuple):
    """k π/2 + r. Only the two low bits of `quadrant` are those of k."""

    quadrant: Expr
    r: Expr
    high: Expr  # high + low is r with extra digits, at some more cost
    low: Expr


def is_far(x: Expr) -> Expr:
    """Whether `reduce_near` would lose digits."""
    return abs(x) > by_width(x, 2.0**18, 2.0**40)


def reduce_near(x: Expr, unit: Fraction = ONE) -> Angle:
    """Reduce |x| by subtracting k π/2 in three pieces."""
    size, rounder = abs(x), layout(x).rounder
    first, second, third = pieces(-PI / 2 / unit, x.dtype, 3)
    rounded = fma(size, float(2 / PI * unit), rounder)
    k = rounded - rounder
    rough = fma(k, first, size)  # exact
    product, product_low = exact_product(k, second)
    high, low = ordered_sum(rough, product)
    high, low = ordered_sum(high, low + fma(k, third, product_low))
    return Angle(bits_of(rounded), fma(k, third, fma(k, second, rough)), high, low)


@functools.cache
def _windows(unit: Fraction) -> tuple[NDArray, ...]:
    """For e = 16 j - 51, the number 2^e unit 2/π modulo 4, as four floats cut at fixed places."""
    digits = int(2 / PI * unit * 2**1200)
    rows = [(digits >> (1200 - 204 - (16 * j - 51))) % 2**206 for j in range(64)]
    return tuple(
        np.array([(row >> shift) % 2**52 * 2.0 ** (shift - 204) for row in rows])
        for shift in (156, 104, 52, 0)
    )


def _modulo_four(x: Expr) -> Expr:
    return fma(rint(x * 0.25), -4, x)


def reduce_far(x: Expr, unit: Fraction = ONE) -> Angle:
    """Reduce a float64 |x| >= 2 by Payne and Hanek's method. Any other input is harmless.

    |x| is an integer times 2^e, so the digits of 2^e 2/π above the fours add only whole turns.
    """
    bits = bits_of(x)
    row = bitcast((bits >> 56) & 63, INT64)
    whole = bitcast((bits & (2**56 - 1)) + bits_of(x.like(2.0**52)), x.dtype)
    whole = whole + (x - x)  # infinity gives NaN
    first, second, third, fourth = (lookup(window, row) for window in _windows(unit))
    (a, a_low), (b, b_low), (c, c_low) = (exact_product(whole, w) for w in (first, second, third))
    total, total_low = exact_sum(_modulo_four(a) + _modulo_four(a_low), _modulo_four(b))
    rounded = total + layout(x).rounder
    turns, turns_low = total - (rounded - layout(x).rounder), fma(whole, fourth, c_low)
    for term in (b_low, c, total_low):  # up to 62 leading bits cancel
        turns, error = exact_sum(turns, term)
        turns_low = turns_low + error
    quarter, quarter_low = pieces(PI / 2 / unit, x.dtype)
    high, low = exact_product(turns, quarter)
    high, low = ordered_sum(high, fma(turns_low, quarter, fma(turns, quarter_low, low)))
    return Angle(bits_of(rounded), high, high, low)
