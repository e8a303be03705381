"""Roots and linear solves, with derivatives that do not go through the solver."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import funcarr
import funcarr.numpy as fnp
from funcarr import grad, jacfwd, jacrev, lax, vmap
from funcarr.scipy.sparse.linalg import bicgstab, cg
from funcarr.test_util import check_grads

RNG = np.random.default_rng(0)
GENERAL, B = RNG.normal(size=(4, 4)) + 4 * np.eye(4), RNG.normal(size=4)
COMPLEX = GENERAL + 1j * RNG.normal(size=(4, 4))


def bisect(f, high):
    def halve(_, ends):
        middle = sum(ends) / 2
        return lax.cond(f(middle) > 0, lambda: (ends[0], middle), lambda: (middle, ends[1]))

    return lax.fori_loop(0, 60, halve, (0 * high, high))[0]


def divide(g, y):
    return y / g(1.0)


def cube_root(a):
    return lax.custom_root(lambda x: x**3 - a, a + 1, bisect, divide)


@pytest.mark.parametrize("outer", [jacfwd, jacrev])
@pytest.mark.parametrize("inner", [jacfwd, jacrev])
def test_root_to_second_order(run, outer, inner):
    a = np.array([0.5, 8.0])
    assert_allclose(run(vmap(outer(inner(cube_root))))(a), -2 / 9 * a ** (-5 / 3))


def test_root_of_a_pytree_with_aux_and_an_opaque_solver(run):
    def solved(a, b):
        def solve(f, guess):
            x = funcarr.pure_callback(np.linalg.solve, b, a, b)
            return {"x": x}, {"size": fnp.sum(x), "steps": 1}

        def tangent_solve(g, y):
            return {"x": fnp.linalg.solve(jacfwd(g)(y)["x"]["x"], y["x"])}

        f = lambda v: {"x": a @ v["x"] - b}
        return lax.custom_root(f, {"x": b}, solve, tangent_solve, has_aux=True)

    check_grads(run(lambda a, b: solved(a, b)[0]), (GENERAL, B), order=2)
    assert not grad(lambda b: solved(GENERAL, b)[1]["size"])(B).any()


def test_a_python_loop_may_find_the_root():
    def newton(f, x):
        while abs(f(x)) > 1e-12:
            x = x - f(x) / (2 * x)
        return x

    assert_allclose(
        grad(lambda a: lax.custom_root(lambda x: x * x - a, 1, newton, divide))(4.0), 0.25
    )


def test_a_tangent_solve_may_iterate(run):
    def root(b):
        solve = lambda f, _: fnp.linalg.solve(GENERAL, b)
        inverse = lambda g, y: bicgstab(g, y, tol=1e-12)[0]
        return lax.custom_root(lambda x: GENERAL @ x - b, b, solve, inverse)

    assert_allclose(run(jacrev(root))(B), np.linalg.inv(GENERAL))


def opaque_solve(a, b, **options):
    def solver(matrix):
        return lambda _, y: (funcarr.pure_callback(np.linalg.solve, y, matrix, y), 7)

    options = {"transpose_solve": solver(a.T)} | options
    return lax.custom_linear_solve(lambda x: a @ x, b, solver(a), has_aux=True, **options)


def test_linear_solve(run):
    x, aux = run(opaque_solve)(GENERAL, B)
    assert_allclose(x, np.linalg.solve(GENERAL, B))
    assert aux == 7
    check_grads(run(vmap(opaque_solve, (0, None))), (np.stack([GENERAL, GENERAL.T]), B), order=2)
    (back,) = funcarr.linear_transpose(lambda b: opaque_solve(GENERAL, b)[0], B)(B)
    assert_allclose(back, np.linalg.solve(GENERAL.T, B))


@pytest.mark.parametrize("matrix", [GENERAL, COMPLEX], ids=["real", "complex"])
@pytest.mark.parametrize("solver", [cg, bicgstab])
def test_krylov(solver, matrix):
    system = (lambda a: a @ a.conj().T) if solver is cg else (lambda a: a)
    solve = lambda a, b: solver(system(a), b, B, tol=1e-13, M=np.diag([1.0, 2, 3, 4]))[0]
    assert_allclose(solve(matrix, B), np.linalg.solve(system(matrix), B))
    check_grads(solve, (matrix, B), order=2 if solver is cg and matrix is GENERAL else 1)


@pytest.mark.parametrize("solver", [cg, bicgstab])
def test_krylov_at_any_scale(solver):
    matrix = scipy.sparse.diags_array([-1.0, 3, -1], offsets=[-1, 0, 1], shape=(4, 4))
    scales = np.array([0, 1e-200, 1, 1e200, np.nan])[:, None]
    found = vmap(lambda b: solver(matrix, b, b + (b == 0), tol=0)[0])(scales * B)
    assert_allclose(found, scales * np.linalg.solve(matrix.toarray(), B))
    slope = grad(lambda b: 1e-20 * solver(matrix, b, tol=1e-12, atol=1e-9)[0] @ B)(B)
    assert_allclose(slope, 1e-20 * found[2])


@pytest.mark.parametrize("solver", [cg, bicgstab])
def test_krylov_on_pytrees(solver):
    double = lambda v: funcarr.tree.map(lambda x: 2 * x, v)
    x, info = solver(double, {"a": np.float32([2, 4]), "b": np.float32(6)})
    assert (x["a"].tolist(), x["b"], x["b"].dtype, info) == ([1, 2], 3, np.float32, None)
    assert not solver(np.eye(4), B, maxiter=0)[0].any()


def test_a_solve_that_is_not_selected_adds_nothing(run):
    def chosen(a):
        x = lax.custom_linear_solve(lambda x: a * x, 1.0, lambda _, b: b / a, symmetric=True)
        return fnp.where(a > 0, x, 0)

    assert_allclose(run(grad(lambda a: vmap(chosen)(a).sum()))(np.array([0.0, 2.0])), [0, -0.25])


def test_errors():
    with pytest.raises(TypeError, match="transpose_solve"):
        grad(lambda b: opaque_solve(GENERAL, b, transpose_solve=None)[0].sum())(B)
    with pytest.raises(ValueError, match="result of `matvec`"):
        lax.custom_linear_solve(lambda x: x[1:], B, lambda _, b: b)
    with pytest.raises(TypeError, match="result of `solve`"):
        lax.custom_root(fnp.sin, 1.0, lambda f, x: (x, x), divide)
    with pytest.raises(ValueError, match="square matrix"):
        cg(np.ones((3, 4)), B)
    with pytest.raises(ValueError, match="x0"):
        cg(GENERAL, B, B[1:])
