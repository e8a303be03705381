"""Seeded programs on arrays of awkward sizes, which mix the schedules in ways that no list does."""

import numpy as np
import pytest

import funcarr.numpy as fnp
from funcarr import grad, lax, nn, vmap
from funcarr.backends.cuda import tuning

EXTENTS = [1, 2, 3, 4, 7, 16, 31, 33, 64, 100, 257, 1024, 1100, 5000, 20_000, 70_001]


def random_shape(rng):
    while True:
        shape = tuple(map(int, rng.choice(EXTENTS, rng.integers(1, 4))))
        if 2000 < np.prod(shape) < 150_000:
            return shape


def random_step(rng, shape, depth):
    """A function of two arrays of this shape that gives another."""
    axis, last = int(rng.integers(len(shape))), len(shape) - 1
    axes = tuple(k for k in range(len(shape)) if k == axis or rng.random() < 0.4)
    n, shift = shape[axis], int(rng.integers(5))
    picks = rng.integers(n, size=n)
    along = lambda key: (slice(None),) * axis + (key,)
    steps = [
        lambda a, b: fnp.sin(a) * b,
        lambda a, b: fnp.where(picks.reshape(n, *[1] * (last - axis)) % 2, a, b),
        lambda a, b: a - b.mean(axes, keepdims=True),
        lambda a, b: a.mean(axis, keepdims=True) * b + (a * b).mean(axes, keepdims=True),
        lambda a, b: a + fnp.broadcast_to(b.mean(), shape),
        lambda a, b: nn.softmax(a, axis) + b,
        lambda a, b: a - lax.stop_gradient(b.max(axes, keepdims=True)),
        lambda a, b: fnp.roll(a, shift, axis) - fnp.flip(b, axes),
        lambda a, b: a.T.reshape(shape) + b,
        lambda a, b: fnp.cumsum(a, axis) / n + b,
        lambda a, b: a[along(picks)] * b,
        lambda a, b: a.at[along(picks)].add(b),
        lambda a, b: a.at[along(picks)].set(b),
        lambda a, b: a.at[along(slice(shift, None, 2))].add(b[along(slice(shift, None, 2))]),
    ]
    if n <= 100:
        weights = rng.normal(size=(n, n)) / n
        mix = lambda a: fnp.moveaxis(fnp.tensordot(a, weights, (axis, 0)), -1, axis)
        steps += [lambda a, b: fnp.tanh(mix(a)) + b] * 2
    if n <= 257:

        def scanned(a, b):
            xs = fnp.moveaxis(a, axis, 0), fnp.moveaxis(b, axis, 0)
            step = lambda h, x: (fnp.tanh(h / 2 + x[0]), h * x[1] + h.mean())
            return fnp.moveaxis(lax.scan(step, xs[1][0], xs)[1], 0, axis)

        steps.append(scanned)
    if depth and rng.random() < 0.3:
        f, g = (random_program(rng, shape, 2, depth - 1) for _ in range(2))
        steps = [
            lambda a, b: lax.cond(a.ravel()[0] > 0.1, f, g, a, b),
            lambda a, b: lax.fori_loop(0, 3, lambda _, c: fnp.tanh(f(c, b)), a),
        ]
        if last:
            inner = random_program(rng, shape[:axis] + shape[axis + 1 :], 2, depth)
            steps += [vmap(inner, axis, axis)] * 2
    return steps[rng.integers(len(steps))]


def random_program(rng, shape, length, depth):
    steps = [(random_step(rng, shape, depth), rng.integers(k + 2)) for k in range(length)]

    def program(*values):
        for step, other in steps:
            values += (step(values[-1], values[other]),)
        return values[-1]

    return program


THRESHOLDS = {
    "LIGHT_PRODUCT": 1000, "LIGHT_REUSE": 2, "SMALL_WORK": 3000, "LAUNCH_WORK": 5000,
    "BARRIER_WORK": 100, "MULTIPROCESSORS": 3, "BUSY_THREADS": 1024, "SHARED_BYTES": 2048,
    "MOST_BLOCKS": 50, "MOST_GRID_BLOCKS": 7, "MOST_REDUCING_BLOCKS": 11, "LEAST_SPLIT_WORK": 8,
    "HOISTED_BYTES": 0, "LAUNCH_CYCLES": 0, "MOST_ADDED_COPIES": 2, "LARGEST_GRAPH": 2,
    "LIBRARY_PRODUCT": dict.fromkeys((2, 4, 8), 0),
}  # fmt: skip


@pytest.mark.parametrize(
    "seed", [*range(24), *(pytest.param(n, marks=pytest.mark.slow) for n in range(24, 400))]
)
def test_matches_numpy(gpu, monkeypatch, seed):
    """Half the programs meet other thresholds, as larger ones or another card's would."""
    rng = np.random.default_rng(seed)
    for name, value in THRESHOLDS.items() if seed % 4 > 1 else ():
        if rng.random() < 0.5:
            monkeypatch.setattr(tuning, name, value)
    shape = random_shape(rng)
    program, (x, y) = random_program(rng, shape, 4, depth=1), rng.normal(size=(2, *shape))
    # The last term gives a size to results that would be all rounding error.
    value = lambda x, y: fnp.sin(program(x, y)) + (x + y) / 1e4
    gpu.check(grad(lambda *xs: value(*xs).sum(), (0, 1)) if seed % 2 else value, x, y, rtol=1e-9)
