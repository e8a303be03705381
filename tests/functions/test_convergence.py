"""An iterative solve meets its tolerance, or says that it did not."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import funcarr
import funcarr.numpy as fnp
from funcarr import grad, jacfwd, jacrev, jit, lax, vmap
from funcarr.scipy.optimize import least_squares, minimize
from funcarr.scipy.sparse.linalg import bicgstab, cg, gmres

N = 30
POISSON, ONES = 2 * np.eye(N) - np.eye(N, k=1) - np.eye(N, k=-1), np.ones(N)
RAMP = np.arange(N) ** 2 / 7
both_solvers = pytest.mark.parametrize("solver", [cg, bicgstab])


@both_solvers
def test_what_cannot_be_solved_raises(solver):
    solve = jit(lambda a, b: solver(a, b)[0])
    singular = POISSON - np.diag(POISSON.sum(1))
    for matrix in (singular, 0 * POISSON, np.nan * POISSON):
        with pytest.raises(RuntimeError, match="did not converge"):
            solve(matrix, RAMP)
    with pytest.raises(RuntimeError, match="did not converge"):
        vmap(solve, (0, None))(np.stack([POISSON, singular]), RAMP)
    skipped = lambda a: lax.cond(a[0, 0] > 1, solve, lambda a, b: b, a, RAMP)
    assert_allclose(vmap(skipped)(np.stack([POISSON, singular]))[1], RAMP)


@both_solvers
def test_info_is_that_of_scipy(solver):
    reference = getattr(scipy.sparse.linalg, solver.__name__)
    solve = jit(lambda a, b, most: solver(a, b, maxiter=most))
    for most in (3, 200):
        (x, info), expected = solve(POISSON, RAMP, most), reference(POISSON, RAMP, maxiter=most)
        assert info == expected[1]
        assert_allclose(x, expected[0], 1e-4)
    assert solve(POISSON, RAMP, 0)[1] > 0
    assert solve(POISSON, np.nan * RAMP, 5)[1] != 0
    assert (solve(0 * POISSON, RAMP, 5)[1] < 0) == (solver is bicgstab)


@both_solvers
@pytest.mark.parametrize("mode", [jacfwd, jacrev])
def test_a_derivative_converges_or_raises_though_the_value_needs_no_step(solver, mode):
    slope = jit(mode(lambda b, a: solver(a, b, tol=1e-10, maxiter=1)[0]))
    assert_allclose(slope(0 * ONES, POISSON), np.linalg.inv(POISSON), 1e-6)
    with pytest.raises(RuntimeError, match=r"derivative of .* did not converge"):
        slope(0 * ONES, 0 * POISSON)


@both_solvers
def test_the_true_residual_decides(solver):
    x = solver(POISSON, RAMP, 1e13 * np.sin(RAMP), tol=1e-10)[0]
    assert np.linalg.norm(POISSON @ x - RAMP) <= 1e-10 * np.linalg.norm(RAMP)
    assert_allclose(solver(POISSON, 1e-200 * RAMP, ONES, tol=1e-10)[0], 1e-200 * x, 1e-8)
    assert solver(scipy.linalg.hilbert(12), np.sin(RAMP[:12]), tol=1e-12, maxiter=10**5)[1] != 0


@both_solvers
def test_rounding_in_the_product_is_no_failure(solver):
    x = solver(np.float32(POISSON), np.float32(RAMP), tol=1e-9)[0]
    assert_allclose(x, np.linalg.solve(POISSON, RAMP), 1e-4)


@pytest.mark.parametrize("solver", [cg, bicgstab, gmres])
def test_the_tolerance_has_two_names(solver):
    x = solver(POISSON, RAMP, rtol=1e-11)[0]
    assert np.linalg.norm(POISSON @ x - RAMP) <= 1e-11 * np.linalg.norm(RAMP)
    with pytest.raises(TypeError, match="only one"):
        solver(POISSON, RAMP, tol=1e-3, rtol=1e-3)


def test_gmres_takes_the_cycles_that_scipys_does():
    a, options = POISSON + 0.5j * np.eye(N, k=2), {"restart": 3, "M": np.diag(1 + RAMP / 99)}
    solve = jit(lambda a, most: gmres(a, RAMP, maxiter=most, **options))
    for most in (1, 2):
        x, info = solve(a, most)
        want = scipy.sparse.linalg.gmres(a, RAMP, maxiter=most, **options)
        assert info == want[1] == most
        assert_allclose(x, want[0], 1e-10)


def test_gmres_raises_where_it_cannot_go_on():
    solve = jit(lambda a, b: gmres(a, b, restart=5, solve_method="incremental")[0])
    assert_allclose(solve(np.eye(N), RAMP), RAMP)
    assert_allclose(solve(POISSON, 0 * RAMP), 0)
    singular, shift = POISSON - np.diag(POISSON.sum(1)), np.roll(np.eye(N), 1, 0)
    for matrix in (singular, 0 * POISSON, np.nan * POISSON, shift):
        with pytest.raises(RuntimeError, match="`gmres` did not converge"):
            solve(matrix, np.eye(N)[0])


def test_gmres_under_transforms():
    a = np.eye(N, k=1)[:4, :4] * 3 + POISSON[:4, :4]
    solve = lambda a, b: gmres(lambda x: {"u": a @ x["u"]}, {"u": b}, tol=1e-12)[0]["u"]
    total = lambda f: jit(vmap(grad(lambda a: f(a, RAMP[:4]) @ RAMP[4:8])))(np.stack([a, a.T]))
    assert_allclose(total(solve), total(fnp.linalg.solve), 1e-9)


def test_an_operator_may_be_an_object_with_a_product():
    class Doubling:
        def __matmul__(self, x):
            return 2 * x

    assert_allclose(cg(Doubling(), RAMP)[0], RAMP / 2)


def test_the_gradient_of_cg_does_not_assume_symmetry():
    matrix = 4 * np.eye(N) + 0.3 * np.eye(N, k=1)
    for operator in (matrix, lambda x: matrix @ x):
        slope = grad(lambda b, a=operator: cg(a, b, tol=1e-9)[0] @ RAMP)(ONES)
        assert_allclose(slope, np.linalg.solve(matrix.T, RAMP), atol=1e-6)


def test_cg_differentiates_through_callbacks():
    product = lambda x: funcarr.pure_callback(lambda x: POISSON @ x, x, x)
    same = lambda x: funcarr.pure_callback(np.copy, x, x)
    slope = grad(lambda b: cg(product, b, tol=1e-9, M=same)[0] @ RAMP)(ONES)
    assert_allclose(slope, np.linalg.solve(POISSON, RAMP), 1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "Nelder-Mead"])
def test_minimize_raises_unless_it_has_a_limit(method):
    with pytest.raises(RuntimeError, match="did not converge"):
        minimize(lambda x: x * fnp.nan, 1.0, method=method)
    assert not minimize(lambda x: x * fnp.nan, 1.0, method=method, options={"maxiter": 2}).success


def test_minimize_returns_when_it_is_stopped_or_stalls_at_the_minimum():
    def stop(intermediate_result):
        raise StopIteration

    bowl = lambda x: fnp.sum(fnp.cosh(x - RAMP[:3] / 3)) + x[0] * x[1] / 9
    assert not minimize(bowl, np.ones(3), callback=stop).success
    assert abs(minimize(bowl, np.ones(3), tol=0).jac).max() < 1e-6
    assert minimize(lambda x: fnp.sum(abs(x - RAMP[:3])), np.ones(3)).status == 2


def test_least_squares_raises_unless_it_has_a_limit():
    residual, options = lambda x: x**9, {"gtol": None, "ftol": None, "xtol": 1e-15}
    with pytest.raises(RuntimeError, match="did not converge"):
        least_squares(residual, 1e4, **options)
    assert not least_squares(residual, 1e4, max_nfev=3, **options).success
