"""Keys against JAX's stream, and distributions against SciPy, with fixed seeds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import funcarr
from funcarr import numpy as fnp
from funcarr import random
from funcarr.random.threefry import encrypt

KEY, COUNT = random.key(2**40 + 42), 20_000
LEAST_P_VALUE = 1e-3

# What JAX 0.10 gives for this key, with 64-bit types on.
STREAM = [
    (lambda k: random.split(k), [[2279242652, 3443630612], [1154285898, 2542564374]]),
    (lambda k: random.fold_in(k, 7), [2808058499, 1851326511]),
    (lambda k: random.bits(k, (2,)), [9789272653431939604, 4957620184686556182]),
    (lambda k: random.bits(k, (3,), "u4"), [1251727752, 3544282460, 2105194940]),
    (lambda k: random.bits(k, (3,), "u1"), [136, 92, 188]),
    (
        lambda k: random.uniform(k, (3,)),
        [0.5306775338951923, 0.26875312872975754, 0.7534565445363064],
    ),
    (
        lambda k: random.uniform(k, (3,), "f4"),
        [0.291440486907959, 0.8252174854278564, 0.49015378952026367],
    ),
    (lambda k: random.uniform(k, (3,), "f2"), [0.849609375, 0.4580078125, 0.724609375]),
    (
        lambda k: random.uniform(k, (3,), "f8", -0.3, 1.9),
        [0.867490574569423, 0.29125688320546655, 1.357604397979874],
    ),
    (
        lambda k: random.uniform(k, (3,), "f4", -0.3, 1.9),
        [0.3411690592765808, 1.515478491783142, 0.7783383727073669],
    ),
    (lambda k: random.randint(k, (6,), -3, 100), [34, 85, 45, 34, 51, 79]),
    (lambda k: random.randint(k, (6,), 0, 10, "i4"), [3, 1, 1, 5, 1, 5]),
    (lambda k: random.permutation(k, 8), [2, 5, 7, 0, 1, 3, 4, 6]),
    (lambda k: random.bernoulli(k, 0.4, (6,)), [False, True, False, False, False, False]),
    (lambda k: random.categorical(k, np.arange(4) / 4, shape=(8,)), [3, 1, 3, 3, 2, 0, 2, 0]),
    (lambda k: random.choice(k, 9, (4,), False), [2, 5, 7, 0]),
]
STREAM_TO_ROUNDING = [
    (
        lambda k: random.normal(k, (3,)),
        [0.07697311551581068, -0.6165883852143518, 0.6854073442142777],
    ),
    (
        lambda k: random.normal(k, (3,), "f4"),
        [-0.549181342124939, 0.9354333281517029, -0.02468322031199932],
    ),
    (
        lambda k: random.truncated_normal(k, -1, 2, (3,)),
        [0.23543651192098067, -0.30901484389144923, 0.7568519694838378],
    ),
]


def test_the_published_threefry_vector():
    words = fnp.asarray([0x13198A2E, 0x03707344, 0x243F6A88, 0x85A308D3], "u4")
    assert list(map(int, encrypt(words[:2], words[2], words[3]))) == [0xC4923A9C, 0x483DF7A0]


@pytest.mark.parametrize(("draw", "want"), STREAM)
def test_stream(draw, want):
    assert draw(KEY).tolist() == funcarr.jit(draw)(KEY).tolist() == want


@pytest.mark.parametrize(("draw", "want"), STREAM_TO_ROUNDING)
def test_stream_to_rounding(draw, want):
    for got in (draw(KEY), funcarr.jit(draw)(KEY)):
        assert_allclose(got, want, 30 * np.finfo(got.dtype).eps)


def test_keys():
    assert random.PRNGKey(-1).tolist() == [2**32 - 1] * 2
    assert funcarr.vmap(random.key)(np.int32([-1, 5])).tolist() == [[0, 2**32 - 1], [0, 5]]
    assert random.clone(random.wrap_key_data(np.asarray(random.key_data(KEY)))).tolist() == [
        256,
        42,
    ]
    assert random.split(KEY, (3, 4)).shape == (3, 4, 2)


def either_side(distribution):
    return lambda x: 0.5 + np.sign(x) * distribution.cdf(abs(x)) / 2


CONTINUOUS = [
    ("uniform", {"minval": -1, "maxval": 3}, stats.uniform(-1, 4).cdf),
    ("normal", {}, stats.norm.cdf),
    ("truncated_normal", {"lower": -1, "upper": np.inf}, stats.truncnorm(-1, np.inf).cdf),
    ("truncated_normal", {"lower": 10, "upper": 11}, stats.truncnorm(10, 11).cdf),
    ("truncated_normal", {"lower": -np.inf, "upper": -50}, stats.truncnorm(-np.inf, -50).cdf),
    ("exponential", {}, stats.expon.cdf),
    ("gumbel", {}, stats.gumbel_r.cdf),
    ("gumbel", {"mode": "high"}, stats.gumbel_r.cdf),
    ("cauchy", {}, stats.cauchy.cdf),
    ("laplace", {}, stats.laplace.cdf),
    ("logistic", {}, stats.logistic.cdf),
    ("lognormal", {"sigma": 0.5}, stats.lognorm(0.5).cdf),
    ("pareto", {"b": 3}, stats.pareto(3).cdf),
    ("rayleigh", {"scale": 2}, stats.rayleigh(0, 2).cdf),
    ("maxwell", {}, stats.maxwell.cdf),
    ("double_sided_maxwell", {"loc": 0, "scale": 2}, either_side(stats.maxwell(0, 2))),
    ("weibull_min", {"scale": 2, "concentration": 3}, stats.weibull_min(3, 0, 2).cdf),
    ("triangular", {"left": 1, "mode": 2, "right": 5}, stats.triang(0.25, 1, 4).cdf),
    ("wald", {"mean": 3}, stats.invgauss(3).cdf),
    ("gamma", {"a": 0.3}, stats.gamma(0.3).cdf),
    ("gamma", {"a": 1}, stats.gamma(1).cdf),
    ("gamma", {"a": 1e6}, stats.gamma(1e6).cdf),
    ("loggamma", {"a": 1e-3}, stats.loggamma(1e-3).cdf),
    ("beta", {"a": 0.5, "b": 4}, stats.beta(0.5, 4).cdf),
    ("chisquare", {"df": 5}, stats.chi2(5).cdf),
    ("f", {"dfnum": 3, "dfden": 8}, stats.f(3, 8).cdf),
    ("t", {"df": 2.5}, stats.t(2.5).cdf),
    ("generalized_normal", {"p": 3}, stats.gennorm(3).cdf),
]
WEIGHTS = np.array([0.1, 0, 0.6, 0.3])
WEIGHTED = stats.rv_discrete(values=(range(4), WEIGHTS))
DISCRETE = [
    ("bernoulli", {"p": 0.2}, stats.bernoulli(0.2)),
    ("bernoulli", {"p": 0.2, "mode": "high"}, stats.bernoulli(0.2)),
    ("categorical", {"logits": fnp.zeros(500, "bfloat16")}, stats.randint(0, 500)),
    ("rademacher", {}, stats.rv_discrete(values=([-1, 1], [0.5, 0.5]))),
    ("randint", {"minval": -200, "maxval": 128, "dtype": "i1"}, stats.randint(-128, 128)),
    ("randint", {"minval": 0, "maxval": 3 << 30, "dtype": "u4"}, stats.randint(0, 3 << 30)),
    ("categorical", {"logits": [0, -np.inf, np.log(6), np.log(3)]}, WEIGHTED),
    ("choice", {"a": 4, "p": WEIGHTS}, WEIGHTED),
    ("geometric", {"p": 0.2}, stats.geom(0.2)),
    *(("poisson", {"lam": lam}, stats.poisson(lam)) for lam in (0.3, 9.9, 10, 1000, 1e15)),
    *(
        ("binomial", {"n": n, "p": p}, stats.binom(n, p))
        for n, p in [(7, 0.4), (20, 0.5), (100, 0.95), (2000, 0.7), (10**12, 0.01)]
    ),
]


def cases(table):
    return pytest.mark.parametrize(("name", "options", "want"), table, ids=[c[0] for c in table])


@cases(CONTINUOUS)
def test_continuous(name, options, want):
    x = getattr(random, name)(KEY, shape=(COUNT,), **options)
    assert (x.shape, x.dtype) == ((COUNT,), "float64")
    assert stats.kstest(np.asarray(x), want).pvalue > LEAST_P_VALUE
    assert getattr(random, name)(KEY, shape=(2,), dtype="f4", **options).dtype == "float32"


@cases(DISCRETE)
def test_discrete(name, options, want):
    """A point drawn uniformly within each value's step of the distribution function is uniform."""
    k = np.asarray(getattr(random, name)(KEY, shape=(COUNT,), **options), float)
    u = np.random.default_rng(0).uniform(want.cdf(k - 1), want.cdf(k))
    assert stats.kstest(u, "uniform").pvalue > LEAST_P_VALUE


