"""`numpy.linalg`, with derivatives."""

import numpy as np

from funcarr import lax, tree
from funcarr import numpy as fnp
from funcarr.autograd.namespaces import Function, counterparts, mirror
from funcarr.autograd.values import getval
from funcarr.core.array import Array, ArrayLike
from funcarr.pytree import PyTree


def _cholesky(a: ArrayLike, /, *, upper: bool = False) -> Array:
    """It reads one triangle, as NumPy's does. Yet its gradient is symmetric, as autograd's is."""
    x = fnp.asarray(a)
    still = lax.stop_gradient(x)
    change = x - still
    moved = still + (change + change.conj().mT) / 2
    return fnp.linalg.cholesky(moved, upper=upper, symmetrize_input=False)


def _real_if_possible(function: Function) -> Function:
    """funcarr's eigenvalues are always complex. NumPy's type depends on their values."""

    def decomposed(a: ArrayLike) -> PyTree:
        found = function(a)
        if np.iscomplexobj(np.linalg.eigvals(getval(a))):
            return found
        return tree.map(fnp.real, found)

    return decomposed


_TRACED: dict[str, Function] = {
    "cholesky": _cholesky,
    "eig": _real_if_possible(fnp.linalg.eig),
    "eigvals": _real_if_possible(fnp.linalg.eigvals),
}

__all__ = list(np.linalg.__all__)
__getattr__ = mirror(__name__, np.linalg, _TRACED.get, counterparts(np.linalg))
