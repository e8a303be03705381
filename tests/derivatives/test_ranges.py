"""Lengths and products whose parts leave the range of floats, though their results do not."""

import math

import numpy
import pytest

import funcarr.numpy as np
from funcarr import grad, jvp, vmap
from funcarr import primitives as p
from tests.checks import close


@pytest.mark.parametrize("count", [3, 9, 100])
@pytest.mark.parametrize(
    "dtype, scales",
    [("f8", [1e300, 1e-160, 1e-320]), ("f4", [1e34, 1e-22, 1e-30]), ("c16", [1e200, 1e-200])],
)
def test_a_length_and_its_slope(run, count, dtype, scales):
    rows = (numpy.array([1, 0, *scales])[:, None] * numpy.arange(1, count + 1)).astype(dtype)
    lengths = numpy.array([math.hypot(*row.real) for row in rows])
    close(run(lambda x: p.length(np.asarray(x), (1,)))(rows), lengths, 1e-6)
    slopes = run(vmap(grad(lambda x: p.length(x, (0,)))))(rows)
    close(slopes, rows / numpy.where(lengths, lengths, 1)[:, None], 1e-4)


@pytest.mark.parametrize("count", [2, 8, 500])
@pytest.mark.parametrize("dtype, factor", [("f8", 1e200), ("f4", 1e30), ("c16", 1e200)])
def test_a_product_is_finite_wherever_numpys_is(run, count, dtype, factor):
    rows = numpy.tile(numpy.array([[factor, 1 / factor], [1, 1], [0, 2]], dtype), count)
    close(run(lambda x: np.prod(x, 1))(rows), [1, 1, 0], 1e-4)
    close(run(lambda x: np.prod(x, 0))(rows.T), [1, 1, 0], 1e-4)


def test_the_slope_of_a_running_product_outlasts_its_runs_of_factors(run):
    x = numpy.array([1e300, 1e-200, 1e-200, 1e200, 1e-100])
    moved = run(lambda x: jvp(np.cumprod, (x,), (x * numpy.eye(5)[0],))[1])(x)
    close(moved, numpy.cumprod(x))


def test_a_real_transform_of_nearly_the_largest_float(run):
    close(run(np.fft.rfft)(1.5e308 * numpy.eye(8)[0]), numpy.full(5, 1.5e308))
