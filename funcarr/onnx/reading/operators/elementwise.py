"""Arithmetic, logic and activations."""

import functools
from collections.abc import Callable

import numpy as np

from funcarr import lax, nn
from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.tracer import Tracer
from funcarr.core.types import is_inexact
from funcarr.onnx.reading.importer import Fixed, Importer

__all__ = ["IMPORTERS"]

_UNARY = {
    "Abs": fnp.abs, "Acos": fnp.arccos, "Acosh": fnp.arccosh, "Asin": fnp.arcsin,
    "Asinh": fnp.arcsinh, "Atan": fnp.arctan, "Atanh": fnp.arctanh, "BitwiseNot": fnp.invert,
    "Ceil": fnp.ceil, "Cos": fnp.cos, "Cosh": fnp.cosh, "Erf": lax.erf, "Exp": fnp.exp,
    "Expm1": fnp.expm1, "Floor": fnp.floor, "HardSwish": nn.hard_swish, "IsNaN": fnp.isnan,
    "Log": fnp.log, "Log1p": fnp.log1p, "Mish": nn.mish, "Neg": fnp.negative,
    "Not": fnp.logical_not, "Reciprocal": fnp.reciprocal, "Relu": nn.relu, "Round": fnp.rint,
    "Sigmoid": nn.sigmoid, "Sign": fnp.sign, "Sin": fnp.sin, "Sinh": fnp.sinh,
    "Softplus": nn.softplus, "Softsign": nn.soft_sign, "Sqrt": fnp.sqrt, "Tan": fnp.tan,
    "Tanh": fnp.tanh,
}  # fmt: skip

_BINARY = {
    "Add": fnp.add, "And": fnp.logical_and, "BitwiseAnd": fnp.bitwise_and,
    "BitwiseOr": fnp.bitwise_or, "BitwiseXor": fnp.bitwise_xor, "Equal": fnp.equal,
    "Greater": fnp.greater, "GreaterOrEqual": fnp.greater_equal, "Less": fnp.less,
    "LessOrEqual": fnp.less_equal, "Mul": fnp.multiply, "Or": fnp.logical_or, "Sub": fnp.subtract,
    "Xor": fnp.logical_xor,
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
    return fnp.power(x, y).astype(x.dtype)


def _clip(x: Array, min: Fixed = None, max: Fixed = None) -> Array:
    return x if min is None and max is None else fnp.clip(x, min, max)


def _is_infinite(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return (x == -np.inf) & bool(detect_negative) | (x == np.inf) & bool(detect_positive)


def _shrink(x: Array, *, bias: float = 0.0, lambd: float = 0.5) -> Array:
    return p.cast(fnp.where(x < -lambd, x + bias, fnp.where(x > lambd, x - bias, 0)), x.dtype)


IMPORTERS: dict[str, Importer] = {
    **{name: _taking(1, function) for name, function in _UNARY.items()},
    **{name: _taking(2, function) for name, function in _BINARY.items()},
    "Max": _variadic(fnp.maximum),
    "Min": _variadic(fnp.minimum),
    "Sum": _variadic(fnp.add),
    "Mean": lambda x, *others: sum(others, x) / (1 + len(others)),
    "Div": lambda x, y: x / y if is_inexact(x.dtype) else lax.div(*fnp.broadcast_arrays(x, y)),
    "Mod": lambda x, y, *, fmod=0: fnp.fmod(x, y) if fmod else fnp.remainder(x, y),
    "Pow": _power,
    "BitShift": lambda x, y, *, direction: x << y if direction == "LEFT" else x >> y,
    "Clip": _clip,
    "IsInf": _is_infinite,
    "Where": lambda condition, x, y: fnp.where(condition, x, y),
    "Celu": lambda x, *, alpha=1.0: nn.celu(x, alpha),
    "Elu": lambda x, *, alpha=1.0: nn.elu(x, alpha),
    "Gelu": lambda x, *, approximate="none": nn.gelu(x, approximate == "tanh"),
    "HardSigmoid": lambda x, *, alpha=0.2, beta=0.5: fnp.clip(alpha * x + beta, 0, 1),
    "LeakyRelu": lambda x, *, alpha=0.01: nn.leaky_relu(x, alpha),
    "PRelu": lambda x, slope: fnp.where(x < 0, slope * x, x),
    "Selu": lambda x, *, alpha=1.6732632423543772, gamma=1.0507009873554805: (
        gamma * nn.elu(x, alpha)
    ),
    "Shrink": _shrink,
    "Swish": lambda x, *, alpha=1.0: x * nn.sigmoid(alpha * x),
    "ThresholdedRelu": lambda x, *, alpha=1.0: fnp.where(x > alpha, x, 0),
}
