"""Activation functions."""

import math

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.lax.promotion import promote_inexact

__all__ = ["gelu", "relu", "sigmoid", "softplus"]

_GELU_SCALE = 2 * math.sqrt(2 / math.pi)


def _inexact(x: ArrayLike) -> Array:
    return promote_inexact(x)[0]


def relu(x: ArrayLike) -> Array:
    """`max(x, 0)`, with slope 0 at 0."""
    x = as_array(x)
    return x if x.dtype.kind == "b" else p.relu(x)


def sigmoid(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`."""
    return p.sigmoid(_inexact(x))


def softplus(x: ArrayLike) -> Array:
    """`log(1 + exp(x))`."""
    return p.softplus(_inexact(x))


def gelu(x: ArrayLike, approximate: bool = True) -> Array:
    """`x` times the normal distribution function, or by default the usual tanh approximation."""
    x = _inexact(x)
    if not approximate:
        return 0.5 * x * p.erfc(x * -math.sqrt(0.5))
    # (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its digits in the left tail.
    return x * p.sigmoid(x * (_GELU_SCALE + _GELU_SCALE * 0.044715 * (x * x)))
