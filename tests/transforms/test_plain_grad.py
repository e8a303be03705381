"""`grad` outside `jit`: Python's control flow, closures that change, and no lost derivative."""

import functools
import math
import operator
import pickle
import tracemalloc

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import TracerValueError, grad, jacfwd, jit, lax
from funcarr.backends import cpu
from funcarr.core.keys import BoundedCache
from funcarr.transforms import live, runner, segments
from tests.checks import close, refused


@pytest.fixture
def compilations(monkeypatch):
    """The programs that are compiled, starting from an empty cache."""
    programs, compile = [], cpu.compile
    monkeypatch.setattr(runner, "_derived", BoundedCache(runner._derived.capacity))
    monkeypatch.setattr(
        cpu, "compile", lambda program, device: programs.append(program) or compile(program, device)
    )
    return programs


@pytest.fixture(params=["cold", "hot"])
def heat(request, monkeypatch, compilations):
    """Runs a test with derived programs on NumPy, and again with each compiled at once."""
    if request.param == "hot":
        monkeypatch.setattr(runner, "_COMPILE_WORK", 0)
        monkeypatch.setattr(runner, "_COMPILE_WORK_PER_ARRAY", 0)
        monkeypatch.setattr(runner, "_COMPILE_WORK_PER_SCALAR", 0)
    yield
    assert bool(compilations) == (request.param == "hot")


def test_if_follows_the_value(heat):
    slope = grad(lambda x: x**3 if x > 0 else -2 * x)
    for x in (2.0, -1.0, 3.0, -4.0):
        close(slope(x), 3 * x * x if x > 0 else -2)
    close(grad(slope)(2.0), 12)


def test_while_follows_the_value(heat):
    def first_power_past_100(x):
        power = x
        while power <= 100:
            power = power * x
        return power

    for x, n in ((3.0, 5), (11.0, 2), (200.0, 1), (3.1, 5)):
        close(grad(first_power_past_100)(x), n * x ** (n - 1))


def test_integers_and_masks_follow_the_value(heat):
    slope = grad(lambda x: [1, 10, 100][np.argmax(x)] * np.sum(x[x > 0] ** 2))
    close(slope(numpy.array([-1.0, 3.0, 2.0])), [0, 60, 40])
    close(slope(numpy.array([1.0, -3.0, 2.0])), [200, 0, 400])
    close(slope(numpy.array([1.0, -3.0, -2.0])), [2, 0, 0])


def test_closures_are_read_on_every_call(heat):
    data, state = numpy.ones(3), {}
    slope = grad(lambda x: np.sum(data * x) * state["scale"] + x ** state["power"])
    for scale, power in [(2.0, 2), (3.0, 2), (3, 3), (True, 2.5), (np.array(5.0), 2)]:
        state.update(scale=scale, power=power)
        data += 1
        close(slope(2.0), data.sum() * float(scale) + power * 2.0 ** (power - 1))


def test_closures_of_loop_bodies_are_read_on_every_call(heat):
    for k in (2.0, 3.0, 0.0, -0.0):
        found = grad(lambda x, k=k: lax.fori_loop(0, 3, lambda i, v: v * k, x))(1.0)
        close(found, k**3)


def test_an_array_changed_while_tracing_is_read_at_each_use(heat):
    def f(x):
        scratch = numpy.ones(100)
        first = np.sum(x * scratch)
        scratch[:] = 2
        return first + np.sum(x * scratch)

    close(grad(f)(1.0), 300)


def test_work_is_compiled_once_it_has_paid_for_it(compilations):
    x = np.linspace(0, 1, 50_000)
    for step in range(150):
        found = grad(lambda x, k=float(step): np.sum(np.sin(x) * k))(x)
        assert step > 0 or not compilations
    assert len(compilations) == 1
    close(found, 149 * numpy.cos(x))


def test_values_come_through_inner_transforms():
    def f(x):
        y = lax.fori_loop(0, 2, lambda i, v: v * x, jit(np.square)(x))
        return y if np.sum(funcarr.vmap(lambda k: k * y)(np.ones(2))) > 2 else -y

    close(grad(f)(2.0), 32)
    close(grad(f)(0.5), -0.5)


