"""Distributions outside their supports, in their tails, and with forbidden parameters."""

import numpy as np
import pytest
import scipy.stats

from funcarr import grad, hessian, jacfwd, jacrev, jit
from funcarr.scipy import stats
from tests.functions.rows.stats import CONTINUOUS, COV, DISCRETE

FAMILIES = CONTINUOUS | DISCRETE
POINTS = np.array([-np.inf, -30, -1, -0.2, 0, 1e-9, 0.5, 1, 1.1, 2, 4, 30, np.inf, np.nan])
LEVELS = np.array([-0.1, 0, 1e-30, 0.3, 0.5, 0.7, 1 - 1e-9, 1, 1.1, np.nan])


def assert_like_scipy(family, *parameters):
    for name in getattr(stats, family).__all__:
        x = LEVELS if name in ("ppf", "isf") else POINTS
        found = np.asarray(getattr(getattr(stats, family), name)(x, *parameters))
        with np.errstate(all="ignore"):
            reference = getattr(getattr(scipy.stats, family), name)
            expected = reference(x, *parameters)
        # At infinity, SciPy's formulas for some densities give NaN.
        keep = ~(np.isinf(x) & np.isnan(expected))
        if name in ("logcdf", "logsf") and family == "gennorm":  # where SciPy's tail underflows
            keep &= abs(x) != 30
        # Near 1, some of SciPy's logarithms lose the digits that these keep.
        atol = 1e-15 if name.startswith("log") else 0
        rtol = 1e-6 if family == "truncnorm" else 1e-9  # both subtract, just above `a`
        np.testing.assert_allclose(found[keep], expected[keep], rtol, atol, err_msg=name)


@pytest.mark.parametrize("family", FAMILIES)
def test_edges_and_tails(family):
    assert_like_scipy(family, *FAMILIES[family])


@pytest.mark.parametrize(
    "case",
    [
        *[("poisson", 0), ("bernoulli", 0), ("bernoulli", 1), ("binom", 4, 0), ("binom", 4, 1)],
        *[("binom", 0, 0.5), ("nbinom", 2, 1), ("geom", 1), ("gamma", 1), ("gamma", 0.5)],
        *[("beta", 1, 1), ("t", np.inf), ("truncnorm", 0, np.inf), ("truncnorm", 20, 40)],
    ],
    ids=str,
)
def test_parameters_at_their_limits(case):
    assert_like_scipy(*case)


@pytest.mark.parametrize(
    "case",
    [
        *[("norm", 0, -1), ("norm", 0, 0), ("gamma", -1), ("poisson", -1), ("binom", 2.5, 0.5)],
        *[("bernoulli", 1.5), ("truncnorm", 1, 0), ("uniform", np.nan), ("t", np.nan)],
    ],
    ids=str,
)
def test_forbidden_parameters_give_nan(case):
    module = getattr(stats, case[0])
    for name in module.__all__:
        assert np.isnan(getattr(module, name)(POINTS, *case[1:])).all(), name


@pytest.mark.parametrize("family", ["gamma", "beta", "expon", "uniform", "lognorm", "poisson"])
@pytest.mark.parametrize("jacobian", [jacfwd, jacrev])
def test_slopes_are_zero_outside_the_support(family, jacobian):
    for name in {*getattr(stats, family).__all__} - {"ppf", "isf"}:
        function = getattr(getattr(stats, family), name)
        x, parameters = np.array([-np.inf, -1.0, 1.0, np.inf]), (*FAMILIES[family], 0.0)
        x[2] -= 0.5 * (family != "poisson")
        for slopes in jacobian(lambda v, f=function, x=x: f(x, *v))(parameters):
            assert slopes[np.array([0, 1, 3])].tolist() == [0, 0, 0], name
            assert np.isfinite(slopes[2]), name


