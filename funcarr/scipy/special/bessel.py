"""Bessel functions of real order and argument."""

import operator

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.eager.plans import planned
from funcarr.lax.promotion import promote_inexact
from funcarr.scipy.special.operands import apply

__all__ = [
    "bessel_jn", "i0", "i0e", "i1", "i1e", "iv", "ive", "jv", "kv", "kve", "yv",
]  # fmt: skip


def i0(x: ArrayLike) -> Array:
    """The modified Bessel function of the first kind, of order 0."""
    return apply(p.i0, x)


def i1(x: ArrayLike) -> Array:
    """The modified Bessel function of the first kind, of order 1."""
    return apply(p.i1, x)


def i0e(x: ArrayLike) -> Array:
    """`i0(x) * exp(-abs(x))`."""
    return apply(p.i0e, x)


def i1e(x: ArrayLike) -> Array:
    """`i1(x) * exp(-abs(x))`."""
    return apply(p.i1e, x)


def jv(v: ArrayLike, z: ArrayLike) -> Array:
    """The Bessel function of the first kind. It has derivatives in `z` only."""
    return apply(p.jv, v, z)


def yv(v: ArrayLike, z: ArrayLike) -> Array:
    """The Bessel function of the second kind. It has derivatives in `z` only."""
    return apply(p.yv, v, z)


def iv(v: ArrayLike, z: ArrayLike) -> Array:
    """The modified Bessel function of the first kind. It has derivatives in `z` only."""
    return apply(p.iv, v, z)


def ive(v: ArrayLike, z: ArrayLike) -> Array:
    """`iv(v, z) * exp(-abs(z))`. It has derivatives in `z` only."""
    return apply(p.ive, v, z)


def kv(v: ArrayLike, z: ArrayLike) -> Array:
    """The modified Bessel function of the second kind. It has derivatives in `z` only."""
    return apply(p.kv, v, z)


def kve(v: ArrayLike, z: ArrayLike) -> Array:
    """`kv(v, z) * exp(z)`. It has derivatives in `z` only."""
    return apply(p.kve, v, z)


@planned(1)
def bessel_jn(z: ArrayLike, *, v: int) -> Array:
    """`jv` of the orders from 0 to `v`, along a new first axis."""
    if operator.index(v) < 0:
        raise error(ValueError, f"the highest order `v` must not be negative, but is {v}")
    return fnp.moveaxis(p.bessel_jn(*promote_inexact(z), orders=operator.index(v) + 1), -1, 0)
