"""Hurwitz's zeta function, and the higher derivatives of log Γ. Both work in float64."""

from math import factorial, inf, nan

import numpy as np

from funcarr.core.types import FLOAT64, INT32
from funcarr.scalar.expr import Expr, cast, ceil, floor, fma, lookup, rint, select
from funcarr.scalar.math.exponential import exp_of_sum
from funcarr.scalar.math.logarithm import half_log_extended
from funcarr.scalar.math.toolkit import at_most, exact_product, exact_sum
from funcarr.scalar.routine import Routine
from funcarr.scalar.special.gamma import alternation, digamma

__all__ = ["EULER_MACLAURIN", "SUMMED_TERMS", "whole_polygamma", "zeta"]

SUMMED_TERMS = 8
EULER_MACLAURIN = [
    bernoulli / factorial(2 * j + 2)
    for j, bernoulli in enumerate([
        1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798,
        -174611 / 330,
    ])
]  # fmt: skip
"""The coefficients of the formula for the rest of the sum: B(2j) over (2j)!."""

_FACTORIALS = np.array([*map(factorial, range(171)), inf], float)


def _term(q: Expr, k: int, exponent: Expr) -> Expr:
    """(q + k)^exponent. Rounding the sum would cost as many ulp as the exponent is large."""
    base, base_low = exact_sum(q, q.like(k))
    half_log, half_log_low = half_log_extended(base)
    high, low = exact_product(2 * exponent, half_log)
    return exp_of_sum(high, fma(exponent, fma(half_log_low, 2, base_low / base), low))


@Routine
def _positive_zeta(s: Expr, q: Expr) -> Expr:
    s, u = at_most(s, 1e300), 1 / (q + SUMMED_TERMS)
    series = s.like(EULER_MACLAURIN[-1])
    for j in reversed(range(len(EULER_MACLAURIN) - 1)):
        step = (s + (2 * j + 1)) * (s + (2 * j + 2)) * (u * u)
        series = fma(series, step, EULER_MACLAURIN[j])
    scale = _term(q, SUMMED_TERMS, 1 - s)
    rest = select(scale.eq(0), 0, scale * fma(u, fma(s * u, series, 0.5), 1 / (s - 1)))
    first, *others = (_term(q, k, -s) for k in range(SUMMED_TERMS))
    return select(q.eq(inf), 0, sum(others[-2::-1], others[-1]) + first + rest)


def _hurwitz(s: Expr, q: Expr) -> Expr:
    """The terms with a negative base are, but for their sign, a difference of two more sums."""
    is_negative, whole = q < 0, q.eq(floor(q))
    nearest, beyond = (
        _positive_zeta.rarely(is_negative, (s, start), s.like(0)) for start in (ceil(q) - q, 1 - q)
    )
    positive = _positive_zeta(s, select(is_negative, q - floor(q), q))
    total = fma(-beyond, alternation(s), fma(nearest, alternation(s), positive))
    is_defined = (s > 1) & ((q > 0) | is_negative & s.eq(rint(s)))
    return select(s.eq(1) | (s > 1) & (q <= 0) & whole, inf, select(is_defined, total, nan))


@Routine
def zeta(s: Expr, q: Expr) -> Expr:
    """The sum of (q + k)^-s over k from 0 up."""
    return cast(_hurwitz(cast(s, FLOAT64), cast(q, FLOAT64)), s.dtype)


@Routine
def whole_polygamma(order: Expr, x: Expr) -> Expr:
    """The derivative of `digamma` whose order is the nearest whole number."""
    n, last = rint(cast(order, FLOAT64)), len(_FACTORIALS) - 1
    size = lookup(_FACTORIALS, cast(select((n >= 0) & (n < last), n, last), INT32))
    higher = -alternation(n) * size * _hurwitz(n + 1, cast(x, FLOAT64))
    return select(n.eq(0), digamma(x), cast(higher, x.dtype))
