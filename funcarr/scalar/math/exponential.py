"""Exponentials. With x = k ln 2 + r and |r| <= ln(2)/2, exp(x) is 2^k times a polynomial."""

from typing import NamedTuple

from funcarr.scalar.expr import Expr, fma, scale, select
from funcarr.scalar.math.representation import times_power_of_two
from funcarr.scalar.math.toolkit import (
    LN2,
    Polynomial,
    at_least,
    at_most,
    bits_of,
    by_width,
    horner,
    layout,
    ordered_sum,
    pieces,
    power_of_two,
    within,
)
from funcarr.scalar.routine import Routine

# (exp(r) - 1 - r) / r² for |r| <= ln(2)/2
_EXP = Polynomial(
    (0.49999997, 0.16666546, 0.04166745, 0.008366268, 0.0013868993),
    (0.5000000000000006, 0.16666666666666646, 0.041666666666576126, 0.00833333333336228,
     0.0013888888931458167, 0.00019841269765148424, 2.480150551434304e-05, 2.75573744141897e-06,
     2.762593038388911e-07, 2.5062359657490497e-08),
)  # fmt: skip
# (2^r - 1) / r for |r| <= 1/2
_EXP2 = Polynomial(
    (0.6931472, 0.24022648, 0.0555036, 0.009618506, 0.0013390806, 0.00015326466),
    (0.6931471805599453, 0.24022650695910108, 0.05550410866482173, 0.009618129107601604,
     0.0013333558146544691, 0.00015403530449036203, 1.5252733635405678e-05, 1.3215438836365472e-06,
     1.0178159500157416e-07, 7.073232880444593e-09, 4.4389383501253905e-10),
)  # fmt: skip


class Reduced(NamedTuple):
    """An argument as k ln 2 + r."""

    rounded: Expr  # k, plus the rounder and an offset: see `power_of_two`
    k: Expr
    r: Expr
    high: Expr  # r before it is rounded is high + low
    low: Expr

    def exp(self) -> Expr:
        """exp(r)."""
        return horner(self.r, [1, 1, _EXP(self.r)])

    def expm1(self) -> Expr:
        """exp(r) - 1."""
        return fma(self.r * self.r, _EXP(self.r), self.r)

    def tail(self) -> Expr:
        """exp(r) - 1 - high."""
        return fma(self.r * self.r, _EXP(self.r), self.low)


def reduce(x: Expr, offset: int, x_low: Expr | None = None) -> Reduced:
    """Reduce `x`, or `x + x_low`, so that `power_of_two(rounded)` has the field k + offset."""
    rounder = layout(x).rounder + offset
    ln2, ln2_low = pieces(LN2, x.dtype)
    rounded = fma(x, float(1 / LN2), rounder)
    k = rounded - rounder
    high = fma(k, -ln2, x)
    if x_low is None:
        return Reduced(rounded, k, fma(k, -ln2_low, high), high, k * -ln2_low)
    low = fma(k, -ln2_low, x_low)
    return Reduced(rounded, k, high + low, high, low)


def underflow_limit(x: Expr) -> float:
    """Beyond this, exp(-x) rounds to zero, and so does four times it."""
    return by_width(x, 106, 747)


def headroom(x: Expr) -> int:
    """A power of two that lifts exp(-underflow_limit) out of the subnormals."""
    return layout(x).width


def _clamped(x: Expr) -> Expr:
    return within(x, underflow_limit(x))


def _scaled(x: Expr, k: Expr, rounded: Expr) -> Expr:
    return scale(x, k, times_power_of_two(x, bits_of(rounded)))


@Routine
def exp(x: Expr) -> Expr:
    """e^x."""
    reduced = reduce(_clamped(x), 2 * layout(x).bias)
    # Some processors take twenty times as long over a result that underflows, as for -inf.
    near_one = select(x <= -underflow_limit(x), 0, reduced.exp())
    return _scaled(near_one, reduced.k, reduced.rounded)


def exp_of_sum(high: Expr, low: Expr) -> Expr:
    """exp(high + low), so close before its one rounding that a representable result is exact."""
    low = select(abs(high) < underflow_limit(high), low, 0)
    reduced = reduce(_clamped(high), 2 * layout(high).bias, low)
    head, error = ordered_sum(high.like(1), reduced.high)
    return _scaled(head + (error + reduced.tail()), reduced.k, reduced.rounded)


def decay(x: Expr) -> Expr:
    """exp(-|x|), which is cheaper than `exp` because it cannot overflow."""
    reduced = reduce(-at_most(abs(x), underflow_limit(x)), layout(x).bias + headroom(x))
    near_one = reduced.exp()
    lifted = near_one * power_of_two(reduced.rounded)
    return scale(near_one, reduced.k, lifted * 2.0 ** -headroom(x))


@Routine
def exp2(x: Expr) -> Expr:
    """2^x."""
    form = layout(x)
    limit, rounder = form.bias + 2 * form.fraction, form.rounder + 2 * form.bias
    x = within(x, limit)
    rounded = x + rounder
    k = rounded - rounder
    return _scaled(fma(_EXP2(x - k), x - k, 1), k, rounded)


@Routine
def expm1(x: Expr) -> Expr:
    """e^x - 1."""
    form = layout(x)
    reduced = reduce(at_most(at_least(x, -40), by_width(x, 89, 710)), form.bias - 1)
    half = power_of_two(reduced.rounded)  # 2^k itself may overflow when the result does not
    result = fma(half, reduced.tail(), fma(half, reduced.high, half - 0.5))
    return select(abs(x) < form.epsilon / 4, x, result + result)