COV = np.array([[2.0, 1], [1, 3]])
OTHERS = [
    ("dirichlet", {"alpha": [0.5, 2]}, None),
    ("multinomial", {"n": 50, "p": [0.2, 0.3, 0.5]}, None),
    ("multivariate_normal", {"mean": [1, 2], "cov": COV}, None),
    ("orthogonal", {"n": 2}, None),
    ("ball", {"d": 2}, None),
]


@cases(list({case[0]: case for case in (CONTINUOUS + DISCRETE + OTHERS)[::-1]}.values()))
def test_compiled_batches_match_single_draws(name, options, want):
    draw, keys = lambda k: getattr(random, name)(k, shape=(3,), **options), random.split(KEY)
    assert_allclose(funcarr.jit(funcarr.vmap(draw))(keys), [draw(k) for k in keys], 1e-9)


@pytest.mark.parametrize("method", ["cholesky", "svd", "eigh"])
def test_multivariate_normal(method):
    x = np.asarray(random.multivariate_normal(KEY, [1, 2], COV, (COUNT,), method=method))
    assert_allclose(x.mean(0), [1, 2], atol=0.05)
    assert_allclose(np.cov(x.T), COV, atol=0.1)


def test_vectors_and_matrices():
    fits = lambda x, distribution: stats.kstest(x, distribution.cdf).pvalue > LEAST_P_VALUE
    assert fits(random.dirichlet(KEY, [0.5, 2, 3], (COUNT,))[:, 0], stats.beta(0.5, 5))
    assert fits(abs(random.ball(KEY, 3, 1, (COUNT,))).sum(1) ** 3, stats.uniform)
    q = np.asarray(random.orthogonal(KEY, 2, (2000,), m=3))
    assert_allclose(q @ q.mT - np.eye(2), 0, atol=1e-14)
    assert fits(q[:, 0, 0], stats.uniform(-1, 2))
    counts = np.asarray(random.multinomial(KEY, 100, WEIGHTS, shape=(COUNT, 4)))
    assert_array_equal(counts.sum(1), 100)
    assert_allclose(counts.mean(0), 100 * WEIGHTS, 0.01)


