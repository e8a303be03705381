"""Understanding NumPy's index expressions, without touching the array that they index."""

import functools
import operator
from collections.abc import Hashable, Sequence
from types import EllipsisType
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, from_numpy, scalar
from funcarr.core.errors import error
from funcarr.core.modes import UNCHECKED, state
from funcarr.core.tracer import Tracer
from funcarr.core.types import BOOL, INT64, UINT64, Shape
from funcarr.eager.direct import adopted
from funcarr.lax.promotion import common_shape
from funcarr.numpy.arguments import lay_along
from funcarr.numpy.conversion import asarray
from funcarr.transforms.scope import may_not_run

Index: TypeAlias = "SupportsIndex | slice | EllipsisType | ArrayLike | tuple[Index, ...] | None"
"""What may stand between an array's brackets."""
Entry: TypeAlias = int | slice | EllipsisType | Array | None
"""One part of an index, once it has been converted."""

_MASK_USE = "Indexing with a boolean mask, whose result has a length that depends on it,"
_SLICE_USE = "A slice (`funcarr.lax.dynamic_slice` takes a traced start)"
_INVALID = (
    "only integers, slices (`:`), ellipsis (`...`), None and integer or boolean arrays are valid "
    "indices, not {}"
)
_WHOLE = (None, None, None)
_BASIC = {int, slice, type(None), type(...)}


class _Points(NamedTuple):
    """What a `Subscript` needs to know of an index array."""

    shape: Shape
    mask_extent: int | None = None  # the length that its axis must have, if it came from a mask
    takes_axis: bool = True  # a lone True or False indexes none


class Subscript(NamedTuple):
    """What an index selects from arrays of one shape."""

    picks: tuple[range | int | None, ...]
    """For each axis: a slice, a position, or None for an index array."""
    places: tuple[int, ...]
    """For each axis, where its slice lies in `core`, or where its array's axes end."""
    window: p.Window | None
    """The slices and positions together, unless they select everything."""
    core: Shape
    """The result's shape, without the axes that None adds."""
    shape: Shape


def as_entries(index: Index) -> list[Entry]:
    """An index as a list of ints, slices, None, `...` and integer or boolean `Array`s."""
    return list(map(_as_entry, index)) if isinstance(index, tuple) else [_as_entry(index)]


def _as_entry(entry: Any) -> Any:
    if type(entry) in _BASIC:
        return entry
    if not isinstance(entry, Array | np.ndarray | bool) and hasattr(entry, "__index__"):
        return operator.index(entry)
    try:
        x = asarray(entry)
    except TypeError:
        raise error(IndexError, _INVALID.format(type(entry).__name__)) from None
    if x.dtype.kind in "biu":
        return x
    if not x.size and isinstance(entry, list | tuple):
        return from_numpy(entry, INT64)
    raise error(IndexError, _INVALID.format(x.type))


def for_numpy(entry: Any) -> Any:
    """An entry as NumPy takes it. `TypeError` if it is not at hand, or NumPy would misread it."""
    if type(entry) in _BASIC:
        return entry
    data = entry.buffer if type(entry) is Array else entry
    if type(data) is not np.ndarray:
        if isinstance(entry, Array):
            raise TypeError
        is_plain_list = type(entry) is list and set(map(type, entry)) == {int}
        return for_numpy(np.array(entry) if is_plain_list else _as_entry(entry))
    if data.dtype.kind in "ib" or (data.dtype.kind == "u" and data.itemsize < 8):
        return data
    raise TypeError  # a large uint64 would count from the end


def parse(shape: Shape, entries: Sequence[Entry]) -> tuple[Subscript, list[Array]]:
    """The subscript, and the arrays of integers that it leaves open, not yet checked."""
    key: list[Hashable] = []
    arrays = []
    for entry in entries:
        if type(entry) is slice:
            key.append((_bound(entry.start), _bound(entry.stop), _bound(entry.step)))
        elif not isinstance(entry, Array):
            key.append(entry)
        elif entry.dtype != BOOL:
            key.append(_Points(entry.shape))
            arrays.append(entry)
        elif entry.ndim:
            found = np.nonzero(entry.concrete(_MASK_USE))
            key += [_Points(found[0].shape, extent) for extent in entry.shape]
            arrays += map(adopted, found)
        else:
            key.append(_Points((int(entry.concrete(_MASK_USE)),), takes_axis=False))
    return _subscript(shape, tuple(key)), arrays


def _bound(value: SupportsIndex | None) -> int | None:
    if value is None or type(value) is int:
        return value
    return operator.index(value.concrete(_SLICE_USE) if isinstance(value, Array) else value)


def _takes_axis(entry: object) -> bool:
    return entry.takes_axis if type(entry) is _Points else entry is not None and entry is not ...


def _without_ellipsis(shape: Shape, key: tuple[Hashable, ...]) -> list[Hashable]:
    """The entries with one for every axis. An ellipsis stays, as it parts index arrays."""
    if key.count(...) > 1:
        raise error(IndexError, "an index can only have a single ellipsis ('...')")
    used = sum(map(_takes_axis, key))
    if used > len(shape):
        raise error(IndexError, f"too many indices: {used} for an array of shape {shape}")
    gap = key.index(...) if ... in key else len(key)
    return [*key[:gap], *[_WHOLE] * (len(shape) - used), *key[gap:]]


