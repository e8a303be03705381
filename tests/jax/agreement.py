"""Comparing what a bridge gives with what JAX does."""

import numpy as np
import pytest

jax = pytest.importorskip("jax")


def agree(actual, expected, kind, rtol, atol):
    """Pytrees of arrays of this kind, with the expected shapes, dtypes and values."""
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert isinstance(a, kind)
        assert (a.shape, a.dtype) == (np.shape(b), np.asarray(b).dtype)
        np.testing.assert_allclose(a, b, rtol, atol)
