"""SciPy's functions, for arrays that can be differentiated, batched and compiled."""

import importlib
from types import ModuleType

from funcarr.scipy import integrate, linalg, sparse, special, stats

__all__ = ["integrate", "linalg", "optimize", "sparse", "special", "stats"]


def __getattr__(name: str) -> ModuleType:
    """SciPy's solvers are slow to import, so they wait until they are needed."""
    if name == "optimize":
        return importlib.import_module("funcarr.scipy.optimize")
    raise AttributeError(f"module 'funcarr.scipy' has no attribute {name!r}")
