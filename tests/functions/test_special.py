"""Values and slopes of the special functions at their edges."""

import itertools

import numpy as np
import pytest
import scipy.special

import funcarr
from funcarr import grad, jit, vmap
from funcarr.scipy import special
from funcarr.test_util import check_grads
from tests.scalar import special_accuracy as exact
from tests.scalar.accuracy import mp

EDGES = [-np.inf, -2.5, -1, 0, 1e-18, 0.5, 1, 3, 1e300, np.inf, np.nan]


@pytest.fixture(
    params=[lambda f: f, jit, lambda f: jit(f, backend="numpy")], ids=["eager", "jit", "numpy"]
)
def run(request):
    return request.param


def nth(order, f):
    return nth(order - 1, grad(f)) if order else f


@pytest.mark.parametrize(
    "name", ["xlogy", "xlog1py", "rel_entr", "boxcox", "boxcox1p", "entr", "logit", "log_expit"]
)
def test_edges_have_scipys_values(name, run):
    reference = getattr(scipy.special, name)
    args = np.array(list(itertools.product(EDGES, repeat=reference.nin))).T
    with np.errstate(all="ignore"):
        expected = reference(*args)
    np.testing.assert_allclose(run(getattr(special, name))(*args), expected, 1e-12, 1e-305)


def test_xlogy_at_zero(run):
    assert run(grad(special.xlogy, (0, 1)))(0.0, 0.0) == (-np.inf, 0)
    assert run(grad(special.xlog1py, 1))(0.0, -1.0) == 0
    assert run(grad(grad(special.xlogy, 1)))(0.0, 2.0) == 0.5
    assert run(grad(special.rel_entr, 1))(0.0, 0.0) == 0
    assert run(grad(special.entr))(0.0) == np.inf


@pytest.mark.parametrize(
    ("f", "reference", "points"),
    [
        (special.log_ndtr, exact.log_ndtr, [-1e6, -40, -16.5, -15.5, 0, 3, 30]),
        (special.erfcx, exact.erfcx, [-3, 0, 11, 12, 1e5]),
        (special.ndtr, exact.ndtr, [-30, 0.1]),
        (special.dawsn, lambda x: mp.exp(-x * x) * mp.erfi(x) * mp.sqrt(mp.pi) / 2, [1, 12, -300]),
        (special.gammaln, exact.lgamma, [-2.3, 1e-5, 1, 1e6]),
        (special.i0, lambda x: mp.besseli(0, x), [1e-9, 0.99, -1.01, 30]),
        (lambda x: special.sici(x)[0], mp.si, [1e-9, 0.99, 5]),
        (special.spence, lambda x: mp.polylog(2, 1 - x), [0.89, 0.91, 1]),
        (lambda x: special.boxcox(3, x), lambda x: mp.expm1(x * mp.log(3)) / x, [1e-9, 0.22, 0.24]),
        (lambda x: special.lambertw(x).real, mp.lambertw, [-0.3, 0, 50]),
        (lambda x: special.expn(1, x), lambda x: mp.expint(1, x), [0.1, 9]),
        (lambda x: special.zeta(x, 0.7), lambda x: mp.zeta(x, 0.7), [1.1, 30]),
        (lambda x: special.kv(2.5, x), lambda x: mp.besselk(2.5, x), [0.1, 9]),
    ],
)
def test_three_derivatives_in_the_tails_and_at_removable_points(f, reference, points):
    for order, rtol in [(1, 1e-12), (2, 1e-10), (3, 1e-7)]:
        expected = [float(mp.diff(reference, mp.mpf(x), order).real) for x in points]
        found = vmap(nth(order, f))(np.array(points, float))
        np.testing.assert_allclose(found, expected, rtol, 1e-20 if order == 3 else 0)


