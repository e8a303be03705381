"""The operators and methods of `Array`, which are the functions of this package."""

import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, SupportsIndex, TypeAlias, cast

import numpy as np

from funcarr.core.array import Array, ArrayLike
from funcarr.core.devices import Device
from funcarr.core.errors import error
from funcarr.core.tracer import WeakArray, WeakTracer, as_weak, is_weak, weak_array
from funcarr.core.types import DTypeLike, NDArray
from funcarr.eager.precision import following_precision
from funcarr.numpy import (
    conversion,
    dispatch,
    elementwise,
    exchange,
    indexing,
    logic,
    matrices,
    mutable,
    products,
    recording,
    reductions,
    repeating,
    shapes,
    ufuncs,
)
from funcarr.numpy.analysis import searching, selection, sorting, statistics
from funcarr.numpy.sparse import SparseMatrix, is_sparse
from funcarr.numpy.subscripts import Index
from funcarr.numpy.updates import Indexer

_NO_RIVALS = {bool, int, float, complex, list, tuple, np.ndarray, np.float64}


Operator: TypeAlias = Callable[[ArrayLike, ArrayLike], Array]


def _operator(function: Operator, reflection: str) -> Operator:
    """The function as an operator, after offering the operation to the other operand."""

    def method(self: ArrayLike, other: ArrayLike) -> Array:
        if not isinstance(other, Array) and type(other) not in _NO_RIVALS:
            result = _offered(other, reflection, self)
            if result is not NotImplemented:
                return result
        return function(self, other)

    return method


def _offered(other: object, name: str, x: ArrayLike) -> Array:
    """What an object that is no plain container of numbers makes of the operation, if anything."""
    method = getattr(type(other), name, None)
    is_container = (
        isinstance(other, np.ndarray | np.generic)
        or hasattr(other, "__pandas_priority__")
        or (is_sparse(other) and not isinstance(other, SparseMatrix))
        or any(method is getattr(kind, name, None) for kind in (list, tuple))
        or (isinstance(other, Sequence) and not isinstance(other, list | tuple))  # its `*` repeats
    )
    if name == "__rmul__":
        _refuse_matrix(other)
    return cast("Array", NotImplemented if method is None or is_container else method(other, x))


def _refuse_matrix(x: object) -> None:
    if isinstance(x, np.matrix):
        raise error(TypeError, "`*` of a `numpy.matrix` is ambiguous; write `@`, or use `asarray`")


def _is_foreign(x: object) -> bool:
    """Whether `x` is something that an array never equals, or that compares itself."""
    return not isinstance(x, Array | int | float | complex | list | tuple) and (
        not hasattr(x, "__array__") or getattr(x, "__array_ufunc__", True) is None
    )


