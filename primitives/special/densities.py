"""Logarithms of densities and of masses: plain formulas, and where careful ones take over.

Arguments broadcast, so that a term in the shapes alone is not computed for every point.
"""

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import FLOAT64
from funcarr.primitives.rules import Operation
from funcarr.primitives.special import saddle
from funcarr.primitives.special.rare import by_precision, mended, rare
from funcarr.primitives.special.saddle import excess, shape_excess

__all__ = [
    "beta_log_density", "betabinom_log_mass", "binom_log_mass", "dirichlet_log_density",
    "gamma_log_density", "multinomial_log_mass", "nbinom_log_mass", "poisson_log_mass",
    "student_log_density",
]  # fmt: skip

_COUNT, _CHANCE = (3, 30), (0.2, 0.8)


def _aligned(primitive: Operation, x: Array, y: Array) -> Array:
    shape = np.broadcast_shapes(x.shape, y.shape)
    return primitive(*(p.broadcast_to(v, shape) if v.ndim else v for v in (x, y)))


def _is_large(n: Array) -> Array:
    """Below this, terms of the size of `n log n` leave an error of 2e-5, or 1e-12 in doubles."""
    return n > by_precision(n, 100, 2000)


def _unless_large(n: Array, k: Array) -> Array:
    """`k`, or where a careful formula takes over a count whose factorial is quick to look up."""
    return _aligned(p.gate, ~_is_large(n), k)


def _careful_nbinom(k: Array, n: Array, x: Array) -> Array:
    return saddle.binomial(n, k, x, 1 - x, shape_excess(n, k, x)) - p.log1p(k / n)


def _multinomial_share(k: Array, n: Array, x: Array) -> Array:
    gap, whole = excess(k, n, x), saddle.peak(n)
    return p.select(k == n, k * p.log(x), saddle.poisson(k, n * x, gap) - gap - k / n * whole)


def _dirichlet_share(a: Array, total: Array, x: Array) -> Array:
    gap = excess(a, total, x)
    return saddle.gamma(a, total * x, gap) - gap


# fmt: off
careful_poisson = rare(
    "careful_poisson", lambda k, mu: saddle.poisson(k, mu, k - mu), _COUNT, _COUNT)
careful_gamma = rare("careful_gamma", lambda a, x: saddle.gamma(a, x, a - x), _COUNT, _COUNT)
careful_beta = rare(
    "careful_beta", lambda a, b, x: saddle.beta(a, b, x, shape_excess(a, b, x)),
    _COUNT, _COUNT, _CHANCE)
careful_binom = rare(
    "careful_binom", lambda k, n, x: saddle.binomial(k, n - k, x, 1 - x, excess(k, n, x)),
    _COUNT, (35, 60), _CHANCE)
careful_nbinom = rare("careful_nbinom", _careful_nbinom, _COUNT, _COUNT, _CHANCE)
careful_betabinom = rare(
    "careful_betabinom", saddle.beta_binomial, _COUNT, (35, 60), _COUNT, _COUNT)
careful_multinomial = rare("careful_multinomial", _multinomial_share, _COUNT, (35, 60), _CHANCE)
careful_dirichlet = rare("careful_dirichlet", _dirichlet_share, _COUNT, _COUNT, _CHANCE)
careful_student = rare("careful_student", saddle.student, (1, 60), (-3, 3))
# fmt: on


def poisson_log_mass(k: Array, mu: Array) -> Array:
    plain = _aligned(p.xlogy, k, mu) - mu - p.log_factorial(_unless_large(k, k))
    return mended(careful_poisson, _is_large(k), plain, k, mu)


def gamma_log_density(a: Array, x: Array) -> Array:
    """The logarithm of the slope of `gammainc` in `x`."""
    plain = _aligned(p.xlogy, a - 1, x) - x - p.lgamma(a)
    return mended(careful_gamma, _is_large(a), plain, a, x)


def beta_log_density(a: Array, b: Array, x: Array) -> Array:
    """The logarithm of the slope of `betainc` in `x`."""
    powers = _aligned(p.xlogy, a - 1, x) + _aligned(p.xlog1py, b - 1, -x)
    return mended(careful_beta, _is_large(a + b), powers - _aligned(p.betaln, a, b), a, b, x)


