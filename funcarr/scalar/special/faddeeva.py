"""The Faddeeva function w(z), in float64, by the trapezoidal rule and a term for its pole.

w(z) is i/π times the integral of exp(-t²) / (z - t). Of two staggered grids, the one that keeps
clear of z is used (Al Azah and Chandler-Wilde). The real part of the sum is a multiple of Im z, so
it keeps its digits near the real axis, where it is far smaller than the imaginary part.
"""

from math import exp, inf, pi

from funcarr.scalar import math
from funcarr.scalar.expr import Expr, copysign, fma, larger, rint, select
from funcarr.scalar.math.complexes.parts import Parts
from funcarr.scalar.math.exponential import exp_of_sum
from funcarr.scalar.math.toolkit import exact_product, exact_sum
from funcarr.scalar.math.trigonometric import sine_of_half_turns

__all__ = ["complex_erfcx"]

_STEP, _NODES = 0.5, 13
_FAR = 2.0**30  # beyond this, the sum is i / (√π z) to rounding


def _trapezoids(x: Expr, y: Expr, staggered: Expr) -> Parts:
    # Bringing a far z nearer, along its ray, keeps its fourth power in range.
    shrink = _FAR / larger(larger(abs(x), abs(y)), _FAR)
    x, y = x * shrink, y * shrink
    real, imag = (x - y) * (x + y), 2 * x * y
    plain, weighted, floor = x.like(0), x.like(0), imag * imag
    for k in reversed(range(_NODES)):
        whole, half = (k * _STEP) ** 2, ((k + 0.5) * _STEP) ** 2
        square = select(staggered, x.like(half), whole)
        height = select(staggered, x.like(exp(-half)), exp(-whole) / (1 if k else 2))
        term = height / fma(real - square, real - square, floor)
        plain, weighted = plain + term, fma(term, square, weighted)
    length, scale = fma(x, x, y * y), 2 * _STEP / pi
    real, imag = fma(length, plain, weighted) * scale, fma(length, plain, -weighted) * scale
    return y * real * shrink, x * imag * shrink


def _gaussian(x: Expr, y: Expr) -> tuple[Expr, Expr, Expr]:
    """The size of exp(-z²), and the cosine and sine of its angle."""
    (gap, gap_low), (total, total_low) = exact_sum(abs(y), -abs(x)), exact_sum(abs(y), abs(x))
    high, low = exact_product(gap, total)
    size = exp_of_sum(high, fma(gap, total_low, fma(gap_low, total, low)))
    angle, rest = exact_product(x * -2, y)
    cosine, sine, is_huge = math.cos(angle), math.sin(angle), (abs(rest) > 2.0**-27) & (size > 0)
    along = math.cos.rarely(is_huge, (rest,), x.like(1))
    across = math.sin.rarely(is_huge, (rest,), rest)
    return size, fma(along, cosine, -across * sine), fma(along, sine, across * cosine)


def _pole(x: Expr, y: Expr, offset: Expr) -> Parts:
    """2 exp(-z²) / (1 + exp(2π (y / step - i offset))), for z `offset` steps from a midpoint."""
    size, cosine, sine = _gaussian(x, y)
    growth = math.exp(y * (2 * pi / _STEP))
    real = fma(growth, sine_of_half_turns(0.5 - abs(2 * offset)), 1)
    imag = growth * sine_of_half_turns(2 * offset)
    scale, counts = 2 / fma(real, real, imag * imag), (y < pi / _STEP) & size.ne(0)
    along, across = fma(cosine, real, -sine * imag), fma(cosine, imag, sine * real)
    along, across = select(x.eq(0), real, along) * scale, across * scale
    return select(counts, along * size, 0), select(counts, across * size, 0)


def complex_erfcx(real: Expr, imag: Expr) -> Parts:
    """exp(z²) erfc(z), which is w(iz)."""
    x, y = abs(imag), real
    steps = x * (1 / _STEP)
    offset = steps - rint(steps)
    staggered = ~(abs(offset) > 0.25)
    offset = select(staggered, offset, offset - copysign(x.like(0.5), offset))
    is_far = x.eq(inf) & y.eq(y) | abs(y).eq(inf) & x.eq(x)
    sums, poles = _trapezoids(x, y, staggered), _pole(x, y, offset)
    u, v = (select(is_far, 0, part) + pole for part, pole in zip(sums, poles))
    return u, select(x.eq(0), 0, v) * copysign(x.like(1), -imag)
