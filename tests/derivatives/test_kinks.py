"""Second derivatives of functions that are written with `abs` or a length, at their kinks."""

import itertools

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import grad, hessian, jacfwd, jacrev, jit, lax, value_and_grad
from funcarr import primitives as p
from tests.checks import close

MODES = pytest.mark.parametrize("outer, inner", list(itertools.product([jacfwd, jacrev], repeat=2)))
length = lambda x: p.length(x, (0,))


def ruled_like(f):
    ruled = funcarr.custom_jvp(lambda x: f(x))
    ruled.defjvp(lambda xs, ts: funcarr.jvp(f, xs, ts))
    return ruled


def root_at(f):
    newton, divide = (lambda g, y: y - g(y)), (lambda g, y: y / g(1.0))
    return lambda x: lax.custom_root(lambda y: y - f(x), 0.0, newton, divide)


def over_one_plus_size(x):
    return lax.custom_linear_solve(
        lambda y: (1 + abs(x)) * y, 1.0, lambda g, b: b / g(1.0), symmetric=True
    )


SQUARES = {
    "power": (lambda x: np.sum(abs(x) ** 2), 2),
    "float power": (lambda x: np.sum(abs(x) ** np.array(2.0)), 2),
    "square": (lambda x: np.sum(np.square(abs(x))), 2),
    "product": (lambda x: np.sum((y := abs(x)) * y), 2),
    "written twice": (lambda x: np.sum(abs(x + 0) * abs(x + 0)) + abs(x) @ abs(x), 4),
    "moved": (lambda x: np.sum(np.stack([abs(x)[np.array([1, 0])], x]) ** 2), 4),
    "nested": (lambda x: length(abs(x)) ** 2, 2),
    "scaled": (lambda x: np.sum((-3 * abs(x)[:, None] / 2) ** 2), 4.5),
    "cube": (lambda x: np.sum(abs(x) ** 3 + abs(x) ** 2.5 + abs(x) ** 4), 0),
    "complex": (lambda x: np.sum(abs(x * (1 + 2j)) ** 2), 10),
    "hypot": (lambda x: np.hypot(*x) ** 2, 2),
    "copysign": (lambda x: np.sum(np.copysign(x, -1) ** 2), 2),
    "bump": (lambda x: np.exp(-((length(x) / 2) ** 2)), -0.5),
    "jitted": (lambda x: jit(length)(x) ** 2, 2),
    "in a loop": (lambda x: lax.fori_loop(0, 2, lambda _, s: s + length(x) ** 2, 0.0), 4),
}


@MODES
@pytest.mark.parametrize("name", SQUARES)
def test_squares_have_their_true_hessians(name, outer, inner):
    f, curvature = SQUARES[name]
    close(outer(inner(f))(np.zeros(2)), curvature * numpy.eye(2))


def test_a_square_is_true_after_python_has_looked_at_the_length():
    close(hessian(lambda x: r**2 if (r := length(x)) < 1 else r)(np.zeros(2)), 2 * numpy.eye(2))


@MODES
@pytest.mark.parametrize(
    "f, true",
    [
        (lambda x: np.cosh(abs(x)), 1),
        (lambda x: abs(x) * abs(-x), 2),
        (lambda x: np.cos(length(x[None])), -1),
        (lambda x: value_and_grad(abs)(x)[0] ** 2, 2),
        (lambda x: grad(lambda y: abs(x) * y)(1.0) ** 2, 2),
        (lambda x: np.cos(np.copysign(x, -1)), -1),
        (lambda x: ruled_like(abs)(x) ** 2, 2),
        (lambda x: ruled_like(jit(abs))(x) ** 2, 2),
        (lambda x: root_at(abs)(x) ** 2, 2),
        (lambda x: (over_one_plus_size(x) - 1) ** 2 * over_one_plus_size(x) ** -2, 2),
        (lambda x: funcarr.checkpoint(np.square)(abs(x)), 2),
        (lambda x: lax.scan(lambda c, _: (abs(x), c**2), x, length=2)[1][1], 2),
    ],
)
def test_other_smooth_functions_have_it_or_nan(run, f, true, outer, inner):
    found = run(outer(inner(f)))(np.array(0.0))
    assert np.isnan(found) or found == true


@MODES
def test_an_l1_penalty_has_no_slope_and_no_curvature(run, outer, inner):
    cost = lambda v: v[0] * np.sum(abs(v[1:])) + np.sum(v**2)
    close(run(outer(inner(cost)))(np.array([0.5, 0.0])), 2 * numpy.eye(2))


@pytest.mark.parametrize("through", [ruled_like, root_at])
def test_rules_and_roots_keep_what_is_true(through):
    assert hessian(through(lambda x: abs(x) ** 2))(0.0) == 2 and hessian(through(abs))(0.0) == 0
    assert hessian(lambda x: through(abs)(x) ** 2)(-1.0) == 2
    assert grad(lambda x: value_and_grad(through(abs))(x)[0])(0.0) == 0


@pytest.mark.parametrize("shape", [(), (1,)])
def test_the_deviation_of_one_element_is_constant(shape):
    x, std = np.ones(shape), np.std
    assert std(x) == grad(std)(x) == hessian(std)(x) == 0 and np.isnan(std(x, ddof=1))


def test_a_kink_spoils_only_its_own_entry():
    found = hessian(lambda x: np.sum(np.cosh(abs(x))))(np.array([0.0, 1.0]))
    close(found, [[numpy.nan, 0], [0, numpy.cosh(1)]])


@pytest.mark.parametrize(
    "value_of",
    [
        lambda f: lambda x: value_and_grad(f)(x)[0],
        lambda f: lambda x: funcarr.jvp(f, (x,), (1.0,))[0],
        lambda f: lambda x: funcarr.vjp(f, x)[0],
        lambda f: lambda x: grad(lambda y: (y, f(y)), has_aux=True)(x)[1],
        lambda f: lambda x: funcarr.vmap(value_and_grad(f))(np.stack([x]))[0][0],
    ],
)
def test_nesting_never_changes_a_gradient(run, value_of):
    f = lambda x: lax.fori_loop(0, 1, lambda _, v: np.exp(abs(v)) + 3 * v, x)
    close((run(grad(value_of(f)))(0.0), run(jacfwd(value_of(f)))(0.0)), (3, 3))


@MODES
def test_the_mixed_slope_of_a_power_at_zero_is_not_finite(outer, inner):
    assert not np.isfinite(outer(inner(lambda x, y: x**y, 0), 1)(0.0, 1.0))
    assert not np.isfinite(outer(inner(lambda x, y: x**y, 1), 0)(0.0, 1.0))


@pytest.mark.parametrize(
    "pick",
    [
        np.max,
        np.min,
        lambda x: np.maximum(x, 0).sum(),
        lambda x: np.minimum(0, x).sum(),
        lambda x: np.clip(x, 0, 1).sum(),
        lambda x: funcarr.nn.relu(x).sum(),
        lambda x: lax.cummax(x)[-1],
        lambda x: np.zeros(1).at[np.zeros(3, int)].max(x)[0],
    ],
)
def test_picking_a_nan_gives_it_a_nan_slope(run, pick):
    assert np.isnan(run(grad(pick))(np.array([1.0, numpy.nan, 2.0]))[1])


def test_a_factor_whose_square_overflows_leaves_the_slope_at_zero(run):
    close(run(grad(lambda x: (length(x) / 1e-25) ** 2))(np.zeros(2, "f4")), [0, 0])
