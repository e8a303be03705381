"""Functions of one operand.

A derivative is written from the output where that is exact, and from the input where the output
has lost digits, as in the tails of `tanh`, `sigmoid` and `expm1`.
"""

from collections.abc import Callable, Sequence
from math import log as _ln
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive
from funcarr.core.types import FLOAT64, DType, NDArray, real_dtype
from funcarr.primitives import portable
from funcarr.primitives.arithmetic import one_or_nan, over_length
from funcarr.primitives.elementwise import ElementwiseFields, elementwise
from funcarr.primitives.rules import Operation, Rule, Tangents
from funcarr.scalar import arithmetic, expr, formats, math
from funcarr.scalar.math import complexes


def smooth(
    name: str,
    evaluate: Rule,
    lower: Rule | None,
    slope: Callable[[Array, Array], Array],
    onnx: str | None = None,
    **options: Any,
) -> Operation:
    """Declare a function from its slope, which is given the input and the output."""
    jvp = lambda t, y, x: p.multiply(t, slope(x, y))
    return elementwise(name, evaluate, lower, jvp, onnx=onnx, costly=True, **options)


def _also_complex(
    name: str, slope: Callable[[Array, Array], Array], onnx: str | None = None, **options: object
) -> Operation:
    """`smooth`, for a function that has generated code for complex numbers too."""
    lower = getattr(complexes, name)
    return smooth(name, getattr(np, name), lower, slope, onnx, lowers_complex=True, **options)


def _steps(
    name: str, evaluate: Rule, lower: Rule, **fields: Unpack[ElementwiseFields]
) -> Operation:
    fields["is_exact"] = True
    return elementwise(name, evaluate, lower, None, kinds="f", **fields)


def _decay(x: NDArray, dtype: DType) -> NDArray:
    """exp(-|x|), to be worked on in place: a new large array costs more than `exp` does."""
    y: NDArray = np.abs(x, out=np.empty_like(x, dtype))
    return np.exp(np.negative(y, out=y), out=y)


def _sigmoid(x: NDArray) -> NDArray:
    y = _decay(x, x.dtype)
    numerator = np.maximum(y, x >= 0)  # `where` is several times slower on mixed signs
    y += 1
    return np.divide(numerator, y, out=y)


def _sigmoid_slope(x: NDArray) -> NDArray:
    small = _decay(x, x.dtype)
    total = small + x.dtype.type(1)
    total *= total
    small /= total
    return small


def _softplus(x: NDArray) -> NDArray:
    y = _decay(x, FLOAT64)  # NumPy's float32 `exp` would cost the left tail a bit
    np.log1p(y, out=y)
    y += np.maximum(x, x.dtype.type(0))
    return y.astype(x.dtype, copy=False)


def _tanh_slope(x: NDArray) -> Any:
    if x.dtype.kind == "c":  # cosh would overflow to NaN
        small = np.exp(-2 * np.where(x.real < 0, -x, x))
        return 4 * small / np.square(1 + small)
    return np.square(np.reciprocal(np.cosh(x)))


def _arcsin_slope(x: Array) -> Array:
    return rsqrt((1 - x) * (1 + x))


def _arcsinh_slope(x: Array) -> Array:
    return rsqrt(1 + x * x) if x.dtype.kind == "c" else 1 / p.hypot(x, p.like(1, x))


_POSITIVE: Any = {"domain": (0.3, 3)}
_WITHIN_ONE: Any = {"domain": (-0.8, 0.8)}

# fmt: off
exp: Operation = _also_complex("exp", lambda x, y: y, "Exp")
exp2: Operation = _also_complex(
    "exp2", lambda x, y: y * _ln(2), portable=lambda x: p.power(p.like(2, x), x))
expm1: Operation = _also_complex("expm1", lambda x, y: exp(x), portable=portable.expm1)
log: Operation = _also_complex("log", lambda x, y: 1 / x, "Log", **_POSITIVE)
log1p: Operation = _also_complex(
    "log1p", lambda x, y: 1 / (1 + x), portable=portable.log1p, **_POSITIVE)
log2: Operation = _also_complex(
    "log2", lambda x, y: 1 / _ln(2) / x, portable=lambda x: log(x) / _ln(2), **_POSITIVE)
log10: Operation = _also_complex(
    "log10", lambda x, y: 1 / _ln(10) / x, portable=lambda x: log(x) / _ln(10), **_POSITIVE)

sin: Operation = _also_complex("sin", lambda x, y: cos(x), "Sin")
cos: Operation = _also_complex("cos", lambda x, y: -sin(x), "Cos")
tan: Operation = _also_complex(
    "tan", lambda x, y: 1 + y * y, "Tan", portable=lambda x: sin(x) / cos(x), **_WITHIN_ONE)
