"""Collectives across the axes that `vmap` names."""

import numpy as onp
import pytest
from numpy.testing import assert_allclose

import funcarr
import funcarr.numpy as np
from funcarr import grad, jit, lax, vmap
from funcarr.scipy.integrate import odeint, solve_ivp
from funcarr.test_util import check_grads

X = onp.random.default_rng(0).normal(size=(4, 4, 3))


def named(f, *args, name="i", **options):
    return vmap(f, *args, axis_name=name, **options)


def everywhere(y):
    return onp.broadcast_to(y, (4, *y.shape))


# For each collective, what it does to a whole batch.
CASES = {
    "psum": (lambda x: lax.psum(x, "i"), lambda x: everywhere(x.sum(0))),
    "pmean": (lambda x: lax.pmean(x, "i"), lambda x: everywhere(x.mean(0))),
    "pmax": (lambda x: lax.pmax(x, "i"), lambda x: everywhere(x.max(0))),
    "pmin": (lambda x: lax.pmin(x, "i"), lambda x: everywhere(x.min(0))),
    "all_gather": (
        lambda x: lax.all_gather(x, "i", axis=1),
        lambda x: everywhere(x.swapaxes(0, 1)),
    ),
    "all_gather tiled": (
        lambda x: lax.all_gather(x, "i", axis=-1, tiled=True),
        lambda x: everywhere(onp.concatenate(x, -1)),
    ),
    "psum_scatter": (lambda x: lax.psum_scatter(x, "i"), lambda x: x.sum(0)),
    "psum_scatter tiled": (
        lambda x: lax.psum_scatter(x, "i", tiled=True),
        lambda x: x.sum(0)[:, None],
    ),
    "all_to_all": (lambda x: lax.all_to_all(x, "i", 0, 1), lambda x: x.transpose(1, 2, 0)),
    "all_to_all tiled": (
        lambda x: lax.all_to_all(x, "i", 0, 1, tiled=True),
        lambda x: x.swapaxes(0, 1).reshape(4, 1, 12),
    ),
    "ppermute": (
        lambda x: lax.ppermute(x, "i", [(0, 1), (1, 2), (3, 0)]),
        lambda x: onp.stack([x[3], x[0], x[1], 0 * x[0]]),
    ),
    "pshuffle": (lambda x: lax.pshuffle(x, "i", [2, 0, 3, 1]), lambda x: x[[2, 0, 3, 1]]),
}
each_collective = pytest.mark.parametrize(("f", "whole"), CASES.values(), ids=CASES)


@each_collective
def test_values(f, whole, run):
    assert_allclose(run(named(f))(X), whole(X))


@each_collective
def test_an_inner_vmap_passes_through(f, whole):
    stack = onp.stack([X, X**2], -1)
    found = named(vmap(f, -1, -1))(stack)
    assert_allclose(found, onp.stack([whole(X), whole(X**2)], -1))


@each_collective
def test_a_derivative_inside_is_that_of_all_examples_together(f, whole):
    loss = lambda x: np.sum(np.sin(f(x * x)) * (1 + lax.axis_index("i")))
    total = lambda x: named(loss)(x).sum()
    check_grads(total, (X,), 1)
    assert_allclose(named(grad(loss))(X), grad(total)(X), atol=1e-12)
    pushed = named(lambda x, t: funcarr.jvp(f, (x,), (t,))[1])(X, X**2)
    assert_allclose(pushed, funcarr.jvp(named(f), (X,), (X**2,))[1])


def test_pytrees_numbers_and_dtypes():
    def f(x):
        assert lax.psum(1, "i") == lax.axis_size("i") == 3
        assert type(lax.psum(1, "i")) is int
        return lax.psum({"count": x > 0, "same": np.ones(2)}, "i"), lax.pmean(x, "i")

    sums, mean = named(f, out_axes=None)(np.array([6e4, 6e4, 0], "float16"))
    assert (sums["count"], mean, mean.dtype) == (2, 4e4, "float16")
    assert_allclose(sums["same"], [3, 3])
    assert named(lambda x: x + lax.axis_index("i"))(np.ones(2, "float32")).dtype == "float32"
    assert_allclose(named(lambda: lax.axis_index("i"), axis_size=3)(), [0, 1, 2])
    assert named(lambda x: lax.psum(x, "i"))(np.ones(0)).shape == (0,)


def test_nested_names(run):
    def f(x):
        both = "i", "j"
        sums = [lax.psum(x, name) for name in ("i", "j", both)]
        return *sums, lax.axis_index(both), lax.all_gather(x, both), lax.axis_size(both)

    x = X[0]
    down, across, total, index, gathered, size = run(named(named(f, name="j")))(x)
    assert_allclose(down, x.sum(0) + 0 * x)
    assert_allclose(across, x.sum(1, keepdims=True) + 0 * x)
    assert_allclose(total, x.sum())
    assert_allclose(index, onp.arange(12).reshape(4, 3))
    assert_allclose(gathered[2, 1], x.ravel())
    assert_allclose(size, 12)
    assert_allclose(named(named(lambda x: lax.psum(x, "i")))(x), across)  # the innermost wins


