"""Pieces of formulas that several distributions need."""

from math import inf, log
from typing import Any

from funcarr import numpy as fnp
from funcarr.core.array import Array
from funcarr.scipy import special
from funcarr.scipy.special.operands import where

__all__ = ["from_zero", "is_count", "is_probability", "log1mexp", "log_choose"]


def from_zero(*shapes: Array) -> tuple[Any, Any]:
    """The support of a distribution of positive numbers, or of counts."""
    return 0, inf


def is_probability(p: Array) -> Array:
    return (p >= 0) & (p <= 1)


def is_count(n: Array) -> Array:
    return n == abs(fnp.floor(n))


def log1mexp(x: Array) -> Array:
    """`log(1 - exp(x))` for x <= 0."""
    return where(x < -log(2), fnp.log1p(-fnp.exp(x)), fnp.log(-fnp.expm1(x)))


def log_choose(n: Array, k: Array) -> Array:
    """The logarithm of a binomial coefficient. It is exactly 0 where `k` is."""
    inner = -fnp.log1p(n) - special.betaln(n - k + 1, k + 1)
    return where(k == 0, 0, inner)
