"""The type of an array: its shape and dtype."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike as DTypeLike

from funcarr.core.errors import error

T = TypeVar("T")
Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]
NDArray: TypeAlias = np.ndarray[Any, DType]

BOOL: DType = np.dtype(bool)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
UINT64: DType = np.dtype(np.uint64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)

_BYTE_ORDERS: tuple[Literal["<"], Literal[">"]] = "<", ">"
_CANONICAL: dict[DType, DType] = {
    np.dtype(code).newbyteorder(order): np.dtype(code)
    for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")
    for order in _BYTE_ORDERS
}


def canonical_dtype(like: DTypeLike) -> DType:
    """The dtype that `like` names, in the machine's byte order."""
    if isinstance(like, str) and like == "bfloat16":
        import ml_dtypes  # noqa: F401  (teaches NumPy the name)
    dtype: DType = np.dtype(like)
    if dtype in _CANONICAL:
        return _CANONICAL[dtype]
    if dtype.name == "bfloat16":
        return dtype
    raise error(TypeError, f"funcarr arrays hold booleans and numbers, not dtype {dtype}")


def kind_of(dtype: DType) -> str:
    """NumPy's kind letter (b, i, u, f or c), with bfloat16 counted as a float."""
    return "f" if dtype.kind == "V" else dtype.kind


def is_inexact(dtype: DType) -> bool:
    """Whether values of this dtype can be differentiated."""
    return dtype.kind in "fcV"


def real_dtype(dtype: DType) -> DType:
    """The dtype of the real part."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def spliced(entries: Sequence[T], axis: int, *new: T) -> tuple[T, ...]:
    """A shape or an index with one axis, counted from the front, replaced by any others."""
    return (*entries[:axis], *new, *entries[axis + 1 :])


class ArrayType(NamedTuple):
    """All that is known about an array while a function is traced."""

    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def with_shape(self, shape: Shape) -> "ArrayType":
        return ArrayType(shape, self.dtype)

    def __repr__(self) -> str:
        return f"{self.dtype.name}[{','.join(map(str, self.shape))}]"
