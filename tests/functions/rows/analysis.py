"""Sorting, searching, sets, statistics, polynomials and signals."""

import numpy as np

from tests.functions.table import row, uniform

X, V, Z = uniform(3, 5), uniform(7), uniform(5, dtype=complex)
WEIGHTS, KNOTS = uniform(7, low=0.5), np.sort(uniform(6))
LABELS, OTHERS = np.array([3, 1, 4, 1, 5, 9, 2, 6, 5, 3]), np.array([7, 5, 1, 8, 1])
HOLES = np.array([[1.0, np.nan, 0.5, 3], [np.nan, np.nan, 2, -1], [4, 0.25, -2, 7]])
MASK = np.array([True, False, True, True, False, False, True])


def call(name, /, *args, **kwargs):
    return row(f"numpy.{name}", *args, **kwargs)


def sized(name, size, /, *args):
    """With room for one more than the `size` results."""
    reference = lambda *args, **_: np.append(getattr(np, name)(*args), -1)
    return call(name, *args, size=size + 1, fill_value=-1, reference=reference)


def by_numpy_unique(name, **flags):
    return call(name, LABELS, size=7, reference=lambda x, size: np.unique(x, **flags))


def sorted_roots(found, xp):
    return xp.sort(xp.astype(found, complex) * (1 + 0.1j))


def padded_division(u, v):
    quotient, rest = np.polydiv(u, v)
    return quotient, np.pad(rest, (len(u) - len(rest), 0))


ROWS = [
    call("sort", X, axis=0),
    call("sort", X, descending=True, reference=lambda x, descending: -np.sort(-x)),
    call("argsort", LABELS, stable=True),
    call("lexsort", (uniform(10), LABELS)),
    call("partition", X, 2, then=lambda y, xp: y[:, 2]),
    call("argpartition", X, 2, then=lambda y, xp: y[:, 2]),
    call("sort_complex", Z),
    call("searchsorted", KNOTS, X),
    call("searchsorted", LABELS, OTHERS, "right", np.argsort(LABELS)),
    call("digitize", X, KNOTS[::-1].copy()),
    call("nonzero", X > 0, static_shape=False),
    call("argwhere", X > 0, static_shape=False),
    sized("flatnonzero", 4, MASK),
    sized("extract", 4, MASK, V),
    call("compress", MASK[:4], X, axis=1, static_shape=False),
    call("trim_zeros", np.array([0, 0, 1, 0, 2, 0]), static_shape=False),
    sized("unique", 7, V),
    call("unique", LABELS.reshape(5, 2) % 2, True, True, True, axis=0, static_shape=False),
    by_numpy_unique("unique_all", return_index=True, return_inverse=True, return_counts=True),
    by_numpy_unique("unique_counts", return_counts=True),
    by_numpy_unique("unique_inverse", return_inverse=True),
    by_numpy_unique("unique_values"),
    call("isin", OTHERS, LABELS),
    call("isin", LABELS, OTHERS, invert=True),
    sized("union1d", 9, LABELS, OTHERS),
    sized("intersect1d", 2, LABELS, OTHERS),
    sized("setdiff1d", 5, LABELS, OTHERS),
    sized("setxor1d", 7, LABELS, OTHERS),
    call("median", uniform(4, 3), axis=0),
    call("quantile", X, np.array([0.1, 0.6]), axis=1, keepdims=True),
    call("quantile", V, 0.4, method="inverted_cdf", weights=WEIGHTS),
    call("percentile", X, 35, method="hazen"),
    call("nanmedian", HOLES, axis=1),
    call("nanquantile", HOLES, 0.3, axis=0),
    call("nanpercentile", HOLES, [20, 90], method="nearest"),
    *(
        call(f"nan{name}", HOLES, axis=1)
        for name in ("sum", "prod", "cumsum", "cumprod", "max", "min", "argmax", "argmin", "mean")
    ),
    call("nanvar", HOLES, axis=1, ddof=1),
    call("nanstd", HOLES),
    call("ptp", X, axis=0),
    call("average", uniform(7, 2), axis=0, weights=WEIGHTS, returned=True),
    call("cov", uniform(7, 3), rowvar=False, aweights=WEIGHTS),
    call("corrcoef", X),
    call("bincount", LABELS, static_shape=False),
    call("bincount", OTHERS, V[:5], length=9, reference=lambda x, w, length: np.bincount(x, w)),
    call("histogram", V, 4, weights=WEIGHTS, density=True),
    call("histogram", X, KNOTS),
    call("histogram_bin_edges", X, 5),
    call("histogram2d", V, WEIGHTS, (2, 3)),
    call("histogramdd", uniform(7, 3), 2, [(-2, 2)] * 3, weights=WEIGHTS),
    call("interp", X, KNOTS, uniform(6)),
    call("interp", V, uniform(5), Z, period=1.5),
    call("convolve", V, uniform(3)),
    call("convolve", uniform(12), uniform(30), "same"),
    call("correlate", Z, uniform(2, dtype=complex)),
    call("diff", X, 2, prepend=1.0),
    call("ediff1d", X, to_end=V),
    call("gradient", X, 0.5, KNOTS[:5], edge_order=2),
    call("trapezoid", X, KNOTS[:5]),
    call("unwrap", 5 * V),
    call("polyval", V, X),
    call("polyval", uniform(20), X / 2),
    call("polyadd", V, Z),
    call("polysub", Z, V),
    call("polymul", V, KNOTS),
    call("polydiv", V, np.array([2.0, 1, -1]), reference=padded_division),
    call("polyder", V, 2),
    call("polyint", V, 2, [1.0, 2.0]),
    call("poly", V),
    call("polyfit", V, uniform(7, 2), 2, w=WEIGHTS, cov=True),
    call("roots", Z, then=sorted_roots, static_shape=False),
    call("roots", V, strip_zeros=False, then=sorted_roots, reference=lambda p, **_: np.roots(p)),
    call("vander", V, 4),
    *(call(name, 6) for name in ("bartlett", "blackman", "hamming", "hanning")),
    call("kaiser", 7, np.array(5.0)),
    call("i0", X),
    call("apply_along_axis", lambda v: v[:2, None] * v, 1, uniform(2, 3, 4)),
    call("apply_over_axes", lambda x, axis: x.sum(axis), uniform(2, 3, 4), [0, 2]),
    call("piecewise", V, [V < 0, V < -1], [lambda x: x * x, 3.0, lambda x: -x]),
    call("packbits", uniform(11, 2) > 0, axis=0),
    call("unpackbits", LABELS.astype(np.uint8), count=-3, bitorder="little"),
]
ELSEWHERE = {"numpy.vectorize": "tests/functions/test_analysis.py"}
