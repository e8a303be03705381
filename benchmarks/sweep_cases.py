"""The calls that `sweep.py` times: the test tables' rows, varied in size, dtype and axis."""

import contextlib
import dataclasses
import inspect
import math

import numpy as np

import funcarr
from tests.functions.table import resolve, row, tables, uniform

Z, N = uniform(7, dtype=complex), np.arange(1, 8)
KEY, SHAPE, CHANCES = np.array([0, 1], np.uint32), (5,), uniform(5, low=0.1, high=0.9)
MATRICES = uniform(10_001, 3, 3) + 9 * np.eye(3)
GRID, POINTS = uniform(99, 105, 93), uniform(333_333, 3)
GROUPED = uniform(9, 28, 33, 35), uniform(20, 7, 3, 3)
SHARES = abs(POINTS) / abs(POINTS).sum(1, keepdims=True)

# What the tables hold only in other dtypes, or only in shapes that growing would lose.
MORE_ROWS = [
    *(row(f"numpy.{name}", Z) for name in ["abs", "exp", "log", "sqrt", "sin", "cos", "tanh"]),
    *(row(f"numpy.{name}", Z, Z[::-1]) for name in ["multiply", "divide", "power"]),
    *(row(f"numpy.{name}", N, N[::-1]) for name in ["floor_divide", "remainder", "power"]),
    *(row(f"random.{name}", KEY, SHAPE) for name in ["bits", "uniform", "normal", "gumbel"]),
    row("random.randint", KEY, SHAPE, 0, 1000),
    row("random.truncated_normal", KEY, -1.0, 2.0, SHAPE),
    *(row(f"random.{name}", KEY, CHANCES) for name in ["bernoulli", "gamma", "poisson"]),
    *(row(f"random.{name}", KEY, CHANCES) for name in ["categorical", "permutation"]),
    row("lax.conv", uniform(9, 31, 33, 35), uniform(29, 31, 3, 3), (1, 1), "SAME"),
    row("numpy.convolve", uniform(200_001), uniform(31), "same"),
    row("lax.top_k", uniform(999, 1001), 5),
    *(row(f"numpy.linalg.{name}", MATRICES) for name in ["inv", "det", "cholesky", "eigh", "qr"]),
    *(row(f"numpy.fft.{name}", uniform(512, 1024)) for name in ["fft", "rfft", "rfft2"]),
    *(row(f"numpy.{name}", GRID, 3) for name in ["split", "vsplit", "hsplit", "dsplit"]),
    *(row(f"numpy.{name}", POINTS, POINTS[::-1].copy()) for name in ["cross", "linalg.cross"]),
    row("numpy.reshape", GRID, (-1, 3)),
    row("numpy.broadcast_to", uniform(10_001, 1), (2, 10_001, 51)),
    row("numpy.full", (51, 20_001), uniform(20_001)),
    row("numpy.block", [[GRID, GRID], [GRID, GRID]]),
    row("numpy.digitize", GRID, np.linspace(-2, 2, 101)),
    row("numpy.histogramdd", POINTS, 11),
    row("numpy.linalg.tensorinv", uniform(15, 21, 315)),
    row("numpy.linalg.tensorsolve", uniform(15, 21, 315), uniform(15, 21)),
    row("scipy.stats.dirichlet.logpdf", SHARES.T.copy(), np.array([0.5, 2, 3])),
    row("scipy.stats.multinomial.logpmf", np.tile([2, 0, 5], (len(SHARES), 1)), 7, SHARES),
    row("lax.dynamic_slice", GRID, [np.array(k) for k in (1, 2, 3)], (90, 101, 77)),
    row("lax.dynamic_update_slice", GRID, GRID[:50, 1:], [np.array(k) for k in (7, 1, 0)]),
    row("lax.conv_general_dilated", *GROUPED, (1, 1), "SAME", feature_group_count=4),
    row("nn.glu", uniform(999, 1002)),
    row("nn.dot_product_attention", *uniform(3, 5, 201, 7, 33), is_causal=True),
    row("tree.map", lambda x: x + x, {str(k): np.ones(()) for k in range(1000)}),
]


def rows():
    return [row for table in tables() for row in table.ROWS] + MORE_ROWS


def arrays_in(row):
    return [x for x in funcarr.tree.leaves((row.args, row.kwargs)) if isinstance(x, np.ndarray)]


def is_fixed(row):
    """Whether the row is large as it stands."""
    return any(x.size > 10_000 for x in arrays_in(row))


def _with_arrays(row, change):
    each = lambda x: change(x) if isinstance(x, np.ndarray) else x
    args, kwargs = funcarr.tree.map(each, (row.args, row.kwargs))
    return dataclasses.replace(row, args=args, kwargs=kwargs)


def in_dtype(row, dtypes):
    """The row in each precision, or just once if it has no floats."""
    if not any(x.dtype.kind in "fc" for x in arrays_in(row)):
        return [row]

    def converted(dtype):
        wanted = {"f": dtype, "c": np.result_type(dtype, np.complex64)}
        return _with_arrays(row, lambda x: x.astype(wanted.get(x.dtype.kind, x.dtype), copy=False))

    return list(map(converted, dtypes))


def on_every_axis(row):
    with contextlib.suppress(TypeError, ValueError, KeyError, IndexError):
        call = inspect.signature(resolve(f"funcarr.{row.name}")).bind(*row.args, **row.kwargs)
        call.signature.parameters["axis"]
        variants = []
        for call.arguments["axis"] in range(arrays_in(row)[0].ndim):
            variants.append(dataclasses.replace(row, args=call.args, kwargs=call.kwargs))
        return variants
    return [row]


def _like(x, shape, rng):
    """Values of the same range, still sorted, definite or well conditioned if `x` is."""
    if x.dtype.kind not in "fc" or not np.isfinite(x).all():
        values = rng.choice(x.ravel(), shape)
    else:
        draw = lambda part: rng.uniform(part.min(), part.max(), shape)
        values = draw(x.real) + 1j * draw(x.imag) if x.dtype.kind == "c" else draw(x)
        if x.ndim > 1 and x.shape[-1] == x.shape[-2]:
            if np.allclose(x, x.conj().mT):
                values = values + values.conj().mT
            values = values + np.eye(shape[-1]) * 2 * shape[-1] * abs(x).max()
    is_sorted = x.ndim == 1 and x.size > 2 and x.dtype.kind == "f" and (x[:-1] <= x[1:]).all()
    return (np.sort(values) if is_sorted else values).astype(x.dtype)


def grown(row, size):
    """The row with odd extents and about `size` elements in its largest array.

    Extents that were equal stay equal, so that operands still fit each other.
    """
    if row.name.startswith("random.") and any(type(x) is tuple for x in row.args):
        return dataclasses.replace(
            row, args=tuple((size | 1,) if type(x) is tuple else x for x in row.args)
        )
    arrays = [x for x in arrays_in(row) if x.size > 1 and x is not KEY]
    factor = min((size / x.size) ** (1 / sum(n > 1 for n in x.shape)) for x in arrays)
    extent = lambda n: max(n, math.floor(n * factor) | 1) if n > 1 else n
    rng = np.random.default_rng(0)
    return _with_arrays(
        row,
        lambda x: _like(x, tuple(map(extent, x.shape)), rng) if x.size > 1 and x is not KEY else x,
    )
