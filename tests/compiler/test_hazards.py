"""Corners that random programs seldom reach: errors that must not move, and wild indices."""

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import jit, lax
from tests.fuzz import guards

X = numpy.arange(5000.0)


def assert_like_numpy(f, *arguments, **options):
    wanted = jit(f, backend="numpy")(*arguments)
    with pytest.MonkeyPatch.context() as patch:
        guards.install(patch, "after")
        found = jit(f, **options)(*funcarr.device_put(arguments))
    for got, want in zip(*map(funcarr.tree.leaves, (found, wanted)), strict=True):
        numpy.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("fails", "error"),
    [
        (lambda x: x[x.argmax() + 1], IndexError),
        (lambda x: lax.fori_loop(0, 3, lambda _, c: c + x[x.argmax() + 1], 0.0), IndexError),
        (lambda x: np.linalg.inv(0 * x[:900].reshape(30, 30)).sum(), numpy.linalg.LinAlgError),
        (lambda x: funcarr.pure_callback(lambda _: 1 // 0, x, x).sum(), ZeroDivisionError),
    ],
)
def test_an_invariant_that_raises_stays_in_its_loop(fails, error):
    f = jit(lambda x, n: lax.fori_loop(0, n, lambda _, total: total + fails(x), 0.0))
    assert f(X, 0) == 0
    with pytest.raises(error):
        f(X, 1)


@pytest.mark.parametrize("start", [2**63 - 3, -(2**63), 4995, -3, -5004])
def test_a_run_of_positions_that_leaves_the_array(start):
    def f(x, start):
        at = x.at[start + np.arange(9)]
        return at.get(mode="clip"), at.get(mode="fill"), at.set(1.0, mode="drop")

    assert_like_numpy(f, X, start)


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: (b, a),
        lambda a, b: (a[::-1] + b, np.roll(b, 1), a, a.reshape(50, 100).T),
        lambda a, b: (b.at[0].set(a[1]), a.at[1].set(b[0])),
        lambda a, b: (changed := a.at[b.argmax()].set(3.0), changed, changed[::-1]),
        lambda a, b: lax.fori_loop(0, 3, lambda i, s: (s[1].at[i].set(s[0][i + 1]), s[0]), (a, b)),
    ],
)
def test_donated_arguments_are_read_before_they_are_overwritten(f):
    assert_like_numpy(f, X, -X, donate_argnums=(0, 1))
