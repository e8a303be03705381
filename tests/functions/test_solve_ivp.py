"""The values of `solve_ivp`, against SciPy's and closed forms."""

import re

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
from numpy.testing import assert_allclose

import funcarr
import funcarr.numpy as fnp
from funcarr import grad, jit, vmap
from funcarr.core.errors import TracerValueError
from funcarr.scipy.integrate import elimination, solve_ivp

TIGHT = {"rtol": 1e-9, "atol": 1e-11}
TIMES = np.array([0.0, 0.5, 1.5, 4.0])
slow = lambda *values: pytest.param(*values, marks=pytest.mark.slow)
both_kinds = pytest.mark.parametrize("method", [slow("RK45"), "Radau"])


def pendulum(t, y, damping=0.3):
    return [y[1], fnp.cos(t) - fnp.sin(y[0]) - damping * y[1]]


def spring(t, y):
    return [y[1], -y[0]]


def robertson(t, y):
    slow, fast, back = 0.04 * y[0], 3e7 * y[1] ** 2, 1e4 * y[1] * y[2]
    return [back - slow, slow - fast - back, fast]


def event(function, **attributes):
    vars(function).update(attributes)
    return function


def reference(*args, **options):
    return scipy.integrate.solve_ivp(*args, "DOP853", rtol=1e-12, atol=1e-13, **options)


@pytest.mark.parametrize("method", [slow("RK23"), "RK45", slow("DOP853"), "Radau", "BDF", "LSODA"])
def test_forwards_and_backwards(method):
    for span, times in [((0, 5), TIMES), ((4, -1), TIMES[::-1])]:
        found = solve_ivp(pendulum, span, [1, 0], method, times, args=(0.2,), **TIGHT)
        assert_allclose(
            found.y, reference(pendulum, span, [1, 0], t_eval=times, args=(0.2,)).y, 0, 1e-7
        )
        assert found.t.tolist() == times.tolist()
        assert (found.status, found.success, found.sol, found.t_events) == (0, True, None, None)
        assert found["nfev"] > 0
        assert (found.nlu > 0) == (method in ("Radau", "BDF", "LSODA"))


