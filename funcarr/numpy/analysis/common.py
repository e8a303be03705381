"""Handling of arguments and axes that this package's modules share."""

import math
import operator
from typing import SupportsIndex

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.types import Axes


def require(condition: bool, message: str, kind: type[Exception] = ValueError) -> None:
    if not condition:
        raise error(kind, message)


def natural(name: str, value: SupportsIndex) -> int:
    """A count, as a Python integer."""
    count = operator.index(value)
    require(count >= 0, f"{name} must not be negative, but is {count}")
    return count


def vector(name: str, x: ArrayLike) -> Array:
    """An argument that must have one axis."""
    array = as_array(x)
    require(array.ndim == 1, f"{name} must be one-dimensional, but has shape {array.shape}")
    return array


def to_rows(x: Array, axes: Axes) -> Array:
    """`x` with these axes merged into a last one."""
    kept = p.other_axes(x.ndim, axes)
    shape = (*(x.shape[k] for k in kept), math.prod(x.shape[k] for k in axes))
    return p.reshape_to(p.permute(x, (*kept, *axes)), shape)


def cut(x: Array, axis: int, start: int | None, stop: int | None, step: int = 1) -> Array:
    """A Python slice along one axis."""
    return p.take_range(x, axis % x.ndim, range(x.shape[axis])[start:stop:step])
