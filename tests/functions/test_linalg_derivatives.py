"""Derivatives at zeros, singular matrices and repeated values: the true slope, or else NaN."""

import itertools
import math

import numpy as np
import pytest

import funcarr
import funcarr.numpy as xp
from funcarr.numpy import linalg as la
from funcarr.scipy import linalg as sla
from funcarr.test_util import check_grads
from tests.functions.table import uniform

RUNS = pytest.mark.parametrize("run", [lambda f: f, funcarr.jit], ids=["eager", "jit"])
MODES = pytest.mark.parametrize("slope", [funcarr.grad, funcarr.jacfwd], ids=["rev", "fwd"])


def rotation(n, seed=0):
    return np.linalg.qr(uniform(n, n, seed=seed))[0]


def with_eigenvalues(*values):
    q = rotation(len(values))
    return q * values @ q.T


def with_singular_values(m, n, *values):
    return rotation(m)[:, : len(values)] * values @ rotation(n, seed=1)[: len(values)]


def close(got, want):
    np.testing.assert_allclose(np.asarray(got), want, rtol=1e-9, atol=1e-9, equal_nan=False)


def true_or_nan(got, want):
    got = np.asarray(got)
    assert np.all(~np.isfinite(got) | np.isclose(got, want))


@MODES
def test_every_norm_has_slope_zero_at_zero(slope):
    orders = {(3,): [None, 1, 3, math.inf], (2, 3): [None, "nuc", 1, 2, -2, math.inf]}
    for shape, power, dtype in itertools.product(orders, [1, 2], [float, complex]):
        for order in orders[shape]:
            f = lambda x, o=order, k=power, t=dtype: la.norm(x.astype(t), o) ** k
            close(slope(f)(xp.zeros(shape)), np.zeros(shape))


@RUNS
def test_hessian_of_a_squared_norm_at_zero_is_not_a_false_zero(run):
    true_or_nan(run(funcarr.hessian(lambda x: la.norm(x) ** 2))(xp.zeros(2)), 2 * np.eye(2))


@RUNS
def test_masked_distances_of_points_to_themselves_leave_the_hessian_finite(run):
    def energy(x):
        distances = la.norm(x[:, None] - x, axis=-1)
        return xp.where(xp.eye(3, dtype=bool), 0, 1 / distances).sum()

    def by_pairs(x):
        return sum(2 / la.norm(x[i] - x[j]) for i, j in itertools.combinations(range(3), 2))

    close(run(funcarr.hessian(energy))(uniform(3, 2)), funcarr.hessian(by_pairs)(uniform(3, 2)))


@pytest.mark.parametrize("rank", range(5))
def test_det_has_three_derivatives_at_every_rank(rank):
    a = uniform(4, rank) @ uniform(rank, 4, seed=1)
    check_grads(la.det, (a,), order=3)
    check_grads(la.det, (a * (1 + 1j),), order=2)


@RUNS
@pytest.mark.parametrize("n", [2, 3, 6])
def test_slope_of_det_is_the_cofactors_in_a_stack_with_singular_matrices(run, n):
    stack = np.stack([np.diag(np.arange(n) + 0.0), 2 * np.eye(n), np.zeros((n, n))])
    want = np.stack([np.zeros((n, n)), 2 ** (n - 1) * np.eye(n), np.zeros((n, n))])
    want[0, 0, 0] = math.factorial(n - 1)
    close(run(funcarr.grad(lambda a: la.det(a).sum()))(stack), want)


