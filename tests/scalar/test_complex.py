"""Generated complex functions, against NumPy's in extended precision."""

import numpy as np
import pytest

import funcarr
import funcarr.numpy as fnp

every_function = pytest.mark.parametrize(
    "name", ["exp", "log", "sqrt", "sin", "cos", "sinh", "cosh", "tanh"]
)
every_dtype = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


def grid(values, dtype):
    z = np.empty((len(values), len(values)), dtype)
    z.real, z.imag = values[:, None], values
    return z.ravel()


def both(name, z):
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(z.astype(np.clongdouble))
        return np.asarray(funcarr.jit(getattr(fnp, name))(z)), exact, exact.astype(z.dtype)


@every_function
@every_dtype
def test_special_values_and_extremes_are_those_of_c(name, dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 1, 2, 89, 710, 800, 1420, info.max, np.inf]
    z = grid(np.array([*sizes, *np.negative(sizes), np.nan], info.dtype), dtype)
    got, _, wanted = both(name, z)
    is_finite = np.isfinite(z)  # elsewhere C leaves some signs open
    for part in (np.real, np.imag):
        tolerances = 4 * info.eps, 2 * info.smallest_subnormal
        np.testing.assert_allclose(abs(part(got)), abs(part(wanted)), *tolerances)
        has_sign = (is_finite | ~np.isnan(wanted) & (wanted != 0)) & ~np.isnan(z)
        assert np.array_equal(np.signbit(part(got))[has_sign], np.signbit(part(wanted))[has_sign])


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 60, reason="needs extended precision")
@every_function
@every_dtype
def test_each_part_is_within_2_ulp_of_the_modulus(name, dtype):
    rng = np.random.default_rng(0)
    values = rng.normal(size=600) * 10 ** rng.uniform(-3, 1.3, 600)
    circle = np.exp(1j * values) * (1 + 1e-9 * values[::-1])
    z = np.concatenate(
        [
            grid(values, dtype),
            circle.astype(dtype),
            (1 + 1e15j * values).astype(dtype)[: 600 * (name == "exp")],
        ]
    )
    got, exact, wanted = both(name, z)
    error = np.maximum(abs((got - exact).real), abs((got - exact).imag))
    worst = np.max(error / np.spacing(abs(wanted)))
    assert worst <= 2