def test_orders():
    x = np.arange(40).reshape(5, 8)
    together, apart = (np.asarray(random.permutation(KEY, x, 1, flag)) for flag in (False, True))
    assert_array_equal(np.sort([together, apart]), [x, x])
    assert len(np.unique(together % 8, axis=0)) == 1 < len(np.unique(apart % 8, axis=0))
    assert sorted(random.choice(KEY, 4, (3,), False, WEIGHTS).tolist()) == [0, 2, 3]


@pytest.mark.parametrize("a", [0.02, 0.7, 3.0, 500.0])
def test_the_slope_of_gamma_holds_the_quantile_fixed(a):
    x, slope = funcarr.jvp(lambda a: random.loggamma(KEY, a, (50,)), [a], [1.0])
    quantile, step = special.gammainc(a, np.exp(x)), a * 1e-5
    above, below = (np.log(special.gammaincinv(a + h, quantile)) for h in (step, -step))
    assert_allclose(slope, (above - below) / (2 * step), 1e-5)


@pytest.mark.parametrize("mean", [0.01, 1.0, 30.0])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_slope_of_wald_holds_the_quantile_fixed(mean, dtype):
    x, slope = funcarr.jvp(lambda mean: random.wald(KEY, mean, (50,), dtype), [mean], [1.0])
    x, step = np.asarray(x, float), mean * 1e-5
    above, below = (stats.invgauss.cdf(x, mean + h) for h in (step, -step))
    assert_allclose(slope, (below - above) / (2 * step) / stats.invgauss.pdf(x, mean), 1e-5)


