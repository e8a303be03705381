"""Elementwise operations under the names that `lax` gives them. They promote and broadcast."""

import enum
import operator
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Protocol, cast

import numpy as np

from funcarr import primitives as p
from funcarr import pytree, tree
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.types import FLOAT32, T, is_inexact
from funcarr.eager.plans import planned
from funcarr.lax import complex_order
from funcarr.lax.bits import unsigned_like
from funcarr.lax.keywords import by_keyword
from funcarr.lax.promotion import aligned, promote, promote_inexact

__all__ = [
    "RoundingMethod", "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh",
    "bessel_i0e", "bessel_i1e", "betainc", "bitwise_and", "bitwise_not", "bitwise_or",
    "bitwise_xor", "cbrt", "ceil", "clamp", "complex", "conj", "cos", "cosh", "digamma", "div",
    "eq", "erf", "erf_inv", "erfc", "exp", "exp2", "expm1", "floor", "ge", "gt", "igamma",
    "igamma_grad_a", "igammac", "imag", "integer_pow", "is_finite", "le", "lgamma", "log", "log1p",
    "logistic", "lt", "max", "min", "mul", "ne", "neg", "nextafter", "optimization_barrier",
    "polygamma", "population_count", "pow", "real", "reciprocal", "rem", "round", "rsqrt", "select",
    "select_n", "shift_left", "sign", "sin", "sinh", "sqrt", "square", "stop_gradient", "sub",
    "tan", "tanh", "zeta",
]  # fmt: skip

_MOST_OPERANDS = 3


class _Elementwise(Protocol):
    def __call__(self, *operands: ArrayLike, **named: ArrayLike) -> Array: ...


def _lifted(
    name: str, operation: Callable[..., Array], meaning: str,
    promoted: Callable[..., list[Array]] = promote_inexact, of: str = "x",
) -> _Elementwise:  # fmt: skip
    """`of` lists the names of the operands."""

    def function(*operands: ArrayLike) -> Array:
        return operation(*aligned(*promoted(*operands)))

    parameters = [Parameter(key, Parameter.POSITIONAL_OR_KEYWORD) for key in of.split()]
    function.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{meaning}, element by element."
    return cast("_Elementwise", planned(_MOST_OPERANDS)(by_keyword(*of.split())(function)))


def _quotient(x: Array, y: Array) -> Array:
    return p.divide(x, y) if is_inexact(x.dtype) else p.floor_divide(x - p.fmod(x, y), y)


def _sign(x: Array) -> Array:
    return p.direction(x) if x.dtype.kind == "c" else p.sign(x)


def _complex(x: Array, y: Array) -> Array:
    dtype = FLOAT32 if x.itemsize == 2 else x.dtype
    return p.make_complex(p.cast(x, dtype), p.cast(y, dtype))


def _count_ones(x: Array) -> Array:
    return p.cast(p.count_ones(p.cast(x, unsigned_like(x.dtype))), x.dtype)


def _is_finite(x: Array) -> Array:
    if x.dtype.kind == "c":
        return _is_finite(p.real(x)) & _is_finite(p.imag(x))
    return abs(x) < np.inf


add = _lifted("add", p.add, "`x + y`", promote, of="x y")
sub = _lifted("sub", p.subtract, "`x - y`", promote, of="x y")
mul = _lifted("mul", p.multiply, "`x * y`", promote, of="x y")
div = _lifted("div", _quotient, "`x / y`, rounded towards zero for integers", promote, of="x y")
rem = _lifted("rem", p.fmod, "The remainder of `x / y`, with the sign of `x`", promote, of="x y")
neg = _lifted("neg", p.negative, "`-x`", promote)
abs = _lifted("abs", p.absolute, "The magnitude", promote)
sign = _lifted("sign", _sign, "`x / abs(x)`, or 0", promote)
square = _lifted("square", lambda x: x**2, "`x * x`", promote)
pow = _lifted("pow", operator.pow, "`x ** y`", promote, of="x y")
max = _lifted("max", complex_order.maximum, "The greater of `x` and `y`", promote, of="x y")
min = _lifted("min", complex_order.minimum, "The lesser of `x` and `y`", promote, of="x y")
clamp = _lifted(
    "clamp",
    lambda low, x, high: complex_order.clip(x, low, high),
    "`x` clipped",
    promote,
    of="min x max",
)

eq = _lifted("eq", operator.eq, "`x == y`", promote, of="x y")
ne = _lifted("ne", operator.ne, "`x != y`", promote, of="x y")
lt = _lifted("lt", operator.lt, "`x < y`", promote, of="x y")
le = _lifted("le", operator.le, "`x <= y`", promote, of="x y")
gt = _lifted("gt", operator.gt, "`x > y`", promote, of="x y")
ge = _lifted("ge", operator.ge, "`x >= y`", promote, of="x y")
is_finite = _lifted("is_finite", _is_finite, "Whether `x` is neither infinite nor NaN")

bitwise_and = _lifted("bitwise_and", p.bitwise_and, "`x & y`", promote, of="x y")
bitwise_or = _lifted("bitwise_or", p.bitwise_or, "`x | y`", promote, of="x y")
bitwise_xor = _lifted("bitwise_xor", p.bitwise_xor, "`x ^ y`", promote, of="x y")
bitwise_not = _lifted("bitwise_not", p.bitwise_not, "`~x`", promote)
shift_left = _lifted("shift_left", p.shift_left, "`x << y`", promote, of="x y")
population_count = _lifted("population_count", _count_ones, "How many bits are set", promote)
nextafter = _lifted("nextafter", p.nextafter, "The float next to `x1` towards `x2`", of="x1 x2")

