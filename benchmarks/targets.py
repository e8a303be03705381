"""The speed and memory figures that `race.py` and `eager.py` do not give.

    python targets.py [compile] [memory] [sharing]

Every measurement runs in a fresh process. The memory figures need Linux.
"""

import multiprocessing
import os
import re
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import deep_programs
import numpy as onp
import programs
import race

os.environ["FUNCARR_CACHE_DIR"] = ""  # or a second run would compile nothing
SPAWN = multiprocessing.get_context("spawn")


def in_new_processes(function, *calls):
    with ProcessPoolExecutor(len(calls), SPAWN) as pool:
        return [job.result() for job in [pool.submit(function, *call) for call in calls]]


def warm_library(name):
    lib = race.load_library(name)
    lib.fa.block_until_ready(lib.fa.jit(lib.np.exp)(onp.ones(300_000)))
    return lib


def prepared(name, program):
    lib = warm_library(name)
    function, inputs = getattr(programs, program)(lib, onp.random.default_rng(0))
    return lib, lib.fa.jit(function), lib.fa.block_until_ready(lib.fa.device_put(inputs))


def unrolled(np, kind, count):
    """A function of about `count` operations, and the shape of its argument."""
    steps = {
        "scalars": ((), lambda x, k: np.sin(x) * (1 + k / count) + 0.5 * x),
        "vectors": ((1000,), lambda x, k: np.sin(x) * (1 + k / count) + 0.5 * x),
        "reductions": ((100,), lambda x, k: np.tanh(x - np.mean(x))),
        "indexing": ((3000,), lambda x, k: x.at[k + 1].set(x[k] * x[k + 2])),
    }
    shape, step = steps[kind]

    def function(x):
        for k in range(count // 4):
            x = step(x, k)
        return np.sum(x)

    return function, shape


def first_call_seconds(kind, count):
    lib = warm_library("funcarr")
    function, shape = unrolled(lib.np, kind, count)
    start = time.perf_counter()
    lib.fa.jit(lib.fa.value_and_grad(function))(onp.ones(shape))
    return time.perf_counter() - start


def compile_times():
    print(f"{'first call of a gradient, s':28}{'1,000':>9}{'10,000':>9}{'ratio':>8}")
    for kind in ("scalars", "vectors", "reductions", "indexing"):
        small, large = (in_new_processes(first_call_seconds, (kind, n))[0] for n in (1000, 10_000))
        print(f"{kind:28}{small:9.2f}{large:9.2f}{large / small:8.1f}", flush=True)


def resident_megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_megabytes(name, program, points=None):
    lib, function, args = prepared(name, program)
    if points:
        args = lib.fa.device_put((onp.random.default_rng(0).uniform(0, 30, (points, 3)),))
    return growth_megabytes(lib, function, args)


def attention_megabytes(differentiate):
    """Causal attention at 8,192 positions, with 8 heads of 64. Its results count too."""
    lib = warm_library("funcarr")
    attend = lambda *qkv: deep_programs.attend(lib, *qkv, deep_programs.causal(lib, 8192))
    gradient = lib.fa.grad(lambda *qkv: lib.np.sum(attend(*qkv) ** 2), (0, 1, 2))
    qkv = onp.random.default_rng(0).standard_normal((3, 8, 8192, 64), onp.float32)
    function = lib.fa.jit(gradient if differentiate else attend)
    return growth_megabytes(lib, function, lib.fa.device_put(tuple(qkv)))


def growth_megabytes(lib, function, args):
    """The growth of the resident set over compiling and three calls."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_megabytes("VmRSS")
    for _ in range(3):
        lib.fa.block_until_ready(function(*args))
    return resident_megabytes("VmHWM") - before


def peak_memory():
    print(f"{'peak above the inputs, MB':28}{'funcarr':>9}{'jax':>9}")
    for program in (p.__name__ for p in programs.PROGRAMS):
        ours, theirs = in_new_processes(peak_megabytes, ("funcarr", program), ("jax", program))
        print(f"{program:28}{ours:9.1f}{theirs:9.1f}", flush=True)
    (large,) = in_new_processes(peak_megabytes, ("funcarr", "pair_forces", 20_000))
    print(f"{'Pair forces of 20,000 points':56}{large:9.1f}")
    for name, differentiate in ("Causal attention", False), ("Its gradient", True):
        (peak,) = in_new_processes(attention_megabytes, (differentiate,))
        print(f"{name + ', 8 heads of 8,192 positions':56}{peak:9.1f}")


def mean_seconds(barrier):
    """The mean time of a call of each program, in step with the other processes."""
    times = []
    for program in programs.PROGRAMS:
        _, function, args = prepared("funcarr", program.__name__)
        function(*args)
        barrier.wait()
        start, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < 0.6:
            function(*args)
            calls += 1
        times.append(elapsed / calls)
        barrier.wait()
    return times


def sharing():
    with SPAWN.Manager() as manager:
        (alone,) = in_new_processes(mean_seconds, (manager.Barrier(1),))
        together = in_new_processes(mean_seconds, *[(manager.Barrier(2),)] * 2)
    print(f"{'two processes at once':28}{'alone, ms':>11}{'slowdown':>10}")
    slowdowns = [max(both) / one for one, *both in zip(alone, *together)]
    for program, seconds, slowdown in zip(programs.PROGRAMS, alone, slowdowns):
        print(f"{program.__name__:28}{seconds * 1e3:11.4f}{slowdown:10.2f}")
    print(f"geometric mean {statistics.geometric_mean(slowdowns):.2f}, worst {max(slowdowns):.2f}")


if __name__ == "__main__":
    measures = {"compile": compile_times, "memory": peak_memory, "sharing": sharing}
    for chosen in sys.argv[1:] or measures:
        measures[chosen]()
