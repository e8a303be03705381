"""autograd's `numpy`, `scipy` and `misc`."""

import subprocess
import sys
from pathlib import Path

import numpy as onp
import pytest
import scipy.linalg
import scipy.signal
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import funcarr.autograd.numpy as np
import funcarr.autograd.numpy.random as npr
import funcarr.autograd.scipy.stats.multivariate_normal as mvn
from funcarr.autograd import grad, jacobian, make_vjp
from funcarr.autograd.misc import const_graph, flatten, optimizers
from funcarr.autograd.misc.fixed_points import fixed_point
from funcarr.autograd.misc.flatten import flatten_func
from funcarr.autograd.scipy import linalg, signal, special
from funcarr.autograd.scipy.integrate import odeint
from funcarr.autograd.scipy.stats import norm
from funcarr.autograd.test_util import check_grads

RNG = onp.random.default_rng(0)
pytestmark = pytest.mark.usefixtures("reseeded")
X, G = onp.array([0.7, 0.2, 1.3]), RNG.uniform(size=(3, 3)) + onp.diag([2, 4, 6])
S, BANDS = G @ G.T, RNG.uniform(size=(4, 5)) + onp.array([[0], [4], [0], [0]])


def test_every_form_of_import():
    code = """
import funcarr.autograd.scipy.stats.t as t
import funcarr, funcarr.autograd.scipy.signal
from funcarr import autograd
from funcarr.autograd.core import getval, primitive
from funcarr.autograd.numpy import *
from funcarr.autograd.numpy.linalg import solve
from funcarr.autograd.scipy.stats.norm import logpdf
assert autograd.scipy.stats.t is t and autograd.misc.optimizers.adam and linalg.solve is solve
assert funcarr.autograd.grad(lambda x: logpdf(x) + sin(x - 2))(2.0) == -1
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


def test_outside_a_derivative_it_is_numpy():
    a = np.zeros((2, 2), np.float32)
    a[:, 0] = npr.RandomState(0).rand(2)
    np.add.at(a, (0, 1), 3)
    np.negative(a, out=a)
    assert type(a) is np.ndarray is onp.ndarray and a[0, 1] == -3
    assert np.array(["a"]).dtype.kind == "U" and np.testing is onp.testing
    assert not hasattr(np, "no_such_name")


def test_inside_a_derivative_constants_are_numpys():
    def f(x):
        weights, mask = np.zeros_like(x), np.ones(np.sum(x > 0))
        weights[1:], mask[1] = 2, 0
        return np.sum(x * weights * mask) + X[np.int64(x)].sum()

    assert_array_equal(grad(f)(X), [0, 0, 2])


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: np.array([[x[0], 1], [2, x[1] ** 2]], dtype=float), X),
        (lambda x: np.stack(x * k for k in range(2)), X),
        (lambda x: np.r_[x, 1, x[0]] * np.c_[x, x].sum(), X),
        (lambda x: np.where(condition=X > 1, x=x, y=x**2), X),
        (lambda x: np.mean([x, x**2], 0, None, None, True), X),
        (lambda x: np.partition(x, 20), RNG.normal(size=300)),
        (lambda x: np.real_if_close(np.ascontiguousarray(x) + 0j), X),
        (lambda x: np.fft.irfft(np.fft.rfft(x) ** 2), X),
        (lambda x: np.make_diagonal(x, -1, 2, 0), G),
        (np.linalg.eigvals, G),
        (lambda x: np.linalg.eigh(x, "U")[0], G),
        (lambda x: linalg.eigh(x)[0], G),
        (linalg.sqrtm, G),
        (lambda x: linalg.sqrtm(x - 4 * onp.eye(3)), G),
        (lambda x: linalg.solve_triangular(x, X, 1, lower=True), G),
        (lambda x: [f(x) for f in (special.j0, special.j1, special.y0, special.y1)], X),
        (lambda x: [special.jn(2, x), special.yn(2, x), special.psi(x), special.erfcinv(x)], X),
        (special.rgamma, onp.array([-2.0, -0.3, 0.0, 0.5, 1.0, 3.2])),
        (lambda x: norm.logcdf(x, scale=x[0]), X),
        (lambda x: mvn.logpdf(G, x, S), X),
        (lambda x: mvn.pdf(x), X),
        (lambda x: mvn.logpdf(G[:1], G[1], x), X),
        (lambda x: mvn.entropy(cov=x @ x.T), G),
        (lambda x: mvn.logpdf(x * [1, 1, 0], cov=onp.diag([1, 2, 0]), allow_singular=True), X),
    ],
)
def test_a_traced_function_has_the_plain_ones_value_and_slope(f, x):
    onp.random.seed(0)
    found, wanted = flatten(make_vjp(f)(x)[1])[0], flatten(f(x))[0]
    assert_allclose(found, wanted, atol=1e-12, strict=True)
    check_grads(f, modes=["rev"], order=1)(x)


def test_make_diagonal_undoes_diagonal():
    assert_array_equal(np.make_diagonal(G, -1, 2, 0).diagonal(-1, 2, 0), G)


def test_a_singular_normal_has_no_density_off_its_support():
    f = lambda x: mvn.logpdf(x, cov=onp.diag([1, 2, 0]), allow_singular=True)
    assert make_vjp(f)(X)[1] == f(X) == -onp.inf


def test_cholesky_reads_one_triangle_and_has_a_symmetric_gradient():
    assert_allclose(make_vjp(np.linalg.cholesky)(onp.tril(S))[1], onp.linalg.cholesky(S))
    log_det = lambda a: 2 * np.sum(np.log(np.diag(np.linalg.cholesky(a))))
    assert_allclose(grad(log_det)(S), onp.linalg.inv(S))


@pytest.mark.parametrize("shape", [(5,), (5, 2)])
def test_solve_banded(shape):
    onp.random.seed(0)
    check_grads(linalg.solve_banded, (1, 2))((2, 1), BANDS, onp.random.normal(size=shape))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("lengths", [(6, 4), (3, 6)])
def test_convolve(mode, lengths):
    rng = onp.random.default_rng(0)
    a, b = rng.normal(size=(2, lengths[0], 3)), rng.normal(size=(3, 4, lengths[1]))
    one = lambda x, y: sum(scipy.signal.convolve(x[:, k], y[k], mode) for k in range(3))
    f = lambda a, b: signal.convolve(a, b, ([1], [2]), ([2], [0]), mode)
    assert type(f(a, b)) is onp.ndarray
    assert_allclose(f(a, b), [[one(x, b[:, j]) for j in range(4)] for x in a])
    check_grads(f, (0, 1), ["rev"], 1)(a, b)


def test_convolve_refuses_what_has_no_meaning():
    with pytest.raises(ValueError, match="as long along every axis"):
        signal.convolve(onp.ones((2, 5)), onp.ones((3, 3)), mode="valid")
    with pytest.raises(ValueError, match="mode must be"):
        signal.convolve(X, X, mode="wrap")
    with pytest.raises(ValueError, match="pair"):
        signal.convolve(G, X)


@pytest.mark.parametrize("branches", [False, True])
def test_odeint(branches):
    slope = lambda t, y, rate: y if branches and t < -9 else -rate * y
    solve = lambda y0, t, rate: odeint(slope, y0, t, (rate,), tfirst=True)[-1, 0]
    t, decay = onp.array([0.0, 0.5, 2.0]), onp.exp(-0.6)
    by_y0, by_t, by_rate = grad(solve, (0, 1, 2))(3.0, t, 0.3)
    wanted = [1, 0.9, 0, -0.9, -6]
    assert_allclose([by_y0, *by_t, by_rate], decay * onp.array(wanted), atol=1e-6)


def test_odeint_says_when_it_cannot_go_backwards():
    slope = lambda y, t, rate: -rate * (y - 1) if t > -1 else y
    with pytest.raises(RuntimeError, match="closer together"):
        grad(lambda rate: odeint(slope, 2.0, [0, 1], (rate,))[-1, 0])(25.0)


def test_flatten():
    value = {"b": [2.0, onp.ones((1, 2))], "a": (1j,)}
    vector, unflatten = flatten(value)
    assert_array_equal(vector, [1j, 2, 1, 1])
    back = unflatten(vector)
    back["b"][1][:] = 7
    assert back["b"][0] == 2 and back["b"][1].dtype == float and vector[2] == 1
    with pytest.raises(ValueError, match="4 elements"):
        unflatten(X)
    flat, _, start = flatten_func(lambda p: [p[0] * p[1], p[1]], (2.0, 3.0))
    assert_array_equal(jacobian(flat)(start), [[3, 2], [0, 1]])


@pytest.mark.parametrize(
    ("name", "change"), [("sgd", 0.06), ("rmsprop", 0.6 / 4.5**0.5), ("adam", 0.1)]
)
def test_optimizers(name, change):
    optimize, seen = getattr(optimizers, name), []
    gradient = grad(lambda p, i: p["x"] ** 2)
    end = optimize(gradient, {"x": 3.0}, lambda *args: seen.append(args), 1, 0.1)
    assert seen == [({"x": 3}, 0, {"x": 6})]
    assert_allclose(end["x"], 3 - change)
    tuned = lambda size: optimize(gradient, {"x": 3.0}, num_iters=3, step_size=size)["x"]
    check_grads(tuned, modes=["rev"], order=1)(0.1)


def test_fixed_point():
    newton = lambda a: lambda x: (x + a / x) / 2
    root = lambda a: fixed_point(newton, a, 1.0, lambda x, y: abs(x - y), 1e-12)
    assert_allclose([root(4.0), grad(root)(4.0), grad(grad(root))(4.0)], [2, 1 / 4, -1 / 32])


def test_const_graph_traces_once_unless_it_needs_values():
    calls = []
    f = const_graph(lambda a, x: calls.append(a) or a * np.sin(x), 2)
    assert_allclose([f(X), f(2 * X)], 2 * onp.sin([X, 2 * X]))
    assert calls == [2] and type(f(X)) is onp.ndarray
    kinked = const_graph(lambda x: x if x > 0 else -x)
    assert (kinked(1.0), kinked(-2.0), grad(kinked)(-2.0)) == (1, 2, -1)
