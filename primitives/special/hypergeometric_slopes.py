"""Slopes of hypergeometric functions in their parameters, by a complex step in the series."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from funcarr.core.types import NDArray

__all__ = ["hyp1f1", "hyp2f1"]

_STEP = 1e-40
_MOST_TERMS = 10_000
_MOST_CANCELLATION = 1e7


def _stepped(position: int, *parameters: NDArray) -> list[NDArray]:
    return [v + 1j * _STEP * (k == position) for k, v in enumerate(parameters)]


def _series(upper: Sequence[NDArray], lower: NDArray, x: NDArray) -> NDArray:
    """NaN where it does not converge, or where its terms cancel half of the digits."""
    term = total = np.ones(np.broadcast(*upper, lower, x).shape, complex)
    largest, going = np.zeros(term.shape), np.True_
    for n in range(_MOST_TERMS):
        ratio = prod(v + n for v in upper) * x / ((lower + n) * (n + 1))
        term = term * ratio
        total, largest = total + term, np.maximum(largest, abs(term.imag))
        going = (abs(term) > 1e-18 * abs(total)) | (abs(term.imag) > 1e-18 * largest)
        going |= lower.real + n < 0  # terms grow again on the way past a pole
        if not going.any():
            break
    lost = largest > _MOST_CANCELLATION * np.maximum(abs(total.imag), _STEP * abs(total))
    return np.where(going | lost, complex(np.nan, np.nan), total)


def hyp1f1(position: int, a: NDArray, b: NDArray, x: NDArray) -> Any:
    """Kummer's transformation keeps the terms from alternating."""
    a, b = _stepped(position, a, b)
    series = _series([np.where(x < 0, b - a, a)], b, abs(x))
    return np.where(np.isfinite(series), series.imag, np.nan) * np.exp(np.minimum(x, 0)) / _STEP


def hyp2f1(position: int, a: NDArray, b: NDArray, c: NDArray, x: NDArray) -> Any:
    """Pfaff's transformation brings a negative argument between 0 and 1."""
    a, b, c = _stepped(position, a, b, c)
    series = _series([a, np.where(x < 0, c - b, b)], c, np.where(x < 0, x / (x - 1), x))
    return (np.exp(-a * np.log1p(-np.minimum(x, 0))) * series).imag / _STEP
