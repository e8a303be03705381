"""Powers and roots."""

from math import inf, nan

from funcarr.core.types import FLOAT64
from funcarr.scalar.expr import Expr, bitcast, copysign, fma, larger, rint, select, smaller, sqrt
from funcarr.scalar.math.exponential import exp_of_sum
from funcarr.scalar.math.logarithm import half_log_extended, split
from funcarr.scalar.math.representation import is_ordinary
from funcarr.scalar.math.toolkit import (
    at_least,
    at_most,
    bits_of,
    exact_product,
    horner,
    layout,
    power_of_two,
)
from funcarr.scalar.routine import Routine

# (1 + f)^(-1/3) for √½ <= 1 + f <= √2, to five digits
_INVERSE_CBRT = (1.0000038, -0.33326104, 0.22160544, -0.17581786, 0.1604211, -0.108075514)


@Routine
def power(x: Expr, y: Expr) -> Expr:
    """x^y, with the special values of C's `pow`."""
    size, twice = abs(x), y + y
    half_log, half_log_low = half_log_extended(size)
    half_log = select(size.eq(0), -inf, select(size < inf, half_log, size))
    high, low = exact_product(twice, half_log)
    result = select(size.eq(1) | y.eq(0), 1, exp_of_sum(high, fma(twice, half_log_low, low)))
    signed = select(rint(y * 0.5).ne(y * 0.5), copysign(result, x), result)
    return select(rint(y).eq(y), signed, select((x < 0) & (size < inf), nan, result))


def integer_power(x: Expr, n: int) -> Expr:
    """x^n for a float `x` and |n| <= 64, by products. All powers of one `x` share a division."""
    if n == 0:
        return x.like(1)
    base = x if n > 0 else 1 / x
    if -2 <= n <= 4:  # so few roundings stay within 2 ulp
        square = base * base
        return (base, square, square * base, square * square)[abs(n) - 1]
    first = base, None if n > 0 else base * fma(-base, x, 1)
    plain, cross, a, b = _last_product(first, abs(n))
    assert cross is not None
    # At zeros and infinities the correction is NaN, or would spoil the sign.
    return select(abs(cross) < abs(plain), fma(a, b, cross), plain)


def _last_product(base: tuple[Expr, Expr | None], n: int) -> tuple[Expr, Expr | None, Expr, Expr]:
    """base^n as a b + cross, where `cross` carries the earlier errors. Gives a b, cross, a, b."""
    a, a_low = _extended_power(base, n - 1 if n % 2 else n // 2)
    if n % 2 == 0:
        return a * a, None if a_low is None else (a + a) * a_low, a, a
    b, b_low = base
    assert a_low is not None
    return a * b, a_low * b if b_low is None else fma(a, b_low, a_low * b), a, b


def _extended_power(base: tuple[Expr, Expr | None], n: int) -> tuple[Expr, Expr | None]:
    """base^n as a float and its error, which is None where there is none."""
    if n == 1:
        return base
    plain, cross, a, b = _last_product(base, n)
    error = fma(a, b, -plain)
    return plain, error if cross is None else error + cross


@Routine
def rsqrt(x: Expr) -> Expr:
    """1 / √x."""
    return 1 / sqrt(x)


@Routine
def cbrt(x: Expr) -> Expr:
    """The cube root, exact for cubes."""
    form = layout(x)
    k, f = split(abs(x))
    rounded = fma(k, 1 / 3, form.rounder + form.bias)
    rest = fma(rounded - (form.rounder + form.bias), -3, k)  # -1, 0 or 1
    cube = (f + 1) * power_of_two(rest + (form.rounder + form.bias))
    up, down = 2 ** (1 / 3), 2 ** (-1 / 3)
    inverse = horner(f, _INVERSE_CBRT) * horner(rest, [1, (down - up) / 2, (down + up) / 2 - 1])
    if x.dtype == FLOAT64:  # Newton's steps on the inverse root need no division
        inverse = fma(fma(-cube * inverse, inverse * inverse, 1), inverse * (1 / 3), inverse)
    square = inverse * inverse
    root = cube * square
    root = fma(fma(-root, root * root, cube), square * (1 / 3), root)
    return select(is_ordinary(x), copysign(root * power_of_two(rounded), x), x)


@Routine
def hypot(x: Expr, y: Expr) -> Expr:
    """√(x² + y²), with no early overflow or underflow."""
    form = layout(x)
    long, short = larger(abs(x), abs(y)), smaller(abs(y), abs(x))  # a NaN lands in one of them
    bounded = at_most(at_least(long, form.least_normal), 1 / form.least_normal)
    unit = bits_of(bounded) & bits_of(x.like(inf))
    shrink = bitcast(unit.like(2 * form.bias << form.fraction) - unit, x.dtype)
    long, short = long * shrink, short * shrink
    length = sqrt(fma(long, long, short * short)) * bitcast(unit, x.dtype)
    return select(abs(x).eq(inf) | abs(y).eq(inf), inf, length)
