"""Spherical harmonics."""

import math

import funcarr.numpy as fnp
from funcarr import lax
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.lax.promotion import promote_inexact
from funcarr.numpy.analysis.common import require

__all__ = ["sph_harm_y"]


def _legendre(n: Array, m: Array, theta: Array) -> Array:
    """Normalised, for `m >= 0`. Order and degree rise to `m`, and then the degree to `n`."""
    cos, sin, order = p.cos(theta), p.sin(theta), p.cast(m, theta.dtype)
    sin = fnp.where(sin < 0, -sin, sin)  # `abs` would have no slope at the pole

    def step(degree: Array, last_two: tuple[Array, Array]) -> tuple[Array, Array]:
        (older, last), k = last_two, fnp.asarray(degree, theta.dtype)
        diagonal = -p.sqrt(1 + 0.5 / k) * sin * last
        gain = p.sqrt((4 * k * k - 1) / (k * k - order**2))
        lag = p.sqrt(((k - 1) ** 2 - order**2) / (4 * (k - 1) ** 2 - 1))
        new = fnp.where(degree <= m, diagonal, gain * (cos * last - lag * older))
        return fnp.where(degree <= m, 0, last), fnp.where(degree <= n, new, last)

    start = fnp.zeros_like(theta), fnp.full_like(theta, 0.5 / math.sqrt(math.pi))
    return fnp.where(m <= n, lax.fori_loop(1, fnp.max(n, initial=0) + 1, step, start)[1], 0)


def sph_harm_y(
    n: ArrayLike, m: ArrayLike, theta: ArrayLike, phi: ArrayLike, diff_n: int | None = None,
    n_max: int | None = None,
) -> Array:  # fmt: skip
    """The harmonic of degree `n` and order `m`, at the polar angle `theta` and azimuth `phi`.

    `n_max` is not needed, even under `jit`. `diff_n` is not supported.
    """
    require(not diff_n, "for derivatives of sph_harm_y, use `funcarr.jacfwd`", NotImplementedError)
    counts = as_array(n), as_array(m)
    require(all(k.dtype.kind in "iu" for k in counts), "n and m must be integers", TypeError)
    angles = map(p.at_least_single, promote_inexact(theta, phi))
    n, m, theta, phi = fnp.broadcast_arrays(*(k.astype(int) for k in counts), *angles)
    size, turn = _legendre(n, abs(m), theta), p.cast(m, phi.dtype) * phi
    size = fnp.where((m < 0) & (m % 2 == 1), -size, size)
    return p.make_complex(size * p.cos(turn), size * p.sin(turn))
