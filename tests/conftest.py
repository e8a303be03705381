"""Fixtures that all tests share."""

import pytest

import funcarr


@pytest.fixture(params=["eager", "jit"])
def run(request):
    """Runs a test twice: with functions as they are, and compiled."""
    return funcarr.jit if request.param == "jit" else lambda f: f
