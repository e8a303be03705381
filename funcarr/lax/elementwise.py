"""Elementwise operations under the names that `lax` gives them."""

from typing import TypeVar

from funcarr import primitives as p
from funcarr import tree
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.lax.promotion import promote_inexact

__all__ = ["rsqrt", "stop_gradient"]

T = TypeVar("T")


def rsqrt(x: ArrayLike) -> Array:
    """`1 / sqrt(x)`."""
    return p.rsqrt(*promote_inexact(x))


def stop_gradient(x: T) -> T:
    """The same pytree, which derivatives treat as a constant."""
    return tree.map(lambda leaf: p.stop_gradient(as_array(leaf)), x)  # type: ignore[no-any-return]
