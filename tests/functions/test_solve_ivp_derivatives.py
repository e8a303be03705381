"""Derivatives of `solve_ivp`, against those of closed forms."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import funcarr
import funcarr.numpy as fnp
from funcarr import grad, jacfwd, jacrev, jit, vmap
from funcarr.scipy.integrate import gradients, solve_ivp

TIGHT = {"rtol": 1e-9, "atol": 1e-11}
slow = lambda *values: pytest.param(*values, marks=pytest.mark.slow)
both_kinds = pytest.mark.parametrize("method", ["RK45", slow("Radau")])


@pytest.fixture(params=[slow("forward"), "lanes", slow("adjoint")])
def mode(request, monkeypatch):
    """Each way of finding a first derivative."""
    if request.param == "adjoint":
        same, plain = funcarr.custom_jvp(lambda y: y), solve_ivp  # a custom rule rules out lanes
        same.defjvp(lambda primals, tangents: (*primals, *tangents))
        ruled = lambda fun, *args, **kwargs: plain(
            lambda t, y: same(fnp.asarray(fun(t, y))), *args, **kwargs
        )
        monkeypatch.setitem(globals(), "solve_ivp", ruled)
        monkeypatch.delattr(gradients, "Lanes")
    return jacfwd if request.param == "forward" else jacrev


def forced(x, method, stiffness):
    """It is drawn to a sine. `x` has the rate, the pace, the first state, and three times."""
    slope = lambda t, y: stiffness * x[0] * (fnp.sin(x[1] * t) - y)
    return solve_ivp(slope, (x[3], x[5]), x[2:3], method, x[4:], **TIGHT).y[0]


def forced_exactly(x, stiffness):
    k, w = stiffness * x[0], x[1]
    steady = lambda t: k * (k * fnp.sin(w * t) - w * fnp.cos(w * t)) / (k**2 + w**2)
    return steady(x[4:]) + (x[2] - steady(x[3])) * fnp.exp(-k * (x[4:] - x[3]))


X = np.array([0.8, 1.3, 0.5, 0.2, 1.0, 2.5])
SYSTEMS = [slow("RK23", 1), slow("RK45", 1), slow("DOP853", 1), slow("Radau", 1), ("Radau", 1e6)]


@pytest.mark.parametrize(("method", "stiffness"), SYSTEMS)
def test_first_order_in_everything(mode, method, stiffness):
    found = jit(mode(lambda x: forced(x, method, stiffness)))(X)
    assert_allclose(found, jacfwd(forced_exactly)(X, stiffness), 1e-6, 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("outer", [jacfwd, jacrev])
@pytest.mark.parametrize(("method", "stiffness"), [("RK45", 1), ("Radau", 1e4)])
def test_second_order_in_everything(outer, mode, method, stiffness):
    found = jit(outer(mode(lambda x: forced(x, method, stiffness).sum())))(X)
    expected = jacfwd(jacfwd(lambda x: forced_exactly(x, stiffness).sum()))(X)
    assert_allclose(found, expected, 1e-5, 1e-6)


@both_kinds
def test_from_rest_with_parameters_in_any_units(mode, method):
    def end(forces, units):
        slope = lambda t, y: (units * forces) @ fnp.cos(pace * t) - y
        return solve_ivp(slope, (0, 50), [0], method, [50], rtol=1e-8, atol=1e-8).y[0, 0]

    pace, slope = np.array([0.01, 1.0, 7.0]), jit(mode(end))
    response = (np.cos(50 * pace) + pace * np.sin(50 * pace)) / (1 + pace**2)
    for units in np.array([[1, 1e-9, 1e-19], [1e12, 1, 1]]):
        assert_allclose(slope(np.zeros(3), units), units * response, 2e-4)


@pytest.mark.slow
@both_kinds
def test_second_order_from_rest(mode, method):
    def end(x):
        slope = lambda t, y: 1e-9 * x[0] * x[1] * fnp.cos(t)
        return solve_ivp(slope, (0, 50), [0], method, [50], rtol=1e-8).y[0, 0]

    found = jit(jacfwd(mode(end)))(np.zeros(2))
    assert_allclose(found, 1e-9 * np.sin(50) * (1 - np.eye(2)), 1e-4)


def decay(x, method, t_eval=(1.0, 9.0)):
    """A fast state follows one that decays to the level `x[2]`. Gives the time, and the states."""
    reaches = lambda t, y: y[0] - x[2]
    reaches.terminal = True
    fast = 1e4 if method == "Radau" else 3.0
    slope = lambda t, y: [-x[0] * y[0], fast * (y[0] - y[1])]
    start = [x[1], x[1] * fast / (fast - x[0])]
    found = solve_ivp(slope, (x[3], 9), start, method, t_eval, events=reaches, **TIGHT)
    if t_eval is None:
        return found.t[-1] + found.y[1, -1] * (fast - x[0]) / fast
    return found.t_events[0][0] + (found.y_events[0][0, 1] * (fast - x[0]) / fast) + found.y[0, 0]


def decay_exactly(x, has_output=True):
    return (
        x[3] + fnp.log(x[1] / x[2]) / x[0] + x[2] + has_output * x[1] * fnp.exp(x[0] * (x[3] - 1))
    )


Z = np.array([0.7, 2.0, 0.3, 0.1])


@both_kinds
def test_event_times(mode, method):
    assert_allclose(jit(mode(lambda x: decay(x, method)))(Z), grad(decay_exactly)(Z), 1e-6)


@pytest.mark.slow
@both_kinds
@pytest.mark.parametrize("outer", [jacfwd, jacrev])
def test_event_times_to_second_order(outer, mode, method):
    found = jit(outer(mode(lambda x: decay(x, method))))(Z)
    assert_allclose(found, funcarr.hessian(decay_exactly)(Z), 1e-5, 1e-6)


@both_kinds
@pytest.mark.parametrize("t_eval", [None, slow((1.0, 9.0))])
def test_without_jit(method, t_eval):
    value, found = funcarr.value_and_grad(decay)(Z, method, t_eval)
    assert value == decay(Z, method, t_eval)
    assert_allclose(found, grad(decay_exactly)(Z, t_eval is not None), 1e-6)


@pytest.mark.slow
def test_second_order_without_jit_or_times():
    found = funcarr.hessian(decay)(Z, "RK45", None)
    assert_allclose(found, funcarr.hessian(decay_exactly)(Z, False), 1e-5, 1e-6)


@pytest.mark.slow
@both_kinds
def test_events_that_do_not_happen_add_nothing(method):
    def total(k):
        reaches = lambda t, y: y[0] - 0.5
        reaches.terminal = True
        found = solve_ivp(
            lambda t, y: -k * y, (0, 2), [1], method, [0.5, 2], events=reaches, **TIGHT
        )
        return fnp.nansum(found.y) + fnp.nansum(found.t_events[0])

    k = np.array([0.0, 0.1, 1.0])
    expected = -0.5 * np.exp(-k / 2) - np.array([2, 2 * np.exp(-0.2), np.log(2)])
    assert_allclose(jit(vmap(grad(total)))(k), expected, 1e-6)
    assert_allclose(grad(lambda k: vmap(total)(k).sum())(k), expected, 1e-6)


@pytest.mark.slow
@both_kinds
@pytest.mark.parametrize("run", [lambda f: f, jit])
def test_dense_output(method, run):
    def at(x):
        options = {"t_eval": [1], "dense_output": True, **TIGHT}
        return solve_ivp(lambda t, y: -x[0] * y, (0, 3), x[1:2], method, **options).sol(x[2])[0]

    x = np.array([0.7, 2.0, 1.9])
    assert_allclose(run(grad(at))(x), grad(lambda x: x[1] * fnp.exp(-x[0] * x[2]))(x), 1e-6)


@pytest.mark.parametrize("n", [slow(6), 40])
def test_many_inputs_of_a_stiff_system(n):
    matrix = np.logspace(0, 5, n)[:, None] * (np.eye(n, k=-1) + np.eye(n, k=1) / 2 - 2 * np.eye(n))
    weights = np.cos(np.arange(n))

    def total(y0):
        found = solve_ivp(
            lambda t, y: matrix @ y, (0, 1), y0, "BDF", [0.1, 1], rtol=1e-7, max_steps=3000
        )
        return (weights @ found.y).sum()

    expected = weights @ (scipy.linalg.expm(0.1 * matrix) + scipy.linalg.expm(matrix))
    assert_allclose(grad(total)(np.zeros(n)), expected, 1e-5, 1e-7)


@pytest.mark.slow
@both_kinds
def test_complex_and_single_precision(mode, method):
    wave = lambda w: solve_ivp(lambda t, y: 1j * w * y, (0, 2), [1j], method, [2], **TIGHT).y.imag
    assert_allclose(mode(wave)(0.4), -2 * np.sin(0.8), 1e-6)
    end = lambda k: (
        solve_ivp(lambda t, y: -k * y, (0, 2), np.float32([1]), method, [2], rtol=1e-5).y
    )
    found = mode(end)(np.float32(1))
    assert found.dtype == np.float32
    assert_allclose(found, -2 * np.exp(-2), 1e-3)


@pytest.mark.slow
def test_a_backward_rule_that_is_not_linear():
    clipped = funcarr.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, g: (fnp.clip(g, -9, 9),))
    end = lambda y0: solve_ivp(lambda t, y: -clipped(y), (0, 1), [y0], t_eval=[1], **TIGHT).y[0, 0]
    assert_allclose(grad(end)(1.0), 1 / np.e, 1e-6)
