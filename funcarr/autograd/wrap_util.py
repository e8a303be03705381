"""Choosing the arguments to differentiate."""

import functools
from collections.abc import Sequence
from typing import TypeAlias

from funcarr.autograd.namespaces import Function
from funcarr.autograd.values import with_float_arrays
from funcarr.pytree import PyTree
from funcarr.transforms.differentiated import select_arguments
from funcarr.transforms.pickling import made_by

Argnum: TypeAlias = int | Sequence[int]


def unary_to_nary(operator: Function) -> Function:
    """Turn `operator(fun, x, ...)` into `operator(fun, argnum=0, ...)(*args, **kwargs)`."""
    name = operator.__name__

    def nary(fun: Function, argnum: Argnum = 0, *options: object, **named: PyTree) -> Function:
        @made_by(name, fun, functools.partial(nary, **named), fun, argnum, *options)
        def applied(*args: PyTree, **kwargs: PyTree) -> PyTree:
            unary, x = select_arguments(name, fun, argnum, args, kwargs)
            return operator(unary, with_float_arrays(x), *options, **named)

        return applied

    functools.update_wrapper(nary, operator)
    del vars(nary)["__wrapped__"]  # which would show the operator's signature
    return nary
