"""Complex numbers are ordered as in NumPy."""

import itertools

import numpy as onp
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcarr
import funcarr.numpy as np
from funcarr.test_util import check_grads

PARTS = [-onp.inf, 0.0, 1.0, onp.inf, onp.nan]
Z = onp.array([complex(*parts) for parts in itertools.product(PARTS, PARTS)])
BINARY = ["less", "less_equal", "greater", "greater_equal", "maximum", "minimum", "fmax", "fmin"]


@pytest.fixture(autouse=True)
def quiet():
    with onp.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_elementwise(dtype, run):
    def f(np, x, y):
        end = y[Z == Z]  # NumPy's `clip` overlooks a NaN in one part of a bound
        clipped = [np.clip(x, end, 1 + 1j), np.clip(x, None, end), np.clip(x, end, None)]
        return [getattr(np, name)(x, y) for name in BINARY] + clipped + [x < 1]

    x, y = Z[:, None].astype(dtype), Z.astype(dtype)
    for found, expected in zip(run(lambda x, y: f(np, x, y))(x, y), f(onp, x, y), strict=True):
        assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_reductions(axis, run):
    def f(np, x):
        found = [g(x, axis) for g in (np.max, np.min, np.argmax, np.argmin)]
        return [*found, np.max(x, axis, where=x.real < 1, initial=-1j), np.min(x[:0], initial=1)]

    rng = onp.random.default_rng(0)
    for x in (rng.choice(Z, (30, 3)), rng.choice(Z[Z == Z], (30, 3))):
        for found, expected in zip(run(lambda x: f(np, x))(x), f(onp, x), strict=True):
            assert_array_equal(found, expected)


def test_lax():
    assert (funcarr.lax.max(1j, 2), funcarr.lax.min(1j, 2), funcarr.lax.clamp(0, 3j, 2j)) == (
        2,
        1j,
        2j,
    )


def test_derivatives(run):
    x = onp.array([1 + 2j, 3 - 1j, 2 + 5j])
    f = lambda x: np.max(x) * np.min(x) * np.maximum(x, 2.5) * np.clip(x, 1.5, 2.5)
    check_grads(f, (x,), 2)
    slope = lambda f: run(funcarr.grad(lambda x: f(x).real.sum()))
    tied = onp.array([1 + 1j, 1 + 1j, 1 + 0j])
    assert_allclose(slope(np.max)(tied), [0.5, 0.5, 0])
    assert_allclose(slope(lambda x: np.minimum(x, 1 + 1j))(tied), [0.5, 0.5, 1])
    assert_allclose(slope(lambda x: np.clip(x, 1 + 1j, 2))(tied), [1, 1, 0])
