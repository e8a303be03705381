"""Operations on the representation of numbers."""

from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.primitive import sample
from funcarr.core.types import FLOAT32, INT32, INT64, ArrayType, DType, NDArray
from funcarr.primitives import portable, rules
from funcarr.primitives.elementwise import elementwise, mixed_elementwise
from funcarr.primitives.rules import Operation, random_array
from funcarr.scalar import expr, formats, math
from funcarr.scalar.expr import Expr
from funcarr.scalar.math.representation import frexp, is_ordinary

__all__ = ["count_ones", "frexp_exponent", "frexp_fraction", "gcd", "ldexp", "nextafter"]

_FEW = 1000


def _nextafter_dtype(x: ArrayType, y: ArrayType) -> DType:
    rules.require_dtype("nextafter", "f", x, y)
    return x.dtype


nextafter: Operation = mixed_elementwise(
    "nextafter",
    _nextafter_dtype,
    np.nextafter,
    lambda x, y: NotImplemented if formats.is_half(x.dtype) else math.nextafter(x, y),
    jvp=(lambda t, *_: t, None),
    samples=lambda rng: [sample(*random_array(rng, (2, 37), dtype)) for dtype in ("f8", "f4")],
)


def _ldexp_dtype(x: ArrayType, n: ArrayType) -> DType:
    rules.require_dtype("ldexp", "f", x)
    rules.require(n.dtype == INT64, "ldexp", "an int64 exponent", n)
    return x.dtype


def _ldexp(x: NDArray, n: NDArray) -> Any:
    wide = x.astype(FLOAT32) if x.itemsize == 2 else x
    if n.size > _FEW:  # only NumPy's loop for int32 is vectorised
        n = np.clip(n, -(2**15), 2**15).astype(INT32)
    return np.ldexp(wide, n).astype(x.dtype, copy=False)


def _lower_ldexp(x: Expr, n: Expr) -> Expr:
    if formats.is_half(x.dtype):
        return formats.convert(math.ldexp(formats.convert(x, FLOAT32), n), x.dtype)
    return math.ldexp(x, n)


ldexp: Operation = mixed_elementwise(
    "ldexp",
    _ldexp_dtype,
    _ldexp,
    _lower_ldexp,
    jvp=(lambda t, out, x, n: ldexp(t, n), None),
    transpose=lambda ct, x, n: (ldexp(ct, n), None),
    samples=lambda rng: [
        sample(random_array(rng, (37,), dtype), rng.integers(-3, 4, 37)) for dtype in ("f8", "f4")
    ],
    portable=portable.ldexp,
)
"""`x * 2**n`, rounded once."""

frexp_exponent: Operation = elementwise(
    "frexp_exponent",
    lambda x: np.where(np.isfinite(x), np.frexp(x)[1], np.int32(0)),
    math.frexp_exponent,
    None,
    kinds="f",
    dtype=lambda _: INT32,
    portable=portable.frexp_exponent,
)


def _lower_fraction(x: Expr) -> Expr:
    return expr.select(is_ordinary(x), expr.copysign(frexp(x)[0], x), x)


frexp_fraction: Operation = elementwise(
    "frexp_fraction",
    lambda x: np.frexp(x)[0],
    _lower_fraction,
    lambda t, out, x: ldexp(t, -p.cast(frexp_exponent(x), INT64)),
    kinds="f",
    portable=portable.frexp_fraction,
)

count_ones: Operation = elementwise(
    "count_ones",
    lambda x: np.bitwise_count(x.view(f"u{x.itemsize}")).astype(x.dtype),
    expr.count_ones,
    arity=1,
    kinds="iu",
)
"""The number of bits that are set, in two's complement."""

gcd: Operation = elementwise("gcd", np.gcd, None, arity=2, kinds="iu")
