"""Reading elements by their positions."""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, from_numpy
from funcarr.core.errors import error
from funcarr.core.modes import UNCHECKED, state
from funcarr.core.types import INT64, UINT64, NDArray, Shape, is_inexact, spliced
from funcarr.eager.direct import REFUSALS, adopted, at_once, is_eager
from funcarr.eager.plans import Plans, planned
from funcarr.lax.indexing import default_fill
from funcarr.lax.promotion import common_shape, promote
from funcarr.numpy.arguments import Axis, along, check_option, lay_along, no_out
from funcarr.numpy.conversion import asarray
from funcarr.numpy.shapes import with_axis
from funcarr.numpy.subscripts import (
    Entry,
    Index,
    Subscript,
    as_entries,
    for_numpy,
    in_bounds,
    parse,
    point_indices,
    unless_unchecked,
)
from funcarr.transforms.scope import may_not_run

__all__ = ["choose", "take", "take_along_axis"]

_plans = Plans()
_BOUNDS = {int, type(None)}
_FAR = 2**62  # beyond the end of any array, and within int64
_MODES: dict[str | None, str] = {
    None: "raise",
    "raise": "raise",
    "promise_in_bounds": "raise",
    "clip": "clip",
    "fill": "fill",
    "drop": "fill",
}


def as_mode(mode: str | None) -> str:
    """What an index that is out of range does: "raise", "clip" or "fill"."""
    check_option("mode", mode, list(_MODES))
    return _MODES[mode]


def reading_mode(mode: str | None, fill_value: ArrayLike | None) -> str | None:
    """A `fill_value` implies the mode "fill"."""
    return "fill" if mode is None and fill_value is not None else mode


def _taking_mode(mode: str | None) -> str | None:
    """With checks off, `take` fills by default, as JAX's does, where an index would clip."""
    return "fill" if mode is None and state.options & UNCHECKED else mode


def resolve(
    shape: Shape, entries: Sequence[Entry], mode: str, wraps: bool
) -> tuple[Subscript, list[Any], Array | None]:
    """The subscript, its picks with positions for its arrays, and what is valid of its `core`."""
    mode = unless_unchecked(mode, "clip")
    if mode != "raise" or not wraps or (may_not_run() and _is_refused(shape, entries)):
        entries = [from_numpy(max(-_FAR, min(e, _FAR))) if type(e) is int else e for e in entries]
    subscript, arrays = parse(shape, entries)
    picks, valid = list(subscript.picks), None
    for axis, index in zip([k for k, pick in enumerate(picks) if pick is None], arrays):
        picks[axis], ok = in_bounds(index, axis, shape[axis], mode, wraps)  # type: ignore[call-overload]
        if ok is not None:
            valid, end = ok if valid is None else valid & ok, subscript.places[axis]
    if valid is not None:
        valid = lay_along(valid, subscript.core, range(end - valid.ndim, end))
    return subscript, picks, valid


def _is_refused(shape: Shape, entries: Sequence[Entry]) -> bool:
    try:
        parse(shape, entries)
    except IndexError:
        return True
    return False


def getitem(x: Array, index: Index) -> Array:
    """`x[index]`."""
    if x.is_plain and is_eager():
        try:
            return adopted(_read_on_numpy(x.buffer, index))
        except REFUSALS:
            pass  # what follows either can, or says why not
    key = index if type(index) is int else _static_key(index)
    if key is None:
        if isinstance(index, Array | np.ndarray) and index.dtype.kind == "i" and x.shape and x.size:
            return p.gather(x, in_bounds(asarray(index), 0, len(x))[0], batch=0)  # some rows
        return read(x, as_entries(index))
    signature = x.type, key, state.options
    if plan := _plans.get(signature):
        return plan.apply_to(x)  # type: ignore[no-any-return]
    reading = functools.partial(read, entries=as_entries(index))
    return _plans.miss(signature, reading, x, equivalent=operator.itemgetter(index))


