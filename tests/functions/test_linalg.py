"""Linear algebra against NumPy and SciPy across dtypes, shapes and options, and its errors."""

import functools
import itertools
import math

import numpy as np
import pytest
import scipy.linalg

import funcarr
from funcarr import lax
from funcarr.numpy import linalg as la
from funcarr.primitives.decompositions.shared import nan_on_failure
from funcarr.scipy import linalg as sla
from tests.functions.table import uniform

DTYPES = pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
RUNS = pytest.mark.parametrize("run", [lambda f: f, funcarr.jit], ids=["eager", "jit"])
SQUARES = [(1, 1), (4, 4), (2, 3, 3), (0, 0), (0, 3, 3), (2, 0, 0)]
RECTANGLES = [*SQUARES, (5, 2), (2, 2, 5), (0, 3), (3, 0)]
INF = math.inf


def same(results, wanted):
    for got, want in zip(funcarr.tree.leaves(results), funcarr.tree.leaves(wanted), strict=True):
        got, want = np.asarray(got), np.asarray(want)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        rtol = 1e-3 if want.dtype.char in "fF" else 1e-10
        scale = np.max(abs(want), initial=1, where=np.isfinite(want))
        np.testing.assert_allclose(got, want, rtol, rtol * scale)


def definite(a):
    return a @ a.conj().mT + np.eye(a.shape[-1], dtype=a.dtype)


@DTYPES
def test_numpy_values_on_stacks_and_empty_matrices(dtype):
    for shape in SQUARES:
        a = definite(uniform(*shape, dtype=dtype))
        for name in ("cholesky", "det", "eigh", "eigvalsh", "inv", "slogdet"):
            same(getattr(la, name)(a), getattr(np.linalg, name)(a))
        for b in (uniform(shape[-1], dtype=dtype), uniform(4, 1, shape[-1], 2, dtype="f4")):
            same(la.solve(a, b), np.linalg.solve(a, b))
    for shape in RECTANGLES:
        a = uniform(*shape, dtype=dtype)
        for name in ("pinv", "qr", "svd", "svdvals"):
            same(getattr(la, name)(a), getattr(np.linalg, name)(a))
        for mode in ("complete", "r"):
            same(la.qr(a, mode), np.linalg.qr(a, mode))
        same(la.matrix_rank(a), np.full(shape[:-2], min(shape[-2:])))
        if a.ndim == 2:
            b = uniform(len(a), 2, dtype=dtype)
            same(la.lstsq(a, b, numpy_resid=True), np.linalg.lstsq(a, b))


@RUNS
def test_empty_matrices_have_empty_derivatives(run):
    functions = [
        la.det,
        la.eig,
        la.eigh,
        la.pinv,
        la.qr,
        la.svd,
        sla.expm,
        sla.lu,
        sla.polar,
        sla.sqrtm,
    ]

    def total(a):
        results = funcarr.tree.leaves([f(a) for f in functions])
        return sum(abs(x).sum() for x in results)

    for shape in [(0, 0), (0, 3, 3)]:
        assert run(funcarr.grad(total))(np.zeros(shape)).shape == shape


def test_integers_and_lists_count_as_float64():
    a = [[2, 1], [1, 3]]
    for name in ("cholesky", "det", "eigvalsh", "inv", "norm", "pinv", "qr", "svdvals"):
        same(getattr(la, name)(a), getattr(np.linalg, name)(a))
    same(la.inv(a=funcarr.numpy.asarray(a)), np.linalg.inv(a))
    small, single = np.array(a, "i1"), np.ones(2, "f4")
    same(la.solve(small, single), np.linalg.solve(small, single))
    same(la.matrix_power(small, 3), np.linalg.matrix_power(small, 3))


@DTYPES
def test_every_norm(dtype):
    x = uniform(2, 3, 4, dtype=dtype)
    for order, axis, keep in itertools.product(
        [None, 0, 1, 2, 3, -1, 0.5, INF, -INF], [0, -1], [0, 1]
    ):
        same(la.norm(x, order, axis, keep), np.linalg.norm(x, order, axis, keep))
    for order in [None, "fro", "nuc", 1, -1, 2, -2, INF, -INF]:
        for axes in [(0, 1), (2, 0)]:
            same(la.norm(x, order, axes, True), np.linalg.norm(x, order, axes, True))
        same(la.cond(x[..., :3], order), np.linalg.cond(x[..., :3], order))
        assert la.cond(np.diag([1, 0]).astype(dtype), order) == (0 if order == -2 else INF)
    for order in (1, 2, INF):
        same(la.norm(np.zeros((0, 2), dtype), order), np.zeros((), x.real.dtype))


