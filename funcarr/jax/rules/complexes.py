"""Complex functions whose limits and overflows in JAX are not C's and NumPy's."""

import math
from collections.abc import Callable

import jax

from funcarr import primitives as p
from funcarr.core.array import Array


def _is_infinite(x: Array) -> Array:
    return abs(x) == math.inf


def _undefined_where(condition: Array, y: Array) -> Array:
    return p.select(condition, p.like(complex(math.nan, math.nan), y), y)


def _undefined_at_corners(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda z: _undefined_where(_is_infinite(z.real) & _is_infinite(z.imag), function(z))


def _expm1(z: Array) -> Array:
    y = p.expm1(z)
    return p.make_complex(y.real, p.select(z.imag == 0, z.imag, y.imag))


def _square(z: Array) -> Array:
    """A difference of squares would overflow before its value does."""
    x, y = z.real, z.imag
    cancels = (abs(x) == abs(y)) & ~_is_infinite(x)
    return p.make_complex(p.gate(~cancels, (x - y) * (x + y)), 2 * (x * y))


def _sign(z: Array) -> Array:
    size = p.select(z == 0, p.like(1, z.real), abs(z))
    return p.make_complex(z.real / size, z.imag / size)


def _tan(z: Array) -> Array:
    return _undefined_where(_is_infinite(z.real) & ~_is_infinite(z.imag), p.tan(z))


# Since JAX 0.12 the exponential ones have C's limits.
_EXPONENTIAL = ("exp", "exp2", "sinh", "cosh") if jax.__version_info__ < (0, 12) else ()
FUNCTIONS = {"expm1": _expm1, "sign": _sign, "square": _square, "tan": _tan} | {
    name: _undefined_at_corners(getattr(p, name)) for name in ("sin", "cos", *_EXPONENTIAL)
}
