"""Where older programs import `extend` and `tracer` from."""

from funcarr.autograd import differential_operators as _operators
from funcarr.autograd.extend import *  # noqa: F403
from funcarr.autograd.namespaces import Function
from funcarr.autograd.tracer import *  # noqa: F403
from funcarr.pytree import PyTree


def make_vjp(fun: Function, x: PyTree) -> PyTree:
    """`(vjp, value)` for a function of one argument."""
    return _operators.make_vjp(fun)(x)


def make_jvp(fun: Function, x: PyTree) -> PyTree:
    """`jvp` for a function of one argument."""
    return _operators.make_jvp(fun)(x)
