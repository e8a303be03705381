"""The methods of binary ufuncs, such as `add.reduce` and `subtract.at`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.types import BOOL, DType, DTypeLike
from funcarr.numpy import logic, reductions, ufuncs
from funcarr.numpy.arguments import Axis, as_axis, no_out, not_in_place
from funcarr.numpy.conversion import asarray
from funcarr.numpy.lifting import Ufunc
from funcarr.numpy.subscripts import Index

Function = Callable[..., Array]


def _reduce(
    reduction: Function, default: DType | None, a: ArrayLike, axis: Axis = 0,
    dtype: DTypeLike | None = None, out: None = None, keepdims: bool = False,
    initial: ArrayLike | None = None, where: ArrayLike | None = None,
) -> Array:  # fmt: skip
    x = asarray(a, default if dtype is None else dtype)
    y = reduction(x, axis, out=out, keepdims=keepdims, initial=initial, where=where)
    return asarray(y, dtype)


def _accumulate(
    running: Function, default: DType | None, a: ArrayLike, axis: int = 0,
    dtype: DTypeLike | None = None, out: None = None,
) -> Array:  # fmt: skip
    no_out(out)
    x = asarray(a, default if dtype is None else dtype)
    return asarray(running(x, axis=as_axis(axis, x.ndim)), dtype)


def _at(name: str, a: ArrayLike, indices: Index, b: ArrayLike, /, *, inplace: bool = True) -> Array:
    not_in_place("at", inplace)
    return getattr(asarray(a).at[indices], name)(b)  # type: ignore[no-any-return]


def _all(x: Array, axis: Axis, initial: ArrayLike | None, **options: Any) -> Array:
    return reductions.min(x, axis, initial=True if initial is None else initial, **options)


def _any(x: Array, axis: Axis, initial: ArrayLike | None, **options: Any) -> Array:
    return reductions.max(x, axis, initial=False if initial is None else initial, **options)


_running_max, _running_min = (partial(f, reverse=False) for f in (p.cummax, p.cummin))
_FOLDS: list[tuple[Ufunc, Function, Function, DType | None]] = [
    (ufuncs.add, reductions.sum, reductions.cumsum, None),
    (ufuncs.multiply, reductions.prod, reductions.cumprod, None),
    (ufuncs.maximum, reductions.max, _running_max, None),
    (ufuncs.minimum, reductions.min, _running_min, None),
    (logic.logical_and, _all, _running_min, BOOL),
    (logic.logical_or, _any, _running_max, BOOL),
]
_UPDATES = {"maximum": "max", "minimum": "min", **{n: n for n in ("add", "subtract", "multiply")}}

for _ufunc, _reduction, _running, _dtype in _FOLDS:
    _ufunc.reduce = partial(_reduce, _reduction, _dtype)
    _ufunc.accumulate = partial(_accumulate, _running, _dtype)
for _name, _update in _UPDATES.items():
    getattr(ufuncs, _name).at = partial(_at, _update)