def _read_on_numpy(data: NDArray, index: Index) -> Any:
    if type(index) is tuple:
        return data[tuple(map(for_numpy, index))]
    entry = for_numpy(index)
    names_rows = data.ndim > 1 and type(entry) is np.ndarray and entry.dtype.kind == "i"
    # `take` copies short rows several times as quickly.
    return data.take(entry, 0) if names_rows and entry.ndim and data.flags.carray else data[entry]


def _static_key(index: Index) -> tuple[object, ...] | None:
    """A key for an index made of Python integers, slices of them, None and the ellipsis."""
    parts: list[object] = []
    for entry in index if type(index) is tuple else (index,):
        if type(entry) is slice:
            entry = start, stop, step = entry.start, entry.stop, entry.step
            if not (type(start) in _BOUNDS and type(stop) in _BOUNDS and type(step) in _BOUNDS):
                return None
        elif type(entry) not in _BOUNDS and entry is not ...:
            return None
        parts.append(entry)
    return tuple(parts)


def read(
    x: Array, entries: Sequence[Entry], mode: str = "raise", fill_value: ArrayLike | None = None,
    wraps: bool = True,
) -> Array:  # fmt: skip
    """What the entries of an index select."""
    subscript, picks, valid = resolve(x.type.shape, entries, mode, wraps)
    if 0 in subscript.core:
        return p.zeros(x.type.with_shape(subscript.shape))
    if subscript.window is not None:
        x = p.take_window(x, window=subscript.window)
    if None in subscript.picks:
        kept = [k for k, pick in enumerate(picks) if type(pick) is not int]
        shape = tuple(x.shape[k] for k in kept)
        picks = [range(x.shape[k]) if type(picks[k]) is range else picks[k] for k in kept]
        indices, batch = point_indices(
            shape, picks, [subscript.places[k] for k in kept], subscript.core
        )
        x = _filled(p.gather(p.reshape_to(x, shape), *indices, batch=batch), valid, fill_value)
    return p.reshape_to(x, subscript.shape)


def _filled(x: Array, valid: Array | None, fill_value: ArrayLike | None) -> Array:
    if valid is None:
        return x
    fill = asarray(default_fill(x.dtype) if fill_value is None else fill_value, x.dtype)
    if fill.ndim:
        raise error(ValueError, f"`fill_value` must be a scalar, not {fill.type}")
    return p.select(valid, x, fill)


def as_indices(indices: ArrayLike) -> Array:
    """An array of integers."""
    index = asarray(indices)
    if is_inexact(index.dtype) and index.size:
        raise error(TypeError, f"indices must be integers, not {index.type}")
    return index if index.dtype.kind in "iu" else p.cast(index, INT64)


def numpy_mode(index: Array, extent: int, mode: str | None) -> tuple[Array, str, bool]:
    """NumPy's "wrap" and "clip", in which negative indices clip to 0, as `resolve`'s options."""
    if mode == "wrap":
        wide = index if index.itemsize == 8 else p.cast(index, INT64)
        return wide % max(extent, 1), "raise", False
    return index, as_mode(mode), mode != "clip"


