"""A loop's counter and condition mean what they say."""

import numpy as np
import pytest

from funcarr import jit, lax, vmap


def total(lower, upper):
    return lax.fori_loop(lower, upper, lambda i, s: s + i * 1.0, 0.0)


@pytest.mark.parametrize("bounds", [(np.uint8(250), 300), (-3, np.uint8(5)), (np.int8(0), 129)])
def test_a_counter_that_would_wrap_raises(run, bounds):
    with pytest.raises(OverflowError, match="counter of `fori_loop`"):
        run(total)(*bounds)


@pytest.mark.parametrize(
    "bounds",
    [
        (np.uint8(250), 256), (np.uint8(9), -1), (300, np.uint8(5)), (np.True_, 5),
        (np.int8(-3), np.uint8(200)), (np.int64(-2), np.uint64(4)), (np.uint64(2**63), 3),
    ],
)  # fmt: skip
def test_a_counter_that_fits_counts(run, bounds):
    assert run(total)(*bounds) == sum(range(*map(int, bounds)))


def test_a_batch_of_counters():
    assert vmap(total, (0, None))(np.uint8([250, 255]), 256).tolist() == [1515, 255]
    with pytest.raises(OverflowError):
        jit(vmap(total, (0, None)))(np.uint8([250, 255]), 257)


@pytest.mark.parametrize("start", [2.0, 2, 2j])
def test_a_condition_is_a_boolean(run, start):
    with pytest.raises(TypeError, match="must be a boolean"):
        run(lambda x: lax.while_loop(lambda x: x, lambda x: x - 1, x))(start)
