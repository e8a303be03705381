"""The gamma distribution and those made from it, all differentiable in their parameters.

Draws are made in double precision and as logarithms, which do not underflow for a small shape.
"""

from collections.abc import Sequence

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.types import FLOAT64, DTypeLike, Shape
from funcarr.lax import select
from funcarr.random.arguments import Size, float_dtype, parameters, sample_shape
from funcarr.random.continuous import normal, random_signs
from funcarr.random.implicit import log_gamma_draw
from funcarr.random.keys import one_key, split
from funcarr.random.rejection import Stream, first_accepted, stream_unit
from funcarr.random.staging import staged

__all__ = ["beta", "chisquare", "dirichlet", "f", "gamma", "generalized_normal", "loggamma", "t"]


def _marsaglia_tsang(key: Array, a: Array, shape: Shape) -> Array:
    """A shape below 1 is raised by 1, and the draw then multiplied by `uniform ** (1 / a)`."""
    d = select(a < 1, a + 1, a) - 1 / 3

    def propose(u: Array, v: Array) -> tuple[Array, Array]:
        z = p.erf_inv(u * 2 - 1) * 2**0.5
        w = z * p.rsqrt(9 * d)
        log_cube = 3 * p.log1p(w)
        return log_cube, p.log(v) < z * z / 2 + d * (log_cube - w * (3 + w * (3 + w)))

    wanted = p.broadcast_to((a >= 0) & (a < fnp.inf), shape)
    log_cube = first_accepted(key, Stream.GAMMA, wanted, propose)
    boost = select(a < 1, p.log(stream_unit(key, Stream.GAMMA_BOOST, shape)) / abs(a), 0)
    return select(a == fnp.inf, a, p.log(d) + log_cube + boost)


def _log_gamma(key: ArrayLike, a: Array, shape: Shape) -> Array:
    draw = staged(_marsaglia_tsang, [one_key(key), p.stop_gradient(a)], shape)
    return log_gamma_draw(p.broadcast_to(a, shape), draw)


def loggamma(
    key: ArrayLike, a: ArrayLike, shape: Size = None, dtype: DTypeLike | None = None
) -> Array:
    """The logarithm of `gamma`, which stays finite for a small `a`."""
    shape, _, (a,) = parameters(shape, FLOAT64, a)
    return p.cast(_log_gamma(key, a, shape), float_dtype(dtype))


def gamma(
    key: ArrayLike, a: ArrayLike, shape: Size = None, dtype: DTypeLike | None = None
) -> Array:
    """Gamma with shape `a` and scale 1. Its derivative in `a` holds the draw's quantile fixed."""
    return p.cast(p.exp(loggamma(key, a, shape)), float_dtype(dtype))


def _log_ratio(key: ArrayLike, a: Array, b: Array, shape: Shape) -> Array:
    first, second = split(key)
    return _log_gamma(first, a, shape) - _log_gamma(second, b, shape)


def beta(
    key: ArrayLike, a: ArrayLike, b: ArrayLike, shape: Size = None, dtype: DTypeLike | None = None
) -> Array:
    """Beta, with a density proportional to `x ** (a - 1) * (1 - x) ** (b - 1)`."""
    shape, _, (a, b) = parameters(shape, FLOAT64, a, b)
    return p.cast(p.sigmoid(_log_ratio(key, a, b, shape)), float_dtype(dtype))


def dirichlet(
    key: ArrayLike, alpha: ArrayLike, shape: Size = None, dtype: DTypeLike | None = None
) -> Array:
    """Dirichlet over the last axis of `alpha`, which follows `shape` in the result."""
    alpha = as_array(alpha)
    if not alpha.ndim:
        raise error(ValueError, "the concentrations of a Dirichlet distribution need an axis")
    shape = (*sample_shape(shape, alpha.shape[:-1]), alpha.shape[-1])
    logs = loggamma(key, alpha, shape)
    weights = p.exp(logs - p.stop_gradient(logs).max(-1, keepdims=True))
    return p.cast(weights / weights.sum(-1, keepdims=True), float_dtype(dtype))


def chisquare(
    key: ArrayLike, df: ArrayLike, shape: Size = None, dtype: DTypeLike | None = None
) -> Array:
    """Chi-squared with `df` degrees of freedom."""
    return gamma(key, as_array(df) / 2, shape, dtype) * 2


def f(
    key: ArrayLike, dfnum: ArrayLike, dfden: ArrayLike, shape: Size = None,
    dtype: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """Fisher's F with these degrees of freedom."""
    shape, _, (top, bottom) = parameters(shape, FLOAT64, dfnum, dfden)
    ratio = p.exp(_log_ratio(key, top / 2, bottom / 2, shape))
    return p.cast(ratio * (bottom / top), float_dtype(dtype))


def t(key: ArrayLike, df: ArrayLike, shape: Size = None, dtype: DTypeLike | None = None) -> Array:
    """Student's t with `df` degrees of freedom."""
    shape, _, (df,) = parameters(shape, FLOAT64, df)
    for_normal, for_scale = split(key)
    log_variance = select(df == fnp.inf, 0, p.log(df / 2) - _log_gamma(for_scale, df / 2, shape))
    return p.cast(normal(for_normal, shape) * p.exp(log_variance / 2), float_dtype(dtype))


def generalized_normal(
    key: ArrayLike, p: ArrayLike, shape: Sequence[int] = (), dtype: DTypeLike | None = None
) -> Array:
    """With a density proportional to `exp(-abs(x) ** p)`."""
    shape, _, (power,) = parameters(shape, FLOAT64, p)
    for_size, for_sign = split(key)
    size = fnp.exp(_log_gamma(for_size, 1 / power, shape) / power).astype(float_dtype(dtype))
    return size * random_signs(for_sign, shape, size.dtype)
