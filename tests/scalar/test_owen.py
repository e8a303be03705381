"""The generated Owen's T function, against its integral in mpmath."""

import mpmath
import numpy as np
import pytest
import scipy.special

import funcarr
from funcarr.scipy.special import owens_t

compiled = funcarr.jit(owens_t)


@mpmath.workprec(70)
def exact(h, a):
    h, a = mpmath.mpf(float(h)), mpmath.mpf(float(a))
    end = min(a, 10 / h)
    cuts = [0, *(2**-k for k in range(max(int(mpmath.log(end, 2)), 0) + 1, -1, -1))]
    bell = lambda t: mpmath.exp(-((h * end * t) ** 2) / 2) / (1 + (end * t) ** 2)
    area = end * mpmath.quad(bell, cuts, method="gauss-legendre")
    return float(area * mpmath.exp(-h * h / 2) / (2 * mpmath.pi))


def errors(dtype, count):
    """Relative ones. The rule is worst where the poles at ±i and the bell's fall both count."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    h = np.append(2 ** rng.uniform(-10, 5.2, count), rng.uniform(4, 11, count)).astype(dtype)
    a = np.append(2 ** rng.uniform(-12, 12, count), rng.uniform(0.7, 1.1, count)).astype(dtype)
    wanted = np.array([*map(exact, h, a)])
    return abs(np.asarray(compiled(h, a)) - wanted) / np.maximum(wanted, info.tiny)


@pytest.mark.parametrize(("dtype", "bound"), [("f4", 2.0**-23), ("f8", 1e-14)])
def test_within_the_documented_bound(dtype, bound):
    assert errors(dtype, 10).max() < bound


def test_special_values():
    sizes = np.array([0, 1e-200, 0.5, 1, 3, 1e200, np.inf])
    h, a = (x.ravel() for x in np.meshgrid(*[[*sizes, *-sizes, np.nan]] * 2))
    np.testing.assert_allclose(compiled(h, a), scipy.special.owens_t(h, a), 1e-13, 1e-300)
