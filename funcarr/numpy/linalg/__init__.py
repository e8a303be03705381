"""NumPy's linear algebra on stacks of matrices, which is also the Array API's `linalg`."""

from numpy.linalg import LinAlgError

from funcarr.numpy.linalg.decompositions import *
from funcarr.numpy.linalg.norms import *
from funcarr.numpy.linalg.products import *
from funcarr.numpy.linalg.rank import *
from funcarr.numpy.linalg.solving import *

__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals",
    "eigvalsh", "inv", "lstsq", "matmul", "matrix_norm", "matrix_power", "matrix_rank",
    "matrix_transpose", "multi_dot", "norm", "outer", "pinv", "qr", "slogdet", "solve", "svd",
    "svdvals", "tensordot", "tensorinv", "tensorsolve", "trace", "vecdot", "vector_norm",
]  # fmt: skip
