"""Primitives with rules of their own."""

import gc
import math
import weakref

import numpy as onp
import pytest
from numpy.testing import assert_allclose

import funcarr
import funcarr.autograd.numpy as np
from funcarr.autograd import deriv, extend, grad, hessian, jacobian, make_vjp, value_and_grad
from funcarr.autograd.extend import defjvp, defvjp, notrace_primitive, primitive
from funcarr.autograd.test_util import check_equivalent, check_grads, combo_check
from funcarr.transforms import runner

X = onp.array([0.5, -1.0, 2.0])


@primitive
def scaled_sine(x, scale, *, shift=0):
    assert type(x) in (onp.ndarray, onp.float64, float)
    return scale * onp.sin(x + shift)


defvjp(
    scaled_sine,
    lambda ans, x, scale, shift=0: lambda g: g * scale * np.cos(x + shift),
    lambda ans, x, scale, shift=0: lambda g: np.sum(g * ans) / scale,
)
defjvp(scaled_sine, lambda g, ans, x, scale, shift=0: g * scale * np.cos(x + shift), "same")


def test_both_modes_to_the_third_order():
    onp.random.seed(0)
    check_grads(scaled_sine, (0, 1), order=3)(X, 2.0, shift=0.3)


def test_jacobians_and_hessians():
    assert_allclose(jacobian(scaled_sine)(X, 2.0), onp.diag(2 * onp.cos(X)))
    assert_allclose(hessian(lambda x: np.sum(scaled_sine(x, 2)))(X), onp.diag(-2 * onp.sin(X)))


def test_a_function_runs_once_and_its_rule_sees_numpys_values_at_the_call():
    state = {"calls": 0}

    @primitive
    def square(x):
        state.update(calls=state["calls"] + 1, slope=2 * x)
        x *= x  # its own copy
        return x

    def vjpmaker(ans, x):
        slope = state["slope"]

        def vjp(g):
            assert type(g) is type(ans) is onp.ndarray
            return g * slope if g.any() else g

        return vjp

    defvjp(square, vjpmaker)
    f = lambda x: np.sum(square(square(x)) + x)
    assert_allclose(value_and_grad(f)(X)[1], 4 * X**3 + 1)
    assert state["calls"] == 2
    vjp, _ = make_vjp(f)(X)
    gc.collect()
    assert_allclose(vjp(1.0), 4 * X**3 + 1)


def test_a_program_recurs_with_other_numbers_and_is_compiled(monkeypatch):
    monkeypatch.setattr(runner, "_COMPILE_WORK", -(10**9))
    f = grad(lambda x, k: np.sum(scaled_sine(x, k, shift=k / 2) * x))
    f(X, 1)
    monkeypatch.setattr(runner, "ready_to_transform", None)  # which a new program would need
    assert_allclose(f(X, 3), 3 * onp.sin(X + 1.5) + 3 * X * onp.cos(X + 1.5))


def test_what_a_rule_saves_is_freed():
    saved = []

    def vjpmaker(ans, x):
        saved.append(weakref.ref(slope := onp.cos(x)))
        return lambda g: g * slope

    sine = primitive(onp.sin)
    defvjp(sine, vjpmaker)
    grad(lambda x: np.sum(sine(x)))(X)
    assert [ref() for ref in saved] == [None]


def test_containers_in_and_out():
    pair = primitive(lambda p, label: {"product": p[0] * p[1], "count": 2, "label": label})
    extend.defvjp_argnums(
        pair, lambda _, ans, args, kwargs: lambda g: [[g["product"] * x for x in args[0][::-1]]]
    )

    def f(a):
        found = pair((a, 3.0), "name")
        assert found["count"] == 2 and found["label"] == "name"
        return found["product"] ** 2

    assert (grad(f)(2.0), grad(grad(f))(2.0)) == (36, 18)


def test_none_is_slope_zero_and_argnums_chooses():
    product = primitive(lambda a, b, c: a * b * c)
    defvjp(product, None, lambda ans, a, b, c: lambda g: g * a * b, argnums=(0, 2))
    extend.def_linear(product)
    assert grad(product, (0, 2))(2.0, 3.0, 5.0) == (0, 6)
    assert deriv(product, (0, 1))(2.0, 3.0, 5.0) == 25
    assert grad(lambda c: product(2.0, np.floor(c), c))(3.5) == 6  # traced, but at rest
    with pytest.raises(NotImplementedError, match="no VJP for argument 1"):
        grad(product, 1)(2.0, 3.0, 5.0)


def test_bad_rules_are_refused():
    sine = primitive(math.sin)
    with pytest.raises(NotImplementedError, match=r"`sin` has no JVP.*defjvp"):
        deriv(sine)(1.0)
    defvjp(sine, lambda ans, x: lambda g: onp.ones(2))
    with pytest.raises(ValueError, match=r"VJP of `sin` has shape \(2,\)"):
        grad(sine)(1.0)
    with pytest.raises(TypeError, match="wrapped in `primitive`"):
        defvjp(math.sin, None)
    with pytest.raises(TypeError, match="must be a function"):
        defvjp(sine, "same")
    with pytest.raises(TypeError, match="returned a set"):
        grad(primitive(lambda x: {x}))(1.0)
    with pytest.raises(NotImplementedError, match="by position"):
        grad(lambda s: scaled_sine(1.0, 1.0, shift=s))(1.0)


def test_what_a_primitive_closes_over_keeps_its_derivative():
    def f(a):
        times = primitive(lambda x: a * x)
        defvjp(times, lambda ans, x: lambda g: 10 * g)
        return times(a)

    assert grad(f)(3.0) == 13


def test_a_function_that_funcarr_lacks_can_be_given_a_rule(monkeypatch):
    from funcarr.autograd.scipy.special import cosm1

    with pytest.raises(NotImplementedError, match=r"`cosm1` has no derivative.*defvjp"):
        grad(cosm1)(1.0)
    assert_allclose(grad(lambda x: x * cosm1(x > 0))(1.0), math.cos(1) - 1, rtol=1e-6)
    monkeypatch.setitem(vars(cosm1), "traced", cosm1.traced)
    defvjp(cosm1, lambda ans, x: lambda g: -g * np.sin(x))
    assert_allclose(grad(grad(cosm1))(1.0), -math.cos(1))


def test_notrace_primitive_gives_a_constant():
    assert grad(lambda x: x * notrace_primitive(math.sqrt)(x))(4.0) == 2


def test_under_jit_and_vmap_the_function_is_traced_and_the_rule_still_holds():
    rounded = primitive(np.round)
    defvjp(rounded, lambda ans, x: lambda g: g)
    f = funcarr.grad(lambda x: rounded(x) ** 2)
    assert_allclose(funcarr.jit(funcarr.vmap(f))(X + 0.2), [2, -2, 4])
    assert f(2.2) == 4


def test_checks_find_a_wrong_rule_at_each_order():
    onp.random.seed(0)
    double, same = primitive(lambda x: 2 * x), primitive(lambda x: x)
    defvjp(double, lambda ans, x: lambda g: 2 * same(g))
    defvjp(same, lambda ans, x: lambda g: 1.001 * g)
    combo_check(double, modes=["rev"], order=1)([1.0, X])
    for wrong in check_grads(double, modes=["rev"]), check_grads(same, modes=["rev"], order=1):
        with pytest.raises(AssertionError, match="rev derivative differs"):
            wrong(X)
    for other in X + 1e-4, X.astype("float32"), list(X):
        with pytest.raises(AssertionError):
            check_equivalent(X, other)


def test_a_check_does_not_cross_a_nearby_kink():
    check_grads(np.abs, order=1)(2e-6)