def test_printing_shows_the_value(capsys):
    grad(lambda x: print(2 * x, f"{x:.2f}") or x)(1.5)
    assert capsys.readouterr().out == "Traced(3.0, float64[]) 1.50\n"


def store_in_numpy(x):
    numpy.zeros(2)[0] = x


ESCAPES = {
    "float": lambda x: float(x),
    "complex": lambda x: complex(x),
    "math": lambda x: math.sin(x),
    "asarray": lambda x: numpy.asarray(x),
    "list": lambda x: numpy.array([x, x]),
    "scalar type": lambda x: numpy.float64(x),
    "item": lambda x: x.item(),
    "tolist": lambda x: x.tolist(),
    "pickle": lambda x: pickle.dumps(x),
    "device_get": lambda x: funcarr.device_get(x),
    "through jit": lambda x: float(jit(np.sin)(x)),
    "inside jit": lambda x: jit(lambda: float(x))(),
    "inside grad": lambda x: grad(lambda y: y * float(2 * x))(1.0),
    "through a loop": lambda x: float(lax.fori_loop(0, 2, lambda i, v: v * x, 1.0)),
}


@pytest.mark.parametrize("escape", ESCAPES)
def test_no_derivative_is_lost(escape):
    def f(x):
        ESCAPES[escape](x * 2)
        return x

    for differentiate in (grad(f), funcarr.jacfwd(f), lambda x: funcarr.jvp(f, (x,), (x,))):
        with refused(TracerValueError, "lose its derivative", "funcarr.numpy", "stop_gradient"):
            differentiate(1.0)


def test_storing_into_a_numpy_array_raises():
    with pytest.raises((TracerValueError, ValueError)):
        grad(store_in_numpy)(1.0)


def test_values_without_a_derivative_may_be_taken():
    close(grad(lambda x: x * float(lax.stop_gradient(x)))(3.0), 3)
    close(grad(lambda x: x * int(x) * float(np.floor(x)) * float(x > 0))(3.5), 9)
    close(grad(lambda x: x * float(np.sum(np.ones(2))))(3.0), 2)


def test_numpy_on_the_left_keeps_the_derivative(run):
    def f(x):
        total = numpy.ones(3) + numpy.float64(2) * x
        return np.sum(numpy.eye(3) @ total)

    close(run(grad(f))(1.0), 6)


def test_branches_that_never_recur_share_their_stretches():
    def f(x, xp=np):
        total, y = 0.0, xp.sqrt(x * x * xp.sign(x))  # NaN where it is not used
        for k in range(len(x)):
            total = xp.sin(total) + y[k] if x[k] > 0 else total * x[k]
        return total, y

    for x in numpy.random.default_rng(0).normal(size=(20, 12)):
        (value, _), found = funcarr.value_and_grad(f, has_aux=True)(x)
        close(
            (value, found),
            funcarr.jvp(lambda x: f(x)[0], (x,), (x,))[:1]
            + (funcarr.jacfwd(lambda x: f(x)[0])(x),),
        )


