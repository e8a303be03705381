"""The immutable array."""

from __future__ import annotations

import math
import operator
import sys
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from funcarr.core.devices import CPU, Device
from funcarr.core.errors import error
from funcarr.core.modes import state
from funcarr.core.types import FLOAT32, FLOAT64, ArrayType, DType, NDArray, Shape, canonical_dtype

ArrayLike: TypeAlias = Any
"""An `Array`, a NumPy array, a number, a nested list of these, or anything with `__array__`."""


class _Namespace:
    """The functions of `funcarr.numpy`, which is built on this module and binds them at import."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Callable[..., Array]: ...


numpy = _Namespace()


def bind_namespace(functions: dict[str, Any]) -> None:
    vars(numpy).update(functions)


def _method(name: str) -> Callable[..., Array]:
    """The function of this name, as a method."""

    def method(self: Array, *args: Any, **kwargs: Any) -> Array:
        return getattr(numpy, name)(self, *args, **kwargs)  # type: ignore[no-any-return]

    method.__name__, method.__doc__ = name, f"`funcarr.numpy.{name}` of this array."
    return method


_NO_RIVALS = {bool, int, float, complex, list, tuple, np.ndarray, np.float64}


def _operator(name: str, reflection: str) -> Callable[[Array, ArrayLike], Array]:
    """The function of this name as an operator, after offering it to the other operand."""

    def method(self: Array, other: ArrayLike) -> Array:
        if not isinstance(other, Array) and type(other) not in _NO_RIVALS:
            result = _reflected(other, reflection, self)
            if result is not NotImplemented:
                return result
        return functions[name](self, other)  # type: ignore[no-any-return]

    functions = vars(numpy)
    return method


def _reflected(other: object, name: str, x: Array) -> Array:
    """What an object that is no plain container of numbers makes of the operation, if anything."""
    method, sparse = getattr(type(other), name, None), sys.modules.get("scipy.sparse")
    is_container = (
        isinstance(other, np.ndarray | np.generic)
        or hasattr(other, "__pandas_priority__")
        or (sparse is not None and sparse.issparse(other))
        or any(method is getattr(kind, name, None) for kind in (list, tuple))
        or (isinstance(other, Sequence) and not isinstance(other, list | tuple))  # its `*` repeats
    )
    _refuse_matrix(other if name == "__rmul__" else None)
    return NotImplemented if method is None or is_container else method(other, x)


def _refuse_matrix(x: ArrayLike) -> ArrayLike:
    if isinstance(x, np.matrix):
        raise error(TypeError, "`*` of a `numpy.matrix` is ambiguous; write `@`, or use `asarray`")
    return x


class Array:
    """An immutable n-dimensional array, with NumPy's operators, indexing and methods.

    Make one with `funcarr.numpy.asarray`. `x.at[index].set(value)` gives a changed copy.
    """

    __slots__ = ("__weakref__", "buffer", "type")
    __array_priority__ = 100  # so that `ndarray + Array` is an `Array`
    __hash__ = None  # type: ignore[assignment]
    weak = False
    is_plain = True  # whether `buffer` is there for NumPy to compute on
    is_committed = False  # whether it stays on its device, or goes to that of arrays that it meets
    recorder: Any = None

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

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        if _is_asked_by_sparse_product():
            return np.empty((), object)
        data = self.concrete("conversion to a NumPy array", keeps_derivative=False)
        # Unlike a plain read-only view, these cannot be made writable again.
        if data.dtype.kind == "V":  # memoryview lacks bfloat16
            return np.array(
                np.lib.stride_tricks.as_strided(data, writeable=False), dtype, copy=copy
            )
        return np.array(data.data.toreadonly(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return numpy._ufunc(self, ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return numpy._function(function, args, kwargs)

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

    def __reduce__(self) -> tuple[Any, ...]:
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

    def __iter__(self) -> Iterator[Array]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: ArrayLike) -> bool:
        return bool((self == value).any())

    def __setitem__(self, index: Any, value: ArrayLike) -> None:
        raise error(
            TypeError,
            f"funcarr arrays are immutable, so this {self.type} does not support item assignment. "
            "Instead of `x[index] = value`, write `x = x.at[index].set(value)`.",
        )

    def __eq__(self, other: ArrayLike) -> Array:  # type: ignore[override]
        return NotImplemented if _is_foreign(other) else numpy.equal(self, other)

    def __ne__(self, other: ArrayLike) -> Array:  # type: ignore[override]
        return NotImplemented if _is_foreign(other) else numpy.not_equal(self, other)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, "2021.12", "2022.12", "2023.12", "2024.12"):
            raise error(ValueError, f"funcarr.numpy follows Array API 2024.12, not {api_version}")
        return sys.modules["funcarr.numpy"]

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: Any = None,
    ) -> Any:
        data = self.concrete("`__dlpack__`", keeps_derivative=False)
        if not data.flags.carray:  # some libraries crash on negative strides
            if copy is False:
                raise error(BufferError, f"this {self.type} cannot be exported without a copy")
            data, copy = data.copy(), None
        return data.__dlpack__(
            stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def to_device(self, device: Device, /, *, stream: None = None) -> Array:
        if stream is not None:
            raise error(ValueError, "the CPU has no streams")
        return numpy.asarray(self, device=device)

    def tobytes(self, order: Any = "C") -> bytes:
        return self.concrete("`tobytes()`", keeps_derivative=False).tobytes(order)

    def compress(self, condition: ArrayLike, *args: Any, **kwargs: Any) -> Array:
        return numpy.compress(condition, self, *args, **kwargs)

    def reshape(self, *shape: Any, order: str = "C") -> Array:
        return numpy.reshape(self, shape[0] if len(shape) == 1 else shape, order=order)

    def transpose(self, *axes: Any) -> Array:
        return numpy.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def at(self) -> Any:
        """Changed copies: `x.at[index].set(value)`, and likewise `add`, `min` and others."""
        return numpy._at(self)

    @property
    def T(self) -> Array:
        """The array with its axes reversed."""
        return numpy.transpose(self)

    @property
    def mT(self) -> Array:
        """The array with its last two axes swapped."""
        return numpy.matrix_transpose(self)

    @property
    def real(self) -> Array:
        """The real part."""
        return numpy.real(self)

    @property
    def imag(self) -> Array:
        """The imaginary part."""
        return numpy.imag(self)

    def __rmul__(self, other: ArrayLike) -> Array:
        return numpy.multiply(other if type(other) is float else _refuse_matrix(other), self)

    # fmt: off
    def __getitem__(self, index: Any) -> Array: return numpy._getitem(self, index)
    def __rdivmod__(self, other: ArrayLike) -> Any: return numpy.divmod(other, self)
    def __round__(self, ndigits: int = 0) -> Array: return numpy.round(self, ndigits)
    def __radd__(self, other: ArrayLike) -> Array: return numpy.add(other, self)
    def __rsub__(self, other: ArrayLike) -> Array: return numpy.subtract(other, self)
    def __rtruediv__(self, other: ArrayLike) -> Array: return numpy.divide(other, self)
    def __rfloordiv__(self, other: ArrayLike) -> Array: return numpy.floor_divide(other, self)
    def __rmod__(self, other: ArrayLike) -> Array: return numpy.remainder(other, self)
    def __rpow__(self, other: ArrayLike) -> Array: return numpy.power(other, self)
    def __rmatmul__(self, other: ArrayLike) -> Array: return numpy.matmul(other, self)
    def __rand__(self, other: ArrayLike) -> Array: return numpy.bitwise_and(other, self)
    def __ror__(self, other: ArrayLike) -> Array: return numpy.bitwise_or(other, self)
    def __rxor__(self, other: ArrayLike) -> Array: return numpy.bitwise_xor(other, self)
    def __rlshift__(self, other: ArrayLike) -> Array: return numpy.left_shift(other, self)
    def __rrshift__(self, other: ArrayLike) -> Array: return numpy.right_shift(other, self)
    def __neg__(self) -> Array: return numpy.negative(self)
    def __pos__(self) -> Array: return numpy.positive(self)
    def __abs__(self) -> Array: return numpy.absolute(self)
    def __invert__(self) -> Array: return numpy.invert(self)
    def flatten(self, order: str = "C") -> Array: return numpy.ravel(self, order)
    def view(self, dtype: Any = None) -> Array: return numpy._view(self, dtype)
    # fmt: on

    __divmod__: Callable[[Array, ArrayLike], Any] = _operator("divmod", "__rdivmod__")
    __add__ = _operator("add", "__radd__")
    __sub__ = _operator("subtract", "__rsub__")
    __mul__ = _operator("multiply", "__rmul__")
    __truediv__ = _operator("divide", "__rtruediv__")
    __floordiv__ = _operator("floor_divide", "__rfloordiv__")
    __mod__ = _operator("remainder", "__rmod__")
    __pow__ = _operator("power", "__rpow__")
    __matmul__ = _operator("matmul", "__rmatmul__")
    __and__ = _operator("bitwise_and", "__rand__")
    __or__ = _operator("bitwise_or", "__ror__")
    __xor__ = _operator("bitwise_xor", "__rxor__")
    __lshift__ = _operator("left_shift", "__rlshift__")
    __rshift__ = _operator("right_shift", "__rrshift__")
    __lt__ = _operator("less", "__gt__")
    __le__ = _operator("less_equal", "__ge__")
    __gt__ = _operator("greater", "__lt__")
    __ge__ = _operator("greater_equal", "__le__")

    all = _method("all")
    any = _method("any")
    argmax = _method("argmax")
    argmin = _method("argmin")
    argpartition = _method("argpartition")
    argsort = _method("argsort")
    astype = _method("astype")
    choose = _method("choose")
    clip = _method("clip")
    conj = _method("conj")
    conjugate = _method("conjugate")
    copy = _method("copy")
    cumprod = _method("cumprod")
    cumsum = _method("cumsum")
    diagonal = _method("diagonal")
    dot = _method("dot")
    max = _method("max")
    mean = _method("mean")
    min = _method("min")
    nonzero = _method("nonzero")
    prod = _method("prod")
    ptp = _method("ptp")
    ravel = _method("ravel")
    repeat = _method("repeat")
    round = _method("round")
    searchsorted = _method("searchsorted")
    sort = _method("sort")
    squeeze = _method("squeeze")
    std = _method("std")
    sum = _method("sum")
    swapaxes = _method("swapaxes")
    take = _method("take")
    trace = _method("trace")
    var = _method("var")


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


def _is_foreign(x: object) -> bool:
    """Whether `x` is something that an array never equals, or that compares itself."""
    return not isinstance(x, Array | int | float | complex | list | tuple) and (
        not hasattr(x, "__array__") or getattr(x, "__array_ufunc__", True) is None
    )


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


def from_numpy(value: Any, dtype: Any = None) -> Array:
    """An array holding a copy of anything that NumPy can convert."""
    if type(value) is np.ndarray and value.nbytes >= _SMALLEST_SHARED and state.trace is not None:
        return _shared_copy(value, dtype)
    return _copied(value, dtype)


def _shared_copy(value: NDArray, dtype: Any) -> Array:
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


def _copied(value: Any, dtype: Any) -> Array:
    if type(value) is not np.ndarray and isinstance(value, np.ndarray) and np.ma.is_masked(value):
        raise error(ValueError, "funcarr would lose a masked array's mask; pass `x.filled(value)`")
    data = np.array(value, dtype, order="C")
    if data.dtype is FLOAT64 or data.dtype is FLOAT32:
        return Array(data, ArrayType(data.shape, data.dtype))
    if type(value) is int and data.dtype == object:
        raise error(OverflowError, "this Python integer needs more than 64 bits; pass `float(n)`")
    if data.dtype == object:  # a pandas column of numbers can be
        data = np.array(data.tolist())
    data = data.astype(canonical_dtype(data.dtype), copy=False)
    return Array(data, ArrayType(data.shape, data.dtype))


def scalar(value: Any, dtype: DType) -> Array:
    """A number as a 0-d array."""
    return Array(np.array(value, dtype), ArrayType((), dtype))


def as_array(x: ArrayLike) -> Array:
    """`x` as an array, copied unless it is one already."""
    if isinstance(x, Array):
        return x.snapshot()
    return numpy.asarray(x) if isinstance(x, list | tuple) else from_numpy(x)
