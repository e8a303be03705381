"""Arrays to and from files, text, bytes and other libraries."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy import get_printoptions, printoptions, save, savez, set_printoptions

from funcarr import primitives as p
from funcarr.core.array import Array, from_numpy
from funcarr.core.devices import DLPACK_CUDA
from funcarr.core.errors import error
from funcarr.core.types import BOOL, ArrayType, DType, DTypeLike, canonical_dtype, real_dtype
from funcarr.numpy.arguments import DeviceLike, on_device
from funcarr.numpy.joining import stack, unstack

__all__ = [
    "from_dlpack", "frombuffer", "fromiter", "get_printoptions", "load", "printoptions", "save",
    "savez", "set_printoptions",
]  # fmt: skip


def from_dlpack(x: Any, /, *, device: DeviceLike = None, copy: bool | None = None) -> Array:
    """An array from another library's.

    Memory on a GPU is shared unless `copy=True`. Memory on the CPU is shared only if `copy=False`.
    """
    if isinstance(x, Array):
        return on_device(x, device)
    if x.__dlpack_device__()[0] == DLPACK_CUDA:
        from funcarr.backends.cuda.arrays import adopt  # slow to import

        return on_device(adopt(x, bool(copy)), device)
    data = np.from_dlpack(x)
    if copy is not False:
        return on_device(from_numpy(data), device)
    return on_device(Array(data, ArrayType(data.shape, canonical_dtype(data.dtype))), device)


def copied_on_gpu(x: object, dtype: DTypeLike | None) -> Array:
    """What `asarray` makes of a CuPy array, which refuses to become NumPy's."""
    copy = from_dlpack(x, copy=True)
    return copy if dtype is None else p.cast(copy, canonical_dtype(dtype))


def frombuffer(buffer: Any, dtype: DTypeLike = float, count: int = -1, offset: int = 0) -> Array:
    """A vector that holds a copy of some bytes."""
    return from_numpy(np.frombuffer(buffer, dtype, count, offset))


def fromiter(iter: Iterable[object], dtype: DTypeLike, count: int = -1) -> Array:
    """A vector of the numbers that an iterator gives."""
    return from_numpy(np.fromiter(iter, dtype, count))


def load(file: Any, *args: Any, **kwargs: Any) -> Any:
    """What `numpy.load` gives, as an `Array` if it is one array of numbers."""
    data = np.load(file, *args, **kwargs)
    if isinstance(data, np.ndarray) and data.dtype == "V2":  # which is how NumPy saves bfloat16
        return from_numpy(data.view(canonical_dtype("bfloat16")))
    return from_numpy(data) if isinstance(data, np.ndarray) and data.dtype.kind in "biufc" else data


def view(x: Array, dtype: DTypeLike | None = None) -> Array:
    """The same bytes as another dtype. The last axis grows or shrinks to hold them."""
    dtype = x.dtype if dtype is None else canonical_dtype(dtype)
    if dtype == x.dtype:
        return x
    if dtype.itemsize != x.itemsize and (not x.ndim or x.shape[-1] * x.itemsize % dtype.itemsize):
        raise error(ValueError, f"the rows of a {x.type} do not hold a whole number of {dtype}")
    shape = (*x.shape[:-1], x.shape[-1] * x.itemsize // dtype.itemsize) if x.ndim else ()
    flat = stack([p.real(x), p.imag(x)], -1).ravel() if x.dtype.kind == "c" else x.ravel()
    flat = _same_bytes(flat, real_dtype(dtype))
    return (p.make_complex(flat[::2], flat[1::2]) if dtype.kind == "c" else flat).reshape(shape)


def _same_bytes(x: Array, dtype: DType) -> Array:
    """A real vector as another real dtype, with the low bytes first."""
    if dtype == x.dtype:
        return x
    old, new = np.dtype(f"u{x.itemsize}"), np.dtype(f"u{dtype.itemsize}")
    bits = p.cast(x, old) if x.dtype == BOOL else p.bitcast(x, dtype=old)
    narrow, wide = sorted([8 * old.itemsize, 8 * new.itemsize])
    shifts = range(0, wide, narrow)
    if old.itemsize >= new.itemsize:
        bits = stack([p.cast(bits >> shift, new) for shift in shifts], -1).ravel()
    else:
        bits, *higher = unstack(p.cast(bits, new).reshape(-1, len(shifts)), axis=1)
        for part, shift in zip(higher, shifts[1:]):
            bits |= part << shift
    return p.cast(bits, BOOL) if dtype == BOOL else p.bitcast(bits, dtype=dtype)


def to_dlpack(
    x: Array,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> object:
    """`x.__dlpack__`."""
    data = x.concrete("`__dlpack__`", keeps_derivative=False)
    if not data.flags.carray:  # some libraries crash on negative strides
        if copy is False:
            raise error(BufferError, f"this {x.type} cannot be exported without a copy")
        data, copy = data.copy(), None
    return data.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device, copy=copy)


def dlpack_device(x: object) -> tuple[int, int]:
    """`x.__dlpack_device__`."""
    return np.empty(0).__dlpack_device__()
