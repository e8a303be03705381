"""Ufuncs, comparisons and the other elementwise functions."""

import numpy as np

from funcarr.numpy import ufuncs
from funcarr.primitives import unary
from tests.functions.table import row, uniform

X, Y = uniform(3, 5), uniform(5, seed=1)
POSITIVE, WITHIN_ONE = uniform(3, 5, low=1.1, high=3), uniform(3, 5, low=-0.9, high=0.9)
Z = uniform(7, dtype=complex)
M, N = np.arange(-7, 8).reshape(3, 5) * 6, np.array([4, -3, 9, 0, 1], np.int8)
ODD = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, -1.5, 2.5, 5e-324])
A, B = X > 0, Y > 0


def each(names, *args, **kwargs):
    return [row(f"numpy.{name}", *args, **kwargs) for name in names.split()]


def declared(name):
    """The row of a unary operation, at the first float64 sample that it declares."""
    primitive = getattr(unary, name)
    x = next(x for (x,), _ in primitive.samples(np.random.default_rng(0)) if x.dtype == np.float64)
    return row(f"numpy.{name}", x, reference=getattr(np, name, primitive.evaluate))


ROWS = [
    *(declared(name) for name in unary.__all__ if name in ufuncs.__all__),
    *each("deg2rad fabs frexp modf negative positive rad2deg sinc square", X),
    # These reach beyond the declared samples.
    *each("cbrt reciprocal", X),
    *each("arccosh", POSITIVE),
    *each("arccos arcsin arctanh tan", WITHIN_ONE),
    *each("angle conjugate imag iscomplex isreal real sign", Z),
    *each("add arctan2 copysign divide divmod floor_divide fmax fmin fmod heaviside hypot", X, Y),
    *each("logaddexp logaddexp2 maximum minimum multiply remainder subtract", X, Y),
    *each("float_power power", POSITIVE, Y),
    *each("equal greater greater_equal less less_equal not_equal", M, N),
    *each("bitwise_and bitwise_or bitwise_xor gcd lcm left_shift right_shift", M, N),
    *each("bitwise_count invert", M),
    *each("logical_and logical_or logical_xor", A, N),
    *each("frexp isfinite isinf isnan isneginf isposinf logical_not modf", ODD, smooth=False),
    *each("nan_to_num signbit spacing", ODD, smooth=False),
    *each("fmax isclose nextafter", ODD, ODD[:, None], smooth=False),
    *each("allclose array_equal array_equiv", X, X + 1e-12, smooth=False),
    row("numpy.less", np.array([-1, 5, 2**63 - 1]), np.array([2**64 - 1, 5, 2**63], np.uint64)),
    row("numpy.power", X, 3),
    row("numpy.ldexp", X, N),
    row("numpy.round", X, 1),
    row("numpy.round", M, -1),
    row("numpy.clip", X, -1, POSITIVE),
    row("numpy.clip", M, max=7),
    row("numpy.where", B, X, 1),
    row("numpy.select", [A, B], [X, Y], 7),
    row("numpy.astype", X, np.int16),
]