class ArrayMethods:
    """What `install` copies into `Array`. A function's first parameter becomes `self`."""

    if TYPE_CHECKING:

        def __array__(self) -> NDArray: ...
        def __len__(self) -> int: ...

    __add__: ClassVar[Operator] = _operator(ufuncs.add, "__radd__")
    __sub__: ClassVar[Operator] = _operator(ufuncs.subtract, "__rsub__")
    __mul__: ClassVar[Operator] = _operator(ufuncs.multiply, "__rmul__")
    __truediv__: ClassVar[Operator] = _operator(ufuncs.divide, "__rtruediv__")
    __floordiv__: ClassVar[Operator] = _operator(ufuncs.floor_divide, "__rfloordiv__")
    __mod__: ClassVar[Operator] = _operator(ufuncs.remainder, "__rmod__")
    __pow__: ClassVar[Operator] = _operator(ufuncs.power, "__rpow__")
    __matmul__: ClassVar[Operator] = _operator(products.matmul, "__rmatmul__")
    __lshift__: ClassVar[Operator] = _operator(ufuncs.left_shift, "__rlshift__")
    __rshift__: ClassVar[Operator] = _operator(ufuncs.right_shift, "__rrshift__")
    __xor__: ClassVar[Operator] = _operator(ufuncs.bitwise_xor, "__rxor__")
    __and__: ClassVar[Operator] = _operator(ufuncs.bitwise_and, "__rand__")
    __or__: ClassVar[Operator] = _operator(ufuncs.bitwise_or, "__ror__")
    __lt__: ClassVar[Operator] = _operator(logic.less, "__gt__")
    __le__: ClassVar[Operator] = _operator(logic.less_equal, "__ge__")
    __gt__: ClassVar[Operator] = _operator(logic.greater, "__lt__")
    __ge__: ClassVar[Operator] = _operator(logic.greater_equal, "__le__")
    __neg__: ClassVar[Callable[[ArrayLike], Array]] = ufuncs.negative
    __pos__: ClassVar[Callable[[ArrayLike], Array]] = ufuncs.positive
    __abs__: ClassVar[Callable[[ArrayLike], Array]] = ufuncs.absolute
    __invert__: ClassVar[Callable[[ArrayLike], Array]] = ufuncs.invert
    __getitem__: ClassVar[Callable[[Any, Index], Array]] = indexing.getitem
    __array_ufunc__ = dispatch.array_ufunc
    __array_function__ = dispatch.array_function
    __dlpack__, __dlpack_device__ = exchange.to_dlpack, exchange.dlpack_device
    _of_nested, _of_gpu = staticmethod(conversion.asarray), staticmethod(exchange.copied_on_gpu)

    # fmt: off
    def __radd__(self, other: ArrayLike) -> Array: return ufuncs.add(other, self)
    def __rsub__(self, other: ArrayLike) -> Array: return ufuncs.subtract(other, self)
    def __rtruediv__(self, other: ArrayLike) -> Array: return ufuncs.divide(other, self)
    def __rfloordiv__(self, other: ArrayLike) -> Array: return ufuncs.floor_divide(other, self)
    def __rmod__(self, other: ArrayLike) -> Array: return ufuncs.remainder(other, self)
    def __rpow__(self, other: ArrayLike) -> Array: return ufuncs.power(other, self)
    def __rmatmul__(self, other: ArrayLike) -> Array: return products.matmul(other, self)
    def __rlshift__(self, other: ArrayLike) -> Array: return ufuncs.left_shift(other, self)
    def __rrshift__(self, other: ArrayLike) -> Array: return ufuncs.right_shift(other, self)
    def __rxor__(self, other: ArrayLike) -> Array: return ufuncs.bitwise_xor(other, self)
    def __rand__(self, other: ArrayLike) -> Array: return ufuncs.bitwise_and(other, self)
    def __ror__(self, other: ArrayLike) -> Array: return ufuncs.bitwise_or(other, self)
    # fmt: on

    def __rmul__(self, other: ArrayLike) -> Array:
        if type(other) is not float:
            _refuse_matrix(other)
        return ufuncs.multiply(other, self)

    def __divmod__(self, other: ArrayLike) -> tuple[Array, Array]:
        result = _offered(other, "__rdivmod__", self) if _is_rival(other) else NotImplemented
        return ufuncs.divmod(self, other) if result is NotImplemented else result  # type: ignore[return-value]

    def __rdivmod__(self, other: ArrayLike) -> tuple[Array, Array]:
        return ufuncs.divmod(other, self)

    def __round__(self, ndigits: int = 0) -> Array:
        return elementwise.round(self, ndigits)

    def __eq__(self, other: ArrayLike) -> Array:  # type: ignore[override]
        return NotImplemented if _is_foreign(other) else logic.equal(self, other)

    def __ne__(self, other: ArrayLike) -> Array:  # type: ignore[override]
        return NotImplemented if _is_foreign(other) else logic.not_equal(self, other)

    def __iter__(self) -> Iterator[Array]:
        return (cast("Array", self)[i] for i in range(len(self)))

    def __contains__(self, value: ArrayLike) -> bool:
        return bool((self == value).any())

    def __setitem__(self, index: Index, value: ArrayLike) -> None:
        raise error(
            TypeError,
            f"funcarr arrays are immutable, so this {cast('Array', self).type} does not support "
            "item assignment. Instead of `x[index] = value`, write `x = x.at[index].set(value)`.",
        )

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, "2021.12", "2022.12", "2023.12", "2024.12"):
            raise error(ValueError, f"funcarr.numpy follows Array API 2024.12, not {api_version}")
        return sys.modules["funcarr.numpy"]

    def to_device(self, device: Device, *, stream: None = None) -> Array:
        if stream is not None:
            raise error(ValueError, "the CPU has no streams")
        return conversion.asarray(self, device=device)

    def compress(
        self,
        condition: ArrayLike,
        axis: int | None = None,
        out: None = None,
        *,
        size: int | None = None,
        fill_value: ArrayLike = 0,
    ) -> Array:
        return selection.compress(condition, self, axis, out=out, size=size, fill_value=fill_value)

    def reshape(self, *shape: SupportsIndex | Sequence[SupportsIndex], order: str = "C") -> Array:
        lengths: Any = shape[0] if len(shape) == 1 else shape
        return shapes.reshape(self, lengths, order=order)

    def transpose(self, *axes: int | Sequence[int] | None) -> Array:
        order: Any = axes[0] if len(axes) == 1 else axes or None
        return shapes.transpose(self, order)

    def view(self, dtype: DTypeLike | None = None) -> Array:
        return exchange.view(cast("Array", self), dtype)

    @property
    def at(self) -> Indexer:
        """Changed copies: `x.at[index].set(value)`, and likewise `add`, `min` and others."""
        return Indexer(cast("Array", self))

    @property
    def _value(self) -> NDArray:
        """A copy of the value, without its derivative. Programs for autograd print this."""
        return np.array(cast("Array", self).concrete("`_value`"))

    @property
    def T(self) -> Array:
        """The array with its axes reversed."""
        return shapes.transpose(self)

    @property
    def mT(self) -> Array:
        """The array with its last two axes swapped."""
        return shapes.matrix_transpose(self)

    @property
    def real(self) -> Array:
        """The real part."""
        return elementwise.real(self)

    @property
    def imag(self) -> Array:
        """The imaginary part."""
        return elementwise.imag(self)

    all, any, max, min = reductions.all, reductions.any, reductions.max, reductions.min
    argmax, argmin, ptp = reductions.argmax, reductions.argmin, statistics.ptp
    sum, prod, mean = reductions.sum, reductions.prod, reductions.mean
    std, var = reductions.std, reductions.var
    cumsum, cumprod = reductions.cumsum, reductions.cumprod
    sort, argsort, argpartition = sorting.sort, sorting.argsort, sorting.argpartition
    searchsorted, nonzero = searching.searchsorted, selection.nonzero
    astype, copy = conversion.astype, conversion.copy
    clip, round = elementwise.clip, elementwise.round
    conj, conjugate = ufuncs.conj, ufuncs.conjugate
    diagonal, trace, dot = matrices.diagonal, matrices.trace, products.dot
    choose, take, repeat = indexing.choose, indexing.take, repeating.repeat
    ravel, flatten, squeeze, swapaxes = shapes.ravel, shapes.ravel, shapes.squeeze, shapes.swapaxes


