"""Time every public function beside JAX and NumPy or SciPy, and print the worst ratios first.

    python benchmarks/sweep.py [PATTERN ...] [--ways eager,jit] [--sizes tiny,large]
        [--dtypes float32,float64] [--axes] [--growth] [--no-jax] [--part K OF] [--json FILE]

The calls are the rows of the test tables, as they are ("tiny") and grown to awkward extents
("large"). A pattern, such as `numpy.fft.*`, selects by name; `save` and `import`
are names too. A ratio is a rival's time over funcarr's: above 1, funcarr is faster.
Each time is the least of several runs; where funcarr seems to lose, all are timed again, each after
a pause in which the others' threads stop spinning. A row stops growing once its eager call takes
6 ms. Confined to one core, as by `taskset`, it counts the processor time of the process, which
other processes hardly disturb.
`--growth` compares funcarr with itself on a tenth of the input, in time and memory per element.
"""

import argparse
import contextlib
import fnmatch
import functools
import importlib
import itertools
import json
import math
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1]))

from sweep_cases import arrays_in, grown, in_dtype, is_fixed, on_every_axis, rows

import funcarr
from funcarr.backends.cpu.runtime import pool
from tests.functions.table import resolve

WAYS = ["eager", "jit", "grad", "jit(grad)", "jit(vmap)"]
# On large inputs JAX takes minutes to compile or to run these, and cannot be interrupted.
STALLING_JAX = {"polydiv", "poly", "unstack", "hyp1f1", "hyp2f1", "expn", "exp1", "expi"}
STALLING_JAX |= {"isin", "setdiff1d"}  # it compares all pairs
STALLING_JAX_VMAP = {"convolve", "correlate", "polymul", "solve_sylvester"}
LARGE, BATCH = 1_000_000, 67
RUNS, SECONDS, LONGEST_CALL, PATIENCE = 3, 0.015, 0.25, 10
CLOSE, SETTLING = 0.9, 0.12
CLOCK = time.process_time if len(os.sched_getaffinity(0)) == 1 else time.perf_counter


def time_of(call):
    start = CLOCK()
    call()
    return CLOCK() - start


def least_time(call):
    times, end = [time_of(call)], CLOCK() + SECONDS
    while len(times) <= (RUNS if min(times) < LONGEST_CALL else 1) or CLOCK() < end:
        times.append(time_of(call))
    return min(times)


def peak_memory(call):
    pool.clear()  # or compiled code would allocate nothing
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def as_call(function, row):
    """The row as a function of its arrays alone."""
    leaves, structure = funcarr.tree.flatten((row.args, row.kwargs))

    def arguments(arrays):
        given = iter(arrays)
        return structure.unflatten(next(given) if isinstance(x, np.ndarray) else x for x in leaves)

    def call(*arrays):
        args, kwargs = arguments(arrays)
        return function(*args, **kwargs)

    return call, arguments


def is_float(x):
    return hasattr(x, "dtype") and x.dtype.kind in "fc"


def gradient(lib, call, arrays):
    def loss(*arrays):
        results = [y for y in lib.tree.leaves(call(*arrays)) if is_float(y)]
        return sum((y * y).real.sum() for y in results)

    return lib.grad(loss, tuple(k for k, x in enumerate(arrays) if is_float(x)))


def library_call(lib, row, way="eager"):
    function = resolve(f"{lib.__name__}.{row.name}")
    call, arguments = as_call(function, row)
    arrays = arrays_in(row)
    if "vmap" in way:
        call, arrays = lib.vmap(call), [np.stack([x] * BATCH) for x in arrays]
    if "grad" in way:
        call = gradient(lib, call, arrays)
    args, kwargs = lib.device_put(arrays), {}
    if way == "eager":
        call, (args, kwargs) = function, arguments(args)
    elif "jit" in way:
        call = lib.jit(call)
    if lib is funcarr:
        return lambda: call(*args, **kwargs)
    return lambda: lib.block_until_ready(call(*args, **kwargs))


def numpy_call(row, way):
    """Compiled code gives dense results, so beside it NumPy's views are copied."""
    function = resolve(row.name)
    if function is np.einsum:  # or three operands take minutes
        function = functools.partial(function, optimize=len(row.args) > 3)
    if way == "eager":
        return lambda: function(*row.args, **row.kwargs)

    def dense(y):
        is_view = any(np.may_share_memory(y, x) for x in arrays_in(row))
        return np.array(y, order="C") if is_view else y

    return lambda: funcarr.tree.map(dense, function(*row.args, **row.kwargs))


