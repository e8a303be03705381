"""Sparse arrays with a constant pattern, whose values can be differentiated and batched."""

from funcarr.eager.precision import follow_precision
from funcarr.scipy.sparse import linalg
from funcarr.scipy.sparse.construction import diags_array, eye_array, issparse, kron
from funcarr.sparse.arrays import coo_array, csr_array

__all__ = ["coo_array", "csr_array", "diags_array", "eye_array", "issparse", "kron", "linalg"]

follow_precision(__name__)
