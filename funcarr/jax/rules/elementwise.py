"""Operations on single elements."""

import decimal
import math
import operator
from collections.abc import Callable

import jax
import numpy as np
from jax.extend.core import JaxprEqn

from funcarr import lax
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.tracer import Tracer
from funcarr.core.types import FLOAT32, DType, canonical_dtype, is_inexact, kind_of
from funcarr.jax.rules import complexes
from funcarr.jax.translation import RULES, Rule, rule
from funcarr.jax.values import BFLOAT16, is_key, words_of
from funcarr.lax.bits import unsigned_like
from funcarr.lax.promotion import aligned
from funcarr.primitives.elementwise import elementwise
from funcarr.scalar import expr


def _on_aligned(operation: Callable[..., Array]) -> Rule:
    def apply(equation: JaxprEqn, *operands: Array, **params: object) -> Array:
        is_complex = operands[0].dtype.kind == "c"
        chosen = complexes.FUNCTIONS.get(equation.primitive.name) if is_complex else None
        return (chosen or operation)(*aligned(*operands), **params)

    return apply


def in_single(x: Array) -> Array:
    """As XLA computes with bfloat16. The result is rounded afterwards."""
    return p.cast(x, FLOAT32) if x.dtype == BFLOAT16 else x


def _arithmetic(operation: Callable[..., Array]) -> Rule:
    return _on_aligned(lambda *xs, **params: operation(*map(in_single, xs), **params))


def _quotient(x: Array, y: Array) -> Array:
    """An integer over 0 has all its bits set."""
    return p.divide(x, y) if is_inexact(x.dtype) else p.select(y == 0, ~p.like(0, x), lax.div(x, y))


def _remainder(x: Array, y: Array) -> Array:
    return p.fmod(x, y) if is_inexact(x.dtype) else p.select(y == 0, x, p.fmod(x, y))


def _product(x: Array, y: Array, out_dtype: DType | None = None) -> Array:
    return p.multiply(*(v if out_dtype is None else p.cast(v, out_dtype) for v in (x, y)))


def _power(x: Array, y: int) -> Array:
    """By squaring, in the order in which JAX rounds."""
    result = None
    for k in range(abs(y).bit_length()):
        x = x * x if k else x
        if abs(y) >> k & 1:
            result = x if result is None else result * x
    return p.like(1, x) if result is None else result if y > 0 else 1 / result


def _fused_exactly(x: float, y: float, z: float) -> float:
    """Python's decimals keep infinities, NaN and signed zeros, and here every digit too."""
    return float(_EXACT.fma(*map(decimal.Decimal, (x, y, z))))


_EXACT = decimal.Context(prec=decimal.MAX_PREC, traps=[])
_fused = elementwise(
    "fma", lambda *xs: np.vectorize(_fused_exactly, [float])(*xs).astype(xs[0].dtype), expr.fma,
    arity=3, kinds="f",
)  # fmt: skip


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


maximum, minimum = _extreme(p.maximum, operator.gt), _extreme(p.minimum, operator.lt)


def _by_sign(extreme: Callable[..., Array], join: Callable[..., Array]) -> Callable[..., Array]:
    """-0.0 is less than 0.0. Joining the bits of two equal numbers changes only a zero's sign."""

    def signed(x: Array, y: Array) -> Array:
        is_nonzero = (not isinstance(v, Tracer) and np.all(v.buffer) for v in (x, y))
        if kind_of(x.dtype) != "f" or any(is_nonzero):
            return extreme(x, y)
        bits = join(*(p.bitcast(v, dtype=unsigned_like(v.dtype)) for v in (x, y)))
        return p.select(x == y, p.bitcast(bits, dtype=x.dtype), extreme(x, y))

    return signed


_signed_max, _signed_min = _by_sign(maximum, p.bitwise_and), _by_sign(minimum, p.bitwise_or)


def with_signed_zeros(extreme: Callable[..., Array], *xs: Array) -> Array:
    """A maximum or minimum of many. That of their bits, read as integers, has the right sign."""
    if kind_of(xs[0].dtype) != "f":
        return extreme(*xs)
    bits = extreme(*(p.bitcast(x, dtype=np.dtype(f"i{x.itemsize}")) for x in xs))
    return p.copysign(extreme(*xs), p.bitcast(bits, dtype=xs[0].dtype))


def _at_poles(q: Array, is_even: Array, y: Array) -> Array:
    """Of zeta and its kin. A pole of odd order has two signs, and is NaN."""
    pole = p.select(is_even, p.like(math.inf, q), p.like(math.nan, q))
    return p.select(*aligned((q <= 0) & (q == p.floor(q)), pole, y))


