"""Log-probabilities and log tails at extreme arguments, with two derivatives, against mpmath."""

import numpy as np
import pytest

from funcarr import grad, jit, vmap
from funcarr.scipy import special, stats
from tests.functions import exact_stats
from tests.functions.exact_stats import derivatives, mp, reference

# Each number is exact in single precision, or else is rounded before the reference sees it.
DENSITIES = {
    "poisson": [(3_000_100, 3e6), (2, 3.5), (1e12, 1.00001e12), (5000, 1e-15)],
    "binom": [(3_001_000, 1e7, 0.3), (0, 1e9, 1e-15), (3, 1e9, 1e-9), (2, 5, 0.3)],
    "nbinom": [(7_004_000, 3e6, 0.3), (5, 1e7, 1 - 2**-20), (0, 1e6, 1 - 2**-20)],
    "betabinom": [(3_002_000, 1e7, 3e6, 7e6), (2, 10, 3e5, 7e5), (1, 4, 2, 3)],
    "gamma": [(3.001e6, 3e6), (1e-10, 1e-15), (1.00002e10, 1e10)],
    "chi2": [(3.001e6, 3e6)],
    "beta": [(0.3001, 3e6, 7e6), (1e-9, 3, 1e10), (1e-12, 1.5, 1e5)],
    "t": [(2, 1e12), (1e15, 3), (0.5, 3e4), (2, 3)],
    "cauchy": [(1e15,)],
    "logistic": [(1e-10,), (-60,)],
    "truncnorm": [(1000.001, 1e3, 2e3), (1e-11, -1e-10, 2e-10), (-40.1, -41, -40)],
    "vonmises": [(2e-3, 1e6), (1e-5, 1e12), (1, 0.5)],
}
TAILS = {
    "gamma": [(900, 3), (1e-15, 40), (1e10, 3), (2.95e6, 3e6), (0.99995e10, 1e10)],
    "chi2": [(4000, 3), (1e-15, 90)],
    "poisson": [(500, 2), (3, 1e4), (3_100_000, 3e6)],
    "beta": [(1e-15, 40, 3), (0.999, 3, 400), (0.31, 3e6, 7e6)],
    "binom": [(10, 1e5, 0.3), (9e4, 1e5, 0.3)],
    "nbinom": [(1e5, 3, 0.3), (2, 3e3, 0.3)],
    "t": [(-1e15, 30), (50, 1e4), (-50, 1e12), (3, 1e12)],
    "gennorm": [(-40, 2), (1e4, 1.5)],
    "cauchy": [(-1e15,), (1e15,)],
    "gumbel_r": [(30,), (-5,)],
    "truncnorm": [(1000.001, 1e3, 2e3), (-1 + 2**-20, -1, 2), (49.995, 3, 50)],
}
BEYOND_SINGLE = [
    ("t", "logpdf", (1e200, 3)), ("t", "logsf", (1e200, 0.01)), ("cauchy", "logcdf", (-1e200,)),
    ("gamma", "logsf", (1e60, 3)), ("gamma", "logcdf", (1e-200, 3)),
    ("poisson", "logpmf", (1e15 + 3e7, 1e15)), ("binom", "logpmf", (3e14 + 1e7, 1e15, 0.3)),
]  # fmt: skip
FIRST_REAL_ARGUMENT = {"poisson": 1, "binom": 2, "nbinom": 1, "betabinom": 2}
CASES = [
    *((name, "logpmf" if name in FIRST_REAL_ARGUMENT else "logpdf") for name in DENSITIES),
    *((name, tail) for name in TAILS for tail in ("logcdf", "logsf")),
]


def assert_exact(function, exact, points, positions, run=lambda f: f, curvature=None):
    """The value and the slopes at each point, and the second derivative in one argument."""
    rtol, tiny = (1e-4, 1e-33) if points.dtype == np.float32 else (1e-8, 1e-300)

    def everything(*args):
        second = [] if curvature is None else [grad(grad(function, curvature), curvature)(*args)]
        return [function(*args), *grad(function, tuple(positions))(*args), *second]

    found = run(vmap(everything))(*points.T)
    assert {x.dtype for x in found} == {points.dtype}
    for point, row in zip(points, np.transpose(found)):
        known = {k: derivatives(exact, point, k) for k in positions}
        second = [] if curvature is None else [known[curvature][2]]
        expected = [known[positions[0]][0], *(known[k][1] for k in positions), *second]
        np.testing.assert_allclose(row, np.array(expected, float), rtol, tiny, err_msg=str(point))


@pytest.mark.parametrize(("family", "name"), CASES)
@pytest.mark.parametrize(("dtype", "run"), [("f4", jit), ("f8", lambda f: f)], ids=["jit", "eager"])
def test_against_mpmath(family, name, dtype, run):
    points = np.array((DENSITIES if name.startswith("logp") else TAILS)[family], dtype)
    positions = range(FIRST_REAL_ARGUMENT.get(family, 0), points.shape[1])
    # A tail has one derivative in a shape.
    curvature = None if run is jit else 2 if family == "nbinom" else positions[0]
    function = getattr(getattr(stats, family), name)
    assert_exact(function, reference(family, name), points, positions, run, curvature)


@pytest.mark.parametrize(("family", "name", "point"), BEYOND_SINGLE)
def test_beyond_the_range_of_single_precision(run, family, name, point):
    function = getattr(getattr(stats, family), name)
    positions = range(FIRST_REAL_ARGUMENT.get(family, 0), len(point))
    assert_exact(function, reference(family, name), np.array([point], float), positions, run)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_vectors_of_large_counts(run, dtype):
    def multinomial(k, n, p):
        return stats.multinomial.logpmf([k, n - k], n, [p, 1 - p])

    def dirichlet(x, a, b):
        return stats.dirichlet.logpdf([x, 1 - x], [a, b])

    counts = np.array([(2_501_000, 1e7, 0.25), (2, 9, 0.25), (0, 500, 2**-20)], dtype)
    assert_exact(multinomial, reference("binom", "logpmf"), counts, [2], run)
    shapes = np.array([(0.25, 1.001e6, 3e6), (0.25, 2, 3)], dtype)
    assert_exact(dirichlet, reference("beta", "logpdf"), shapes, [0, 1, 2], run)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_special_functions_underneath(run, dtype):
    def check(function, exact, points, positions):
        assert_exact(function, exact, np.array(points, dtype), positions, run)

    check(special.betaln, exact_stats.betaln, [(1e12, 0.5), (3, 9e5), (2, 1e-10)], [0, 1])
    check(special.betaln, lambda a, b: exact_stats.betaln(a, b).real, [(-0.25, 1e12)], [0, 1])
    lower = lambda a, x: mp.exp(exact_stats.gamma_tails(x, a)[0])
    check(special.gammainc, lower, [(1e10, 0.99995e10)], [0, 1])
    scaled = lambda v, x: mp.besseli(v, x) * mp.exp(-abs(x))
    check(special.i0e, lambda x: scaled(0, x), [(1e12,), (-1e5,)], [0])
    check(special.i1e, lambda x: scaled(1, x), [(1e12,), (-1e5,)], [0])
    check(special.ive, scaled, [(2.5, 1e8)], [1])
    check(special.kve, lambda v, x: mp.besselk(v, x) * mp.exp(x), [(2.5, 1e8)], [1])
