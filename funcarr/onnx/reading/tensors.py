"""ONNX's element types and tensors as funcarr's."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from funcarr.core.array import Array, from_numpy
from funcarr.core.types import FLOAT32, DType, canonical_dtype
from funcarr.onnx.reading.stores import Store

__all__ = ["NARROW", "SUPPORTED_TYPES", "exact_dtype", "held_dtype", "read_tensor"]


def _codes(names: str) -> list[int]:
    return [TensorProto.DataType.Value(name) for name in names.split()]


NARROW: dict[int, DType] = {
    **dict.fromkeys(_codes("INT4 INT2"), np.dtype(np.int8)),
    **dict.fromkeys(_codes("UINT4 UINT2"), np.dtype(np.uint8)),
    **dict.fromkeys(_codes("FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ"), FLOAT32),
    **dict.fromkeys(_codes("FLOAT4E2M1"), FLOAT32),
}
"""Types that arrays lack, and the wider dtypes that hold their values exactly."""

SUPPORTED_TYPES = {
    *NARROW,
    *_codes("BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64"),
    *_codes("FLOAT16 BFLOAT16 FLOAT DOUBLE COMPLEX64 COMPLEX128"),
}


def exact_dtype(code: int) -> DType:
    """The element type itself, which may be one of ml_dtypes' that arrays lack."""
    return helper.tensor_dtype_to_np_dtype(code)


def held_dtype(code: int) -> DType:
    """The dtype of arrays that hold this element type."""
    return NARROW.get(code) or canonical_dtype(exact_dtype(code))


def _located(tensor: TensorProto, store: Store | None) -> tuple[TensorProto, str]:
    """The tensor naming its real file, and that file's folder. onnx follows no links."""
    if store is None:
        raise ValueError(f"tensor {tensor.name!r} is in another file; pass the model's path")
    entries = {entry.key: entry.value for entry in tensor.external_data}
    file = store.find(entries.get("location", ""))
    located = TensorProto()
    located.CopyFrom(tensor)
    del located.external_data[:]
    for key, value in (entries | {"location": file.name}).items():
        located.external_data.add(key=key, value=value)
    return located, str(file.parent)


def read_tensor(tensor: TensorProto, store: Store | None) -> Array:
    """A tensor's value. External data must lie in the store, once links are followed."""
    folder = ""
    if tensor.data_location == TensorProto.EXTERNAL:
        tensor, folder = _located(tensor, store)
    if min(tensor.dims, default=0) < 0:
        raise ValueError(f"tensor {tensor.name!r} has the shape {tuple(tensor.dims)}")
    try:
        value = numpy_helper.to_array(tensor, folder)
    except ValueError as problem:
        raise ValueError(f"tensor {tensor.name!r} lacks the data it claims: {problem}") from None
    return from_numpy(value, held_dtype(tensor.data_type))
