"""funcarr's functions as operations of PyTorch's autograd. PyTorch is imported on first use."""

import importlib.util
from collections.abc import Callable
from typing import ParamSpec

from funcarr.pytree import PyTree

__all__ = ["to_torch"]

P = ParamSpec("P")


def to_torch(fun: Callable[P, PyTree]) -> Callable[P, PyTree]:
    """A funcarr function as one of tensors on the CPU, which PyTorch can differentiate.

    It works under `backward` to any order, forward mode, and `torch.func`, and keeps funcarr's
    rules and checks. Arguments and results may be pytrees. Their tensors, arrays and Python floats
    are traced. Other leaves, Python's integers among them, are passed as they are. It is traced
    and compiled once for each signature, as by `jit`.
    """
    if importlib.util.find_spec("torch") is None:
        raise ImportError("`to_torch` needs PyTorch: install funcarr's `torch` extra")
    from funcarr.foreign.autograd import exported

    return exported(fun)