def test_slope_of_slogdet_at_a_singular_matrix_is_no_error():
    # Rounding often hides the zero pivot of such a matrix, and not that of its transpose.
    rng, slope = np.random.default_rng(0), funcarr.grad(lambda a: la.slogdet(a)[1].sum())
    stack = rng.integers(-5, 6, (50, 3, 2)) @ rng.integers(-5, 6, (50, 2, 3)) + 0.0
    assert not (abs(np.asarray(slope(stack))).max(axis=(1, 2)) < 1e9).any()


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("shape", [(5, 3), (3, 3), (3, 4)])
def test_pinv_and_lstsq_at_constant_deficient_rank(shape, dtype):
    left, right = uniform(shape[0], 2, dtype=dtype), uniform(2, shape[1], dtype=dtype)
    check_grads(lambda x, y: la.pinv(x @ y), (left, right), order=2)
    check_grads(lambda x, y, b: la.lstsq(x @ y, b, 1e-9)[:2], (left, right, uniform(shape[0])), 2)
    many = uniform(shape[0], 6, dtype=dtype)
    check_grads(lambda x, y, b: la.lstsq(x @ y, b)[0], (left, right, many), 1)


def test_pinv_where_singular_values_repeat_or_are_truncated():
    check_grads(la.pinv, (np.eye(4, 3),), order=2)
    check_grads(lambda a: la.pinv(a, 1e-9), (np.eye(4, 3),), order=2)
    check_grads(lambda a: la.pinv(a, 0.5), (with_singular_values(5, 4, 3, 3, 1, 1),), order=1)


C = uniform(4)
SIMPLE_VECTORS = {
    "eigh": (lambda a: (la.eigh(a)[1][:, -1] @ C) ** 2, with_eigenvalues(1, 1, 1, 5)),
    "eigh rows": (lambda a: (la.eigh(a)[1].T[0] @ C) ** 2, np.diag([0.0, 2, 2, 2])),
    "eigh product": (lambda a: (C @ la.eigh(a)[1])[-1] ** 2, np.diag([0.0, 0, 0, 2])),
    "generalized": (
        lambda a: (sla.eigh(a, 2 * np.eye(4))[1][:, -1] @ C) ** 2,
        np.diag([1.0, 1, 1, 5]),
    ),
    "eig": (
        lambda a: abs(la.eig(a)[1][:, la.eigvals(a).real.argmax()] @ C),
        np.diag([1.0, 1, 1, 5]),
    ),
    "left": (lambda a: (la.svd(a)[0][:, 0] @ C) ** 2, with_singular_values(4, 3, 5, 1, 1)),
    "right": (lambda a: (la.svd(a)[2][0] @ C) ** 2, with_singular_values(7, 4, 5)),
    "wide": (lambda a: (la.svd(a)[2][0] @ C) ** 2, with_singular_values(2, 4, 5)),
    "null": (lambda a: (la.svd(a)[2][-1] @ C) ** 2, with_singular_values(3, 4, 1, 1, 1)),
    "square null": (lambda a: abs(la.svd(a + 0j)[2][-1] @ C), with_singular_values(4, 4, 1, 1, 1)),
    "thin q": (lambda a: la.qr(a, "complete")[0][:, 0] @ C, uniform(4, 2)),
}


@pytest.mark.parametrize("name", SIMPLE_VECTORS)
def test_simple_vector_has_a_slope_when_other_values_repeat(name):
    f, a = SIMPLE_VECTORS[name]
    check_grads(f, (a,), order=1)


@RUNS
@MODES
def test_functions_of_values_alone_have_slopes_where_values_repeat(run, slope):
    a = with_eigenvalues(2, 2, 3)
    values = [la.eigvalsh, la.svdvals, lambda a: la.eigh(a)[0], lambda a: la.svd(a)[1]]
    values.append(lambda a: la.eigvals(a).real)
    for found in run(lambda a: [slope(lambda a, f=f: (f(a) ** 2).sum())(a) for f in values])(a):
        close(found, 2 * a)


def test_simple_value_has_a_second_derivative_when_others_repeat():
    check_grads(lambda a: la.eigvalsh(a)[-1], (with_eigenvalues(1, 1, 5),), order=2)
    check_grads(lambda a: la.svdvals(a)[0], (with_singular_values(4, 3, 5, 1, 1),), order=2)