def _is_rival(x: object) -> bool:
    return not isinstance(x, Array) and type(x) not in _NO_RIVALS


_ARITHMETIC = "add sub mul truediv floordiv mod divmod pow lshift rshift".split()  # noqa: SIM905
_COUNTING = *_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), "neg", "pos", "abs"
_LOGICAL = "and rand or ror xor rxor invert lt le gt ge eq ne".split()  # noqa: SIM905


def _staying_weak(name: str, weaken: Callable[[Array], Array]) -> Callable[..., object]:
    """Arithmetic between Python numbers gives a Python number, so it must while they are traced."""
    operator = getattr(Array, f"__{name}__")
    # Python takes a bool for 0 or 1, where NumPy's `True + True` is True.
    counts = name in _COUNTING

    def method(x: Array, *other: object) -> object:
        if other and not is_weak(other[0]):
            return operator(x, *other)
        result = operator(weaken(x.astype(int)) if counts and x.dtype == bool else x, *other)
        return weaken(result) if isinstance(result, Array) else tuple(map(weaken, result))

    return method


def install() -> None:
    """Give `Array` and its kinds their methods. This is the one place where `core` is changed."""
    for name, member in vars(ArrayMethods).items():
        is_function = callable(member) and (name[0] != "_" or name.endswith(("pow__", "matmul__")))
        if callable(member) or isinstance(member, property):
            setattr(Array, name, following_precision(member) if is_function else member)
    recording.install()
    for kind in (WeakTracer, WeakArray):
        kind.__getitem__ = lambda x, index: weak_array(Array.__getitem__(x, index))
    for name in (*_COUNTING, *_LOGICAL):
        setattr(WeakTracer, f"__{name}__", _staying_weak(name, as_weak))
        setattr(WeakArray, f"__{name}__", _staying_weak(name, weak_array))
    mutable.install([f"__{name}__" for name in (*_COUNTING, *_LOGICAL, "matmul", "rmatmul")])
