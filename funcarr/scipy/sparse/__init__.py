"""Solvers for systems that are known by their products with vectors."""

from funcarr.scipy.sparse import linalg

__all__ = ["linalg"]
