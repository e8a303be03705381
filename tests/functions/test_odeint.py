"""The adaptive ODE solver, against closed forms and finite differences."""

import numpy as np
import pytest
import scipy.integrate
from numpy.testing import assert_allclose

import funcarr
import funcarr.numpy as fnp
from funcarr import grad, jacfwd, jacrev, jit, lax, vmap
from funcarr.experimental.ode import odeint
from funcarr.test_util import check_grads

TIMES, UNIT = np.array([0.2, 0.5, 1.5, 4.0]), np.array([0.0, 1.0])


def pendulum(y, t, damping):
    return [y[1], fnp.cos(t) - fnp.sin(y[0]) - damping * y[1]]


def test_values(run):
    y0 = np.array([1, 0])
    expected = scipy.integrate.odeint(pendulum, y0, TIMES, (0.3,), rtol=1e-12, atol=1e-12)
    assert_allclose(run(lambda y0: odeint(pendulum, y0, TIMES, 0.3))(y0), expected, atol=1e-6)


def test_derivatives_in_everything():
    def solve(y0, times, damping, speed):
        func = lambda y, t, k: speed * fnp.stack(pendulum(y, t, k["damping"]))
        return odeint(func, y0, times, {"damping": damping}, rtol=1e-11, atol=1e-11)

    check_grads(jit(solve), (np.array([1.0, 0.5]), TIMES, 0.3, 1.2), order=1)


@pytest.mark.parametrize(("outer", "inner"), [(jacfwd, jacrev), (jacrev, jacrev)])
def test_second_order(outer, inner):
    end = lambda k: odeint(lambda y, t: -k * y, 1.0, 2 * UNIT)[1]
    assert_allclose(jit(outer(inner(end)))(0.7), 4 * np.exp(-1.4), 1e-6)


@pytest.mark.parametrize("mode", [jacfwd, jacrev])
def test_derivatives_where_the_state_is_at_rest(mode):
    def end(y0, force):
        return odeint(lambda y, t: force * fnp.cos(9 * t) - y, y0, 5 * UNIT)[1]

    expected = np.exp(-5), (np.cos(45) + 9 * np.sin(45) - np.exp(-5)) / 82
    assert_allclose(jit(mode(end, (0, 1)))(0.0, 0.0), expected, 1e-5)


def test_a_derivative_does_not_change_later_values():
    end = jit(lambda k: odeint(lambda y, t: -k * y, 1e-3, UNIT)[1])
    before = end(3.0)
    grad(end)(3.0)
    assert end(np.float64(3.0)) == end(fnp.array(3.0)) == end(3.0) == before


def test_times_that_fall_repeat_or_are_large():
    times = 1e9 + np.array([0.0, 2.0, 2.0, -1.0])
    solve = lambda times: odeint(lambda y, t: -y, 1.0, times)
    expected = np.exp(times[0] - times)
    assert_allclose(solve(times), expected, 1e-6)
    assert_allclose(grad(lambda t: solve(t)[1:].sum())(times)[1:], -expected[1:], 1e-5)
    assert solve([3]).tolist() == [1]


def test_pytrees_and_dtypes():
    y0 = {"wave": np.complex128(1), "decay": np.float32([1, 2])}
    func = lambda y, t, label: {"wave": 1j * y["wave"], "decay": -y["decay"]}
    found = odeint(func, y0, [0, 1, 2], "any object")
    assert found["decay"].dtype == np.float32
    assert_allclose(found["wave"], np.exp(1j * np.arange(3)), 1e-6)
    assert_allclose(found["decay"], np.exp(-np.arange(3))[:, None] * [1, 2], 1e-5)


def test_batches_take_their_own_steps():
    end = lambda k, t: odeint(lambda y, t: k * fnp.cos(k * t), 0.0, t * UNIT)[1]
    k, t = np.array([0.1, 3.0, 200.0]), np.array([1.0, 2.0, 3.0])
    slopes = jit(grad(lambda k: vmap(end)(k, t).sum()))(k)
    assert_allclose(slopes, t * np.cos(k * t), 1e-4)


def test_more_steps_than_a_tape_holds():
    end = lambda k, hmax: odeint(lambda y, t: -k * y, 1.0, UNIT, hmax=hmax)[1]
    slope = jit(grad(end))
    assert_allclose([slope(1.0, 1 / steps) for steps in (1360, 1365, 1370, 9999)], -1 / np.e, 1e-9)


def test_hmax_finds_a_pulse():
    pulse = lambda y, t: fnp.exp(-(((t - 70) / 0.1) ** 2))
    assert_allclose(odeint(pulse, 0.0, 100 * UNIT, hmax=0.1)[1], 0.1 * np.sqrt(np.pi), 1e-5)


def test_a_trial_step_may_leave_the_domain():
    end = lambda y0: odeint(lambda y, t: -fnp.sqrt(y), y0, 1.99 * UNIT, rtol=1e-4, atol=1e-6)[1]
    assert_allclose(jit(grad(end))(1.0), 0.005, 0.1)


def test_a_backward_rule_that_is_not_linear():
    clipped = funcarr.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, g: (fnp.clip(g, -9, 9),))
    assert_allclose(
        grad(lambda y0: odeint(lambda y, t: -clipped(y), y0, UNIT)[1])(1.0), 1 / np.e, 1e-6
    )


def blow_up(y0, end=2.0, **options):
    return odeint(lambda y, t: y * y, y0, end * UNIT, **options)[1]


@pytest.mark.parametrize("transform", [jit, grad, lambda f: jit(grad(f)), jacfwd])
def test_failures_raise(transform):
    with pytest.raises(RuntimeError, match=r"t\[1\]: its step has shrunk"):
        transform(blow_up)(1.0)
    with pytest.raises(RuntimeError, match="hold NaN"):
        transform(blow_up)(np.nan)


def test_other_failures():
    with pytest.raises(RuntimeError, match="mxstep"):
        blow_up(0.4, mxstep=3)
    with pytest.raises(RuntimeError, match="hold NaN or infinity"):
        blow_up(0.4, np.nan)
    with pytest.raises(RuntimeError, match=r"t\[2\]: its step"):
        odeint(lambda y, t: fnp.sqrt(1 - t), 0.0, TIMES)
    with pytest.raises(RuntimeError, match="shrunk"):
        vmap(blow_up)(np.array([0.1, 1.0]))


def test_a_branch_that_is_not_taken_does_not_raise():
    guarded = lambda y0: lax.cond(y0 < 0.5, blow_up, lambda y: y, y0)
    slopes = jit(grad(lambda y0: vmap(guarded)(y0).sum()))(np.array([0.25, 1.0]))
    assert_allclose(slopes, [4, 1], 1e-6)


def test_bad_input():
    with pytest.raises(ValueError, match="vector of real times"):
        odeint(lambda y, t: y, 1.0, 2.0)
    with pytest.raises(ValueError, match="shaped like the state"):
        odeint(lambda y, t: y[1:], np.ones(3), UNIT)
    with pytest.raises(TypeError, match="complex"):
        odeint(lambda y, t: 1j * y, 1.0, UNIT)
