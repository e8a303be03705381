"""Sparse arrays, Jacobians and Hessians. SciPy is loaded when it is first needed."""

from funcarr.sparse.derivatives import sparse_hessian, sparse_jacobian

__all__ = ["sparse_hessian", "sparse_jacobian"]
