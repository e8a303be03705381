"""The methods of binary ufuncs, such as `add.reduce` and `subtract.outer`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.types import BOOL
from funcarr.numpy import logic, reductions, ufuncs
from funcarr.numpy.arguments import as_axis, no_out, not_in_place
from funcarr.numpy.conversion import asarray

__all__: list[str] = []

Function = Callable[..., Array]


def _outer(ufunc: Function, a: ArrayLike, b: ArrayLike, /) -> Array:
    x, y = asarray(a), asarray(b)
    return ufunc(p.reshape_to(x, x.shape + (1,) * y.ndim), y)


def _reduce(
    reduction: Function, default: Any, a: ArrayLike, axis: Any = 0, dtype: Any = None,
    out: None = None, keepdims: bool = False, initial: ArrayLike = None, where: ArrayLike = None,
) -> Array:  # fmt: skip
    x = asarray(a, default if dtype is None else dtype)
    y = reduction(x, axis, out=out, keepdims=keepdims, initial=initial, where=where)
    return asarray(y, dtype)


def _accumulate(
    running: Function, default: Any, a: ArrayLike, axis: int = 0, dtype: Any = None,
    out: None = None,
) -> Array:  # fmt: skip
    no_out(out)
    x = asarray(a, default if dtype is None else dtype)
    return asarray(running(x, axis=as_axis(axis, x.ndim)), dtype)


def _at(name: str, a: ArrayLike, indices: Any, b: ArrayLike, /, *, inplace: bool = True) -> Array:
    not_in_place("at", inplace)
    return getattr(asarray(a).at[indices], name)(b)  # type: ignore[no-any-return]


def _all(x: Array, axis: Any, initial: ArrayLike, **options: Any) -> Array:
    return reductions.min(x, axis, initial=True if initial is None else initial, **options)


def _any(x: Array, axis: Any, initial: ArrayLike, **options: Any) -> Array:
    return reductions.max(x, axis, initial=False if initial is None else initial, **options)


_running_max, _running_min = (partial(f, reverse=False) for f in (p.cummax, p.cummin))
_WITH_OUTER = {
    ufuncs: "add arctan2 bitwise_and bitwise_or bitwise_xor divide floor_divide fmax fmin gcd "
    "hypot lcm logaddexp maximum minimum multiply power remainder subtract",
    logic: "equal greater greater_equal less less_equal logical_and logical_or logical_xor "
    "not_equal",
}
_FOLDS: list[tuple[Any, Function, Function, Any]] = [
    (ufuncs.add, reductions.sum, reductions.cumsum, None),
    (ufuncs.multiply, reductions.prod, reductions.cumprod, None),
    (ufuncs.maximum, reductions.max, _running_max, None),
    (ufuncs.minimum, reductions.min, _running_min, None),
    (logic.logical_and, _all, _running_min, BOOL),
    (logic.logical_or, _any, _running_max, BOOL),
]
_UPDATES = {"maximum": "max", "minimum": "min", **{n: n for n in ("add", "subtract", "multiply")}}

for _module, _names in _WITH_OUTER.items():
    for _name in _names.split():
        _ufunc = getattr(_module, _name)
        _ufunc.outer = partial(_outer, _ufunc)
for _ufunc, _reduction, _running, _dtype in _FOLDS:
    _ufunc.reduce = partial(_reduce, _reduction, _dtype)
    _ufunc.accumulate = partial(_accumulate, _running, _dtype)
for _name, _update in _UPDATES.items():
    getattr(ufuncs, _name).at = partial(_at, _update)
