"""Zeta and hypergeometric functions."""

from math import nan
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import NDArray
from funcarr.primitives.rules import Operation
from funcarr.primitives.special.declare import scipy_special, special, unknown_slope

__all__ = ["hyp1f1", "hyp2f1", "zeta"]

_SUMMED_TERMS = 10
# The Bernoulli numbers B(2j) over (2j)!
_EULER_MACLAURIN = (
    1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160, -691 / 1307674368000, 1 / 74724249600,
)  # fmt: skip


def _zeta(s: NDArray, q: NDArray) -> Any:
    return np.where(q == 1, scipy_special().zeta(s), scipy_special().zeta(s, q))


def _zeta_slope_in_power(y: Array, s: Array, q: Array) -> Array:
    """The Euler-Maclaurin formula, differentiated. Its terms cancel for powers below -1."""
    a = q + _SUMMED_TERMS
    rest, rest_slope = a / (s - 1) + 0.5, -a / (s - 1) ** 2
    rising, rising_slope = s / a, 1 / a
    for j, coefficient in enumerate(_EULER_MACLAURIN):
        rest, rest_slope = rest + coefficient * rising, rest_slope + coefficient * rising_slope
        for factor in ((s + (2 * j + 1)) / a, (s + (2 * j + 2)) / a):
            rising, rising_slope = rising * factor, rising_slope * factor + rising / a
    head = sum(p.log(q + k) * (q + k) ** -s for k in range(_SUMMED_TERMS))
    slope = a**-s * (rest_slope - rest * p.log(a)) - head
    return p.select((s >= -1) & (y == y), slope, p.like(nan, s))


zeta: Operation = special(
    "zeta", _zeta, _zeta_slope_in_power, lambda y, s, q: -s * zeta(s + 1, q), domain=(1.5, 4)
)
"""Hurwitz's function. Where `q` is 1 it is Riemann's, which goes on below s = 1."""

hyp1f1: Operation = special(
    "hyp1f1", "hyp1f1",
    *(unknown_slope("hyp1f1", name) for name in ("`a`", "`b`")),
    lambda y, a, b, x: a / b * hyp1f1(a + 1, b + 1, x),
    domain=(0.5, 2),
)  # fmt: skip

hyp2f1: Operation = special(
    "hyp2f1", "hyp2f1",
    *(unknown_slope("hyp2f1", name) for name in ("`a`", "`b`", "`c`")),
    lambda y, a, b, c, x: a * b / c * hyp2f1(a + 1, b + 1, c + 1, x),
    domain=(0.2, 0.7),
)  # fmt: skip
