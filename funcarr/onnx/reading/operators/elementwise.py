"""Arithmetic, logic and activations."""

import functools
from collections.abc import Callable

import numpy as np

from funcarr import lax, nn
from funcarr import numpy as jnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.tracer import Tracer
from funcarr.core.types import is_inexact
from funcarr.onnx.reading.importer import Fixed, Importer

__all__ = ["IMPORTERS"]

_UNARY = {
    "Abs": jnp.abs, "Acos": jnp.arccos, "Acosh": jnp.arccosh, "Asin": jnp.arcsin,
    "Asinh": jnp.arcsinh, "Atan": jnp.arctan, "Atanh": jnp.arctanh, "BitwiseNot": jnp.invert,
    "Ceil": jnp.ceil, "Cos": jnp.cos, "Cosh": jnp.cosh, "Erf": lax.erf, "Exp": jnp.exp,
    "Expm1": jnp.expm1, "Floor": jnp.floor, "HardSwish": nn.hard_swish, "IsNaN": jnp.isnan,
    "Log": jnp.log, "Log1p": jnp.log1p, "Mish": nn.mish, "Neg": jnp.negative,
    "Not": jnp.logical_not, "Reciprocal": jnp.reciprocal, "Relu": nn.relu, "Round": jnp.rint,
    "Sigmoid": nn.sigmoid, "Sign": jnp.sign, "Sin": jnp.sin, "Sinh": jnp.sinh,
    "Softplus": nn.softplus, "Softsign": nn.soft_sign, "Sqrt": jnp.sqrt, "Tan": jnp.tan,
    "Tanh": jnp.tanh,
}  # fmt: skip

_BINARY = {
    "Add": jnp.add, "And": jnp.logical_and, "BitwiseAnd": jnp.bitwise_and,
    "BitwiseOr": jnp.bitwise_or, "BitwiseXor": jnp.bitwise_xor, "Equal": jnp.equal,
    "Greater": jnp.greater, "GreaterOrEqual": jnp.greater_equal, "Less": jnp.less,
    "LessOrEqual": jnp.less_equal, "Mul": jnp.multiply, "Or": jnp.logical_or, "Sub": jnp.subtract,
    "Xor": jnp.logical_xor,
}  # fmt: skip


def _taking(count: int, function: Callable[..., Array]) -> Importer:
    """The function, with a signature that admits no attributes."""
    return (lambda x: function(x)) if count == 1 else (lambda x, y: function(x, y))


def _variadic(function: Callable[..., Array]) -> Importer:
    return lambda x, *others: functools.reduce(function, others, x)


def _power(x: Array, y: Fixed) -> Array:
    if not isinstance(y, Tracer) and y.size == 1 and y.ndim <= x.ndim and is_inexact(x.dtype):
        exponent = y.item()
        return x ** (int(exponent) if float(exponent).is_integer() else exponent)
    return jnp.power(x, y).astype(x.dtype)


def _clip(x: Array, min: Fixed = None, max: Fixed = None) -> Array:
    return x if min is None and max is None else jnp.clip(x, min, max)


def _is_infinite(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return (x == -np.inf) & bool(detect_negative) | (x == np.inf) & bool(detect_positive)


def _shrink(x: Array, *, bias: float = 0.0, lambd: float = 0.5) -> Array:
    return p.cast(jnp.where(x < -lambd, x + bias, jnp.where(x > lambd, x - bias, 0)), x.dtype)


IMPORTERS: dict[str, Importer] = {
    **{name: _taking(1, function) for name, function in _UNARY.items()},
    **{name: _taking(2, function) for name, function in _BINARY.items()},
    "Max": _variadic(jnp.maximum),
    "Min": _variadic(jnp.minimum),
    "Sum": _variadic(jnp.add),
    "Mean": lambda x, *others: sum(others, x) / (1 + len(others)),
    "Div": lambda x, y: x / y if is_inexact(x.dtype) else lax.div(*jnp.broadcast_arrays(x, y)),
    "Mod": lambda x, y, *, fmod=0: jnp.fmod(x, y) if fmod else jnp.remainder(x, y),
    "Pow": _power,
    "BitShift": lambda x, y, *, direction: x << y if direction == "LEFT" else x >> y,
    "Clip": _clip,
    "IsInf": _is_infinite,
    "Where": lambda condition, x, y: jnp.where(condition, x, y),
    "Celu": lambda x, *, alpha=1.0: nn.celu(x, alpha),
    "Elu": lambda x, *, alpha=1.0: nn.elu(x, alpha),
    "Gelu": lambda x, *, approximate="none": nn.gelu(x, approximate == "tanh"),
    "HardSigmoid": lambda x, *, alpha=0.2, beta=0.5: jnp.clip(alpha * x + beta, 0, 1),
    "LeakyRelu": lambda x, *, alpha=0.01: nn.leaky_relu(x, alpha),
    "PRelu": lambda x, slope: jnp.where(x < 0, slope * x, x),
    "Selu": lambda x, *, alpha=1.6732632423543772, gamma=1.0507009873554805: (
        gamma * nn.elu(x, alpha)
    ),
    "Shrink": _shrink,
    "Swish": lambda x, *, alpha=1.0: x * nn.sigmoid(alpha * x),
    "ThresholdedRelu": lambda x, *, alpha=1.0: jnp.where(x > alpha, x, 0),
}
