"""Functions that are traced once."""

import functools

from funcarr.autograd.namespaces import Function
from funcarr.autograd.values import to_numpy
from funcarr.core.errors import TracerValueError
from funcarr.pytree import PyTree
from funcarr.transforms.jit import jit

__all__ = ["const_graph"]


def const_graph(fun: Function, *args: object, **kwargs: object) -> Function:
    """`jit` of a function with these first arguments and keywords.

    One that needs the values of its other arguments, as `if` does, runs as it is on every call.
    """
    plain = functools.partial(fun, *args, **kwargs)
    chosen: Function = jit(plain)

    @functools.wraps(fun)
    def replayed(*rest: PyTree) -> PyTree:
        nonlocal chosen
        if chosen is not plain:
            try:
                return to_numpy(chosen(*rest))
            except TracerValueError:
                chosen = plain
        return plain(*rest)

    return replayed