@MODES
@pytest.mark.parametrize("n", [3, 12, 40])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_values_that_only_rounding_keeps_apart_give_no_false_slope(slope, n, dtype):
    c = uniform(n, n, dtype=dtype)
    c, a = c + c.T, with_eigenvalues(*[1] * n).astype(dtype)

    def root(a):
        w, v = la.eigh(a)
        return ((v * xp.sqrt(w)) @ v.T * c).sum()

    def nearest_rotation(a):
        u, _, vh = la.svd(a)
        return (u @ vh * c).sum()

    true_or_nan(slope(root)(a), c / 2)
    true_or_nan(slope(nearest_rotation)(a), 0)


@MODES
@pytest.mark.filterwarnings("ignore:Matrix is singular")
def test_where_no_slope_exists_it_is_nan(slope):
    cases = [
        (lambda a: la.eigvals(a)[0].real, np.array([[1.0, 1.0], [0.0, 1.0]])),
        (lambda a: la.qr(a)[0][0, 1], np.outer(uniform(3), [1, 0.3])),
        (lambda a: la.svd(a)[0][0, 2], uniform(4, 2)),
        (lambda a: la.svd(a, False)[0][0, 1], with_singular_values(4, 2, 1)),
        (lambda a: sla.sqrtm(a)[1, 1].real, np.diag([1.0, 0.0])),
    ]
    for f, a in cases:
        assert not np.isfinite(np.asarray(slope(f)(a))).any()


@pytest.mark.parametrize("f", [sla.expm, sla.sqrtm, sla.polar, la.pinv], ids=lambda f: f.__name__)
def test_matrix_functions_are_smooth_where_values_repeat(f):
    check_grads(f, (np.eye(3),), order=2)
    check_grads(f, (with_eigenvalues(4, 4, 7) + 0j,), order=2)


def test_compiled_gradient_of_expm_with_unequal_numbers_of_squarings():
    stack = uniform(2, 3, 3) * np.array([0.1, 4])[:, None, None]
    slope = funcarr.grad(lambda a: sla.expm(a)[0, 1])
    close(funcarr.jit(funcarr.vmap(slope))(stack), np.stack([slope(a) for a in stack]))


def test_expm_at_zero_and_lu_with_a_last_pivot_of_zero():
    check_grads(sla.expm, (np.zeros((2, 2)),), order=2)
    check_grads(lambda a: sla.lu(a)[1:], (np.array([[1.0, 2.0], [2.0, 4.0]]),), order=2)


@pytest.mark.parametrize("shape", [(3, 3), (4, 2), (2, 4)])
def test_complex_decompositions_to_second_order(shape):
    def invariants(a):
        u, s, vh = la.svd(a, False)
        w, v = la.eigh(a @ a.conj().T + np.diag(np.arange(len(a))))
        return u * xp.exp(s) @ vh, v * xp.sin(w) @ v.conj().T, sla.lu(a, True)

    check_grads(invariants, (uniform(*shape, dtype=complex),), order=2)


@RUNS
@pytest.mark.parametrize("scale", [1e-7, 1e7])
def test_slope_of_a_determinant_that_is_itself_out_of_range(run, scale):
    a = (scale * np.eye(6)).astype("f4")
    np.testing.assert_allclose(run(funcarr.grad(la.det))(a), scale**5 * np.eye(6), rtol=1e-4)


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize(("n", "dtype"), [(3, "f8"), (11, "f8"), (3, "c16")])
def test_definite_solve_reads_and_differentiates_one_triangle(n, dtype, lower):
    root, b = uniform(2, n, n, dtype=dtype), uniform(2, n, 2, dtype=dtype)
    a = root @ root.conj().mT + np.eye(n)
    solve = lambda a, b: sla.solve(a, b, lower, assume_a="pos")
    half = np.tril(a) if lower else np.triu(a)
    for f in (solve, funcarr.jit(funcarr.vmap(solve))):
        np.testing.assert_allclose(f(half, b), np.linalg.solve(a, b), atol=1e-12)
        check_grads(f, (half, b), order=2)
