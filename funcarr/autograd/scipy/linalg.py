"""`scipy.linalg`, with derivatives."""

import numpy as np
import scipy.linalg

from funcarr import numpy as fnp
from funcarr.autograd import numpy as anp
from funcarr.autograd.extend import defjvp, defvjp, primitive
from funcarr.autograd.namespaces import Function, among, mirror
from funcarr.autograd.values import getval
from funcarr.core.array import Array, ArrayLike
from funcarr.pytree import PyTree
from funcarr.scipy import linalg


def _sqrtm(A: ArrayLike) -> Array:
    """Real if it can be, as SciPy's is."""
    root = linalg.sqrtm(A)
    return root if np.iscomplexobj(scipy.linalg.sqrtm(getval(A))) else root.real


@primitive
def _solve_banded(l_and_u: tuple[int, int], ab: PyTree, b: PyTree) -> PyTree:
    return scipy.linalg.solve_banded(l_and_u, ab, b)


def _shifted(x: PyTree, by: int) -> PyTree:
    """`x[j + by]` at each `j`, and 0 where there is none."""
    rows = np.arange(len(x)) + by
    is_inside = ((rows >= 0) & (rows < len(x))).reshape(-1, *[1] * (x.ndim - 1))
    return anp.where(is_inside, anp.roll(x, -by, 0), 0)


def _solve_transposed(l_and_u: tuple[int, int], ab: PyTree, g: PyTree) -> PyTree:
    """In `ab`, column `j` of row `k` is the matrix's element `(j + k - upper, j)`."""
    lower, upper = l_and_u
    bands = [_shifted(ab[k], upper - k) for k in reversed(range(len(ab)))]
    return _solve_banded((upper, lower), anp.stack(bands), g)


def _bands_vjp(x: PyTree, l_and_u: tuple[int, int], ab: PyTree, _: PyTree) -> Function:
    def vjp(g: PyTree) -> PyTree:
        u = _solve_transposed(l_and_u, ab, g)
        products = anp.stack([_shifted(u, k - l_and_u[1]) * x for k in range(len(ab))])
        return -products.reshape(*ab.shape, -1).sum(-1)

    return vjp


def _bands_jvp(g: PyTree, x: PyTree, l_and_u: tuple[int, int], ab: PyTree, _: PyTree) -> PyTree:
    change = sum(_shifted((g[k] * x.T).T, l_and_u[1] - k) for k in range(len(ab)))
    return -_solve_banded(l_and_u, ab, change)


defjvp(_solve_banded, None, _bands_jvp, "same")
defvjp(
    _solve_banded, None, _bands_vjp, lambda _, ends, ab, b: lambda g: _solve_transposed(ends, ab, g)
)

_TRACED: dict[str, Function] = {
    "eigh": lambda a, b=None, *, lower=True, **options: linalg.eigh(a, b, lower, **options),
    "norm": lambda a, ord=None, axis=None, keepdims=False, check_finite=True: fnp.linalg.norm(
        a, ord, axis, keepdims
    ),
    "solve_banded": lambda l_and_u, ab, b, *_, **__: _solve_banded(
        l_and_u, anp.asarray(ab), anp.asarray(b)
    ),
    "sqrtm": _sqrtm,
}

__all__ = list(scipy.linalg.__all__)
__getattr__ = mirror(__name__, scipy.linalg, _TRACED.get, among(linalg))
