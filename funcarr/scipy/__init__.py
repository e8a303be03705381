"""SciPy's functions, for arrays that can be differentiated, batched and compiled."""

from funcarr.scipy import linalg, special, stats

__all__ = ["linalg", "special", "stats"]
