"""Arrays that are put together from pieces with gaps, as the gradient of a strided slice is."""

import numpy
import pytest

import funcarr.numpy as np
from funcarr import grad, jit, make_jaxpr
from funcarr import primitives as p
from funcarr.backends.cpu.target import CpuTarget
from funcarr.compiler import to_loops
from funcarr.compiler.ir.loops import Nest, descendants

SHAPES = [(701,), (512,), (30, 41), (200, 3), (2, 300), (9, 8, 13)]


def random_run(rng, extent):
    if rng.random() < 0.1:
        return range(start := int(rng.integers(extent)), start + 1)
    run = range(extent)[rng.integers(2) : extent - rng.integers(2) :][:: rng.choice([1, 2, 2, 3])]
    return run[:: rng.choice([1, 1, -1])]


@pytest.mark.parametrize("seed", range(36))
def test_each_piece_lands_in_its_window(seed):
    rng, shape = numpy.random.default_rng(seed), SHAPES[seed % 6]
    dtype, count = rng.choice(list("?hfdD")), rng.integers(1, 4)
    windows = tuple(tuple(random_run(rng, n) for n in shape) for _ in range(count))
    pieces = [rng.integers(-2, 9, p.window_shape(w)).astype(dtype) for w in windows]
    expected = numpy.zeros(shape, dtype)
    for piece, window in zip(pieces, windows):
        expected[numpy.ix_(*(numpy.array(run, int) for run in window))] += piece
    found = jit(lambda *xs: p.assemble(*xs, shape=shape, windows=windows, add=bool(count > 1)))
    numpy.testing.assert_array_equal(found(*pieces), expected)


def test_the_gradient_of_strided_slices_is_written_in_one_pass():
    f = grad(lambda x: np.sum(x[:, ::2] * x[:, 1::2]))
    statements = descendants(to_loops(make_jaxpr(f)(np.ones((50, 60))), CpuTarget()))
    (nest,) = [s for s in statements if isinstance(s, Nest)]
    assert not any(store.combine for store in nest.stores)
