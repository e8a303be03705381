"""Faults that show only in some runs, or after many calls."""

import gc
import itertools
import mmap
import os
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import pytest

import funcarr.numpy as np
from funcarr import grad, jit, lax

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        sys.platform != "linux", reason="needs /proc, and memory that is lent lazily"
    ),
]
THREADS = 8
SIZES = (3, 2000, 60_000)  # the larger ones come from the pool, and the largest go to its threads


@pytest.mark.parametrize("seed", range(30))
def test_compiling_while_large_arrays_are_held(seed):
    script = Path(__file__).with_name("large_arrays.py")
    environment = os.environ | {"PYTHONPATH": str(script.parents[2])}
    command = [sys.executable, script, str(seed)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def _slope(x):
    return grad(lambda x: np.sum(x**3))(x)


def _count_up(x):
    return lax.fori_loop(0, 5, lambda _, v: v + 1, x)


# Each is exact on small integers, so that memory shared by mistake shows as a wrong number.
SHARED = [
    (jit(lambda x: 2 * x + 1), lambda x: 2 * x + 1),
    (jit(lambda x: np.cumsum(x) - np.sum(x)), lambda x: x.cumsum() - x.sum()),
    (jit(lambda x: np.sort(-x)), lambda x: numpy.sort(-x)),
    (jit(_slope), lambda x: 3 * x**2),
    (jit(_count_up), lambda x: x + 5),
    (_slope, lambda x: 3 * x**2),
]


def _call_and_compile(number, end):
    """One thread's work. A result is checked a round late, after others could have spoilt it."""
    rng, held = numpy.random.default_rng(number), []
    for rounds in itertools.count():
        if time.monotonic() > end:
            return rounds
        x = rng.integers(100, size=rng.choice(SIZES)).astype(float)
        factor = int(rng.integers(2, 10**6))
        results = [(jit(lambda x, factor=factor: x * factor)(x), x * factor)]
        for f, reference in SHARED:
            results += [(f(argument), reference(x)) for argument in (x, np.asarray(x))]
            for _ in range(10):
                f(x)
        assert all(numpy.array_equal(found, wanted) for found, wanted in held)
        held = results


def _resident_bytes_after(seconds):
    end = time.monotonic() + seconds
    with ThreadPoolExecutor(THREADS) as threads:
        assert all(threads.map(_call_and_compile, range(THREADS), [end] * THREADS))
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def test_eight_threads_call_and_compile_for_a_minute():
    resident = [_resident_bytes_after(10) for _ in range(6)]
    # Caches fill in the first third. A lost result in each round would take hundreds of megabytes.
    assert min(resident[-2:]) - max(resident[:2]) < 32 << 20, resident
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        assert not sys._is_gil_enabled(), "an import turned the GIL back on"
