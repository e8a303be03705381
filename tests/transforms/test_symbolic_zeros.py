"""Custom rules that are told which tangents and cotangents are zero."""

import numpy as onp
import pytest
from numpy.testing import assert_allclose

import funcarr
import funcarr.numpy as np
from funcarr import grad, jit, lax, vmap
from funcarr.custom_derivatives import (
    CustomVJPPrimal,
    SymbolicZero,
    custom_vjp_primal_tree_values,
    zero_from_primal,
)

PLACES = {
    "plain": lambda f: f,
    "jit": jit,
    "checkpoint": funcarr.checkpoint,
    "vmap": lambda f: lambda x, y: vmap(f)(np.stack([x, x]), np.stack([y, y])).mean(),
    "scan": lambda f: lambda x, y: lax.scan(lambda *_: (None, f(x, y)), None, length=2)[1].mean(),
    "cond": lambda f: lambda x, y: vmap(lambda c: lax.cond(c, f, f, x, y))(np.arange(2) > 0).mean(),
}
each_place = pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)


def is_zero(x):
    return type(x) is SymbolicZero


@each_place
def test_a_forward_rule_sees_which_arguments_move(place, run):
    seen, f = set(), funcarr.custom_jvp(lambda x, y: x * y)

    def rule(primals, tangents):
        seen.add(tuple(map(is_zero, tangents)))
        parts = [10 * t * x for t, x in zip(tangents, primals[::-1]) if not is_zero(t)]
        return f(*primals), sum(parts)

    f.defjvp(rule, symbolic_zeros=True)
    assert run(grad(place(f), 1))(2.0, 3.0) == 20
    assert seen == {(True, False)}
    assert grad(place(lambda x, y: f(x, lax.stop_gradient(y))), (0, 1))(2.0, 3.0) == (30, 0)
    assert seen == {(True, False), (False, True)}
    assert grad(grad(place(f)), 1)(2.0, 3.0) == 10


@each_place
def test_a_backward_rule_sees_which_results_are_used(place, run):
    seen = set()

    def forward(x, y):
        assert isinstance(x, CustomVJPPrimal)
        seen.add(("moves", x.perturbed, y.perturbed))
        x, y = custom_vjp_primal_tree_values((x, y))
        return f(x, y), (x, y)

    def backward(saved, cts):
        seen.add(("zero", *map(is_zero, cts)))
        return 10 * cts[0] * saved[0] * saved[1], SymbolicZero(saved[1])

    f = funcarr.custom_vjp(lambda x, y: (x * y, x + y, np.int64(x)))
    f.defvjp(forward, backward, symbolic_zeros=True)
    first = place(lambda x, y: f(x, y)[0])
    assert run(grad(first))(2.0, 3.0) == 60
    assert seen == {("moves", True, False), ("zero", False, True, True)}
    assert grad(grad(first))(2.0, 3.0) == 30
    assert run(funcarr.jacfwd(first))(2.0, 3.0) == 60


def test_under_plain_grad_a_rule_may_branch_on_values():
    f = funcarr.custom_vjp(lambda x, options: x * options["scale"])
    forward = lambda x, options: (f(x.value, {"scale": options["scale"].value}), x.value)
    f.defvjp(forward, lambda x, ct: (ct if x > 0 else -ct, None), symbolic_zeros=True)
    assert [grad(f)(x, {"scale": 5}) for x in (1.0, -1.0)] == [1, -1]


@pytest.mark.parametrize("place", [lambda f: f, jit, funcarr.checkpoint, grad])
def test_an_effect_happens_once(place):
    seen = []

    @funcarr.custom_jvp
    def f(x):
        funcarr.debug.callback(seen.append, x)
        return x

    f.defjvp(lambda xs, ts: (f(*xs), xs[0] * ts[0]), symbolic_zeros=True)
    assert grad(place(f))(1.0) == 1
    assert seen == [1]


def test_a_rule_may_return_a_symbolic_zero(run):
    f = funcarr.custom_jvp(lambda x: (x, x))
    rule = lambda xs, ts: (f(*xs), (2 * ts[0], zero_from_primal(xs[0], symbolic_zeros=True)))
    f.defjvp(rule, symbolic_zeros=True)
    assert_allclose(run(grad(lambda x: sum(f(x)).sum()))(np.ones(2)), 2)
    zero = SymbolicZero(onp.ones((2, 3), "float32"))
    assert np.zeros_like(zero).type == zero.aval.type == zero_from_primal(zero).type
    with pytest.raises(TypeError):
        np.sin(zero)


def test_what_a_rule_closes_over(run):
    def scaled(x, a):
        f = funcarr.custom_vjp(lambda x: (a * x, x))
        f.defvjp(lambda x: (f(x.value), None), lambda _, cts: (7 * a * cts[0],), True)
        return f(x)[0]

    assert run(grad(scaled))(2.0, 3.0) == 21
    assert run(grad(scaled, 1))(2.0, 3.0) == 2
