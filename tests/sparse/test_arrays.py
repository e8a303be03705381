"""Sparse arrays against SciPy's and against dense ones."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse

import funcarr
import funcarr.numpy as fnp
from funcarr import grad, jit, vmap
from funcarr.scipy import sparse
from funcarr.test_util import check_grads
from tests.checks import close, refused

RNG = np.random.default_rng(0)
pytestmark = pytest.mark.usefixtures("reseeded")


def random(shape, density=0.3):
    return RNG.normal(size=shape) * (RNG.random(shape) < density)


def banded(height, width):
    return sum(np.eye(height, width, k) for k in (-2, 0, 3)) * random((height, width), 0.9)


def uneven():
    dense = random((70, 90), 0.03)
    dense[[3, 40]], dense[10:20] = RNG.normal(size=(2, 90)), 0
    return dense


A, B = random((5, 7)), random((5, 7))
PATTERNS = {
    "diagonals": banded(20, 17),
    "diagonals and corners": banded(20, 20) + np.eye(20, k=19) + np.eye(20, k=-18),
    "diagonals and even rows": np.eye(40) + np.eye(40)[RNG.permutation(40)],
    "even rows": np.eye(19)[RNG.permutation(19)] + 2 * np.eye(19)[RNG.permutation(19)],
    "uneven rows": uneven(),
    "no entries": np.zeros((3, 4)),
    "no rows": np.zeros((0, 4)),
    "no columns": np.zeros((4, 0)),
}


def same(matrix, dense):
    assert sparse.issparse(matrix)
    np.testing.assert_allclose(matrix.toarray(), dense, 1e-13, 1e-15)
    assert matrix.shape == np.shape(dense)


@pytest.mark.parametrize("name", PATTERNS)
def test_products(name, run):
    dense = PATTERNS[name]
    matrix, (height, width) = sparse.csr_array(dense), dense.shape
    x, y = RNG.normal(size=(2, width, 3)), RNG.normal(size=(2, height))

    def products(a, x, y):
        return a @ x[0, :, 0], a @ x, y @ a, y[0] @ a, matrix @ x[0], fnp.matmul(a, x[1])

    wanted = [dense @ x[0, :, 0], dense @ x, y @ dense, y[0] @ dense, dense @ x[0], dense @ x[1]]
    for got, want in zip(run(products)(matrix, x, y), wanted):
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, 1e-12, 1e-13)


@pytest.mark.parametrize("name", list(PATTERNS)[:5])
def test_derivatives_of_products_and_infinities(name):
    dense = PATTERNS[name]
    matrix, x, y = sparse.csr_array(dense), *map(RNG.random, dense.shape[::-1])
    to_matrix, to_x = grad(lambda a, x: y @ (a @ x), (0, 1))(matrix, x)
    same(to_matrix, np.outer(y, x) * (dense != 0))
    close(to_x, y @ dense, 1e-10)
    for column in (0, 5):
        found = matrix @ np.where(np.arange(len(x)) == column, np.inf, 1)
        assert np.array_equal(np.isfinite(found), dense[:, column] == 0)


@pytest.mark.parametrize("dtype", ["?", "i1", "f4", "c8"])
def test_products_follow_the_dtypes(dtype):
    for dense in (uneven(), banded(9, 9), np.zeros((2, 2))):
        dense, x = (3 * dense).astype(dtype), np.ones(dense.shape[1], dtype)
        found = sparse.csr_array(dense) @ x
        assert found.dtype == dtype
        np.testing.assert_allclose(found, dense @ x, 1e-4, 1e-5)
        assert (sparse.csr_array(dense) @ x.astype("c16")).dtype == "c16"


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.coo_array])
def test_constructors(kind):
    csr, coo = scipy.sparse.csr_array(A), scipy.sparse.coo_array(A)
    sources = [A, A.tolist(), fnp.asarray(A), csr, coo, csr.tocsc(), csr.todok(), kind(A)]
    sources += [(coo.data, coo.coords), (csr.data, csr.indices, csr.indptr)]
    sources += [
        (list(coo.data), np.array(coo.coords, "u1")),
        (coo.data, fnp.array(coo.coords) * 1.0),
    ]
    for source in sources:
        same(matrix := kind(source, shape=A.shape), A)
        assert (type(matrix), matrix.nnz) == (kind, csr.nnz)
    same(kind((2, 3)), np.zeros((2, 3)))
    assert kind(([1], ([2], [4]))).shape == (3, 5)
    assert kind(csr, dtype="f4").dtype == kind((2, 3), dtype="f4").dtype == "f4"
    back = kind(A).to_scipy()
    assert (type(back).__name__, (back != csr).nnz) == (kind.__name__, 0)
    assert np.array_equal(kind(A).tocoo().coords, coo.coords)
    assert np.array_equal(kind(A).tocsr().indptr, csr.indptr)


def test_duplicates_are_summed(run):
    values, wanted = np.array([1.0, 2, 4, 8]), [[2.0, 9.0], [0.0, 4.0]]
    for pattern in [(([0, 0, 1, 0], [1, 0, 1, 1]),), ([1, 0, 1, 1], [0, 3, 4])]:
        given = values if len(pattern) == 1 else values[[0, 1, 3, 2]]
        matrix = run(lambda v, pattern=pattern: sparse.csr_array((v, *pattern)))(given)
        same(matrix, wanted)
        assert matrix.nnz == 3
    same(sparse.coo_array(scipy.sparse.coo_array((values, ([0, 0, 1, 0], [1, 0, 1, 1])))), wanted)


@pytest.mark.parametrize(
    ("source", "phrase"),
    [
        (([1.0], ([2], [0])), "row index 2 is out of range"),
        (([1.0], ([0], [-1])), "column index -1 is out of range"),
        (([1.0], ([0], [2**40])), "out of range"),
        (([1.0], ([0], np.array([2**63], "u8"))), "out of range"),
        (([1.0], [2], [0, 1, 1]), "column index 2 is out of range"),
        (([1.0], [0], [0, 2, 1]), "`indptr`"),
        (([1.0], [0], [0, 1]), "`indptr`"),
        (([1.0, 2.0], ([0], [0])), "one length"),
        (([1.0], ([0.5], [0])), "whole numbers"),
        (np.ones(2), "two axes"),
        (np.ones((3, 2)), "`shape` is (2, 2)"),
    ],
)
def test_bad_entries_are_refused(source, phrase):
    with refused(ValueError, phrase):
        sparse.csr_array(source, shape=(2, 2))


def test_a_pattern_must_be_known():
    with refused(funcarr.TracerValueError, "pattern of a sparse array"):
        jit(lambda k: sparse.csr_array(([1.0], (k, k)), (3, 3)))(np.array([1]))
    made = jit(lambda v: sparse.csr_array((v, (fnp.arange(2), fnp.arange(2)))))(np.ones(2))
    same(made, np.eye(2))


def test_a_zero_that_is_differentiated_is_an_entry():
    close(grad(lambda a: sparse.csr_array(a).sum())(np.eye(2)), np.ones((2, 2)))
    assert jit(lambda: sparse.csr_array(fnp.eye(9)))().nnz == 9


OPERATIONS = {
    "sums": lambda a, b: (a + b - 2 * a) / 3 + (-b) * np.float64(0.5) + sum([a, a]),
    "products": lambda a, b: (a * b).T @ abs(a) + a.T @ b,
    "scaling": lambda a, b: np.arange(7.0) * a / fnp.arange(1.0, 6)[:, None] + B * b,
    "dense sums": lambda a, b: (a - B) + (B - b) + (fnp.asarray(B) + a),
    "reductions": lambda a, b: a.sum() + a.sum(0) + a.sum(-1)[:, None] + a.trace(1),
    "diagonals": lambda a, b: fnp.concatenate([a.diagonal(k) for k in (-9, -2, 0, 4)]),
    "parts": lambda a, b: a[1:, ::2] + b[np.array([4, 0, 0, 2])][:, [6, 1, 2, 2]] * a[1, 2],
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_arithmetic(name, run):
    found = run(OPERATIONS[name])(sparse.csr_array(A), sparse.coo_array(B))
    found = found.toarray() if sparse.issparse(found) else found
    np.testing.assert_allclose(found, OPERATIONS[name](A, B), 1e-12, 1e-14)


def test_arithmetic_with_scipys():
    ours, theirs = sparse.csr_array(A), scipy.sparse.csr_array(B)
    same(theirs + ours - (theirs - ours) + (ours - theirs), 3 * A - B)
    same(theirs.T @ ours + ours.T @ theirs, B.T @ A + A.T @ B)
    same(ours * theirs, A * B)
    same(ours - sparse.csr_array(B != 0, dtype="u1"), A - (B != 0))
    with refused(TypeError, "ambiguous"):
        scipy.sparse.csr_matrix(B) * ours
    with refused(ValueError, "(5, 7) and (7, 5)"):
        ours + theirs.T
    with refused(ValueError, "(5, 7) and (5,)"):
        ours @ np.ones(5)
    with refused(NotImplementedError, "toarray"):
        ours + 1


def test_a_change_to_scipys_matrix_is_seen():
    matrix, x = scipy.sparse.csr_array(np.eye(3)), fnp.arange(3.0)
    close(matrix @ x, [0.0, 1, 2])
    matrix.data[1] = 5
    close(matrix @ x, [0.0, 5, 2])
    matrix.indices[0] = 2
    close(matrix @ x, [2.0, 5, 2])


def test_it_is_a_pytree_whose_pattern_is_static():
    matrix, traces = sparse.csr_array(A), []
    assert funcarr.tree.leaves(matrix)[0] is matrix.data
    total = jit(lambda a: traces.append(a) or a.sum())
    for again in (2 * A, pickle.loads(pickle.dumps(matrix)), copy.deepcopy(matrix)):
        total(sparse.csr_array(again))
    assert len(traces) == 1
    close(total(sparse.csr_array(B)), B.sum())
    stack = vmap(lambda scale: scale * matrix)(np.arange(3.0))
    close(vmap(lambda a: a @ np.ones(7))(stack), np.outer(np.arange(3.0), A.sum(1)))
    with refused(ValueError, "vmap"):
        stack @ np.ones(7)


@pytest.mark.parametrize(
    ("diagonals", "options"),
    [
        ([1.0, 2.0], {}),
        ([1.0, 2.0], {"offsets": -1}),
        ([[1.0, 2.0, 3.0], [4.0, 5.0]], {"offsets": [0, 1]}),
        ([1.0, -2.0, [1.0, 3.0, 4.0, 9.0]], {"offsets": [-1, 0, 2], "shape": (3, 5)}),
        (np.arange(6.0).reshape(2, 3), {"offsets": np.array([1, -1]), "dtype": "f4"}),
    ],
)
def test_diags_array(diagonals, options):
    found, wanted = (x.diags_array(diagonals, **options) for x in (sparse, scipy.sparse))
    same(found, wanted.toarray())
    assert found.dtype == wanted.dtype


def test_eye_array_and_kron():
    same(sparse.eye_array(3, 5, k=-1, format="coo"), np.eye(3, 5, -1))
    same(sparse.kron(A, scipy.sparse.csr_array(B.T)), np.kron(A, B.T))
    assert sparse.diags_array([fnp.ones(2, "f4"), 1], offsets=[0, 1]).dtype == "f4"
    with refused(ValueError, "needs 1 or 3 values"):
        sparse.diags_array([1.0, 2.0], shape=(3, 3))
    with refused(ValueError, "offset 4"):
        sparse.eye_array(3, k=4)
    with refused(ValueError, "distinct offsets"):
        sparse.diags_array([1.0, 2.0], offsets=[0, 0], shape=(3, 3))

    def f(d):
        line = sparse.diags_array([d, d[1:] ** 2], offsets=[0, 1])
        return (sparse.kron(line, line.T) + sparse.eye_array(9)) @ fnp.tile(d, 3)

    check_grads(f, (fnp.array([0.0, 1.0, 2.0]),), 2)
