"""Scalar types, constants, and questions about dtypes."""

import builtins
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import (
    complexfloating,
    dtype,
    e,
    euler_gamma,
    floating,
    generic,
    index_exp,
    inexact,
    inf,
    integer,
    iterable,
    nan,
    newaxis,
    number,
    pi,
    s_,
    signedinteger,
    unsignedinteger,
)  # fmt: skip

from funcarr.core.array import Array, ArrayLike
from funcarr.core.devices import CPU, Device
from funcarr.core.errors import error
from funcarr.core.types import (
    FLOAT32,
    DType,
    DTypeLike,
    NDArray,
    canonical_dtype,
    is_inexact,
    real_dtype,
)
from funcarr.eager.precision import following_precision
from funcarr.lax.promotion import Signature, common_dtype, signature
from funcarr.numpy.arguments import DeviceLike, check_device
from funcarr.numpy.conversion import asarray
from funcarr.transforms.shapes import stood_in

__all__ = [
    "bfloat16", "bool", "bool_", "can_cast", "cdouble", "complex64", "complex128", "complex_",
    "complexfloating", "csingle", "double", "dtype", "e", "euler_gamma", "finfo", "float16",
    "float32", "float64", "float_", "floating", "generic", "iinfo", "index_exp", "inexact", "inf",
    "int8", "int16", "int32", "int64", "int_", "integer", "intp", "iscomplexobj", "isdtype",
    "isrealobj", "isscalar", "issubdtype", "iterable", "nan", "ndarray", "newaxis", "number", "pi",
    "promote_types", "result_type", "s_", "signedinteger", "single", "uint", "uint8", "uint16",
    "uint32", "uint64", "unsignedinteger",
]  # fmt: skip

ndarray = Array


class ScalarType(type):
    """A name such as `float32`. It stands for its dtype, and calling it converts a value."""

    @property
    def dtype(cls) -> DType:
        return _named(cls.__name__)  # on first use, as bfloat16 needs a slow import

    def __call__(cls, x: ArrayLike = 0) -> Array:
        return _converted(x, cls)

    def __eq__(cls, other: object) -> builtins.bool:
        return isinstance(other, type | np.dtype) and cls.dtype == other

    def __hash__(cls) -> int:
        return hash(cls.dtype)

    def __instancecheck__(cls, instance: object) -> builtins.bool:
        return isinstance(instance, cls.dtype.type)


_named = functools.cache(canonical_dtype)
_converted = following_precision(asarray)


def _scalar_type(name: str) -> ScalarType:
    return ScalarType(name, (), {"__module__": "funcarr.numpy", "__doc__": f"The {name} dtype."})


def _default_type(alias: str, name: str) -> ScalarType:
    """Equal to the type of that name, but with x64 off it does not ask for 64 bits."""
    members = {"__qualname__": alias, "__doc__": f"{name}, or half of it with x64 off."}
    return ScalarType(name, (), {"__module__": "funcarr.numpy", "is_default": True, **members})


