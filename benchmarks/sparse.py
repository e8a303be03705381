"""Sparse products and the gradient through `spsolve`, beside SciPy, on a Poisson problem.

Each figure is the best of several calls. Every call has other values, and results are checked.
"""

import argparse
import resource
import sys
import time

import numpy as onp
import scipy.sparse
from scipy.sparse.linalg import splu

import funcarr
import funcarr.numpy as np
from funcarr.scipy import sparse
from funcarr.scipy.sparse.linalg import spsolve

RNG = onp.random.default_rng(0)


def poisson(side):
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line, "csr")


def scattered(lengths):
    rows = onp.repeat(onp.arange(len(lengths)), lengths)
    entries = RNG.normal(size=len(rows)), (rows, RNG.integers(len(lengths), size=len(rows)))
    return scipy.sparse.csr_array(entries, (len(lengths),) * 2)


def best(function, arguments):
    times = []
    for x in arguments:
        start = time.perf_counter()
        function(x)
        times.append(time.perf_counter() - start)
    return min(times)


def compare(name, ours, theirs, shape, rounds):
    given = RNG.normal(size=(3, *shape))
    arrays = list(map(np.asarray, given))
    onp.testing.assert_allclose(ours(arrays[0]), theirs(given[0]), 1e-9, 1e-9)
    timings = [(best(ours, arrays), best(theirs, given)) for _ in range(rounds)]
    own, other = 1e3 * onp.min(timings, 0)
    print(f"{name:42} {own:10.2f} {other:9.2f} {other / own:6.2f}")


def products(side, rounds):
    size, matrix, jit = side * side, poisson(side), funcarr.jit
    a, order, lengths = sparse.csr_array(matrix), RNG.permutation(size), RNG.poisson(4, size)
    lengths[:: size // 5] = size // 2
    print(f"{'product':42} {'funcarr ms':>10} {'SciPy ms':>9} {'ratio':>6}")
    passed = jit(lambda a, x: a @ x)
    for name, ours in {
        "Poisson, under jit": jit(lambda x: a @ x),
        "Poisson, without jit": lambda x: a @ x,
        "Poisson, SciPy's matrix under jit": jit(lambda x: matrix @ x),
        "Poisson, SciPy's matrix without jit": lambda x: matrix @ x,
        "Poisson, the matrix as an argument of jit": lambda x: passed(a, x),
    }.items():
        compare(name, ours, matrix.dot, (size,), rounds)
    compare("Poisson, 8 columns", jit(a.dot), matrix.dot, (size, 8), rounds)
    for name, other in {
        "Poisson, shuffled": matrix[order][:, order],
        "Random, 8 in a row": scattered(RNG.poisson(8, size)),
        "Random, 5 very long rows": scattered(lengths),
    }.items():
        b = sparse.csr_array(other)
        compare(name, jit(b.dot), other.dot, (size,), rounds)
        compare(f"{name}, on the right", jit(b.__rmatmul__), other.__rmatmul__, (size,), rounds)


def gradient(side, rounds):
    matrix, heat = poisson(side), RNG.random(side * side)
    a, columns = sparse.csr_array(matrix), matrix.tocsc()

    def loss(cooling):
        return np.sum(spsolve(a + sparse.diags_array(cooling), heat) ** 2)

    given = list(1e-3 * RNG.random((rounds + 1, side * side)))
    slopes = {"jit(grad(loss))": funcarr.jit(funcarr.grad(loss)), "grad(loss)": funcarr.grad(loss)}
    found = {name: slope(given[0]) for name, slope in slopes.items()}
    times = {name: best(slope, given[1:]) for name, slope in slopes.items()}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    factors = splu((columns + scipy.sparse.diags_array(given[0])).tocsc())
    u = factors.solve(heat)
    wanted, once = -2 * factors.solve(u, "T") * u, best(splu, [columns] * rounds)
    gigabytes = peak / (1e9 if sys.platform == "darwin" else 1e6)
    print(f"{'gradient':42} {'funcarr s':>10} {'splu s':>9} {'ratio':>6} {'peak GB':>8}")
    for name, seconds in times.items():
        onp.testing.assert_allclose(found[name], wanted, 1e-8)
        print(f"{name:42} {seconds:10.2f} {once:9.2f} {once / seconds:6.2f} {gigabytes:8.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=500)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    gradient(options.side, options.rounds)  # first, for the peak of memory to be its own
    products(options.side, 3 * options.rounds)


if __name__ == "__main__":
    main()
