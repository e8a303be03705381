"""The regularised incomplete gamma and beta functions."""

from typing import Any

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.primitives.rules import Operation
from funcarr.primitives.special import shape_slopes
from funcarr.primitives.special.declare import special, unknown_slope

__all__ = ["gammainc", "gammainc_grad_a", "gammaincc"]

_POSITIVE: Any = {"domain": (0.3, 4)}


def _gamma_density(a: Array, x: Array) -> Array:
    power = p.select((a == 1) & (x == 0), p.like(0, x), (a - 1) * p.log(x))
    return p.select(x == float("inf"), p.like(0, x), p.exp(power - x - p.lgamma(a)))


gammainc: Operation = special(
    "gammainc", "gammainc",
    lambda y, a, x: gammainc_grad_a(a, x),
    lambda y, a, x: _gamma_density(a, x),
    **_POSITIVE,
)  # fmt: skip

gammaincc: Operation = special(
    "gammaincc", "gammaincc",
    lambda y, a, x: -gammainc_grad_a(a, x),
    lambda y, a, x: -_gamma_density(a, x),
    **_POSITIVE,
)  # fmt: skip

gammainc_grad_a: Operation = special(
    "gammainc_grad_a", shape_slopes.gammainc_grad_a,
    unknown_slope("the slope of gammainc in `a`", "`a`"),
    lambda y, a, x: _gamma_density(a, x) * (p.log(x) - p.digamma(a)),
    **_POSITIVE,
)  # fmt: skip
