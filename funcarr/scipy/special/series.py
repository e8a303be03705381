"""Zeta and hypergeometric functions of real numbers."""

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.scipy.special.operands import apply

__all__ = ["hyp1f1", "hyp2f1", "zeta"]


def zeta(x: ArrayLike, q: ArrayLike | None = None) -> Array:
    """Hurwitz's zeta function, or without `q`, Riemann's, which goes on below `x = 1`."""
    return apply(p.riemann_zeta, x) if q is None else apply(p.zeta, x, q)


def hyp1f1(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> Array:
    """Kummer's confluent hypergeometric function."""
    return apply(p.hyp1f1, a, b, x)


def hyp2f1(a: ArrayLike, b: ArrayLike, c: ArrayLike, x: ArrayLike) -> Array:
    """Gauss's hypergeometric function."""
    return apply(p.hyp2f1, a, b, c, x)
