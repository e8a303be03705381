"""Generated complex functions, against NumPy's in extended precision."""

import mpmath
import numpy as np
import pytest

import funcarr
import funcarr.numpy as fnp
from funcarr.scalar.math import complexes

NAMES = [name for name, x in vars(complexes).items() if getattr(x, "__name__", "") == "lower"]
NAMES.remove("tanh_slope")  # NumPy lacks it: see test_complex_slopes.py
assert "exp" in NAMES

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.skipif(np.finfo(np.longdouble).nmant < 60, reason="needs extended precision"),
    pytest.mark.parametrize("name", NAMES),
    pytest.mark.parametrize("dtype", [np.complex64, np.complex128]),
]


def grid(values, dtype):
    z = np.empty((len(values), len(values)), dtype)
    z.real, z.imag = values[:, None], values
    return z.ravel()


def exact_log1p(z):
    """NumPy rounds 1 + z."""
    result, x, y = np.log1p(z), z.real, z.imag
    result.real = np.where(abs(z) < 0.5, np.log1p(2 * x + x * x + y * y) / 2, np.log(1 + z).real)
    return result


def exact_exp2(z):
    """NumPy rounds z ln 2, so whole turns are taken off first."""
    heights, places = np.unique(abs(z.imag), return_inverse=True)
    with mpmath.workprec(1200):
        angles = [mpmath.fmod(float(y) * mpmath.ln2, 2 * mpmath.pi) for y in heights]
        angles = np.array([mpmath.nstr(angle, 25) for angle in angles], np.longdouble)
    result = np.exp(1j * angles[places] * np.sign(z.imag))
    result.real *= np.exp2(z.real)
    result.imag *= np.exp2(z.real)
    return np.where((abs(z.imag) > 1) & np.isfinite(z.imag), result, np.exp2(z))


def exact_expm1(z):
    """On the real axis NumPy's overflow meets a zero. A part that underflows has the sign of x."""
    result = np.expm1(z)
    result.imag = np.where(np.isfinite(z) & (z.imag == 0), z.imag, result.imag)
    result.real = np.where((z.real == 0) & (abs(z.imag) < 1e-300), z.real, result.real)
    return result


def both(name, z):
    mended = {"log1p": exact_log1p, "exp2": exact_exp2, "expm1": exact_expm1}
    exact = mended.get(name, getattr(np, name))(z.astype(np.clongdouble))
    return np.asarray(funcarr.jit(getattr(fnp, name))(z)), exact, exact.astype(z.dtype)


def test_special_values_and_extremes_are_those_of_c(name, dtype):
    info = np.finfo(dtype)
    small = [0, info.smallest_subnormal, info.tiny, info.tiny**0.5, info.eps, 0.5, 1 - info.epsneg]
    sizes = [*small, 1, 1 + info.eps, 2, 89, 710, 800, 1420, info.max**0.5, info.max, np.inf]
    z = grid(np.array([*sizes, *np.negative(sizes), np.nan], info.dtype), dtype)
    if name == "exp2":  # this times ln 2 has no digits, which shows only in the lesser part
        z = z[abs(z.imag) != np.finfo(float).smallest_subnormal]
    got, _, wanted = both(name, z)
    is_finite = np.isfinite(z)  # elsewhere C leaves some signs open
    for part in (np.real, np.imag):
        tolerances = 4 * info.eps, 2 * info.smallest_subnormal
        np.testing.assert_allclose(abs(part(got)), abs(part(wanted)), *tolerances)
        has_sign = (is_finite | ~np.isnan(wanted) & (wanted != 0)) & ~np.isnan(z)
        assert np.array_equal(np.signbit(part(got))[has_sign], np.signbit(part(wanted))[has_sign])


def arguments(dtype, count, seed=0):
    """Grids at ordinary sizes, at every size and around the branch points, and two circles."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)

    def spread(low, high):
        return rng.choice([-1, 1], count) * 2 ** rng.uniform(low, high, count)

    ordinary, anywhere = spread(-10, 5), spread(info.minexp - info.nmant, info.maxexp)
    near = rng.integers(-1, 2, count) + spread(-info.nmant - 10, 0)
    circle = np.exp(1j * ordinary) * (1 + spread(-50, -5))
    grids = [grid(values, dtype) for values in (ordinary, spread(-2, 1), anywhere, near)]
    return np.concatenate([*grids, circle, circle - 1, 1 + 1e15j * ordinary]).astype(dtype)


def errors(name, z):
    """Of the worse part, in ulp of the modulus. Results that overflow count as right."""
    got, exact, wanted = both(name, z)
    error = np.maximum(abs((got - exact).real), abs((got - exact).imag))
    return np.where(np.isfinite(abs(wanted)), error / np.spacing(abs(wanted)), 0)


def test_each_part_is_within_2_ulp_of_the_modulus(name, dtype):
    z = arguments(dtype, 150)
    found = errors(name, z)
    assert found.max() <= 2, z[found.argmax()]
