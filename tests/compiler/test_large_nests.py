"""The ways of writing a nest that only long arrays get, at lengths that leave a partial vector."""

import numpy
import pytest
from numpy.testing import assert_array_equal

import funcarr.numpy as np
from funcarr import checks, grad, jit, lax

rng = numpy.random.default_rng


def test_int64_rounds_to_the_nearest_double():
    edges = [s * (2**n + d) for n in (0, 31, 32, 53, 54, 62) for d in range(-3, 4) for s in (1, -1)]
    x = numpy.array([*edges, -(2**63), 2**63 - 1, *rng(0).integers(-(2**63), 2**63, 1001)])
    assert numpy.asarray(jit(np.float64)(x)).tobytes() == x.astype(float).tobytes()


@pytest.mark.parametrize("axis", [0, 1, None])
def test_any_and_all_see_a_single_element(axis):
    x = numpy.zeros((133, 1155), bool)
    x[[0, 5, 132], [1154, 700, 0]] = True
    found, kept = jit(lambda x, y: (x.any(axis), y.all(axis)))(x, ~x)
    assert_array_equal(found, x.any(axis))
    assert_array_equal(kept, ~x.any(axis))


@pytest.mark.parametrize("mode", ["reflect", "wrap", "edge", "constant"])
def test_joins_within_joins(mode):
    x, widths = rng(0).normal(size=(131, 135)), ((1, 3), (2, 5))
    join = lambda np, x: np.concatenate([np.pad(x + 1, widths, mode), x.T[:, :3]], axis=1)
    assert_array_equal(jit(lambda x: join(np, x))(x), join(numpy, x))


def test_a_routine_gives_the_same_bits_on_two_vectors_as_on_one():
    x, f = rng(0).normal(size=40_003), jit(np.tanh)
    assert_array_equal(f(x)[-1001:], f(x[-1001:]))


def test_a_heavy_update_in_place_is_not_repeated_at_the_end():
    def heavy(_, x):
        for k in range(30):
            x = x * 3 + k
        return x

    x = numpy.arange(1003)
    assert_array_equal(jit(lambda x: lax.fori_loop(0, 2, heavy, x))(x), heavy(0, heavy(0, x)))


def test_steady_indices_are_clamped_for_each_array():
    indices = rng(0).integers(0, 40, 1001)

    def walk(short, long, indices):
        step = lambda _, pair: (pair[0] + 1, pair[1].at[indices].add(pair[0][indices]))
        return lax.fori_loop(0, 2, step, (short, long))[1]

    with checks(False):
        found = jit(walk)(numpy.arange(7.0), numpy.zeros(40), indices)
    assert_array_equal(found, numpy.bincount(indices, 2 * indices.clip(0, 6) + 1))


@pytest.mark.parametrize("options", [(0,), (3,), (-7, 1, 0)])
def test_a_long_diagonal_and_its_gradient(options):
    x = rng(0).normal(size=(270, 301))
    assert_array_equal(jit(lambda x: np.diagonal(2 * x, *options))(x), 2 * x.diagonal(*options))
    on_it = numpy.isin(x, x.diagonal(*options))
    assert_array_equal(jit(grad(lambda x: np.trace(x, *options)))(x), on_it)


@pytest.mark.parametrize("dtype", [bool, "int8", "int16"])
def test_narrow_elements_under_a_guard(dtype):
    x = rng(0).integers(-3, 3, (9, 301)).astype(dtype)
    shifted = lambda np, x: np.pad(x[:, 2:], ((0, 0), (0, 2))) ^ np.pad(x[1:, 1:], (1, 0))
    assert_array_equal(jit(lambda x: shifted(np, x))(x), shifted(numpy, x))


@pytest.mark.parametrize("shape", [(7, 80_001), (50, 41, 301)])
def test_rows_that_are_sorted_in_blocks_keep_their_places(shape):
    x = numpy.random.default_rng(0).integers(-999, 999, shape).astype("f4")
    values, order = jit(lambda x: (np.sort(x), np.argsort(x)))(x)
    assert_array_equal(values, numpy.sort(x))
    assert_array_equal(order, numpy.argsort(x, stable=True))


@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "i8"])
@pytest.mark.parametrize("name", ["and", "or", "xor"])
def test_bitwise_reductions_count_every_repeat(name, dtype):
    x = numpy.random.default_rng(0).integers(-99, 99, (3, 5, 2001)).astype(dtype)
    repeated = lambda lib, x: lib.broadcast_to(x[:, None], (3, 2, 5, 2001))
    found = jit(
        lambda x, axes: getattr(lax, f"reduce_{name}")(repeated(np, x), axes), static_argnums=1
    )
    for axes in (3,), (0, 2), (1,), (0, 2, 3):
        expected = getattr(numpy, f"bitwise_{name}").reduce(repeated(numpy, x), axes, dtype)
        assert_array_equal(found(x, axes), expected)
