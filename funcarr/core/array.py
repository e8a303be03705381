"""The immutable array."""

from __future__ import annotations

import math
import operator
import sys
import weakref
from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

import numpy as np

from funcarr.core.devices import CPU, Device
from funcarr.core.errors import error
from funcarr.core.modes import state
from funcarr.core.types import (
    FLOAT32,
    FLOAT64,
    ArrayType,
    DType,
    DTypeLike,
    NDArray,
    Shape,
    canonical_dtype,
)

# Operators and methods promote and broadcast, which is the job of `funcarr.numpy`. So they are
# written there, and that package copies them into `Array`. Type checkers see them as a base class.
if TYPE_CHECKING:
    from funcarr.core.tracing import Trace
    from funcarr.numpy.array_methods import ArrayMethods
else:
    ArrayMethods = object


class SupportsArray(Protocol):
    """An array of funcarr's, NumPy's or another library's."""

    def __array__(self) -> NDArray: ...


class Nested(Protocol):
    """A list, tuple or range of such things. A `str` is none, as its `in` takes only strings."""

    def __iter__(self) -> Iterator[ArrayLike]: ...
    def __contains__(self, value: object, /) -> bool: ...
    def count(self, value: Any, /) -> int: ...


ArrayLike: TypeAlias = SupportsArray | Nested | complex
"""An `Array`, a NumPy array, a number, a nested list of these, or anything with `__array__`."""


class Array(ArrayMethods):
    """An immutable n-dimensional array, with NumPy's operators, indexing and methods.

    Make one with `funcarr.numpy.asarray`. `x.at[index].set(value)` gives a changed copy.
    """

    __slots__ = ("__weakref__", "buffer", "type")
    __array_priority__ = 100  # so that `ndarray + Array` is an `Array`
    __hash__ = None  # type: ignore[assignment]
    weak = False
    is_plain = True  # whether `buffer` is there for NumPy to compute on
    is_committed = False  # whether it stays on its device, or goes to that of arrays that it meets
    recorder: Trace | None = None  # only a tracer has one, and a variable in it
    var_id: int

    def __init__(self, buffer: NDArray, type: ArrayType) -> None:
        """Take over a buffer that nothing else will write to."""
        self.buffer = buffer
        self.type = type

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self.type.shape

    @property
    def dtype(self) -> DType:
        """The NumPy dtype of the elements."""
        return self.type.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.type.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.type.shape)

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all the elements."""
        return self.type.nbytes

    @property
    def device(self) -> Device:
        """Where the elements are."""
        return CPU

    def devices(self) -> set[Device]:
        """A set of the one `device`."""
        return {self.device}

    def snapshot(self) -> Array:
        """The value as it is now. Only a tracer that NumPy's own functions made ever changes."""
        return self

    def block_until_ready(self) -> Array:
        """Wait for the value. Work on the CPU has always finished already."""
        return self

    def delete(self) -> None:
        """Let go of the memory. Any later use of the array raises."""
        del self.buffer
        self.__class__ = DeletedArray

    def is_deleted(self) -> bool:
        return False

    def concrete(self, use: str, keeps_derivative: bool = True) -> NDArray:
        """The value, which the caller must not change.

        `use` names the caller in errors. A caller whose result varies smoothly with the value
        passes `keeps_derivative=False`, and is refused a value that is being differentiated.
        """
        return self.buffer

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray:
        if _is_asked_by_sparse_product():
            return np.empty((), object)
        rounds = dtype is not None and np.dtype(dtype).kind in "iu"  # and so has the slope 0
        data = self.concrete("conversion to a NumPy array", keeps_derivative=rounds)
        # Unlike a plain read-only view, these cannot be made writable again.
        if data.dtype.kind == "V":  # memoryview lacks bfloat16
            return np.array(
                np.lib.stride_tricks.as_strided(data, writeable=False), dtype, copy=copy
            )
        return np.array(data.data.toreadonly(), dtype, copy=copy)

    def __bool__(self) -> bool:
        return bool(self.concrete("Python's `if`, `while`, `and`, `or` or `not`"))

    def __int__(self) -> int:
        return int(self.concrete("`int()`"))

    def __index__(self) -> int:
        return operator.index(self.concrete("use as a Python integer"))

    def __float__(self) -> float:
        return float(self.concrete("`float()`", keeps_derivative=False))

    def __trunc__(self) -> int:
        return int(self)

    def __floor__(self) -> int:
        return math.floor(self.concrete("`math.floor()`").item())  # type: ignore[no-any-return]

    def __ceil__(self) -> int:
        return math.ceil(self.concrete("`math.ceil()`").item())  # type: ignore[no-any-return]

    def __complex__(self) -> complex:
        return complex(self.concrete("`complex()`", keeps_derivative=False))

    def item(self, *index: int) -> Any:
        return self.concrete("`item()`", keeps_derivative=False).item(*index)

    def tolist(self) -> Any:
        return self.concrete("`tolist()`", keeps_derivative=False).tolist()

    def __repr__(self) -> str:
        text = np.array2string(self.concrete("printing"), separator=", ", prefix="Array(")
        return f"Array({text}, dtype={self.dtype.name})"

    def __str__(self) -> str:
        return str(self.concrete("printing"))

    def __format__(self, spec: str) -> str:
        return format(self.concrete("formatting"), spec)

    def __reduce__(self) -> tuple[object, ...]:
        return from_numpy, (self.concrete("pickling", keeps_derivative=False),)

    def __copy__(self) -> Array:
        """Another array on the same memory, so that donating either leaves the other."""
        return self if self.recorder else type(self)(self.buffer, self.type)

    def __deepcopy__(self, memo: object) -> Array:
        return self.__copy__()

    def __len__(self) -> int:
        if not self.shape:
            raise error(TypeError, "a 0-d array has no length and cannot be iterated over")
        return self.shape[0]

    def tobytes(self, order: Literal["C", "F", "A"] = "C") -> bytes:
        return self.concrete("`tobytes()`", keeps_derivative=False).tobytes(order)


