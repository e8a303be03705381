"""The generated Faddeeva function, against mpmath and SciPy."""

import mpmath
import numpy as np
import scipy.special

import funcarr
from funcarr.scipy.special import wofz
from tests.scalar.test_complex import grid

compiled = funcarr.jit(wofz)


def exact(z):
    with mpmath.workprec(250):
        return complex(mpmath.exp(-(mpmath.mpc(z) ** 2)) * mpmath.erfc(-1j * mpmath.mpc(z)))


def errors(count):
    """Relative to the modulus, and for each part in the upper half plane."""
    rng = np.random.default_rng(0)
    spread = lambda low, high: rng.choice([-1, 1], count) * 2 ** rng.uniform(low, high, count)
    between = lambda size: rng.uniform(-size, size, count)
    x = np.concatenate([between(7), between(25), between(12), spread(-70, 0), spread(0, 35)])
    y = [between(7), between(25), spread(-70, 0), between(9), abs(spread(-9, 35))]
    z = np.append(x + 1j * np.concatenate(y), 1.23456789e9 * (1 - 1j))
    found, wanted = np.asarray(compiled(z)), np.array([*map(exact, z)])
    # Below the real axis, w(z) = 2 exp(-z²) - w(-z) has roots.
    size = np.maximum(abs(wanted), abs(scipy.special.wofz(z.real + 1j * abs(z.imag))))
    parts = [abs(part(found) / part(wanted) - 1)[z.imag > 0] for part in (np.real, np.imag)]
    return abs(found - wanted) / size, np.maximum(*parts)


def test_within_the_documented_bound():
    overall, by_parts = errors(25)
    assert overall.max() < 2e-15
    assert by_parts.max() < 1e-13


def test_axes_and_special_values():
    sizes = np.array([0, 1e-300, 1e-20, 0.125, 0.25, 1, 6.5, 26, 30, 1e10, 1e200, 1.7e308, np.inf])
    z = grid(np.array([*sizes, *-sizes, np.nan]), complex)
    z = z[~((z.imag < -26) & (z.real != 0) & (-z.imag >= abs(z.real)))]  # no angle is right there
    found, expected = np.asarray(compiled(z)), scipy.special.wofz(z)
    for part in (np.real, np.imag):
        wrong = ~np.isclose(part(found), part(expected), 1e-12, 1e-300, equal_nan=True)
        assert not np.transpose([z, found, expected])[wrong].tolist()
