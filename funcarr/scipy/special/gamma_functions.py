"""The gamma function and what is built on it."""

import math
import operator

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.eager.plans import planned
from funcarr.lax.promotion import promote_inexact
from funcarr.primitives.special.declare import scipy_special
from funcarr.scipy.special.operands import apply, where

__all__ = [
    "bernoulli", "beta", "betainc", "betaincc", "betaln", "comb", "digamma", "factorial", "gamma",
    "gammainc", "gammaincc", "gammaln", "gammasgn", "loggamma", "multigammaln", "poch", "polygamma",
]  # fmt: skip


def gamma(x: ArrayLike) -> Array:
    """The gamma function, of real or complex numbers."""
    return apply(p.gamma, x)


def gammaln(x: ArrayLike) -> Array:
    """`log(abs(gamma(x)))`.

    >>> gammaln([1.0, 0.0])
    Array([ 0., inf], dtype=float64)
    """
    return apply(p.lgamma, x)


def gammasgn(x: ArrayLike) -> Array:
    """The sign of `gamma(x)`."""
    return apply(p.gammasgn, x)


def loggamma(x: ArrayLike) -> Array:
    """The principal branch of `log(gamma(x))`. It is NaN for negative real numbers."""
    return apply(p.loggamma, x)


def digamma(x: ArrayLike) -> Array:
    """The derivative of `gammaln`."""
    return apply(p.digamma, x)


def polygamma(n: ArrayLike, x: ArrayLike) -> Array:
    """The `n`th derivative of `digamma`."""
    if isinstance(n, int) and n in (0, 1):  # these two have generated routines
        return apply((p.digamma, p.trigamma)[n], x)
    return apply(p.polygamma, n, x)


@planned(1)
def multigammaln(a: ArrayLike, d: int) -> Array:
    """The logarithm of the gamma function of dimension `d`."""
    (a,), d = promote_inexact(a), operator.index(d)
    terms = gammaln(a[..., None] - 0.5 * fnp.arange(d, dtype=a.dtype))
    return terms.sum(-1) + d * (d - 1) / 4 * math.log(math.pi)


def beta(a: ArrayLike, b: ArrayLike) -> Array:
    """`gamma(a) * gamma(b) / gamma(a + b)`."""
    return apply(p.beta, a, b)


def betaln(a: ArrayLike, b: ArrayLike) -> Array:
    """`log(abs(beta(a, b)))`."""
    return apply(p.betaln, a, b)


def poch(z: ArrayLike, m: ArrayLike) -> Array:
    """The rising factorial, `gamma(z + m) / gamma(z)`."""
    return apply(p.poch, z, m)


@planned(1)
def factorial(n: ArrayLike, exact: bool = False) -> Array:
    """`gamma(n + 1)`, or 0 for negative `n`. `exact=True` is not supported."""
    if exact:
        raise error(NotImplementedError, "exact factorials overflow arrays; use `math.factorial`")
    (n,) = promote_inexact(n)
    return where(n < 0, 0, gamma(n + 1))


@planned(2)
def comb(N: ArrayLike, k: ArrayLike, *, repetition: bool = False) -> Array:
    """The number of ways to choose `k` of `N` things, as a float."""
    N, k = promote_inexact(N, k)
    if repetition:
        return where((k == 0) & (N >= 0), 1, comb(N + k - 1, k))
    return where((k > N) | (k < 0) | (N < 0), 0, apply(p.binom, N, k))


def bernoulli(n: int) -> Array:
    """The Bernoulli numbers from B0 to Bn."""
    return fnp.asarray(scipy_special().bernoulli(operator.index(n)))


def gammainc(a: ArrayLike, x: ArrayLike) -> Array:
    """The regularised lower incomplete gamma function."""
    return apply(p.gammainc, a, x)


def gammaincc(a: ArrayLike, x: ArrayLike) -> Array:
    """`1 - gammainc(a, x)`, accurate where it is small."""
    return apply(p.gammaincc, a, x)


def betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> Array:
    """The regularised incomplete beta function."""
    return apply(p.betainc, a, b, x)


def betaincc(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> Array:
    """`1 - betainc(a, b, x)`, accurate where it is small."""
    return apply(p.betaincc, a, b, x)
