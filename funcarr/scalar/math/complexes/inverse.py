"""Inverse trigonometric and hyperbolic functions. Each is an angle and a logarithm.

They are worked out for |x| and |y|, so that the sign of a zero picks the side of a branch cut.
"""

from funcarr.scalar import expr, math
from funcarr.scalar.expr import Expr, copysign, select
from funcarr.scalar.math.complexes.parts import Parts, circular, is_infinite
from funcarr.scalar.math.complexes.polar import SMALL, rescaling
from funcarr.scalar.math.inverse_trigonometric import wide_arctan2
from funcarr.scalar.math.logarithm import wide_half_log
from funcarr.scalar.math.toolkit import LN2, PI, at_least, at_most
from funcarr.scalar.math.wide import Wide
from funcarr.scalar.routine import Routine

_FAR, _FLAT = 2.0**100, 2.0**-200  # 1 is lost beside the first, and the second beside 1 - x


def _log1p(u: Wide) -> Expr:
    """For u >= 0."""
    series = u.high + expr.fma(u.high * -0.5, u.high, u.low)
    return select(u.high < SMALL, series, wide_half_log(u + 1).rounded() * 2)


@Routine
def _log_of_twice_length(x: Expr, y: Expr) -> Expr:
    return math.log(math.hypot(x * 0.5, y * 0.5)) + float(2 * LN2)


def _elliptic(x: Expr, y: Expr) -> tuple[Wide, Expr]:
    """√(A² - x²) and arccosh A, where A is the mean distance of x + iy from 1 and -1.

    A is max(x, 1) plus an excess that is a sum of positive terms, after Hull, Fairgrieve and Tang.
    """
    x, y = abs(x), abs(y)
    # Next to the axis the excess goes as y², or as y at x = 1. It is found further out and shrunk.
    height = at_least(y, _FLAT)
    shrink = at_most(y, _FLAT) * (1 / _FLAT)
    shrink = select(x.eq(1), expr.sqrt(shrink), shrink)
    long, short = at_least(x, 1), at_most(x, 1)
    square, total, gap = Wide.product(height, height), Wide.sum(x, 1), Wide.sum(long, -short)
    first, second = ((side * side + square).sqrt() + side for side in (total, gap))
    excess = (square * (first + second) / (first * second)).scaled(0.5)
    # One of these roots is √(A² - 1) and the other √(A² - x²).
    thin = (excess * (excess + long * 2)).sqrt() * Wide.of(shrink)
    thick = ((excess + gap) * (excess + total)).sqrt()
    inside, is_far = x < 1, (x > _FAR) | (y > _FAR)
    over_one = excess.scaled(shrink * shrink) + thin
    stretch = _log1p(over_one.where(x <= 1, excess + gap + thick))
    root = Wide.of(y).where(is_far, thick.where(inside, thin))
    root = Wide.of(x.like(1)).where(x.eq(0), root)  # the angle is then known even if y is NaN
    return root, _log_of_twice_length.rarely(is_far, (x, y), stretch)


def arcsin(x: Expr, y: Expr) -> Parts:
    root, stretch = _elliptic(x, y)
    return copysign(wide_arctan2(Wide.of(abs(x)), root).rounded(), x), copysign(stretch, y)


def arccos(x: Expr, y: Expr) -> Parts:
    root, stretch = _elliptic(x, y)
    return wide_arctan2(root, Wide.of(x)).rounded(), copysign(stretch, -y)


def arccosh(x: Expr, y: Expr) -> Parts:
    angle, stretch = arccos(x, y)
    return abs(stretch), copysign(angle, y)


def arctanh(x: Expr, y: Expr) -> Parts:
    """log(1 + 4x / |1 - z|²) / 4, and half the angle of 1 - |z|² + 2iy."""
    one = at_most(rescaling(x, y), 1)
    run, rise = abs(x) * one, abs(y) * one
    gap, square = Wide.sum(one, -run), Wide.product(rise, rise)
    real = _log1p((Wide.of(run * 4) / (gap * gap + square)).scaled(one)) * 0.25
    at_pole = abs(x).eq(1) & (rise < _FLAT)
    real = select(at_pole, (float(LN2) - math.log.rarely(at_pole, (rise,), real)) * 0.5, real)
    angle = wide_arctan2(Wide.of(rise * one * 2), gap * Wide.sum(one, run) + -square)
    imag = select(is_infinite(x, y) & y.eq(y), float(PI / 2), angle.rounded() * 0.5)
    return copysign(select(is_infinite(x, y) | x.eq(0), 0, real), x), copysign(imag, y)


arcsinh, arctan = circular(arcsin), circular(arctanh)
