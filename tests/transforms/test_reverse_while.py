"""Reverse mode through loops whose length is not known ahead."""

import tracemalloc

import numpy
import pytest

import funcarr.numpy as np
from funcarr import grad, hessian, jacfwd, jit, lax, vmap
from tests.checks import close


def power(x, n):
    return lax.fori_loop(0, n, lambda _, p: p * x, np.ones_like(x))


def past_100(x):
    return lax.while_loop(lambda p: p <= 100, lambda p: p * x, x)


@pytest.mark.parametrize("n", [0, 1, 2, 3, 41, 42, 43, 107, 108, 256, 257, 5000])
def test_any_number_of_steps(n):
    close(jit(grad(power))(1.001, n), n * 1.001 ** (n - 1), rtol=1e-10)


def test_a_million_steps():
    close(jit(grad(power))(1 + 1e-6, 10**6), 1e6 * (1 + 1e-6) ** (10**6 - 1), rtol=1e-8)


def test_a_large_state_needs_a_bounded_number_of_copies():
    x = np.full(200_000, 1.0001)
    gradient = jit(grad(lambda x, n: np.sum(power(x, n))))
    tracemalloc.start()
    found = gradient(x, 600)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    close(found, numpy.full(200_000, 600 * 1.0001**599), rtol=1e-10)
    assert peak < 60 * x.nbytes


def test_unequal_trip_counts_in_either_order(run):
    x, n = numpy.array([3.0, 11.0, 200.0, 1.01]), numpy.array([5, 2, 1, 463])
    close(run(vmap(grad(past_100)))(x), n * x ** (n - 1))
    close(run(grad(lambda x: np.sum(vmap(past_100)(x))))(x), n * x ** (n - 1))


@pytest.mark.parametrize("outer", [grad, jacfwd])
def test_second_derivatives(run, outer):
    close(run(outer(grad(past_100)))(3.0), 5 * 4 * 3.0**3)
    close(run(vmap(outer(grad(past_100))))(np.array([3.0, 11.0])), [5 * 4 * 3.0**3, 2])


def test_newton_iteration_with_a_pytree_and_a_closure(run):
    def root(a):
        step = lambda s: {"x": (s["x"] + a[0] * a[1] / s["x"]) / 2, "n": s["n"] + 1}
        return lax.while_loop(lambda s: s["n"] < 30, step, {"x": 1.0, "n": 0})["x"]

    a = np.array([2.0, 8.0])
    close(run(hessian(root))(a), hessian(lambda a: np.sqrt(a[0] * a[1]))(a), rtol=1e-9)


def test_a_finished_element_adds_no_nan(run):
    def shrink(x):  # one more step would take the root of a negative number
        return lax.while_loop(lambda v: v > 0, lambda v: np.sqrt(v) - 1, x)

    x = np.array([0.25, 16.0])
    want = [jacfwd(shrink)(v) for v in x]
    close(run(grad(lambda x: np.sum(vmap(shrink)(x))))(x), numpy.array(want))