@pytest.mark.parametrize("compile_work", [10**9, -(10**9)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_branches_that_recur_keep_their_route(compile_work, dtype, monkeypatch):
    def f(x, w, unused):
        total = np.sum(x)
        while np.sum(x * x) > 0.05:
            root = np.where(x > 0, np.sqrt(x), 0)  # NaN where it is not selected
            x = 0.5 * np.tanh(w.T @ x) if x[0] > 0 else (x[::-1] - root / 4) / 3
            total = total + x[np.argmax(x)] ** 2
        return total

    monkeypatch.setattr(runner, "_COMPILE_WORK", compile_work)
    monkeypatch.setattr(segments, "_reversed", BoundedCache(99))
    monkeypatch.setattr(segments, "_routes", routes := BoundedCache(99))
    rng = numpy.random.default_rng(0)
    w = rng.normal(size=(3, 3)).astype(dtype) / 2
    for x in rng.normal(size=(3, 3)).astype(dtype) * 3:
        for scale in numpy.linspace(1, 1.001, 6, dtype=dtype):
            found = grad(f, (0, 1, 2))(x * scale, w, x)
        for a, b in zip(found, jacfwd(f, (0, 1, 2))(x * scale, w, x), strict=True):
            assert a.dtype == dtype
            numpy.testing.assert_allclose(a, b, 1e-4, 1e-6)
    assert any(routes.values())


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_operator_records_the_same_once_it_has_a_plan(name, dtype):
    operation, x = getattr(operator, name), np.array([0.5, 2, 3], dtype)

    def results(x):
        others = [2, 2.0, -0.0, np.sqrt(2), np.array([3.0, 2, 1]), np.arange(3), x[::-1], x[1]]
        return [operation(*pair) for y in others for pair in ((x, y), (y, x))]

    for _ in range(4):
        found = grad(lambda x: (np.sum(x), results(x)), has_aux=True)(x)[1]
        for a, b in zip(found, results(x), strict=True):
            numpy.testing.assert_allclose(a, b, 1e-6, strict=True)


def test_a_while_loop_may_be_long_and_is_compiled_at_once(compilations):
    close(lax.while_loop(lambda n: n < 3, lambda n: n + np.uint16(1), np.uint16(0)), 3)
    assert len(compilations) == 1


def by_rule(f):
    custom = funcarr.custom_jvp(f)
    custom.defjvp(lambda xs, ts: funcarr.jvp(f, xs, ts))
    return custom


FAILURES = {
    "cholesky": (numpy.linalg.LinAlgError, lambda x: np.linalg.cholesky(x * np.ones((2, 2)))),
    "solve": (numpy.linalg.LinAlgError, lambda x: np.linalg.solve(x * np.ones((2, 2)), np.ones(2))),
    "traced index": (IndexError, lambda x: np.arange(3.0)[(9 * x).astype(int)]),
    "known index": (IndexError, lambda x: np.take_along_axis(x[None], np.array([4]), 0)),
}
PLACES = {
    "plain": lambda f: f,
    "jit": jit,
    "checkpoint": funcarr.checkpoint,
    "rule": by_rule,
    "loop": lambda f: lambda x: lax.map(f, x[None]),
    "branch": lambda f: lambda x: lax.cond(x > 0, f, f, x),
    "vmap": lambda f: lambda x: funcarr.vmap(f)(x[None]),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("failure", FAILURES)
def test_an_error_is_raised_at_its_line(failure, place):
    kind, fails = FAILURES[failure]

    def f(x):
        try:
            PLACES[place](fails)(x)
        except kind:
            return x**3
        return x

    for _ in range(3):  # the second call makes plans
        close(grad(f)(np.array(1.0)), 3)
    close(funcarr.hessian(f)(np.array(1.0)), 6)


@pytest.mark.parametrize(
    "look_up",
    [
        lambda x, i: x[i],
        lambda x, i: np.take_along_axis(x, i, 0),
        jit(lambda x, i: x.at[i].add(1)),
        lambda x, i: lax.map(lambda k: x[k], i),
    ],
)
def test_a_known_index_forces_nothing_to_be_computed(look_up):
    def f(x):
        y = np.sum(look_up(np.sin(x), np.array([0, 2])))
        assert not y.recorder.known.values
        return y

    for _ in range(3):
        close(grad(f)(np.zeros(3))[0], 1)


def sums_that_disagree():
    """Numbers whose sum is positive for NumPy, and negative in compiled code."""
    centred = [x - x.mean() for x in numpy.random.default_rng(0).normal(size=(200, 1000))]
    compiled = jit(np.sum)
    return next(x for x in centred if np.sum(x) > 0 > compiled(x))


@pytest.mark.parametrize("transform", [grad, jacfwd, lambda f: grad(funcarr.checkpoint(f))])
@pytest.mark.parametrize("pauses", [1, 4])
def test_a_sum_that_python_has_seen_keeps_its_sign(transform, pauses, monkeypatch):
    def f(x):
        root = np.sqrt(np.sum(x))
        assert all(np.sum(x) > -k for k in range(pauses))
        return root + np.sqrt(np.sum(x))

    x = sums_that_disagree()
    monkeypatch.setattr(runner, "_COMPILE_WORK", -(10**9))
    close(transform(f)(x), numpy.full(1000, numpy.sum(x) ** -0.5))


def test_a_factor_that_was_checked_is_not_computed_again(compilations, monkeypatch):
    monkeypatch.setattr(runner, "_COMPILE_WORK", -(10**9))
    close(grad(lambda s: np.linalg.cholesky(s * np.eye(3))[1, 1])(4.0), 0.25)
    assert "cholesky" not in [e.primitive.name for e in compilations[-1].equations]


CUBED = numpy.random.default_rng(0).uniform(1, 2, (40, 20))


def test_a_maximum_that_python_has_seen_is_found_again_in_a_loop(heat):
    def f(xs):
        tops = np.max(xs**3, 1)
        assert np.all(tops > 0)
        return lax.map(lambda v: np.sum(np.where(v[0] ** 3 == v[1], v[0], 0)), (xs, tops)).sum()

    close(grad(f)(CUBED).sum(), 40)


def test_a_guard_holds_inside_a_checkpoint(monkeypatch):
    x, root = sums_that_disagree(), funcarr.checkpoint(lambda x: np.sqrt(np.sum(x)))
    monkeypatch.setattr(runner, "_COMPILE_WORK", -(10**9))
    close(grad(lambda x: root(x) if np.sum(x) > 0 else 0.0)(x)[0], 0.5 * numpy.sum(x) ** -0.5)


def test_a_backward_rule_finds_the_maximum_that_it_saved():
    top = funcarr.custom_vjp(lambda x: np.max(x**3))
    top.defvjp(lambda x: (top(x), (x, top(x))), lambda v, g: (g * (v[0] ** 3 == v[1]),))
    pullback = funcarr.vjp(lambda xs: lax.map(top, xs), CUBED)[1]
    assert {int(pullback(np.ones(40))[0].sum()) for _ in range(60)} == {40}


def test_a_matrix_that_is_converted_at_each_use_is_held_once():
    matrix = numpy.eye(300, dtype="f4")
    f = lambda x: functools.reduce(lambda x, _: np.sin(matrix @ x), range(50), x).sum()
    tracemalloc.start()
    grad(f)(numpy.ones(300))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * matrix.nbytes


def test_a_large_argument_is_read_in_place_and_given_back():
    x = numpy.linspace(0, 1, 10_000).copy()
    slopes, (seen, same) = grad(
        lambda x: (np.sum(x**2), (numpy.asarray(lax.stop_gradient(x)), x)), has_aux=True
    )(x)
    expected = x.copy()
    x[:] = 7
    for found in (slopes / 2, seen, same):
        numpy.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("is_view", [False, True])
def test_an_argument_that_changes_during_the_call_never_changes_the_gradient(is_view):
    base = numpy.ones(10_000)

    def f(x):
        base[:] = 5
        return np.sum(x**2)

    if is_view:
        close(grad(f)(base[:]), 2 * numpy.ones(10_000))
    else:
        with pytest.raises(ValueError, match="read-only"):
            grad(f)(base)
    assert base.flags.writeable


def _kernel(scale, points):
    return np.exp(-scale * (points[:, None] - points) ** 2) + 0.1 * np.eye(len(points))


def test_a_hot_factorisation_of_a_large_kernel_still_raises_at_its_line(heat):
    points = numpy.linspace(0, 3, 40)

    def f(scale):
        try:
            return np.sum(np.log(np.diag(np.linalg.cholesky(_kernel(scale, points)))))
        except numpy.linalg.LinAlgError:
            return 3 * scale

    close(grad(f)(0.7), jit(grad(f), backend="numpy")(0.7))
    assert grad(f)(-0.7) == 3


def test_a_chain_of_solves_computes_each_step_a_bounded_number_of_times(monkeypatch):
    lengths, run_now = [], live.run_now

    def counted(runner, operands):
        lengths.append(len(runner.program.equations))
        return run_now(runner, operands)

    def f(scale, steps):
        matrix, total = _kernel(scale, numpy.linspace(0, 3, 40)), 0
        for _ in range(steps):
            matrix = np.sin(matrix) + np.eye(40)
            total += np.linalg.solve(matrix, np.ones(40)).sum()
        return total

    monkeypatch.setattr(live, "run_now", counted)
    close(grad(f)(0.7, 60), jacfwd(jit(f, static_argnums=1))(0.7, 60))
    assert sum(lengths) < 30 * 60