def take(
    a: ArrayLike, indices: ArrayLike, axis: int | None = None, out: None = None,
    mode: str | None = None, unique_indices: bool = False, indices_are_sorted: bool = False,
    fill_value: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """The elements at these positions along an axis, or in the flattened array.

    An index that is out of range raises `IndexError`, unless `mode` is "clip", "wrap" or "fill".
    `unique_indices` and `indices_are_sorted` are promises that change no result.

    >>> import funcarr.numpy as np
    >>> np.take(np.array([10, 20, 30]), np.array([0, 7]), mode="clip")
    Array([10, 30], dtype=int64)
    """
    no_out(out)
    (x, axis), mode = with_axis(a, axis), reading_mode(mode, fill_value)
    if type(indices) is int and _taking_mode(mode) is None:
        return x[along(axis, indices)]
    index = as_indices(indices)
    if mode in (None, "raise", "wrap", "clip") and index.dtype != UINT64:
        # NumPy wraps one period at a time, so it is given only those that are in range.
        found = at_once(_take_on_numpy, x, index, axis, "clip" if mode == "clip" else "raise")
        if found is not None:
            return found
    index, mode, wraps = numpy_mode(index, x.shape[axis], _taking_mode(mode))
    return read(x, along(axis, index), mode, fill_value, wraps)


def _take_on_numpy(
    data: NDArray, index: NDArray, axis: int, mode: Literal["raise", "wrap", "clip"]
) -> NDArray:
    if data.flags.c_contiguous or mode == "clip":
        return data.take(index, axis, mode=mode)
    return data[along(axis, index)]  # `take` would copy all of it first


def along_axis(arr: ArrayLike, indices: ArrayLike, axis: int | None) -> tuple[Array, Array, int]:
    """The arguments of `take_along_axis` and `put_along_axis`, checked."""
    (x, axis), index = with_axis(arr, axis), as_indices(indices)
    if index.ndim != x.ndim:
        shapes = f"{index.shape} and {x.shape}"
        raise error(ValueError, f"the indices and the array need as many axes, not shapes {shapes}")
    return x, index, axis


def _has_only_signed_indices(*args: object, axis: Axis = None, **options: object) -> bool:
    is_plain_call = len(args) in (2, 3) and not options
    return is_plain_call and isinstance(args[1], Array | np.ndarray) and args[1].dtype.kind == "i"


@planned(2, lambda x, i, axis=-1: np.take_along_axis(x, i, axis), _has_only_signed_indices)
def take_along_axis(
    arr: ArrayLike, indices: ArrayLike, axis: int | None = -1, mode: str | None = None,
    fill_value: ArrayLike | None = None, *, wrap_negative_indices: bool = True,
) -> Array:  # fmt: skip
    """From each row along an axis, the elements that the same row of `indices` names.

    >>> import funcarr.numpy as np
    >>> np.take_along_axis(np.array([[1, 2], [3, 4]]), np.array([[1], [0]]), axis=1)
    Array([[2],
           [3]], dtype=int64)
    """
    x, index, axis = along_axis(arr, indices, axis)
    mode = as_mode(_taking_mode(reading_mode(mode, fill_value)))
    index, valid = in_bounds(index, axis, x.shape[axis], mode, wrap_negative_indices)
    shape = common_shape(spliced(x.shape, axis, 1), index.shape)
    batch = [k for k in range(x.ndim) if k != axis and x.shape[k] == shape[k]]
    order = [*batch, *p.other_axes(x.ndim, batch)]  # where `x` broadcasts, there are more points
    rows = p.reshape_to(p.permute(x, order), tuple(x.shape[k] for k in [*batch, axis]))
    taken = p.gather(rows, p.permute(p.broadcast_to(index, shape), order), batch=len(batch))
    taken = p.permute(taken, map(order.index, range(x.ndim)))
    return _filled(taken, None if valid is None else p.broadcast_to(valid, shape), fill_value)


@planned(2)
def choose(
    a: ArrayLike, choices: Iterable[ArrayLike], out: None = None, mode: str = "raise"
) -> Array:
    """For each element, the value of the choice that `a` names there."""
    no_out(out)
    check_option("mode", mode, ("raise", "wrap", "clip"))
    index, options = as_indices(a), promote(*choices)
    shape = common_shape(index.shape, *(x.shape for x in options))
    if mode == "raise":
        ok, message = (index >= 0) & (index < len(options)), "invalid entry {} in choice array"
        index = p.checked(index, ok, ValueError, message, p.cast(index, INT64))
    index, mode, wraps = numpy_mode(index, len(options), mode)
    table = p.concatenate(
        [p.reshape_to(p.broadcast_to(x, shape), (*shape, 1)) for x in options], len(shape)
    )
    index = p.broadcast_to(in_bounds(index, 0, len(options), mode, wraps)[0], shape)
    return p.gather(table, index, batch=len(shape))
