"""Compiled integer division goes through floats where that is exact, and must not show it."""

import numpy as onp
import pytest

import funcarr.numpy as np
from funcarr import jit

DTYPES = ["i1", "u1", "i2", "i4", "u4", "i8", "u8"]


def around_powers_of_two(dtype):
    limits = onp.iinfo(dtype)
    sizes = {k * 2**n + d for n in range(65) for k in (1, 3) for d in (-1, 0, 1)}
    return onp.array([v for s in sizes for v in (s, -s) if limits.min <= v <= limits.max], dtype)


def assert_divides_like_numpy(got, x, y):
    with onp.errstate(all="ignore"):
        onp.testing.assert_array_equal(got, onp.divmod(x, y), strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_pair(dtype):
    x = onp.sort(around_powers_of_two(dtype))
    assert_divides_like_numpy(jit(np.divmod)(x, x[:, None]), x, x[:, None])


@pytest.mark.parametrize("dtype", DTYPES)
def test_constant_divisors(dtype):
    x, most = around_powers_of_two(dtype), onp.iinfo(dtype).max
    divisors = [0, 1, 2, 3, 7, 64, 100, most // 2 + 1, most - 1, most]
    divisors += [-1, -2, onp.iinfo(dtype).min] if dtype[0] == "i" else []
    results = jit(lambda x: [np.divmod(x, y) for y in divisors])(x)
    for got, y in zip(results, divisors):
        assert_divides_like_numpy(got, x, y)
