"""Inner `jit`s as equations, kept through the transforms or inlined before them."""

import functools

import numpy
import pytest

import funcarr.numpy as np
from funcarr import grad, hessian, jit, lax, make_jaxpr, vmap
from funcarr.transforms import calls
from tests.checks import close

X = numpy.linspace(0.1, 0.9, 5)


def layer(x, w):
    for _ in range(6):
        x = np.sin(x * w) + x
    return np.where(x > 0.5, np.log(x - 0.5), x), np.sum(x)


def model(layer, depth=10):
    def f(x, w):
        for _ in range(depth):
            x, _ = layer(x, w)
        return np.sum(x)

    return f


def names(program):
    return [e.primitive.name for e in program.equations]


def test_an_inner_jit_is_one_equation():
    assert names(make_jaxpr(model(jit(layer), 3))(X, X)) == ["call"] * 3 + ["reduce_sum"]


def test_a_recurring_layer_is_differentiated_once():
    program = make_jaxpr(grad(model(jit(layer), 40)))(X, X)
    assert names(program).count("call") == 80
    assert len({e.params for e in program.equations if e.primitive.name == "call"}) <= 6


@pytest.mark.parametrize(
    "transform",
    [
        grad,
        lambda f: grad(f, 1),
        hessian,
        lambda f: lambda x, w: vmap(grad(f), (0, None))(np.stack([x, 2 * x]), w),
        lambda f: grad(lambda x, w: vmap(f, (0, None))(np.stack([x, 2 * x]), w).sum()),
    ],
)
def test_kept_calls_give_what_inlining_gives(transform):
    close(jit(transform(model(jit(layer))))(X, X), transform(model(layer))(X, X))


def test_masks_and_guards_pass_through_kept_calls(monkeypatch):
    monkeypatch.setattr(calls, "_FEWEST_KEPT_CALLS", 1)
    monkeypatch.setattr(calls, "_SMALLEST_KEPT_CALLEE", 1)
    root = jit(np.sqrt)
    slopes = jit(grad(lambda x: np.where(x > 0, root(x), 0).sum()))(np.array([-1.0, 4.0]))
    close(slopes, numpy.array([0, 0.25]))
    read = jit(lambda i: np.arange(3.0)[i])
    guarded = vmap(lambda i: lax.cond(i < 3, read, lambda i: -1.0, i))
    close(jit(guarded)(np.array([2, 7])), numpy.array([2.0, -1.0]))


def test_the_square_of_a_kink_is_seen_across_calls():
    size = jit(lambda x: np.abs(sum(x * k for k in range(1, 20))))
    assert jit(hessian(lambda x: sum(size(x) ** 2 for _ in range(10))))(0.0) == 20 * 190**2


def test_a_result_that_needs_no_traced_value_can_be_looked_at():
    both = jit(lambda n, x: (n + 1, np.sin(x)))
    assert jit(lambda x: np.zeros(int(both(2, x)[0])))(1.0).shape == (3,)


@pytest.mark.parametrize(
    ("inside", "after", "stays"),
    [
        (lambda x: np.linalg.norm(x) ** 2, np.sum, True),
        (lambda x: x / (1 + np.std(x)), np.sum, True),
        (np.sin, lambda x: np.sum(np.abs(x)), True),
        (lambda x: np.abs(x) ** 2, np.sum, False),
        (lambda x: np.linalg.norm(x) ** 2, lambda x: np.sum(np.abs(x)), False),
    ],
)
def test_layers_stay_calls_unless_a_kink_may_cross(inside, after, stays):
    def layer(x):
        return x + inside(sum(x * k for k in range(1, 20)) / 1000)

    def network(layer):
        return lambda x: after(functools.reduce(lambda x, _: layer(x), range(8), x))

    x, staged = np.zeros(2), network(jit(layer))
    program = calls.inlined_for_transforms(make_jaxpr(staged)(x))
    assert (len(program.equations) < 20) == stays
    for point in (x, np.array([1.0, -2.0])):
        got, wanted = jit(hessian(staged))(point), hessian(network(layer))(point)
        numpy.testing.assert_allclose(got, wanted, 1e-12)
