"""Kinks, ties, impossible events and repeated eigenvalues."""

import numpy
import pytest

import funcarr.numpy as np
from funcarr import grad, hessian, jacfwd, jacrev, jvp, lax, nn, ops
from funcarr.scipy import special
from tests.checks import close

INF, THIRDS = numpy.inf, [1 / 3] * 3
ZEROS, TIED, IMPOSSIBLE = [0.0, 0.0, 0.0], [2.0, 2.0, 2.0], [-INF, -INF, 1.0]

SLOPES = {
    "norm": (np.linalg.norm, ZEROS, ZEROS),
    "3-norm": (lambda x: np.linalg.norm(x, 3), ZEROS, ZEROS),
    "nuclear norm": (lambda x: np.linalg.norm(np.diag(x), "nuc"), ZEROS, ZEROS),
    "hypot": (lambda x: np.hypot(x[0], x[1]), ZEROS, ZEROS),
    "complex abs": (lambda x: abs(x[0] + 1j * x[1]), ZEROS, ZEROS),
    "std": (np.std, TIED, ZEROS),
    "nanstd": (np.nanstd, TIED, ZEROS),
    "min": (np.min, TIED, THIRDS),
    "nanmax": (np.nanmax, TIED, THIRDS),
    "cummax": (lambda x: lax.cummax(x)[-1], TIED, THIRDS),
    "segment_max": (lambda x: ops.segment_max(x, np.zeros(3, int), 1)[0], TIED, THIRDS),
    "pooling": (
        lambda x: lax.reduce_window(x, -INF, lax.max, (3,), (1,), "VALID")[0],
        TIED,
        THIRDS,
    ),
    "sort": (lambda x: np.sort(x)[-1], TIED, [0, 0, 1]),
    "one-sided clip": (lambda x: np.sum(np.clip(x, max=2)), TIED, [1, 1, 1]),
    "cumprod": (lambda x: np.sum(np.cumprod(x)), [2.0, 0.0, 3.0], [1, 8, 0]),
    "xlogy": (lambda x: np.sum(special.xlogy(0, x)), ZEROS, ZEROS),
    "logsumexp": (nn.logsumexp, IMPOSSIBLE, [0, 0, 1]),
    "cumlogsumexp": (lambda x: lax.cumlogsumexp(x)[-1], IMPOSSIBLE, [0, 0, 1]),
    "softmax": (lambda x: nn.softmax(x)[2], IMPOSSIBLE, ZEROS),
    "log_softmax": (lambda x: nn.log_softmax(x)[2], IMPOSSIBLE, ZEROS),
    "logaddexp2": (lambda x: np.logaddexp2(x[0], x[1]), IMPOSSIBLE, [0.5, 0.5, 0]),
    "det": (lambda x: np.linalg.det(np.diag(x)), [2.0, 0.0, 3.0], [0, 6, 0]),
}


@pytest.mark.parametrize("name", SLOPES)
def test_slope(run, name):
    function, x, want = SLOPES[name]
    close(run(lambda x: (grad(function)(x), jacfwd(function)(x)))(numpy.array(x)), (want, want))


@pytest.mark.parametrize("name", ["norm", "hypot", "complex abs", "std", "nanstd"])
def test_the_square_of_a_length_has_no_false_curvature_at_zero(name):
    length, x, _ = SLOPES[name]
    square, x = lambda x: length(x) ** 2, numpy.array(x)
    want = hessian(square)(x + numpy.arange(1.0, 4.0))  # a quadratic has the same everywhere
    for second in (hessian(square), jacrev(grad(square))):
        assert np.all(np.isnan(second(x)) | np.isclose(second(x), want))


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_simple_eigenvector_has_higher_derivatives_when_others_repeat(run, dtype):
    rng = numpy.random.default_rng(0)
    direction = rng.normal(size=(3, 3)) + (1j * rng.normal(size=(3, 3)) if dtype is complex else 0)

    def overlap(t):
        a = np.diag(np.array([1.0, 1.0, 5.0])) + t * (direction + direction.conj().T)
        return abs(np.linalg.eigh(a)[1][:, -1] @ np.arange(1.0, 4.0)) ** 2

    def forward(f):
        return lambda t: jvp(f, (t,), (1.0,))[1]

    for lower in (grad(overlap), forward(grad(overlap))):
        want = (lower(1e-5) - lower(-1e-5)) / 2e-5
        for derivative in (grad, forward):
            numpy.testing.assert_allclose(run(derivative(lower))(0.0), want, 1e-6)
