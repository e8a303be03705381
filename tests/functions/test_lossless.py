"""Functions refuse what they would otherwise lose without a word."""

import numpy as np
import pytest
import scipy.sparse

import funcarr
import funcarr.numpy as fnp
from funcarr import jit, lax, random, vmap
from funcarr.scipy import linalg
from funcarr.scipy.integrate import odeint

X, KEY = np.ones(3), random.key(0)


@pytest.mark.parametrize(
    "call",
    [
        lambda z: linalg.dft(3, dtype=float),
        lambda z: fnp.asarray(z, float),
        lambda z: fnp.full(2, np.complex128(1j), float),
        lambda z: fnp.sum(z, dtype=float),
        lambda z: fnp.mean(z, dtype=float),
        lambda z: fnp.nanmean(z, dtype=float),
        lambda z: fnp.cov(z, dtype=float),
        lambda z: fnp.insert(X, 0, z),
        lambda z: fnp.geomspace(1, z, 3, dtype=float),
        lambda z: lax.full((2, 3), z, float),
        lambda z: lax.full_like(X, z[0]),
        lambda z: lax.pad(X, z[0], [(1, 1, 0)]),
        lambda z: lax.reduce(X, z[0], lambda a, b: a + 2 * b, [0]),
        lambda z: lax.dot(z, z, preferred_element_type=float),
        lambda z: fnp.matmul(z, z, preferred_element_type=float),
        lambda z: fnp.einsum("i,i", z, z, preferred_element_type=float),
        lambda z: fnp.convolve(z, z, preferred_element_type=float),
        lambda z: fnp.linspace(0, z, 3, dtype=float),
        lambda z: fnp.gradient(X, z[0]),
        lambda z: fnp.polyfit(X, X, 0, w=z),
        lambda z: random.gamma(KEY, z),
        lambda z: random.uniform(KEY, (3,), maxval=z),
        lambda z: random.multivariate_normal(KEY, z, np.eye(3)),
    ],
)
def test_imaginary_parts_are_not_dropped(run, call):
    with pytest.raises(TypeError, match="imaginary"):
        run(call)(fnp.array([1j, 2, 3]))


def test_an_explicit_conversion_warns():
    with pytest.warns(np.exceptions.ComplexWarning):
        assert lax.convert_element_type(fnp.array(2 + 1j), float) == 2
    with pytest.warns(np.exceptions.ComplexWarning):
        assert fnp.array(2 + 1j).astype(float) == 2


def test_python_integers_must_fit(run):
    with pytest.raises(OverflowError):
        lax.full((), 300, np.int8)
    with pytest.raises(OverflowError, match="32 bits"):
        run(lambda n: random.fold_in(KEY, n))(2**32)


def test_delete_checks_that_positions_are_unique():
    delete = jit(lambda i: fnp.delete(X, i, assume_unique_indices=True))
    with pytest.raises(ValueError, match="some repeat"):
        delete(fnp.array([2, -1]))


def test_reshape_without_a_copy():
    x = fnp.arange(6).reshape(2, 3)
    assert fnp.reshape(x, 6, copy=False).tolist() == list(range(6))
    with pytest.raises(ValueError, match="without a copy"):
        fnp.reshape(x.T, 6, copy=False)
    assert jit(lambda x: fnp.reshape(x.T, 6, copy=False))(x).tolist() == [0, 3, 1, 4, 2, 5]


@pytest.mark.parametrize("method", ["svd", "eigh"])
def test_a_covariance_that_is_indefinite_gives_nan(method):
    draw = lambda cov: random.multivariate_normal(KEY, X[:2], np.array(cov), method=method)
    assert np.isnan(draw([[0.0, 1], [1, 0]])).all()
    assert np.isnan(draw([[1.0, 2], [2, 1]])).all()
    assert np.isfinite(draw([[1.0, 1], [1, 1]])).all()


def test_the_sparse_jacobian_of_a_batch_of_equations_is_diagonal():
    end = vmap(lambda k: odeint(lambda y, t: -k * y, 1.0, np.array([0.0, 1.0]))[1])
    found = funcarr.sparse_jacobian(end)(np.arange(4.0))
    assert found.nnz == 4
    assert abs(found + scipy.sparse.diags_array(np.exp(-np.arange(4.0)))).max() < 1e-6