def test_slopes_at_zero_and_infinity(run):
    ends = np.array([-np.inf, np.inf])
    assert run(vmap(grad(special.log_ndtr)))(ends).tolist() == [np.inf, 0]
    assert run(vmap(grad(special.ndtr)))(ends).tolist() == [0, 0]
    assert run(grad(special.gammainc, (0, 1)))(2.0, np.inf) == (0, 0)
    assert run(grad(special.gammainc, (0, 1)))(1.0, 0.0) == (0, 1)
    assert [run(nth(order, special.i0))(0.0) for order in range(5)] == [1, 0, 0.5, 0, 0.375]
    assert run(grad(special.i1e))(0.0) == 0.5
    assert run(grad(special.jv, 1))(1, 0.0) == 0.5


def test_log_ndtr_keeps_its_curvature_in_single_precision(run):
    np.testing.assert_allclose(run(nth(2, special.log_ndtr))(np.float32(-1e4)), -1, 1e-5)


@pytest.mark.parametrize(
    ("a", "x"),
    [(1e-8, 1e-3), (0.5, 0.2), (2, 5), (3, 600), (100, 70), (5e4, 5.01e4), (2e5, 2.01e5)],
)
def test_slope_of_gammainc_in_its_shape(a, x):
    expected = mp.diff(lambda a: mp.gammainc(a, x, mp.inf, regularized=True), a)
    np.testing.assert_allclose(grad(special.gammaincc)(float(a), x), float(expected), 1e-11)


@pytest.mark.parametrize(
    ("a", "b", "x"), [(0.01, 3, 1e-9), (2, 3, 0.3), (1, 1, 0.9), (300, 0.5, 0.9), (900, 800, 0.55)]
)
def test_slopes_of_betainc_in_its_shapes(a, b, x):
    reference = lambda a, b: mp.betainc(a, b, 0, x, regularized=True)
    expected = [float(mp.diff(reference, (a, b), orders)) for orders in [(1, 0), (0, 1)]]
    np.testing.assert_allclose(grad(special.betainc, (0, 1))(1.0 * a, 1.0 * b, x), expected, 1e-11)


@pytest.mark.parametrize(
    ("name", "args"),
    [
        *[("hyp1f1", args) for args in [(0.7, 2.5, 80), (0.7, 2.5, -80), (-2, -3.5, 1), (0, 1, 2)]],
        *[("hyp2f1", args) for args in [(0.7, 1.2, 2.5, 0.97), (2, 3, 1.5, -20), (-2, 1, 3, 0.5)]],
    ],
)
def test_slopes_of_hypergeometric_functions_in_their_parameters(name, args):
    count, args = len(args) - 1, tuple(map(float, args))
    orders = np.eye(count, count + 1, dtype=int).tolist()
    expected = [float(mp.diff(getattr(mp, name), args, order)) for order in orders]
    found = grad(getattr(special, name), tuple(range(count)))(*args)
    np.testing.assert_allclose(found, expected, 1e-11)
    mixed = lambda x: grad(getattr(special, name), tuple(range(count)))(*args[:-1], x)
    check_grads(mixed, (0.3,), order=1)


def test_a_series_that_fails_gives_nan():
    assert np.isnan(grad(special.hyp2f1)(0.7, 1.2, 2.5, 0.99999))
    assert np.isnan(grad(special.hyp1f1, 1)(-60.5, 1.0, 30.0))


@pytest.mark.parametrize("f", [special.gamma, special.loggamma, special.erfcx])
def test_complex_arguments_have_slopes(f):
    check_grads(f, (0.7 + 0.4j,), order=1)


@pytest.mark.parametrize("f", [special.jv, special.kv, grad(special.gammainc)])
def test_a_missing_derivative_raises(f):
    with pytest.raises(NotImplementedError, match="has no derivative in"):
        grad(f)(1.5, 2.0)


