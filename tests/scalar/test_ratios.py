"""Generated functions of factorials and of ratios, against mpmath."""

import numpy as np
import pytest
import scipy.special

from funcarr import grad, jit, primitives
from funcarr.scipy import special
from tests.functions.exact_stats import G, log_choose, mp
from tests.scalar.test_special import STEPS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
both_widths = pytest.mark.parametrize("dtype", ["f4", "f8"])
rng = np.random.default_rng


def ulps(function, exact, *args, floor=0):
    wanted = [exact(*map(mp.mpf, point)) for point in np.array(args, float).T]
    found = np.asarray(jit(function)(*args))
    errors = np.array([abs(float(y) - value) for y, value in zip(found, wanted)], float)
    return errors / np.spacing(np.maximum(abs(np.array(wanted, found.dtype)), floor))


@both_widths
def test_factorials_in_and_beyond_the_table(dtype):
    n = np.array([0, 1, 2, 7, 7.5, 100, 600, 1999, 2000, 2000, 2001, 1e6], dtype)
    k = np.array([0, 1, 1, 3, 2, 1, 2.25, 1000, 1, 1999, 2, 3], dtype)
    assert ulps(primitives.log_factorial, lambda n: G(n + 1), n).max() <= 4
    assert ulps(primitives.log_choose, log_choose, n, k, floor=512).max() <= 4


def test_beta_in_single_precision():
    sizes = 2 ** rng(0).uniform(-20, 9, (2, 200))
    a, b = (sizes * rng(1).choice([1, 1, -1], sizes.shape)).astype("f4")
    assert np.nanmax(ulps(special.beta, mp.beta, a, b)) <= 1
    a, b = (x.ravel().astype("f4") for x in np.meshgrid(STEPS, STEPS))
    found, expected = jit(special.beta)(a, b), scipy.special.beta(a.astype(float), b).astype("f4")
    wrong = ~np.isclose(found, expected, 1e-6, 1e-44, equal_nan=True)
    assert not np.transpose([a, b, found, expected])[wrong].tolist()


@both_widths
def test_logit_and_rel_entr_keep_their_digits_around_their_roots(dtype):
    info, near = np.finfo(dtype), rng(0).uniform(-1, 1, 200) ** 5
    x = np.array([*(0.5 + near / 2), *rng(1).random(200), info.smallest_subnormal], dtype)
    assert ulps(special.logit, lambda x: mp.log(x / (1 - x)), x).max() <= 4
    p = np.array([*rng(2).random(400), info.max / 2**12, 1e-30], dtype)
    q = np.array([*(p[:200] * (1 + near)), *rng(3).random(200), info.tiny, info.max], dtype)
    assert ulps(special.rel_entr, lambda p, q: p * mp.log(p / q), p, q).max() <= 4


@both_widths
def test_logit_and_rel_entr_at_special_values(dtype):
    values = np.array([-np.inf, -1, 0, 0.5, 1, 2, np.inf, np.nan], dtype)
    np.testing.assert_array_equal(jit(special.logit)(values), scipy.special.logit(values))
    p, q = (x.ravel() for x in np.meshgrid(values, values))
    np.testing.assert_allclose(jit(special.rel_entr)(p, q), scipy.special.rel_entr(p, q), 1e-6)


def test_the_slope_of_rel_entr_at_a_tiny_probability():
    slope = jit(grad(special.rel_entr, 1))(np.float32(0.5), np.float32(1e-30))
    np.testing.assert_allclose(slope, -5e29, 1e-6)


@pytest.mark.parametrize(
    "point",
    [
        (-171.49942, 8.1e-7),
        (-170.7, 0.3),
        (-100.5, -70.9),
        (100.2, -171.5),
        (1e-310, 2.0),
        (1e-307, 1e9),
    ],
)
def test_beta_where_a_gamma_leaves_the_range_of_floats(run, point):
    exact = mp.beta(*point)
    np.testing.assert_allclose(run(special.beta)(*point), float(exact), rtol=1e-12)
    np.testing.assert_allclose(run(special.betaln)(*point), float(mp.log(abs(exact))), atol=1e-12)