def applies(row, way, size, must_grow):
    if is_fixed(row) and (size == "tiny" or must_grow or "vmap" in way):
        return False
    if size == "large" and all(x.size <= 1 for x in arrays_in(row)):
        return False
    if "grad" in way and not (row.smooth and any(map(is_float, arrays_in(row)))):
        return False
    if "grad" in way and not any(map(is_float, funcarr.tree.leaves(library_call(funcarr, row)()))):
        return False
    return "jit" not in way or (row.static_shape and (way == "jit" or bool(arrays_in(row))))


def enlarged(row, way):
    """As large as `LARGE`, unless its results or its time outgrow its operands first."""
    most, found = LARGE // (BATCH if "vmap" in way else 1), None
    if is_fixed(row):
        return row, most
    before, enough = math.inf, 0.002 if "vmap" in way else 0.006
    for size in (most // 10**k for k in range(4, -1, -1)):
        smaller, found = found, grown(row, size)
        call = library_call(funcarr, found)
        written = sum(np.size(y) for y in funcarr.tree.leaves(call()))
        seconds = time_of(call)
        if smaller and seconds > 20 * enough:  # its cost grows much faster than its operands
            return smaller, size // 10
        expected, before = written * written / before, max(written, 1)
        if expected > 20 * most or seconds > enough:
            return found, size
    return found, most


def rival_calls(row, way, jax):
    makers = {}
    stalling = STALLING_JAX | STALLING_JAX_VMAP if "vmap" in way else STALLING_JAX
    if jax and row.name.rpartition(".")[2] not in stalling:
        makers["jax"] = lambda: library_call(jax, row, way)
    if way in ("eager", "jit") and row.name.startswith(("numpy.", "scipy.")):
        makers["numpy"] = lambda: numpy_call(row, way)
    calls = {}
    for name, make in makers.items():
        with contextlib.suppress(Exception):  # one that lacks the function or an argument sits out
            call = make()
            call()
            calls[name] = call
    return calls


def race(row, way, size, jax):
    """funcarr's time, and each rival's over it."""
    calls = {"funcarr": library_call(funcarr, row, way)}
    calls["funcarr"]()
    calls |= rival_calls(row, way, jax)
    times = {name: least_time(call) for name, call in calls.items()}
    if size == "large" and min(times.values()) < CLOSE * times["funcarr"] > 1e-4:
        calls["funcarr"] = library_call(funcarr, row, way)  # the first has learnt to shun threads
        for name, call in calls.items():
            time.sleep(SETTLING)
            times[name] = min(times[name], least_time(call), least_time(call))
    seconds = times.pop("funcarr")
    return seconds, {name: rival / seconds for name, rival in times.items()}


def growth(row, smaller, way):
    """The cost per element of the smaller call over that of the larger, for time and memory."""
    calls = [library_call(funcarr, r, way) for r in (smaller, row)]
    results = [library_call(funcarr, r)() for r in (smaller, row)]
    small, large = (
        sum(map(np.size, funcarr.tree.leaves((arrays_in(r), y))))
        for r, y in zip((smaller, row), results)
    )
    seconds, memory = (list(map(cost, calls)) for cost in (least_time, peak_memory))
    ratios = {
        "time": seconds[0] / seconds[1] * large / small,
        "memory": memory[0] / max(memory[1], 1) * large / small,
    }
    return seconds[1], ratios


def measure(original, way, size, options, jax):
    row, elements = enlarged(original, way) if size == "large" else (original, 0)
    if options.growth:
        seconds, ratios = growth(row, grown(original, elements // 10), way)
    else:
        seconds, ratios = race(row, way, size, jax)
    shown = funcarr.tree.map(
        lambda x: f"{x.dtype}{list(x.shape)}" if isinstance(x, np.ndarray) else x,
        (row.args, row.kwargs),
    ) if len(arrays_in(row)) < 9 else ("...", "")  # fmt: skip
    call = f"{row.name} {' '.join(map(str, shown[0]))} {shown[1] or ''}"
    return result(call, way, size, seconds, ratios)


def import_time(module):
    code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    with tempfile.TemporaryDirectory() as cache:  # with bytecode, as after an install
        env = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-P", "-c", code]
        return min(float(subprocess.check_output(command, env=env)) for _ in range(7))


def storage():
    """Saving and loading a model's worth of arrays, beside NumPy's archives."""
    arrays = {f"layer{k}": np.random.default_rng(k).random(LARGE // 10) for k in range(50)}
    tree = funcarr.device_put(arrays)
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours.safetensors"), Path(folder, "theirs.npz")
        calls = {
            "save": (lambda: funcarr.save(ours, tree), lambda: np.savez(theirs, **arrays)),
            "load": (lambda: funcarr.load(ours), lambda: dict(np.load(theirs))),
        }
        for name, pair in calls.items():
            seconds, rival = map(least_time, pair)
            yield result(name, "eager", "large", seconds, {"numpy": rival / seconds})


def result(call, way, size, seconds, ratios):
    return {"call": call[:90], "way": way, "size": size, "seconds": seconds, "ratios": ratios}


def give_up(*_):
    raise TimeoutError(f"took over {PATIENCE} s")


def report(results):
    results = [r for r in results if r["ratios"]]
    for r in sorted(results, key=lambda r: min(r["ratios"].values())):
        ratios = "  ".join(f"{name} {ratio:6.2f}" for name, ratio in r["ratios"].items())
        print(f"{ratios:26} {r['seconds'] * 1e6:9.1f} us  {r['way']:9} {r['call']}")
    for way, size in dict.fromkeys((r["way"], r["size"]) for r in results):
        group = [r["ratios"] for r in results if (r["way"], r["size"]) == (way, size)]
        for name in sorted({name for ratios in group for name in ratios}):
            found = [ratios[name] for ratios in group if name in ratios]
            mean, low = statistics.geometric_mean(found), sum(r < 0.7 for r in found)
            print(f"{way}, {size}, {name}: geometric mean {mean:.2f}; {low} of {len(found)} < 0.7")
    for size in ("tiny", "large"):
        eager = [r for r in results if (r["way"], r["size"]) == ("eager", size)]
        if pairs := [(r["seconds"], r["ratios"]["numpy"]) for r in eager if "numpy" in r["ratios"]]:
            near = sum(ratio >= 1 / 1.2 or ours * (1 - ratio) <= 2e-6 for ours, ratio in pairs)
            print(f"eager, {size}: {near} of {len(pairs)} within 1.2 times NumPy's time, or 2 us")


def parse_options():
    listed = lambda text: text.split(",")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--ways", type=listed, default=WAYS)
    parser.add_argument("--sizes", type=listed, default=["tiny", "large"])
    parser.add_argument("--dtypes", type=listed, default=["float32", "float64"])
    for flag in ("--axes", "--growth", "--no-jax"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--part", type=int, nargs=2, default=[1, 1], metavar=("K", "OF"))
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    if options.growth:
        options.sizes = ["large"]
    if unknown := set(options.ways) - set(WAYS) | set(options.sizes) - {"tiny", "large"}:
        parser.error(f"unknown way or size: {sorted(unknown)}")
    return options


def main():
    options, jax, results = parse_options(), None, []
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, give_up)
    if not (options.no_jax or options.growth):
        jax = importlib.import_module("jax")
        jax.config.update("jax_enable_x64", True)
    is_chosen = lambda name: any(fnmatch.fnmatch(name, pattern) for pattern in options.patterns)
    chosen = [row for row in rows() if is_chosen(row.name)]
    chosen = chosen[options.part[0] - 1 :: options.part[1]]
    if options.axes:
        chosen = [variant for row in chosen for variant in on_every_axis(row)]
    chosen = [variant for row in chosen for variant in in_dtype(row, options.dtypes)]
    for row, way, size in itertools.product(chosen, options.ways, options.sizes):
        if applies(row, way, size, options.growth):
            signal.alarm(PATIENCE)
            try:
                results.append(measure(row, way, size, options, jax))
            except Exception as error:  # not every row still makes sense when it is grown
                print(f"not timed: {row.name}, {way}, {size}: {error!r:.90}", file=sys.stderr)
            signal.alarm(0)
            if options.json:
                options.json.write_text(json.dumps(results))
    if is_chosen("save"):
        results += storage()
    if jax and is_chosen("import"):
        ours, theirs = map(import_time, ("funcarr.numpy", "jax.numpy"))
        results.append(
            result("import funcarr.numpy", "import", "tiny", ours, {"jax": theirs / ours})
        )
    if options.json:
        options.json.write_text(json.dumps(results))
    report(results)


if __name__ == "__main__":
    main()
