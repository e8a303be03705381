"""`jit(donate_argnums=)`."""

import copy

import numpy
import pytest

import funcarr.numpy as np
from funcarr import grad, jit, lax
from tests.checks import close, refused

N = 10_000
UPDATES = {
    "elementwise": lambda x: 2 * x + 1,
    "scatter": lambda x: x.at[3].set(x[5]),
    "reversal": lambda x: x[::-1],
    "reshaped": lambda x: x.reshape(100, 100).T.ravel(),
    "loop": lambda x: lax.fori_loop(0, 3, lambda i, v: np.roll(v, 1) + i, x),
    "same": lambda x: x,
}


def address(x):
    return numpy.asarray(x).ctypes.data


@pytest.mark.parametrize("update", UPDATES.values(), ids=list(UPDATES))
def test_the_result_takes_over_the_memory(update):
    step, x = jit(lambda x: (np.sum(x), update(x), -x), donate_argnums=0), jit(np.sin)(np.arange(N))
    for _ in range(2):
        old, where, want = x, address(x), numpy.array(update(x))
        before = numpy.array(x)
        total, x, negated = step(x)
        close((total, x, negated), (before.sum(), want, -before), rtol=1e-9)
        assert address(x) == where
        with refused(RuntimeError, "donated"):
            old + 1


@pytest.mark.parametrize("share", [numpy.asarray, lambda x: x[1:], numpy.from_dlpack])
@pytest.mark.parametrize("make", [np.sin, jit(np.sin)])
def test_memory_that_something_else_can_see_is_copied(make, share):
    x = make(np.arange(N))
    other = share(x)
    before = numpy.array(other)
    jit(lambda x: x + 1, donate_argnums=0)(x)
    numpy.testing.assert_array_equal(other, before)


def test_numpy_arguments_and_repeated_ones_are_safe():
    source, x = numpy.arange(N * 1.0), np.arange(N * 1.0) + 0
    step = jit(lambda x, y: x + y[::-1], donate_argnames="x")
    close(step(source, source), numpy.full(N, N - 1))
    close(step(x, x), numpy.full(N, N - 1))
    numpy.testing.assert_array_equal(source, numpy.arange(N))


def test_pytrees_swap_and_only_donated_arguments_go():
    state, other = {"a": np.ones(N) * 1, "b": np.ones(N) * 2, "k": np.ones(2)}, np.ones(N)
    new = jit(lambda s, y: {"a": s["b"], "b": s["a"] * y, "k": s["k"]}, donate_argnums=0)(
        state, other
    )
    close((new["a"][0], new["b"][0]), (2, 1))
    assert [x.is_deleted() for x in (*state.values(), other)] == [True, True, True, False]


def test_nothing_is_donated_inside_a_transform():
    x = np.ones(N)
    step = jit(lambda x: x * x, donate_argnums=0)
    close(grad(lambda k: np.sum(step(x) * step(k * x)))(3.0), 6 * N)
    assert not x.is_deleted()


@pytest.mark.parametrize(
    "copied", [np.copy, np.array, copy.copy, copy.deepcopy, lambda x: x.astype(float, copy=True)]
)
def test_donating_an_array_or_its_copy_leaves_the_other(copied):
    step, x = jit(lambda x: x + 1, donate_argnums=0), np.ones(N) * 1
    close(step(copied(x)), numpy.full(N, 2))
    kept = copied(x)
    close((step(x), kept), (numpy.full(N, 2), numpy.ones(N)))
