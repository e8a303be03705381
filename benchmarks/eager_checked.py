"""Programs for `eager.py --programs` that have checks: factorisations and indices."""

import numpy


def _gaussian_process(count):
    def program(np, array, rng):
        points = numpy.sort(rng.uniform(0, 10, count))
        gaps, eye = array((points[:, None] - points) ** 2), array(numpy.eye(count))
        y = array(numpy.sin(points)[:, None] + 0.1 * rng.normal(size=(count, 1)))

        def f(logs):
            kernel = np.exp(logs[0] - gaps * np.exp(logs[1])) + np.exp(logs[2]) * eye
            factor = np.linalg.cholesky(kernel)
            whitened = np.linalg.solve(factor, y)
            return 0.5 * np.sum(whitened**2) + np.sum(np.log(np.diag(factor)))

        return f, 3

    program.__name__ = f"gaussian_process_{count}"
    return program


def _embedding(rows, width, tokens):
    def program(np, array, rng):
        ids, target = array(rng.integers(rows, size=tokens)), array(rng.normal(size=width))
        f = lambda table: np.sum((np.tanh(table.reshape(rows, width)[ids]) - target) ** 2)
        return f, rows * width

    program.__name__ = f"embedding_{rows}"
    return program


PROGRAMS = [
    *map(_gaussian_process, (30, 200, 1000)),
    _embedding(1000, 16, 64),
    _embedding(10_000, 64, 1024),
    _embedding(50_000, 128, 512),
]
