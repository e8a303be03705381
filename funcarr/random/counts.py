"""Distributions of counts. Invalid parameters give NaN, or -1 where the result is an integer."""

from collections.abc import Callable

from funcarr import lax
from funcarr import numpy as fnp
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.types import FLOAT64, DTypeLike, Shape, canonical_dtype
from funcarr.lax import select
from funcarr.lax.casting import cast_whole
from funcarr.random.arguments import Size, integer_dtype, parameters, sample_shape
from funcarr.random.continuous import open_unit
from funcarr.random.keys import one_key, split
from funcarr.random.rejection import Stream, first_accepted, stream_unit
from funcarr.random.staging import staged

__all__ = ["binomial", "geometric", "multinomial", "poisson"]

_SMALL_MEAN = 10
_NEGLIGIBLE = 1e-20


def _by_inversion(
    key: Array, stream: Stream, mass: Array, ratio: Callable[[Array], Array]
) -> Array:
    """Walk up from 0, which has this `mass`. `ratio(k)` is the mass of `k` over that of `k - 1`."""
    goes_on: Callable[..., Array] = lambda rest, mass: (rest >= mass) & (mass > _NEGLIGIBLE)

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        k, count, rest, mass = state
        return k + 1, count + goes_on(rest, mass), rest - mass, mass * ratio(k + 1)

    start = 0.0, fnp.zeros_like(mass), stream_unit(key, stream, mass.shape), mass
    return lax.while_loop(lambda state: goes_on(*state[2:]).any(), step, start)[1]  # type: ignore[no-any-return]


def _log_poisson_mass(k: Array, mean: Array) -> Array:
    """By Stirling's series for a large `k`, where the plain formula would cancel."""
    plain = k * fnp.log(mean) - mean - lax.lgamma(k + 1)
    gap = k - mean
    series = (1 / 12 - 1 / (360 * k * k)) / k
    stirling = gap - k * fnp.log1p(gap / mean) - fnp.log(2 * fnp.pi * k) / 2 - series
    return select(k < 1000, plain, stirling)


def _by_transformed_rejection(
    key: Array, stream: Stream, wanted: Array, mean: Array, a: Array, b: Array,
    log_ratio: Callable[[Array], Array],
) -> Array:  # fmt: skip
    """Hörmann's hat function (1993). `log_ratio(k)` is the mass of `k` over the hat's scale."""

    def propose(u: Array, v: Array) -> tuple[Array, Array]:
        edge = 0.5 - abs(u - 0.5)
        k = fnp.floor((2 * a / edge + b) * (u - 0.5) + mean)
        return k, (k >= 0) & (fnp.log(v / (a / (edge * edge) + b)) <= log_ratio(k))

    return first_accepted(key, stream, wanted, propose)


def _poisson(key: Array, lam: Array, shape: Shape) -> Array:
    lam = fnp.broadcast_to(lam, shape)
    small = lam < _SMALL_MEAN
    none = select(small & (lam >= 0), fnp.exp(-lam), 0)
    few = _by_inversion(key, Stream.SMALL_POISSON, none, lambda k: lam / k)
    b = 0.931 + 2.53 * fnp.sqrt(lam)
    log_ratio = lambda k: _log_poisson_mass(k, lam) - fnp.log(1.1239 + 1.1328 / (b - 3.4))
    wanted = ~small & (lam < 2.0**64)
    a = 0.02483 * b - 0.059
    many = _by_transformed_rejection(key, Stream.POISSON, wanted, lam + 0.43, a, b, log_ratio)
    return select(lam >= 0, select(small, few, select(wanted, many, lam)), -1)


def poisson(
    key: ArrayLike, lam: ArrayLike, shape: Size = None, dtype: DTypeLike | None = None
) -> Array:
    """Poisson with mean `lam`."""
    shape, _, means = parameters(shape, FLOAT64, lam)
    draws = staged(_poisson, [one_key(key), *lax.stop_gradient(means)], shape)
    return draws.astype(integer_dtype(dtype))


