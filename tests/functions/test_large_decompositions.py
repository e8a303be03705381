"""Sizes at which decompositions work in single precision, or compute only what is asked for."""

import ctypes
import itertools

import numpy as np
import pytest
import scipy.linalg

import funcarr
from funcarr import jit
from funcarr import primitives as p
from funcarr.backends.cpu.target import CpuTarget
from funcarr.backends.cuda.rewrites import parallel
from funcarr.compiler import to_loops
from funcarr.compiler.ir.printing import show
from funcarr.core.interpret import interpret
from funcarr.numpy import linalg as la
from funcarr.scipy import linalg as sla
from funcarr.test_util import check_grads
from tests.functions.test_linalg import same

N = 40
SINGLE = pytest.mark.parametrize("dtype", ["f4", "c8"])


def normal(*shape, dtype="f8", seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imaginary if dtype[0] == "c" else real).astype(dtype)


def with_values(values, dtype="f4"):
    q = np.linalg.qr(normal(len(values), len(values), dtype="c16" if dtype[0] == "c" else "f8"))[0]
    return (q * values @ q.conj().T).astype(dtype)


def names(f, *args):
    return {equation.primitive.name for equation in funcarr.make_jaxpr(f)(*args).equations}


def factors(a):
    square = a[..., :N, :N]
    return la.eigh(square), la.eigvalsh(square), la.svd(a), la.svdvals(a), la.qr(a, "complete")


@pytest.mark.parametrize(
    ("rows", "dtype", "wanted"),
    [
        (N - 1, "f4", "dsyevd dgesdd dgeqrf dorgqr"),
        (N, "f4", "ssyevd sgesdd sgeqrf sorgqr"),
        (N, "c8", "cheevd cgesdd cgeqrf cungqr"),
    ],
)
def test_which_routines_run(rows, dtype, wanted, capfd):
    code = show(to_loops(funcarr.make_jaxpr(factors)(np.eye(rows, dtype=dtype)), CpuTarget()))
    assert [name for name in wanted.split() if name not in code] == []
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr() == ("", "")  # LAPACK prints what it refuses


@SINGLE
def test_single_precision_is_right_and_the_same_when_compiled(dtype):
    a = normal(5, N + 3, N, dtype=dtype)
    scales = np.array([1, 1e30, 1e-30, np.nan, 0], "f4")[:, None, None]
    found = funcarr.tree.map(np.asarray, factors(a * scales))
    for x, y in zip(*map(funcarr.tree.leaves, (found, jit(factors)(a * scales)))):
        np.testing.assert_array_equal(x[:3], y[:3], strict=True)
        assert np.isnan(x[3]).any() and np.isnan(y[3]).any() and np.isfinite(y[4]).all()
    (w, v), values, (u, s, vh), sizes, (q, r) = funcarr.tree.map(lambda x: x[:3], found)
    a, scales, square = a[:3], scales[:3], a[:3, :N]
    same(v * (w[:, None] / scales) @ v.conj().mT, (square + square.conj().mT) / 2)
    same([u[..., :N] * (s[:, None] / scales) @ vh, q @ (r / scales)], [a, a])
    same([x / scales[:, 0] for x in (values, sizes)], [x / scales[:, 0] for x in (w, s)])
    same(la.qr(a.mT, "r"), np.linalg.qr(a.mT, "r"))
    w, v = map(np.asarray, la.eig(square * scales))
    same(square @ v, v * (w[:, None] / scales))
    assert la.eigh(a[:0, :N])[1].shape == la.qr(a[:0, :N])[0].shape == (0, N, N)


def vector_slopes(a):
    da = normal(*a.shape, dtype=a.dtype.str[1:], seed=1)
    vectors = lambda a: [la.eigh(a)[1], la.svd(a)[0], la.eig(a)[1]]
    return [np.isfinite(x).all(0) for x in funcarr.jvp(vectors, (a,), (da,))[1]]


