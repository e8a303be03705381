"""Assertions on pytrees and on errors."""

import contextlib
import linecache
import re

import numpy as np
import pytest

import funcarr


def close(got, want, rtol=1e-12):
    """Arrays with the structure, shapes and values of `want`, in which a list is an array."""
    wanted, structure = funcarr.tree.flatten(want, is_leaf=lambda node: isinstance(node, list))
    for x, y in zip(structure.flatten_up_to(got), wanted, strict=True):
        assert isinstance(x, funcarr.Array)
        assert x.shape == np.shape(y)
        np.testing.assert_allclose(np.asarray(x), np.asarray(y), rtol)


@contextlib.contextmanager
def refused(kind, *phrases):
    """The block raises an error that has these phrases and quotes a line of the calling test."""
    with pytest.raises(kind) as caught:
        yield
    message, _, place = str(caught.value).rpartition("\n  at ")
    for phrase in phrases:
        assert phrase in message, caught.value
    path, number, text = re.fullmatch(r"(.*test_\w+\.py):(\d+): (.*)", place).groups()
    assert linecache.getline(path, int(number)).strip() == text
