"""The error function, the normal distribution function, and their relatives."""

from funcarr import primitives
from funcarr.core.array import Array, ArrayLike
from funcarr.eager.plans import planned
from funcarr.lax.promotion import promote_inexact
from funcarr.scipy.special.operands import apply

__all__ = [
    "dawsn", "erf", "erfc", "erfcx", "erfinv", "log_ndtr", "ndtr", "ndtri", "owens_t", "wofz",
]  # fmt: skip


def erf(x: ArrayLike) -> Array:
    """The error function, of real or complex numbers.

    >>> erf([0.0, float("inf")])
    Array([0., 1.], dtype=float64)
    """
    return apply(primitives.erf, x)


def erfc(x: ArrayLike) -> Array:
    """`1 - erf(x)`, accurate where it is small."""
    return apply(primitives.erfc, x)


def erfcx(x: ArrayLike) -> Array:
    """`exp(x**2) * erfc(x)`, which does not underflow."""
    return apply(primitives.erfcx, x)


def erfinv(x: ArrayLike) -> Array:
    """The inverse of `erf`."""
    return apply(primitives.erf_inv, x)


def ndtr(x: ArrayLike) -> Array:
    """The standard normal distribution function."""
    return apply(primitives.ndtr, x)


def log_ndtr(x: ArrayLike, series_order: int = 3) -> Array:
    """`log(ndtr(x))`. It and its derivatives are accurate in both tails at any `series_order`."""
    return apply(primitives.log_ndtr, x)


def ndtri(p: ArrayLike) -> Array:
    """The inverse of `ndtr`."""
    return apply(primitives.ndtri, p)


def dawsn(x: ArrayLike) -> Array:
    """Dawson's integral, `exp(-x**2)` times the integral of `exp(t**2)` from 0 to `x`."""
    return apply(primitives.dawsn, x)


@planned(1)
def wofz(z: ArrayLike) -> Array:
    """The Faddeeva function, `erfcx(-1j * z)`."""
    z = promote_inexact(z, 1j)[0]
    return erfcx(primitives.make_complex(z.imag, -z.real))


def owens_t(h: ArrayLike, a: ArrayLike) -> Array:
    """Owen's T function."""
    return apply(primitives.owens_t, h, a)
