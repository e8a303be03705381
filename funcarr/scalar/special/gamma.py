"""Γ, log|Γ| and its first two derivatives. Negative arguments are reflected, on a path apart."""

import math
from fractions import Fraction
from math import inf, nan, pi

from funcarr.core.types import FLOAT64
from funcarr.scalar.expr import Expr, cast, copysign, floor, fma, rint, select
from funcarr.scalar.math.exponential import exp, exp_of_sum
from funcarr.scalar.math.logarithm import half_log_extended, log, log1p
from funcarr.scalar.math.toolkit import Polynomial, at_most, exact_product, exact_sum, pieces
from funcarr.scalar.math.trigonometric import sine_near_zero
from funcarr.scalar.routine import Routine
from funcarr.scalar.special.rational import Rational, ratio_of_either

__all__ = [
    "alternation", "betaln", "digamma", "gamma", "gammasgn", "lgamma", "lgamma1p",
    "positive_digamma", "positive_lgamma", "rough_gamma", "sine_over_pi", "stirling_rest",
    "trigamma",
]  # fmt: skip

_LARGE = 8
_EXACT_FACTORIALS = 24  # float64 holds the gamma of every whole number below this
_DAMPING = 100  # e to this power brings Γ(-x) into range wherever Γ(x) is not yet 0
_LOG_SQRT_TAU = 0.9189385332046728
_DIGAMMA_ROOT = Fraction("1.4616321449683623412626595423257213284682")

# lgamma(1 + u) / (u (u - 1)) for 0 <= u <= 7
_LGAMMA = Rational(
    Polynomial(
        (0.5772157, 0.6888341, 0.20959282, 0.014505059, 5.4198503e-05),
        (0.5772156649015329, 1.787198688033696, 2.1797138329228263, 1.3381394578042924,
         0.439868605232118, 0.07654037006078704, 0.006579892317772022, 0.00024061954051424,
         2.66253505723261e-06, 1.7176496368560263e-09),
    ),
    Polynomial(
        (1.0, 1.6182586, 0.7814289, 0.120750345, 0.0042949407),
        (1.0, 3.521127682671235, 5.003053668804516, 3.6953048795417995, 1.52751897386843,
         0.3558577398124961, 0.04498489871041118, 0.0028272899330518426, 7.438817164628118e-05,
         5.496175848470552e-07),
    ),
)  # fmt: skip
# x (lgamma(x) - (x - 1/2) log(x) + x - log(2π)/2) in powers of 1/x², for x >= 8
_STIRLING = Polynomial(
    (0.083333276, -0.0027624718),
    (0.08333333333331691, -0.0027777777565728477, 0.0007936431100048878, -0.0005940955992175304,
     0.0007663454349778452),
)  # fmt: skip
# x digamma(x) / (x - root) for 0 <= x <= 8
_DIGAMMA = Rational(
    Polynomial(
        (0.68416667, 2.074506, 1.6318059, 0.43211162, 0.035468552, 0.0005763114),
        (0.6841666717870696, 2.4947634474734928, 2.9728468058555038, 1.6409692520394832,
         0.471831588827295, 0.07281196951288524, 0.005864502833536017, 0.00022516104484778367,
         3.3803934054490087e-06, 1.2085644935809817e-08),
    ),
    Polynomial(
        (1.0, 1.7707824, 0.9334031, 0.17178214, 0.009661152, 9.756822e-05),
        (1.0, 2.3850441122307457, 2.118694249818887, 0.9238864996826299, 0.21587004801845594,
         0.027391382563707545, 0.0018135289973493925, 5.6493817275391456e-05, 6.645339630922933e-07,
         1.6757435058328557e-09),
    ),
)  # fmt: skip
# x² (digamma(x) - log(x) + 1/(2x)) in powers of 1/x², for x >= 8
_DIGAMMA_FAR = Polynomial(
    (-0.083332926, 0.008248572),
    (-0.08333333333332582, 0.008333333323887297, -0.00396825000306535, 0.004165897517497327,
     -0.007499508267848794, 0.017270207072308134),
)  # fmt: skip
# trigamma(1 + x) for x >= 0
_TRIGAMMA = Rational(
    Polynomial(
        (1.644934, 3.90992, 3.6907084, 1.6412984, 0.2948065),
        (1.6449340668482264, 5.565058849452936, 8.364727918739941, 7.27900988266844,
         4.014049246841472, 1.4405120697613176, 0.3300400187947859, 0.044424918176009257,
         0.0027143597307394476),
    ),
    Polynomial(
        (1.0, 3.8384724, 5.8797865, 4.5359235, 1.7887018, 0.2948065),
        (1.0, 4.844676036797907, 10.191843614095909, 12.279249941701933, 9.392326014532651,
         4.759953808396876, 1.609121057351812, 0.3524786745270121, 0.04578209804137901,
         0.0027143597307394476),
    ),
)  # fmt: skip


