"""Parts of SciPy. A function that is given a traced array is funcarr's, and so has derivatives."""

from funcarr.autograd.namespaces import submodules

__all__ = ["integrate", "linalg", "signal", "special", "stats"]
__getattr__ = submodules(__name__, *__all__)
