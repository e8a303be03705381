"""NumPy's own functions, called on funcarr's arrays.

NumPy computes on concrete arrays itself. Given a tracer, a call goes to the function of the same
name in `funcarr.numpy`, or raises where there is none.
"""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

import numpy as np

from funcarr.core.array import Array
from funcarr.core.errors import TracerValueError, error
from funcarr.core.tracer import Tracer
from funcarr.core.types import NDArray
from funcarr.numpy.conversion import asarray
from funcarr.numpy.faithful import AS_IN_NUMPY
from funcarr.numpy.mutable import MutableTracer, made_by_numpy, may_be_view, snapshots

Function = Callable[..., object]

_MADE_FOR_WRITING = {np.copy, np.empty_like, np.full_like, np.ones_like, np.zeros_like}
_WRITING = {np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask}
_LAYOUT_OPTIONS = {"order", "subok"}
# `ndarray + x` calls one of these, just as `numpy.add(ndarray, x)` does.
_OPERATORS = {
    np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.divmod, np.power,
    np.matmul, np.left_shift, np.right_shift, np.bitwise_and, np.bitwise_or, np.bitwise_xor,
    np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal,
}  # fmt: skip

_counterparts: dict[object, Function] = {}


def teach(theirs: ModuleType, ours: ModuleType) -> None:
    """Pair the functions of one of NumPy's modules with those of the same name."""
    for name in ours.__all__:
        function, counterpart = vars(theirs).get(name), getattr(ours, name)
        if callable(function) and function is not counterpart and function not in _WRITING:
            _counterparts[function] = AS_IN_NUMPY.get(function, counterpart)


def counterpart(function: Function) -> Function | None:
    """What stands for one of NumPy's functions. It takes the same arguments, and never writes."""
    if (ours := _counterparts.get(function)) is None:
        return None
    if not isinstance(function, np.ufunc):
        return lambda *args, **kwargs: _apply(function, ours, args, kwargs)
    name = function.__name__
    return lambda *args, **kwargs: (
        _apply_ufunc(name, function, "__call__", args, kwargs) if kwargs else ours(*args)
    )


