"""Large factorisations and solves, by halves.

Compiled code holds LAPACK to one thread. Halving moves most of the work into matrix products, which
are generated and shared out. Each half is the same primitive, so it may be halved again.
"""

import itertools

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import ArrayType, Shape

# Below these rows the copies cost what is gained. Above them BLAS is given its own threads.
_FEWEST_ROWS, _MOST_ROWS = 560, 1400
_FEWEST_SOLVED_ROWS, _FEWEST_COLUMNS = 384, 64
_ALIGNMENT = 16


def suits_factoring(a: ArrayType) -> bool:
    """Whether to halve a factorisation. A batch has its matrices to share out."""
    return a.ndim == 2 and min(a.shape) >= _FEWEST_ROWS and max(a.shape) <= _MOST_ROWS


def suits_solving(b: ArrayType) -> bool:
    rows, columns = b.shape[-2:]
    return b.ndim == 2 and _FEWEST_SOLVED_ROWS <= rows <= _MOST_ROWS and columns >= _FEWEST_COLUMNS


def middle(n: int) -> int:
    """Near half, where vectors and tiles come out even."""
    return round(n / 2 / _ALIGNMENT) * _ALIGNMENT


def quarters(a: Array, k: int) -> list[Array]:
    """The four blocks of each matrix that is cut after `k` rows and columns, row by row."""
    return [p.take_window(a, window=window) for window in _quarter_windows(a.shape, k)]


def joined(*blocks: Array) -> Array:
    """The inverse of `quarters`."""
    (*batch, k, _), (m, n) = blocks[0].shape, blocks[-1].shape[-2:]
    shape = (*batch, k + m, k + n)
    return p.assemble(*blocks, shape=shape, windows=_quarter_windows(shape, k), add=False)


def _quarter_windows(shape: Shape, k: int) -> tuple["p.Window", ...]:
    rows, columns = ((range(k), range(k, n)) for n in shape[-2:])
    return tuple((*p.whole_window(shape[:-2]), i, j) for i in rows for j in columns)


def lower_product(x: Array, y: Array) -> Array:
    """The lower triangle of `x @ y`, in strips that skip most of the rest and leave 0 there."""
    n = len(x)
    edges = [0, *(middle(n * k // 2) for k in (1, 2, 3)), n]
    strips = [range(start, stop) for start, stop in itertools.pairwise(edges)]
    products = [p.matrix_product(x[s.start : s.stop], y[:, : s.stop]) for s in strips]
    windows = tuple((s, range(s.stop)) for s in strips)
    return p.assemble(*products, shape=(n, n), windows=windows, add=False)


def triangular_solve(
    a: Array, b: Array, transpose: bool, lower: bool, unit_diagonal: bool
) -> Array:
    options = {"transpose": transpose, "lower": lower, "unit_diagonal": unit_diagonal}
    k, order = middle(len(a)), 1 if lower != transpose else -1
    first, second = [slice(k), slice(k, None)][::order]
    x = p.triangular_solve(a[first, first], b[first], **options)
    coupling = p.swap_last(a[first, second]) if transpose else a[second, first]
    y = p.triangular_solve(a[second, second], b[second] - p.matrix_product(coupling, x), **options)
    return p.concatenate([x, y][::order], 0)


def potrf(a: Array) -> tuple[Array, Array]:
    k = middle(len(a))
    first, status = p.potrf(a[:k, :k])
    beside = p.triangular_solve(
        first, p.adjoint(a[k:, :k]), transpose=False, lower=True, unit_diagonal=False
    )
    below = p.adjoint(beside)
    second, later_status = p.potrf(a[k:, k:] - lower_product(below, beside))
    return joined(first, a[:k, k:], below, second), status | later_status


def getrf(a: Array) -> tuple[Array, Array]:
    m, k = len(a), middle(min(a.shape))
    left, pivots = p.getrf(a[:, :k])
    order = p.row_order(pivots, m)
    top, bottom = (p.take_rows(a[:, k:], rows) for rows in (order[:k], order[k:]))
    top = p.triangular_solve(left[:k], top, transpose=False, lower=True, unit_diagonal=True)
    rest, later_pivots = p.getrf(bottom - p.matrix_product(left[k:], top))
    below = p.take_rows(left[k:], p.row_order(later_pivots, m - k))
    return joined(left[:k], top, below, rest), p.concatenate([pivots, later_pivots + k], 0)