@SINGLE
def test_only_vectors_of_repeated_values_have_no_slope(dtype):
    # Two values are 40 epsilons apart: less than the routines spread those that repeat.
    values = np.array([0.1, 0.5, 0.5 + 5e-6, *[1] * 61])
    assert [x.sum() for x in vector_slopes(with_values(values, dtype))] == [3, 3, 3]


def test_the_zeros_of_a_matrix_of_ones_repeat():
    a = np.ones((256, 256), "f4")
    for vectors in (lambda a: la.eigh(a)[1], lambda a: la.svd(a)[0]):
        assert np.isfinite(funcarr.jvp(vectors, (a,), (a,))[1]).all(0).sum() == 1
    assert la.matrix_rank(a) == la.lstsq(a, a[0])[2] == 1
    same(la.pinv(a) * 256**2, a)


def test_defective_eigenvalues_and_dependent_columns_have_no_slope():
    a = np.diag(np.arange(N) - 1.0)
    a[0, :2] = 0, 1
    q = np.linalg.qr(normal(N, N))[0]
    w, dw = funcarr.jvp(la.eigvals, ((q @ a @ q.T).astype("f4"),), (normal(N, N, dtype="f4"),))
    np.testing.assert_array_equal(np.isnan(dw), abs(w) < 0.5)
    a = normal(2000, N, dtype="f4")
    for a[:, 0], a[:, 1] in [(1, 0.3), (1, 1.7), (5.3, 1), (0.77, 1), (0.11, 1)]:
        assert np.isnan(funcarr.jvp(lambda a: la.qr(a)[0], (a,), (a,))[1][:, 1]).all()


@SINGLE
def test_slopes_are_those_of_double_precision(dtype):
    def sizes(a):
        return [abs(x) ** 2 for x in (la.eigh(a)[1], la.svd(a)[0], la.qr(a)[0])]

    a, da = with_values(np.arange(N) + 1.0, dtype), normal(N, N, dtype=dtype, seed=1)
    wide = [x.astype(np.result_type(x, "f8")) for x in (a, da)]
    wanted = [x.astype("f4") for x in funcarr.jvp(sizes, wide[:1], wide[1:])[1]]
    same(funcarr.jvp(sizes, (a,), (da,))[1], wanted)


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_a_few_eigenpairs(dtype):
    a = np.stack([with_values(np.arange(N) + 1.0, dtype), np.full((N, N), np.nan, dtype)])
    few = lambda a: sla.eigh(a, subset_by_index=(2, 3))
    assert "eigh_subset" in names(few, a)
    assert "eigh_subset" not in names(lambda a: sla.eigh(a, subset_by_index=(2, 30)), a)
    w, v = map(np.asarray, jit(funcarr.vmap(few))(a))
    same([w[0], a[0] @ v[0]], [np.array([3, 4], w.dtype), v[0] * w[0]])
    assert np.isnan(w[1]).all() and np.isnan(v[1]).all()
    (_, same_v), (dw, dv) = funcarr.jvp(few, (a[0],), (da := a[0, ::-1, ::-1],))
    same([same_v, da @ v[0] + a[0] @ dv], [v[0], dv * w[0] + v[0] * dw])


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_a_few_eigenpairs_of_a_tridiagonal_matrix(scale):
    d, e = normal(64), normal(63, seed=1)
    few = lambda d, e: sla.eigh_tridiagonal(d, e, select="i", select_range=(5, 6))
    assert "eigh_tridiagonal_subset" in names(few, d, e)
    (w, v), (all_w, all_v) = few(d * scale, e * scale), scipy.linalg.eigh_tridiagonal(d, e)
    same([w / scale, abs(v)], [all_w[5:7], abs(all_v[:, 5:7])])


def test_a_simple_pair_of_a_subset_has_slopes_when_others_repeat():
    lowest = lambda a: [x**2 for x in sla.eigh(a, subset_by_index=(0, 0))]
    check_grads(lowest, (with_values(np.array([-5.0, *[1] * (N - 1)]), "f8"),), order=2)


