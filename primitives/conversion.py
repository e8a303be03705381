"""Changes of dtype, the parts of complex numbers, and stopping a derivative."""

from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Sample, sample
from funcarr.core.types import ArrayType, DType, NDArray, is_inexact, kind_of, real_dtype
from funcarr.primitives import rules
from funcarr.primitives.elementwise import elementwise, mixed_elementwise
from funcarr.primitives.rules import Operation, random_array
from funcarr.scalar import expr, formats
from funcarr.scalar.math import complexes

__all__ = [
    "barrier",
    "bitcast",
    "coarse",
    "conjugate",
    "convert",
    "direction",
    "imag",
    "make_complex",
    "real",
    "stop_gradient",
    "with_tangent_of",
]


def _convert(x: NDArray, dtype: DType) -> Any:
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        x = x.real
    if kind_of(x.dtype) != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    # NumPy leaves values that are out of range to the processor; here they saturate.
    limits, x = np.iinfo(dtype), x.astype(np.float32) if x.itemsize == 2 else x
    if x.size and float(limits.min) <= x.min() and x.max() < float(limits.max + 1):
        return x.astype(dtype)
    too_high = x >= float(limits.max + 1)
    inside = np.where(np.isnan(x) | too_high, 0, np.maximum(x, limits.min)).astype(dtype)
    return np.where(too_high, dtype.type(limits.max), inside)


def _conversion_samples(rng: np.random.Generator) -> list[Sample]:
    sources, targets = rules.sample_dtypes("biufc"), rules.sample_dtypes("bifc")
    pairs = [(a, b) for a in sources for b in targets if a != b]
    return [sample(random_array(rng, (19,), a), dtype=np.dtype(b)) for a, b in pairs]


convert: Operation = mixed_elementwise(
    "convert",
    lambda x, dtype: dtype,
    _convert,
    formats.convert,
    jvp=(lambda t, out, x, dtype: convert(t, dtype=dtype) if is_inexact(dtype) else None,),
    transpose=lambda ct, x, dtype: (convert(ct, dtype=x.dtype),),
    is_exact=True,
    samples=_conversion_samples,
    onnx="Cast",
)


def _bitcast_dtype(x: ArrayType, dtype: DType) -> DType:
    fits = x.dtype.itemsize == dtype.itemsize and not {x.dtype.kind, dtype.kind} & {"b", "c"}
    rules.require(fits, "bitcast", f"real numbers as wide as {dtype}", x)
    return dtype


bitcast: Operation = mixed_elementwise(
    "bitcast",
    _bitcast_dtype,
    lambda x, dtype: x.view(dtype),
    expr.bitcast,
    jvp=(None,),
    is_exact=True,
    samples=lambda rng: [sample(rng.normal(size=19), dtype=np.dtype("i8"))],
)

stop_gradient: Operation = mixed_elementwise(
    "stop_gradient",
    lambda x: x.dtype,
    lambda x: x,
    lambda x: x,
    jvp=(None,),
    simplify=lambda _, x: x,
    is_exact=True,
    samples=lambda rng: [sample(rng.integers(9, size=5))],
    onnx="Identity",
)


barrier: Operation = mixed_elementwise(
    "barrier",
    lambda x: x.dtype,
    lambda x: x,
    lambda x: x,
    jvp=(lambda t, *_: t,),
    is_unique=True,
    is_exact=True,
    samples=lambda rng: [sample(rng.normal(size=5))],
    onnx="Identity",
)
"""The same values, on which the compiler does not share work that was done before."""


coarse: Operation = mixed_elementwise(
    "coarse",
    lambda x: x.dtype,
    lambda x: x,
    lambda x: x,
    jvp=(lambda t, *_: t,),
    transpose=lambda ct, x: (ct,),
    is_exact=True,
    samples=lambda rng: [sample(random_array(rng, (5,), "f4"))],
    onnx="Identity",
)
"""The same values, as a factor of products that may round both their factors to TF32."""


with_tangent_of: Operation = mixed_elementwise(
    "with_tangent_of",
    lambda known, twin: known.dtype,
    lambda known, twin: known,
    None,
    jvp=(None, lambda t, *_: t),
    expand=lambda known, twin: known,
    is_exact=True,
    samples=lambda rng: [sample(*rng.integers(9, size=(2, 5)))],
)
"""A known value, with the derivatives of an equal one, which then need not be computed."""


def _make_complex(real: NDArray, imag: NDArray) -> NDArray:
    result = np.empty(np.broadcast(real, imag).shape, np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result


def _from_imaginary(x: Array) -> Array:
    return make_complex(p.like(0, x), x)


# Cotangents pair with tangents as the real part of their product, which is JAX's convention.
make_complex: Operation = elementwise(
    "make_complex", _make_complex, formats.pair,
    lambda t, *_: make_complex(t, p.like(0, t)),
    lambda t, *_: _from_imaginary(t),
    transpose=lambda ct, *_: (real(ct), -imag(ct)), is_sum=True,
    kinds="f", dtype=lambda dtype: np.result_type(dtype, np.complex64), is_exact=True,
)  # fmt: skip

real: Operation = elementwise(
    "real", np.real, lambda x: x.args[0],
    lambda t, *_: real(t),
    transpose=lambda ct, x: (convert(ct, dtype=x.dtype),),
    kinds="c", dtype=real_dtype, lowers_complex=True, is_exact=True,
)  # fmt: skip

imag: Operation = elementwise(
    "imag", np.imag, lambda x: x.args[1],
    lambda t, *_: imag(t),
    transpose=lambda ct, x: (_from_imaginary(-ct),),
    kinds="c", dtype=real_dtype, lowers_complex=True, is_exact=True,
)  # fmt: skip

conjugate: Operation = elementwise(
    "conjugate", np.conjugate, formats.conjugate,
    lambda t, *_: conjugate(t),
    transpose=lambda ct, x: (conjugate(ct),),
    kinds="c", lowers_complex=True, is_exact=True,
)  # fmt: skip


def _direction_jvp(t: Array, y: Array, z: Array) -> Array:
    """Only the part of the tangent that is across `z` turns it."""
    turn = p.gate(z != 0, imag(t * conjugate(y)) / abs(z))
    return make_complex(turn * -imag(y), turn * real(y))


direction: Operation = elementwise(
    "direction", np.sign, complexes.direction, _direction_jvp, kinds="c", lowers_complex=True
)
"""The sign of a complex number."""
