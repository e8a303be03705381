"""Functions made of logarithms, whose plain formulas fail at an edge, and Lambert's W."""

from collections.abc import Callable
from math import inf, log
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import NDArray
from funcarr.primitives import portable
from funcarr.primitives.rules import Operation
from funcarr.primitives.special.declare import scipy_special, special, whole
from funcarr.scalar import math
from funcarr.scalar.expr import Expr, fma, select
from funcarr.scalar.math.toolkit import layout
from funcarr.scalar.routine import Routine

__all__ = [
    "lambertw", "log1mexp", "log_cosh", "log_quotient", "logit", "rel_entr", "xlog1py", "xlogy",
]  # fmt: skip


def log1mexp(x: Array) -> Array:
    """`log(1 - exp(x))` for x <= 0."""
    return p.select(x < -log(2), p.log1p(-p.exp(x)), p.log(-p.expm1(x)))


def _ratio(x: Array, y: Array) -> Array:
    """`x / y`, with 0/0 as 0. Elsewhere a zero `x` keeps its slope, which Hessians need."""
    return x / p.select(x == 0, p.select(y == 0, p.like(1, y), y), y)


def _times(logarithm: Callable[[Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    return lambda x, y: select(x.eq(0), select(y.eq(y), 0, y), x * logarithm(y))


def _weighted(logarithm: np.ufunc) -> Callable[[NDArray, NDArray], NDArray]:
    """As `_times`, on NumPy, whose vector logarithms are several times as quick as SciPy's."""

    def evaluate(x: NDArray, y: NDArray) -> NDArray:
        product = x * logarithm(y)
        return product if x.all() else np.where((x == 0) & (y == y), 0.0, product)

    return evaluate


def _logit(x: Expr) -> Expr:
    """Around 1/2 the odds are 1 plus a small term, and what that sum loses is added back."""
    term = select(x < 0.25, x, 2 * x - 1) / (1 - x)
    odds = select(x < 0.25, term, term + 1)
    lost = select((x >= 0.25) & (odds < 2), (term - (odds - 1)) * (2 - odds), 0)
    return math.log(odds) + lost


@Routine
def _difference_of_logs(x: Expr, y: Expr) -> Expr:
    return math.log(x) - math.log(y)


@Routine
def _log_quotient(x: Expr, y: Expr) -> Expr:
    """What the division loses is added back, since near 1 that is much of the logarithm."""
    ratio = x / y
    fits = (ratio >= layout(x).least_normal) & (ratio < inf)
    near = math.log(ratio) + select(fits, fma(-ratio, y, x) / x, 0)
    return _difference_of_logs.rarely(~fits & (x > 0) & (y > 0), (x, y), near)


def _numpy_log_quotient(x: NDArray, y: NDArray) -> NDArray:
    ratio = x / y
    near = np.where(abs(ratio - 1) < 0.5, np.log1p((x - y) / y), np.log(ratio))
    is_far = ((ratio < 1e-300) | (ratio == inf)) & (x > 0) & (y > 0)
    return np.where(is_far, np.log(x) - np.log(y), near) if is_far.any() else near


def _portable_rel_entr(x: Array, y: Array) -> Array:
    return p.select((x == 0) & (y == y), p.like(0, x), x * log_quotient(x, y))


def _portable_log_quotient(x: Array, y: Array) -> Array:
    ratio, limits = x / y, np.finfo(np.float64 if x.itemsize == 8 else np.float32)
    near = p.select(abs(ratio - 1) < 0.5, p.log1p((x - y) / y), p.log(ratio))
    is_far = ((ratio < float(limits.tiny)) | (ratio == inf)) & (x > 0) & (y > 0)
    return p.select(is_far, p.log(x) - p.log(y), near)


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

log_quotient: Operation = special(
    "log_quotient", _numpy_log_quotient,
    lambda out, x, y: 1 / x,
    lambda out, x, y: -1 / y,
    lower=_log_quotient, domain=(0.3, 3), portable=_portable_log_quotient,
)  # fmt: skip
"""`log(x / y)`, also where the quotient is near 1 or out of range."""

rel_entr: Operation = special(
    "rel_entr", lambda x, y: np.where((x == 0) & (y == y), 0.0, x * _numpy_log_quotient(x, y)),
    lambda out, x, y: log_quotient(x, y) + 1,
    lambda out, x, y: -_ratio(x, y),
    lower=lambda x, y: select(x.eq(0), select(y.eq(y), 0, y), x * _log_quotient(x, y)),
    domain=(0.3, 3), portable=_portable_rel_entr,
)  # fmt: skip
"""Of numbers that are not negative."""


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
