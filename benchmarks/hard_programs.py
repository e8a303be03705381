"""Programs that each lean on one thing that is hard to compile well, in the form of `programs.py`.

python race.py --programs hard_programs.py
"""

import numpy as onp

f32 = onp.float32


def stencil_descent(lib, rng):
    """Gradient descent on a stencil of slices, whose transpose is a sum of padded arrays."""
    np = lib.np

    def energy(u, data):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        slopes = np.sum((u[1:] - u[:-1]) ** 2) + np.sum((u[:, 1:] - u[:, :-1]) ** 2)
        return np.sum((u - data) ** 2) + slopes + 0.1 * np.sum((around - 4 * u[1:-1, 1:-1]) ** 2)

    def descend(data):
        step = lambda _, u: u - 0.02 * lib.fa.grad(energy)(u, data)
        return lib.lax.fori_loop(0, 50, step, data)

    return descend, (rng.normal(size=(256, 256)).astype(f32),)


def runge_kutta_gradient(lib, rng):
    """Lorenz's model on a ring of 1,000 unknowns, where each stage is a stencil of rolls."""
    np, h = lib.np, 0.005

    def loss(forcing, start):
        def slope(u):
            return (np.roll(u, -1) - np.roll(u, 2)) * np.roll(u, 1) - u + forcing

        def step(_, u):
            a = slope(u)
            b = slope(u + h / 2 * a)
            c = slope(u + h / 2 * b)
            return u + h / 6 * (a + 2 * b + 2 * c + slope(u + h * c))

        return np.sum(lib.lax.fori_loop(0, 200, step, start) ** 2)

    return lib.fa.grad(loss), (onp.array(8.0), rng.uniform(1, 9, 1000))


def integer_hashing(lib, rng):
    """64-bit multiplies and shifts, and a remainder by a constant."""
    u64 = onp.uint64

    def bucket(keys):
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            keys = (keys ^ (keys >> u64(shift))) * u64(factor)
        return (keys ^ (keys >> u64(31))) % u64(1_000_003)

    return bucket, (rng.integers(2**64, size=1_000_000, dtype=u64),)


def congruential_streams(lib, rng):
    """The same on signed integers, in a loop."""

    def advance(states):
        step = lambda _, x: (x * 48_271 + (x >> 7)) % 2_147_483_647
        return lib.lax.fori_loop(0, 20, step, states)

    return advance, (rng.integers(1, 2**31 - 1, size=50_000),)


def mixed_radix_spectra(lib, rng, dtype=f32):
    """Batched real FFTs of a length with the factors 2, 3 and 5."""
    np = lib.np

    def filtered(signals, response):
        return np.fft.irfft(np.fft.rfft(signals) * response, signals.shape[-1])

    return filtered, (rng.normal(size=(512, 1200)).astype(dtype), rng.random(601).astype(dtype))


def mixed_radix_spectra_f64(lib, rng):
    return mixed_radix_spectra(lib, rng, onp.float64)


def erf_f32(lib, rng):
    return lib.special.erf, (rng.normal(size=1_000_000).astype(f32),)


def wide_and_narrow_join(lib, rng):
    join = lambda wide, narrow: lib.np.concatenate([wide, narrow], axis=1)
    return join, tuple(rng.normal(size=(10_000, width)).astype(f32) for width in (100, 3))


def k_means_gradient(lib, rng):
    """The gradient of `min` along an axis, which reaches one centre for each point."""
    np = lib.np

    def inertia(centres, x):
        return np.sum(np.min(np.sum((x[:, None] - centres) ** 2, axis=-1), axis=1))

    return lib.fa.value_and_grad(inertia), (
        rng.normal(size=(50, 16)),
        rng.normal(size=(10_000, 16)),
    )


PROGRAMS = [
    stencil_descent, runge_kutta_gradient, integer_hashing, congruential_streams,
    mixed_radix_spectra, mixed_radix_spectra_f64, erf_f32, wide_and_narrow_join, k_means_gradient,
]  # fmt: skip