@pytest.mark.parametrize(
    ("name", "parameters", "distribution"),
    [
        ("wald", [1.0], stats.invgauss),
        ("lognormal", [0.7], stats.lognorm),
        ("pareto", [6.0], stats.pareto),
        ("rayleigh", [2.0], lambda scale: stats.rayleigh(0, scale)),
        ("weibull_min", [2.0, 1.5], lambda scale, k: stats.weibull_min(k, 0, scale)),
        ("triangular", [-1.0, 0.3, 2.0], lambda a, c, b: stats.triang((c - a) / (b - a), a, b - a)),
        ("truncated_normal", [-0.5, 2.0], stats.truncnorm),
        ("truncated_normal", [40.0, 40.1], stats.truncnorm),
        ("chisquare", [3.0], stats.chi2),
        ("f", [4.0, 14.0], stats.f),
        ("t", [12.0], stats.t),
        ("generalized_normal", [1.5], stats.gennorm),
    ],
)
def test_slopes_of_two_moments_are_unbiased(name, parameters, distribution):
    def powers(parameters):
        x = getattr(random, name)(KEY, *parameters, shape=(COUNT,))
        return fnp.stack([x, x * x])

    def moments(parameters):
        return np.array([distribution(*parameters).moment(n) for n in (1, 2)])

    at = np.array(parameters)
    slopes = np.asarray(funcarr.jacfwd(powers)(at))
    wanted = [(moments(at + h) - moments(at - h)) / 2e-4 for h in 1e-4 * np.eye(len(at))]
    assert np.all(abs(slopes.mean(1).T - wanted) < 4 * stats.sem(slopes, 1).T)


def test_gradients_of_means():
    def slope(draw, a):
        return funcarr.jit(funcarr.grad(lambda a: draw(a).mean()))(a)

    assert_allclose(slope(lambda a: random.gamma(KEY, a, (COUNT,)), 0.5), 1, 0.03)
    assert_allclose(slope(lambda a: random.beta(KEY, a, 3, (COUNT,)), 2.0), 3 / 25, 0.03)
    assert_allclose(slope(lambda mean: random.wald(KEY, mean, (COUNT,)), 1.0), 1, 0.03)
    first = lambda alpha: random.dirichlet(KEY, alpha, (COUNT,))[:, 0]
    assert_allclose(slope(first, np.array([1.0, 3])), [3 / 16, -1 / 16], 0.03)
    assert_allclose(slope(lambda b: random.uniform(KEY, (COUNT,), maxval=b), 3.0), 0.5, 0.03)
    assert_allclose(slope(lambda s: random.normal(KEY, (COUNT,)) ** 2 * s, 3.0), 1, 0.03)


def test_truncated_normal_has_a_slope_beside_an_infinite_bound():
    mean = lambda low: random.truncated_normal(KEY, low, np.inf, (COUNT,)).mean()
    assert_allclose(funcarr.grad(mean)(0.0), 2 / np.pi, 0.03)


