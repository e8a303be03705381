"""The error function, the normal distribution function, their inverses and relatives."""

from math import pi, prod, sqrt

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import NDArray
from funcarr.primitives import portable
from funcarr.primitives.rules import Operation
from funcarr.primitives.special.declare import polynomial, scipy_special, special
from funcarr.scalar import special as routines
from funcarr.scalar.expr import Expr
from funcarr.scalar.math.complexes import in_double
from funcarr.scalar.special import owen
from funcarr.scalar.special.faddeeva import complex_erfcx

__all__ = [
    "dawsn", "erf", "erf_inv", "erfc", "erfcx", "log_ndtr", "log_ndtr_slope", "ndtr", "ndtri",
    "owens_t",
]  # fmt: skip

_ERF_SLOPE = 2 / sqrt(pi)
_DENSITY = 1 / sqrt(2 * pi)
# Past this many standard deviations, slopes that are differences come from a series.
_FAR = 16
_MILLS_SERIES = [(-1) ** k * float(prod(range(1, 2 * k + 2, 2))) for k in range(12)]


def _density(x: Array) -> Array:
    return _DENSITY * p.exp(-0.5 * x * x)


def _far_shortfall(u: Array) -> Array:
    """(1 - t R(t)) / u for the Mills ratio R, and small u = 1 / t²."""
    return polynomial(u, _MILLS_SERIES[: 3 * u.itemsize // 2])


def _lower_erfcx(x: Expr) -> Expr:
    return in_double(complex_erfcx, x) if x.dtype.kind == "c" else routines.erfcx(x)


def _erfcx_slope(y: Array, x: Array) -> Array:
    plain = 2 * x * y - _ERF_SLOPE
    if x.dtype.kind == "c":
        return plain
    u = 0.5 / (x * x)
    return p.select(x > _FAR * sqrt(0.5), -_ERF_SLOPE * u * _far_shortfall(u), plain)


def _dawsn_slope(y: Array, x: Array) -> Array:
    u = -0.5 / (x * x)
    return p.select(abs(x) > _FAR * sqrt(0.5), u * _far_shortfall(u), 1 - 2 * x * y)


def _log_ndtr_slope(x: NDArray) -> NDArray:
    left = np.where(x < -1e9, -x, 2 * _DENSITY / scipy_special().erfcx(x * -sqrt(0.5)))
    return np.where(x < 0, left, _DENSITY * np.exp(-0.5 * x * x) / scipy_special().ndtr(x))


def _log_ndtr_curvature(y: Array, x: Array) -> Array:
    far = -((y / x) ** 2) * _far_shortfall(1 / (x * x))
    return p.select(x < -_FAR, far, p.gate(y != 0, -y * (x + y)))


# fmt: off
erf: Operation = special(
    "erf", "erf", lambda y, x: _ERF_SLOPE * p.exp(-(x * x)),
    lower=routines.erf, kinds="fc", onnx="Erf", portable=portable.erf)
erfc: Operation = special(
    "erfc", "erfc", lambda y, x: -_ERF_SLOPE * p.exp(-(x * x)), lower=routines.erfc, kinds="fc",
    portable=portable.erfc)
erfcx: Operation = special(
    "erfcx", "erfcx", _erfcx_slope, lower=_lower_erfcx, kinds="fc", lowers_complex=True)
erf_inv: Operation = special(
    "erf_inv", "erfinv", lambda y, x: p.exp(y * y) * (1 / _ERF_SLOPE),
    lower=routines.erf_inv, domain=(-0.9, 0.9))

ndtr: Operation = special(
    "ndtr", "ndtr", lambda y, x: _density(x), lower=routines.ndtr, portable=portable.ndtr)
ndtri: Operation = special(
    "ndtri", "ndtri", lambda y, x: 1 / _density(y), lower=routines.ndtri, domain=(0.1, 0.9))
log_ndtr: Operation = special(
    "log_ndtr", "log_ndtr", lambda y, x: log_ndtr_slope(x), lower=routines.log_ndtr)
log_ndtr_slope: Operation = special(
    "log_ndtr_slope", _log_ndtr_slope, _log_ndtr_curvature, lower=routines.log_ndtr_slope)

dawsn: Operation = special("dawsn", "dawsn", _dawsn_slope, lower=routines.dawsn)
owens_t: Operation = special(
    "owens_t", "owens_t",
    lambda y, h, a: -0.5 * _density(h) * erf(a * h * sqrt(0.5)),
    lambda y, h, a: _density(h) * _density(a * h) / (1 + a * a), lower=owen.owens_t)
# fmt: on