arcsin: Operation = _also_complex(
    "arcsin", lambda x, y: _arcsin_slope(x), "Asin", portable=portable.arcsin, **_WITHIN_ONE)
arccos: Operation = _also_complex(
    "arccos", lambda x, y: -_arcsin_slope(x), "Acos", portable=portable.arccos, **_WITHIN_ONE)
arctan: Operation = _also_complex(
    "arctan", lambda x, y: 1 / (1 + x * x), "Atan", portable=portable.arctan)

sinh: Operation = _also_complex("sinh", lambda x, y: cosh(x), "Sinh", portable=portable.sinh)
cosh: Operation = _also_complex("cosh", lambda x, y: sinh(x), "Cosh", portable=portable.cosh)
tanh: Operation = _also_complex("tanh", lambda x, y: tanh_slope(x), "Tanh")
tanh_slope: Operation = smooth(
    "tanh_slope", _tanh_slope, complexes.tanh_slope, lambda x, y: -2 * tanh(x) * y,
    lowers_complex=True, portable=portable.tanh_slope)
arcsinh: Operation = _also_complex(
    "arcsinh", lambda x, y: _arcsinh_slope(x), "Asinh", portable=portable.arcsinh)
arccosh: Operation = _also_complex(
    "arccosh", lambda x, y: rsqrt(x - 1) * rsqrt(x + 1), "Acosh", domain=(1.2, 3),
    portable=portable.arccosh)
arctanh: Operation = _also_complex(
    "arctanh", lambda x, y: 1 / ((1 - x) * (1 + x)), "Atanh",
    portable=portable.arctanh, **_WITHIN_ONE)

sqrt: Operation = _also_complex("sqrt", lambda x, y: 0.5 / y, "Sqrt", **_POSITIVE)
rsqrt: Operation = smooth(
    "rsqrt", lambda x: np.reciprocal(np.sqrt(x)), math.rsqrt, lambda x, y: -0.5 * y * y * y,
    **_POSITIVE, portable=lambda x: reciprocal(sqrt(x)))
cbrt: Operation = smooth(
    "cbrt", np.cbrt, math.cbrt, lambda x, y: 1 / (3 * y * y), kinds="f",
    portable=portable.cbrt, **_POSITIVE)
reciprocal: Operation = smooth(
    "reciprocal", np.reciprocal, lambda x: formats.divide(formats.number(1, x.dtype), x),
    lambda x, y: -(y * y), "Reciprocal", lowers_complex=True, **_POSITIVE)

sigmoid: Operation = smooth(
    "sigmoid", _sigmoid, math.sigmoid, lambda x, y: sigmoid_slope(x), "Sigmoid", kinds="f")
sigmoid_slope: Operation = smooth(
    "sigmoid_slope", _sigmoid_slope, math.sigmoid_slope, lambda x, y: y * tanh(-0.5 * x), kinds="f",
    portable=portable.sigmoid_slope)
softplus: Operation = smooth(
    "softplus", _softplus, math.softplus, lambda x, y: sigmoid(x), "Softplus", kinds="f",
    portable=portable.softplus)

floor: Operation = _steps("floor", np.floor, expr.floor, onnx="Floor")
ceil: Operation = _steps("ceil", np.ceil, expr.ceil, onnx="Ceil")
trunc: Operation = _steps("trunc", np.trunc, expr.trunc, portable=portable.trunc)
rint: Operation = _steps("rint", np.rint, expr.rint, onnx="Round")
sign: Operation = elementwise(
    "sign", np.sign, arithmetic.sign, None, kinds="iuf", is_exact=True, onnx="Sign")
# fmt: on

relu: Operation = elementwise(
    "relu",
    lambda x: np.maximum(x, x.dtype.type(0)),
    lambda x: expr.select(x <= 0, 0, x),
    lambda t, y, x: p.gate(y != 0, t * one_or_nan(y)),
    is_exact=True,
    kinds="iuf",
    onnx="Relu",
    portable=portable.relu,
)


def _absolute_jvp(operands: Sequence[Array], tangents: Tangents) -> tuple[Array, Array]:
    (x,), (t,) = operands, tangents
    assert t is not None
    if x.dtype.kind != "c":
        return p.kinked(x), t * sign(x)
    y = absolute(x)
    return y, p.real(t * over_length(p.conjugate(x), y))


absolute: Operation = elementwise(
    "absolute",
    np.absolute,
    lambda x: math.hypot(*x.args) if x.op == "pair" else arithmetic.absolute(x),
    arity=1,
    joint_jvp=_absolute_jvp,
    square=lambda x: p.squared_size(x),
    is_exact=True,
    kinds="biufc",
    dtype=real_dtype,
    lowers_complex=True,
    onnx="Abs",
)

if not TYPE_CHECKING:  # type checkers take the names that are defined here
    __all__ = [name for name, value in globals().items() if isinstance(value, Primitive)]