def student_log_density(df: Array, t: Array) -> Array:
    """The logarithm of the slope of `stdtr` in `t`."""
    constant, u = 0.5 * p.log(df) + p.betaln(0.5 * df, p.like(0.5, df)), t * t / df
    reach = p.select(_is_large(df), p.like(-1, df), p.like(1e9, df))
    return mended(careful_student, ~(u < reach), -0.5 * (df + 1) * p.log1p(u) - constant, df, t)


def _log_choose(n: Array, k: Array) -> tuple[Array, Array]:
    """The logarithm of a binomial coefficient of a modest `n`, and where that is not exactly 0."""
    is_inside = k * (n - k) > 0
    ways = _aligned(p.log_choose, _unless_large(n, n), _unless_large(n, k))
    return p.gate(is_inside, ways), is_inside


def binom_log_mass(k: Array, n: Array, chance: Array) -> Array:
    ways, is_inside = _log_choose(n, k)
    plain = ways + _aligned(p.xlogy, k, chance) + _aligned(p.xlog1py, n - k, -chance)
    return mended(careful_binom, _is_large(n) & is_inside, plain, k, n, chance)


def nbinom_log_mass(k: Array, n: Array, chance: Array) -> Array:
    total, is_inside = n + k, k > 0
    ways = _aligned(p.gate, is_inside, -p.log(total) - _aligned(p.betaln, n, k + 1))
    plain = ways + n * p.log(chance) + _aligned(p.xlog1py, k, -chance)
    return mended(careful_nbinom, _is_large(total) & is_inside, plain, k, n, chance)


def betabinom_log_mass(k: Array, n: Array, a: Array, b: Array) -> Array:
    update = _aligned(p.betaln, k + a, n - k + b) - _aligned(p.betaln, a, b)
    plain = _log_choose(n, k)[0] + update
    return mended(careful_betabinom, _is_large(n + (a + 1 / a + b + 1 / b)), plain, k, n, a, b)


def _sum_of_shares(
    careful: Operation, is_large: Array, powers: Array, *operands: Array, axis: int
) -> Array:
    """The careful shares are far larger than their sum, so it is taken in double precision."""
    wide = [p.cast(x, FLOAT64) for x in (powers, *operands)]
    return p.reduce_sum(mended(careful, is_large, *wide), axes=(axis,))


def multinomial_log_mass(x: Array, n: Array, chances: Array) -> Array:
    """Outcomes lie along the last axis, and `x` sums to `n`."""
    last = (x.ndim - 1,)
    ways = p.log_factorial(n) - p.reduce_sum(p.log_factorial(x), axes=last)
    is_large = _is_large(n)
    powers = _aligned(p.xlogy, x, chances)
    powers = p.broadcast_to(powers, np.broadcast_shapes(powers.shape, (*is_large.shape, 1)))
    operands = x, n[..., None], chances
    shares = _sum_of_shares(
        careful_multinomial, is_large[..., None], powers, *operands, axis=powers.ndim - 1
    )
    return p.cast(shares, x.dtype) + _aligned(p.gate, ~is_large, ways)


def dirichlet_log_density(alpha: Array, x: Array) -> Array:
    """Components lie along the first axis of `x`."""
    shape, wide = (len(alpha), *[1] * (x.ndim - 1)), p.cast(alpha, FLOAT64)
    total, column = p.reduce_sum(wide, axes=(0,)), p.reshape_to(wide, shape)
    n, powers = p.cast(total, x.dtype), _aligned(p.xlogy, p.reshape_to(alpha, shape) - 1, x)
    is_large = _is_large(n)
    shares = _sum_of_shares(careful_dirichlet, is_large, powers, column, total, x, axis=0)
    volume = p.reduce_sum(p.lgamma(alpha), axes=(0,)) - p.lgamma(n)
    whole = mended(careful_gamma, is_large, volume, n, n)
    return p.cast(shares, x.dtype) - (whole - p.gate(is_large, (len(alpha) - 1) * p.log(n)))
