"""Programs that are hard on a compiler, beside JAX. A ratio above 1 means that funcarr is quicker.

    python benchmarks/first_call.py [NAME ...] [--libs funcarr,jax]
    python benchmarks/first_call.py --again [NAME ...]

The first form times each program here with an empty cache. The second times the first call of
race.py's programs in a second process, which finds the first one's cache, against JAX's cold call.
A program that takes over --limit seconds, or whose process dies, is given an infinite time.
"""

import argparse
import faulthandler
import functools
import math
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import numpy
import race

RNG = numpy.random.default_rng(0)
RACES = str(Path(__file__).with_name("programs.py"))


def first(lib, f, *args):
    args = lib.fa.device_put(args)
    start = time.perf_counter()
    lib.fa.block_until_ready(lib.fa.jit(f)(*args))
    return time.perf_counter() - start


def repeated(lib, call):
    """The usual time of a call that has been made before."""

    def timed(k):
        start = time.perf_counter()
        lib.fa.block_until_ready(call(k))
        return time.perf_counter() - start

    return statistics.median(map(timed, range(21)))


def layers(lib, count, wrap, differentiate=True):
    layer = wrap(lambda x, w, b: x + lib.np.tanh(x @ w + b))

    def loss(params, x):
        for w, b in params:
            x = layer(x, w, b)
        return lib.np.sum(x * x)

    params = [(RNG.normal(size=(32, 32)) / 50, RNG.normal(size=32)) for _ in range(count)]
    return first(
        lib, lib.fa.grad(loss) if differentiate else loss, params, RNG.normal(size=(16, 32))
    )


def one_layer(lib):
    return layers(lib, 1, lib.fa.jit)


def jitted_layers_200(lib):
    return layers(lib, 200, lib.fa.jit)


def plain_layers_200(lib):
    return layers(lib, 200, lambda f: f)


def equations(lib, count):
    def f(x, w):
        for k in range(count // 10):
            y = lib.np.tanh(x @ w + k)
            x = y * lib.np.sum(y) / 64 + lib.np.sin(x) * 0.5 - x
        return x

    return first(lib, f, RNG.normal(size=(8, 16)), RNG.normal(size=(16, 16)))


def equations_10_000(lib):
    return equations(lib, 10_000)


def equations_100_000(lib):
    return equations(lib, 100_000)


def small_leaves(lib):
    return first(lib, lambda xs: [2 * x for x in xs], list(RNG.normal(size=(100, 8))))


def posed_matrices(lib):
    np = lib.np

    def pose(angle):
        c, s = np.cos(angle), np.sin(angle)
        return np.array([[c, -s, 0, 1], [s, c, 0, 0], [0, 0, 1, 0.5], [0, 0, 0, 1]])

    def tip(angles):
        total = np.eye(4)
        for k in range(22):
            total = total @ pose(angles[k])
        return total[:3, 3]

    return first(lib, lib.fa.jacfwd(tip), RNG.normal(size=22))


def circuit(lib):
    np = lib.np

    def energy(angles):
        state = np.zeros((2,) * 14).at[(0,) * 14].set(1.0)
        for k in range(54):
            c, s = np.cos(angles[k]), np.sin(angles[k])
            gate = np.array([[c, -s], [s, c]])
            state = np.moveaxis(np.tensordot(gate, state, (1, 3 * k % 14)), 0, 3 * k % 14)
        return np.sum(state[0] ** 2)

    return first(lib, lib.fa.grad(energy), RNG.normal(size=54))


def sort(lib):
    return first(lib, lib.np.sort, RNG.normal(size=1000))


def nested_loops(lib):
    def nest(depth, x):
        step = (lambda _, y: y + nest(depth - 1, x)) if depth else (lambda _, y: y + x)
        return lib.lax.fori_loop(0, 2, step, 0.0)

    return first(lib, lambda x: nest(8, x), numpy.float64(1))


def nested_conditions(lib):
    def nest(depth, x):
        inner = (lambda y: nest(depth - 1, lib.np.sin(y)) * y) if depth else lib.np.cos
        return lib.lax.cond(x > -depth, inner, lambda y: 2 * y, x)

    return first(lib, lib.fa.grad(lambda x: nest(40, x)), numpy.float64(1))


def jit_written_anew(lib):
    f, x = lambda x: lib.np.sum(lib.np.tanh(x) * x), lib.np.ones(100)
    return repeated(lib, lambda _: lib.fa.jit(f)(x))


def eager_scan(lib):
    step, xs = lambda total, x: (0.9 * total + lib.np.sin(x), total), lib.np.ones(200)
    return repeated(lib, lambda _: lib.lax.scan(step, 0.0, xs))


def eager_while_with_new_closure(lib):
    x = lib.np.ones(3)
    loop = lib.lax.while_loop
    return repeated(
        lib, lambda k: loop(lambda y: y[0] < 100.5 + k, lambda y: y * (1.1 + k / 99), x)
    )


CLIFFS = [
    one_layer, jitted_layers_200, plain_layers_200, equations_10_000, equations_100_000,
    small_leaves, posed_matrices, circuit, sort, nested_loops, nested_conditions, jit_written_anew,
    eager_scan, eager_while_with_new_closure,
]  # fmt: skip


@functools.cache
def started(library):
    lib = race.load_library(library)
    first(lib, lib.np.exp, numpy.ones(3))  # the compiler starts up
    return lib


def measure(library, name, options):
    lib = started(library)
    faulthandler.dump_traceback_later(options.limit, exit=True)
    if not options.again:
        return globals()[name](lib)
    return race.Entry(lib, race.load_programs(RACES)[name], "cpu").first()[0]


def in_new_process(library, names, options):
    """The time of each program. After one that ends the process, the rest get another."""
    times = []
    while len(times) < len(names):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                for name in names[len(times) :]:
                    times.append(process.submit(measure, library, name, options).result())
            except BrokenProcessPool:
                print(f"{library} did not finish {name}", flush=True)
                times.append(math.inf)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--libs", default="funcarr,jax")
    parser.add_argument("--again", action="store_true")
    parser.add_argument("--limit", type=float, default=300)
    options = parser.parse_args()
    races = race.load_programs(RACES)
    names = options.names or (list(races) if options.again else [f.__name__ for f in CLIFFS])
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FUNCARR_CACHE_DIR"] = cache
        if options.again:
            in_new_process("funcarr", names, options)
        columns = [in_new_process(lib, names, options) for lib in options.libs.split(",")]
    print(f"{options.libs + ', ms':32}")
    for name, times in zip(names, zip(*columns)):
        print(f"{name:32}", *(f"{t * 1e3:11.2f}" for t in times), f"{times[-1] / times[0]:8.2f}")
    ratios = [b / a for a, b in zip(columns[0], columns[-1]) if a + b < math.inf] or [math.nan]
    print(f"ratio: geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")


if __name__ == "__main__":
    main()
