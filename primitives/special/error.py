"""The error function, the normal distribution function, and their inverses."""

from math import pi, prod, sqrt
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import NDArray
from funcarr.primitives.rules import Operation
from funcarr.primitives.special.declare import polynomial, scipy_special, special

__all__ = ["erf", "erf_inv", "erfc", "erfcx", "log_ndtr", "log_ndtr_slope", "ndtr", "ndtri"]

_ERF_SLOPE = 2 / sqrt(pi)
_DENSITY = 1 / sqrt(2 * pi)
# Past this many standard deviations, slopes that are differences come from a series.
_FAR = 16
_MILLS_SERIES = [(-1) ** k * float(prod(range(1, 2 * k + 2, 2))) for k in range(12)]


def _far_shortfall(t: Array) -> Array:
    """t² (1 - t R(t)) for the Mills ratio R, and large t."""
    return polynomial(1 / (t * t), _MILLS_SERIES[: 3 * t.itemsize // 2])


def _erfcx_slope(y: Array, x: Array) -> Array:
    plain = 2 * x * y - _ERF_SLOPE
    if x.dtype.kind == "c":
        return plain
    t = x * sqrt(2)
    return p.select(t > _FAR, -_ERF_SLOPE * _far_shortfall(t) / t / t, plain)


def _log_ndtr_slope(x: NDArray) -> Any:
    left = 2 * _DENSITY / scipy_special().erfcx(x * -sqrt(0.5))
    return np.where(x < 0, left, _DENSITY * np.exp(-0.5 * x * x) / scipy_special().ndtr(x))


def _log_ndtr_curvature(y: Array, x: Array) -> Array:
    far = -((y / x) ** 2) * _far_shortfall(x)
    return p.select(x < -_FAR, far, p.gate(y != 0, -y * (x + y)))


# fmt: off
erf: Operation = special(
    "erf", "erf", lambda y, x: _ERF_SLOPE * p.exp(-(x * x)), kinds="fc", onnx="Erf")
erfc: Operation = special(
    "erfc", "erfc", lambda y, x: -_ERF_SLOPE * p.exp(-(x * x)), kinds="fc")
erfcx: Operation = special(
    "erfcx", "erfcx", _erfcx_slope, kinds="fc")
erf_inv: Operation = special(
    "erf_inv", "erfinv", lambda y, x: p.exp(y * y) * (1 / _ERF_SLOPE), domain=(-0.9, 0.9))

ndtr: Operation = special(
    "ndtr", "ndtr", lambda y, x: _DENSITY * p.exp(-0.5 * x * x))
ndtri: Operation = special(
    "ndtri", "ndtri", lambda y, x: p.exp(0.5 * y * y) * (1 / _DENSITY), domain=(0.1, 0.9))
log_ndtr: Operation = special(
    "log_ndtr", "log_ndtr", lambda y, x: log_ndtr_slope(x))
log_ndtr_slope: Operation = special(
    "log_ndtr_slope", _log_ndtr_slope, _log_ndtr_curvature)
# fmt: on