bool = bool_ = _scalar_type("bool")
int8, int16, int32, int64 = (_scalar_type(f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (_scalar_type(f"uint{bits}") for bits in (8, 16, 32, 64))
float16, float32, float64 = (_scalar_type(f"float{bits}") for bits in (16, 32, 64))
complex64, complex128 = (_scalar_type(f"complex{bits}") for bits in (64, 128))
bfloat16 = _scalar_type("bfloat16")
intp, single, double, csingle, cdouble = int64, float32, float64, complex64, complex128
int_, uint = _default_type("int_", "int64"), _default_type("uint", "uint64")
float_, complex_ = _default_type("float_", "float64"), _default_type("complex_", "complex128")


def _dtype_of(x: DTypeLike | Array | NDArray) -> DType:
    """The dtype that `x` has or names."""
    return canonical_dtype(x.dtype if isinstance(x, Array | np.ndarray | np.generic) else x)


def _for_numpy(like: DTypeLike) -> DType | type:
    """A dtype that NumPy classifies as it should classify this one."""
    if isinstance(like, type) and issubclass(like, np.generic) and like.__module__ == "numpy":
        return like
    found = _named(like) if isinstance(like, str) and like == "bfloat16" else np.dtype(like)
    return FLOAT32 if found.name == "bfloat16" else found


def result_type(*arrays_and_dtypes: ArrayLike | DTypeLike) -> DType:
    """The dtype that arithmetic on these arrays, dtypes and Python numbers gives."""
    if not arrays_and_dtypes:
        raise error(ValueError, "at least one array or dtype is required")

    def of(x: Any) -> Signature:
        if isinstance(x, Array) or type(x) in (int, float, complex):
            return signature(x)
        return canonical_dtype(x) if isinstance(x, str | type | np.dtype) else _found_dtype(x)

    return common_dtype([of(stood_in(x)) for x in arrays_and_dtypes])


def _found_dtype(x: ArrayLike) -> DType:
    return _dtype_of(x if isinstance(x, np.ndarray) else asarray(stood_in(x)))


def promote_types(a: DTypeLike, b: DTypeLike) -> DType:
    """The smallest dtype that holds the values of both."""
    return common_dtype([canonical_dtype(a), canonical_dtype(b)])


def can_cast(
    from_: DTypeLike | Array | NDArray, to: DTypeLike, casting: Any = "safe"
) -> builtins.bool:
    """Whether one dtype converts to another under one of NumPy's casting rules."""
    return np.can_cast(_dtype_of(from_), canonical_dtype(to), casting)


def issubdtype(arg1: DTypeLike, arg2: DTypeLike) -> builtins.bool:
    """Whether a dtype is of a class such as `floating`, which includes bfloat16."""
    if any(arg2 is group for group in (floating, inexact, number)):
        arg1 = _for_numpy(arg1)
    return np.issubdtype(arg1, arg2)


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> builtins.bool:
    """Whether a dtype is another, or of a kind such as "real floating", or any of a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if isinstance(kind, str):
        return np.isdtype(_for_numpy(dtype), kind)
    return canonical_dtype(dtype) == canonical_dtype(kind)


def isscalar(element: object) -> builtins.bool:
    """Whether this is a number or a 0-d array."""
    return np.isscalar(element) or (isinstance(element, Array | np.ndarray) and not element.ndim)


def iscomplexobj(x: ArrayLike) -> builtins.bool:
    """Whether the dtype is complex, whatever the values."""
    return x is not None and _found_dtype(x).kind == "c"


def isrealobj(x: ArrayLike) -> builtins.bool:
    """Whether the dtype is not complex, whatever the values."""
    return not iscomplexobj(x)


@dataclass(init=False)
class finfo:
    """The limits of a floating dtype, as Python numbers, under the names that NumPy uses."""

    dtype: DType
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    tiny: float
    smallest_subnormal: float
    epsneg: float
    resolution: float
    nmant: int
    nexp: int
    iexp: int
    maxexp: int
    minexp: int
    machep: int
    negep: int
    precision: int

    def __init__(self, dtype: DTypeLike | Array | NDArray, /) -> None:
        self.dtype = real_dtype(_dtype_of(dtype))
        if not is_inexact(self.dtype):
            raise error(ValueError, f"`finfo` needs a floating dtype, not {self.dtype}")
        limits: Any = np.finfo
        if self.dtype.name == "bfloat16":
            from ml_dtypes import finfo as limits
        found = limits(self.dtype)
        for name in _FLOAT_LIMITS:
            setattr(self, name, float(getattr(found, name)))
        for name in _INTEGER_LIMITS:
            setattr(self, name, int(getattr(found, name)))


_FLOAT_LIMITS = [name for name, kind in finfo.__annotations__.items() if kind is float]
_INTEGER_LIMITS = [name for name, kind in finfo.__annotations__.items() if kind is int]


class iinfo(np.iinfo):
    """The limits of an integer dtype, or of an array's."""

    def __init__(self, dtype: DTypeLike | Array | NDArray, /) -> None:
        super().__init__(_dtype_of(dtype))


class NamespaceInfo:
    """What the Array API lets a program ask about this namespace."""

    def capabilities(self) -> dict[str, int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> Device:
        return CPU

    def devices(self) -> list[Device]:
        return [CPU]

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, DType]:
        check_device(device)
        return np.__array_namespace_info__().default_dtypes()  # type: ignore[return-value]

    def dtypes(self, *, device: DeviceLike = None, kind: Any = None) -> dict[str, DType]:
        check_device(device)
        return np.__array_namespace_info__().dtypes(kind=kind)  # type: ignore[no-any-return]
