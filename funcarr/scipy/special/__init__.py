"""Special functions, under SciPy's names."""

from funcarr.nn import logsumexp

__all__ = ["logsumexp"]
