"""`spsolve`, `eigsh`, the Krylov solvers and Newton's method, on sparse arrays."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg
from numpy.linalg import LinAlgError

import funcarr
import funcarr.numpy as fnp
from funcarr import grad, jit, lax, vmap
from funcarr.primitives import sparse_factors
from funcarr.scipy import sparse
from funcarr.scipy.sparse import linalg
from funcarr.scipy.sparse.linalg import eigsh, spsolve
from funcarr.test_util import check_grads
from tests.checks import close, refused

RNG = np.random.default_rng(0)
pytestmark = pytest.mark.usefixtures("reseeded")
DENSE = RNG.normal(size=(8, 8)) * (RNG.random((8, 8)) < 0.3) + 4 * np.eye(8)
A, B = sparse.csr_array(DENSE), RNG.normal(size=8)


def line(size, ends=2.0):
    middle = np.array([ends, *[2.0] * (size - 2), ends])
    return sparse.diags_array([-1, middle, -1], offsets=[-1, 0, 1], shape=(size, size))


def plate(size, ends=2.0):
    one, eye = line(size, ends), sparse.eye_array(size)
    return sparse.kron(one, eye) + sparse.kron(eye, one)


def loss(a, b=B):
    return fnp.sum(fnp.sin(spsolve(a, b)))


@pytest.fixture
def factorisations(monkeypatch):
    calls, splu = [], scipy.sparse.linalg.splu
    monkeypatch.setattr(
        scipy.sparse.linalg, "splu", lambda *a, **k: calls.append(a[1]) or splu(*a, **k)
    )
    return calls


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_spsolve(dtype, run):
    dense = (DENSE * (1 + 1j * np.arange(8)) if dtype == "c16" else DENSE).astype(dtype)
    for b in (B.astype(dtype), np.outer(B, [1, 2]).astype(dtype)):
        found = run(spsolve)(sparse.coo_array(dense), b)
        assert found.dtype == dtype
        close(found, np.linalg.solve(dense, b), 1e-4 if dtype == "f4" else 1e-11)


def test_spsolve_takes_what_scipys_does():
    close(spsolve(scipy.sparse.csc_matrix(np.diag([2, 4])), [[1], [1]], "NATURAL"), [0.5, 0.25])
    close(spsolve(A, 1j * B), 1j * np.linalg.solve(DENSE, B))
    assert spsolve(sparse.csr_array((0, 0)), []).shape == (0,)
    assert np.isnan(spsolve(A * np.nan, B)).all()
    with refused(ValueError, "square"):
        spsolve(A[:3], B[:3])
    with refused(ValueError, "8 rows"):
        spsolve(A, B[:3])


def test_spsolve_has_the_derivatives_of_a_dense_solve():
    check_grads(loss, (A, fnp.asarray(B)), 2)
    check_grads(spsolve, (A * (1 + 2j), fnp.asarray(B * 1j)), 1)
    dense = lambda data: fnp.sum(fnp.sin(fnp.linalg.solve(A.with_data(data).toarray(), B)))
    found = jit(funcarr.hessian(lambda data: loss(A.with_data(data))))(A.data)
    np.testing.assert_allclose(found, funcarr.hessian(dense)(A.data), 1e-9, 1e-14)


def test_spsolve_in_batches(factorisations):
    scales, x = np.array([1.0, 2.0, 4.0]), np.linalg.solve(DENSE, B)
    close(vmap(lambda s: spsolve(A, s * B))(scales), np.outer(scales, x))
    assert len(factorisations) == 1
    slopes = jit(vmap(grad(lambda s: spsolve(s * A, B).sum())))(scales)
    close(slopes, -x.sum() / scales**2)
    assert len(factorisations) == 4


def stepped(a):
    return lax.scan(lambda b, _: (spsolve(a, b), None), B, length=5)[0].sum()


@pytest.mark.parametrize(
    "derivative",
    [
        grad(loss),
        funcarr.jacrev(lambda a: spsolve(a, B)),
        lambda a: funcarr.jvp(grad(loss), (a,), (a,)),
    ],
)
def test_derivatives_reuse_the_factors_and_leave_none(derivative, run, factorisations):
    function = run(derivative)
    for calls in (1, 2, 3):
        function(A)
        assert (len(factorisations), sparse_factors._store.factors) == (calls, {})


def test_a_loop_reuses_the_factors(factorisations):
    jit(grad(stepped))(A)
    assert (len(factorisations), sparse_factors._store.factors) == (1, {})


def test_a_pullback_holds_the_factors_while_it_lives(factorisations):
    pullback = funcarr.vjp(lambda b: spsolve(A, b), B)[1]
    for _ in range(3):
        close(pullback(B)[0], np.linalg.solve(DENSE.T, B))
    assert len(factorisations) == 1
    thread = threading.Thread(target=pullback, args=(B,))
    thread.start()
    thread.join()
    assert len(factorisations) == 2
    del pullback, thread
    assert not sparse_factors._store.factors


def test_factors_are_freed_by_the_thread_that_made_them(monkeypatch):
    """SciPy leaks them otherwise, as it does if that thread is ending."""
    threads, freed, factorised = [], threading.Event(), sparse_factors._factorised

    class Watched:
        def __init__(self, system):
            factors = factorised(system)
            self.solve, self.nnz = factors.solve, factors.nnz
            threads.append(threading.current_thread())

        def __del__(self):
            threads.append(threading.current_thread())
            freed.set()

    monkeypatch.setattr(sparse_factors, "_factorised", Watched)
    with ThreadPoolExecutor(1) as pool:
        pullback = pool.submit(funcarr.vjp, lambda b: spsolve(A, b), B).result()[1]
    assert freed.wait(60) and threads[0] is threads[1]
    close(pullback(B)[0], np.linalg.solve(DENSE.T, B))


def test_factors_that_were_dropped_are_made_again(monkeypatch, factorisations):
    def f(s):
        return lax.scan(lambda b, k: (spsolve(A * (s + k), b), None), B, fnp.arange(4.0))[0].sum()

    wanted = jit(grad(f))(1.0)
    assert len(factorisations) == 4
    monkeypatch.setattr(sparse_factors, "_MOST_BYTES", 0)
    close(jit(grad(f))(1.0), wanted)
    assert len(factorisations) > 8


SINGULAR = {
    "equal rows": sparse.csr_array([[1.0, 2.0], [1.0, 2.0]]),
    "an empty row": sparse.csr_array([[1.0, 2.0], [0.0, 0.0]]),
    "no entries": sparse.csr_array((2, 2)),
    "an insulated plate": plate(12, ends=1.0) * 0.7,
    "in single precision": (plate(12, ends=1.0) * 0.7).astype("f4"),
    "one block": sparse.kron([[1, 0], [0, 0]], plate(9, 1.0) / 3)
    + sparse.eye_array(162, k=0) * (np.arange(162) > 80),
}


@pytest.mark.parametrize("name", SINGULAR)
def test_a_singular_matrix_raises(name, run):
    b = np.ones(SINGULAR[name].shape[0], SINGULAR[name].dtype)
    for f in (spsolve, grad(lambda a, b: spsolve(a, b).sum(), 1)):
        with pytest.raises(LinAlgError, match="Singular"):
            run(f)(SINGULAR[name], b)


def test_a_badly_scaled_matrix_is_not_singular():
    scales = 10.0 ** np.linspace(-40, 40, 8)
    close(spsolve(A * scales, B), np.linalg.solve(DENSE, B) / scales, 1e-9)
    close(spsolve(plate(9, 1.0) + 1e-10 * sparse.eye_array(81), np.ones(81)), [1e10] * 81, 1e-4)


def test_a_branch_that_is_not_taken_does_not_raise():
    f = lambda s: lax.cond(s > 0, lambda: spsolve(s * A, B).sum(), lambda: s)
    close(vmap(grad(f))(np.array([0.0, 1.0])), [1.0, -np.linalg.solve(DENSE, B).sum()])


@pytest.mark.parametrize("solver", [linalg.cg, linalg.bicgstab, linalg.gmres])
def test_krylov_solvers(solver):
    a, b = plate(3), RNG.normal(size=9)
    inverse = sparse.diags_array(1 / a.diagonal())
    found = jit(grad(lambda a: fnp.sum(fnp.sin(solver(a, b, rtol=1e-12, M=inverse)[0]))))(a)
    close(found.data, grad(loss)(a, b).data, 1e-8)


def test_newtons_method_is_one_program(run):
    def residual(u, heat):
        return fnp.diff(fnp.pad(u, 1), 2) + heat * fnp.exp(u) / 31**2

    def solve(heat, jacobian=funcarr.sparse_jacobian(residual)):  # noqa: B008
        step = lambda u: u - spsolve(jacobian(u, heat), residual(u, heat))
        return lax.while_loop(lambda u: abs(residual(u, heat)).max() > 1e-14, step, fnp.zeros(30))

    u, slope = run(lambda heat: funcarr.jvp(solve, (heat,), (1.0,)))(1.0)
    assert abs(residual(u, 1.0)).max() <= 1e-14
    by_u, by_heat = funcarr.jacfwd(residual, (0, 1))(u, 1.0)
    close(slope, -np.linalg.solve(by_u, by_heat), 1e-7)


def test_a_traced_jacobian_assumes_nothing_of_what_may_change(run):
    x, shift = np.arange(1.0, 5), np.array([0.0, 1, 0, 1])
    jacobian = lambda c: funcarr.sparse_jacobian(lambda x: x * x + c * x[::-1])(x)
    assert jacobian(shift).nnz == 6
    close(run(grad(lambda c: jacobian(c).sum()))(shift), np.ones(4))
    close(vmap(lambda c: jacobian(c).sum())(np.stack([shift, 0 * shift])), [22.0, 20.0])
    assert jit(lambda x: funcarr.sparse_jacobian(lambda x: x[fnp.arange(3) + 1])(x))(x).nnz == 3
    picked = jit(lambda k: funcarr.sparse_jacobian(lambda x: x[k])(x))(np.array([2]))
    close(picked.toarray(), [[0.0, 0, 1, 0]])
    assert jit(funcarr.sparse_jacobian(lambda x: plate(4) @ x**2))(np.ones(16)).nnz == plate(4).nnz
    same = jit(funcarr.sparse_hessian(lambda x: fnp.sum(x**3)))(x)
    close(same.toarray(), np.diag(6 * x))


HERMITIAN = sparse.csr_array(DENSE + DENSE.T)
MASS = line(8, 3.0) + sparse.eye_array(8)


@pytest.mark.parametrize(
    ("options", "chosen"),
    [({}, slice(5, 8)), ({"which": "SA"}, slice(3)), ({"sigma": 0, "M": MASS}, slice(3))],
)
def test_eigsh(options, chosen, run):
    mass = np.asarray(options["M"].toarray()) if "M" in options else None
    w, v = scipy.linalg.eigh(DENSE + DENSE.T, mass)
    values, vectors = run(lambda a: eigsh(a, 3, **options))(HERMITIAN)
    close(values, w[chosen])
    np.testing.assert_allclose(abs(vectors), abs(v[:, chosen]), atol=1e-10)


def test_derivatives_of_eigsh():
    check_grads(lambda a, m: eigsh(a, 2, m, which="LA"), (HERMITIAN, MASS), 1)
    check_grads(lambda a: eigsh(a, 2), (HERMITIAN + 1j * (A - A.T),), 1)
    dense = lambda s: fnp.linalg.eigh((HERMITIAN + sparse.diags_array(s * B)).toarray())[0][-1]
    found = lambda s: eigsh(HERMITIAN + sparse.diags_array(s * B), 2)[0][-1]
    close(jit(grad(grad(found)))(0.3), grad(grad(dense))(0.3), 1e-8)


def test_only_a_vector_whose_value_repeats_has_a_nan_slope(factorisations):
    weights = np.arange(25.0)

    def pairs(s):
        return eigsh(plate(5) + sparse.diags_array(s * weights), 2, which="SA")

    assert np.isfinite(grad(lambda s: pairs(s)[0][0])(0.0))
    assert not factorisations
    slopes = [grad(lambda s, k=k: weights @ pairs(s)[1][:, k] ** 2)(0.0) for k in (0, 1)]
    assert np.isfinite(slopes[0]) and np.isnan(slopes[1])
    dense = lambda s: fnp.linalg.eigh(plate(5).toarray() + fnp.diag(s * weights))[0][0]
    close(grad(grad(lambda s: pairs(s)[0][0]))(0.0), grad(grad(dense))(0.0), 1e-8)


def test_eigsh_says_when_it_cannot(run):
    assert eigsh(HERMITIAN.astype("f4"), 2, return_eigenvectors=False).dtype == "f4"
    assert grad(lambda a: eigsh(a, 2)[1][0, 0])(HERMITIAN.astype("f4")).dtype == "f4"
    with refused(ValueError, "from 1 to 7"):
        eigsh(HERMITIAN, 8)
    with pytest.raises(LinAlgError, match="move `sigma`"):
        run(lambda a: eigsh(a, 2, sigma=3))(sparse.diags_array(np.arange(6.0)))
    with pytest.raises(RuntimeError, match="No convergence"):
        run(lambda a: eigsh(a, 2, which="SA", maxiter=1, ncv=4))(line(200))
