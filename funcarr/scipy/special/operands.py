"""From anything array-like to the operands of a special function's primitive."""

from collections.abc import Callable

from funcarr import numpy as fnp
from funcarr.core.array import Array, ArrayLike
from funcarr.lax.promotion import aligned, promote_inexact

__all__ = ["apply", "where"]

where: Callable[[ArrayLike, ArrayLike, ArrayLike], Array] = fnp.where
"""The form with three arguments, whose result has one type."""


def apply(primitive: Callable[..., Array], *values: ArrayLike) -> Array:
    """The primitive of the values, promoted to one inexact dtype and broadcast."""
    return primitive(*aligned(*promote_inexact(*values)))
