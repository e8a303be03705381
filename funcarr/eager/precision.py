"""What decides a result's precision besides its operands: weak types, and the 32-bit mode.

Both act where a user's call enters funcarr. Inside, functions always follow NumPy's rules.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from types import FunctionType
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.modes import state, switched
from funcarr.core.primitive import quiet_context
from funcarr.core.tracer import as_strong, is_weak, weak_array
from funcarr.core.types import FLOAT32, DType, NDArray

F = TypeVar("F", bound=Callable[..., object])
R = TypeVar("R")
Unrounded: TypeAlias = Annotated[ArrayLike, "unrounded"]
"""An argument that counts steps or places. With x64 off it keeps its digits, as an option does."""

NARROWER: dict[DType, DType] = {
    np.dtype(wide): np.dtype(narrow)
    for wide, narrow in (("i8", "i4"), ("u8", "u4"), ("f8", "f4"), ("c16", "c8"))
}
_WIDE_NAMES = {name for x in NARROWER for name in (x.name, x.str, x.str[1:], x.char)} - {"l", "L"}
_DEFAULTS = set(map(np.dtype, (int, float, complex)))
_NARROW_DEFAULTS = {NARROWER[dtype] for dtype in _DEFAULTS}
_OPERANDS = ArrayLike, ArrayLike | None, "ArrayLike", "ArrayLike | None"  # their annotations


def has_only_numbers(arrays: Sequence[object], options: Iterable[object]) -> bool:
    """Whether a call's operands are all weak, and nothing else in it gives a dtype."""

    def is_neutral(x: object) -> bool:
        names_dtype = isinstance(x, type | np.dtype) or (isinstance(x, str) and x in _WIDE_NAMES)
        return is_weak(x) or not (names_dtype or isinstance(x, list) or hasattr(x, "__array__"))

    return all(x is None or is_weak(x) for x in arrays) and all(map(is_neutral, options))


def weakened(result: R, defaults: Container[DType] = _DEFAULTS) -> R:
    """A result, or a tuple of them, of a function of Python numbers."""
    if type(result) is tuple:
        return cast("R", tuple(weakened(y, defaults) for y in cast("tuple[object]", result)))
    is_default = isinstance(result, Array) and result.dtype in defaults
    return cast("R", weak_array(cast("Array", result))) if is_default else result


def _is_wide_integer(x: object) -> bool:
    is_array = isinstance(x, Array | np.ndarray | np.integer)
    return is_array and x.dtype in NARROWER and x.dtype.kind in "iu"  # type: ignore[attr-defined]


def _misfit(x: NDArray | np.generic) -> int | None:
    """An element that is an integer too large for 32 bits."""
    if x.dtype.kind not in "iu" or not x.size:
        return None
    limits = np.iinfo(NARROWER[x.dtype])
    return next(
        (n for n in (int(x.min()), int(x.max())) if not limits.min <= n <= limits.max), None
    )


def _require_fit(x: NDArray) -> None:
    if (n := _misfit(x)) is not None:
        advice = f"with x64 off, ask for {x.dtype} by name"
        raise error(OverflowError, f"{n} does not fit {NARROWER[x.dtype]}; {advice}")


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


def default_in_32_bits(x: R) -> R | DType:
    """A dtype for a type that names no width. Anything else stays as it is."""
    return NARROWER[np.dtype(x)] if isinstance(x, type) and _is_default(x) else x


def is_wide_numpy(x: object) -> bool:
    """Whether it is an array or a scalar of NumPy's that has 64 bits."""
    is_numpys = type(x) is np.ndarray or isinstance(x, np.number)
    return is_numpys and x.dtype.newbyteorder("=") in NARROWER  # type: ignore[attr-defined]


def narrowed_numpy(x: NDArray | np.generic) -> NDArray | np.generic:
    """Still NumPy's. Integers that do not fit stay, as they may yet become floats or a seed."""
    x = x.astype(x.dtype.newbyteorder("="), copy=False)
    return x if _misfit(x) is not None else quiet_context().run(x.astype, NARROWER[x.dtype])


def _as_option(x: object) -> object:
    if callable(x) and not isinstance(x, type) and not getattr(x, "follows_precision", False):
        return _called_back(x)
    return default_in_32_bits(x)


def _as_operand(x: Any) -> object:
    """With the values that `jit` would give it as an argument. A Python number stays one."""
    if isinstance(x, Array):
        return x
    if type(x) is float or type(x) is complex:
        return quiet_context().run(NARROWER[np.dtype(type(x))].type, x).item()
    if isinstance(x, list | tuple) or hasattr(x, "__pandas_priority__"):
        x = as_array(x)
        if x.dtype not in NARROWER or not x.is_plain:
            return narrowed(x)
        x = x.buffer
    return narrowed_numpy(x) if is_wide_numpy(x) else _as_option(x)


def _called_back(function: Callable[..., R]) -> Callable[..., R]:
    """A user's function, for which the mode holds again."""

    @functools.wraps(function, updated=())
    def wrapper(*args: object, **kwargs: object) -> R:
        with switched("narrows", True):
            return function(*args, **kwargs)

    return wrapper if isinstance(function, FunctionType | functools.partial) else function


