"""Python functions inside programs. Effects are never dropped, repeated or reordered."""

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import checkpoint, grad, io_callback, jacfwd, jit, lax, pure_callback, vjp, vmap
from tests.checks import close, refused


@pytest.fixture
def log():
    class Log(list):
        def __call__(self, x):
            io_callback(lambda value: self.append(value.tolist()), None, x)
            return x

    return Log()


def test_pure_callback_under_transforms(run):
    f = lambda x: pure_callback(lambda v, k: {"y": numpy.sort(v) * k}, {"y": x}, x, k=2)["y"]
    close(run(vmap(f))(np.array([[2.0, 1.0], [3.0, 4.0]])), [[2, 4], [6, 8]])
    with refused(NotImplementedError, "no derivative", "custom_jvp"):
        run(grad(lambda x: f(x)[0]))(np.ones(2))


def test_a_wrong_result_is_named(run):
    with refused(TypeError, "ravel", "float64[1]", "float64[]"):
        run(lambda x: pure_callback(numpy.ravel, x, x))(1.0)


def test_an_exception_comes_through_and_the_function_still_works(run):
    f = run(lambda x: pure_callback(lambda v: 1 / float(v), x, x))
    with pytest.raises(ZeroDivisionError):
        f(0.0)
    close(f(4.0), 0.25)


@pytest.mark.parametrize("transform", [lambda f: f, grad, jacfwd, lambda f: grad(jit(f))])
def test_effects_happen_once_and_in_order(run, log, transform):
    def f(x):
        log(x)
        log(np.array(7))
        x = lax.fori_loop(0, 2, lambda _, v: log(v * v), x)
        x = lax.while_loop(lambda v: v < 40, lambda v: log(2 * v), x)
        return lax.cond(x > 0, log, lambda v: log(-v), x + 1)

    run(transform(f))(2.0)
    assert log == [2, 7, 4, 16, 32, 64, 65]


@pytest.mark.parametrize("transform", [grad, jacfwd, lambda f: lambda x: vjp(f, x)[1](1.0)[0]])
def test_asking_for_values_repeats_no_effect(log, transform):
    def f(x):
        while x < 50:
            x = lax.fori_loop(0, 1, lambda _, v: log(v + 1), log(2 * x))
        return log(3 * x)

    for _ in range(4):  # cold, and once the program has recurred
        close(transform(f)(3.0), 48)
        assert log == [6, 7, 14, 15, 30, 31, 62, 63, 189]
        log.clear()


def test_an_untaken_branch_has_no_effect_under_vmap(run, log):
    run(vmap(lambda x: lax.cond(x > 0, log, lambda v: v, x)))(np.array([1.0, -2.0, 3.0]))
    assert log == [1, 3]


def test_nothing_happens_after_a_failed_check(log):
    with pytest.raises(IndexError):
        jit(lambda x, i: log(log(x)[i]))(np.ones(2), 5)
    assert log == [[1, 1]]


AROUND = {
    "checkpoint": checkpoint,
    "true": lambda f: lambda x: lax.cond(x > 0, f, lambda v: f(f(v)), x),
    "false": lambda f: lambda x: lax.cond(x < 0, lambda v: f(f(v)), f, x),
    "nested": lambda f: checkpoint(lambda x: lax.fori_loop(0, 1, lambda _, v: f(v), x)),
}


@pytest.mark.parametrize("around", AROUND.values(), ids=list(AROUND))
def test_the_backward_pass_uses_what_an_effect_gave_the_first_time(run, around):
    draws = iter([2.0, 3.0, 5.0])
    f = around(lambda x: x * x * io_callback(lambda: next(draws), x))
    close(run(grad(f))(4.0), 2 * 4 * 2)
    close(run(grad(grad(f)))(4.0), 2 * 3)
    assert next(draws) == 5


def test_a_reverse_while_loop_refuses_to_repeat_an_effect(run):
    def f(x):
        return lax.while_loop(lambda v: v < 5, lambda v: v * io_callback(lambda: 2.0, v), x)

    close(run(jacfwd(f))(1.0), 8)
    with refused(NotImplementedError, "io_callback", "scan"):
        run(grad(f))(1.0)


def test_asking_for_a_value_never_draws_again():
    draws = iter([2.0, 3.0])
    scaled = jit(lambda x: x * io_callback(lambda: next(draws), x))
    close(grad(lambda x: max(x * scaled(1.0), 0))(5.0), 2)
    close(grad(lambda x: max(scaled(x), 0))(5.0), 3)


def drawing():
    """A list of what has been drawn, and a function that draws 2, 3, 4 and so on."""
    drawn = []

    def draw():
        drawn.append(len(drawn) + 2.0)
        return drawn[-1]

    return drawn, lambda: io_callback(draw, np.array(0.0))


def with_rule(f):
    custom = funcarr.custom_jvp(f)
    custom.defjvp(lambda xs, ts: funcarr.jvp(f, xs, ts))
    return custom


INSIDE = {
    **AROUND,
    "nothing": lambda f: f,
    "jit": jit,
    "vmap": lambda f: lambda x: vmap(f)(x[None])[0],
    "a rule": with_rule,
    "a jitted rule": lambda f: jit(with_rule(f)),
    "grad": lambda f: grad(lambda x: f(x) * x / 4),
}


@pytest.mark.parametrize("inside", INSIDE.values(), ids=list(INSIDE))
@pytest.mark.parametrize("outer", [grad, jacfwd])
@pytest.mark.parametrize("inner", [grad, jacfwd])
def test_an_effect_happens_at_its_line_and_once(inside, outer, inner):
    drawn, draw = drawing()
    cube = inside(lambda x: draw() * x**3)

    def f(x):
        before, y = len(drawn), cube(x)
        assert len(drawn) == before + 1
        return y if y > 0 else -y

    close(inner(f)(np.array(5.0)), 2 * 3 * 25)
    close(outer(inner(f))(np.array(5.0)), 3 * 6 * 5)
    assert drawn == [2, 3]


def test_effects_in_a_loop_are_replayed_in_their_order():
    drawn, draw = drawing()
    f = lambda x: lax.scan(lambda total, k: (total * draw() + k * x, None), x, np.arange(3))[0]
    close(grad(f)(1.0), (2 * 3 + 1) * 4 + 2)
    close(vjp(f, 1.0)[1](1.0), ((5 * 6 + 1) * 7 + 2,))
    assert len(drawn) == 6


def test_a_backward_rule_has_its_effects_in_the_backward_pass(log):
    f = funcarr.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (log(x), x), lambda x, g: (log(10 * x) * g,))
    for route in (f, jit(f)):
        pullback = vjp(lambda x, route=route: log(route(x) + 1), 1.0)[1]
        assert log == [1, 2]
        close(pullback(1.0), (10,))
        assert log == [1, 2, 10]
        log.clear()


@pytest.mark.parametrize("transform", [jit, vmap, lambda f: jit(grad(lambda x: f(x).sum()))])
def test_python_cannot_look_at_an_effect_that_has_yet_to_happen(transform):
    drawn, draw = drawing()
    with pytest.raises(funcarr.TracerValueError):
        transform(lambda x: x if draw() > 0 else -x)(np.ones(2))
    assert not drawn
