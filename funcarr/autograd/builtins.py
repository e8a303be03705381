"""Python's builtins, for code that must treat a traced array as the NumPy array it stands for.

Containers are never wrapped, so `dict`, `list` and `tuple` are Python's own.
"""

import builtins

import numpy as np

from funcarr.core.tracer import Tracer
from funcarr.pytree import PyTree

__all__ = ["dict", "isinstance", "list", "tuple", "type"]

dict, list, tuple = builtins.dict, builtins.list, builtins.tuple


def _untraced(x: object) -> object:
    """Something of the class that `x` has outside a derivative."""
    if not builtins.isinstance(x, Tracer):
        return x
    example = np.zeros((0,) * x.ndim, x.dtype)
    return example.item() if x.weak else example[()]


def isinstance(x: object, kinds: PyTree, /) -> bool:
    """`isinstance`, by which a traced array is a NumPy array or a number."""
    return builtins.isinstance(_untraced(x), kinds)


def type(x: object, /) -> builtins.type:
    """`type`, by which a traced array is a NumPy array or a number."""
    return builtins.type(_untraced(x))