def _points(entries: list[Hashable]) -> tuple[Shape, int]:
    """The index arrays' common shape, and the entry in whose place the result has it."""
    shapes = [entry.shape for entry in entries if type(entry) is _Points]
    if not shapes:
        return (), 0
    try:
        shape = common_shape(*shapes)
    except ValueError:
        message = f"shape mismatch: index arrays of shapes {shapes} cannot be broadcast together"
        raise error(IndexError, message) from None
    found = [k for k, entry in enumerate(entries) if type(entry) in (int, _Points)]
    return shape, found[0] if found[-1] - found[0] < len(found) else 0


def _pick(entry: Any, axis: int, extent: int) -> range | int | None:
    if type(entry) is int:
        if not -extent <= entry < extent:
            raise p.Failure(IndexError, out_of_bounds(axis, extent)).exception(entry)
        return entry % extent
    if type(entry) is not _Points:
        return range(extent)[slice(*entry)]
    if entry.mask_extent not in (None, 0, extent):  # NumPy lets an empty mask fit any axis
        sizes = f"its size is {extent}, and the mask's {entry.mask_extent}"
        raise error(IndexError, f"boolean index did not match the array along axis {axis}: {sizes}")
    return None


@functools.lru_cache(1 << 14)
def _subscript(shape: Shape, key: tuple[Hashable, ...]) -> Subscript:
    entries = _without_ellipsis(shape, key)
    points, points_at = _points(entries)
    picks: list[Any] = []
    places = []
    core: list[int] = []
    result: list[int] = []
    points_end = 0
    for k, entry in enumerate(entries):
        if k == points_at:
            core += points
            result += points
            points_end = len(core)
        if entry is None:
            result.append(1)
        elif _takes_axis(entry):
            picks.append(pick := _pick(entry, len(picks), shape[len(picks)]))
            places.append(len(core) if type(pick) is range else points_end)
            if type(pick) is range:
                core.append(len(pick))
                result.append(len(pick))
    window = tuple(
        range(n) if pick is None else range(pick, pick + 1) if type(pick) is int else pick
        for pick, n in zip(picks, shape)
    )
    is_whole = window == p.whole_window(shape)
    return Subscript(
        tuple(picks), tuple(places), None if is_whole else window, tuple(core), tuple(result)
    )


def out_of_bounds(axis: int, extent: int) -> str:
    """The message, with `{}` for the index."""
    return f"index {{}} is out of bounds for axis {axis} with size {extent}"


def unless_unchecked(mode: str, instead: str) -> str:
    return instead if mode == "raise" and state.options & UNCHECKED else mode


def in_bounds(
    index: Array, axis: int, extent: int, mode: str = "raise", wraps: bool = True
) -> tuple[Array, Array | None]:
    """Integers as int64 positions along an axis, and for "fill" and "drop" which were in range.

    With `wraps`, negative integers count from the end.
    """
    mode = unless_unchecked(mode, "clip")
    if mode == "raise" or (mode == "clip" and not extent):
        if not isinstance(index, Tracer):
            try:
                return _known_in_bounds(index, axis, extent, wraps), None
            except IndexError:
                if not may_not_run():
                    raise
        mode = "raise"
    given = p.cast(index.clip(max=2**63 - 1) if index.dtype == UINT64 else index, INT64)
    wrapped = given
    if wraps and index.dtype.kind == "i":
        wrapped = p.select(given < 0, given + extent, given)
    if mode == "clip":
        return wrapped.clip(0, extent - 1), None
    ok = (wrapped >= 0) & (wrapped < extent)
    if mode == "raise":
        return p.checked(wrapped, ok, IndexError, out_of_bounds(axis, extent), given), None
    return p.gate(ok, wrapped), ok


def _known_in_bounds(index: Array, axis: int, extent: int, wraps: bool) -> Array:
    values = index.concrete("indexing")
    low, high = (int(values.min()), int(values.max())) if values.size else (0, -1)
    if low < -extent * wraps or high >= extent:
        raise p.Failure(IndexError, out_of_bounds(axis, extent)).exception(
            high if high >= extent else low
        )
    if low < 0:
        return from_numpy(values.astype(INT64) % extent)
    return index if index.dtype == INT64 else from_numpy(values, INT64)


def point_indices(
    shape: Shape, picks: Sequence[Any], places: Sequence[int], core: Shape
) -> tuple[list[Array], int]:
    """The indices and the `batch` with which a gather or scatter selects the shape `core`.

    Axes that are taken whole need no index at either end, so nothing is ever transposed.
    """
    is_whole = [type(pick) is range and pick == range(n) for pick, n in zip(picks, shape)]
    start, stop, offset = 0, len(shape), len(core) - len(shape)
    while is_whole[start] and places[start] == start:
        start += 1
    while is_whole[stop - 1] and places[stop - 1] == stop - 1 + offset:
        stop -= 1
    outer = core[: stop + offset]

    def laid_out(pick: Any, place: int) -> Array:
        if type(pick) is int:
            return p.broadcast_to(scalar(pick, INT64), outer)
        if type(pick) is not range:
            return lay_along(pick, outer, range(place - pick.ndim, place))
        steps = p.iota(size=len(pick))
        steps = steps * pick.step if len(pick) > 1 and pick.step != 1 else steps
        return p.broadcast_along(steps + pick.start if pick.start else steps, outer, [place])

    return list(map(laid_out, picks[start:stop], places[start:stop])), start
