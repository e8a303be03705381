"""Softmax and the losses built on it keep their digits when one entry has nearly all the mass."""

import itertools

import mpmath
import numpy as np
import pytest

from funcarr import grad, hessian, jacfwd, jacrev, nn, optim, value_and_grad

mp = mpmath.mp.clone()
mp.dps = 80


def log_total(x):
    return mp.log(sum(map(mp.exp, x)))


def entropy(x):
    return -sum((v - log_total(x)) * mp.exp(v - log_total(x)) for v in x)


FUNCTIONS = {
    "leader": (lambda x: nn.softmax(x)[1], lambda x: mp.exp(x[1] - log_total(x))),
    "trailer": (lambda x: nn.softmax(x)[0], lambda x: mp.exp(x[0] - log_total(x))),
    "log of leader": (lambda x: nn.log_softmax(x)[1], lambda x: x[1] - log_total(x)),
    "log of trailer": (lambda x: nn.log_softmax(x)[0], lambda x: x[0] - log_total(x)),
    "masked": (
        lambda x: nn.log_softmax(x, where=np.array([True, True, False]))[1],
        lambda x: x[1] - log_total(x[:2]),
    ),
    "logsumexp": (nn.logsumexp, log_total),
    "entropy": (lambda x: -(nn.softmax(x) * nn.log_softmax(x)).sum(), entropy),
    "one-hot labels": (
        lambda x: optim.softmax_cross_entropy(x, np.array([0, 1, 0], x.dtype)),
        lambda x: log_total(x) - x[1],
    ),
    "integer labels": (
        lambda x: optim.softmax_cross_entropy_with_integer_labels(x, np.array(-2)),
        lambda x: log_total(x) - x[1],
    ),
}


def exact(function, x, order):
    def along(*entries):
        orders = [entries.count(k) for k in range(len(x))]
        return float(mp.diff(lambda *v: function(v), list(map(float, x)), orders))

    found = [along(*k) for k in itertools.product(range(len(x)), repeat=order)]
    return np.reshape(found, [len(x)] * order)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_two_derivatives_in_both_modes(run, name):
    ours, theirs = FUNCTIONS[name]
    transforms = [(lambda f: f, 0), (grad, 1), (jacfwd, 1), (hessian, 2)]
    transforms += [(lambda f: jacrev(grad(f)), 2)]
    everything = run(lambda x: [transform(ours)(x) for transform, _ in transforms])
    single = [(np.float32([-47, 3, -50]), 1e-5)] * (name == "log of leader")
    for x, rtol in [(np.array([-47.0, 3, -50]), 1e-12), (np.array([2.0, 2, -9]), 1e-9), *single]:
        for found, (_, order) in zip(everything(x), transforms):
            np.testing.assert_allclose(found, exact(theirs, x, order), rtol, 1e-37)


def test_log_cosh_of_small_and_huge_errors(run):
    x = np.array([1e-100, -1e-9, 0.3, 25, -1e300])
    expected = [float(mp.log1p(2 * mp.sinh(v / 2) ** 2)) for v in x[:-1]] + [1e300]
    np.testing.assert_allclose(run(optim.log_cosh)(x), expected, 1e-14)
    np.testing.assert_allclose(run(grad(lambda x: optim.log_cosh(x).sum()))(x), np.tanh(x), 1e-14)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_logsumexp_keeps_a_term_far_below_the_leader(run, dtype):
    x = np.array([0, -50], dtype)
    for f in nn.logsumexp, lambda x: value_and_grad(nn.logsumexp)(x)[0]:
        np.testing.assert_allclose(run(f)(x), np.exp(-50), 1e-6)


def test_a_weight_of_zero_keeps_its_slope_until_that_overflows(run):
    logits, weights = np.float32([0, 88.7, 88.8]), np.float32([1, 0, 0])
    slopes = run(grad(lambda b: nn.logsumexp(logits, b=b)))(weights)
    np.testing.assert_allclose(slopes, [1, np.exp(logits[1]), 0], 1e-6)
