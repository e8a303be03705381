"""Hyperbolic functions and their inverses."""

from math import inf, nan

from funcarr.scalar.expr import Expr, bitcast, copysign, fma, select, sqrt
from funcarr.scalar.math.exponential import Reduced, headroom, reduce, underflow_limit
from funcarr.scalar.math.logarithm import log_of_sum
from funcarr.scalar.math.logistic import over_square
from funcarr.scalar.math.toolkit import (
    Polynomial,
    at_least,
    at_most,
    bits_of,
    by_width,
    layout,
    ordered_sum,
    power_of_two,
)
from funcarr.scalar.routine import Routine

# (sinh(r) - r) / r³ in powers of r², for |r| <= ln(2)/2
_SINH = Polynomial(
    (0.16666667, 0.008333175, 0.00019974087),
    (0.16666666666666677, 0.008333333333321376, 0.0001984126988686741, 2.7557243375993773e-06,
     2.5109355260589227e-08),
)  # fmt: skip
# (cosh(r) - 1) / r² in powers of r², for |r| <= ln(2)/2
_COSH = Polynomial(
    (0.5, 0.04166646, 0.0013935452),
    (0.5000000000000012, 0.04166666666651915, 0.0013888888946156119, 2.4801490741586567e-05,
     2.763102077756734e-07),
)  # fmt: skip


def bend_and_tail(reduced: Reduced) -> tuple[Expr, Expr]:
    """cosh(r) - 1, and sinh(r) - high."""
    square = reduced.r * reduced.r
    return square * _COSH(square), fma(reduced.r * square, _SINH(square), reduced.low)


def _addition_terms(x: Expr) -> tuple[Expr, Expr, Expr, Expr, Expr]:
    """For |x| = k ln 2 + r: 2^k / 4, 2^-k / 4, cosh(r) - 1, and sinh(r) as a head and a tail.

    The addition formulas then need no division. They give half the result, lest it overflow early.
    """
    reduced = reduce(at_most(abs(x), by_width(x, 89.6, 710.6)), layout(x).bias - 2)
    rising = power_of_two(reduced.rounded)
    mirrored = bits_of(x.like(0.25)) + bits_of(x.like(0.25)) - bits_of(rising)
    falling = at_least(bitcast(mirrored, x.dtype), 0)  # it wraps below zero once it is tiny
    bend, tail = bend_and_tail(reduced)
    return rising, falling, bend, reduced.high, tail


@Routine
def sinh(x: Expr) -> Expr:
    """The hyperbolic sine."""
    rising, falling, bend, head, tail = _addition_terms(x)
    value, slope = rising - falling, rising + falling
    half = value + fma(slope, head, fma(slope, tail, value * bend))
    return select(abs(x) < layout(x).epsilon, x, copysign(half + half, x))


@Routine
def cosh(x: Expr) -> Expr:
    """The hyperbolic cosine."""
    rising, falling, bend, head, tail = _addition_terms(x)
    value, slope = rising + falling, rising - falling
    half = rising + fma(slope, head, fma(slope, tail, fma(value, bend, falling)))
    return half + half


def _lifted_decay(x: Expr) -> tuple[float, Expr, Expr]:
    """For e = exp(-2|x|): a factor c that keeps ce normal, then p and g with ce = p (1 + g)."""
    size = at_most(abs(x), underflow_limit(x) / 2)
    reduced = reduce(size * -2, layout(x).bias + headroom(x))
    return 2.0 ** headroom(x), power_of_two(reduced.rounded), reduced.expm1()


def _gap_and_inverse(lift: float, power: Expr, growth: Expr) -> tuple[Expr, Expr]:
    """c (1 - e) and 1 / (c (1 + e))."""
    gap = fma(-power, growth, lift - power)
    return gap, 1 / (2 * lift - gap)


@Routine
def tanh(x: Expr) -> Expr:
    """The hyperbolic tangent, (1 - e) / (1 + e) for e = exp(-2|x|)."""
    lift, power, growth = _lifted_decay(x)
    gap, inverse = _gap_and_inverse(lift, power, growth)
    rough = gap * inverse
    # gap - rough (2c - gap), in an order that also recovers what rounding took from the gap
    residual = fma(rough, gap, fma(-power, growth, fma(rough, -2 * lift, lift - power)))
    return copysign(fma(residual, inverse, rough), x)


@Routine
def tanh_slope(x: Expr) -> Expr:
    """1 / cosh(x)², which is 4e / (1 + e)² for e = exp(-2|x|)."""
    lift, power, growth = _lifted_decay(x)
    lifted, inverse = fma(power, growth, power), _gap_and_inverse(lift, power, growth)[1]
    return over_square(lifted, lifted * (1 / lift), inverse * lift) * (4 / lift)


def _log_with_root(x: Expr, high: Expr, low: Expr) -> Expr:
    """log(high + low), for a sum of x and √(x² ± 1), which is 2x long before x² overflows."""
    modest = x < 1 / layout(x).epsilon
    logarithm = log_of_sum(select(modest, high, x), select(modest, low, 0), doubled=~modest)
    return select(x < inf, logarithm, x)


@Routine
def arcsinh(x: Expr) -> Expr:
    """The inverse hyperbolic sine, log(x + √(x² + 1))."""
    size = abs(x)
    root = sqrt(fma(size, size, 1))
    root_low = fma(size, size, fma(-root, root, 1)) / (root + root)
    high, low = ordered_sum(root, size)
    return copysign(_log_with_root(size, high, low + root_low), x)


@Routine
def arccosh(x: Expr) -> Expr:
    """The inverse hyperbolic cosine, log(x + √(x² - 1))."""
    square = fma(x, x, -1)
    root = sqrt(square)
    root_low = fma(-root, root, square) / at_least(root + root, layout(x).epsilon)
    high, low = ordered_sum(x, root)
    return select(x < 1, nan, _log_with_root(x, high, low + root_low))


@Routine
def arctanh(x: Expr) -> Expr:
    """The inverse hyperbolic tangent, log(1 + 2x / (1 - x)) / 2."""
    size = abs(x)
    gap, gap_low = ordered_sum(x.like(1), -size)
    inverse, twice = 1 / gap, size + size
    ratio = twice * inverse
    ratio_low = fma(-ratio, gap_low, fma(-ratio, gap, twice)) * inverse
    total = ratio + 1
    inside = log_of_sum(total, (ratio - (total - 1)) + ratio_low) * 0.5
    return copysign(select(size < 1, inside, select(size.eq(1), x.like(inf), nan)), x)
