"""Exponential, trigonometric and other integrals of real numbers."""

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.eager.plans import planned
from funcarr.lax.promotion import promote_inexact
from funcarr.primitives.special.integrals import evaluate_fresnel
from funcarr.scipy.special.operands import apply

__all__ = ["exp1", "expi", "expn", "fresnel", "sici", "spence"]


def expi(x: ArrayLike) -> Array:
    """The exponential integral Ei."""
    return apply(p.expi, x)


@planned(1)
def exp1(x: ArrayLike) -> Array:
    """The exponential integral E1."""
    return expn(1, x)


@planned(2)
def expn(n: ArrayLike, x: ArrayLike) -> Array:
    """The generalised exponential integral En. As in SciPy, `n` is truncated."""
    n, x = promote_inexact(n, x)
    return apply(p.expn, p.trunc(n), x)


def _sici(x: Array) -> tuple[Array, Array]:
    return p.sine_integral(x), p.cosine_integral(x)


def sici(x: ArrayLike) -> tuple[Array, Array]:
    """The sine and cosine integrals."""
    return apply(_sici, x, eagerly="sici")


def _fresnel(x: Array) -> tuple[Array, Array]:
    return p.fresnel_s(x), p.fresnel_c(x)


def fresnel(x: ArrayLike) -> tuple[Array, Array]:
    """Fresnel's sine and cosine integrals."""
    return apply(_fresnel, x, eagerly=evaluate_fresnel)


def spence(x: ArrayLike) -> Array:
    """Spence's function, the dilogarithm of `1 - x`."""
    return apply(p.spence, x)
