"""Polynomials, as vectors of coefficients from the highest power down."""

from typing import Any

import numpy as np

import funcarr.numpy as fnp
from funcarr import primitives
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.types import FLOAT64, INT64
from funcarr.eager.plans import planned
from funcarr.lax.casting import cast_whole
from funcarr.lax.control_flow import scan
from funcarr.lax.promotion import as_operand, common_shape, promote, promote_inexact
from funcarr.numpy import linalg
from funcarr.numpy.analysis.common import natural, require, vector
from funcarr.numpy.analysis.convolution import convolve
from funcarr.numpy.analysis.selection import trim_zeros

__all__ = [
    "poly", "polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul", "polysub", "polyval",
    "roots", "vander",
]  # fmt: skip


def _coefficients(p: ArrayLike) -> Array:
    return vector("a polynomial", fnp.atleast_1d(p))


def _trimmed(p: Array) -> Array:
    """Without leading zeros, but with a constant term."""
    return fnp.concatenate([trim_zeros(p[:-1], "f"), p[-1:]])


@planned(2)
def polyval(p: ArrayLike, x: ArrayLike, *, unroll: int = 16) -> Array:
    """The polynomial's value by Horner's rule, which is a loop beyond `unroll` coefficients.

    >>> import funcarr.numpy as fnp
    >>> fnp.polyval([1, 0, -1], [2, 3])
    Array([3, 8], dtype=int64)
    """
    p, x = promote(fnp.atleast_1d(p), as_operand(x))
    value = fnp.zeros(common_shape(p.shape[1:], x.shape), p.dtype)
    if not len(p):
        return value
    value += p[0]
    if len(p) > unroll:
        return as_array(scan(lambda y, c: (y * x + c, None), value, p[1:])[0])
    for coefficient in p[1:]:
        value = value * x + coefficient
    return as_array(value)


def _aligned(a1: ArrayLike, a2: ArrayLike) -> list[Array]:
    """Both, with leading zeros up to the same degree."""
    both = fnp.atleast_1d(a1, a2)
    shapes = [a.shape for a in both]
    require(len(shapes[0]) == len(shapes[1]), f"polynomials of shapes {shapes} do not line up")
    size = max(map(len, both))
    margins = [fnp.zeros((size - len(a), *a.shape[1:]), a.dtype) for a in both]
    return [fnp.concatenate([zeros, a]) if len(zeros) else a for zeros, a in zip(margins, both)]


def polyadd(a1: ArrayLike, a2: ArrayLike) -> Array:
    """The sum of two polynomials."""
    return fnp.add(*_aligned(a1, a2))


def polysub(a1: ArrayLike, a2: ArrayLike) -> Array:
    """The difference of two polynomials."""
    return fnp.subtract(*_aligned(a1, a2))


@planned(2)
def polymul(a1: ArrayLike, a2: ArrayLike, *, trim_leading_zeros: bool = False) -> Array:
    """The product of two polynomials. Trimming, as NumPy does, is not possible under `jit`."""
    factors = [a if len(a) else fnp.zeros(1, a.dtype) for a in map(_coefficients, (a1, a2))]
    return convolve(*(map(_trimmed, factors) if trim_leading_zeros else factors))


def polydiv(u: ArrayLike, v: ArrayLike, *, trim_leading_zeros: bool = False) -> tuple[Array, Array]:
    """The quotient and the remainder, which is as long as `u` unless it is trimmed."""
    u, v = promote_inexact(_coefficients(u), _coefficients(v))
    require(len(u) > 0 and len(v) > 0, "polydiv does not take empty polynomials")
    degree = len(v) - 1

    def divide(pending: Array, incoming: Array) -> tuple[Array, Array]:
        window = fnp.append(pending, incoming)
        digit = window[0] / v[0]
        return window[1:] - digit * v[1:], digit

    quotient, rest = fnp.zeros(1, u.dtype), u
    if len(u) > degree:
        rest, quotient = scan(divide, u[:degree], u[degree:])
    rest = _aligned(rest, u)[0]
    if trim_leading_zeros:  # as in NumPy, what is within rounding of zero counts as zero
        rest = rest[len(rest) - len(_trimmed(~fnp.isclose(rest, 0))) :]
    return quotient, rest


def polyder(p: ArrayLike, m: int = 1) -> Array:
    """The `m`th derivative."""
    result = _coefficients(p)
    for _ in range(min(natural("m", m), len(result))):
        result = result[:-1] * fnp.arange(len(result) - 1, 0, -1)
    return result


