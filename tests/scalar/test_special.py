"""The generated special functions, run as native code."""

import numpy as np
import pytest

from funcarr import primitives
from funcarr.scalar import special
from tests.scalar.accuracy import mp, sample
from tests.scalar.special_accuracy import FUNCTIONS, compiled, poch, worst
from tests.scalar.test_math import assert_same_bits, special_values

STEPS = [-180.5, -7.3, -3, -2.5, -1, -0.25, 0, 1e-5, 0.5, 1, 2, 2.5, 3, 30.2, 200, 1e6]
# SciPy's values at the infinities follow no rule for these.
GRIDS = {
    "poch": (STEPS, STEPS),
    "zeta": ([-1, 0.5, 1, 1.5, 2, 3, 40, np.nan], [0.25, 1, np.inf, np.nan, *STEPS[::2]]),
    "whole_polygamma": ([0, 1, 2, 3, 21], [*STEPS, np.inf, np.nan]),
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return np.dtype(request.param)


@pytest.mark.parametrize("case", FUNCTIONS)
def test_within_the_documented_bound(case, dtype):
    error, args = worst(case, dtype, 20_000 if dtype == np.float32 else 150)
    assert error <= (2 if case == "erf" else 8), args


@pytest.mark.parametrize("name", sorted({*special.__all__} - {*GRIDS}))
def test_special_values(name, dtype):
    args = special_values(dtype, 2 if name == "betaln" else 1)
    if name == "betaln":
        args = [x[np.isfinite(args[0] + args[1]) & (np.minimum(*args) > 1e-30)] for x in args]
    actual = compiled(name, *[dtype] * len(args))(*args)
    expected = getattr(primitives, name).evaluate(*args)
    info = np.finfo(dtype)
    atol = 16 * info.eps if name == "betaln" else info.tiny
    np.testing.assert_allclose(actual, expected, max(16 * info.eps, 1e-11), atol)


@pytest.mark.parametrize("name", GRIDS)
def test_poles_and_negative_arguments(name, dtype):
    args = [x.ravel().astype(dtype) for x in np.meshgrid(*GRIDS[name])]
    expected = getattr(primitives, name).evaluate(*args)
    if name == "zeta":
        expected[np.isnan(args[0])] = np.nan
    found, info = compiled(name, dtype, dtype)(*args), np.finfo(dtype)
    wrong = ~np.isclose(found, expected, max(4 * info.eps, 1e-9), info.tiny, equal_nan=True)
    assert not np.transpose([*args, found, expected])[wrong].tolist()


def test_poch_of_large_arguments():
    rng = np.random.default_rng(0)
    z, m = 2 ** rng.uniform(-5, 50, 400), rng.uniform(-20, 20, 400)
    z[:100], m[:100] = rng.uniform(0, 400, 100), rng.uniform(0, 100, 100)
    z[100:200] = rng.uniform(-1000, 0, 100).round(1) + 1 / 64
    m[100:200] = (z + m)[100:200] - z[100:200]  # or the rounded sum would count, near a pole
    expected = [float(poch(mp.mpf(a), mp.mpf(b))) for a, b in zip(z, m)]
    np.testing.assert_allclose(compiled("poch", z.dtype, z.dtype)(z, m), expected, 1e-12)


@pytest.mark.parametrize("case", FUNCTIONS)
def test_one_lane_gives_the_same_bits(case, dtype):
    args = sample(FUNCTIONS[case].draws, 500, dtype)
    routine = case.split()[0], *[dtype] * len(args)
    assert_same_bits(compiled(*routine, lanes=1)(*args), compiled(*routine)(*args))


def test_roots_and_limits_are_exact(dtype):
    assert compiled("lgamma", dtype)([1, 2]).tolist() == [0, 0]
    assert compiled("gamma", dtype)([1, 2, 6, 11]).tolist() == [1, 1, 120, 3628800]
    assert compiled("erf", dtype)([-7, 7]).tolist() == [-1, 1]
    assert compiled("erfc", dtype)([0]) == compiled("i0", dtype)([0]) == 1
    rising = compiled("poch", dtype, dtype)([3, 30, 1000, -5, -2], [2, 3, 2, 3, 3])
    assert rising.tolist() == [12, 29760, 1001000, -60, 0]
    assert compiled("ndtr", dtype)([0]) == 0.5
    assert compiled("ndtri", dtype)([0.5]) == 0
    assert_same_bits(compiled("erf", dtype)([0.0, -0.0]), np.array([0.0, -0.0], dtype))


def test_betaln_of_negative_numbers(dtype):
    a, b = np.array([[-2, 2, -1.5, -2, -2, -2], [1, -5, 2, 0.5, 3, -1]], dtype)
    expected = primitives.betaln.evaluate(a, b)
    np.testing.assert_allclose(compiled("betaln", dtype, dtype)(a, b), expected, 1e-5)
