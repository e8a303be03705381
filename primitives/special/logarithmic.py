"""Functions made of logarithms, whose plain formulas fail at an edge, and Lambert's W."""

from collections.abc import Callable
from math import log
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import NDArray
from funcarr.primitives import portable
from funcarr.primitives.rules import Operation
from funcarr.primitives.special.declare import scipy_special, special, whole
from funcarr.scalar import math
from funcarr.scalar.expr import Expr, select

__all__ = ["lambertw", "log1mexp", "log_cosh", "logit", "xlog1py", "xlogy"]


def log1mexp(x: Array) -> Array:
    """`log(1 - exp(x))` for x <= 0."""
    return p.select(x < -log(2), p.log1p(-p.exp(x)), p.log(-p.expm1(x)))


def _ratio(x: Array, y: Array) -> Array:
    """`x / y`, with 0/0 as 0. Elsewhere a zero `x` keeps its slope, which Hessians need."""
    return x / p.select((x == 0) & (y == 0), p.like(1, y), y)


def _times(logarithm: Callable[[Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    return lambda x, y: select(x.eq(0) & y.eq(y), 0, x * logarithm(y))


def _weighted(logarithm: np.ufunc) -> Callable[[NDArray, NDArray], NDArray]:
    """As `_times`, on NumPy, whose vector logarithms are several times as quick as SciPy's."""

    def evaluate(x: NDArray, y: NDArray) -> NDArray:
        product = x * logarithm(y)
        return product if x.all() else np.where((x == 0) & (y == y), 0.0, product)

    return evaluate


def _logit(x: Expr) -> Expr:
    return select(x < 0.25, math.log(x / (1 - x)), math.log1p((2 * x - 1) / (1 - x)))


def _lambertw(k: NDArray, z: NDArray) -> NDArray:
    """SciPy divides by zero at the branch point."""
    k = whole(k)
    at_branch_point = (z == -np.exp(-1)) & ((k == 0) | (k == -1))
    return np.where(at_branch_point, -1, scipy_special().lambertw(z, k, 1e-12))


xlogy: Operation = special(
    "xlogy", _weighted(np.log),
    lambda out, x, y: p.log(y),
    lambda out, x, y: _ratio(x, y),
    lower=_times(math.log), domain=(0.3, 3), portable=portable.xlogy,
)  # fmt: skip

xlog1py: Operation = special(
    "xlog1py", _weighted(np.log1p),
    lambda out, x, y: p.log1p(y),
    lambda out, x, y: _ratio(x, 1 + y),
    lower=_times(math.log1p), domain=(0.3, 3), portable=portable.xlog1py,
)  # fmt: skip


def _log_cosh(x: Array) -> Array:
    """cosh(x) - 1 is u² / (2 (1 + u)) for u = expm1(x). Past 20 its logarithm is a line."""
    size = abs(x)
    bend = p.minimum(size, p.like(20, x))
    u = p.expm1(bend)
    return p.log1p(0.5 * u * (u / (1 + u))) + (size - bend)


def _numpy_log_cosh(x: NDArray) -> Any:
    bend = np.minimum(abs(x), 20)
    return np.log1p(2 * np.sinh(0.5 * bend) ** 2) + (abs(x) - bend)


log_cosh: Operation = special(
    "log_cosh", _numpy_log_cosh, lambda y, x: p.tanh(x),
    expand=lambda x: p.cast(_log_cosh(p.at_least_single(x)), x.dtype),
)  # fmt: skip

logit: Operation = special(
    "logit",
    "logit",
    lambda y, x: 1 / (x * (1 - x)),
    lower=_logit,
    domain=(0.1, 0.9),
    portable=portable.logit,
)

lambertw: Operation = special(
    "lambertw", _lambertw, None, lambda y, k, z: p.exp(-y) / (1 + y), kinds="c"
)
"""Of a branch and an argument."""
