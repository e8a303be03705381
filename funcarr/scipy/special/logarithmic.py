"""Logarithms and exponentials for probabilities, entropies and transformations."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from funcarr import nn
from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.eager.plans import planned
from funcarr.lax.promotion import promote_inexact
from funcarr.primitives.special.declare import polynomial
from funcarr.scipy.special.operands import apply, where

__all__ = [
    "boxcox", "boxcox1p", "entr", "expit", "kl_div", "lambertw", "log_expit", "log_softmax",
    "logit", "rel_entr", "softmax", "xlog1py", "xlogy",
]  # fmt: skip


# expm1(z) / z, for |z| < 1/4
_EXPREL_SERIES = [1 / math.factorial(k + 1) for k in range(12)]


def expit(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`."""
    return apply(p.sigmoid, x)


def _log_expit(x: Array) -> Array:
    return -p.softplus(-x)


def log_expit(x: ArrayLike) -> Array:
    """`log(expit(x))`."""
    return apply(_log_expit, x)


def logit(x: ArrayLike) -> Array:
    """`log(x / (1 - x))`, the inverse of `expit`."""
    return apply(p.logit, x)


def xlogy(x: ArrayLike, y: ArrayLike) -> Array:
    """`x * log(y)`, which is 0 where `x` is, and so is its slope in `y`.

    >>> xlogy(0.0, 0.0)
    Array(0., dtype=float64)
    """
    return apply(p.xlogy, x, y)


def xlog1py(x: ArrayLike, y: ArrayLike) -> Array:
    """`x * log1p(y)`, which is 0 where `x` is, and so is its slope in `y`."""
    return apply(p.xlog1py, x, y)


def _entr(x: Array) -> Array:
    return where(x < 0, -math.inf, -xlogy(x, x))


def entr(x: ArrayLike) -> Array:
    """`-x * log(x)`, 0 at 0, and -inf below."""
    return apply(_entr, x, eagerly="entr")


def _rel_entr(x: Array, y: Array) -> Array:
    return where(fnp.minimum(x, y) < 0, math.inf, p.rel_entr(x, y))


def rel_entr(p: ArrayLike, q: ArrayLike) -> Array:
    """`p * log(p / q)`, 0 where `p` is, and inf where either is negative."""
    return apply(_rel_entr, p, q, eagerly="rel_entr")


def kl_div(p: ArrayLike, q: ArrayLike) -> Array:
    """`rel_entr(p, q) - p + q`, which keeps more digits than SciPy's where `p` is near `q`."""
    p, q = promote_inexact(p, q)
    return where(fnp.minimum(p, q) < 0, math.inf, rel_entr(p, q) + (q - p))


def _box_cox(logarithm: Callable[[Array], Array], x: Array, lmbda: Array) -> Array:
    """The series keeps derivatives in `lmbda` right around zero."""
    logs = logarithm(x)
    z = where((lmbda == 0) & fnp.isinf(logs), 0, lmbda * logs)
    return where(abs(z) < 0.25, logs * polynomial(z, _EXPREL_SERIES), fnp.expm1(z) / lmbda)


_boxcox, _boxcox1p = partial(_box_cox, fnp.log), partial(_box_cox, fnp.log1p)


def boxcox(x: ArrayLike, lmbda: ArrayLike) -> Array:
    """`(x**lmbda - 1) / lmbda`, or `log(x)` where `lmbda` is 0."""
    return apply(_boxcox, x, lmbda, eagerly="boxcox")


def boxcox1p(x: ArrayLike, lmbda: ArrayLike) -> Array:
    """`boxcox(1 + x, lmbda)`, accurate for small `x`."""
    return apply(_boxcox1p, x, lmbda, eagerly="boxcox1p")


def softmax(x: ArrayLike, /, axis: int | Sequence[int] | None = None) -> Array:
    """`exp(x) / sum(exp(x))`, by default over the whole array."""
    return nn.softmax(x, axis)


def log_softmax(x: ArrayLike, /, axis: int | Sequence[int] | None = None) -> Array:
    """`x - logsumexp(x)`, by default over the whole array."""
    return nn.log_softmax(x, axis)


@planned(1)
def lambertw(z: ArrayLike, k: ArrayLike = 0) -> Array:
    """The solution of `w * exp(w) = z` on the integer branch `k`. As in SciPy, it is complex.

    >>> lambertw(0.0).real
    Array(0., dtype=float64)
    """
    z = promote_inexact(z, 1j)[0]
    return apply(p.lambertw, fnp.asarray(k).astype(int).astype(z.dtype), z)