@pytest.mark.parametrize(("method", "order"), [("RK23", 3), ("DOP853", 8), ("Radau", 5)])
def test_order_of_convergence(method, order):
    def error(h):
        fixed = {"first_step": h, "max_step": h, "rtol": 1e3, "atol": 1e3}
        found = solve_ivp(pendulum, (0, 4), [1, 0], method, [0, 0, 4, 4], args=(0.2,), **fixed)
        return abs(found.y[:, -1] - exact).max()

    exact, h = reference(pendulum, (0, 4), [1, 0], args=(0.2,)).y[:, -1], 2.0 ** (order // 2 - 5)
    assert np.log2(error(h) / error(h / 2)) > order - 0.5


def test_a_stiff_system_takes_few_steps():
    options = {"t_eval": np.logspace(-3, 9, 5), "rtol": 1e-8, "atol": [1e-14, 1e-20, 1e-8]}
    found = solve_ivp(robertson, (0, 1e9), [1, 0, 0], scipy.integrate.Radau, **options)
    expected = scipy.integrate.solve_ivp(robertson, (0, 1e9), [1, 0, 0], "LSODA", **options)
    assert_allclose(found.y, expected.y, 1e-5, 1e-12)
    assert found.nlu < 2000


@both_kinds
def test_steps_and_dense_output(method):
    found = solve_ivp(spring, (9, 0), [np.sin(9), np.cos(9)], method, dense_output=True, **TIGHT)
    assert (found.t[0], found.t[-1], found.sol.t_min, found.sol.t_max) == (9, 0, 0, 9)
    assert np.all(np.diff(found.t) < 0)
    assert_allclose(found.y, [np.sin(found.t), np.cos(found.t)], atol=1e-7)
    assert_allclose(found.sol(TIMES), [np.sin(TIMES), np.cos(TIMES)], atol=1e-7)
    assert found.sol(2).shape == (2,)
    many = solve_ivp(spring, (0, 3), [0, 1], method, max_step=1e-3)
    assert len(many.t) > 3000
    assert_allclose(many.y[0], np.sin(many.t), atol=1e-9)


def test_a_result_leaves_jit():
    solve = jit(lambda y0: solve_ivp(spring, (0, 5), y0, t_eval=TIMES, dense_output=True, **TIGHT))
    found = solve(np.array([0.0, 1.0]))
    assert_allclose(found.sol([4.5, 0.1])[0], np.sin([4.5, 0.1]), 1e-7)
    assert dict(found)["status"] == 0


@both_kinds
def test_events_as_in_scipy(method):
    events = [
        lambda t, y: y[0],  # it begins at zero
        event(lambda t, y: y[1], direction=-1),
        event(lambda t, y: y[0] - 0.5, terminal=2, direction=1),
        lambda t, y: y[0] - 7,
        lambda t, y: y[0] - 0.4999,  # within one step of another
    ]
    for end in (30, -30):
        found = solve_ivp(spring, (0, end), [0, 1], method, events=events, **TIGHT)
        expected = reference(spring, (0, end), [0, 1], events=events)
        assert found.status == 1
        assert found.t[-1] == found.t_events[2][-1]
        for k in range(len(events)):
            assert_allclose(found.t_events[k], expected.t_events[k], atol=1e-7)
            assert_allclose(found.y_events[k], expected.y_events[k].reshape(-1, 2), atol=1e-7)


def test_events_that_tie_jump_or_fall_on_an_output():
    events = [lambda t, y: t - 1.5, lambda t, y: 1.5 - t, lambda t, y: fnp.where(t < 0.7, 1, -1e9)]
    events.append(event(lambda t, y: y[0] - 3, terminal=True))
    found = solve_ivp(lambda t, y: [1], (0, np.inf), [0], t_eval=TIMES, events=events)
    assert_allclose(np.concatenate(found.t_events), [1.5, 1.5, 0.7, 3], 1e-14)
    assert found.t.tolist() == [0, 0.5, 1.5]
    with pytest.raises(RuntimeError, match="no terminal event"):
        solve_ivp(lambda t, y: [0], (0, np.inf), [0], t_eval=TIMES, events=events)


def test_a_very_stiff_system_does_not_step_over_its_events():
    follows = lambda t, y: 1e9 * (fnp.sin(t) - y)
    found = solve_ivp(follows, (1, 20), [np.sin(1)], "Radau", [20], events=lambda t, y: y[0])
    assert_allclose(found.t_events[0], np.pi * np.arange(1, 7), 1e-4)


@both_kinds
def test_events_have_a_fixed_length_under_jit_and_vmap(method):
    def solve(level, room=3):
        events = [event(lambda t, y: y[1] - level, terminal=True), lambda t, y: y[0] - 0.5]
        return solve_ivp(
            spring, (0, 5), [0, 1], method, TIMES, events=events, max_events=room, **TIGHT
        )

    found = jit(vmap(solve))(np.array([0.5, -2.0]))
    assert found.status.tolist() == [1, 0]
    assert_allclose(found.t_events[0], [[np.pi / 3], [np.nan]], 1e-7)
    assert_allclose(found.t_events[1] * 6 / np.pi, [[1, np.nan, np.nan], [1, 5, np.nan]], 1e-7)
    assert_allclose(found.y_events[0], [[[0.75**0.5, 0.5]], [[np.nan, np.nan]]], 1e-7)
    assert_allclose(found.y[:, 0], [np.sin(TIMES) * [1, 1, np.nan, np.nan], np.sin(TIMES)], 1e-7)
    with pytest.raises(RuntimeError, match=r"event 1 .* `max_events`"):
        jit(lambda level: solve(level, 1).y)(-2.0)


@both_kinds
def test_dtypes(method):
    wave = solve_ivp(
        lambda t, y: 1j * y.conj(), (0, 1), [1 + 1j], method, dense_output=True, **TIGHT
    )
    assert_allclose([wave.y[0, -1], wave.sol(0.5)[0]], (1 + 1j) * np.exp([1, 0.5]), 1e-7)
    times = np.float32([0, 2])
    single = solve_ivp(lambda t, y: -y, times, np.float32([1]), method, times, rtol=1e-5)
    assert single.y.dtype == single.t.dtype == np.float32
    assert_allclose(single.y[0], np.exp(-times), 1e-4)


def test_odd_but_legal_input():
    columns = lambda t, y: -y * np.ones((2, 1))
    found = solve_ivp(columns, [0, 1], (1, 2), vectorized=True, jac=None, **TIGHT)
    assert_allclose(found.y[:, -1], np.array([1, 2]) / np.e)
    assert solve_ivp(lambda t, y: 1, (2, 2), [3]).y.tolist() == [[3, 3]]
    assert solve_ivp(lambda t, y: y, (0, 1), [], "BDF", [1]).y.shape == (0, 1)
    assert solve_ivp(spring, (0, 1), [0, 1], t_eval=[], events=[]).y.shape == (2, 0)
    filling = solve_ivp(lambda t, y: 1 - y**0.5 + t**0.5, (0, 1), [0], "Radau", [1], **TIGHT)
    assert_allclose(filling.y, 1, 1e-6)


def ring(n):
    return np.roll(np.eye(n), 1, 0) + 2 * np.roll(np.eye(n), -1, 0) - 4 * np.eye(n)


MATRICES = {
    "_written_out": lambda: ring(9),
    "band_solver": lambda: np.kron(np.eye(2), ring(20)) + np.eye(40, k=20),
    "_by_tables": lambda: np.kron(ring(12), np.eye(11)) + np.kron(np.eye(12), np.triu(ring(11))),
    "_dense": lambda: np.random.default_rng(0).uniform(size=(12, 12)) - 12 * np.eye(12),
}


@pytest.mark.parametrize("kind", MATRICES)
def test_each_kind_of_factorisation(kind, monkeypatch):
    matrix, used, solver = MATRICES[kind](), [], getattr(elimination, kind)
    monkeypatch.setattr(elimination, kind, lambda *args: used.append(kind) or solver(*args))
    size, feed = len(matrix), np.cos(np.arange(len(matrix)))
    rates = np.logspace(0, 6, size)[:, None] * matrix
    end = lambda y0: solve_ivp(
        lambda t, y: rates @ y, (0, 1), y0, "BDF", [1], rtol=1e-7, atol=1e-10
    )
    found = jit(end)(feed)
    assert_allclose(found.y[:, 0], scipy.linalg.expm(rates) @ feed, 1e-5, 1e-9)
    assert used
    assert found.nlu < 600  # with a wrong inverse it would be a million


@pytest.mark.slow
@pytest.mark.parametrize("kind", MATRICES)
def test_each_kind_of_factorisation_in_a_batch_of_gradients(kind):
    matrix = 100 * MATRICES[kind]()
    feed = np.cos(np.arange(len(matrix)))

    def total(k):
        slope = lambda t, y: k * (matrix @ y)
        return feed @ solve_ivp(slope, (0, 0.02), feed, "BDF", [0.02], **TIGHT).y[:, 0]

    expected = [0.02 * feed @ matrix @ scipy.linalg.expm(0.02 * k * matrix) @ feed for k in (0, 1)]
    assert_allclose(vmap(grad(total))(np.arange(2.0)), expected, 1e-6)


@pytest.mark.slow
def test_a_large_system_stays_sparse():
    n = 50_000
    mode = np.sin(np.pi * np.arange(1, n + 1) / (n + 1))
    heat = lambda t, u: fnp.diff(fnp.pad(u, 1), 2) * (n + 1) ** 2
    found = solve_ivp(heat, (0, 0.1), mode, "BDF", [0.1], rtol=1e-5, atol=1e-8)
    assert_allclose(found.y[:, 0], mode * np.exp(-0.1 * np.pi**2), 1e-4)


@both_kinds
@pytest.mark.parametrize("transform", [lambda f: f, jit, slow(grad), slow(lambda f: jit(grad(f)))])
def test_a_failure_gives_the_time_and_the_reason(method, transform):
    end = lambda y0: solve_ivp(lambda t, y: y * y, (1, 9), [y0], method, [9]).y[0, 0] ** 2
    with pytest.raises(RuntimeError, match="shrunk to nothing") as caught:
        transform(end)(0.5)
    assert_allclose(float(re.search(r"t = (\S+):", str(caught.value))[1]), 3, 1e-2)
    with pytest.raises(RuntimeError, match=r"t = 1\.0: .* NaN"):
        transform(end)(np.nan)


def test_limits_on_steps():
    with pytest.raises(RuntimeError, match="`max_steps`"):
        solve_ivp(robertson, (0, 100), [1, 0, 0], t_eval=[100], max_steps=100)
    with pytest.raises(RuntimeError, match="`min_step`"):
        solve_ivp(spring, (0, 9), [1, 0], t_eval=[9], min_step=0.5, **TIGHT)


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({"method": "Euler"}, ValueError, "`method`"),
        ({"y0": 1.0}, ValueError, "`y0` must be 1-dimensional"),
        ({"t_span": (0, 1, 2)}, ValueError, "two times"),
        ({"t_eval": [0.5, 2]}, ValueError, "not within"),
        ({"t_eval": [0.5, 0.2]}, ValueError, "sorted"),
        ({"args": 3}, TypeError, r"args=\(3,\)"),
        ({"atol": [1, 2, 3]}, ValueError, "`atol`"),
        ({"atol": -1}, ValueError, "negative"),
        ({"max_step": 0}, ValueError, "positive"),
        ({"fun": lambda t, y: [1, 2, 3]}, ValueError, "`fun` must return slopes shaped"),
        ({"events": lambda t, y: y}, ValueError, "one real number"),
        ({"events": event(lambda t, y: t, terminal=0.5)}, ValueError, "`terminal`"),
    ],
)
def test_bad_input(changes, kind, words):
    with pytest.raises(kind, match=words):
        solve_ivp(**{"fun": spring, "t_span": (0, 1), "y0": [0, 1]} | changes)


def test_jit_needs_times_in_order():
    with pytest.raises(TracerValueError, match="needs `t_eval`"):
        jit(lambda y0: solve_ivp(spring, (0, 1), y0).y)(np.ones(2))
    with pytest.raises(ValueError, match="sorted"):
        jit(lambda t: solve_ivp(spring, (0, 9), [0, 1], t_eval=t).y)(TIMES[::-1])
    with pytest.warns(UserWarning, match="tolerance"):
        solve_ivp(spring, (0, 1), [0, 1], tolerance=3)


def test_derivatives_do_not_repeat_effects():
    calls = []

    def end(k):
        slope = lambda t, y: (funcarr.debug.callback(calls.append, t), -k * y)[1]
        return solve_ivp(slope, (0, 1), [1], t_eval=[1])

    assert end(1.0).nfev == len(calls)
    alone = len(calls)
    grad(lambda k: end(k).y.sum())(1.0)
    assert len(calls) == 2 * alone
