"""Activation functions."""

import math

from numpy.lib.array_utils import normalize_axis_index

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.eager.plans import planned
from funcarr.lax import select
from funcarr.lax.promotion import promote_inexact
from funcarr.numpy import tanh

__all__ = [
    "celu", "elu", "gelu", "glu", "hard_sigmoid", "hard_silu", "hard_swish", "hard_tanh",
    "identity", "leaky_relu", "log1mexp", "log_sigmoid", "mish", "relu", "relu6", "selu", "sigmoid",
    "silu", "soft_sign", "softplus", "sparse_plus", "sparse_sigmoid", "squareplus", "swish", "tanh",
]  # fmt: skip

_GELU_SCALE = 2 * math.sqrt(2 / math.pi)
_GELU_REACH = 30  # the sigmoid is 0 or 1 beyond, where an overflow would make the slope NaN
# The constants that keep a mean of 0 and a variance of 1 (Klambauer and others, 2017).
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _inexact(x: ArrayLike) -> Array:
    return promote_inexact(x)[0]


def identity(x: ArrayLike) -> Array:
    """`x` itself."""
    return as_array(x)


@planned(1)
def relu(x: ArrayLike) -> Array:
    """`max(x, 0)`, with slope 0 at 0.

    >>> from funcarr import nn
    >>> nn.relu([-1.0, 2.0])
    Array([0., 2.], dtype=float64)
    """
    x = as_array(x)
    return x if x.dtype.kind == "b" else p.relu(x)


@planned(1)
def relu6(x: ArrayLike) -> Array:
    """`min(max(x, 0), 6)`, with slope 0 at both ends."""
    y = relu(x)
    return p.gate(~(y >= 6), y) + p.gate(y >= 6, p.like(6, y))


@planned(2)
def leaky_relu(x: ArrayLike, negative_slope: ArrayLike = 0.01) -> Array:
    """`x`, times `negative_slope` where it is negative."""
    v, slope = promote_inexact(x, negative_slope)
    return v * select(v >= 0, 1, slope)


@planned(1)
def sigmoid(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`.

    >>> sigmoid(0.0)
    Array(0.5, dtype=float64)
    """
    return p.sigmoid(_inexact(x))


@planned(1)
def softplus(x: ArrayLike) -> Array:
    """`log(1 + exp(x))`.

    >>> softplus(1000.0)
    Array(1000., dtype=float64)
    """
    return p.softplus(_inexact(x))


@planned(1)
def log_sigmoid(x: ArrayLike) -> Array:
    """`log(sigmoid(x))`."""
    return -p.softplus(-_inexact(x))


@planned(1)
def log1mexp(x: ArrayLike) -> Array:
    """`log(1 - exp(-x))`, accurate for small and large positive `x`."""
    return p.log1mexp(-_inexact(x))


@planned(1)
def silu(x: ArrayLike) -> Array:
    """`x * sigmoid(x)`."""
    v = _inexact(x)
    return v * p.sigmoid(v)


swish = silu


@planned(1)
def mish(x: ArrayLike) -> Array:
    """`x * tanh(softplus(x))`."""
    v = _inexact(x)
    return v * p.tanh(p.softplus(v))


@planned(1)
def gelu(x: ArrayLike, approximate: bool = True) -> Array:
    """`x` times the normal distribution function, or by default the usual tanh approximation.

    >>> import funcarr.numpy as np
    >>> gelu(np.array([-1.0, 1.0])).round(3)
    Array([-0.159,  0.841], dtype=float64)
    """
    v = _inexact(x)
    if not approximate:
        return v * p.ndtr(v)
    # (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its digits in the left tail.
    u = p.clip(v, p.like(-_GELU_REACH, v), p.like(_GELU_REACH, v))
    return v * p.sigmoid(u * (u**2 * (_GELU_SCALE * 0.044715) + _GELU_SCALE))


def _unless_positive(x: Array) -> Array:
    """What `relu` leaves over. Adding the two parts needs no mask, and cannot overflow."""
    return p.gate(x <= 0, x)


@planned(2)
def elu(x: ArrayLike, alpha: ArrayLike = 1.0) -> Array:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    x, alpha = promote_inexact(x, alpha)
    return p.relu(x) + p.expm1(_unless_positive(x)) * alpha


@planned(2)
def celu(x: ArrayLike, alpha: ArrayLike = 1.0) -> Array:
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    x, alpha = promote_inexact(x, alpha)
    return p.relu(x) + p.expm1(_unless_positive(x) / alpha) * alpha


@planned(1)
def selu(x: ArrayLike) -> Array:
    """`elu`, scaled so that a standard normal input keeps its mean and variance."""
    return elu(x, _SELU_ALPHA) * _SELU_SCALE


@planned(1)
def glu(x: ArrayLike, axis: int = -1) -> Array:
    """The first half along an axis, times the sigmoid of the second half."""
    v = _inexact(x)
    axis = normalize_axis_index(axis, v.ndim)
    half, odd = divmod(v.shape[axis], 2)
    if odd:
        raise error(ValueError, f"glu needs an even length along axis {axis} of {v.shape}")
    values, gates = (p.take_range(v, axis, range(start, start + half)) for start in (0, half))
    return values * p.sigmoid(gates)


@planned(1)
def soft_sign(x: ArrayLike) -> Array:
    """`x / (1 + abs(x))`."""
    v = _inexact(x)
    size = abs(v)  # beyond 1, the quotient's slope would cancel
    quotient = select(size < 1, v, 1) / (size + 1)
    return p.select(size < 1, quotient, p.sign(v) * (1 - quotient))


def hard_tanh(x: ArrayLike) -> Array:
    """`x` clipped to [-1, 1]."""
    return fnp.clip(x, -1, 1)


@planned(1)
def hard_sigmoid(x: ArrayLike) -> Array:
    """`relu6(x + 3) / 6`."""
    return relu6(_inexact(x) + 3) / 6


@planned(1)
def hard_silu(x: ArrayLike) -> Array:
    """`x * hard_sigmoid(x)`."""
    v = _inexact(x)
    return v * hard_sigmoid(v)


hard_swish = hard_silu


@planned(1)
def sparse_sigmoid(x: ArrayLike) -> Array:
    """`(x + 1) / 2` clipped to [0, 1]."""
    return (hard_tanh(_inexact(x)) + 1) / 2


@planned(1)
def sparse_plus(x: ArrayLike) -> Array:
    """0 below -1, `x` above 1, and `(x + 1) ** 2 / 4` between: the integral of `sparse_sigmoid`."""
    v = _inexact(x)
    return sparse_sigmoid(v) ** 2 + p.relu(v - 1)


@planned(2)
def squareplus(x: ArrayLike, b: ArrayLike = 4) -> Array:
    """`(x + sqrt(x ** 2 + b)) / 2`, a smooth `relu`."""
    x, b = promote_inexact(x, b)
    root = fnp.hypot(x, p.sqrt(b))
    return select(x < 0, b / (root - x), x + root) / 2
