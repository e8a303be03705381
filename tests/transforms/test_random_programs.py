"""On random programs full of masks, reverse mode agrees with forward mode, which has none."""

import numpy
import pytest

import funcarr.numpy as np
from funcarr import grad, jacfwd, jit, lax, vmap

N = 3


def random_step(rng, depth):
    """A function of two square matrices that gives another."""
    mask, rows = rng.random((N, N)) < 0.5, rng.integers(N, size=N)
    i, j = rng.integers(N, size=2).tolist()
    steps = [
        lambda a, b: np.sin(a) * b,
        lambda a, b: a / (2 + np.cos(b)) - b,
        lambda a, b: np.where(mask, a, b),
        lambda a, b: np.where(mask[:, :1], a, 0.5),
        lambda a, b: np.where(a[i, j] > 0, 0.5, b),
        lambda a, b: a[i] * b[:, j, None],
        lambda a, b: a[i, j] + b[::-1].T,
        lambda a, b: a[rows] * b[rows, rows[::-1]],
        lambda a, b: np.concatenate([a[:i], b[i:]]),
        lambda a, b: a.at[rows].set(b),
        lambda a, b: a.at[i, j:].add(b[j, j:]),
        lambda a, b: np.tanh(a @ b),
        lambda a, b: np.cumsum(a, axis=i % 2) * np.mean(b, axis=j % 2),
        lambda a, b: np.max(a + np.eye(N), axis=0) * np.sum(b[i]) + np.zeros((N, N)),
    ]
    if depth and rng.random() < 0.3:
        f, g = random_program(rng, 2, depth - 1), random_program(rng, 2, depth - 1)
        steps = [
            lambda a, b: lax.cond(a[i, j] > 0, f, g, a, b),
            lambda a, b: lax.fori_loop(0, i, lambda _, c: f(c, b), a),
            lambda a, b: lax.scan(lambda c, x: (f(c, x), g(c, b)), a, np.stack([a, b]))[1][i % 2],
            lambda a, b: vmap(lambda x: lax.cond(x[i, j] > 0, f, g, x, b))(np.stack([a, b]))[j % 2],
        ]
    return steps[rng.integers(len(steps))]


def random_program(rng, length, depth):
    steps = [(random_step(rng, depth), rng.integers(k + 2)) for k in range(length)]

    def program(*values):
        for step, other in steps:
            values += (step(values[-1], values[other]),)
        return values[-1]

    return program


@pytest.mark.parametrize("seed", range(60))
def test_reverse_mode_agrees_with_forward_mode(seed):
    rng = numpy.random.default_rng(seed)
    program, (x, weights) = random_program(rng, 6, depth=2), rng.normal(size=(2, N, N))
    f = lambda x: np.sum(program(np.sin(x), np.cos(x)) * weights)
    want = jacfwd(f)(x)
    numpy.testing.assert_allclose(grad(f)(x), want, 1e-9, 1e-11)
    numpy.testing.assert_allclose(jit(grad(f))(x), want, 1e-9, 1e-11)
    along = lambda derivative: lambda x: np.sum(derivative(f)(x) * weights)
    numpy.testing.assert_allclose(grad(along(grad))(x), jacfwd(along(jacfwd))(x), 1e-8, 1e-10)
