"""SciPy's linear algebra, on stacks of matrices."""

from funcarr.scipy.linalg.solving import *

__all__ = ["solve_triangular"]
