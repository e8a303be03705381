"""Zeta functions, and the higher derivatives of log Γ, which are multiples of them."""

from math import nan

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import NDArray
from funcarr.primitives.rules import Operation
from funcarr.primitives.special.declare import scipy_special, special, whole
from funcarr.scalar import special as routines
from funcarr.scalar.special.zeta import EULER_MACLAURIN, SUMMED_TERMS

__all__ = ["polygamma", "riemann_zeta", "whole_polygamma", "zeta"]


def _zeta(s: NDArray, q: NDArray) -> NDArray:
    """SciPy adds the terms with a negative base one by one. They are a difference of two sums."""
    hurwitz = scipy_special().zeta
    if not np.count_nonzero(is_far := q < -100):
        return hurwitz(s, q)
    reflects = is_far & (q != np.floor(q)) & (s > 1)
    positive, sign = hurwitz(s, np.where(reflects, q - np.floor(q), q)), (-1.0) ** s
    total = positive + sign * hurwitz(s, np.ceil(q) - q) - sign * hurwitz(s, abs(1 - q))
    return np.where(reflects, total, positive)


def _polygamma(order: NDArray, x: NDArray) -> NDArray:
    n, scipy = whole(order), scipy_special()
    higher = (n % 2 * 2 - 1) * scipy.gamma(n + 1.0) * _zeta(n + 1.0, x)
    return np.where(n == 0, scipy.digamma(x), higher)


def _zeta_slope_in_power(y: Array, s: Array, q: Array) -> Array:
    """The Euler-Maclaurin formula, differentiated. Its terms cancel for powers below -1."""
    a = q + SUMMED_TERMS
    rest, rest_slope = a / (s - 1) + 0.5, -a / (s - 1) ** 2
    rising, rising_slope = s / a, 1 / a
    for j, coefficient in enumerate(EULER_MACLAURIN):
        rest, rest_slope = rest + coefficient * rising, rest_slope + coefficient * rising_slope
        for factor in ((s + (2 * j + 1)) / a, (s + (2 * j + 2)) / a):
            rising, rising_slope = rising * factor, rising_slope * factor + rising / a
    head = sum(p.log(q + k) * (q + k) ** -s for k in range(SUMMED_TERMS))
    slope = a**-s * (rest_slope - rest * p.log(a)) - head
    return p.select((s >= -1) & (y == y), slope, p.like(nan, s))


# fmt: off
zeta: Operation = special(
    "zeta", _zeta, _zeta_slope_in_power, lambda y, s, q: -s * zeta(s + 1, q),
    lower=routines.zeta, domain=(1.5, 4))
riemann_zeta: Operation = special(
    "riemann_zeta", "zeta", lambda y, s: _zeta_slope_in_power(y, s, p.like(1, s)), domain=(1.5, 4))
whole_polygamma: Operation = special(
    "polygamma", _polygamma, None, lambda y, n, x: whole_polygamma(n + 1, x),
    lower=routines.whole_polygamma, domain=(1, 4))
# fmt: on


def polygamma(n: Array, x: Array) -> Array:
    """The `n`th derivative of `digamma`, or NaN unless `n` is a whole number from 0 up."""
    return p.select(n == abs(p.floor(n)), whole_polygamma(n, x), p.like(nan, x))
