"""Fixtures that all tests share."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy
import pytest

import funcarr


@pytest.fixture(scope="session", autouse=True)
def fresh_cache(tmp_path_factory):
    os.environ["FUNCARR_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def reseeded(request):
    """Restarts the module's `RNG`, so that a test's draws do not depend on which ran before it."""
    request.module.RNG.bit_generator.state = numpy.random.default_rng(1).bit_generator.state


@pytest.fixture(params=["eager", "jit"])
def run(request):
    """Runs a test twice: with functions as they are, and compiled."""
    return funcarr.jit if request.param == "jit" else lambda f: f


MPIEXEC = Path(sys.executable).with_name("mpiexec")
# The cases keep the form that they were written in, so those that need a tool are skipped here.
HAS_WHAT_IT_NEEDS = {
    "test_onnx_nearest_resize_picks_the_pixels_that_onnxruntime_does": find_spec("onnx"),
    "test_ranks_that_sum_different_trees_are_told": MPIEXEC.exists(),
}


def pytest_runtest_setup(item):
    if not HAS_WHAT_IT_NEEDS.get(item.name, True):
        pytest.skip("needs a package that this platform lacks")
