"""The exact remainder of floats."""

from math import inf

from funcarr.core.types import FLOAT64
from funcarr.scalar.expr import Expr, bitcast, cast, copysign, fma, rint, select, trunc
from funcarr.scalar.math.representation import frexp, times_power_of_two
from funcarr.scalar.math.toolkit import exact_product, layout
from funcarr.scalar.routine import Routine


@Routine
def fmod(x: Expr, y: Expr) -> Expr:
    """x - trunc(x / y) y, exactly, as C's `fmod`."""
    a, b = abs(x), abs(y)
    quotient = trunc(a / b)  # one too many where the division rounds up to an integer
    rest = fma(-quotient, b, a)
    rest = select(a < b, a, select(rest < 0, rest + b, rest))
    huge = (quotient >= 1 / layout(x).epsilon) & (a < inf) & (b > 0)
    return copysign(_far_remainder.rarely(huge, (a, b), rest), x)


@Routine
def _far_remainder(a: Expr, b: Expr) -> Expr:
    """For a = m 2^n in units of b's exponent, m (2^n mod b) mod b, by repeated squaring."""
    (fraction, top), (modulus, bottom) = frexp(cast(a, FLOAT64)), frexp(cast(b, FLOAT64))
    modulus, n = modulus * 2.0**53, top - bottom  # all the floats below are integers

    def reduced(x: Expr) -> Expr:
        return fma(-rint(x / modulus), modulus, x)

    def product(x: Expr, y: Expr) -> Expr:
        high, low = exact_product(x, y)
        return reduced(high) + low

    steps = 3 if a.dtype.itemsize == 4 else 6  # which leaves n >> steps below 50
    power = bitcast(((n >> steps) + 1023) << 52, FLOAT64)
    for bit in reversed(range(steps)):
        power = product(power, power)
        power = reduced(select((n & (1 << bit)).eq(0), power, power + power))
    rest = reduced(product(reduced(fraction * 2.0**53), power))
    rest = select(rest < 0, rest + modulus, rest)
    return cast(times_power_of_two(rest, bottom + (2 * 1023 - 53)), a.dtype)
