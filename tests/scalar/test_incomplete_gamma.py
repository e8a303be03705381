"""The generated tails of the gamma distribution and their slope, against mpmath."""

import functools

import numpy as np
import pytest

from funcarr import primitives
from funcarr.scalar.special import incomplete_gamma
from tests.functions.exact_stats import gamma_tails, mp
from tests.scalar.native import compile_scalar

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@functools.cache
def routines():
    tail = compile_scalar(incomplete_gamma.gamma_tail, ["f8"] * 3)
    return {
        "gammainc": lambda a, x: tail(np.ones(len(a)), a, x),
        "gammaincc": lambda a, x: tail(-np.ones(len(a)), a, x),
        "gammainc_grad_a": compile_scalar(incomplete_gamma.gammainc_grad_a, ["f8"] * 2),
    }


def arguments(count):
    """Each method's region, and the borders at which it converges most slowly."""
    rng = np.random.default_rng(0)
    spread = lambda low, high: 2 ** rng.uniform(low, high, count)
    near = lambda x: x * rng.uniform(0.97, 1.03, count)
    modest, large, huge = rng.uniform(3, 13, count), spread(3.5, 10), spread(10, 16)
    return np.concatenate([
        (spread(-4, 4), spread(-4, 5)), (spread(-60, 0), spread(-60, 9)), (spread(-8, 2), near(3)),
        (modest, near(modest)), (large, large * spread(-3, 3)), (large, near(0.302 * large)),
        (large, near(2.357 * large)), (huge, huge + huge**0.5 * rng.uniform(-3, 3, count) ** 3),
    ], axis=1)  # fmt: skip


def exact(a, x):
    """Both tails, and the slope of the lower, from that of the smaller one."""
    a, x, step = mp.mpf(a), mp.mpf(x), mp.mpf(min(a, 1)) * 1e-10
    before, after = (np.array([*map(mp.exp, gamma_tails(x, a + h))]) for h in (-step, step))
    tails, slopes = (before + after) / 2, (after - before) / (2 * step)
    return *tails, slopes[0] if tails[0] < 0.5 else -slopes[1]


def errors(count):
    a, x = arguments(count)
    wanted = np.array([*map(exact, a, x)], float).T
    found = np.array([routine(a, x) for routine in routines().values()])
    return abs(found - wanted) / np.maximum(abs(wanted), 1e-290)


def test_within_the_documented_bound():
    assert errors(5).max() < 1e-12


def test_a_huge_shape_has_the_tails_of_a_normal_distribution():
    a = np.full(4, 1.2345e27)
    x = a + np.array([-3, -0.5, 1, 2]) * a**0.5
    expected = [float(mp.ncdf(z)) for z in (x - a) / a**0.5]
    np.testing.assert_allclose(routines()["gammainc"](a, x), expected, 1e-12)


@pytest.mark.parametrize("name", ["gammainc", "gammaincc", "gammainc_grad_a"])
def test_special_values(name):
    values = [-np.inf, -1, 0, 1e-300, 1e-30, 0.25, 1, 3, 12, 800, 1e30, 1e300, np.inf, np.nan]
    a, x = (v.ravel() for v in np.meshgrid(values, values))
    found, expected = routines()[name](a, x), getattr(primitives, name).evaluate(a, x)
    wrong = ~np.isclose(found, expected, 1e-11, 1e-290, equal_nan=True)
    assert not np.transpose([a, x, found, expected])[wrong].tolist()
