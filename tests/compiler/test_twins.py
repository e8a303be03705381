"""Loops that take the same steps, and the tape that reverse mode keeps of them."""

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import grad, jit, lax, value_and_grad, vmap


def counted(step, steps, x):
    return lax.while_loop(lambda s: s[0] < steps, lambda s: (s[0] + 1, step(s[1])), (0, x))[1]


def drift(x, steps):
    return np.sum(counted(lambda y: y + np.sin(y * x) / 64, steps, x) ** 2)


def forward_slope(x, steps):
    return funcarr.jvp(lambda x: drift(x, steps), (x,), (np.ones_like(x),))[1]


def loops_in(function, *args):
    return jit(function).lower(*args).as_text("simplified").count("= while_loop(")


@pytest.mark.parametrize("size", [1, 1000, 20_000], ids=["a whole tape", "a short one", "none"])
def test_the_gradient_is_right_on_each_side_of_the_tapes_end(size):
    x, reverse, forward = numpy.full(size, 0.7), jit(grad(drift)), jit(forward_slope)
    for steps in [0, 1, 2, *range(128, 133), *range(212, 217)] if size < 9000 else [0, 1, 50]:
        numpy.testing.assert_allclose(reverse(x, steps).sum(), forward(x, steps), rtol=1e-10)


def test_each_example_has_its_own_tape():
    steps = numpy.array([0, 3, 213, 214, 215, 500])
    found = jit(vmap(grad(drift), (None, 0)))(0.7, steps)
    numpy.testing.assert_allclose(
        found, jit(vmap(forward_slope, (None, 0)))(0.7, steps), rtol=1e-10
    )


@pytest.mark.parametrize(("steps", "runs"), [(20, 3), (300, 5)])
def test_a_loop_that_fits_the_tape_is_not_run_again(steps, runs):
    """Its steps are taken for the result, for the tape, and beside the backward step."""
    calls = []

    def step(y):
        note = lambda y: calls.append(y) or y
        return y * funcarr.pure_callback(note, y, lax.stop_gradient(y)) ** 1e-3

    jit(grad(lambda x: counted(step, np.array(steps), x) ** 2), backend="numpy")(np.array(1.5))
    assert 2 * steps < len(calls) <= runs * steps


def test_the_result_and_the_tape_come_from_one_loop():
    assert loops_in(value_and_grad(drift), 0.7, 5) == loops_in(
        grad(lambda x, n: counted(np.sin, n, x)), 0.7, 5
    )


def long_step(y):
    return np.sin(np.cos(y) + y) * y


def with_a_message_between(x, y, n):
    first = counted(long_step, n, x)
    funcarr.debug.callback(lambda _: None, first)
    return first, counted(long_step, n, x)


def with_more_carries(x, y, n):
    both = counted(lambda s: (long_step(s[0]), s[0] + s[1]), n, (x, np.exp(y)))
    return counted(long_step, n, x), both


def alike_only_at_first(x, y, n):
    def run(last):
        return counted(lambda s: (long_step(long_step(s[0])), s[2], s[3], last(s[3])), n, (x,) * 4)

    return run(np.sin), run(np.cos)


def with_other_strides(x, y, n):
    def run(change):
        step = lambda s: (change(s[0], 2), long_step(s[1]))
        return lax.while_loop(lambda s: s[0] < n, step, (1, x))

    return run(np.add), run(np.multiply)


def one_after_the_other(x, y, n):
    first = counted(long_step, n, x)
    return counted(lambda s: (long_step(s[0]), s[0] + s[1]), n, (x, first + 1))


def alike_once_their_inner_loops_are_one(x, y, n):
    def run(g, copies):
        def step(s):
            t, u = counted(lambda c: (long_step(c[0]), g(c[1])), n, (s[0], s[0]))
            return long_step(s[0]), s[1] + u, *[t] * copies

        return counted(step, n, (x,) * (2 + copies))

    return run(np.sin, 1), run(np.cos, 2), counted(long_step, n, x)


@pytest.mark.parametrize(
    ("function", "loops"),
    [
        (alike_once_their_inner_loops_are_one, 2),
        (with_more_carries, 1),
        (alike_only_at_first, 1),
        (with_other_strides, 2),
        (one_after_the_other, 2),
        (with_a_message_between, 2),
        (lambda x, y, n: (counted(long_step, n, x), counted(long_step, n, y)), 2),
    ],
)
def test_only_loops_with_the_same_steps_are_merged(function, loops):
    args = numpy.linspace(1, 2, 70), numpy.linspace(0, 1, 70), 6
    assert loops_in(function, *args) == loops
    found, expected = (jit(function, backend=name)(*args) for name in ("cpu", "numpy"))
    for x, y in zip(*map(funcarr.tree.leaves, (found, expected))):
        numpy.testing.assert_allclose(x, y, rtol=1e-12)
