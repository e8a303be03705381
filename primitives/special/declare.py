"""What the declarations of special functions share."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol

import numpy as np

from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.types import FLOAT64, NDArray
from funcarr.primitives.elementwise import elementwise
from funcarr.primitives.rules import Operation, Rule

__all__ = [
    "POSITIVE",
    "polynomial",
    "resolved",
    "scipy_special",
    "special",
    "unknown_slope",
    "whole",
]

POSITIVE = (0.3, 4)
"""The domain from which to draw the samples of a function of positive numbers."""


class _Functions(Protocol):
    def __getattr__(self, name: str) -> Callable[..., NDArray]: ...


@functools.cache
def scipy_special() -> _Functions:
    """`scipy.special`, which takes longer to import than all of funcarr."""
    return importlib.import_module("scipy.special")


def resolved(reference: str | Rule) -> Callable[..., NDArray]:
    """A function of double-precision arrays, or the one with this name in `scipy.special`."""
    return getattr(scipy_special(), reference) if isinstance(reference, str) else reference


def special(
    name: str,
    reference: str | Rule,
    *slopes: Callable[..., Array] | None,
    lower: Rule | None = None,
    **options: Any,
) -> Operation:
    """Declare a function from a slope for each operand, which gets the result and the operands.

    `reference` is a name in `scipy.special`, or a function of double-precision arrays.
    """

    def evaluate(*operands: NDArray) -> NDArray:
        function, dtype = resolved(reference), operands[0].dtype
        if dtype is FLOAT64:
            return function(*operands)
        wide = complex if dtype.kind == "c" else float
        return np.asarray(function(*(np.asarray(x, wide) for x in operands)), dtype)

    jvp = [slope and (lambda t, *values, slope=slope: t * slope(*values)) for slope in slopes]
    return elementwise(name, evaluate, lower, *jvp, costly=True, **{"kinds": "f", **options})


def unknown_slope(name: str, argument: str) -> Callable[..., Array]:
    """A slope that raises, so that a derivative is never silently lost."""

    def refuse(*_: Array) -> NoReturn:
        raise error(
            NotImplementedError,
            f"{name} has no derivative in {argument}; hold it fixed with `lax.stop_gradient`",
        )

    return refuse


def whole(order: NDArray) -> Any:
    """An order or a branch, which travels in the dtype of the other operands, as an integer."""
    return np.rint(order.real).astype(int)


def polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """By Horner's rule, from the constant term up."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total