def _binomial(key: Array, n: Array, chance: Array, shape: Shape) -> Array:
    """Counts the rarer outcome."""
    n, q = fnp.floor(n), fnp.broadcast_to(fnp.minimum(chance, 1 - chance), shape)
    mean, valid = n * q, (n >= 0) & (n < 2.0**64) & (q >= 0)
    small = valid & (mean < _SMALL_MEAN)
    none = select(small, fnp.exp(n * fnp.log1p(-q)), 0)
    few = _by_inversion(key, Stream.SMALL_BINOMIAL, none, lambda k: (n + 1 - k) * q / (k * (1 - q)))
    spread = fnp.sqrt(mean * (1 - q))
    b = 1.15 + 2.53 * spread
    # Up to a constant, a binomial mass is the product of two Poisson masses.
    log_mass: Callable[..., Array] = lambda k: (
        _log_poisson_mass(k, mean) + _log_poisson_mass(n - k, n - mean)
    )
    log_scale = log_mass(fnp.floor((n + 1) * q)) + fnp.log((2.83 + 5.1 / b) * spread)
    log_ratio = lambda k: select(k <= n, log_mass(k) - log_scale, -fnp.inf)
    a = 0.0248 * b + 0.01 * q - 0.0873
    many = _by_transformed_rejection(
        key, Stream.BINOMIAL, valid & ~small, mean + 0.5, a, b, log_ratio
    )
    count = select(small, fnp.minimum(few, n), many)
    return select(chance > 0.5, n - count, count)


def _as_counts(x: Array, dtype: DTypeLike | None) -> Array:
    dtype = FLOAT64 if dtype is None else canonical_dtype(dtype)
    return (select(x == x, x, -1) if dtype.kind in "iu" else x).astype(dtype)


def binomial(
    key: ArrayLike, n: ArrayLike, p: ArrayLike, shape: Size = None, dtype: DTypeLike | None = None
) -> Array:
    """The number of successes in `n` trials, each with the chance `p`; by default as a float."""
    shape, _, given = parameters(shape, FLOAT64, n, p)
    return _as_counts(staged(_binomial, [one_key(key), *lax.stop_gradient(given)], shape), dtype)


def multinomial(
    key: ArrayLike, n: ArrayLike, p: ArrayLike, *, shape: Size = None,
    dtype: DTypeLike | None = None, unroll: int | bool = 1,
) -> Array:  # fmt: skip
    """How `n` trials fall on the outcomes along the last axis of `p`, which `shape` includes."""
    n, chances = (cast_whole(as_array(x), FLOAT64) for x in (n, p))
    if not chances.ndim:
        raise error(ValueError, "the chances of a multinomial distribution need an axis")
    shape = sample_shape(shape, (*n.shape, 1), chances.shape)
    chances = fnp.moveaxis(fnp.broadcast_to(chances, shape), -1, 0)
    remaining = lax.cumsum(chances, reverse=True)

    def draw(left: Array, outcome: tuple[Array, Array]) -> tuple[Array, Array]:
        count = binomial(outcome[0], left, outcome[1])
        return left - count, count

    outcomes = split(key, shape[-1]), select(remaining == 0, 0, chances / remaining)
    _, counts = lax.scan(draw, fnp.broadcast_to(n, shape[:-1]), outcomes, unroll=unroll)
    return _as_counts(fnp.moveaxis(counts, 0, -1), dtype)


def geometric(
    key: ArrayLike, p: ArrayLike, shape: Size = None, dtype: DTypeLike | None = None
) -> Array:
    """The number of trials up to and with the first success, each with the chance `p`."""
    shape, _, (chance,) = parameters(shape, FLOAT64, p)
    failures = fnp.floor(fnp.log(open_unit(key, shape)) / fnp.log1p(-chance))
    return _as_counts(select(chance >= 0, failures + 1, fnp.nan), integer_dtype(dtype))
