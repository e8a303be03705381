"""Logarithms and exponentials for probabilities, entropies and transformations."""

import math
from collections.abc import Callable, Sequence

from funcarr import nn
from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.plans import planned
from funcarr.lax.promotion import promote_inexact
from funcarr.primitives.special.declare import polynomial
from funcarr.scipy.special.operands import apply, where

__all__ = [
    "boxcox", "boxcox1p", "entr", "expit", "kl_div", "lambertw", "log_expit", "log_softmax",
    "logit", "rel_entr", "softmax", "xlog1py", "xlogy",
]  # fmt: skip


# expm1(z) / z, for |z| < 1/4
_EXPREL_SERIES = [1 / math.factorial(k + 1) for k in range(12)]


@planned(1)
def expit(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`."""
    return apply(p.sigmoid, x)


@planned(1)
def log_expit(x: ArrayLike) -> Array:
    """`log(expit(x))`."""
    return apply(lambda x: -p.softplus(-x), x)


@planned(1)
def logit(x: ArrayLike) -> Array:
    """`log(x / (1 - x))`, the inverse of `expit`."""
    return apply(p.logit, x)


@planned(2)
def xlogy(x: ArrayLike, y: ArrayLike) -> Array:
    """`x * log(y)`, which is 0 where `x` is, and so is its slope in `y`.

    >>> xlogy(0.0, 0.0)
    Array(0., dtype=float64)
    """
    return apply(p.xlogy, x, y)


@planned(2)
def xlog1py(x: ArrayLike, y: ArrayLike) -> Array:
    """`x * log1p(y)`, which is 0 where `x` is, and so is its slope in `y`."""
    return apply(p.xlog1py, x, y)


@planned(1)
def entr(x: ArrayLike) -> Array:
    """`-x * log(x)`, 0 at 0, and -inf below."""
    (x,) = promote_inexact(x)
    return where(x < 0, -math.inf, -xlogy(x, x))


@planned(2)
def rel_entr(p: ArrayLike, q: ArrayLike) -> Array:
    """`p * log(p / q)`, 0 where `p` is, and inf where either is negative."""
    p, q = promote_inexact(p, q)
    ratio, limits = p / q, fnp.finfo(p.dtype)
    ordinary = (ratio > limits.tiny) & (ratio < limits.max)
    logarithm = where(abs(ratio - 1) < 0.5, fnp.log1p((p - q) / q), fnp.log(ratio))
    value = where(ordinary | (p == math.inf), p * logarithm, xlogy(p, p) - xlogy(p, q))
    return where(fnp.minimum(p, q) < 0, math.inf, value)


@planned(2)
def kl_div(p: ArrayLike, q: ArrayLike) -> Array:
    """`rel_entr(p, q) - p + q`."""
    p, q = promote_inexact(p, q)
    return where(fnp.minimum(p, q) < 0, math.inf, rel_entr(p, q) + (q - p))


def _box_cox(logarithm: Callable[[Array], Array], x: ArrayLike, lmbda: ArrayLike) -> Array:
    """The series keeps derivatives in `lmbda` right around zero."""
    x, lmbda = promote_inexact(x, lmbda)
    logs = logarithm(x)
    z = where((lmbda == 0) & fnp.isinf(logs), 0, lmbda * logs)
    return where(abs(z) < 0.25, logs * polynomial(z, _EXPREL_SERIES), fnp.expm1(z) / lmbda)


def boxcox(x: ArrayLike, lmbda: ArrayLike) -> Array:
    """`(x**lmbda - 1) / lmbda`, or `log(x)` where `lmbda` is 0."""
    return _box_cox(fnp.log, x, lmbda)


def boxcox1p(x: ArrayLike, lmbda: ArrayLike) -> Array:
    """`boxcox(1 + x, lmbda)`, accurate for small `x`."""
    return _box_cox(fnp.log1p, x, lmbda)


def softmax(x: ArrayLike, /, axis: int | Sequence[int] | None = None) -> Array:
    """`exp(x) / sum(exp(x))`, by default over the whole array."""
    return nn.softmax(x, axis)


def log_softmax(x: ArrayLike, /, axis: int | Sequence[int] | None = None) -> Array:
    """`x - logsumexp(x)`, by default over the whole array."""
    return nn.log_softmax(x, axis)


def lambertw(z: ArrayLike, k: ArrayLike = 0) -> Array:
    """The solution of `w * exp(w) = z` on the integer branch `k`. As in SciPy, it is complex.

    >>> lambertw(0.0).real
    Array(0., dtype=float64)
    """
    z = promote_inexact(z, 1j)[0]
    return apply(p.lambertw, fnp.asarray(k).astype(int).astype(z.dtype), z)
