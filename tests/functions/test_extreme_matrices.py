"""`expm` of matrices that are huge, tiny or badly scaled, entry by entry against mpmath."""

import mpmath
import numpy as np
import pytest

from funcarr import grad, vmap
from funcarr.scipy.linalg import expm, expm_frechet

mp = mpmath.mp.clone()
mp.dps = 40


def graded(size):
    a, scales = np.random.default_rng(0).normal(size=(4, 4)), size ** np.array([0, 0.3, 1, 0.6])
    return a * scales / scales[:, None]


def matrices(big):
    return {
        "companion": [[-0.2, -3e8, -5e17], [1e-11, 0, 0], [0, 1e-11, 0]],
        "upper": [[1, big], [0, -1]],
        "lower": [[1, 0, 0], [big**0.5, -2, 0], [3, big**0.5, 0.5]],
        "exchange": [[0, big], [1 / big, 0]],
        "graded": graded(big),
        "mildly graded": graded(500.0),
        "stiff": [[-big, 1], [0, 1]],
        "decay chain": [[-1e7, 0, 0], [1e7, -30, 0], [0, 30, -1e-3]],
        "tiny": np.array([[1, 2], [3, 4]]) / big,
        "nilpotent": [[0, big**0.5, 0], [0, 0, big**0.5], [0, 0, 0]],
    }


def exact(a):
    return np.array(mp.expm(mp.matrix(a.tolist())).tolist(), complex)


@pytest.fixture(params=[("f4", 1e30, 5e-5), ("f8", 1e200, 2e-11)], ids=["single", "double"])
def precision(request):
    return request.param


def test_values(run, precision):
    (dtype, big, rtol), function = precision, run(expm)
    for name, a in matrices(big).items():
        a = np.array(a, dtype)
        for m in (a, a.T):
            np.testing.assert_allclose(function(m), exact(m).real, rtol, err_msg=name)


def test_a_stack_of_ordinary_and_extreme_complex_matrices(run):
    stack = np.array([[[1j, 2], [3, 4]], [[1j, 1e100], [0, -1]], [[-1e30, 1], [1, 1j]]])
    for function in (expm, vmap(expm)):
        np.testing.assert_allclose(run(function)(stack), list(map(exact, stack)), 1e-12)


@pytest.mark.parametrize("name", ["upper", "exchange", "stiff"])
def test_derivatives(run, precision, name):
    dtype, big, rtol = precision
    a = np.array(matrices(big**0.5)[name], dtype)
    n, corner = len(a), np.zeros_like(a)
    corner[0, -1] = 1
    along = lambda a, e: exact(np.block([[a, e], [0 * a, a]]))[:n, n:].real
    np.testing.assert_allclose(run(expm_frechet)(a, corner.T)[1], along(a, corner.T), 10 * rtol)
    slopes = run(grad(lambda a: expm(a)[0, -1]))(a)
    np.testing.assert_allclose(slopes, along(a.T, corner), 10 * rtol)
