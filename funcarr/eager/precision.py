"""What decides a result's precision besides its operands: weak types, and the 32-bit mode.

Both act where a user's call enters funcarr. Inside, functions always follow NumPy's rules.
"""

import functools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType
from typing import TypeVar, cast

import numpy as np

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.modes import state, switched
from funcarr.core.primitive import quiet_context
from funcarr.core.tracer import is_weak, weak_array
from funcarr.core.types import DType, NDArray

F = TypeVar("F", bound=Callable[..., object])
R = TypeVar("R")

NARROWER: dict[DType, DType] = {
    np.dtype(wide): np.dtype(narrow)
    for wide, narrow in (("i8", "i4"), ("u8", "u4"), ("f8", "f4"), ("c16", "c8"))
}
_WIDE_NAMES = {name for x in NARROWER for name in (x.name, x.str, x.str[1:], x.char)} - {"l", "L"}
_DEFAULTS = set(map(np.dtype, (int, float, complex)))


def has_only_numbers(arrays: Sequence[object], options: Iterable[object]) -> bool:
    """Whether a call's operands are all weak, and nothing else in it gives a dtype."""

    def is_neutral(x: object) -> bool:
        names_dtype = isinstance(x, type | np.dtype) or (isinstance(x, str) and x in _WIDE_NAMES)
        return is_weak(x) or not (names_dtype or isinstance(x, list) or hasattr(x, "__array__"))

    return all(x is None or is_weak(x) for x in arrays) and all(map(is_neutral, options))


def weakened(result: R) -> R:
    """A result, or a tuple of them, of a function of Python numbers."""
    if type(result) is tuple:
        return cast("R", tuple(map(weakened, cast("tuple[object]", result))))
    is_default = isinstance(result, Array) and result.dtype in _DEFAULTS
    return cast("R", weak_array(cast("Array", result))) if is_default else result


def _is_wide_integer(x: object) -> bool:
    is_array = isinstance(x, Array | np.ndarray | np.integer)
    return is_array and x.dtype in NARROWER and x.dtype.kind in "iu"  # type: ignore[attr-defined]


def _require_fit(x: NDArray) -> None:
    limits = np.iinfo(dtype := NARROWER[x.dtype])
    for n in (x.min().item(), x.max().item()) if x.size else ():
        if not limits.min <= n <= limits.max:
            advice = f"with x64 off, ask for {x.dtype} by name"
            raise error(OverflowError, f"{n} does not fit {dtype}; {advice}")


def narrowed(x: Array, is_checked: bool = True) -> Array:
    """In 32 bits if it has 64. An integer that does not fit raises, or unchecked wraps round."""
    if (dtype := NARROWER.get(x.dtype)) is None:
        return x
    if is_checked and dtype.kind in "iu" and x.is_plain:
        _require_fit(x.buffer)
    if x.is_plain and not x.is_committed:  # at once, so that no trace holds the wide one
        y = as_array(quiet_context().run(x.buffer.astype, dtype))
    else:
        y = p.cast(x, dtype)
    return weak_array(y) if x.weak else y


def _is_default(kind: type) -> bool:
    """Whether a type, such as `float` or `float_`, names a kind of number and no width."""
    return kind is float or kind is int or kind is complex or hasattr(kind, "is_default")


def _asks_for_64_bits(x: object) -> bool:
    if isinstance(x, Array):
        return x.dtype in NARROWER and not x.weak
    if isinstance(x, list | tuple):
        is_of_numbers = bool(x) and type(x[0]) is type(x[-1]) and is_weak(x[0]) and len(x) > 64
        return not is_of_numbers and any(map(_asks_for_64_bits, x))
    if isinstance(x, type) and not _is_default(x):
        is_numpys = issubclass(x, np.generic)
        return _asks_for_64_bits(np.dtype(x) if is_numpys else getattr(x, "dtype", None))
    if isinstance(x, str | np.dtype):
        return x in (_WIDE_NAMES if isinstance(x, str) else NARROWER)
    if x is None or isinstance(x, int | float | np.ndarray):
        return False
    # Any other pytree, such as a dict or a sparse array.
    return any(isinstance(y, Array) and _asks_for_64_bits(y) for y in pytree.flatten(x)[0])


