"""Logarithms of tails. The smaller tail holds all the digits, so only it is computed.

SciPy returns at once at 0, so the function for the other beta tail is given that as its point.
"""

from math import inf, log

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.primitives.special.far_tails import (
    log_lower_beta,
    log_lower_gamma,
    log_upper_beta,
    log_upper_gamma,
)
from funcarr.primitives.special.rare import mended
from funcarr.scipy import special
from funcarr.scipy.special.operands import apply, where

__all__ = ["is_tiny", "log_betainc", "log_betaincc", "log_gammainc", "log_gammaincc", "log_tail"]


def log_tail(is_smaller: Array, smaller: Array) -> Array:
    """The logarithm of a tail that is either the `smaller` one, or else its complement."""
    return where(is_smaller, fnp.log(smaller), fnp.log1p(-smaller))


def _log_gamma_median(a: Array) -> Array:
    """Close enough that neither tail is below 0.4 there."""
    return fnp.log(a + 0.5) - log(2) / a


def _smaller_gamma_tail(a: Array, x: Array) -> tuple[Array, Array]:
    """Whether it is the lower one, and its mass."""
    is_lower = fnp.log(x) < _log_gamma_median(a)
    return is_lower, apply(p.gamma_tail, where(is_lower, 1, -1).astype(x.dtype), a, x)


def _smaller_beta_tail(a: Array, b: Array, x: Array) -> tuple[Array, Array]:
    """The odds of a beta variable are a ratio of gamma variables, so near that of their medians."""
    is_lower = fnp.log(x / (1 - x)) < _log_gamma_median(a) - _log_gamma_median(b)
    lower = special.betainc(a, b, where(is_lower, x, 0))
    return is_lower, where(is_lower, lower, special.betaincc(a, b, where(is_lower, 0, x)))


def is_tiny(mass: Array) -> Array:
    """Whether a tail is so far out that the derivatives of its logarithm might overflow."""
    return mass < 1e-30


def log_gammainc(a: Array, x: Array) -> Array:
    is_lower, mass = _smaller_gamma_tail(a, x)
    return mended(log_lower_gamma, is_lower & is_tiny(mass), log_tail(is_lower, mass), a, x)


def log_gammaincc(a: Array, x: Array) -> Array:
    is_lower, mass = _smaller_gamma_tail(a, x)
    # A tiny shape makes all of the tail small, and not only its far end.
    is_far = ~is_lower & is_tiny(mass / fnp.minimum(a, 1)) & (x < inf)
    return mended(log_upper_gamma, is_far, log_tail(~is_lower, mass), a, x)


def log_betainc(a: Array, b: Array, x: Array) -> Array:
    is_lower, mass = _smaller_beta_tail(a, b, x)
    is_far = is_lower & is_tiny(mass / fnp.minimum(b, 1))
    return mended(log_lower_beta, is_far, log_tail(is_lower, mass), a, b, x)


def log_betaincc(a: Array, b: Array, x: Array) -> Array:
    is_lower, mass = _smaller_beta_tail(a, b, x)
    is_far = ~is_lower & is_tiny(mass / fnp.minimum(a, 1))
    return mended(log_upper_beta, is_far, log_tail(~is_lower, mass), a, b, x)