@pytest.mark.parametrize("run", [lambda f: f, jit], ids=["eager", "jit"])
def test_slopes_at_awkward_points(run):
    assert run(grad(stats.poisson.logpmf, 1))(0, 0.0) == -1
    assert run(grad(stats.bernoulli.logpmf, 1))(1, 1.0) == 1
    assert run(grad(stats.binom.logpmf, 2))(0, 4, 0.0) == -4
    assert run(stats.poisson.logcdf)(2, np.inf) == -np.inf
    third = grad(grad(grad(stats.gennorm.cdf)))
    np.testing.assert_allclose(run(third)(0.0, 2.0), -2 * np.pi**-0.5)
    assert run(grad(stats.laplace.cdf))(0.0) == 0.5
    assert run(grad(stats.gumbel_r.logsf))(800.0) == -1
    np.testing.assert_allclose(run(grad(stats.t.cdf, (0, 1)))(0.0, 1.0), [1 / np.pi, 0])
    np.testing.assert_allclose(run(grad(stats.gennorm.cdf))(0.0, 2.0), np.pi**-0.5)
    np.testing.assert_allclose(run(grad(stats.norm.logsf))(1e8), -1e8)
    np.testing.assert_allclose(run(hessian(stats.vonmises.logpdf, 1))(0.3, 0.0), -0.5)
    assert run(hessian(stats.logistic.logpdf))(0.0) == -0.5
    np.testing.assert_allclose(run(grad(stats.t.logcdf))(0.0, 1.0), 2 / np.pi)
    half_normal = lambda scale: stats.truncnorm.logpdf(1.0, 0, np.inf, scale=scale)
    np.testing.assert_allclose(run(grad(half_normal))(2.0), -0.375)


@pytest.mark.parametrize("a", [1e-12, 1e-3, 0.7, 40])
def test_logarithms_of_tails_near_one_keep_their_digits(a):
    x = np.array([1e-200, 1e-14, 1e-3, 0.4, 0.999, 1 - 1e-12])
    for family, shapes in [("gamma", [a]), *[("beta", [a, b]) for b in (1e-12, 1e-3, 40)]]:
        ours, theirs = getattr(stats, family), getattr(scipy.stats, family)
        lower, upper = theirs.cdf(x, *shapes), theirs.sf(x, *shapes)
        for f, own, other in [(ours.logcdf, lower, upper), (ours.logsf, upper, lower)]:
            with np.errstate(divide="ignore"):
                expected = np.where(own < 0.5, np.log(own), np.log1p(-other))
            np.testing.assert_allclose(f(x, *shapes)[own > 0], expected[own > 0], 1e-12)


def test_arguments_have_scipys_names():
    expected = scipy.stats.beta.sf(x=0.9, b=3, a=2, scale=2)
    np.testing.assert_allclose(stats.beta.sf(x=0.9, b=3, a=2, scale=2), expected)
    assert stats.norm.logpdf(np.float32(1), 0, 2.0).dtype == np.float32
    with pytest.raises(TypeError, match="scale"):
        stats.poisson.pmf(1, 2.0, scale=2)
    with pytest.raises(TypeError, match="missing a required argument: 'mu'"):
        stats.poisson.pmf(1, loc=2)
    with pytest.raises(TypeError, match="multiple values for argument 'loc'"):
        stats.norm.pdf(1, 0, loc=2)
    with pytest.raises(TypeError, match="too many"):
        stats.norm.pdf(1, 0, 1, 1)


def test_dirichlet_off_the_simplex():
    x, alpha = np.array([[0.5, -0.5], [0.6, 1.5]]), np.array([2.0, 3.0])
    assert stats.dirichlet.logpdf(x, alpha).tolist() == [-np.inf, -np.inf]
    assert grad(stats.dirichlet.logpdf, 1)(x[:, 1], alpha).tolist() == [0, 0]


def test_multivariate_normal_refusals():
    with pytest.raises(ValueError, match="does not fit vectors of length 2"):
        stats.multivariate_normal.logpdf(np.zeros(2), np.zeros(2), COV)
    with pytest.raises(np.linalg.LinAlgError):
        stats.multivariate_normal.logpdf(np.zeros(3), np.zeros(3), -COV)
    with pytest.raises(NotImplementedError):
        stats.multivariate_normal.logpdf(np.zeros(3), np.zeros(3), COV, allow_singular=True)


def test_slopes_at_the_ends_of_a_probability():
    slope = grad(stats.bernoulli.pmf, 1)
    assert [slope(0, 1.0), slope(1, 0.0)] == [-1, 1]
