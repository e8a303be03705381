"""Sparse Jacobians and Hessians against dense ones."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
import scipy.sparse

import funcarr
import funcarr.numpy as fnp
from funcarr import lax, sparse_hessian, sparse_jacobian
from funcarr.sparse import colouring, compression, dependence
from tests.transforms.test_random_programs import random_program

RNG = np.random.default_rng(0)
X = RNG.uniform(0.5, 1.5, 12)
INDICES = np.array([3, 3, 0, 11, 7])
BAND = np.triu(np.tril(RNG.normal(size=(12, 12)), 2), -1)


def smooth(x):
    return x + 0.1 * fnp.sin(fnp.pad(x[1:], (0, 1)))


@funcarr.custom_jvp
def rolled_slope(x):
    return x


rolled_slope.defjvp(lambda xs, ts: (xs[0], fnp.roll(ts[0], 1)))
flipped_slope = funcarr.custom_vjp(lambda x: x)
flipped_slope.defvjp(lambda x: (x, None), lambda _, g: (2 * g[::-1],))

EXACT = {
    "views": lambda x: fnp.exp(x.reshape(3, 4).T[::-1, 1:]) * x[0],
    "assemble": lambda x: fnp.concatenate([fnp.diff(x, 2), fnp.ones(2), x[:2] ** 2]),
    "reduce": lambda x: fnp.prod(x.reshape(2, 3, 2), axis=(0, 2)),
    "cumulative": lambda x: lax.cumprod(x.reshape(2, 6), 1, reverse=True),
    "constant zeros": lambda x: (BAND * x) * x[:, None],
    "products": lambda x: (BAND @ x**2, x.reshape(3, 4) @ BAND[:4, :5], x[:2, None] @ x[None, 5:]),
    "einsum": lambda x: fnp.einsum("bij,jkb->kib", BAND.reshape(2, 24, 3), x.reshape(3, 2, 2)),
    "indices": lambda x: (x[INDICES], x.at[INDICES].set(x[4:9]), x.at[INDICES].add(x[4:9] ** 2)),
    "where": lambda x: fnp.where(np.arange(12) % 3 == 0, x[::-1], x * x),
    "arrow": lambda x: fnp.append(x * x[0], fnp.var(x)),
    "rules": lambda x: (rolled_slope(x), flipped_slope(x), funcarr.checkpoint(smooth)(x)),
    "no derivative": lambda x: (lax.stop_gradient(x), fnp.floor(x), fnp.argmax(x), x[:0]),
    "short loop": lambda x: lax.fori_loop(0, 3, lambda _, y: smooth(y), x),
    "map": lambda x: lax.scan(
        lambda c, r: (c, (r[0] * r[1][0], r[1])), 0, (x[:4], x[4:].reshape(4, 2)))[1],
    "elementwise loop": lambda x: lax.while_loop(lambda y: y.sum() < 99, lambda y: y * x + 1, x),
    "batched solve": lambda x: fnp.linalg.solve(x[:8].reshape(2, 2, 2), x[8:].reshape(2, 2, 1)),
}  # fmt: skip
CONSERVATIVE = {
    "sort": lambda x: fnp.sort(x.reshape(3, 4)),
    "scatter": lambda x: x.at[fnp.argmax(x)].set(x[0] * x[1]),
    "kinks": lambda x: fnp.where(x > 1, x[::-1], 0) + fnp.maximum(x, x[3]),
    "cond": lambda x: lax.cond(x[0] > x[-1], smooth, lambda y: y[::-1] * y[INDICES[0]], x),
    "scan": lambda x: lax.scan(
        lambda c, r: (c[::-1] * r[0], c * r[1] * x[0]), x[:2], x[2:].reshape(5, 2)),
    "while": lambda x: lax.while_loop(lambda y: y.sum() < 15, smooth, x),
    "library": lambda x: fnp.fft.rfft(x).real,
}  # fmt: skip


def flat(f):
    return lambda x: fnp.concatenate([1.0 * y.ravel() for y in funcarr.tree.leaves(f(x))])


def assert_matches(found, dense):
    assert isinstance(found, scipy.sparse.csr_array)
    np.testing.assert_allclose(found.toarray(), dense, rtol=1e-10, atol=1e-12)


@pytest.fixture(params=["short rows", "hubs"])
def hubs(request, monkeypatch):
    monkeypatch.setattr(dependence, "_LONG_ROW", 1 if request.param == "hubs" else 32)


@pytest.mark.parametrize("name", EXACT)
def test_exact_patterns(name, hubs):
    found = sparse_jacobian(lambda x: EXACT[name](x))(X)  # a new function has no cached pattern
    dense = funcarr.jacfwd(flat(EXACT[name]))(X)
    assert_matches(found, dense)
    assert found.nnz == np.count_nonzero(dense)


@pytest.mark.parametrize("name", CONSERVATIVE)
def test_one_pattern_holds_for_all_values(name):
    for x in (X, X[::-1], np.roll(X, 5)):
        f = CONSERVATIVE[name]
        assert_matches(sparse_jacobian(f)(x), funcarr.jacfwd(flat(f))(x))


@pytest.mark.parametrize("name", ["indices", "arrow", "short loop", "cond", "scan"])
def test_hessians(name):
    f = lambda x: fnp.sum(fnp.sin(flat((EXACT | CONSERVATIVE)[name])(x)))
    assert_matches(sparse_hessian(f)(X), funcarr.hessian(f)(X))


@pytest.mark.parametrize("seed", range(8))
def test_random_programs(seed, hubs):
    rng = np.random.default_rng(seed)
    program = random_program(rng, 4, 1)
    f = lambda x: program(*x.reshape(2, 3, 3)).ravel()
    for x in rng.normal(size=(2, 18)):
        assert_matches(sparse_jacobian(f)(x), funcarr.jacfwd(f)(x))


def test_pytrees_and_other_arguments():
    f = lambda scale, v: {"p": scale * v["a"] * v["b"], "q": v["b"]}
    found = sparse_jacobian(f, 1)(2.0, {"a": np.float32([1, 2]), "b": np.float32(3)})
    assert found.dtype == np.float32
    assert_matches(found, [[6, 0, 2], [0, 6, 4], [0, 0, 1]])


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: lambda x: lax.cond(x[0] > 0, f, f, x)])
def test_changed_closures(wrap):
    x, indices, weights = np.linspace(1, 2, 70), np.arange(70), np.zeros(70)
    f = wrap(lambda x: x[indices] ** 2 + weights * x[::-1])
    for change in (lambda: None, lambda: weights.fill(2), lambda: RNG.shuffle(indices)):
        change()
        found = sparse_jacobian(f)(x)
        assert_matches(found, funcarr.jacfwd(f)(x))
        assert found.nnz <= 140


def test_work_is_reused_and_freed(monkeypatch):
    calls = []
    monkeypatch.setattr(compression, "colour", lambda p: calls.append(1) or colouring.colour(p))
    f = lambda x, k: k * x[INDICES] ** 2
    for k in (1.5, 2.5):
        found = sparse_jacobian(f)(k * X, k)
        assert_matches(found, funcarr.jacfwd(f)(k * X, k))
        found.indices[:] = 0  # the result is the user's to change
    assert len(calls) == 1
    reference = weakref.ref(f)
    del f
    gc.collect()
    assert reference() is None


def test_large_problems_take_memory_in_proportion():
    n = 100_000
    x = np.linspace(1, 2, n)
    tracemalloc.start()
    try:
        hessian = sparse_hessian(lambda x: fnp.sum(fnp.diff(x) ** 2) + x[0] * fnp.sum(x))(x)
        jacobian = sparse_jacobian(lambda x: fnp.append(x * x[0], fnp.var(x)))(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (hessian.nnz, jacobian.nnz) == (5 * n - 6, 3 * n - 1)
    assert peak < 2000 * n
    np.testing.assert_allclose(hessian @ np.ones(n), np.r_[n + 1, np.ones(n - 1)])
    np.testing.assert_allclose(jacobian[[n]].toarray()[0], 2 * (x - x.mean()) / n, atol=1e-15)


@pytest.mark.parametrize("seed", range(20))
def test_colouring_recovers_every_entry(seed):
    rng = np.random.default_rng(seed)
    shape, density = (rng.integers(1, 40, 2), 0.1) if seed else ((200, 200), 0.3)
    dense = rng.uniform(1, 2, shape) * (rng.random(shape) < density)
    dense[: seed % 3], dense[:, : seed % 2] = 3.0, 5.0
    pattern = scipy.sparse.csr_array(dense)
    columns, rows, positions = colouring.colour(pattern)
    products = [dense @ (columns == k) for k in range(columns.max() + 1)]
    products += [(rows == k) @ dense for k in range(rows.max() + 1)]
    np.testing.assert_allclose(np.concatenate([[], *products])[positions], pattern.data)


def test_refusals():
    with pytest.raises(ValueError, match="not sparse"):
        sparse_jacobian(lambda x: x / x.sum())(np.ones(100_000))
    with pytest.raises(TypeError, match="floats"):
        sparse_jacobian(fnp.sin)(np.arange(3))
    with pytest.raises(TypeError, match="real arguments"):
        sparse_jacobian(lambda x: 1j * x)(X)
    with pytest.raises(TypeError, match="scalar result"):
        sparse_hessian(fnp.sin)(X)
