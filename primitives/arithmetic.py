"""Arithmetic on two operands, and powers."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, scalar
from funcarr.core.primitive import sample
from funcarr.core.types import NDArray
from funcarr.primitives import portable
from funcarr.primitives.elementwise import ElementwiseFields, elementwise
from funcarr.primitives.rewrites import SMALL, Simplifier, dropping_neutral
from funcarr.primitives.rules import Operation, Tangents, is_linear, random_array
from funcarr.primitives.sparse_steps import on_named_rows
from funcarr.scalar import arithmetic, expr, formats, math
from funcarr.scalar.expr import Expr

__all__ = [
    "accumulate", "add", "arctan2", "clip", "copysign", "divide", "floor_divide", "fmod", "hypot",
    "integer_power", "logaddexp", "maximum", "minimum", "multiply", "negative", "power",
    "remainder", "subtract",
]  # fmt: skip

LARGEST_INTEGER_POWER = 64


def _addition(name: str, **fields: Unpack[ElementwiseFields]) -> Operation:
    fields |= {"is_exact": True, "is_sum": True, "onnx": "Add"}
    fields["transpose"] = lambda ct, *_: (ct, ct)
    return elementwise(
        name, np.add, formats.add,
        lambda t, *_: t,
        lambda t, *_: t,
        kinds="biufc", lowers_complex=True, **fields,
    )  # fmt: skip


def _simpler_accumulation(simplifier: Simplifier, x: Array, y: Array) -> Array | None:
    """A few small windows of a cotangent go into the rest, with no pass over the whole."""
    for whole, sparse in ((x, y), (y, x)):
        made = simplifier.made_by(p.assemble, sparse) if whole.shape == sparse.shape else None
        if made and SMALL + 8 * sum(piece.size for piece in made.operands) < whole.size:
            windows = (p.whole_window(whole.shape), *made.params["windows"])
            return p.assemble(whole, *made.operands, shape=whole.shape, windows=windows, add=True)
    return dropping_neutral(0, "biufV")(simplifier, x, y)


def _simpler_addition(simplifier: Simplifier, x: Array, y: Array) -> Array | None:
    result = on_named_rows(add, simplifier, x, y)
    return on_named_rows(add, simplifier, y, x) if result is None else result


add = _addition("add", on_positions="add", simplify=_simpler_addition)

accumulate = _addition("accumulate", simplify=_simpler_accumulation)
"""A sum of derivatives. Unlike a user's addition, the compiler may reorder it."""

subtract: Operation = elementwise(
    "subtract", np.subtract, formats.subtract,
    lambda t, *_: t,
    lambda t, *_: negative(t),
    transpose=lambda ct, *_: (ct, negative(ct)),
    kinds="iufc", lowers_complex=True, is_exact=True, is_sum=True, onnx="Sub",
    on_positions="subtract", simplify=lambda *arguments: on_named_rows(subtract, *arguments),
)  # fmt: skip


def _simpler_negation(simplifier: Simplifier, x: Array) -> Array | None:
    made = simplifier.made_by(negative, x)
    return made.operands[0] if made else None


negative: Operation = elementwise(
    "negative", np.negative, partial(formats.by_parts, operator.neg),
    lambda t, *_: negative(t),
    transpose=lambda ct, _: (negative(ct),),
    simplify=_simpler_negation,
    kinds="iufc", lowers_complex=True, is_exact=True, onnx="Neg",
)  # fmt: skip

multiply: Operation = elementwise(
    "multiply", np.multiply, formats.multiply,
    lambda t, out, x, y: multiply(t, y),
    lambda t, out, x, y: multiply(t, x),
    transpose=lambda ct, x, y: (multiply(ct, y), None) if is_linear(x) else (None, multiply(ct, x)),
    linear_in=(0, 1), simplify=dropping_neutral(1, "biufV"), on_positions="multiply",
    kinds="biufc", lowers_complex=True, is_exact=True, onnx="Mul",
)  # fmt: skip


def _simpler_division(simplifier: Simplifier, x: Array, y: Array) -> Array | None:
    number = simplifier.number(y)
    if number is None or x.dtype.kind == "c" or not _has_exact_reciprocal(float(number)):
        return None
    return multiply(x, scalar(1 / number, x.dtype))


def _has_exact_reciprocal(number: float) -> bool:
    """Only a modest power of two has one in every float dtype."""
    mantissa, exponent = np.frexp(number)
    return bool(abs(mantissa) == 0.5 and abs(exponent) < 14)


