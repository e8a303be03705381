"""Reductions and products."""

import numpy as np

from tests.functions.rows.elementwise import each
from tests.functions.table import row, uniform

V, M, T = uniform(4), uniform(3, 4), uniform(2, 4, 3)
Z, MASK = uniform(3, 4, dtype=complex), np.array([True, False, True, True])

ROWS = [
    *each("max mean min prod std sum var", T, (0, -1), keepdims=True),
    *each("max prod sum", M, 1, where=MASK, initial=0.5),
    row("numpy.mean", M, 1, where=MASK),
    row("numpy.var", Z, 1, ddof=1, where=MASK),
    row("numpy.sum", np.full((3, 2), 100, np.int8), 0),
    *each("all any count_nonzero", M > 0, 0),
    *each("argmax argmin", M, 1),
    row("numpy.argmax", T, keepdims=True),
    *each("cumprod cumsum", M),
    *each("cumulative_prod cumulative_sum", M, axis=1, include_initial=True),
    *each("dot matmul", M, T),
    row("numpy.matmul", T[:, None], uniform(5, 3, 2)),
    *each("inner kron outer", M, V),
    *each("vdot vecdot", Z, M),
    row("numpy.tensordot", M, T, ([0, 1], [2, 1])),
    row("numpy.cross", T, M, axisb=0),
    row("numpy.einsum", "ij,...jk,kl->l...i", M, T, M),
    row("numpy.einsum", "iij,j", uniform(3, 3, 4), V),
    row("numpy.matvec", M, Z, reference=lambda m, v: v @ m.T),
    row("numpy.vecmat", Z, T[0], reference=lambda v, m: v.conj() @ m),
]
