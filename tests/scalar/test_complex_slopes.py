"""The generated complex functions that are not one of NumPy's of a single operand."""

import numpy as np
import pytest

import funcarr
import funcarr.numpy as fnp
from funcarr import primitives
from tests.scalar.test_complex import arguments, grid

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.skipif(np.finfo(np.longdouble).nmant < 60, reason="needs extended precision"),
]
both_widths = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


def ulps(found, exact):
    """Of the worse part, in ulp of the modulus, where that is finite."""
    error, size = np.asarray(found) - exact, abs(exact.astype(found.dtype))
    return (np.maximum(abs(error.real), abs(error.imag)) / np.spacing(size))[np.isfinite(size)]


@both_widths
def test_the_slope_of_tanh_is_within_2_ulp(dtype):
    z = np.append(arguments(dtype, 100), [np.pi / 2 * 1j, 1e-20 + np.pi / 2 * 1j]).astype(dtype)
    exact = np.where(abs(z.real) > 1000, 0, np.cosh(z.astype(np.clongdouble)) ** -2)
    assert ulps(funcarr.jit(primitives.tanh_slope)(z), exact).max() <= 2


@both_widths
def test_sign_is_numpys(dtype):
    sizes = np.array([0, 1e-40, 1e-20, 1, 3, 1e30, np.inf])
    z = grid(np.array([*sizes, *-sizes, np.nan]), dtype)
    for part in (np.real, np.imag):
        found = part(np.asarray(funcarr.jit(fnp.sign)(z)))
        np.testing.assert_allclose(found, part(np.sign(z)), 2 * np.finfo(dtype).eps, 1e-44)
