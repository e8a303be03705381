"""NumPy's linear algebra, on stacks of matrices."""

from numpy.linalg import LinAlgError

from funcarr.numpy.linalg.norms import *
from funcarr.numpy.linalg.solving import *

__all__ = ["LinAlgError", "cholesky", "inv", "norm", "slogdet", "solve"]
