"""Code that was written for NumPy, and libraries that were, given funcarr's arrays."""

import collections
import io
import os
import subprocess
import sys

import einops
import einops.array_api
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
import scipy.special

import funcarr
import funcarr.numpy as fnp
from funcarr import TracerValueError, grad
from tests.checks import close, refused

X = np.array([0.5, 1.0, 2.0])
M = np.array([[4.0, 9.0, 0.0], [1.0, 3.0, 0.0], [0.0, 1.0, 5.0]])
PROGRAMS = {
    "ufuncs": lambda x: np.sum(X * np.sin(x) / np.float64(3) + np.maximum(X[::-1] + 0.1, x)),
    "linalg": lambda x: np.linalg.solve(M + np.diag(x), x) @ X + np.linalg.norm(M @ x),
    "lower triangle": lambda x: np.linalg.eigvalsh(M * x)[0] + np.linalg.cholesky(M * x).sum(),
    "joins": lambda x: np.concatenate([x, X], 0, None).std() + np.stack((X, x), axis=1).max(),
    "methods": lambda x: np.add.reduce(np.multiply.outer(x, X), axis=1)[1],
    "keywords": lambda x: np.mean(np.exp(x, dtype=float) * np.ones_like(x, float, "C"), out=None),
    "einsum": lambda x: np.einsum("i,ij,j", x, M, x) + abs(np.fft.rfft(x)[1]),
    "positions": lambda x: np.histogram(X, 2, (0, 3), False, x)[0][0] + np.clip(x, 0, 1.5).sum(),
    "special": lambda x: np.sum(scipy.special.expit(x) + scipy.special.gammaln(x)),
    "pandas": lambda x: np.sum(pd.Series(X) * x + np.multiply(pd.Series(X), x) + x * [1, 2, 3]),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_numpy_code_differentiates(name):
    f = PROGRAMS[name]
    slopes = [(f(X + step) - f(X - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    close(funcarr.value_and_grad(f)(X), (f(X), slopes), 1e-6)


def test_numpy_code_compiles_and_batches():
    f = PROGRAMS["ufuncs"]
    close(funcarr.jit(funcarr.vmap(f))(M), [f(row) for row in M])


def test_numpy_gives_its_own_arrays_and_operators_give_ours():
    x = fnp.asarray(X)
    assert {type(y) for y in (np.sin(x), np.cumsum(x), np.multiply(x, X))} == {np.ndarray}
    close((X * x, x > X, M @ x, np.float64(2) * x), (X * X, X < X, M @ X, 2 * X))


def test_numpy_does_what_funcarr_lacks_on_concrete_arrays():
    x = fnp.asarray(X)
    assert np.subtract.reduce(x) == -2.5
    assert np.array2string(x) == np.array2string(X)
    assert np.partition(x, 1, kind="introselect")[1] == 1
    assert np.max(x * 1j) == 2j
    assert list(np.sin(x, where=x > 1, out=np.zeros(3))) == [0, 0, np.sin(2)]
    np.copy(x)[0] = np.zeros_like(x)[0] = 7
    close(x, X)


@pytest.mark.parametrize(
    ("f", "phrase"),
    [
        (lambda x: np.real_if_close(x), "no `real_if_close`"),
        (lambda x: np.subtract.reduce(x), "no `subtract.reduce`"),
        (lambda x: scipy.special.struve(1, x), "no `struve`"),
        (lambda x: np.sin(x, where=X > 1), "where="),
        (lambda x: np.sin(x, out=np.zeros(3)), "cannot write"),
        (lambda x: np.cumsum(x, out=np.zeros(3)), "cannot write"),
        (lambda x: np.copyto(np.zeros(3), x), "cannot write"),
        (lambda x: np.add.at(np.zeros(3), [0, 1, 1], x), "cannot write"),
        (lambda x: np.array([x[0], x[1]]), "lose its derivative"),
    ],
)
def test_a_derivative_is_never_dropped(f, phrase):
    with refused(TracerValueError, phrase):
        grad(lambda x: np.sum(f(x)))(X)


def test_an_unknown_keyword_raises_on_a_tracer():
    with pytest.raises(TypeError, match="casting"):
        grad(lambda x: np.stack([x, x], casting="no").sum())(X)


def test_numpy_arrays_are_updated_in_place_by_concrete_arrays():
    total = alias = np.zeros(3)
    total += fnp.asarray(X)
    np.add.at(total, fnp.array([0, 0]), 1)
    assert total is alias
    assert list(total) == [2.5, 1, 2]


def add_to(buffer, x):
    buffer += x


def in_a_helper(x):
    total = 2 * np.sin(x).copy()
    add_to(total, x)
    return total


def by_assignment(x):
    table = np.zeros_like(np.outer(x, x))
    row = table[1]
    table[0] = x
    table[1:, :2] += x[:2]
    row *= x
    table[2, 2] -= row[0]
    return table + row


def by_rows(x):
    table = np.outer(x, x)
    for k, row in enumerate(table):
        row += k * x
    return np.exp(table, out=table)


def kept_apart(x):
    first = np.cos(x)
    second, total = first.copy(), np.sum(x)
    held, before = fnp.asarray(first), total
    first *= x
    total += 1
    return np.asarray(0) + first + second + np.cos(held) + before * total


def sorted_in_place(x):
    y = np.cos(x)
    y.sort()
    return y


def one_call_for_each_row(x):
    count = iter(range(3))
    return np.apply_along_axis(lambda row: row * next(count), 0, np.outer(x[:2], x))


@pytest.mark.parametrize(
    "f", [in_a_helper, by_assignment, by_rows, kept_apart, sorted_in_place, one_call_for_each_row]
)
def test_what_numpy_made_is_updated_in_place(f):
    slopes = np.stack([(f(X + h) - f(X - h)) / 2e-6 for h in 1e-6 * np.eye(3)], -1)
    close(funcarr.jit(f)(X), f(X))
    np.testing.assert_allclose(funcarr.jacrev(f)(X), slopes, 1e-6, 1e-8)


@pytest.mark.parametrize(
    "make, part",
    [
        (lambda x: np.zeros(3), lambda y: y),
        (lambda x: M @ x, lambda y: y),
        (lambda x: x.copy(), lambda y: y),
        (lambda x: np.sin(x) + x, lambda y: y),
        (np.sin, lambda y: y.reshape(1, 3)),
        (np.sin, np.flip),
        (lambda x: M @ x + x, lambda y: y),
        (np.sin, lambda y: y.astype(float, copy=False).conj()),
        (lambda x: np.outer(x, x), lambda y: np.einsum("ii->i", y)),
        (lambda x: x, np.ravel),
    ],
)
def test_an_update_that_cannot_be_followed_is_refused(make, part):
    def f(x):
        total = make(x)
        add_to(part(total), x)
        return total.sum()

    with refused(TracerValueError, "a = a +"):
        grad(f)(X)


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize(
    "change",
    [
        lambda a: np.multiply(a, 1j, out=a),
        lambda a: np.random.default_rng(3).shuffle(a),
        lambda a: np.apply_along_axis(lambda row: add_to(row, 1) or row, 0, a),
        lambda a: a[0] * np.matrix(M),
    ],
)
def test_what_would_differ_from_numpy_is_refused(change):
    with pytest.raises(TypeError):
        grad(lambda x: (change(a := np.outer(x, x)), a.sum())[1])(X)


def test_an_update_inside_a_loop_does_not_reach_outside_unseen():
    def f(x):
        total = np.zeros_like(x)
        funcarr.lax.fori_loop(0, 2, lambda _, v: add_to(total, v) or v, x)
        return total.sum()

    with refused(TracerValueError, "a = a +"):
        grad(f)(X)


def test_a_name_may_be_updated_whatever_made_its_value():
    def f(x):
        y, before = M @ x, x
        y += x
        x += 1
        return np.sum(y * before)

    close(grad(f)(X), (M + M.T) @ X + 2 * X)


def test_numpys_own_conventions_hold_when_traced():
    nearly_singular = np.diag([1, 1, 2e-15])
    close(funcarr.jit(np.linalg.pinv)(nearly_singular), np.linalg.pinv(nearly_singular))
    with refused(TypeError, "single elements"):
        funcarr.jit(lambda x: np.piecewise(x, [x > 0.7], [lambda v: v - v.mean()]))(X)
    with refused(TypeError, "immutable"):
        funcarr.jit(lambda x: np.nan_to_num(x, copy=False))(X)


def test_operators_give_way_to_a_reflected_method():
    class Metres(list):
        def __radd__(self, other):
            return "added"

        def __gt__(self, other):
            return "compared"

    class Declines:
        __radd__ = lambda self, other: NotImplemented
        __array__ = lambda self, dtype=None, copy=None: X

    x = fnp.asarray(X)
    assert (x + Metres(X), x < Metres(X)) == ("added", "compared")
    close(fnp.asarray(2) * collections.deque(X), 2 * X)
    close((x * Metres(X), x + Declines(), x * tuple(X)), (X * X, 2 * X, X * X))


@pytest.mark.parametrize(
    "write",
    [
        lambda x: np.sin(X, out=x),
        lambda x: np.cumsum(X, out=x),
        lambda x: np.add.at(x, [0], 1),
        lambda x: np.copyto(x, 0),
        lambda x: np.put(x, 0, 1),
    ],
)
def test_numpy_cannot_change_an_array(write):
    x = fnp.asarray(X)
    with refused(TypeError, "immutable"):
        write(x)
    close(x, X)


@pytest.mark.parametrize("kind", ["csr_array", "csc_matrix", "coo_array", "dia_array"])
def test_sparse_constants(kind):
    dense = M[:2].astype(int)
    sparse = getattr(scipy.sparse, kind)(dense)
    for shape in [(3,), (3, 2), (4, 3, 2)]:
        x = np.arange(np.prod(shape), dtype=float).reshape(shape)
        y = x if x.ndim == 1 else x.swapaxes(-1, -2)
        close((sparse @ fnp.asarray(x), fnp.asarray(y) @ sparse.T), (dense @ x, y @ dense.T))
    close(funcarr.jacrev(lambda x: sparse @ x)(X), dense)
    with refused(ValueError, "(2, 3) and (2,)"):
        sparse @ fnp.ones(2)


def test_a_sparse_matrix_is_never_made_dense(run):
    size = 200_000
    matrix = scipy.sparse.diags_array(np.full(size, 3.0))
    close(run(grad(lambda x: x @ (matrix @ x)))(np.ones(size)), np.full(size, 6.0))


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "SLSQP", "Newton-CG", "trust-constr"])
def test_scipy_solvers_take_arrays(method):
    f = lambda x: fnp.sum((x - X) ** 2)
    second = {"hess": funcarr.hessian(f)} if method in ("Newton-CG", "trust-constr") else {}
    found = scipy.optimize.minimize(f, fnp.zeros(3), jac=grad(f), method=method, **second)
    np.testing.assert_allclose(found.x, X, atol=1e-4)


def test_numpy_testing_and_pandas():
    x = fnp.asarray(X)
    np.testing.assert_array_equal(x, X)
    np.testing.assert_array_almost_equal(X, x)
    with pytest.raises(AssertionError, match="Mismatched"):
        np.testing.assert_allclose(x, x + 1)
    frame = pd.DataFrame({"x": x, "y": X})
    assert list(frame["y"] * x) == list(frame["x"] ** 2)


def test_matplotlib():
    from matplotlib.figure import Figure

    x, figure = fnp.asarray(X), Figure(figsize=(2, 2))
    axes = figure.subplots()
    (line,) = axes.plot(x, x**2)
    counts = axes.hist(x, 2)[0]
    axes.scatter(x, x, c=x, s=x)
    axes.errorbar(x, x, x)
    axes.fill_between(x, x, 2 * x)
    axes.contourf(x, x, fnp.asarray(M))
    axes.imshow(fnp.asarray(M))
    figure.savefig(io.BytesIO(), format="raw")
    assert (list(line.get_ydata()), list(counts)) == ([0.25, 1, 4], [2, 1])


@pytest.mark.parametrize("api", [einops, einops.array_api])
def test_einops(api):
    def f(x):
        stacked = api.rearrange([x, api.repeat(x[0], "j -> i j", i=3)], "k i j -> j (k i)")
        return api.reduce(stacked, "j n -> j", "mean")

    close(f(fnp.asarray(M)), (M.mean(0) + M[0]) / 2)
    close(grad(lambda x: f(x)[0])(M)[:, 0], [4 / 6, 1 / 6, 1 / 6])


def test_scipy_in_array_api_mode():
    code = """
import funcarr, funcarr.numpy as np, numpy, scipy.fft, scipy.special, scipy.stats
x = numpy.array([0.5, 1.0, 4.0])
for f in scipy.special.softmax, scipy.special.erf, scipy.fft.fft, scipy.stats.gmean:
    found = f(np.asarray(x))
    assert isinstance(found, funcarr.Array), f
    numpy.testing.assert_allclose(found, f(x))
slope = funcarr.grad(lambda x: scipy.special.softmax(x)[0])(np.zeros(2))
print(slope.tolist())
"""
    environment = {**os.environ, "SCIPY_ARRAY_API": "1"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.stdout.strip() == b"[0.25, -0.25]", done.stderr.decode()
