"""Integrals of elementary functions: exponential, trigonometric, Fresnel's and Spence's."""

from math import factorial, pi

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import NDArray
from funcarr.primitives.rules import Operation
from funcarr.primitives.special.declare import POSITIVE, polynomial, scipy_special, special, whole
from funcarr.scalar import special as routines

__all__ = ["cosine_integral", "expi", "expn", "fresnel_c", "fresnel_s", "sine_integral", "spence"]

# Series keep derivatives of every order right where a quotient is 0/0.
_SINC_SERIES = [(-1) ** k / factorial(2 * k + 1) for k in range(9)]
_LOG_SERIES = [-1 / (k + 1) for k in range(16)]


def evaluate_fresnel(x: NDArray) -> NDArray:
    """Both integrals. SciPy gives NaN once `x * x` overflows, long after they have settled."""
    return scipy_special().fresnel(np.maximum(np.minimum(x, 1e20), -1e20))


def _expn_slope(y: Array, n: Array, x: Array) -> Array:
    return -p.select(n == 0, y * (1 + 1 / x), expn(n - 1, x))


def _sinc(y: Array, x: Array) -> Array:
    return p.select(abs(x) < 1, polynomial(x * x, _SINC_SERIES), p.sin(x) / x)


def _spence_slope(y: Array, x: Array) -> Array:
    return p.select(abs(1 - x) < 0.1, polynomial(1 - x, _LOG_SERIES), p.log(x) / (1 - x))


# fmt: off
expi: Operation = special("expi", "expi", lambda y, x: p.exp(x) / x, domain=POSITIVE)
expn: Operation = special(
    "expn", lambda n, x: scipy_special().expn(whole(n), x), None, _expn_slope, domain=(2.6, 4))
sine_integral: Operation = special(
    "sine_integral", lambda x: scipy_special().sici(x)[0], _sinc,
    lower=routines.sine_integral)
cosine_integral: Operation = special(
    "cosine_integral", lambda x: scipy_special().sici(x)[1], lambda y, x: p.cos(x) / x,
    lower=routines.cosine_integral, domain=POSITIVE)
fresnel_s: Operation = special(
    "fresnel_s", lambda x: evaluate_fresnel(x)[0], lambda y, x: p.sin(pi / 2 * x * x),
    lower=routines.fresnel_s)
fresnel_c: Operation = special(
    "fresnel_c", lambda x: evaluate_fresnel(x)[1], lambda y, x: p.cos(pi / 2 * x * x),
    lower=routines.fresnel_c)
spence: Operation = special("spence", "spence", _spence_slope, domain=POSITIVE)
# fmt: on
