"""SciPy's functions, for arrays that can be differentiated, batched and compiled."""

import importlib
from types import ModuleType

from funcarr.scipy import integrate, linalg, sparse, special, stats

__all__ = [
    "cluster", "fft", "integrate", "interpolate", "linalg", "ndimage", "optimize", "signal",
    "sparse", "spatial", "special", "stats",
]  # fmt: skip


def __getattr__(name: str) -> ModuleType:
    """The other modules wait until they are needed. SciPy's solvers are slow to import."""
    if name in __all__:
        return importlib.import_module(f"funcarr.scipy.{name}")
    raise AttributeError(f"module 'funcarr.scipy' has no attribute {name!r}")
