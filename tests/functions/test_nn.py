"""Edges of `nn`, and its initializers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import funcarr
from funcarr import nn, random
from funcarr.nn import initializers
from tests.functions.table import uniform

KEY, INF = random.key(0), np.inf


def test_minus_infinity_is_a_chance_of_zero(run):
    x = np.array([[0, -INF, 0], [-INF] * 3])
    value, slope = run(funcarr.value_and_grad(lambda x: nn.logsumexp(nn.logsumexp(x, 1))))(x)
    assert_allclose(value, np.log(2))
    assert_array_equal(slope, [[0.5, 0, 0.5], [0, 0, 0]])
    assert_array_equal(run(funcarr.grad(lambda x: nn.softmax(x)[0]))(x[0]), [0.25, 0, -0.25])
    assert_array_equal(run(funcarr.grad(lambda x: nn.log_softmax(x)[0]))(x[0]), [0.5, 0, -0.5])


def test_what_is_masked_adds_nothing(run):
    x, where = np.array([[0, np.nan, 0], [1, 2, 3]]), np.array([[1, 0, 1], [0, 0, 0]], bool)
    assert_array_equal(nn.softmax(x, where=where), [[0.5, 0, 0.5], [0, 0, 0]])
    slope = run(funcarr.grad(lambda x: nn.softmax(x, where=where)[:, 0].sum()))(x)
    assert_array_equal(slope, [[0.25, 0, -0.25], [0, 0, 0]])


def test_logsumexp_at_the_edges():
    assert nn.logsumexp([INF, 0]) == INF
    assert nn.logsumexp(np.zeros(0)) == -INF
    assert nn.logsumexp([INF, 1e4, 1], b=[0, 0, 1]) == 1
    assert np.isnan(nn.logsumexp([0, 0], b=[1, -2]))
    assert nn.logsumexp(np.zeros(70_000, "f2")) == np.float16(np.log(70_000))
    assert_allclose(
        funcarr.grad(lambda b: nn.logsumexp([1, 0], b=b))(np.array([0.0, 1])), [np.e, 1]
    )


@pytest.mark.parametrize("function", [nn.softmax, nn.log_softmax, nn.logsumexp, nn.gelu, nn.elu])
def test_the_usual_call_starts_no_mask(function):
    assert "select" not in str(funcarr.make_jaxpr(function)(np.ones((2, 3))))


def test_tails():
    assert_array_equal(funcarr.vmap(funcarr.grad(nn.elu))(np.array([1e4, 0, -1e4])), [1, 1, 0])
    assert_array_equal(funcarr.vmap(funcarr.grad(nn.relu6))(np.array([0.0, 3, 6])), [0, 1, 0])
    assert_allclose(nn.squareplus([-1e9, 1e200]), [1e-9, 1e200])
    assert_allclose(nn.log1mexp([1e-30, 100]), [np.log(1e-30), -np.exp(-100)])
    assert_allclose(nn.standardize(np.float32([1e4, 1e4 + 2]), epsilon=0), [-1, 1])


@pytest.mark.parametrize("name", nn.activations.__all__)
def test_activations_keep_their_dtype(name):
    for dtype in ("float32", "bfloat16"):
        assert getattr(nn, name)(funcarr.numpy.ones(2, dtype)).dtype.name == dtype


def test_attention_refusals():
    x = uniform(4, 3, 2)
    with pytest.raises(ValueError, match="divides"):
        nn.dot_product_attention(x, x[:, :2], x[:, :2])
    with pytest.raises(TypeError, match="boolean"):
        nn.dot_product_attention(x, x, x, mask=np.ones((4, 4)))
    with pytest.raises(NotImplementedError, match="cudnn"):
        nn.dot_product_attention(x, x, x, implementation="cudnn")


def with_variance(variance, name):
    shape = {"uniform": stats.uniform(-1, 2), "normal": stats.truncnorm(-2, 2)}[name]
    return lambda x: shape.cdf(x * shape.std() / variance**0.5)


VARIANCES = {"glorot": 1 / 150, "xavier": 1 / 150, "he": 0.02, "kaiming": 0.02, "lecun": 0.01}
DISTRIBUTIONS = [
    *(
        (getattr(initializers, f"{scheme}_{name}")(), with_variance(variance, name))
        for scheme, variance in VARIANCES.items()
        for name in ("normal", "uniform")
    ),
    (initializers.normal(3), stats.norm(0, 3).cdf),
    (initializers.uniform(3), stats.uniform(0, 3).cdf),
    (initializers.truncated_normal(3, lower=-1), stats.truncnorm(-1, 2, 0, 3).cdf),
    (initializers.variance_scaling(40, "fan_out", "normal", batch_axis=0), stats.norm.cdf),
    (
        initializers.variance_scaling(1, "fan_geo_avg", "normal", (0, 1)),
        stats.norm(0, 4000**-0.25).cdf,
    ),
]


@pytest.mark.parametrize(("initializer", "cdf"), DISTRIBUTIONS)
def test_initializer_distributions(initializer, cdf):
    weights = initializer(KEY, (5, 20, 40), "float32")
    assert (weights.shape, weights.dtype) == ((5, 20, 40), "float32")
    assert stats.kstest(np.ravel(weights), cdf).pvalue > 1e-3


@pytest.mark.parametrize("distribution", ["normal", "truncated_normal", "uniform"])
def test_complex_weights_have_the_stated_variance(distribution):
    weights = initializers.variance_scaling(500, "fan_in", distribution)(KEY, (500, 500), complex)
    assert_allclose(np.var(np.asarray(weights)), 1, 5e-3)


def test_constant_initializers():
    assert_array_equal(initializers.zeros(KEY, (2,)), np.zeros(2), strict=True)
    assert_array_equal(initializers.ones(KEY, (2,), "i4"), np.ones(2, "i4"), strict=True)
    assert_array_equal(
        initializers.constant([1, 2], "f4")(KEY, (1, 2)), np.float32([[1, 2]]), strict=True
    )


def test_orthogonal_initializers():
    w = np.asarray(initializers.orthogonal(2, column_axis=0)(KEY, (3, 2, 4))).reshape(3, 8)
    assert_allclose(w @ w.T, 4 * np.eye(3), atol=1e-14)
    kernel = np.asarray(initializers.delta_orthogonal()(KEY, (3, 4, 2, 5)))
    assert_allclose(kernel[1, 1] @ kernel[1, 1].T, np.eye(2), atol=1e-14)
    assert np.count_nonzero(kernel) == 10
