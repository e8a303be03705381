"""Statistics of samples, against SciPy."""

import numpy as np
import scipy.cluster.vq
import scipy.stats

from tests.functions.table import row, uniform

X, TIES = uniform(5, 3), np.array([[3, 1, 3, 2, 1, 3], [0, 7, 7, 0, 5, 2]])
GAPS = np.where(TIES == 3, np.nan, TIES)


def ranks(*args, **kwargs):
    return scipy.stats.rankdata(*args, **kwargs).astype(float)


def modes(*args, **kwargs):
    value, count = scipy.stats.mode(*args, **kwargs)
    return value, count.astype(int)


def quantised(x, codes):
    nearest, distances = scipy.cluster.vq.vq(x, codes)
    return nearest.astype(int), distances


ROWS = [
    row("scipy.stats.mode", TIES, 1, reference=modes),
    row("scipy.stats.mode", GAPS, None, keepdims=True, reference=modes, smooth=False),
    row("scipy.stats.mode", GAPS, 1, "omit", reference=modes, smooth=False),
    *(
        row("scipy.stats.rankdata", TIES.T, method, axis=0, reference=ranks)
        for method in ("min", "max", "dense", "ordinal")
    ),
    row("scipy.stats.rankdata", TIES),
    row("scipy.stats.rankdata", GAPS, axis=1, smooth=False),
    row("scipy.stats.rankdata", GAPS, axis=1, nan_policy="omit", smooth=False),
    row("scipy.stats.sem", X),
    row("scipy.stats.sem", GAPS, 1, 0, "omit", smooth=False),
    row("scipy.cluster.vq.vq", X, uniform(4, 3), reference=quantised),
    row("scipy.cluster.vq.vq", uniform(5, 9), uniform(4, 9), reference=quantised),
]
