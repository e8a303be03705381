"""Owen's T function, in float64, by Gauss-Legendre quadrature of its integral."""

from math import pi

import numpy as np

from funcarr.core.types import FLOAT64
from funcarr.scalar.expr import Expr, cast, copysign, fma, select, smaller
from funcarr.scalar.math.exponential import decay, exp_of_sum
from funcarr.scalar.math.toolkit import at_most, exact_product
from funcarr.scalar.routine import Routine
from funcarr.scalar.special.error import ndtr

__all__ = ["owens_t"]

_VANISHED = 40  # a normal tail beyond this many standard deviations is 0


def _integral(h: Expr, a: Expr, nodes: int, reach: float) -> Expr:
    """Of exp(-h² (1 + x²) / 2) / (2π (1 + x²)) from 0 to a <= 1, or only until hx is `reach`."""
    end = smaller(reach / h, a)
    total, fall = a.like(0), 0.5 * (h * end) * (h * end)
    # The integrand is even, so half of a rule for the whole interval will do.
    for x, weight in np.transpose(np.polynomial.legendre.leggauss(2 * nodes))[:nodes].tolist():
        total = fma(decay(fall * (x * x)), weight / fma(end * end, x * x, 1), total)
    return total * (1 / (2 * pi)) * end * exp_of_sum(*exact_product(h, h * -0.5))


@Routine
def owens_t(h: Expr, a: Expr) -> Expr:
    """A slope above 1 is turned into its inverse, by T(h, a) + T(ah, 1/a) = (u + v) / 2 - uv."""
    dtype, size, slope = h.dtype, abs(cast(h, FLOAT64)), abs(cast(a, FLOAT64))
    is_steep, far = slope > 1, select(size.eq(0), 0, size * slope)
    height, rule = select(is_steep, far, size), (22, 8.5) if dtype == FLOAT64 else (11, 6)
    flat = _integral(at_most(height, _VANISHED), select(is_steep, 1 / slope, slope), *rule)
    u, v = ndtr(-size), ndtr(-far)
    return copysign(cast(select(is_steep, fma(-u, v, (u + v) * 0.5) - flat, flat), dtype), a)
