"""Jacobians and Hessians as `scipy.sparse` arrays. SciPy is loaded when one is first computed."""

from funcarr.sparse.derivatives import sparse_hessian, sparse_jacobian

__all__ = ["sparse_hessian", "sparse_jacobian"]