divide: Operation = elementwise(
    "divide", np.divide, formats.divide,
    lambda t, out, x, y: divide(t, y),
    lambda t, out, x, y: t * -(out / y),
    transpose=lambda ct, x, y: (divide(ct, y), None),
    linear_in=(0,), simplify=_simpler_division,
    domain=(0.5, 2), lowers_complex=True, is_exact=True, onnx="Div",
)  # fmt: skip


def _divmod(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    if x.dtype.kind != "f":
        return arithmetic.integer_divmod(x, y)
    residue = math.fmod(x, y)
    wraps = residue.ne(0) & (y < 0).ne(residue < 0)
    exact = (x - residue) / y - expr.select(wraps, x.like(1), 0)
    floored = expr.floor(exact)
    quotient = expr.select(exact - floored > 0.5, floored + 1, floored)
    quotient = expr.select(exact.eq(0), expr.copysign(x.like(0), x / y), quotient)
    residue = expr.select(wraps, residue + y, expr.copysign(residue, y))
    return expr.select(y.eq(0), x / y, quotient), residue


def _fmod(x: Expr, y: Expr) -> Expr:
    if x.dtype.kind == "f":
        return math.fmod(x, y)
    residue = arithmetic.integer_divmod(x, y)[1]
    return expr.select(residue.ne(0) & (x < 0).ne(y < 0), residue - y, residue)


floor_divide: Operation = elementwise(
    "floor_divide", np.floor_divide, lambda x, y: _divmod(x, y)[0], None, None, kinds="iuf"
)

remainder: Operation = elementwise(
    "remainder", np.remainder, lambda x, y: _divmod(x, y)[1],
    lambda t, *_: t,
    lambda t, out, x, y: t * -floor_divide(x, y),
    kinds="iuf", onnx="Mod",
)  # fmt: skip

fmod: Operation = elementwise(
    "fmod", np.fmod, _fmod,
    lambda t, *_: t,
    lambda t, out, x, y: t * p.rint((out - x) / y),
    kinds="iuf",
)  # fmt: skip


def _power(x: NDArray, y: NDArray) -> Any:
    """A negative integer exponent, which callers refuse, counts as unsigned and cannot raise."""
    if x.dtype.kind != "i":
        return np.power(x, y)
    return np.power(x.view(f"u{x.itemsize}"), y.view(f"u{y.itemsize}")).view(x.dtype)


def _power_slope_in_base(x: Array, y: Array) -> Array:
    # x**0 is constant, also at 0, where the formula would give 0 * inf.
    exponent = p.select((x == 0) & (y == 0), y, y - 1)
    return y * power(x, p.select((x == 0) & (y == 1), _zero_with_no_slope(y - 1), exponent))


def _power_slope_in_exponent(x: Array, y: Array, out: Array) -> Array:
    # 0**y is constant, where the formula would give 0 * -inf.
    one = 1 + p.select(y == 1, _zero_with_no_slope(x), p.like(0, x))
    return out * p.log(p.select(x == 0, one, x))


def _zero_with_no_slope(zero: Array) -> Array:
    """For the mixed second derivative of `x**y` at (0, 1), which is not finite."""
    return zero if zero.dtype.kind == "c" else p.kinked(zero)


def _simpler_power(simplifier: Simplifier, x: Array, y: Array) -> Array | None:
    """One product rounds as the routine would, in a fiftieth of its time."""
    exponent = simplifier.number(y) if x.dtype.kind != "c" else None
    return x if exponent == 1 else multiply(x, x) if exponent == 2 else None


power: Operation = elementwise(
    "power", _power, lambda x, y: (math if x.dtype.kind == "f" else arithmetic).power(x, y),
    lambda t, out, x, y: t * _power_slope_in_base(x, y),
    lambda t, out, x, y: t * _power_slope_in_exponent(x, y, out),
    kinds="iufc", domain=(0.5, 2), costly=True, onnx="Pow",
    simplify=_simpler_power, portable=portable.power,
)  # fmt: skip


def _repeated_product(x: Expr, exponent: int) -> Expr:
    if x.dtype.kind == "f":
        return math.integer_power(x, exponent)
    if exponent < 0:
        return formats.divide(formats.number(1, x.dtype), _repeated_product(x, -exponent))
    if exponent < 2:
        return x if exponent else formats.number(1, x.dtype)
    root = _repeated_product(x, exponent // 2)
    square = formats.multiply(root, root)
    return formats.multiply(square, x) if exponent % 2 else square


def _integer_power_jvp(t: Array, out: Array, x: Array, exponent: int) -> Array | None:
    if exponent in (0, 1):
        return t if exponent else None
    return t * (exponent * x ** (exponent - 1))


integer_power: Operation = elementwise(
    "integer_power",
    lambda x, exponent: np.square(x) if exponent == 2 else np.power(x, x.dtype.type(exponent)),
    _repeated_product,
    _integer_power_jvp,
    kinds="iufc", lowers_complex=True,
    samples=lambda rng: [
        sample(random_array(rng, (19,), dtype, (0.5, 2)), exponent=n)
        for dtype in ("f8", "f4", "c16", "i8")
        for n in (-3, -1, 0, 1, 2, 3, 7)
        if n >= 0 or dtype != "i8"
    ],
    portable=portable.integer_power,
)  # fmt: skip


def one_or_nan(y: Array) -> Array:
    """A factor for the slope of a result that was picked: where that is NaN, so is the slope."""
    return p.select(y == y, p.like(1, y), y)


def _share(t: Array, out: Array, low: Array, high: Array) -> Array:
    """The tangent of an operand that is picked unless `low < high`, and shares a tie.

    The operands decide, and not the result, which may have been saved by another back end.
    """
    return p.gate(~(low < high), t * p.select(low == high, p.like(0.5, t), one_or_nan(out)))


maximum: Operation = elementwise(
    "maximum", np.maximum, arithmetic.maximum,
    _share,
    lambda t, out, x, y: _share(t, out, y, x),
    kinds="biuf", is_exact=True, onnx="Max",
)  # fmt: skip

minimum: Operation = elementwise(
    "minimum", np.minimum, arithmetic.minimum,
    lambda t, out, x, y: _share(t, out, y, x),
    _share,
    kinds="biuf", is_exact=True, onnx="Min",
)  # fmt: skip


def _clip(x: NDArray, low: NDArray, high: NDArray) -> Any:
    raised = np.maximum(x, low)
    return np.minimum(raised, high, out=raised if raised.ndim else None)


clip: Operation = elementwise(
    "clip",
    _clip,
    lambda x, low, high: arithmetic.minimum(arithmetic.maximum(x, low), high),
    lambda t, out, x, low, high: p.gate(~((x < low) | (x > high)), t * one_or_nan(out)),
    lambda t, out, x, low, high: p.gate((x < low) & (low <= high), t),
    lambda t, out, x, low, high: p.gate((x > high) | (low > high), t),
    kinds="biuf", is_exact=True, onnx="Clip",
)  # fmt: skip


def _copysign_jvp(operands: Sequence[Array], tangents: Tangents) -> tuple[Array, Array | None]:
    """It has the kink of an absolute value."""
    (x, y), t = operands, tangents[0]
    out, direction = copysign(x, y), copysign(p.like(1, y), y)
    if t is None:
        return out, None
    return p.with_tangent_of(out, p.kinked(x) * direction), t * (p.sign(x) * direction)


copysign: Operation = elementwise(
    "copysign", np.copysign, expr.copysign, arity=2, joint_jvp=_copysign_jvp,
    square=lambda x, y: p.broadcast_to(x**2, x.shape or y.shape),
    kinds="f", is_exact=True, portable=portable.copysign,
)  # fmt: skip


def over_length(x: Array, length: Array) -> Array:
    """`x / length`, or 0 at 0. The root makes its own slope there NaN, and not a false number."""
    return x / p.select(length == 0, p.with_tangent_of(p.like(1, length), p.sqrt(length)), length)


hypot: Operation = elementwise(
    "hypot", np.hypot, math.hypot,
    lambda t, out, x, y: t * over_length(x, out),
    lambda t, out, x, y: t * over_length(y, out),
    kinds="f", square=lambda x, y: x**2 + y**2, costly=True, portable=portable.hypot,
)  # fmt: skip

# Dividing twice by the length does not overflow where dividing by its square would.
arctan2: Operation = elementwise(
    "arctan2", np.arctan2, math.arctan2,
    lambda t, out, y, x: t * (x / hypot(y, x) / hypot(y, x)),
    lambda t, out, y, x: t * -(y / hypot(y, x) / hypot(y, x)),
    kinds="f", costly=True, portable=portable.arctan2,
)  # fmt: skip


def _gap(x: Array, y: Array) -> Array:
    """`x - y`, with equal infinities counted as a tie."""
    return p.gate((x != y) | (abs(x) < np.inf), x - y)


logaddexp: Operation = elementwise(
    "logaddexp", np.logaddexp, math.logaddexp,
    lambda t, out, x, y: t * p.sigmoid(_gap(x, y)),
    lambda t, out, x, y: t * p.sigmoid(-_gap(x, y)),
    kinds="f", costly=True, portable=portable.logaddexp,
)  # fmt: skip
