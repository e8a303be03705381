"""The factorisations of `lax.linalg` that give LAPACK's own results, against LAPACK."""

import numpy as np
import scipy.linalg
from scipy.linalg import get_lapack_funcs

from tests.functions.table import row, uniform

REAL, COMPLEX = uniform(4, 4), uniform(4, 4, dtype=complex)


def lapack(name, count, **options):
    return lambda a, *rest, **more: get_lapack_funcs(name, [a])(a, *rest, **options)[:count]


def stacked(function):
    return lambda a: [np.stack(parts) for parts in zip(*map(function, a))]


def up_to_phase(result, xp):
    return result[0], *(v / v[0] for v in result[1:]), *map(xp.abs, result[1:])


def both_sides(a):
    return scipy.linalg.eig(a, left=True)


def swapped(pivots, size):
    order = np.arange(size, dtype=np.int32)
    for k, other in enumerate(pivots):
        order[[k, other]] = order[[other, k]]
    return order


def linalg_row(name, *args, **kwargs):
    return row(f"lax.linalg.{name}", *args, **kwargs)


ROWS = [
    linalg_row("eig", COMPLEX, reference=both_sides, then=up_to_phase),
    linalg_row("hessenberg", uniform(2, 4, 4), reference=stacked(lapack("gehrd", 2))),
    linalg_row("hessenberg", COMPLEX, reference=lapack("gehrd", 2)),
    linalg_row("hessenberg", np.triu(REAL), reference=lapack("gehrd", 2), smooth=False),
    linalg_row("householder_product", COMPLEX[:, :3], COMPLEX[0, :2], reference=lapack("ungqr", 1)),
    linalg_row("lu_pivots_to_permutation", np.array([2, 2, 3]), 4, reference=swapped),
    linalg_row("schur", REAL, reference=scipy.linalg.schur, smooth=False),
    linalg_row("tridiagonal", COMPLEX, reference=lapack("hetrd", 4, lower=1)),
    linalg_row("tridiagonal", REAL, lower=False, reference=lapack("sytrd", 4, lower=0)),
]
