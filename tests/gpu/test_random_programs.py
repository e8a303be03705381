"""Seeded programs on arrays of awkward sizes, which mix the schedules in ways that no list does."""

import numpy as np
import pytest

import funcarr.numpy as fnp
from funcarr import grad, lax, nn, vmap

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


@pytest.mark.parametrize("seed", range(30))
def test_matches_numpy(gpu, seed):
    rng = np.random.default_rng(seed)
    shape = random_shape(rng)
    program, (x, y) = random_program(rng, shape, 4, depth=1), rng.normal(size=(2, *shape))
    gradient = grad(lambda x, y: fnp.sin(program(x, y)).sum(), (0, 1))
    gpu.check(gradient if seed % 2 else program, x, y, rtol=1e-9)