class DeletedArray(Array):
    """What an array becomes when it has been donated."""

    __slots__ = ()
    is_plain = False

    @property
    def buffer(self) -> NDArray:  # type: ignore[override]
        raise donated_error(self)

    def __repr__(self) -> str:
        return f"Array(deleted, {self.type})"

    def delete(self) -> None:
        pass

    def is_deleted(self) -> bool:
        return True


def donated_error(x: Array) -> Exception:
    message = (
        f"this {x.type} has been deleted, or donated to a jitted function; use that one's result"
    )
    return error(RuntimeError, message)


class CommittedArray(Array):
    """An array that `device_put` has placed on the CPU."""

    __slots__ = ()
    is_committed = True


def common_device(arrays: Iterable[Array]) -> Device:
    """Where work on these arrays runs."""
    found = {x.device for x in arrays if x.is_committed}
    if len(found) > 1:
        names = " and ".join(sorted(map(str, found)))
        raise error(
            ValueError, f"arrays on {names} cannot be combined; move them with `device_put`"
        )
    return found.pop() if found else CPU


def _is_asked_by_sparse_product() -> bool:
    """SciPy's `sparse @ x` gives way to `x.__rmatmul__` only if `x` converts to a 0-d object."""
    asker = sys._getframe(1).f_back
    return (
        asker is not None
        and asker.f_code.co_name == "_matmul_dispatch"
        and asker.f_globals.get("__name__", "").startswith("scipy.sparse.")
        and asker.f_back is not None
        and asker.f_back.f_code.co_name == "__matmul__"
    )


_SMALLEST_SHARED = 1 << 12  # in bytes
_copies: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()


def from_numpy(value: object, dtype: DTypeLike | None = None) -> Array:
    """An array holding a copy of anything that NumPy can convert."""
    if type(value) is np.ndarray and value.nbytes >= _SMALLEST_SHARED and state.trace is not None:
        return _shared_copy(value, dtype)
    return _copied(value, dtype)


def _shared_copy(value: NDArray, dtype: DTypeLike | None) -> Array:
    """A function that reads one matrix in each of its steps should not hold a copy for each."""
    is_converted = dtype is not None and dtype != value.dtype
    if is_converted or value.dtype.kind not in "biufc" or not value.dtype.isnative:
        return _copied(value, dtype)
    outermost = state.trace
    while outermost and outermost.parent:
        outermost = outermost.parent
    key = id(outermost), value.ctypes.data, value.shape, value.strides, value.dtype
    found = _copies.get(key)
    if found is None or not found.is_plain or not _have_same_bits(found.buffer, value):
        found = _copies[key] = _copied(value, dtype)
    return found


def _have_same_bits(x: NDArray, y: NDArray) -> bool:
    if x.dtype.kind == "c":
        return _have_same_bits(x.real, y.real) and _have_same_bits(x.imag, y.imag)
    return bool((x.view(f"u{x.itemsize}") == y.view(f"u{x.itemsize}")).all())


def _copied(value: object, dtype: DTypeLike | None) -> Array:
    if type(value) is not np.ndarray and isinstance(value, np.ndarray) and np.ma.is_masked(value):
        raise error(ValueError, "funcarr would lose a masked array's mask; pass `x.filled(value)`")
    try:
        data = np.array(value, dtype, order="C")
    except TypeError:
        if not hasattr(value, "__cuda_array_interface__"):
            raise
        return Array._of_gpu(value, dtype)
    if data.dtype is FLOAT64 or data.dtype is FLOAT32:
        return Array(data, ArrayType(data.shape, data.dtype))
    if type(value) is int and data.dtype == object:
        raise error(OverflowError, "this Python integer needs more than 64 bits; pass `float(n)`")
    if data.dtype == object:  # a pandas column of numbers can be
        data = np.array(data.tolist())
    data = data.astype(canonical_dtype(data.dtype), copy=False)
    return Array(data, ArrayType(data.shape, data.dtype))


def scalar(value: object, dtype: DType) -> Array:
    """A number as a 0-d array."""
    return Array(np.array(value, dtype), ArrayType((), dtype))


def as_array(x: ArrayLike) -> Array:
    """`x` as an array, copied unless it is one already."""
    if isinstance(x, Array):
        return x.snapshot()
    return Array._of_nested(x) if isinstance(x, list | tuple) else from_numpy(x)