def test_parameters_at_the_edges_neither_hang_nor_mislead():
    assert_array_equal(random.gamma(KEY, [0, np.inf, -1, np.nan]), [0, np.inf, np.nan, np.nan])
    assert_array_equal(random.poisson(KEY, [0, -1, np.nan]), [0, -1, -1])
    got = random.binomial(KEY, [50, 50, 0, -1, 5, 5], [0, 1, 0.5, 0.5, 2, np.nan])
    assert_array_equal(got, [0, 50, 0, np.nan, np.nan, np.nan])
    assert_array_equal(random.geometric(KEY, [1, -1, 2]), [1, -1, -1])
    assert np.isfinite(random.dirichlet(KEY, [1e-5, 1e-5], (100,))).all()
    assert_array_equal(random.randint(KEY, (2,), 3, 1), [3, 3])
    assert random.randint(KEY, (64,), 0, 2**64, "u8").max() > 2**63


@pytest.mark.parametrize(
    ("kind", "message", "call"),
    [
        (TypeError, "expected a key", lambda: random.normal(0)),
        (ValueError, "one key", lambda: random.normal(random.split(KEY))),
        (TypeError, "one integer", lambda: random.key(0.5)),
        (ValueError, "threefry", lambda: random.key(0, impl="rbg")),
        (OverflowError, "32 bits", lambda: random.fold_in(KEY, 2**32)),
        (ValueError, "floating", lambda: random.uniform(KEY, dtype=int)),
        (ValueError, "broadcast", lambda: random.gamma(KEY, np.ones((2, 3)), (3,))),
        (ValueError, "negative", lambda: random.normal(KEY, (-1,))),
        (ValueError, "cannot draw", lambda: random.choice(KEY, 3, (4,), replace=False)),
        (ValueError, "weights", lambda: random.choice(KEY, 2, p=[2, -1])),
        (ValueError, "weights", lambda: random.choice(KEY, 4, (4,), False, WEIGHTS)),
    ],
)
def test_refusals(kind, message, call):
    with pytest.raises(kind, match=message):
        call()


@pytest.mark.parametrize("size", [100, 20_000])
@pytest.mark.parametrize(
    "draw",
    [
        random.normal,
        random.maxwell,
        lambda key, shape: random.truncated_normal(key, -1.0, 2.0, shape),
        lambda key, shape: random.triangular(key, 0.0, 0.3, 2.0, shape),
        lambda key, shape: random.wald(key, 1.7, shape),
        lambda key, shape: random.choice(key, 3, shape, p=np.array([0.2, 0.0, 0.8])),
    ],
)
def test_a_key_gives_the_same_bits_however_often_it_is_used(draw, size):
    first = np.asarray(draw(random.key(5), (size,)))
    for _ in range(400 if size == 100 else 20):
        last = draw(random.key(5), (size,))
    np.testing.assert_array_equal(last, first)
    np.testing.assert_allclose(draw(random.key(5), (7,)), first[:7], 1e-13)


def test_samplers_that_iterate_follow_no_other_draws_of_their_key():
    key, shape = random.key(32), (5000,)
    draws = [
        random.uniform(key, shape),
        random.gamma(key, 0.2, shape),
        *(random.poisson(key, mean, shape) for mean in (2.0, 50.0)),
        *(random.binomial(key, n, 0.3, shape) for n in (9, 900)),
    ]
    assert abs(np.corrcoef(draws) - np.eye(len(draws))).max() < 0.06


@pytest.mark.parametrize("has_x64", [True, False])
@pytest.mark.parametrize("method", ["svd", "eigh"])
def test_draws_from_a_large_float32_covariance_have_numpys_signs(method, has_x64):
    root = np.random.default_rng(0).normal(size=(90, 200))
    cov, key = (root @ root.T / 200).astype("float32"), random.key(0)
    factors = getattr(np.linalg, method)(cov)
    vectors, values = factors[:2] if method == "svd" else factors[::-1]
    with funcarr.enable_x64(has_x64):
        z = random.normal(key, (90,), "float32")
        found = random.multivariate_normal(key, 0 * cov[0], cov, dtype="float32", method=method)
    assert_allclose(found, vectors * values**0.5 @ np.asarray(z), atol=1e-5)