def test_betaincc_keeps_the_digits_that_its_mirror_image_loses():
    shapes = [0, 1e-3, 0.5, 1, 7, 300, 1e5, 1e9, np.inf, np.nan]
    points = [-1e-20, 0, 1e-300, 1e-17, 3e-9, 1e-5, 0.003, 0.3, 0.5, 0.9, 1, 1.1, np.nan]
    args = np.meshgrid(shapes, shapes, points)
    np.testing.assert_allclose(
        special.betaincc(*args), scipy.special.betaincc(*args), 1e-11, 1e-300
    )
    expected = mp.betainc(5, 3e5, 1e-4, 1, regularized=True)
    np.testing.assert_allclose(special.betaincc(5, 3e5, 1e-4), float(expected), 2e-14)


@pytest.mark.parametrize("v", [0, 1, 2, 60])
def test_bessel_jn_at_every_size(v, run):
    z, orders = np.array([0, 1e-200, 1e-6, -0.7, 5, 59, -300, 1e7, np.nan]), np.arange(v + 1)
    f = lambda z: special.bessel_jn(z, v=v)
    np.testing.assert_allclose(run(f)(z), scipy.special.jv(orders[:, None], z), 1e-10, 1e-280)
    slopes = run(lambda z: funcarr.jvp(f, (z,), (np.ones(z.shape),))[1])(z)
    np.testing.assert_allclose(slopes, scipy.special.jvp(orders[:, None], z), 1e-10, 1e-280)
    assert run(f)(np.zeros((0, 2))).shape == (v + 1, 0, 2)


@pytest.mark.parametrize("v", [2, 5, 30, 200])
def test_bessel_jn_is_within_its_bound(v):
    z = np.array([0.3, 2.404825557695773, 0.5 * v, v - 1e-9, v + 0.5, 29.9, 7.7 * v, 1e9])
    found = np.asarray(special.bessel_jn(z, v=v))
    for n, k in itertools.product({0, 1, v // 2, v - 1, v}, range(len(z))):
        expected = float(mp.besselj(n, z[k]))
        height = max(abs(expected), z[k] ** -0.5 * (n < z[k] > 1), 1e-290)
        assert abs(found[n, k] - expected) <= 1e-13 * height, (n, z[k])


def test_polygamma_far_below_zero(run):
    """SciPy would add a million million terms."""
    x = -1e12 + 0.25
    np.testing.assert_allclose(run(special.polygamma)(2, x), -4 * np.pi**3, 1e-14)
    np.testing.assert_allclose(run(special.zeta)(2, -200.25), scipy.special.zeta(2, -200.25), 1e-14)


def test_fresnel_integrals_settle(run):
    assert np.array(run(special.fresnel)(np.array([-1e300, 1e200]))).tolist() == [[-0.5, 0.5]] * 2


def test_scipys_shortcuts_promote_as_funcarr_does():
    assert special.rel_entr(np.float32([0.1]), 0.1).tolist() == [0]
    assert special.rel_entr(q=np.ones(1), p=np.ones(1)).tolist() == [0]
    assert special.sici(np.int8([1]))[0] == scipy.special.sici(1.0)[0]
    assert special.entr([funcarr.numpy.ones(())] * 2).tolist() == [0, 0]


def test_awkward_arguments():
    assert np.isnan(special.polygamma([1.5, -1], 2.0)).all()
    np.testing.assert_allclose(special.i0(713.0), float(mp.besseli(0, 713)), 1e-14)
    assert np.isnan(special.zeta(0.5, 1)) and special.zeta(0.0) == -0.5
    with pytest.raises(ValueError, match="negative"):
        special.bessel_jn(1.0, v=-1)
    assert special.lambertw(-np.exp(-1)) == -1
    with pytest.raises(NotImplementedError, match="exact"):
        special.factorial(3, exact=True)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_floats_keep_their_dtype(dtype, run):
    x = funcarr.numpy.asarray([0.25, 0.75], dtype)
    for name in ("erf", "gammaln", "spence"):
        result = run(getattr(special, name))(x)
        assert result.dtype == x.dtype
        expected = getattr(scipy.special, name)([0.25, 0.75])
        np.testing.assert_allclose(result.astype(float), expected, 1e-2)
