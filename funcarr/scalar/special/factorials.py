"""Logarithms of factorials and binomial coefficients. Those of modest counts are looked up."""

import functools
import itertools
import math
import operator

import numpy as np

from funcarr.core.types import INT32, NDArray
from funcarr.scalar.expr import Expr, cast, lookup, rint, select
from funcarr.scalar.math import log1p
from funcarr.scalar.routine import Routine
from funcarr.scalar.special.gamma import betaln, lgamma

__all__ = ["log_choose", "log_factorial"]

_MOST = 2000
_BASE = 600  # k! / 600^k stays in range, and its logarithm is a twentieth of that of 2000!


@functools.cache
def _table(base: int) -> NDArray:
    """log(k! / base^k)."""
    counts = range(1, _MOST + 1)
    tops = itertools.accumulate(counts, operator.mul)
    if base == 1:
        return np.array([0, *map(math.log, tops)])
    bottoms = itertools.accumulate([base] * _MOST, operator.mul)
    return np.log([1, *map(operator.truediv, tops, bottoms)])


def _is_listed(k: Expr) -> Expr:
    return k.eq(abs(rint(k))) & (k <= _MOST)


def _listed(k: Expr, base: int) -> Expr:
    return lookup(_table(base), cast(select(_is_listed(k), k, 0), INT32))


@Routine
def _any_log_factorial(k: Expr) -> Expr:
    return lgamma(k + 1)


@Routine
def log_factorial(k: Expr) -> Expr:
    """log|Γ(k + 1)|."""
    return _any_log_factorial.rarely(~_is_listed(k), (k,), cast(_listed(k, 1), k.dtype))


@Routine
def _any_log_choose(n: Expr, k: Expr) -> Expr:
    return -log1p(n) - betaln(n - k + 1, k + 1)


@Routine
def log_choose(n: Expr, k: Expr) -> Expr:
    """The logarithm of the number of ways to choose `k` of `n`. The powers of the base cancel."""
    ways = _listed(n, _BASE) - _listed(n - k, _BASE) - _listed(k, _BASE)
    is_listed = _is_listed(n) & _is_listed(k) & (k <= n)
    return _any_log_choose.rarely(~is_listed, (n, k), cast(ways, n.dtype))
