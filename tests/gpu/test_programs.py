"""The benchmark's programs on the GPU, at their full size."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from benchmarks.race import TOLERANCE, load_library

PROGRAMS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "programs.py"))["PROGRAMS"]


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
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