class _Roles(NamedTuple):
    """Which of a call's arguments are operands, which the first `arrays`, and which its dtype."""

    is_operand: list[bool]
    leading: list[int]
    dtype: int | None


@functools.lru_cache(4096)
def _roles(function: Callable[..., object], arrays: int, count: int, *keywords: str) -> _Roles:
    """Operands are annotated `ArrayLike`, or are among the first `arrays` and no sequences."""
    parameters = list(inspect.signature(function).parameters.values())
    positional = [x.name for x in parameters if x.kind <= x.VAR_POSITIONAL]
    rest = (positional[-1:] or [""]) * (count - len(positional))  # those of `*args`
    names = [*positional[:count], *rest, *keywords]
    operands = {x.name for x in parameters if x.annotation in _OPERANDS}
    operands |= {x.name for x in parameters[:arrays] if x.annotation in (x.empty, Array, Any)}
    return _Roles(
        [name in operands for name in names],
        [k for k, name in enumerate(names) if name in positional[:arrays]],
        names.index("dtype") if "dtype" in names else None,
    )


def _with_a_width(values: list[Any], places: Sequence[int], kinds: str) -> list[Any]:
    """Weak operands alone would be computed in 64 bits, so the first of the widest kind is not."""
    numbers = {k: values[k] for k in places if values[k] is not None}
    is_large = lambda x: type(x) is int and not -(2**31) <= x < 2**31
    if not all(map(is_weak, numbers.values())):
        return values
    for kind in kinds.replace("i", "") if any(map(is_large, numbers.values())) else kinds:
        for k, x in numbers.items():
            if (x.dtype if isinstance(x, Array) else np.dtype(type(x))).kind == kind:
                return [*values[:k], as_strong(narrowed(as_array(x))), *values[k + 1 :]]
    return values


def _entering(
    function: Callable[..., object],
    values: Sequence[object],
    keywords: Collection[str],
    arrays: int,
) -> list[Any]:
    """The arguments of a call, with its operands and all of NumPy's arrays in 32 bits."""
    count = len(values) - len(keywords)
    is_operand, leading, dtype = _roles(function, arrays, count, *keywords)
    if dtype is not None and values[dtype] is not None:
        return list(map(_as_option, values))  # they go straight to that dtype
    entered = [
        _as_operand(x) if is_one or type(x) is np.ndarray else _as_option(x)
        for x, is_one in zip(values, is_operand)
    ]
    if promoted := getattr(function, "promoted_in_32_bits", None):
        entered[:count] = promoted(entered[:count])
    if not leading or not is_weak(entered[leading[0]]):
        return entered
    # A ufunc of Python integers keeps 64 bits, so that a result that does not fit raises.
    return _with_a_width(entered, leading, "cf" if promoted else "cfi")


def _leaving(result: R, given: Sequence[object], entered: Sequence[object]) -> R:
    """The result of a call, in 32 bits."""
    if isinstance(result, Array) and result.dtype not in NARROWER:
        return result
    if isinstance(result, np.dtype):
        return cast("R", NARROWER.get(result, result))
    # Arithmetic on arrays wraps round, as it would have in 32 bits.
    is_checked = not any(isinstance(x, Array) and not x.weak for x in given)
    leaves, structure = pytree.flatten(result)
    if not is_checked and any(map(_is_wide_integer, leaves)):
        for x in filter(_is_wide_integer, entered):  # one that did not fit on the way in
            if not isinstance(x, Array) or x.is_plain:
                _require_fit(np.asarray(x))
    narrow = (narrowed(y, is_checked) if isinstance(y, Array) else y for y in leaves)
    return cast("R", structure.unflatten(narrow))


def _is_single(x: object) -> bool:
    """Whether it is the usual operand, which enters as it is."""
    return isinstance(x, Array) and x.type.dtype is FLOAT32 and not x.weak


def in_32_bits(
    function: Callable[..., R],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    arrays: int = 0,
) -> R:
    """Call a function. Its results have 64 bits only if an `Array` or a named dtype had.

    `arrays` is as for `planned`: if those arguments are weak, so is the result.
    """
    given = (*args, *kwargs.values())
    is_ready = all(map(_is_single, given))
    is_wide = not is_ready and any(map(_asks_for_64_bits, given))
    state.narrows = False
    try:
        if is_ready:
            return _leaving(function(*args, **kwargs), given, given)
        entered = (
            [*map(_as_option, given)] if is_wide else _entering(function, given, kwargs, arrays)
        )
        result = function(*entered[: len(args)], **dict(zip(kwargs, entered[len(args) :])))
        if is_wide:
            return result
        result = _leaving(result, given, entered)
        is_of_numbers = arrays and args and is_weak(args[0])
        if is_of_numbers and has_only_numbers(args[:arrays], given[arrays:]):
            return weakened(result, _NARROW_DEFAULTS)
        return result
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
