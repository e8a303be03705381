"""The benchmark's programs on the GPU, at their full size."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from benchmarks.race import TOLERANCE, load_library

PROGRAMS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "programs.py"))["PROGRAMS"]


LONG_TO_EMULATE = (
    "transformer",
    "large_mlp",
    "physics",
    "gaussian",
    "gru",
    "layer_norm",
    "ode",
    "pair",
)


def runs(program):
    name = program.__name__
    marks = [pytest.mark.slow] * name.startswith(LONG_TO_EMULATE)
    yield pytest.param("emulated", program, marks=marks, id=f"emulated-{name}")
    yield pytest.param("hardware", program, marks=pytest.mark.gpu, id=f"hardware-{name}")


@pytest.mark.parametrize(
    ("gpu", "program"), [run for program in PROGRAMS for run in runs(program)], indirect=["gpu"]
)
def test_program(gpu, program):
    if "shuffled" in gpu.orders:
        gpu.orders = ["shuffled"]  # the emulator takes seconds for each
    lib = load_library("funcarr")
    function, args = program(lib, np.random.default_rng(0))
    wanted = lib.fa.tree.leaves(lib.fa.jit(function, backend="numpy")(*args))
    for found in gpu.results(function, *args):
        for got, want in zip(found, map(np.asarray, wanted), strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            assert np.linalg.norm(got - want) <= TOLERANCE[want.itemsize] * np.linalg.norm(want)