def alternation(whole: Expr) -> Expr:
    """(-1)^whole."""
    return select(rint(whole * 0.5).eq(whole * 0.5), whole.like(1), -1)


def sine_over_pi(x: Expr) -> Expr:
    """sin(πx) / π."""
    return sine_near_zero(x - rint(x)) * alternation(rint(x))


def stirling_rest(inverse: Expr) -> Expr:
    """What Stirling's formula lacks of lgamma(1 / inverse)."""
    return inverse * _STIRLING(inverse * inverse)


def lgamma1p(u: Expr) -> Expr:
    """lgamma(1 + u) for 0 <= u <= 7, with no rounding of the sum."""
    return u * (u - 1) * _LGAMMA.top(u) / _LGAMMA.bottom(u)


@Routine
def positive_lgamma(x: Expr) -> Expr:
    """Both roots are factored out, so the relative error is small around them too."""
    small, large, logarithm = x < 1, x > _LARGE, log(x)
    u = select(small, x, x - 1)
    ratio = ratio_of_either(large, (x.like(1), x), (_LGAMMA.top(u), _LGAMMA.bottom(u)))
    near = fma(u * select(small, x - 1, x - 2), ratio, select(small, -logarithm, 0))
    far = fma(x - 0.5, logarithm - 1, stirling_rest(ratio) + (_LOG_SQRT_TAU - 0.5))
    return select(large, far, near)


@Routine
def _negative_lgamma(x: Expr) -> Expr:
    sine = abs(sine_near_zero(x - rint(x)))
    # Below 1 the product with x could underflow, and 1 - x loses nothing that matters.
    small = x > -1
    reflected = -log(select(small, sine, sine * -x)) - positive_lgamma(select(small, 1 - x, -x))
    return select(sine.eq(0) | x.eq(-inf), inf, reflected)


@Routine
def lgamma(x: Expr) -> Expr:
    """log|Γ(x)|."""
    return _negative_lgamma.rarely(x < 0, (x,), positive_lgamma(x))


@Routine
def _damped_gamma(x: Expr, damping: Expr) -> Expr:
    """Γ(x) / e^damping for a positive float64: by Γ(x + 1) = x Γ(x), or else Stirling's series."""
    product, product_low = x.like(1), x.like(0)
    for k in range(1, _EXACT_FACTORIALS - 1):
        factor = select(x >= k + 1, x - k, 1)
        product, lost = exact_product(product, factor)
        product_low = fma(product_low, factor, lost)
    u, far = x - floor(x), at_most(x, 300)
    half_log, half_log_low = half_log_extended(far)
    high, low = exact_product(fma(far, 2, -1), half_log)
    for term in (-far, -damping, stirling_rest(1 / far) + _LOG_SQRT_TAU):
        high, lost = exact_sum(high, term)
        low = low + lost
    is_near, near = x < _EXACT_FACTORIALS, lgamma1p(u)
    low = select(is_near, 0, fma(fma(far, 2, -1), half_log_low, low))
    size = exp_of_sum(select(is_near, near, high), low)
    return select(is_near, select(x < 1, size / x, fma(size, product, size * product_low)), size)


@Routine
def _negative_gamma(x: Expr) -> Expr:
    sine, is_small, is_far = sine_over_pi(x), x > -1, x < -_DAMPING
    mirrored = _damped_gamma(select(is_small, 1 - x, -x), select(is_far, x.like(_DAMPING), 0))
    scale = select(is_far, x.like(math.exp(-_DAMPING)), 1)
    return select(x.eq(rint(x)), nan, scale / select(is_small, sine, sine * -x) / mirrored)


@Routine
def rough_gamma(x: Expr) -> Expr:
    """Γ of a float64 to 12 digits, for float32 results: Stirling's series, eight steps further."""
    size = at_most(abs(x), 200)
    far, pair = size + _LARGE, size * (size + 7)
    steps = (pair + 6) * (pair + 10) * (pair + 12) * (size + 7)  # (size + 1) ... (size + 7)
    root = exp(fma(far - 0.5, log(far), stirling_rest(1 / far) + _LOG_SQRT_TAU - far) * 0.5)
    factorial = root * (root / steps)
    value = select(x < 0, 1, factorial) / select(x < 0, sine_over_pi(x) * factorial, x)
    return select((x < 0) & x.eq(rint(x)), nan, select(x.eq(inf), x, value))