@RUNS
def test_norms_of_huge_and_tiny_vectors(run):
    sizes = np.array([1e200, 1e150, 1e-150, 1e-200, np.inf, np.nan])
    found = run(lambda x: la.norm(x, axis=1))(sizes[:, None] * [3, 4])
    np.testing.assert_allclose(found, 5 * sizes)


@DTYPES
def test_scipy_solves_and_factors(dtype):
    a, b = uniform(4, 4, dtype=dtype), uniform(4, 2, dtype=dtype)
    spd, metric = definite(a), definite(uniform(4, 4, dtype=dtype, seed=1))
    for trans, lower, unit in itertools.product([0, 1, 2], [False, True], [False, True]):
        same(*(lib.solve_triangular(a, b, trans, lower, unit) for lib in (sla, scipy.linalg)))
        same(*(lib.lu_solve(lib.lu_factor(a), b, trans) for lib in (sla, scipy.linalg)))
    for lower in (False, True):
        half = np.tril(spd) if lower else np.triu(spd)
        for kind in ("gen", "sym", "her", "pos"):
            same(*(lib.solve(half, b, lower, assume_a=kind) for lib in (sla, scipy.linalg)))
        for kind in (1, 2, 3):
            w, v = sla.eigh(half, metric, lower=lower, type=kind)
            want_w, want_v = scipy.linalg.eigh(half, metric, lower=lower, type=kind)
            same((w, abs(v)), (want_w, abs(want_v)))
    for m in (a, b, b.T):
        same(sla.lu(m), scipy.linalg.lu(m))
        for mode, pivoting in itertools.product(["full", "economic", "r"], [False, True]):
            same(*(lib.qr(m, mode=mode, pivoting=pivoting) for lib in (sla, scipy.linalg)))
        for side in ("left", "right"):
            same(sla.polar(m, side), scipy.linalg.polar(m, side))
    for scale in (0, 1e-9, 1, 8):
        same(sla.expm(a * scale), scipy.linalg.expm(a * scale))


@pytest.mark.parametrize("shape", [(4, 4), (4, 2), (2, 4), (1, 1)])
def test_what_scipy_does_eagerly_is_the_same_when_traced(shape):
    a = uniform(*shape, dtype=complex)
    calls = [functools.partial(sla.lu, permute_l=flag) for flag in (False, True)]
    calls += [functools.partial(sla.qr, mode=m, pivoting=True) for m in ("full", "economic", "r")]
    for call in calls:
        same(funcarr.jit(call, backend="numpy")(a), call(a))
        for _ in range(2):
            call(np.full(shape, np.nan))  # it spreads, and is no error


def test_generalised_eigenvalues_of_a_badly_scaled_metric():
    scales = np.logspace(0, -8, 5)
    a, b = (definite(uniform(5, 5, seed=seed)) for seed in (0, 1))
    found = sla.eigh(a * scales * scales[:, None], b * scales * scales[:, None], eigvals_only=True)
    same(found, scipy.linalg.eigh(a, b, eigvals_only=True))


def test_patterned_matrices_of_every_small_size():
    for m, n in itertools.product(range(1, 7), repeat=2):
        c, r = uniform(m, dtype=complex), uniform(n, seed=1)
        calls = [("toeplitz", c, r), ("toeplitz", c), ("hankel", c, r), ("hankel", c)]
        calls += [("circulant", c), ("toeplitz", c[:0], r), ("toeplitz", c, r[:0])]
        calls += [("convolution_matrix", c, n, mode) for mode in ("full", "same", "valid")]
        calls += [("companion", uniform(n + 1)), ("fiedler_companion", uniform(n + 1))]
        for name, *args in calls:
            same(getattr(sla, name)(*args), getattr(scipy.linalg, name)(*args))
    same(sla.block_diag(), scipy.linalg.block_diag())
    same(sla.block_diag(uniform(2, 2, 3), 1.0), scipy.linalg.block_diag(uniform(2, 2, 3), 1.0))


def test_selected_eigenvalues_and_singular_values():
    d, e, a = uniform(5), uniform(4), uniform(4, 3)
    for select, bounds in [("i", (1, 3)), ("v", (-1.0, 1.5))]:
        same(*(lib.eigh_tridiagonal(d, e, True, select, bounds) for lib in (sla, scipy.linalg)))
    u, s, vh = np.linalg.svd(a)
    same(la.svd(a, False, subset_by_index=(1, 3)), (u[:, 1:3], s[1:], vh[1:]))


