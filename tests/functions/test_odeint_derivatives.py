"""Derivatives of `odeint` where steps that suit the state would not suit them."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import funcarr
import funcarr.numpy as fnp
from funcarr import grad, jacfwd, jacrev, jit, vmap
from funcarr.scipy.integrate import odeint

UNIT = np.array([0.0, 1.0])
both_modes = pytest.mark.parametrize("mode", [jacfwd, jacrev])


@pytest.fixture(autouse=True, params=["any", pytest.param("adjoint", marks=pytest.mark.slow)])
def reverse_mode(request, monkeypatch):
    """Small problems take the adjoint only if they have a custom rule."""
    if request.param == "adjoint":
        same, plain = funcarr.custom_jvp(lambda y: y), odeint
        same.defjvp(lambda primals, tangents: (*primals, *tangents))
        ruled = lambda func, *args, **kwargs: plain(lambda *xs: same(func(*xs)), *args, **kwargs)
        monkeypatch.setitem(globals(), "odeint", ruled)


@both_modes
def test_parameters_in_any_units(mode):
    def end(forces, units):
        return odeint(lambda y, t: (units * forces) @ fnp.cos(pace * t), 0.0, 50 * UNIT)[1]

    pace, slope = np.array([0.01, 1.0, 7.0]), jit(mode(end))
    for units in np.array([[1, 1e-9, 1e-19], [1e12, 1, 1], [1e-100, 1e-105, 1e-119]]):
        assert_allclose(slope(np.zeros(3), units), units * np.sin(50 * pace) / pace, 2e-4)


@both_modes
def test_an_equilibrium_behind_a_custom_rule_and_a_callback(mode):
    same = funcarr.custom_vjp(lambda x: funcarr.pure_callback(np.copy, x, x))
    same.defvjp(lambda x: (same(x), None), lambda _, g: (g,))
    end = lambda y0: odeint(lambda y, t: -same(y), y0, np.array([0.0, 10.0, 40.0]))
    assert_allclose(mode(end)(0.0), np.exp([0, -10, -40]), 1e-3)


def test_tangents_and_cotangents_of_any_size():
    end = lambda k: odeint(lambda y, t: k * fnp.cos(t) - y, 0.0, 20 * UNIT)[1]
    sizes = np.array([0, 1e-250, 1e-12, 1e250])
    expected = sizes * (np.cos(20) + np.sin(20) - np.exp(-20)) / 2
    assert_allclose(vmap(lambda t: funcarr.jvp(end, (0.0,), (t,))[1])(sizes), expected, 1e-6)
    assert_allclose(vmap(funcarr.vjp(end, 0.0)[1])(sizes)[0], expected, 1e-6)


@both_modes
def test_a_state_far_below_atol(mode):
    end = lambda k: odeint(lambda y, t: -k * y, 1e-15, 10 * UNIT)[1]
    assert_allclose(mode(end)(1.0), -1e-14 * np.exp(-10), 1e-3)


@both_modes
@pytest.mark.parametrize("inner", [jacfwd, jacrev])
def test_second_order_where_the_first_is_zero(mode, inner):
    def end(x):
        return odeint(lambda y, t: 1e-9 * x[0] * x[1] * fnp.cos(t), 0.0, x[2] * UNIT)[1]

    found = jit(mode(inner(end)))(np.array([0.0, 0.0, 50.0]))
    assert_allclose(found, 1e-9 * np.sin(50) * np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]]), 1e-4)


def test_mixed_derivatives_of_third_order_in_times_and_a_complex_state():
    def solved(x):
        times = fnp.stack([x[2], x[3]])
        return odeint(lambda y, t: 1j * x[1] * t * y, x[0] + 0j, times, rtol=1e-10)[1].imag

    exact = lambda x: x[0] * fnp.sin(x[1] * (x[3] ** 2 - x[2] ** 2) / 2)
    third = lambda f: grad(lambda x: grad(lambda x: grad(f)(x) @ x)(x) @ x**2)
    x = np.array([0.7, 1.3, 0.4, 1.5])
    assert_allclose(jit(third(solved))(x), third(exact)(x), 1e-6)


@both_modes
def test_a_slope_that_jumps_or_is_only_rounding_does_not_stall(mode):
    def end(x):
        def slope(y, t):
            nothing = fnp.sin(x[1] + t) ** 2 * 3 + fnp.cos(x[1] + t) ** 2 * 3
            return fnp.where(t > 2, x[0], 0) + nothing + x[2] * t**9

        return odeint(slope, 0.0, 3 * UNIT, mxstep=3000)[1]

    assert_allclose(mode(end)(np.zeros(3)), [1, 0, 3**10 / 10], 1e-5, 1e-12)


def test_a_front_that_spreads_over_zeros():
    n = 300
    matrix = np.eye(n, k=1) + np.eye(n, k=-1) - 2 * np.eye(n)
    end = lambda y0: odeint(lambda y, t: fnp.diff(fnp.pad(y, 1), 2), y0, 9 * UNIT, mxstep=2000)[1]
    expected = scipy.linalg.expm(9 * matrix)[0]
    assert_allclose(grad(lambda y0: end(y0)[0])(np.zeros(n)), expected, 1e-5, 1e-8)


def test_batches_share_some_parameters():
    end = lambda y0, k: odeint(lambda y, t: -k * y, y0, UNIT)[1]
    table = vmap(vmap(end, (0, None)), (None, 0))
    y0, k = np.array([0.0, 1.0, 2.0]), np.array([0.5, 3.0])
    by_y0, by_k = grad(lambda y0, k: table(y0, k).sum(), (0, 1))(y0, k)
    assert_allclose(by_y0, np.exp(-k).sum(), 1e-6)
    assert_allclose(by_k, -3 * np.exp(-k), 1e-6)


def test_what_is_left_out_adds_nothing():
    def solve(x):
        return odeint(lambda y, t: fnp.stack([-x[0] * y[0], fnp.sqrt(y[1])]), x[1:], UNIT)[1]

    x = np.array([1.0, 1.0, 0.0])
    assert_allclose(grad(lambda x: solve(x)[0])(x), [-1 / np.e, 1 / np.e, 0], 1e-6)
    assert not np.isfinite(grad(lambda x: solve(x)[1])(x)[2])
    first = lambda k: vmap(lambda k: odeint(lambda y, t: k, 0.0, UNIT)[1])(fnp.sqrt(k))[0]
    assert_allclose(grad(first)(np.array([4.0, 0.0])), [0.25, 0])


@both_modes
def test_a_derivative_that_cannot_be_reached_raises(mode):
    end = lambda k: odeint(lambda y, t: k * fnp.cos(900 * t), 0.0, UNIT, mxstep=50)[1]
    assert end(0.0) == 0
    with pytest.raises(RuntimeError, match=r"derivative of `odeint` .* `mxstep`"):
        mode(end)(0.0)


@both_modes
def test_derivatives_do_not_repeat_effects(mode):
    calls = []

    def end(k):
        def slope(y, t):
            funcarr.debug.callback(calls.append, t)
            return -k * y

        return odeint(slope, 1.0, UNIT)[1]

    end(1.0)
    alone = len(calls)
    mode(end)(1.0)
    assert len(calls) == 2 * alone
    drawn = lambda k: odeint(lambda y, t: k * funcarr.io_callback(np.cos, t, t), 1.0, UNIT)
    with pytest.raises(NotImplementedError, match="pure_callback"):
        mode(drawn)(1.0)


@both_modes
def test_single_precision(mode):
    end = lambda k: odeint(lambda y, t: k * fnp.cos(t) - y, np.float32(0), 20 * UNIT)[1]
    found = mode(end)(np.float32(0))
    assert found.dtype == np.float32
    assert_allclose(found, (np.cos(20) + np.sin(20)) / 2, 1e-4)


@both_modes
def test_small_units_after_a_jump_and_over_a_long_time(mode):
    def end(k, start, stop):
        slope = lambda y, t: fnp.where(t >= start, 1e-12 * k * fnp.cos(t), 0)
        return odeint(slope, 0.0, stop * UNIT)[1]

    slope = jit(mode(end))
    assert_allclose(slope(0.0, 9.0, 50.0), 1e-12 * (np.sin(50) - np.sin(9)), 1e-3)
    assert_allclose(slope(0.0, 0.0, 1e5 + 1), 1e-12 * np.sin(1e5 + 1), 0.1)  # 16,000 periods


def test_many_tangents_that_are_only_rounding():
    def end(k):
        one = lambda angles: 3 * fnp.sin(angles) ** 2 + 3 * fnp.cos(angles) ** 2
        slope = lambda y, t: one(k * np.arange(300) + t) - y
        return odeint(slope, np.zeros(300), 10 * UNIT, mxstep=20_000)[1]

    assert_allclose(jacfwd(end)(1.0), 0, atol=1e-10)


JUMPS = {
    "step": lambda y, t, s: fnp.where(t < s, 1.0, 0.0),
    "of a state at rest": lambda y, t, s: 1 - y * fnp.heaviside(t - s, 1),
    "periodic": lambda y, t, s: funcarr.lax.cond(t % 0.25 < s / 4, lambda: 1.0, lambda: -y),
}


@pytest.mark.parametrize("name, mode", list(zip(JUMPS, [jacfwd, jacrev, jacfwd])))
def test_the_time_of_a_jump_is_refused(name, mode):
    with pytest.raises(NotImplementedError, match=r"slope jumps at t = 0\.[41]"):
        mode(lambda s: odeint(JUMPS[name], 0.0, UNIT, s)[1])(0.4375)


def test_switching_times_that_lose_no_slope():
    def slope(y, t, s):
        ramp, table = fnp.where(t < s, 0, t - s), fnp.interp(t - s, UNIT / 4, UNIT)
        held, late = s * (t < funcarr.lax.stop_gradient(s)), 1.0 * (t < s + 1)
        return fnp.stack([ramp, table, held, late, fnp.where(t < s, fnp.sin(np.pi * t / s), 0)])

    found = jacfwd(lambda s: odeint(slope, np.zeros(5), UNIT, s)[1])(0.4)
    assert_allclose(found, [-0.6, -1, 0.4, 0, 2 / np.pi], atol=1e-5)