def _as_given_in_32_bits(x: object, is_wide: bool) -> object:
    if isinstance(x, type):
        return NARROWER[np.dtype(x)] if _is_default(x) else x
    if callable(x) and not getattr(x, "follows_precision", False):
        return _called_back(x)
    is_narrowed = not is_wide and type(x) is np.ndarray and x.dtype.kind == "f" and x.itemsize == 8
    return quiet_context().run(np.asarray, x, np.float32) if is_narrowed else x


def _called_back(function: Callable[..., R]) -> Callable[..., R]:
    """A user's function, for which the mode holds again."""

    @functools.wraps(function, updated=())
    def wrapper(*args: object, **kwargs: object) -> R:
        with switched("narrows", True):
            return function(*args, **kwargs)

    return wrapper if isinstance(function, FunctionType | functools.partial) else function


def compares_two(function: F) -> F:
    """For a search. Narrowing its result would not undo comparing with a float of 64 bits."""

    def rounded(x: ArrayLike) -> ArrayLike:
        y = as_array(x)
        return narrowed(y) if y.dtype.kind in "fc" else x

    def promoted(operands: list[ArrayLike]) -> list[ArrayLike]:
        return [*map(rounded, operands[:2]), *operands[2:]]

    function.promoted_in_32_bits = promoted  # type: ignore[attr-defined]
    return function


def in_32_bits(
    function: Callable[..., R], args: Sequence[object], kwargs: Mapping[str, object]
) -> R:
    """Call a function. Its results have 64 bits only if an `Array` or a named dtype had."""
    given = (*args, *kwargs.values())
    is_wide = any(map(_asks_for_64_bits, given))
    state.narrows = False
    try:
        operands = [_as_given_in_32_bits(x, is_wide) for x in args]
        if not is_wide and (promoted := getattr(function, "promoted_in_32_bits", None)):
            operands = promoted(operands)
        result = function(
            *operands,
            **{name: _as_given_in_32_bits(x, is_wide) for name, x in kwargs.items()},
        )
        if is_wide or (isinstance(result, Array) and result.dtype not in NARROWER):
            return result
        if isinstance(result, np.dtype):
            return cast("R", NARROWER.get(result, result))
        # Arithmetic on arrays wraps round, as it would have in 32 bits.
        is_checked = not any(isinstance(x, Array) and not x.weak for x in given)
        leaves, structure = pytree.flatten(result)
        if not is_checked and any(map(_is_wide_integer, leaves)):
            for x in given:  # NumPy's integers have not been made to fit yet
                if isinstance(x, np.ndarray | np.integer) and _is_wide_integer(x):
                    _require_fit(np.asarray(x))
        narrow = (narrowed(y, is_checked) if isinstance(y, Array) else y for y in leaves)
        return cast("R", structure.unflatten(narrow))
    finally:
        state.narrows = True


def following_precision(function: F) -> F:
    """The function as users call it. One that `planned` has made is that already."""
    if getattr(function, "follows_precision", False):
        return function

    @functools.wraps(function)
    def wrapper(*args: object, **kwargs: object) -> object:
        if state.narrows:
            return in_32_bits(function, args, kwargs)
        return function(*args, **kwargs)

    wrapper.follows_precision = True  # type: ignore[attr-defined]
    return cast("F", wrapper)


def follow_precision(module: str, leaving: Iterable[str] = ()) -> None:
    """Apply `following_precision` to a module's public functions, as its last line."""
    names, wrapped = vars(sys.modules[module]), dict[object, object]()
    for name in set(names["__all__"]).difference(leaving):
        function = names.get(name)
        if not isinstance(function, FunctionType) or hasattr(function, "follows_precision"):
            continue
        if function.__module__.startswith("funcarr"):
            names[name] = wrapped.setdefault(function, following_precision(function))
            names[name].__module__, names[name].__qualname__ = module, name  # for pickle