def _digamma(x: Array) -> Array:
    """JAX 0.10 has no limit at 0."""
    y = p.digamma(x)
    return p.select(x == 0, p.like(math.nan, x), y) if jax.__version_info__ < (0, 11) else y


def _polygamma(n: Array, x: Array) -> Array:
    return p.select(*aligned(n == 0, _digamma(x), _at_poles(x, n % 2 == 1, p.polygamma(n, x))))


def _zeta(x: Array, q: Array) -> Array:
    return p.select(*aligned(x == 1, p.like(math.inf, x), _at_poles(q, x % 2 == 0, p.zeta(x, q))))


def in_total_order(x: Array) -> Array:
    """Integers that sort as -NaN, -inf, ..., -0.0, 0.0, ..., inf, NaN do."""
    if not is_inexact(x.dtype):
        return x
    bits = p.bitcast(x, dtype=np.dtype(f"i{x.itemsize}"))
    return p.select(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _sign(x: Array) -> Array:
    return p.select(x == 0, x, p.sign(x)) if is_inexact(x.dtype) else p.sign(x)


def _logistic(x: Array) -> Array:
    return p.sigmoid(x) if x.dtype.kind == "f" and x.itemsize > 2 else 1 / (1 + p.exp(-x))


_ARITHMETIC: dict[str, Callable[..., Array]] = {
    "add": p.add,
    "add_any": p.accumulate,
    "sub": p.subtract,
    "mul": _product,
    "div": _quotient,
    "rem": _remainder,
    "square": lambda x: x * x,
    "pow": lambda x, y: p.power(x, p.cast(y, x.dtype)),
    "fma": _fused,
    "fmuladd": lambda x, y, z: x * y + z,
    "digamma": _digamma,
    "polygamma": _polygamma,
    "zeta": _zeta,
    "log2": p.log2,
}
_ARITHMETIC_IN_LAX = """acos acosh asin asinh atan atan2 atanh bessel_i0e bessel_i1e cbrt cos cosh
    erf erf_inv erfc exp exp2 expm1 lgamma log log1p rsqrt sin sinh sqrt tan
    tanh""".split()  # noqa: SIM905

_OTHERS: dict[str, Callable[..., Array]] = {
    "mulhi": _high_product,
    "neg": p.negative,
    "abs": p.absolute,
    "sign": _sign,
    "integer_pow": _power,
    "logistic": _logistic,
    "max": _signed_max,
    "min": _signed_min,
    "clamp": lambda low, x, high: _signed_min(_signed_max(x, low), high),
    "round": lambda x, rounding_method: lax.round(x, lax.RoundingMethod(int(rounding_method))),
    "reduce_precision": lax.reduce_precision,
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
}
_OTHERS_IN_LAX = """ceil complex floor imag is_finite nextafter population_count real shift_left
    shift_right_arithmetic shift_right_logical""".split()  # noqa: SIM905

RULES.update({name: _arithmetic(getattr(lax, name)) for name in _ARITHMETIC_IN_LAX})
RULES.update({name: _arithmetic(operation) for name, operation in _ARITHMETIC.items()})
RULES.update({name: _on_aligned(getattr(lax, name)) for name in _OTHERS_IN_LAX})
RULES.update({name: _on_aligned(operation) for name, operation in _OTHERS.items()})


@rule("eq", "ne")
def _compare(equation: JaxprEqn, *operands: Array) -> Array:
    (x, y), is_equality = aligned(*operands), equation.primitive.name == "eq"
    if x.dtype.kind == "c" and is_key(equation.invars[0].aval):  # its bits may spell NaN
        same = words_of(x) == words_of(y)
        is_same = p.reduce_min(same, axes=(same.ndim - 1,))
        return is_same if is_equality else ~is_same
    return (p.equal if is_equality else p.not_equal)(x, y)


@rule("select_n")
def _select(_: JaxprEqn, which: Array, *cases: Array) -> Array:
    if which.dtype == bool and len(cases) == 2:
        return p.select(*aligned(which, *cases[::-1]))
    return lax.select_n(which, *cases)


@rule("convert_element_type")
def _convert(_: JaxprEqn, x: Array, new_dtype: DType) -> Array:
    """XLA looks only at a complex number's real part, even for a boolean."""
    return p.cast(x if new_dtype.kind == "c" else x.real, canonical_dtype(new_dtype))


@rule("bitcast_convert_type")
def _bitcast(_: JaxprEqn, x: Array, new_dtype: DType) -> Array:
    return lax.bitcast_convert_type(x, new_dtype)
