"""SciPy's linear algebra, on stacks of matrices.

Arrays are immutable, so the permission that `overwrite_a` and its like give is never used.
`check_finite=True` raises `ValueError` for NaN or infinity. It is off by default, so they spread.
"""

from numpy.linalg import LinAlgError

from funcarr.eager.precision import follow_precision
from funcarr.scipy.linalg.decompositions import *
from funcarr.scipy.linalg.matrix_functions import *
from funcarr.scipy.linalg.solving import *
from funcarr.scipy.linalg.special_matrices import *
from funcarr.scipy.linalg.spectral import *

__all__ = [
    "LinAlgError", "block_diag", "cho_factor", "cho_solve", "cholesky", "circulant", "companion",
    "convolution_matrix", "det", "dft", "eigh", "eigh_tridiagonal", "expm", "expm_frechet",
    "fiedler", "fiedler_companion", "funm", "hadamard", "hankel", "helmert", "hessenberg",
    "hilbert", "inv", "invhilbert", "invpascal", "leslie", "lu", "lu_factor", "lu_solve", "pascal",
    "polar", "qr", "qr_multiply", "rsf2csf", "schur", "solve", "solve_sylvester",
    "solve_triangular", "sqrtm", "svd", "toeplitz",
]  # fmt: skip


follow_precision(__name__)