@pytest.mark.parametrize("shape", [(N + 2, N), (N, N + 2)])
@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_qr_multiply_applies_the_reflections(shape, dtype):
    a, m = normal(*shape, dtype=dtype), shape[0]
    sides = [("left", (N,)), ("left", (N, 2)), ("right", (m,)), ("right", (2, m))]
    for (mode, sizes), pivoting, conjugate in itertools.product(sides, *[[False, True]] * 2):
        c = normal(*sizes, dtype=dtype)
        same(*(lib.qr_multiply(a, c, mode, pivoting, conjugate) for lib in (sla, scipy.linalg)))
    assert names(sla.qr_multiply, a, c) & {"qr", "qr_product"} == {"qr_product"}
    same(funcarr.vmap(lambda row: sla.qr_multiply(a, row)[0])(c), sla.qr_multiply(a, c)[0])
    assert np.isnan(sla.qr_multiply(a * np.nan, c)[0]).all()
    with pytest.raises(ValueError, match="cannot multiply"):
        sla.qr_multiply(a, c[:, 1:])


@pytest.mark.parametrize("shape", [(N + 2, N), (N, N + 2)])
@pytest.mark.parametrize("mode", ["full", "economic", "r"])
def test_pivoted_qr_factors_once(shape, mode):
    a, options = normal(*shape, dtype="f4"), {"mode": mode, "pivoting": True}
    same(*(lib.qr(a, **options) for lib in (sla, scipy.linalg)))
    assert not names(lambda a: sla.qr(a, **options), a) & {"qr", "qr_triangle", "column_pivots"}


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 2, 2), (0, 0)])
def test_pivoted_qr_of_nothing(shape):
    q, r, order = p.pivoted_qr(funcarr.device_put(np.zeros(shape)), mode="full")
    same([q, r], np.linalg.qr(np.zeros(shape), "complete"))
    assert (np.asarray(order) == np.arange(shape[-1])).all()


@pytest.mark.parametrize("shape", [(2 * N, N), (N, 2 * N)])
@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_least_squares_without_singular_vectors(shape, dtype):
    a = normal(shape[0], 30, dtype=dtype) @ normal(30, shape[1], dtype=dtype, seed=1)
    b = normal(shape[0], 2, dtype=dtype, seed=2)
    assert names(la.lstsq, a, b) & {"svd", "lstsq"} == {"lstsq"}
    (x, _, rank, s), (wanted, _, _, sizes) = la.lstsq(a, b), np.linalg.lstsq(a, b, 1e-5)
    same([x, s, la.lstsq(a, b[:, 0])[0]], [wanted, sizes, wanted[:, 0]])
    assert rank == 30
    b[0, 1] = np.inf
    same(la.lstsq(a, b)[0][:, 0], wanted[:, 0])


def test_a_gpu_gets_whole_decompositions():
    def partial(a, b):
        w = sla.eigh(a, eigvals_only=True, subset_by_index=(0, 0))
        return [w, *la.lstsq(a, b), *sla.qr_multiply(a, b)]

    operands = funcarr.device_put([normal(N, N), normal(N)])
    program = parallel(funcarr.make_jaxpr(partial)(*operands))
    assert not {x.primitive for x in program.equations} & {p.eigh_subset, p.lstsq, p.qr_product}
    same(interpret(program, operands), partial(*operands))


def test_repeated_values_of_a_tridiagonal_matrix_have_no_vector_slopes():
    d, e = normal(100, dtype="f4"), normal(99, dtype="f4", seed=1)
    d, e = np.r_[d, d[::-1]], np.r_[e, np.float32(0), e[::-1]]
    slopes = funcarr.jvp(lambda d: sla.eigh_tridiagonal(d, e)[1], (d,), (d,))[1]
    assert np.isnan(slopes).any(0).all()


def test_a_nearly_dependent_column_keeps_its_slope():
    q, r = np.linalg.qr(normal(300, 300))
    r[-1, -1] = 1e-3
    a, slope = (q @ r).astype("f4"), funcarr.grad(lambda a: (la.qr(a)[1] ** 2).sum())
    np.testing.assert_allclose(slope(a), 2 * a, atol=1e-3)
