"""Patterns that a `simplify` rule rewrites, or would be tempted to, keep every bit."""

import itertools

import numpy
import pytest

import funcarr.numpy as np
from funcarr import jit

PATTERNS = {
    "negated twice": lambda x: np.negative(-x),
    "absolute of a negation": lambda x: abs(-x),
    "plus zero": lambda x: x + 0,
    "from zero": lambda x: 0 - x,
    "times one": lambda x: x * 1,
    "times zero": lambda x: x * 0,
    "less itself": lambda x: x - x,
    "over a power of two": lambda x: x / 4,
    "over three": lambda x: x / 3,
    "there and back": lambda x: x * 4 / 4,
    "first power": lambda x: x**1,
    "either way": lambda x: np.where(x > 0, x, x),
    "reshaped twice": lambda x: x.reshape(-1, 1).reshape(1, -1),
}


def extremes(dtype):
    if numpy.dtype(dtype).kind != "f":
        limits = numpy.iinfo(dtype)
        return numpy.array([0, 1, 2, limits.min, limits.min + 1, limits.max], dtype)
    limits = numpy.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 0.1, 1, limits.max, numpy.inf, numpy.nan]
    return numpy.array([sign * size for sign, size in itertools.product((1, -1), sizes)], dtype)


@pytest.mark.parametrize("dtype", ["u1", "u8", "i1", "i8", "f2", "f4", "f8"])
def test_compiled_patterns_have_the_eager_bits(dtype):
    def all_patterns(x):
        return {name: pattern(x) for name, pattern in PATTERNS.items()}

    x = np.asarray(extremes(dtype))
    for (name, got), wanted in zip(jit(all_patterns)(x).items(), all_patterns(x).values()):
        got, wanted = (np.where(y != y, 7, y) for y in (got, wanted))  # NaN has any sign
        assert got.dtype == wanted.dtype, name
        assert numpy.asarray(got).tobytes() == numpy.asarray(wanted).tobytes(), name


def test_a_rewrite_shows_in_the_simplified_stage():
    lowered = jit(PATTERNS["negated twice"]).lower(np.ones(3))
    assert "negative" in lowered.as_text()
    assert "negative" not in lowered.as_text("simplified")
