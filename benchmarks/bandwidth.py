"""Fused kernels on a GPU, as a share of the bandwidth of a copy on the same card.

    python bandwidth.py [--megabytes N] [--describe]

A kernel's bytes are those of its arguments and results, each counted once; a copy's are those read
and written. A time is the median over rounds of calls that are launched together and waited for
once. Arrays are far larger than the card's cache.
"""

import argparse
import statistics
import time

import numpy as np

import funcarr
import funcarr.numpy as fnp

ROUNDS, CALLS, COLUMNS = 5, 20, 1024
GOAL = 0.85

KERNELS = {
    "a * x + y": lambda x, y: 2.5 * x + y,
    "three outputs": lambda x, y: (x + y, x - y, x * y),
    "tanh(x) * exp(y)": lambda x, y: fnp.tanh(x) * fnp.exp(y),
    "gradient of a chain": funcarr.grad(lambda x: fnp.sum(funcarr.nn.sigmoid(x) * x)),
    "sum": lambda x: x.sum(),
    "sum of products": lambda x, y: (x * y).sum(),
    "maximum": lambda x: x.max(),
    "row sums": lambda x: x.sum(1),
    "column sums": lambda x: x.sum(0),
    "softmax": lambda x: funcarr.nn.softmax(x),
}
TAKES_TWO = {"a * x + y", "three outputs", "tanh(x) * exp(y)", "sum of products"}


def seconds(call, wait):
    times = []
    for _ in range(1 + ROUNDS):  # the first compiles, and fills the memory pool
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        wait()
        times.append((time.perf_counter() - start) / CALLS)
    return statistics.median(times[1:])


def describe(cupy):
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    driver, runtime = cupy.cuda.runtime.driverGetVersion(), cupy.cuda.runtime.runtimeGetVersion()
    print(f"{card}; CuPy {cupy.__version__}; CUDA driver {driver}, runtime {runtime}")


def copy_rate(cupy, x):
    source = cupy.asarray(x)
    target = cupy.empty_like(source)
    copy = lambda: target.data.copy_from_device_async(source.data, x.nbytes)
    return 2 * x.nbytes / seconds(copy, cupy.cuda.runtime.deviceSynchronize)


def kernel_rate(function, args):
    """Bytes a second, once the results on the first rows have been checked."""
    compiled, few = funcarr.jit(function), [np.asarray(x[:999]) for x in args]
    found = compiled(*funcarr.device_put(few, args[0].device))
    for got, want in zip(*map(funcarr.tree.leaves, (found, function(*few)))):
        np.testing.assert_allclose(np.asarray(got), np.asarray(want), 1e-3, 1e-4)
    arrays = [*args, *funcarr.tree.leaves(compiled(*args))]
    elapsed = seconds(lambda: compiled(*args), args[0].block_until_ready)
    return sum(x.nbytes for x in arrays) / elapsed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=1024, help="of each argument")
    parser.add_argument("--describe", action="store_true", help="only name the card and CuPy")
    options = parser.parse_args()
    device = funcarr.devices("gpu")[0]
    import cupy  # after funcarr has said what is missing

    describe(cupy)
    if options.describe:
        return
    rng, shares = np.random.default_rng(0), []
    for dtype in map(np.dtype, ("float32", "float64")):
        shape = (options.megabytes << 20) // (COLUMNS * dtype.itemsize), COLUMNS
        x, y = (rng.random(shape, dtype) for _ in range(2))
        ceiling, args = copy_rate(cupy, x), funcarr.device_put([x, y], device)
        print(f"{dtype.name + ' copy':32}{ceiling / 1e9:8.0f} GB/s", flush=True)
        for name, function in KERNELS.items():
            rate = kernel_rate(function, args[: 1 + (name in TAKES_TWO)])
            shares.append(rate / ceiling)
            print(f"  {name:30}{rate / 1e9:8.0f} GB/s{shares[-1]:7.0%}", flush=True)
    reached = sum(share >= GOAL for share in shares)
    print(f"{reached} of {len(shares)} reach {GOAL:.0%} of a copy; the worst, {min(shares):.0%}")


if __name__ == "__main__":
    main()