@RUNS
def test_least_squares_fits_an_ill_conditioned_system_closely(run):
    a = np.vander(np.linspace(0, 1, 40), 16)
    b = a @ np.ones(16)
    assert np.linalg.norm(a @ np.asarray(run(la.lstsq)(a, b)[0]) - b) < 1e-12


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_compiled_factors_have_numpys_signs(dtype):
    def factors(lib, a):
        return lib.qr(a), lib.qr(a, "complete"), lib.svd(a, False)

    stacks = [
        uniform(9, *shape, dtype=dtype) for shape in [(3, 3), (5, 2), (2, 4), (1, 1), (30, 9)]
    ]
    stacks += [np.stack([np.eye(3), np.zeros((3, 3)), np.triu(uniform(3, 3))]).astype(dtype)]
    compiled = funcarr.jit(lambda stacks: [factors(la, a) for a in stacks])
    same(compiled(stacks), [factors(np.linalg, a) for a in stacks])
    for a in stacks[:1] + [uniform(20, 20, dtype=dtype)]:
        same(funcarr.jit(lambda a: la.eigh(a, "L"))(a), np.linalg.eigh(a))


def test_a_matrix_that_does_not_converge_gives_nan():
    def iterate(a):
        if (a < 0).any():
            raise np.linalg.LinAlgError("did not converge")
        return 2 * a

    evaluate = nan_on_failure(iterate)
    np.testing.assert_array_equal(evaluate(np.array([[[3.0]], [[-1.0]]])), [[[6]], [[np.nan]]])
    np.testing.assert_array_equal(evaluate(np.array([[-1.0]])), [[np.nan]])


RAISING = {
    "inv": la.inv,
    "cholesky": la.cholesky,
    "definite solve": lambda a: sla.solve(a, a, assume_a="pos"),
    "solve_triangular": lambda a: sla.solve_triangular(a, a),
    "lu_solve": lambda a: sla.lu_solve(sla.lu_factor(a), a),
}


@RUNS
@pytest.mark.parametrize("name", RAISING)
def test_singular_matrix_raises_but_not_from_an_untaken_branch(run, name):
    f, stack = RAISING[name], np.stack([np.eye(2), np.diag([1.0, 0.0])])
    with pytest.raises(np.linalg.LinAlgError):
        run(f)(stack[1])
    guarded = lambda a: lax.cond(a[1, 1] > 0, f, lambda a: a, a)
    same(run(funcarr.vmap(guarded))(stack), stack)


@RUNS
def test_a_matrix_that_is_not_finite_spoils_only_its_own_results(run):
    stack = np.stack([np.diag([1.0, 2, 3]), np.diag([1, np.nan, 3]), np.full((3, 3), INF)])
    functions = [la.eig, la.eigh, la.eigvalsh, la.pinv, la.svd, la.svdvals, sla.expm, sla.sqrtm]
    for result in funcarr.tree.leaves(run(lambda a: [f(a) for f in functions])(stack)):
        assert np.isfinite(np.asarray(result[0])).all()
        assert np.isnan(np.asarray(result[1:])).all()


@pytest.mark.parametrize(
    ("kind", "match", "call"),
    [
        (np.linalg.LinAlgError, r"square.*\[2,3\]", lambda: la.inv(np.ones((2, 3)))),
        (np.linalg.LinAlgError, "two-dimensional", lambda: la.svd(np.ones(3))),
        (TypeError, "precision", lambda: la.det(np.eye(2, dtype="f2"))),
        (ValueError, "as many rows", lambda: la.solve(np.eye(2), np.ones(3))),
        (ValueError, "mode", lambda: la.qr(np.eye(2), "raw")),
        (ValueError, "order", lambda: la.norm(np.eye(2), 3)),
        (ValueError, "order", lambda: la.norm(np.ones(2), "fro")),
        (ValueError, "only one", lambda: la.pinv(np.eye(2), 0.1, rcond=0.1)),
        (ValueError, "infs or NaNs", lambda: sla.inv([[INF]], check_finite=True)),
        (IndexError, "pivots", lambda: sla.lu_solve((np.eye(2), [0, 2]), np.ones(2))),
    ],
)
def test_bad_input_is_named(kind, match, call):
    with pytest.raises(kind, match=match):
        call()


@pytest.mark.parametrize("n", [1, 2, 9])
def test_complex_schur_form_from_the_real_one(n):
    t, z = scipy.linalg.schur(np.random.default_rng(1).normal(size=(n, n)))
    form, basis = (x.astype(complex) for x in scipy.linalg.rsf2csf(t, z))
    scales = np.array([1, 1e200, 1e-200])[:, None, None]
    forms, bases = sla.rsf2csf(t * scales, z)
    same([forms / scales, bases], [np.stack([form] * 3), np.stack([basis] * 3)])
    slope = funcarr.grad(lambda t: sum((abs(x) ** 2).sum() for x in sla.rsf2csf(t, z)))(t)
    same(np.triu(slope), 2 * np.triu(t))
