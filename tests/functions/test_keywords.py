"""Arguments by the names, and in the places, that JAX gives them."""

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import dtypes, lax
from funcarr.flatten_util import ravel_pytree
from funcarr.scipy import linalg, stats
from tests.checks import close, refused

X, A = np.array([0.25, 0.625]), np.array([[2.0, 1.0], [1.0, 3.0]])


@pytest.mark.parametrize(
    "function, named",
    [
        (lax.clamp, {"min": 0.3, "x": X, "max": 0.5}),
        (lax.sub, {"x": X, "y": 2.0}),
        (lax.polygamma, {"m": 1.0, "x": X}),
        (np.fmax, {"x1": X, "x2": 0.5}),
        (np.gcd, {"x1": 4, "x2": 6}),
        (np.trunc, {"x": 4 * X}),
        (np.empty_like, {"prototype": X}),
        (X.astype, {"dtype": "float32"}),
        (stats.logistic.isf, {"x": X, "loc": 1.0}),
        (stats.logistic.isf, {"q": X}),
        (stats.gumbel_r.ppf, {"p": X}),
    ],
)
def test_by_name_as_by_position(function, named):
    for _ in range(3):  # the later calls are planned
        close(function(**dict(reversed(named.items()))), function(*named.values()))


def test_either_name_of_a_tree():
    close(ravel_pytree(pytree=[X])[0], ravel_pytree(tree=[X])[0])


def test_a_misspelt_name_is_refused():
    with pytest.raises(TypeError, match="'z'"):
        lax.sub(X, z=X)


def test_options_by_position():
    lower = np.tril(A)
    close(linalg.solve(lower, X, True, False, False, False, True, "pos"), linalg.solve(A, X))
    close(linalg.eigh(A, None, True, True, False, False, True, (1, 1)), np.linalg.eigvalsh(A)[1:])


def test_dtypes():
    assert funcarr.dtypes.canonicalize_dtype(float) == numpy.float64
    assert dtypes.canonicalize_dtype(np.float32) == numpy.float32
    kinds = [dtypes.scalar_type_of(x) for x in (True, X, dtypes.bfloat16, "uint8", 1j)]
    assert kinds == [bool, float, float, int, complex]
    assert not dtypes.issubdtype(a=funcarr.random.key(0).dtype, b=dtypes.prng_key)


def test_what_lax_cannot_do_is_refused(run):
    with refused(NotImplementedError, "sort"):
        lax.linalg.schur(A, sort_eig_vals=True)
    with refused(ValueError, "lengths (3,)"):
        lax.fft(X, "fft", (3,))
    with pytest.raises(IndexError, match="pivot 7"):
        run(lambda x: lax.linalg.lu_pivots_to_permutation(x, 3))(np.array([1, 7]))