def polyint(p: ArrayLike, m: int = 1, k: ArrayLike | None = None) -> Array:
    """The `m`th antiderivative. `k` is one constant for all integrations, or one for each."""
    result, constants = _coefficients(p), _coefficients(0 if k is None else k)
    require(len(constants) == 1 or len(constants) >= m, f"k needs 1 or {m} constants")
    for step in range(natural("m", m)):
        constant = constants[min(step, len(constants) - 1)]
        result = fnp.append(result / fnp.arange(len(result), 0, -1), constant)
    return result


def poly(seq_of_zeros: ArrayLike) -> Array:
    """The monic polynomial with these roots, or a square matrix's characteristic polynomial."""
    (given,) = promote_inexact(fnp.atleast_1d(seq_of_zeros))
    square = given.ndim == 2 and given.shape[0] == given.shape[1] > 0
    require(given.ndim == 1 or square, f"poly takes a vector or a square matrix, not {given.type}")
    zeros = linalg.eigvals(given) if square else given
    if not len(zeros):
        return fnp.ones((), given.dtype)
    times_factor = lambda c, zero: (c - zero * primitives.previous(c, 0, 0, False), None)
    one = fnp.astype(fnp.arange(len(zeros) + 1) == 0, zeros.dtype)
    return primitives.cast(scan(times_factor, one, zeros)[0], given.dtype)


def roots(p: ArrayLike, *, strip_zeros: bool = True) -> Array:
    """The complex roots. `jit` needs `strip_zeros=False`, which gives NaN for each leading zero."""
    (c,) = promote_inexact(_coefficients(p))
    leading = fnp.sum(fnp.cumsum(c != 0) == 0)
    if strip_zeros:
        c = c[int(leading.concrete("roots without `strip_zeros=False`")) :]
    degree = len(c) - 1
    if degree < 1:
        return fnp.zeros(0, fnp.result_type(c.dtype, np.complex64))
    if not strip_zeros:  # moved to the end, each zero is a root at exactly 0
        c = fnp.where(leading > degree, 1, c[(fnp.arange(len(c)) + leading) % len(c)])
    shift = fnp.eye(degree - 1, degree, dtype=c.dtype)
    found = linalg.eigvals(fnp.concatenate([-c[None, 1:] / c[0], shift]))
    if strip_zeros:
        return found
    found = primitives.take_last(found, primitives.argsort(found == 0))
    return as_array(
        fnp.where(fnp.arange(degree) < degree - leading, found, complex(np.nan, np.nan))
    )


@planned(1, np.vander)
def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    """The matrix whose columns are the first `N` powers of `x`, the highest first by default."""
    base = vector("x", x)
    base = fnp.astype(base, fnp.result_type(base.dtype, INT64))
    exponents = fnp.arange(len(base) if N is None else natural("N", N))
    powers = fnp.cumprod(fnp.where(exponents == 0, 1, base[:, None]), 1)
    return powers if increasing else powers[:, ::-1]


@planned(2)
def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: bool | str = False,
) -> Any:
    """The least-squares polynomial through points, or one for each column of `y`.

    `w` multiplies the residuals. `full` adds the sum of their squares, the rank, the singular
    values and `rcond`; otherwise `cov` adds the coefficients' covariance, scaled or "unscaled".
    """
    (x,), y, count = promote_inexact(vector("x", x)), as_array(y), natural("deg", deg) + 1
    weights = fnp.ones(len(x)) if w is None else vector("w", w)
    fits = y.ndim in (1, 2) and len(x) == len(y) == len(weights) > 0
    require(fits, f"polyfit got x {x.type}, y {y.type} and w {weights.type}", TypeError)
    rcond = len(x) * float(fnp.finfo(x.dtype).eps) if rcond is None else rcond
    weights = cast_whole(weights, FLOAT64)
    design = vander(x, count) * weights[:, None]
    scale = linalg.norm(design, axis=0)  # columns of one length condition the problem better
    scale = fnp.where(scale == 0, 1, scale)
    design /= scale
    solution, residuals, rank, singular = linalg.lstsq(design, (y.T * weights).T, rcond)
    coefficients = (solution.T / scale).T
    if full:
        return coefficients, residuals, rank, singular, as_array(rcond)
    if not cov:
        return coefficients
    covariance = linalg.inv(design.T @ design) / fnp.outer(scale, scale)
    covariance = covariance if y.ndim == 1 else covariance[..., None]
    if cov == "unscaled":
        return coefficients, covariance
    require(len(x) > count, f"scaling the covariance needs more than {count} points")
    return coefficients, covariance * residuals / (len(x) - count)
