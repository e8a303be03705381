"""The regularised incomplete gamma and beta functions, and Student's distribution function."""

from functools import partial
from math import inf
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Rule
from funcarr.primitives.rules import Operation
from funcarr.primitives.special import shape_slopes
from funcarr.primitives.special.beta_complement import upper_beta_tail
from funcarr.primitives.special.declare import POSITIVE, special, unknown_slope

__all__ = [
    "beta_log_density", "betainc", "betaincc", "gamma_log_density", "gammainc", "gammainc_grad_a",
    "gammaincc", "stdtr", "student_log_density",
]  # fmt: skip

_WITHIN_ONE: Any = {"domain": (0.2, 0.8)}


def _aligned(primitive: Operation, x: Array, y: Array) -> Array:
    """Densities broadcast, so that a term in the shapes alone is not computed for every point."""
    shape = np.broadcast_shapes(x.shape, y.shape)
    return primitive(*(p.broadcast_to(v, shape) if v.ndim else v for v in (x, y)))


def gamma_log_density(a: Array, x: Array) -> Array:
    """The logarithm of the slope of `gammainc` in `x`."""
    return _aligned(p.xlogy, a - 1, x) - x - p.lgamma(a)


def beta_log_density(a: Array, b: Array, x: Array) -> Array:
    """The logarithm of the slope of `betainc` in `x`."""
    powers = _aligned(p.xlogy, a - 1, x) + _aligned(p.xlog1py, b - 1, -x)
    return powers - _aligned(p.betaln, a, b)


def student_log_density(df: Array, t: Array) -> Array:
    """The logarithm of the slope of `stdtr` in `t`, for finite `df`."""
    constant = 0.5 * p.log(df) + p.betaln(0.5 * df, p.like(0.5, df))
    return -0.5 * (df + 1) * p.log1p(t * t / df) - constant


def _gamma_density(a: Array, x: Array) -> Array:
    return p.select(x == inf, p.like(0, x), p.exp(gamma_log_density(a, x)))


def _incomplete_gamma(name: str, sign: int) -> Operation:
    return special(
        name, name,
        lambda y, a, x: sign * gammainc_grad_a(a, x),
        lambda y, a, x: sign * _gamma_density(a, x),
        **POSITIVE,
    )  # fmt: skip


gammainc, gammaincc = _incomplete_gamma("gammainc", 1), _incomplete_gamma("gammaincc", -1)

gammainc_grad_a: Operation = special(
    "gammainc_grad_a", shape_slopes.gammainc_grad_a,
    unknown_slope("the slope of gammainc in `a`", "`a`"),
    lambda y, a, x: _gamma_density(a, x) * (p.log(x) - p.digamma(a)),
    **POSITIVE,
)  # fmt: skip


def _incomplete_beta(name: str, reference: str | Rule, sign: int) -> Operation:
    return special(
        name, reference,
        lambda y, a, b, x: sign * betainc_grad_a(a, b, x),
        lambda y, a, b, x: sign * betainc_grad_b(a, b, x),
        lambda y, a, b, x: sign * p.exp(beta_log_density(a, b, x)),
        **_WITHIN_ONE,
    )  # fmt: skip


def _beta_shape_slope(name: str, in_a: bool) -> Operation:
    def in_argument(y: Array, a: Array, b: Array, x: Array) -> Array:
        own = p.log(x) - p.digamma(a) if in_a else p.log1p(-x) - p.digamma(b)
        return p.exp(beta_log_density(a, b, x)) * (own + p.digamma(a + b))

    refusal = unknown_slope("the slope of betainc in a shape", "either shape")
    evaluate = partial(shape_slopes.betainc_grad, in_a=in_a)
    return special(name, evaluate, refusal, refusal, in_argument, **_WITHIN_ONE)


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
    **POSITIVE,
)  # fmt: skip