complex = _lifted("complex", _complex, "`x + 1j * y`", of="x y")
real = _lifted("real", lambda x: x.real, "The real part", promote)
imag = _lifted("imag", lambda x: x.imag, "The imaginary part", promote)
conj = _lifted("conj", lambda x: x.conj(), "The complex conjugate", promote)

floor = _lifted("floor", p.floor, "`x` rounded down")
ceil = _lifted("ceil", p.ceil, "`x` rounded up")
reciprocal = _lifted("reciprocal", p.reciprocal, "`1 / x`")
sqrt = _lifted("sqrt", p.sqrt, "The square root")
rsqrt = _lifted("rsqrt", p.rsqrt, "`1 / sqrt(x)`")
cbrt = _lifted("cbrt", p.cbrt, "The cube root")
exp = _lifted("exp", p.exp, "`e ** x`")
exp2 = _lifted("exp2", p.exp2, "`2 ** x`")
expm1 = _lifted("expm1", p.expm1, "`exp(x) - 1`")
log = _lifted("log", p.log, "The natural logarithm")
log1p = _lifted("log1p", p.log1p, "`log(1 + x)`")
logistic = _lifted("logistic", p.sigmoid, "`1 / (1 + exp(-x))`")

sin = _lifted("sin", p.sin, "The sine")
cos = _lifted("cos", p.cos, "The cosine")
tan = _lifted("tan", p.tan, "The tangent")
asin = _lifted("asin", p.arcsin, "The inverse sine")
acos = _lifted("acos", p.arccos, "The inverse cosine")
atan = _lifted("atan", p.arctan, "The inverse tangent")
atan2 = _lifted("atan2", p.arctan2, "`atan(x / y)` in the quadrant of the point `(y, x)`", of="x y")
sinh = _lifted("sinh", p.sinh, "The hyperbolic sine")
cosh = _lifted("cosh", p.cosh, "The hyperbolic cosine")
tanh = _lifted("tanh", p.tanh, "The hyperbolic tangent")
asinh = _lifted("asinh", p.arcsinh, "The inverse hyperbolic sine")
acosh = _lifted("acosh", p.arccosh, "The inverse hyperbolic cosine")
atanh = _lifted("atanh", p.arctanh, "The inverse hyperbolic tangent")

erf = _lifted("erf", p.erf, "The error function")
erfc = _lifted("erfc", p.erfc, "`1 - erf(x)`")
erf_inv = _lifted("erf_inv", p.erf_inv, "The inverse of `erf`")
lgamma = _lifted("lgamma", p.lgamma, "`log(abs(gamma(x)))`")
digamma = _lifted("digamma", p.digamma, "The slope of `lgamma`")
polygamma = _lifted("polygamma", p.polygamma, "The `m`th derivative of `digamma` at `x`", of="m x")
igamma = _lifted("igamma", p.gammainc, "The regularised lower incomplete gamma function", of="a x")
igammac = _lifted("igammac", p.gammaincc, "`1 - igamma(a, x)`", of="a x")
igamma_grad_a = _lifted(
    "igamma_grad_a", p.gammainc_grad_a, "The slope of `igamma` in `a`", of="a x"
)
betainc = _lifted("betainc", p.betainc, "The regularised incomplete beta function", of="a b x")
zeta = _lifted("zeta", p.zeta, "Hurwitz's zeta function of `x, q`", of="x q")
bessel_i0e = _lifted("bessel_i0e", p.i0e, "The modified Bessel function `I0(x) / exp(abs(x))`")
bessel_i1e = _lifted("bessel_i1e", p.i1e, "The modified Bessel function `I1(x) / exp(abs(x))`")


def integer_pow(x: ArrayLike, y: int) -> Array:
    """`x ** y` for a static integer `y`."""
    return as_array(x) ** operator.index(y)


class RoundingMethod(enum.IntEnum):
    """Where `round` sends a number that is halfway between two integers."""

    AWAY_FROM_ZERO = 0
    TO_NEAREST_EVEN = 1


@planned(1)
def round(x: ArrayLike, rounding_method: RoundingMethod = RoundingMethod.AWAY_FROM_ZERO) -> Array:
    """The nearest integer, as a float."""
    (x,) = promote_inexact(x)
    if RoundingMethod(rounding_method) is RoundingMethod.TO_NEAREST_EVEN:
        return p.rint(x)
    whole = p.trunc(x)
    return p.select(abs(x - whole) >= 0.5, whole + p.sign(x), whole)


@planned(3)
def select(pred: ArrayLike, on_true: ArrayLike, on_false: ArrayLike) -> Array:
    """`on_true` where the booleans `pred` hold. What is not chosen adds nothing to a derivative."""
    return p.select(*aligned(as_array(pred), *promote(on_true, on_false)))


def select_n(which: ArrayLike, *cases: ArrayLike) -> Array:
    """`cases[which]`, element by element. An index out of range picks the nearest case."""
    index = as_array(which)
    if not cases or is_inexact(index.dtype):
        raise error(TypeError, f"select_n needs cases and an integer index, but got {index.type}")
    result, *others = promote(*cases)
    for position, case in enumerate(others):
        result = select(index > position, case, result)
    return result


def stop_gradient(x: T) -> T:
    """The same pytree, which derivatives treat as a constant.

    >>> from funcarr import grad, lax
    >>> grad(lambda x: x * lax.stop_gradient(x))(3.0)
    Array(3., dtype=float64)
    """
    return tree.map(lambda leaf: p.stop_gradient(as_array(leaf)), x)  # type: ignore[no-any-return]


def optimization_barrier(operand: pytree.PyTree, /) -> pytree.PyTree:
    """The same values. The compiler shares no work on them with work on the originals."""
    leaves, structure = pytree.flatten(operand)
    return structure.unflatten(p.barrier(as_array(x)) for x in leaves)
