"""Bessel functions of a real argument."""

from math import factorial
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import NDArray
from funcarr.primitives.rules import Operation, Rule
from funcarr.primitives.special.declare import polynomial, scipy_special, special, unknown_slope
from funcarr.primitives.special.rare import by_precision, mended, rare
from funcarr.scalar import special as routines

__all__ = ["i0", "i0e", "i1", "i1e", "iv", "ive", "jv", "kv", "kve", "yv"]

# I1(x) / x in powers of x², for |x| < 1
_I1_SERIES = [0.5 / (4**k * factorial(k) * factorial(k + 1)) for k in range(9)]


def _i1_slope(y: Array, x: Array) -> Array:
    return i0(x) - p.select(abs(x) < 1, polynomial(x * x, _I1_SERIES), y / x)


def _i1e_over_x(y: Array, x: Array) -> Array:
    """The series keeps derivatives of every order right around zero."""
    return p.select(abs(x) < 1, polynomial(x * x, _I1_SERIES) * p.exp(-abs(x)), y / x)


def _hankel_slope(y: Array, x: Array, v: Array, z: Array) -> Array:
    """From Hankel's series in 1/z, where `z` is `abs(x)` for `ive`, and `-x` for `kve`."""
    term = total = p.like(1, x)
    moment = p.like(0, x)
    for k in range(1, 17):
        term = term * (((2 * k - 1) ** 2 - 4 * v * v) / (8 * k) / z)
        total, moment = total + term, moment + k * term
    return -(y / x) * (0.5 + moment / total)


hankel_slope = rare("hankel_slope", _hankel_slope, (1, 2), (40, 50), (0, 2), (40, 50))


def _scaled_slope(plain: Array, y: Array, v: Array, x: Array, z: Array) -> Array:
    """The plain slope of a scaled function is a difference, which loses `abs(x)` ulp."""
    return mended(hankel_slope, abs(x) > by_precision(x, 64, 2000) + v * v, plain, y, x, v, z)


def _i0e_slope(y: Array, x: Array) -> Array:
    return _scaled_slope(i1e(x) - p.sign(x) * y, y, p.like(0, x), x, abs(x))


def _i1e_slope(y: Array, x: Array) -> Array:
    return _scaled_slope(i0e(x) - p.sign(x) * y - _i1e_over_x(y, x), y, p.like(1, x), x, abs(x))


def _ive_slope(y: Array, v: Array, x: Array, below: Array, above: Array) -> Array:
    return _scaled_slope(0.5 * (below + above) - p.sign(x) * y, y, v, x, abs(x))


def _kve_slope(y: Array, v: Array, x: Array, below: Array, above: Array) -> Array:
    return _scaled_slope(y - 0.5 * (below + above), y, v, x, -x)


def _unscaled(name: str, parity: int) -> Rule:
    """SciPy's own function overflows early, and gives NaN at infinity."""

    def evaluate(x: NDArray) -> NDArray:
        half = np.exp(0.5 * abs(x))
        return np.where(
            np.isinf(x), x**parity, getattr(scipy_special(), f"{name}e")(x) * half * half
        )

    return evaluate


def _of_any_order(name: str, slope: Rule) -> Operation:
    """Declare a function of an order and an argument. `slope` also gets the orders either side."""

    def in_argument(y: Array, v: Array, x: Array) -> Any:
        return slope(y, v, x, primitive(v - 1, x), primitive(v + 1, x))

    primitive = special(name, name, unknown_slope(name, "its order"), in_argument, domain=(0.5, 3))
    return primitive


# fmt: off
i0: Operation = special("i0", _unscaled("i0", 2), lambda y, x: i1(x), lower=routines.i0)
i1: Operation = special("i1", _unscaled("i1", 1), _i1_slope, lower=routines.i1)
i0e: Operation = special("i0e", "i0e", _i0e_slope, lower=routines.i0e)
i1e: Operation = special("i1e", "i1e", _i1e_slope, lower=routines.i1e)

jv = _of_any_order("jv", lambda y, v, x, below, above: 0.5 * (below - above))
yv = _of_any_order("yv", lambda y, v, x, below, above: 0.5 * (below - above))
iv = _of_any_order("iv", lambda y, v, x, below, above: 0.5 * (below + above))
ive = _of_any_order("ive", _ive_slope)
kv = _of_any_order("kv", lambda y, v, x, below, above: -0.5 * (below + above))
kve = _of_any_order("kve", _kve_slope)
# fmt: on

right_i0e = rare("right_i0e", lambda x: i0(x) * p.exp(-x), (0, 2))
"""`i0e` to the right of 0, with the derivatives of that side at the kink."""
