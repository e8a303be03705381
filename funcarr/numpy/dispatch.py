"""NumPy's own functions, called on funcarr's arrays.

A call goes to the function of the same name in `funcarr.numpy`. Where there is none, or it refuses
the arguments, NumPy computes on concrete arrays, and traced ones raise.
"""

import functools
import importlib
import inspect
import opcode
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from funcarr.core.array import Array
from funcarr.core.errors import TracerValueError, error
from funcarr.core.tracer import Tracer
from funcarr.numpy.conversion import asarray
from funcarr.numpy.shapes import broadcast_to

__all__ = ["array_function", "array_ufunc", "teach"]

Function = Callable[..., Any]

# These write to what NumPy returns, or hand it to C, so for concrete arrays they get NumPy's own.
_NEED_NUMPY = {
    "matplotlib", "mpl_toolkits", "numpy", "pandas", "scipy", "seaborn", "skimage", "sklearn",
    "statsmodels", "xarray",
}  # fmt: skip
_MADE_FOR_WRITING = {np.copy, np.empty_like, np.full_like, np.ones_like, np.zeros_like}
_WRITING = {np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask}
# Where the default in `funcarr.numpy`, which is JAX's, gives other values than NumPy's.
_DEFAULTS: dict[Any, dict[str, Any]] = {
    function: {"symmetrize_input": False}
    for function in (np.linalg.cholesky, np.linalg.eigh, np.linalg.eigvalsh)
}
_SHAPED_BY_VALUES: dict[Any, dict[str, Any]] = {  # the same, where only concrete arrays can follow
    np.linalg.lstsq: {"numpy_resid": True},
    np.polydiv: {"trim_leading_zeros": True},
}
_LAYOUT_OPTIONS = {"order", "subok"}
_OPERATORS = {opcode.opmap["BINARY_OP"], opcode.opmap["COMPARE_OP"]}
_REFUSALS = (TypeError, ValueError, NotImplementedError)

_counterparts: dict[Any, Function] = {}


def teach(theirs: Any, ours: Any) -> None:
    """Pair the functions of one of NumPy's modules with those of the same name."""
    for name in ours.__all__:
        function, counterpart = vars(theirs).get(name), getattr(ours, name)
        if callable(function) and function is not counterpart and function not in _WRITING:
            _counterparts[function] = counterpart


def array_ufunc(
    x: Array, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """`x.__array_ufunc__`."""
    if x.recorder and not kwargs and method == "__call__" and (ours := _counterparts.get(ufunc)):
        return ours(*inputs)
    name, caller = ufunc.__name__ + f".{method}" * (method != "__call__"), sys._getframe(2)
    targets = inputs[:1] if method == "at" else kwargs.get("out", ())
    _require_writable(name, *targets)
    is_operator = caller.f_code.co_code[caller.f_lasti] in _OPERATORS
    if _holds_tracer((*inputs, *kwargs.values())):
        if targets and is_operator:
            return _rebound(ufunc, inputs, _references(inputs) <= _references_of_one_name())
        if targets:
            raise _not_stored(name)
        return _apply_ufunc(name, ufunc, method, inputs, kwargs)
    if not targets and ufunc in _counterparts and (is_operator or not _needs_numpy(caller)):
        try:
            return _apply_ufunc(name, ufunc, method, inputs, kwargs)
        except _REFUSALS:
            pass  # NumPy has the last word
    return _on_numpy(getattr(ufunc, method), inputs, kwargs)


def array_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`Array.__array_function__`."""
    name, ours = function.__name__, _counterparts.get(function)
    _require_writable(name, kwargs.get("out"), *args[: function in _WRITING])
    if _holds_tracer((*args, *kwargs.values())):
        if function in _WRITING or kwargs.get("out") is not None:
            raise _not_stored(name)
        if ours is None:
            raise _lacking(name)
        return _apply(function, ours, args, kwargs)
    if ours and function not in _MADE_FOR_WRITING and not _needs_numpy(sys._getframe(2)):
        try:
            return _apply(function, ours, args, kwargs | _SHAPED_BY_VALUES.get(function, {}))
        except _REFUSALS:
            pass
    return _on_numpy(getattr(function, "_implementation", function), args, kwargs)


def _needs_numpy(caller: FrameType) -> bool:
    return caller.f_globals.get("__name__", "").partition(".")[0] in _NEED_NUMPY


def _holds_tracer(values: Any) -> bool:
    for x in values:
        if isinstance(x, Tracer) or (isinstance(x, list | tuple) and _holds_tracer(x)):
            return True
    return False


def _on_numpy(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*_as_numpy(args), **{key: _as_numpy(x) for key, x in kwargs.items()})


def _as_numpy(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return (list if isinstance(x, list) else tuple)(map(_as_numpy, x))
    return np.asarray(x) if isinstance(x, Array) else x


def _apply_ufunc(
    name: str, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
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
def _parameters(function: Any) -> tuple[int | None, list[str], dict[str, Any]]:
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


def _apply(function: Any, ours: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    shared, later, lacking = _parameters(function)
    if shared and len(args) > shared:
        args, kwargs = args[:shared], dict(zip(later, args[shared:])) | kwargs
    options = dict(_DEFAULTS.get(function, ()))
    for key, value in kwargs.items():
        is_default = value is np._NoValue or (key in lacking and value is lacking[key])
        is_layout = key == "subok" or (key == "order" and function in _MADE_FOR_WRITING)
        if not is_default and not is_layout:
            options[key] = value
    return ours(*args, **options)


def _rebound(ufunc: np.ufunc, inputs: tuple[Any, ...], has_one_name: bool) -> Any:
    """`ndarray += tracer`. Python binds the name to the result, which other names would miss."""
    target = inputs[0]
    if not (has_one_name and target.flags.owndata and ufunc in _counterparts):
        raise _not_stored(ufunc.__name__)
    result = _counterparts[ufunc](*inputs)
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise error(TypeError, f"a {result.type} cannot update an array of {target.dtype} in place")
    return asarray(broadcast_to(result, target.shape), target.dtype)


def _references(inputs: tuple[Any, ...]) -> int:
    return sys.getrefcount(inputs[0])


@functools.cache
def _references_of_one_name() -> int:
    """What `_references` finds for an array that only one variable holds, on this interpreter."""

    class Probe:
        def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> int:
            return _references(inputs)

    found: Any = np.zeros(1)
    found += Probe()
    return int(found)


def _require_writable(name: str, *targets: Any) -> None:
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
        f"funcarr has no `{name}`, and NumPy's cannot take a traced array: it would lose the "
        "derivative. Compose it of functions in `funcarr.numpy`, or use `funcarr.pure_callback`.",
    )