def test_a_collective_runs_once_for_all_examples():
    f = named(lambda x: x * lax.psum(x, "i") * lax.pmax(x, "i"))
    assert max(type.size for type in funcarr.make_jaxpr(f)(np.ones(100)).types) == 100


def centred(x):
    return np.sin(x - lax.pmean(x, "i"))


def in_a_rule(x):
    f = funcarr.custom_jvp(centred)
    f.defjvp(lambda xs, ts: funcarr.jvp(centred, xs, ts))
    return f(x)


PLACES = {
    "jit": jit(centred),
    "checkpoint": funcarr.checkpoint(centred),
    "rule": in_a_rule,
    "scan": lambda x: lax.scan(lambda c, _: (centred(c), None), x, length=1)[0],
    "while": lambda x: lax.while_loop(lambda c: c[0] < 1, lambda c: (1, centred(c[1])), (0, x))[1],
    "cond": lambda x: lax.cond(lax.psum(x, "i").sum() < 99, centred, np.cos, x),
    "cond that varies": lambda x: lax.cond(x[0] < 99, centred, np.cos, x),
    "root": lambda x: lax.custom_root(
        lambda y: y - centred(x), x, lambda f, y: y - f(y), lambda g, y: y
    ),
}


@pytest.mark.parametrize("f", PLACES.values(), ids=PLACES)
def test_inside_other_transforms(f):
    x, whole = X[0], lambda x: np.sin(x - x.mean(0))
    assert_allclose(named(f)(x), whole(x))
    assert_allclose(named(vmap(f))(X), whole(X))
    slope = grad(lambda x: np.sum(whole(x) ** 2))(x)
    assert_allclose(grad(lambda x: np.sum(named(f)(x) ** 2))(x), slope)
    assert_allclose(named(grad(lambda x: np.sum(f(x) ** 2)))(x), slope)


def test_a_rule_that_is_traced_late_has_the_axes_of_its_call():
    x = X[0, 0]
    pullback_of = lambda f: lambda x: funcarr.vjp(f, x)[1](x)[0].sum()
    found = grad(pullback_of(named(in_a_rule)))(x)
    assert_allclose(found, grad(pullback_of(named(centred)))(x))


@pytest.mark.parametrize("inner", [lambda f: f, lambda f: grad(lambda x: x * f(1.0))])
def test_a_cached_trace_never_holds_another_size(inner):
    f = jit(inner(lambda x: x * lax.axis_size("i")))
    for size in (2, 3):
        assert_allclose(named(f)(np.ones(size)), size)
    with pytest.raises(NameError, match="unbound axis name 'i'"):
        f(np.ones(()))


@pytest.mark.parametrize("collective", [lax.psum, lambda x, name: lax.all_gather(x, name).sum()])
def test_what_no_example_selects_adds_nothing(collective):
    f = lambda x: np.where(x > 0, collective(np.sqrt(x), "i"), 0.0)
    assert_allclose(named(grad(f))(-np.ones(2)), 0)


def test_an_adaptive_solver_refuses_collectives():
    pull = lambda y: lax.pmean(y, "i") - y
    for solve in (
        lambda y: odeint(lambda y, t: jit(pull)(y), y, np.arange(2.0)),
        lambda y: solve_ivp(lambda t, y: pull(y), (0, 1), y).y,
    ):
        with pytest.raises(ValueError, match="its own steps"):
            named(solve)(X[0])


def test_bad_input():
    for kind, words, f in [
        (NameError, r"names here are \['i'\]", lambda x: lax.psum(x, "j")),
        (ValueError, "twice", lambda x: lax.psum(x, ("i", "i"))),
        (NotImplementedError, "groups", lambda x: lax.psum(x, "i", axis_index_groups=[[0, 1]])),
        (ValueError, "distinct", lambda x: lax.ppermute(x, "i", [(0, 1), (2, 1)])),
        (ValueError, "below 4", lambda x: lax.ppermute(x, "i", [(0, 4)])),
        (ValueError, "permutation", lambda x: lax.pshuffle(x, "i", [0, 1])),
        (ValueError, "must be 4, not 3", lambda x: lax.all_to_all(x, "i", 1, 0)),
        (ValueError, "multiple of 4", lambda x: lax.psum_scatter(x.T, "i", tiled=True)),
    ]:
        with pytest.raises(kind, match=words):
            named(f)(X)
    with pytest.raises(NameError):  # the errors have left no name bound
        lax.axis_index("i")
