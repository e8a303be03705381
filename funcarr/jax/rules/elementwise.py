"""Operations on single elements."""

import math
import operator
from collections.abc import Callable

import numpy as np
from jax.extend.core import JaxprEqn

from funcarr import lax
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import DType, is_inexact
from funcarr.jax.translation import RULES, Rule, rule
from funcarr.lax.promotion import aligned


def _on_aligned(operation: Callable[..., Array]) -> Rule:
    return lambda _, *operands, **params: operation(*aligned(*operands), **params)


def _quotient(x: Array, y: Array) -> Array:
    """An integer over 0 has all its bits set."""
    return p.divide(x, y) if is_inexact(x.dtype) else p.select(y == 0, ~p.like(0, x), lax.div(x, y))


def _remainder(x: Array, y: Array) -> Array:
    return p.fmod(x, y) if is_inexact(x.dtype) else p.select(y == 0, x, p.fmod(x, y))


def _product(x: Array, y: Array, out_dtype: DType | None = None) -> Array:
    return p.multiply(*(v if out_dtype is None else p.cast(v, out_dtype) for v in (x, y)))


def _high_product(x: Array, y: Array) -> Array:
    """The upper half of the full product."""
    if x.itemsize < 8:
        wide = np.dtype(f"{x.dtype.kind}8")
        return (p.cast(x, wide) * p.cast(y, wide)) >> 8 * x.itemsize
    (a, b), (c, d) = ((v >> 32, v & 0xFFFFFFFF) for v in (x, y))
    middle = a * d + lax.shift_right_logical(b * d, p.like(32, x))
    return a * c + (middle >> 32) + ((b * c + (middle & 0xFFFFFFFF)) >> 32)


def _extreme(real: Callable[..., Array], wins: Callable[..., Array]) -> Callable[..., Array]:
    """Complex numbers are ordered by their real parts, and then by their imaginary ones."""

    def extreme(x: Array, y: Array) -> Array:
        if x.dtype.kind != "c":
            return real(x, y)
        is_first = p.select(x.real == y.real, wins(x.imag, y.imag), wins(x.real, y.real))
        return p.select(is_first, x, y)

    return extreme


def in_total_order(x: Array) -> Array:
    """Integers that sort as -NaN, -inf, ..., -0.0, 0.0, ..., inf, NaN do."""
    if not is_inexact(x.dtype):
        return x
    bits = p.bitcast(x, dtype=np.dtype(f"i{x.itemsize}"))
    return p.select(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _sign(x: Array) -> Array:
    return p.select(x == 0, x, lax.sign(x)) if is_inexact(x.dtype) else p.sign(x)


def _either(real: Callable[..., Array], complex: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x: complex(x) if x.dtype.kind == "c" else real(x)


_OPERATIONS: dict[str, Callable[..., Array]] = {
    "add": p.add,
    "add_any": p.accumulate,
    "sub": p.subtract,
    "mul": _product,
    "mulhi": _high_product,
    "div": _quotient,
    "rem": _remainder,
    "neg": p.negative,
    "abs": p.absolute,
    "sign": _sign,
    "square": lambda x: x * x,
    "pow": lambda x, y: p.power(x, p.cast(y, x.dtype)),
    "integer_pow": lambda x, y: x**y,
    "fmuladd": lambda x, y, z: x * y + z,
    "max": _extreme(p.maximum, operator.gt),
    "min": _extreme(p.minimum, operator.lt),
    "clamp": lambda low, x, high: p.clip(x, low, high),
    "round": lambda x, rounding_method: lax.round(x, lax.RoundingMethod(int(rounding_method))),
    "reduce_precision": lax.reduce_precision,
    "eq": p.equal,
    "ne": p.not_equal,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "eq_to": lambda x, y: in_total_order(x) == in_total_order(y),
    "lt_to": lambda x, y: in_total_order(x) < in_total_order(y),
    "le_to": lambda x, y: in_total_order(x) <= in_total_order(y),
    "and": p.bitwise_and,
    "or": p.bitwise_or,
    "xor": p.bitwise_xor,
    "not": p.bitwise_not,
    "clz": lax.clz,
    "conj": lambda x, input_dtype=None: x.conj(),
    "logistic": _either(p.sigmoid, lambda x: 1 / (1 + p.exp(-x))),
    "digamma": lambda x: p.select(x == 0, p.like(math.nan, x), p.digamma(x)),
    "log2": p.log2,
}
_AS_IN_LAX = """acos acosh asin asinh atan atan2 atanh bessel_i0e bessel_i1e cbrt ceil complex cos
    cosh erf erf_inv erfc exp exp2 expm1 floor imag is_finite lgamma log log1p nextafter polygamma
    population_count real rsqrt shift_left shift_right_arithmetic shift_right_logical sin sinh sqrt
    tan tanh zeta""".split()  # noqa: SIM905

RULES.update({name: _on_aligned(getattr(lax, name)) for name in _AS_IN_LAX})
RULES.update({name: _on_aligned(operation) for name, operation in _OPERATIONS.items()})


@rule("select_n")
def _select(_: JaxprEqn, which: Array, *cases: Array) -> Array:
    if which.dtype == bool and len(cases) == 2:
        return p.select(*aligned(which, *cases[::-1]))
    return lax.select_n(which, *cases)


@rule("convert_element_type")
def _convert(_: JaxprEqn, x: Array, new_dtype: DType) -> Array:
    """The cast itself is made of every result. XLA makes a complex number's from its real part."""
    return x.real if new_dtype.kind != "c" else x


@rule("bitcast_convert_type")
def _bitcast(_: JaxprEqn, x: Array, new_dtype: DType) -> Array:
    return lax.bitcast_convert_type(x, new_dtype)
