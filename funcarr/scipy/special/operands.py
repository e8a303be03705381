"""From anything array-like to the operands of a special function."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from funcarr import numpy as fnp
from funcarr.core.array import Array, ArrayLike
from funcarr.core.types import NDArray
from funcarr.eager.plans import planned
from funcarr.lax.promotion import aligned, promote_inexact
from funcarr.primitives.rules import Rule
from funcarr.primitives.special.declare import resolved

__all__ = ["apply", "where"]

Result = TypeVar("Result")

where: Callable[[ArrayLike, ArrayLike, ArrayLike], Array] = fnp.where
"""The form with three arguments, whose result has one type."""


def _on_numpy(reference: str | Rule, *values: Any) -> NDArray:
    """In double precision, once the values have been rounded to their common dtype."""
    operands = [x if type(x) in (int, float) else np.asarray(x) for x in values]
    dtype = np.result_type(*operands, 0.0)
    if dtype.kind == "c":
        raise TypeError  # the function's own steps serve complex numbers
    wide = [np.asarray(x, dtype).astype(float, copy=False) for x in operands]
    return resolved(reference)(*wide)


@functools.cache
def _promoting(
    function: Callable[..., object], count: int, eagerly: str | Rule | None
) -> Callable[..., Any]:
    plan = planned(count, functools.partial(_on_numpy, eagerly) if eagerly else None)
    return plan(lambda *values: function(*aligned(*promote_inexact(*values))))


def apply(
    function: Callable[..., Result], *values: ArrayLike, eagerly: str | Rule | None = None
) -> Result:
    """`function` of the values, promoted to one inexact dtype and broadcast.

    `eagerly` gives the same real values in one step: see `resolved`. It and `function` are kept
    with their plans, so neither may be made anew for each call.
    """
    return _promoting(function, len(values), eagerly)(*values)  # type: ignore[no-any-return]
