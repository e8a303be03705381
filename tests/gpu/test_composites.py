"""Custom rules, reversed loops, implicit solves and callbacks on the GPU."""

import numpy as np
import pytest

import funcarr
from tests.transforms.composites import COMPOSITES, X


@pytest.mark.parametrize("function", COMPOSITES)
def test_gradient(gpu, function):
    gpu.check(funcarr.value_and_grad(function), X, rtol=1e-8)


@pytest.mark.parametrize("function", COMPOSITES)
def test_batched(gpu, function):
    gpu.check(funcarr.vmap(funcarr.grad(function)), np.stack([X, X / 2]), rtol=1e-8)


def test_callbacks_run_once_a_call_and_in_order(gpu):
    seen = []

    def step(x, i):
        funcarr.io_callback(lambda i: seen.append(int(i)), None, i)
        return funcarr.pure_callback(np.cumsum, x, 2 * x), None

    for (found,) in gpu.results(lambda x: funcarr.lax.scan(step, x, np.arange(2))[0], X):
        np.testing.assert_allclose(found, 4 * X.cumsum().cumsum())
    assert seen == [0, 1] * len(gpu.orders)
