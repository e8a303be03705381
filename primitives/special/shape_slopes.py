"""Slopes of the incomplete gamma and beta functions in their shapes, which SciPy lacks.

Each function is a simple factor over a continued fraction. The fraction is differentiated by a
complex step, which subtracts nothing and so loses no digits.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcarr.core.types import NDArray
from funcarr.primitives.special.beta_complement import upper_beta_tail
from funcarr.primitives.special.declare import scipy_special
from funcarr.primitives.special.gamma import careful_digamma_gap

__all__ = ["betainc_grad", "gammainc_grad_a"]

_STEP = 1e-40
_LARGE_SHAPE = 1e5
_MOST_TERMS = 20_000


def _fraction_log_slope(
    first: NDArray, term: Callable[..., Sequence[NDArray | float]], *args: NDArray
) -> NDArray:
    """The slope of log(first + a1 / (b1 + a2 / ...)), where `term(n, *args)` is (an, bn).

    This is Lentz's method, in which elements drop out as they converge. Others are NaN.
    """
    result, places = np.full(first.shape, np.nan), np.arange(first.size)
    upper, lower, slope = first, np.zeros_like(first), np.angle(first)
    for n in range(1, _MOST_TERMS):
        if not places.size:
            break
        top, bottom = term(n, *args)
        upper, lower = bottom + top / upper, 1 / (bottom + top * lower)
        factor = upper * lower
        change = factor.imag / factor.real
        slope = slope + change
        noise = abs(slope) + abs(upper.imag / upper.real)
        going = (abs(factor.real - 1) > 1e-15) | (abs(change) > 1e-15 * noise)
        if not going.all():
            result[places[~going]] = slope[~going] / _STEP
            places, upper, lower, slope, *rest = (
                v[going] for v in (places, upper, lower, slope, *args)
            )
            args = tuple(rest)
    return result


def _lower_gamma_slope(a: NDArray, x: NDArray) -> Any:
    """P = x^a e^-x / Γ(a + 1) times the sum of x^n / ((a + 1) ... (a + n))."""
    term, total = np.ones_like(x), np.ones_like(x)
    harmonic, slope, n = np.zeros_like(x), np.zeros_like(x), 0
    while (term > 1e-18 * total).any():
        n += 1
        term, harmonic = term * x / (a + n), harmonic + 1 / (a + n)
        total, slope = total + term, slope - term * harmonic
    log_slope = np.log(x) - scipy_special().digamma(a + 1) + slope / total
    return scipy_special().gammainc(a, x) * log_slope


def _upper_gamma_slope(a: NDArray, x: NDArray) -> Any:
    """Q = x^a e^-x / Γ(a) over Legendre's fraction."""
    stepped = a + 1j * _STEP
    term = lambda n, a, x: (n * (a - n), x - a + (2 * n + 1))
    fraction = _fraction_log_slope(x - stepped + 1, term, stepped, x)
    return -scipy_special().gammaincc(a, x) * (np.log(x) - scipy_special().digamma(a) - fraction)


def _large_gamma_slope(a: NDArray, x: NDArray) -> Any:
    """The density times the slope of the quantile, which is a series in 1/a."""
    d = np.clip((x - a) / a, -0.5, 0.5)  # further out, the density is zero
    first = np.where(d == 0, 1, np.log1p(d) / d)
    quantile = first + (1 / 6 - d / 12 + d * d / 20 - d**3 / 30 + 1 / (60 * a)) / a
    return -np.exp(a * (np.log1p(d) - d) - 1 / (12 * a)) / np.sqrt(2 * np.pi * a) * quantile


def gammainc_grad_a(a: NDArray, x: NDArray) -> NDArray:
    """The slope in `a` of the regularised lower incomplete gamma function."""
    a, x = np.broadcast_arrays(a, x)
    result = np.where((a >= 0) & (x >= 0), 0.0, np.nan)
    inside = (a > 0) & (x > 0) & np.isfinite(a) & np.isfinite(x)
    inside &= (x < 1e10) | (x < 2 * a)  # further out the tail is 0, and its fraction may overflow
    large, lower = a > _LARGE_SHAPE, x < a + 1
    for chosen, slope in [
        (inside & large, _large_gamma_slope),
        (inside & ~large & lower, _lower_gamma_slope),
        (inside & ~large & ~lower, _upper_gamma_slope),
    ]:
        result[chosen] = slope(a[chosen], x[chosen])
    return result


def _beta_term(n: int, a: NDArray, b: NDArray, x: NDArray) -> Sequence[NDArray | float]:
    if n == 1:  # dividing a tiny `a` by itself would leave an error in the slope
        return -(a + b) * x / (a + 1), 1
    m = n // 2
    top = -(a + m) * (a + b + m) if n % 2 else m * (b - m)
    return top * x / ((a + (n - 1)) * (a + n)), 1


def _beta_log_slope(a: NDArray, b: NDArray, x: NDArray, logs: NDArray, in_a: NDArray) -> Any:
    """I = x^a (1 - x)^b / (a B(a, b)) over a fraction that converges left of the mean."""
    stepped = a + 1j * _STEP * in_a, b + 1j * _STEP * ~in_a
    fraction = _fraction_log_slope(np.ones(x.shape, complex), _beta_term, *stepped, x)
    start, rise = np.where(in_a, (a + 1, b - 1), (b, a))
    gap = scipy_special().digamma(start) - scipy_special().digamma(a + b)
    cancels = start > 256 * abs(rise)
    return logs - careful_digamma_gap.evaluate(cancels, gap, start, rise, slopes=()) - fraction


def betainc_grad(a: NDArray, b: NDArray, x: NDArray, in_a: bool) -> NDArray:
    """The slope in `a`, or in `b`, of the regularised incomplete beta function."""
    a, b, x = np.broadcast_arrays(a, b, x)
    result = np.where((a >= 0) & (b >= 0) & (x >= 0) & (x <= 1), 0.0, np.nan)
    inside = (a > 0) & (b > 0) & (x > 0) & (x < 1) & np.isfinite(a + b)
    a, b, x = a[inside], b[inside], x[inside]
    left = x < (a + 1) / (a + b + 2)
    # On the right, I(a, b, x) = 1 - I(b, a, 1 - x).
    first, second, point = np.where(left, (a, b, x), (b, a, 1 - x))
    tail = scipy_special().betainc(a, b, x * left)
    tail[~left] = -upper_beta_tail(a[~left], b[~left], x[~left])
    logs = np.log(x) if in_a else np.log1p(-x)
    result[inside] = tail * _beta_log_slope(first, second, point, logs, left == in_a)
    return result
