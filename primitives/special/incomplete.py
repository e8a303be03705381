"""The regularised incomplete gamma and beta functions, and Student's distribution function."""

from functools import partial
from math import inf
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import NDArray
from funcarr.primitives.rules import Operation, Rule
from funcarr.primitives.special import shape_slopes
from funcarr.primitives.special.beta_complement import upper_beta_tail
from funcarr.primitives.special.declare import POSITIVE, scipy_special, special, unknown_slope
from funcarr.primitives.special.densities import (
    beta_log_density,
    gamma_log_density,
    student_log_density,
)
from funcarr.primitives.special.far_tails import log_lower_gamma
from funcarr.scalar.special import incomplete_gamma

__all__ = ["betainc", "betaincc", "gamma_tail", "gammainc", "gammainc_grad_a", "gammaincc", "stdtr"]

_WITHIN_ONE = (0.2, 0.8)


def _gamma_density(a: Array, x: Array) -> Array:
    return p.select(x == inf, p.like(0, x), p.exp(gamma_log_density(a, x)))


def _scipy_gamma_tail(side: int, a: NDArray, x: NDArray) -> Any:
    """For a large shape, SciPy's series stops long before it has converged."""
    result = (scipy_special().gammainc if side > 0 else scipy_special().gammaincc)(a, x)
    if not np.count_nonzero(a > 1e5):
        return result
    is_left = np.asarray((a > 1e5) & (a - x > 4 * np.sqrt(a)) & (x > 0))
    lower = np.exp(log_lower_gamma.evaluate(is_left, np.asarray(result), a, x, slopes=()))
    return np.where(is_left, lower if side > 0 else 1 - lower, result)


def _either_gamma_tail(side: NDArray, a: NDArray, x: NDArray) -> Any:
    """SciPy returns at once at 0, so that is where it evaluates the tail that is not wanted."""
    lower = _scipy_gamma_tail(1, a, np.where(side > 0, x, 0))
    return np.where(side > 0, lower, _scipy_gamma_tail(-1, a, np.where(side > 0, 0, x)))


def _incomplete_gamma(name: str, side: int) -> Operation:
    return special(
        name, partial(_scipy_gamma_tail, side),
        lambda y, a, x: side * gammainc_grad_a(a, x),
        lambda y, a, x: side * _gamma_density(a, x),
        lower=lambda a, x: incomplete_gamma.gamma_tail(a.like(side), a, x), domain=POSITIVE,
    )  # fmt: skip


gammainc, gammaincc = _incomplete_gamma("gammainc", 1), _incomplete_gamma("gammaincc", -1)

gamma_tail: Operation = special(
    "gamma_tail", _either_gamma_tail, None,
    lambda y, side, a, x: p.sign(side) * gammainc_grad_a(a, x),
    lambda y, side, a, x: p.sign(side) * _gamma_density(a, x),
    lower=incomplete_gamma.gamma_tail, domain=POSITIVE,
)  # fmt: skip
"""`gammainc` where the first operand is positive, and `gammaincc` where it is negative."""

gammainc_grad_a: Operation = special(
    "gammainc_grad_a", shape_slopes.gammainc_grad_a,
    unknown_slope("the slope of gammainc in `a`", "`a`"),
    lambda y, a, x: _gamma_density(a, x) * (p.log(x) - p.digamma(a)),
    lower=incomplete_gamma.gammainc_grad_a, domain=POSITIVE,
)  # fmt: skip


def _incomplete_beta(name: str, reference: str | Rule, sign: int) -> Operation:
    return special(
        name, reference,
        lambda y, a, b, x: sign * betainc_grad_a(a, b, x),
        lambda y, a, b, x: sign * betainc_grad_b(a, b, x),
        lambda y, a, b, x: sign * p.exp(beta_log_density(a, b, x)),
        domain=_WITHIN_ONE,
    )  # fmt: skip


def _beta_shape_slope(name: str, in_a: bool) -> Operation:
    def in_argument(y: Array, a: Array, b: Array, x: Array) -> Array:
        own = p.log(x) - p.digamma(a) if in_a else p.log1p(-x) - p.digamma(b)
        return p.exp(beta_log_density(a, b, x)) * (own + p.digamma(a + b))

    refusal = unknown_slope("the slope of betainc in a shape", "either shape")
    evaluate = partial(shape_slopes.betainc_grad, in_a=in_a)
    return special(name, evaluate, refusal, refusal, in_argument, domain=_WITHIN_ONE)


betainc = _incomplete_beta("betainc", "betainc", 1)
betaincc = _incomplete_beta("betaincc", upper_beta_tail, -1)
betainc_grad_a: Operation = _beta_shape_slope("betainc_grad_a", in_a=True)
betainc_grad_b: Operation = _beta_shape_slope("betainc_grad_b", in_a=False)


def _stdtr_slope_in_df(y: Array, df: Array, t: Array) -> Array:
    """Both tails together are betainc(df/2, 1/2, df / (df + t²)), or its mirror image."""
    half, total = p.like(0.5, t), df + t * t
    near = betainc_grad_b(half, 0.5 * df, t * t / total)
    far = -betainc_grad_a(0.5 * df, half, df / total)
    through_shape = 0.25 * p.sign(t) * p.select(t * t < df, near, far)
    return through_shape - p.exp(student_log_density(df, t)) * t / (2 * df)


stdtr: Operation = special(
    "stdtr", "stdtr",
    _stdtr_slope_in_df,
    lambda y, df, t: p.exp(student_log_density(df, t)),
    domain=POSITIVE,
)  # fmt: skip