@Routine
def gamma(x: Expr) -> Expr:
    """Γ(x), which is exact for whole numbers as far as the dtype allows."""
    if x.dtype != FLOAT64:
        return cast(rough_gamma(cast(x, FLOAT64)), x.dtype)
    positive = select(x.eq(inf), inf, _damped_gamma(x, x.like(0)))
    return _negative_gamma.rarely(x < 0, (x,), positive)


@Routine
def gammasgn(x: Expr) -> Expr:
    """The sign of Γ(x), or NaN at the poles below zero."""
    whole = floor(x)
    below = select(x.eq(whole), nan, alternation(whole))
    return select(x < 0, below, select(x.eq(x), copysign(x.like(1), x), x))


def _stirling_gap(low: Expr, high: Expr) -> Expr:
    """lgamma(high) - lgamma(low + high) - low + low log(high), where both of those are large."""
    total = low + high
    rests = stirling_rest(1 / high) - stirling_rest(1 / total)
    return fma(0.5 - total, log1p(low / high), rests)


@Routine
def _negative_betaln(low: Expr, high: Expr) -> Expr:
    """Where two poles cancel, the limit is B(1 - low - high, high)."""
    dtype, low, high = low.dtype, cast(low, FLOAT64), cast(high, FLOAT64)
    cancels = low.eq(rint(low)) & high.eq(rint(high)) & (low + high < 1)
    low = select(cancels, 1 - low - high, low)
    far = fma(-low, log(high), low) + _stirling_gap(low, high)
    is_far = (low + high > _LARGE) & (high > _LARGE)
    return cast(lgamma(low) + select(is_far, far, lgamma(high) - lgamma(low + high)), dtype)


@Routine
def _far_betaln(low: Expr, high: Expr, own: Expr) -> Expr:
    """For a large argument, Stirling's series gives the terms that would cancel."""
    # Both are lgamma(low) + low - low log(high).
    both_large = fma(low, log(low / high), fma(log(low), -0.5, stirling_rest(1 / low)))
    first = select(low > _LARGE, both_large + _LOG_SQRT_TAU, own + fma(-low, log(high), low))
    return select(high.eq(inf), low - high, first + _stirling_gap(low, high))


@Routine
def betaln(a: Expr, b: Expr) -> Expr:
    """log|B(a, b)|."""
    low, high = select(a < b, a, b), select(a < b, b, a)
    of_a, of_b = positive_lgamma(a), positive_lgamma(b)  # either may be the same for a whole loop
    own = select(a < b, of_a, of_b)
    near = own + (select(a < b, of_b, of_a) - positive_lgamma(a + b))
    positive = _far_betaln.rarely(high > _LARGE, (low, high, own), near)
    return _negative_betaln.rarely(low < 0, (low, high), positive)


@Routine
def positive_digamma(x: Expr) -> Expr:
    root, root_low = pieces(_DIGAMMA_ROOT, x.dtype)
    near = (x - root - root_low) * _DIGAMMA.top(x), x * _DIGAMMA.bottom(x)
    ratio = ratio_of_either(x > _LARGE, (x.like(1), x), near)
    far = fma(ratio, fma(ratio, _DIGAMMA_FAR(ratio * ratio), -0.5), log(x))
    return select(x > _LARGE, far, ratio)


@Routine
def _negative_digamma(x: Expr) -> Expr:
    r = x - rint(x)
    cotangent = pi * sine_near_zero(0.5 - abs(r)) / sine_near_zero(r)
    return select(r.eq(0), nan, positive_digamma(1 - x) - cotangent)


@Routine
def digamma(x: Expr) -> Expr:
    """The slope of `lgamma`."""
    return _negative_digamma.rarely(x < 0, (x,), positive_digamma(x))


def _next_trigamma(x: Expr) -> Expr:
    """trigamma(1 + |x|)."""
    return _TRIGAMMA.falling(abs(x), 1, shift=0.5)


@Routine
def trigamma(x: Expr) -> Expr:
    """The slope of `digamma`."""
    pole, rest = 1 / select(x < 0, sine_near_zero(x - rint(x)), x), _next_trigamma(x)
    return fma(pole, pole, select(x < 0, -rest, rest))
