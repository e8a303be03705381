"""Complex numbers as pairs of real arrays, since ONNX's operators take none."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive
from funcarr.core.types import Axes, DType, real_dtype
from funcarr.onnx.writing.nodes import Unexportable, integers, node
from funcarr.primitives import kinds
from funcarr.primitives.portable import by_squaring
from funcarr.primitives.rules import Rule

__all__ = ["Pair", "on_pairs"]

# Linear with real coefficients, so they apply to each part on its own.
_BY_PARTS = {
    p.accumulate, p.add, p.assemble, p.barrier, p.check, p.cumsum, p.gate, p.gather, p.negative,
    p.reduce_sum, p.scatter_add, p.scatter_set, p.select, p.stop_gradient, p.subtract,
}  # fmt: skip


class Pair(NamedTuple):
    real: Array
    imag: Array


def on_pairs(
    primitive: Primitive[Any],
    dtype: DType,
    operands: Sequence[Any],
    params: dict[str, Any],
) -> Any:
    """The primitive's result, with a `Pair` for each complex array."""
    if isinstance(primitive, kinds.View) or primitive in _BY_PARTS:
        parts = ([x[k] if isinstance(x, Pair) else x for x in operands] for k in (0, 1))
        return Pair(*(primitive(*xs, **params) for xs in parts))
    if primitive in (p.multiply, p.contract, p.convolve):
        return _product(lambda x, y: primitive(x, y, **params), *operands)
    if isinstance(primitive, kinds.Fourier):
        return _fourier(primitive, *operands, **params)
    if primitive not in _RULES:
        raise Unexportable(dtype)
    return _RULES[primitive](*operands, **params)


def _product(times: Rule, x: Pair, y: Pair) -> Pair:
    return Pair(
        times(x.real, y.real) - times(x.imag, y.imag), times(x.real, y.imag) + times(x.imag, y.real)
    )


def _quotient(x: Pair, y: Pair) -> Pair:
    length = p.hypot(*y)  # dividing by it twice does not overflow where its square would
    turned = _product(p.multiply, x, Pair(y.real / length, -y.imag / length))
    return Pair(turned.real / length, turned.imag / length)


def _one(x: Pair) -> Pair:
    return Pair(p.full(1, x.real.type), p.zeros(x.real.type))


def _integer_power(x: Pair, exponent: int) -> Pair:
    if not exponent:
        return _one(x)
    power = by_squaring(functools.partial(_product, p.multiply), x, abs(exponent))
    return power if exponent > 0 else _quotient(_one(x), power)


def _convert(x: Array | Pair, dtype: DType) -> Array | Pair:
    if dtype.kind == "c":
        parts = x if isinstance(x, Pair) else (x, p.zeros(x.type))
        return Pair(*(p.cast(part, real_dtype(dtype)) for part in parts))
    return (x.real != 0) | (x.imag != 0) if dtype.kind == "b" else p.cast(x.real, dtype)


def _forwards(x: Pair, axis: int) -> Pair:
    """The unscaled transform along an axis, which is negative."""
    rows = fnp.stack([p.move_axis(part, axis, -1) for part in x], -1)
    flat = rows.reshape(-1, *rows.shape[-2:])
    y = node("DFT", flat.shape, flat, integers(flat.shape[1]), integers(1)).reshape(rows.shape)
    return Pair(*(p.move_axis(y[..., k], -1, axis) for k in (0, 1)))


def _backwards(x: Pair, axis: int) -> Pair:
    return Pair(*_forwards(Pair(x.imag, x.real), axis)[::-1])


def _whole_spectrum(x: Pair, axis: int, size: int) -> Pair:
    positions = fnp.arange(size)
    mirrored = fnp.minimum(positions, size - positions)
    real, imag = (fnp.take(part, mirrored, axis, mode="fill", fill_value=0) for part in x)
    is_upper = (positions > size // 2).reshape(-1, *[1] * (-1 - axis))
    return Pair(real, fnp.where(is_upper, -imag, imag))


def _fourier(
    fft: kinds.Fourier, x: Array | Pair, axes: Axes, norm: str, size: int = 0
) -> Array | Pair:
    is_inverse = fft.is_inverse
    x = x if isinstance(x, Pair) else Pair(x, p.zeros(x.type))
    for axis in axes:
        if fft.is_real and is_inverse and axis == axes[-1]:
            x = _whole_spectrum(x, axis, size)
        x = (_backwards if is_inverse else _forwards)(x, axis)
    count = math.prod(x.real.shape[axis] for axis in axes)
    if norm == "ortho" or (norm == "forward") != is_inverse:
        x = Pair(*(part / (math.sqrt(count) if norm == "ortho" else count) for part in x))
    if fft.is_real and not is_inverse:
        last = x.real.ndim + axes[-1]
        return Pair(*(p.take_range(part, last, range(part.shape[last] // 2 + 1)) for part in x))
    return x.real if fft.is_real else x


_RULES: dict[Primitive[object], Rule] = {
    p.make_complex: lambda real, imag: Pair(*fnp.broadcast_arrays(real, imag)),
    p.real: lambda x: x.real,
    p.imag: lambda x: x.imag,
    p.conjugate: lambda x: Pair(x.real, -x.imag),
    p.convert: _convert,
    p.absolute: lambda x: p.hypot(*x),
    p.equal: lambda x, y: (x.real == y.real) & (x.imag == y.imag),
    p.not_equal: lambda x, y: (x.real != y.real) | (x.imag != y.imag),
    p.divide: _quotient,
    p.reciprocal: lambda x: _quotient(_one(x), x),
    p.integer_power: _integer_power,
    p.exp: lambda x: Pair(p.exp(x.real) * p.cos(x.imag), p.exp(x.real) * p.sin(x.imag)),
    p.log: lambda x: Pair(p.log(p.hypot(*x)), p.arctan2(x.imag, x.real)),
}
