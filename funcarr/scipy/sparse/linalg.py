"""Linear systems and eigenvalues of sparse matrices, and of operators that are functions."""

from funcarr.eager.precision import follow_precision
from funcarr.scipy.sparse.direct import spsolve
from funcarr.scipy.sparse.eigen import eigsh
from funcarr.scipy.sparse.iterative import bicgstab, cg, gmres

__all__ = ["bicgstab", "cg", "eigsh", "gmres", "spsolve"]


follow_precision(__name__)
