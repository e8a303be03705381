"""Zeta and hypergeometric functions."""

from collections.abc import Sequence
from functools import partial
from math import nan, prod
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Rule
from funcarr.core.types import NDArray
from funcarr.primitives.rules import Operation
from funcarr.primitives.special import hypergeometric_slopes
from funcarr.primitives.special.declare import scipy_special, special, unknown_slope

__all__ = ["hyp1f1", "hyp2f1", "zeta"]

_SUMMED_TERMS = 10
# The Bernoulli numbers B(2j) over (2j)!
_EULER_MACLAURIN = (
    1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160, -691 / 1307674368000, 1 / 74724249600,
)  # fmt: skip


def _zeta(s: NDArray, q: NDArray) -> Any:
    s, q = np.broadcast_arrays(s, q)
    is_riemann, result = q == 1, np.empty(s.shape)
    result[is_riemann] = scipy_special().zeta(s[is_riemann])
    result[~is_riemann] = scipy_special().zeta(s[~is_riemann], q[~is_riemann])
    return result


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


def _hypergeometric(name: str, parameters: str, **options: Any) -> Operation:
    """Declare a function whose last parameter is its lower one, with its slopes in them all.

    Its slope in `x` is itself with every parameter raised by 1, times the first coefficient.
    """
    refusals = [unknown_slope(f"a slope of {name}", "a second parameter")] * len(parameters)

    def coefficient(upper: Sequence[Array], lower: Array) -> Array:
        return prod(upper, start=p.like(1, lower)) / lower

    def in_argument(function: Operation, *args: Array) -> Array:
        return coefficient(args[:-2], args[-2]) * function(*(v + 1 for v in args[:-1]), args[-1])

    def in_parameter(k: int) -> Rule:
        def mixed(y: Array, *args: Array) -> Array:
            *upper, lower, x = args
            own = coefficient(upper[:k] + upper[k + 1 :], lower if k < len(upper) else -(lower**2))
            return own * primitive(*(v + 1 for v in args[:-1]), x) + in_argument(slope, *args)

        evaluate = partial(getattr(hypergeometric_slopes, name), k)
        slope = special(f"{name}_grad_{parameters[k]}", evaluate, *refusals, mixed, **options)
        return lambda y, *args: slope(*args)

    slopes = [*map(in_parameter, range(len(parameters))), lambda y, *v: in_argument(primitive, *v)]
    primitive: Operation = special(name, name, *slopes, **options)
    return primitive


hyp1f1 = _hypergeometric("hyp1f1", "ab", domain=(0.5, 2))
hyp2f1 = _hypergeometric("hyp2f1", "abc", domain=(0.2, 0.7))
