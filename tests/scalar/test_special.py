"""The generated special functions, run as native code."""

import numpy as np
import pytest

from funcarr import primitives
from funcarr.scalar import special
from tests.scalar.accuracy import sample
from tests.scalar.special_accuracy import FUNCTIONS, compiled, worst
from tests.scalar.test_math import assert_same_bits, special_values

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return np.dtype(request.param)


@pytest.mark.parametrize("case", FUNCTIONS)
def test_within_the_documented_bound(case, dtype):
    error, args = worst(case, dtype, 20_000 if dtype == np.float32 else 150)
    assert error <= (2 if case == "erf" else 8), args


@pytest.mark.parametrize("name", special.__all__)
def test_special_values(name, dtype):
    args = special_values(dtype, 2 if name == "betaln" else 1)
    if name == "betaln":
        args = [x[np.isfinite(args[0] + args[1]) & (np.minimum(*args) > 1e-30)] for x in args]
    actual = compiled(name, *[dtype] * len(args))(*args)
    expected = getattr(primitives, name).evaluate(*args)
    info = np.finfo(dtype)
    atol = 16 * info.eps if name == "betaln" else info.tiny
    np.testing.assert_allclose(actual, expected, max(16 * info.eps, 1e-11), atol)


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
    assert compiled("ndtr", dtype)([0]) == 0.5
    assert compiled("ndtri", dtype)([0.5]) == 0
    assert_same_bits(compiled("erf", dtype)([0.0, -0.0]), np.array([0.0, -0.0], dtype))


def test_betaln_of_negative_numbers(dtype):
    a, b = np.array([[-2, 2, -1.5, -2, -2, -2], [1, -5, 2, 0.5, 3, -1]], dtype)
    expected = primitives.betaln.evaluate(a, b)
    np.testing.assert_allclose(compiled("betaln", dtype, dtype)(a, b), expected, 1e-5)
