"""Telling a traced value from a plain one."""

from funcarr.autograd.extend import Box, notrace_primitive, primitive
from funcarr.autograd.values import getval

__all__ = ["Box", "getval", "isbox", "notrace_primitive", "primitive"]


def isbox(x: object) -> bool:
    """Whether `x` is a traced array."""
    return isinstance(x, Box)
