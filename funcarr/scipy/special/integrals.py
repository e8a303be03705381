"""Exponential, trigonometric and other integrals of real numbers."""

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.lax.promotion import promote_inexact
from funcarr.scipy.special.operands import apply

__all__ = ["exp1", "expi", "expn", "fresnel", "sici", "spence"]


def expi(x: ArrayLike) -> Array:
    """The exponential integral Ei."""
    return apply(p.expi, x)


def exp1(x: ArrayLike) -> Array:
    """The exponential integral E1."""
    return expn(1, x)


def expn(n: ArrayLike, x: ArrayLike) -> Array:
    """The generalised exponential integral En. As in SciPy, `n` is truncated."""
    n, x = promote_inexact(n, x)
    return apply(p.expn, p.trunc(n), x)


def sici(x: ArrayLike) -> tuple[Array, Array]:
    """The sine and cosine integrals."""
    return apply(p.sine_integral, x), apply(p.cosine_integral, x)


def fresnel(x: ArrayLike) -> tuple[Array, Array]:
    """Fresnel's sine and cosine integrals."""
    return apply(p.fresnel_s, x), apply(p.fresnel_c, x)


def spence(x: ArrayLike) -> Array:
    """Spence's function, the dilogarithm of `1 - x`."""
    return apply(p.spence, x)
