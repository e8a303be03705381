"""Norms, and what hides one, scale with their argument over the whole range of floats."""

import numpy as np
import pytest

from funcarr import grad, hessian, nn, optim, vmap
from funcarr import numpy as fnp
from funcarr.numpy.linalg import matrix_norm, norm, vector_norm

X = np.random.default_rng(0).uniform(1, 2, (3, 20)) * np.resize([1, -1], 20)
SCALES = {"f4": [2.0**70, 2.0**-85], "f8": [2.0**700, 2.0**-700]}

# Each function with the power of the scale that it follows.
FUNCTIONS = {
    **{f"order {p}": (lambda x, p=p: norm(x, p, axis=1), 1) for p in (2, 3, 2.5, 0.5, -1, -3)},
    **{f"matrix {p}": (lambda x, p=p: matrix_norm(x, ord=p), 1) for p in ("fro", "nuc", 2, 1)},
    "short axis": (lambda x: vector_norm(x, axis=0), 1),
    "complex": (lambda x: norm(x[0] + 1j * x[1]) + norm(x[0] + 1j * x[2], 3), 1),
    "std": (lambda x: fnp.std(x, 1, ddof=1, where=X < 1.9), 1),
    "nanstd": (lambda x: fnp.nanstd(fnp.where(X < 1.9, x, np.nan), 1), 1),
    "global_norm": (lambda x: optim.global_norm([x[0], {"rest": x[1:]}]), 1),
    "standardize": (lambda x: nn.standardize(x, epsilon=0)[:, 0], 0),
    "corrcoef": (lambda x: fnp.corrcoef(x, dtype=x.dtype)[0, 1:], 0),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("dtype", SCALES)
def test_values_and_slopes_follow_the_scale(run, name, dtype):
    function, power = FUNCTIONS[name]
    both = lambda x: (function(x), grad(lambda x: function(x).sum())(x))
    x, rtol, compiled = X.astype(dtype), 300 * np.finfo(dtype).eps, run(both)
    value, slopes = map(np.asarray, both(X))
    for scale in SCALES[dtype]:
        found, found_slopes = (np.asarray(y, float) for y in compiled(x * scale))
        np.testing.assert_allclose(found / scale**power, value, rtol, rtol / 10)
        np.testing.assert_allclose(found_slopes / scale ** (power - 1), slopes, rtol, rtol)


@pytest.mark.parametrize("order", [2, 3, -2])
def test_rows_of_every_size_side_by_side(run, order):
    scales = np.array([1e200, 1, 1e-200, 0])
    rows, expected = scales[:, None] * X[0], scales * np.linalg.norm(X[0], order)
    np.testing.assert_allclose(run(vmap(lambda x: norm(x, order)))(rows), expected, 1e-14)
    curvature = run(hessian(lambda x: norm(x, order)))
    np.testing.assert_allclose(curvature(rows[0]) * 1e200, curvature(rows[1]), 1e-10)


def test_half_precision_and_high_orders(run):
    x = np.float16([300, 400])
    assert run(norm)(x) == 500 and run(fnp.std)(2 * x) == 100
    assert run(lambda x: norm(x, 1000))(x) == 400


def test_clipping_a_huge_gradient(run):
    clip = run(lambda x: optim.clip_by_global_norm(1.0).update(x, ())[0])
    np.testing.assert_allclose(clip(np.float32([3e20, 4e20])), [0.6, 0.8], 1e-6)


def test_second_derivatives_beside_zeros(run):
    x, zero = np.array([0.0, 2]), np.zeros(2)
    np.testing.assert_allclose(run(hessian(lambda x: norm(x, 4)))(x), 0, atol=1e-15)
    leaves = lambda x: optim.global_norm([x[:1], x[1:]])
    np.testing.assert_allclose(run(hessian(leaves))(x), [[0.5, 0], [0, 0]], atol=1e-15)
    np.testing.assert_allclose(run(hessian(lambda x: leaves(x) ** 2))(zero), 2 * np.eye(2))
    for spread in (fnp.std, fnp.nanstd):
        found = run(hessian(lambda x, spread=spread: spread(x) ** 2))(zero)
        np.testing.assert_allclose(found, hessian(fnp.var)(zero))
    spectral = run(hessian(lambda s: norm(s * np.ones((1, 1)), 2) ** 2))(0.0)
    assert np.isnan(spectral) or spectral == 2