def array_ufunc(x: Any, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> object:
    """`x.__array_ufunc__`."""
    is_plain_call = method == "__call__" and not kwargs
    if is_plain_call and ufunc in _OPERATORS and isinstance(inputs[0], np.ndarray | np.generic):
        return _as_operator(ufunc, inputs[0], x)
    name = ufunc.__name__ + f".{method}" * (method != "__call__")
    targets = inputs[:1] if method == "at" else kwargs.get("out", ())
    if method == "__call__" and [type(target) for target in targets] == [MutableTracer]:
        options = {key: value for key, value in kwargs.items() if key != "out"}
        targets[0].write(_apply_ufunc(name, ufunc, method, snapshots(inputs), options))
        return targets[0]
    _require_writable(name, *targets)
    if not _holds_tracer((*inputs, *kwargs.values())):
        return _on_numpy(getattr(ufunc, method), inputs, kwargs)
    if targets:
        raise _not_stored(name)
    return made_by_numpy(_apply_ufunc(name, ufunc, method, snapshots(inputs), kwargs), True)


def _as_operator(ufunc: np.ufunc, left: NDArray | np.generic, x: Array) -> object:
    """`ndarray + x` is an `Array`, which NumPy code may yet take for one of its own."""
    if x.recorder is None:
        try:
            return _counterparts[ufunc](left, x)
        except TypeError:  # such as for strings or dates, where NumPy has the last word
            return _on_numpy(ufunc, (left, x), {})
    result = _counterparts[ufunc](left, x.snapshot())
    if isinstance(x, MutableTracer):
        return made_by_numpy(result, x.is_certain)
    return made_by_numpy(result, False) if left.ndim else result


def array_function(
    x: object, function: Function, types: object, args: tuple[object, ...],
    kwargs: dict[str, object],
) -> object:  # fmt: skip
    """`Array.__array_function__`."""
    name, ours = function.__name__, _counterparts.get(function)
    _require_writable(name, kwargs.get("out"), *args[: function in _WRITING])
    if not _holds_tracer((*args, *kwargs.values())):
        return _on_numpy(getattr(function, "_implementation", function), args, kwargs)
    if function in _WRITING or kwargs.get("out") is not None:
        raise _not_stored(name)
    if ours is None:
        raise _lacking(name)
    given = (
        args if function in (np.nan_to_num, np.apply_along_axis) else snapshots(args)
    )  # may write
    result = _apply(function, ours, given, {key: snapshots(x) for key, x in kwargs.items()})
    if function in _MADE_FOR_WRITING:
        return MutableTracer(result, True)  # even with no axes
    tracers = [x for x in (*args, *kwargs.values()) if isinstance(x, Tracer)]
    bases = tracers if may_be_view(name, args, kwargs) else []
    if len(bases) > 1 and len(bases) == len(args):
        return tuple(made_by_numpy(y, True, base) for y, base in zip(result, bases))
    return made_by_numpy(result, True, *bases[:1])


def _holds_tracer(values: Iterable[object]) -> bool:
    for x in values:
        if isinstance(x, Tracer) or (isinstance(x, list | tuple) and _holds_tracer(x)):
            return True
    return False


def _on_numpy(function: Function, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    return function(*_as_numpy(args), **{key: _as_numpy(x) for key, x in kwargs.items()})


def _as_numpy(x: object) -> Any:
    if isinstance(x, list | tuple):
        return (list if isinstance(x, list) else tuple)(map(_as_numpy, x))
    return np.asarray(x) if isinstance(x, Array) else x


def _apply_ufunc(
    name: str, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]
) -> object:
    ours = _counterparts.get(ufunc) or _special_function(ufunc)
    if ours is None or not hasattr(ours, method):
        raise _lacking(name)
    if method != "__call__" or ufunc.signature or not kwargs:
        return getattr(ours, method)(*inputs, **kwargs)
    for key, value in kwargs.items():
        if key not in ("dtype", *_LAYOUT_OPTIONS) and not (key == "where" and value is True):
            raise _lacking(f"{name}(..., {key}=...)")
    if (dtype := kwargs.get("dtype")) is None:
        return ours(*inputs)
    arrays = list(map(asarray, inputs))
    signature = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
    given = (*(x.dtype for x in arrays), *[None] * ufunc.nout)
    return ours(*map(asarray, arrays, ufunc.resolve_dtypes(given, signature=signature)))


def _special_function(ufunc: np.ufunc) -> Function | None:
    """What stands for one of the ufuncs of `scipy.special`."""
    if (theirs := sys.modules.get("scipy.special")) is None:
        return None
    ours = importlib.import_module("funcarr.scipy.special")
    return next((getattr(ours, n) for n in ours.__all__ if vars(theirs).get(n) is ufunc), None)


@functools.cache
def _parameters(function: Function) -> tuple[int | None, list[str], dict[str, object]]:
    """How many positions the two signatures share, NumPy's later ones, and the options we lack."""
    try:
        theirs = inspect.signature(function).parameters
    except ValueError:  # before NumPy 2.4, functions written in C have no signature
        return None, [], {}
    ours = inspect.signature(_counterparts[function]).parameters
    first, second = (
        [name for name, x in found.items() if x.kind <= x.POSITIONAL_OR_KEYWORD]
        for found in (theirs, ours)
    )
    differing = (k for k in range(1, len(first)) if first[k : k + 1] != second[k : k + 1])
    shared = next(differing, None)
    lacking = {name: x.default for name, x in theirs.items() if name not in ours}
    return shared, first[shared:] if shared else [], lacking


def _apply(
    function: Function, ours: Function, args: tuple[object, ...], kwargs: dict[str, object]
) -> Any:
    shared, later, lacking = _parameters(function)
    if shared and len(args) > shared:
        args, kwargs = args[:shared], dict(zip(later, args[shared:])) | kwargs
    options = {}
    for key, value in kwargs.items():
        is_default = value is np._NoValue or (key in lacking and value is lacking[key])
        is_layout = key == "subok" or (key == "order" and function in _MADE_FOR_WRITING)
        if not is_default and not is_layout:
            options[key] = value
    return ours(*args, **options)


def _require_writable(name: str, *targets: object) -> None:
    if any(isinstance(x, Array) for x in targets):
        advice = "Use the result, or `x = x.at[index].set(value)`."
        raise error(TypeError, f"funcarr arrays are immutable, so `{name}` cannot write. {advice}")


def _not_stored(name: str) -> TracerValueError:
    return error(
        TracerValueError,
        f"`{name}` cannot write a traced value into a NumPy array, which would lose its "
        "derivative. Use the result instead: write `a = a + x`, not `a += x` or `out=a`.",
    )


def _lacking(name: str) -> TracerValueError:
    return error(
        TracerValueError,
        f"funcarr has no `{name}`, and the one that was called cannot take a traced array. "
        "Compose it of functions in `funcarr.numpy` and `funcarr.scipy`, or use "
        "`funcarr.pure_callback`, with `funcarr.custom_jvp` if it needs a derivative.",
    )
