"""Named functions of scalar expressions, which an emitter may inline or call."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from funcarr.core.types import DType
from funcarr.scalar.expr import Expr, walk


class Definition(NamedTuple):
    """A routine written out for one list of dtypes."""

    name: str
    parameters: tuple[Expr, ...]
    result: Expr
    cost: int

    def __repr__(self) -> str:
        return self.name


_COSTS = {"const": 0, "parameter": 0, "div": 8, "rem": 8, "sqrt": 8}


def cost(node: Expr) -> int:
    """Roughly the instructions that one node takes, on its common path."""
    if node.op == "call":
        return int(node.attr.cost)
    return _COSTS.get(node.op, 1)


class Routine:
    """Decorates a function of expressions, so that each use of it is a single node.

    Generated code knows it by the function's name, so no two routines may share one.
    """

    def __init__(self, function: Callable[..., Expr]) -> None:
        self.function = function
        self.define = functools.cache(self._define)
        functools.update_wrapper(self, function)

    def _define(self, *dtypes: DType) -> Definition:
        parameters = tuple(Expr("parameter", dtype, (), k) for k, dtype in enumerate(dtypes))
        result = self.function(*parameters)
        name = ".".join([self.function.__name__, *(dtype.name for dtype in dtypes)])
        return Definition(name, parameters, result, sum(map(cost, walk([result]))))

    def __call__(self, *args: Expr) -> Expr:
        definition = self.define(*[x.dtype for x in args])
        return Expr("call", definition.result.dtype, args, definition)

    def rarely(self, condition: Expr, args: tuple[Expr, ...], otherwise: Expr) -> Expr:
        """`select(condition, self(*args), otherwise)`, which skips the call when it can.

        It is for long paths that few inputs need. In vector code every lane makes the call if one
        does, so the routine must be safe for any input.
        """
        definition = self.define(*[x.dtype for x in args])
        return Expr("rarely", otherwise.dtype, (condition, otherwise, *args), definition)
