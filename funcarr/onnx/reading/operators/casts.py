"""Changes of type, and quantisation."""

from typing import Any

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import FLOAT32, FLOAT64, INT32, INT64, is_inexact
from funcarr.onnx.reading.importer import Fixed, Importer, Ints, folded
from funcarr.onnx.reading.operators.windows import convolve
from funcarr.onnx.reading.tensors import NARROW, exact_dtype, held_dtype

__all__ = ["IMPORTERS"]

_limits: Any = ml_dtypes  # its finfo and iinfo know every type, but have no annotations


def _round_to_narrow_float(x: Array, to: int, saturate: int) -> Array:
    x, info = p.cast(x, FLOAT64), _limits.finfo(exact_dtype(to))
    shift = info.nmant - fnp.maximum(fnp.frexp(x)[1] - 1, info.minexp)
    rounded, largest = fnp.ldexp(fnp.rint(fnp.ldexp(x, shift)), -shift), float(info.max)
    if to == TensorProto.FLOAT4E2M1:  # it has neither infinity nor NaN
        return fnp.clip(fnp.where(x == x, rounded, 0), -largest, largest)
    if saturate:
        return fnp.clip(rounded, -largest, largest)
    overflow = x * np.inf if to == TensorProto.FLOAT8E5M2 else np.nan
    return fnp.where(abs(rounded) > largest, overflow, rounded)


def _cast(x: Array, *, to: int, saturate: int = 1, round_mode: str = "up") -> Array:
    """`round_mode` concerns only FLOAT8E8M0, which is refused."""
    dtype = held_dtype(to)
    if to in NARROW and is_inexact(dtype):
        x = _round_to_narrow_float(x, to, saturate)
    elif to in NARROW:
        info = _limits.iinfo(exact_dtype(to))
        wrapped = (p.cast(x, INT64) - info.min) % (1 << info.bits) + info.min
        # A float that is out of range has no defined result. onnx's own evaluator gives 0.
        x = fnp.where(wrapped == fnp.trunc(x), wrapped, 0) if is_inexact(x.dtype) else wrapped
    return p.cast(x, dtype)


def _cast_like(
    x: Array, like: Array, *, to: int = 0, saturate: int = 1, round_mode: str = "up"
) -> Array:
    return folded(_cast, x, to=to or helper.np_dtype_to_tensor_dtype(like.dtype), saturate=saturate)


def _spread(values: Array | None, x: Array, axis: int, block_size: int = 0) -> Array | int:
    """A scale or a zero point, given for the tensor, an axis or blocks, ready to broadcast."""
    if values is None or values.size == 1:
        return 0 if values is None else values.reshape(())
    if block_size:
        return fnp.take(values, fnp.arange(x.shape[axis]) // block_size, axis)
    return values.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


def _quantize(
    x: Array, scale: Fixed, zero: Array | None = None, *, axis: int = 1, block_size: int = 0,
    output_dtype: int = 0, saturate: int = 1, precision: int = 0,
) -> Array:  # fmt: skip
    default = TensorProto.UINT8 if zero is None else helper.np_dtype_to_tensor_dtype(zero.dtype)
    to, dtype = output_dtype or default, held_dtype(precision) if precision else scale.dtype
    scale, offset = (_spread(v, x, axis, block_size) for v in (scale, zero))
    scaled = p.cast(x, dtype) / p.cast(scale, dtype)
    if is_inexact(held_dtype(to)):
        return _cast(scaled + offset, to=to, saturate=saturate)
    info = _limits.iinfo(exact_dtype(to))
    rounded = p.cast(fnp.rint(scaled), FLOAT32) + offset
    return p.cast(fnp.clip(rounded, info.min, info.max), held_dtype(to))


def _dequantize(
    x: Array, scale: Fixed, zero: Array | None = None, *, axis: int = 1, block_size: int = 0,
    output_dtype: int = 0,
) -> Array:  # fmt: skip
    dtype = held_dtype(output_dtype) if output_dtype else scale.dtype
    scale, offset = (_spread(v, x, axis, block_size) for v in (scale, zero))
    return p.cast((p.cast(x, FLOAT32) - offset) * scale, dtype)


def _centred(x: Array, zero: Array | None, axis: int) -> Array:
    """In double precision, where sums of products of bytes are exact and BLAS computes them."""
    offset = zero if zero is not None and zero.ndim > 1 else _spread(zero, x, axis)
    return p.cast(x, FLOAT64) - offset


def _integer_product(
    a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None
) -> Array:
    return p.cast(_centred(a, a_zero, -2) @ _centred(b, b_zero, -1), INT32)


def _integer_convolution(
    x: Array, w: Array, x_zero: Array | None = None, w_zero: Array | None = None, *,
    auto_pad: str = "NOTSET", dilations: Ints = None, group: int = 1, kernel_shape: Ints = None,
    pads: Ints = None, strides: Ints = None,
) -> Array:  # fmt: skip
    y = convolve(
        _centred(x, x_zero, 1), _centred(w, w_zero, 0),
        auto_pad=auto_pad, dilations=dilations, group=group, pads=pads, strides=strides,
    )  # fmt: skip
    return p.cast(y, INT32)


IMPORTERS: dict[str, Importer] = {
    "BitCast": lambda x, *, to: x.view(exact_dtype(to)),
    "Cast": _cast,
    "CastLike": _cast_like,
    "ConvInteger": _integer_convolution,
    "DequantizeLinear": _dequantize,
    "MatMulInteger": _integer_product,
    "QuantizeLinear": _quantize,
}
