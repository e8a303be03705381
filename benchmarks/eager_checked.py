"""Plain `grad` of programs with checks, against PyTorch, once funcarr has compiled them.

Factorisations and indices raise at their own line, so part of each program runs while it is traced.
"""

import statistics
import time

import numpy
from eager import gradient_in, turn

_WARM_SECONDS, _WARM_CALLS = 3, 30


def _solve_lower(np, factor, y):
    if np.__name__ == "torch":
        return np.linalg.solve_triangular(factor, y, upper=False)
    from funcarr.scipy.linalg import solve_triangular

    return solve_triangular(factor, y, lower=True)


def _by_cholesky(np, kernel, y, solve=_solve_lower):
    factor = np.linalg.cholesky(kernel)
    return 0.5 * np.sum(solve(np, factor, y) ** 2) + np.sum(np.log(np.diag(factor)))


def _by_cholesky_and_lu(np, kernel, y):
    return _by_cholesky(np, kernel, y, lambda np, factor, y: np.linalg.solve(factor, y))


def _by_slogdet(np, kernel, y):
    return 0.5 * (np.sum(y * np.linalg.solve(kernel, y)) + np.linalg.slogdet(kernel)[1])


def _gaussian_process(likelihood, count, dimensions):
    def program(np, array, rng):
        x, y = (array(rng.normal(size=(count, width))) for width in (dimensions, 1))
        eye = array(numpy.eye(count))

        def f(logs):
            z = x * np.exp(logs[2:])
            squares = ((z[:, None] - z[None]) ** 2).sum(-1)
            return likelihood(np, np.exp(logs[0] - squares) + np.exp(logs[1]) * eye, y)

        return f, 2 + dimensions

    program.__name__ = f"gp{likelihood.__name__}_{count}x{dimensions}"
    return program


def _embedding(rows, width, tokens):
    def program(np, array, rng):
        ids, target = array(rng.integers(rows, size=tokens)), array(rng.normal(size=width))
        f = lambda table: np.sum((np.tanh(table.reshape(rows, width)[ids]) - target) ** 2)
        return f, rows * width

    program.__name__ = f"embedding_{rows}x{width}"
    return program


PROGRAMS = [
    *(
        _gaussian_process(likelihood, *size)
        for likelihood in (_by_cholesky, _by_cholesky_and_lu, _by_slogdet)
        for size in [(30, 2), (200, 1), (600, 4)]
    ),
    _embedding(1000, 16, 64),
    _embedding(10_000, 64, 1024),
    _embedding(50_000, 128, 512),
]


def _warm(gradient, x):
    calls, end = 0, time.perf_counter() + _WARM_SECONDS
    while calls < _WARM_CALLS or time.perf_counter() < end:
        gradient(x)
        calls += 1


def main():
    rng = numpy.random.default_rng(1)
    print(f"{'ms':32}{'funcarr':>11}{'torch':>11}{'ratio':>8}")
    for program in PROGRAMS:
        ours, theirs = runners = [gradient_in(name, program) for name in ("funcarr", "torch")]
        x = rng.normal(size=ours[1])
        _warm(ours[0], x)
        numpy.testing.assert_allclose(ours[0](x), theirs[0](x), rtol=1e-7, atol=1e-10)
        turns = [[turn(*runner, rng) for runner in runners] for _ in range(5)]
        own, peer = (1e3 * statistics.median(column) for column in zip(*turns))
        print(f"{program.__name__:32}{own:11.3f}{peer:11.3f}{peer / own:8.2f}", flush=True)


if __name__ == "__main__":
    main()
