"""`x.at[index]`: changed copies, in place of assignment."""

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.modes import state
from funcarr.core.primitive import quiet_context
from funcarr.core.tracer import is_weak
from funcarr.core.types import BOOL, INT64, ArrayType, DType, NDArray, Shape, spliced
from funcarr.eager.direct import REFUSALS, is_eager
from funcarr.eager.precision import in_32_bits
from funcarr.lax.control_flow import fori_loop
from funcarr.lax.dropping import scatter_where
from funcarr.lax.promotion import Operand, as_dtype, as_operand, common_dtype, promote, signature
from funcarr.numpy.arguments import lay_along
from funcarr.numpy.conversion import asarray
from funcarr.numpy.indexing import as_mode, read, reading_mode, resolve
from funcarr.numpy.shapes import broadcast_to
from funcarr.numpy.subscripts import (
    Entry,
    Index,
    as_entries,
    for_numpy,
    parse,
    point_indices,
    unless_unchecked,
)
from funcarr.numpy.ufuncs import divide, power
from funcarr.primitives.kinds import Scatter


class _Update(NamedTuple):
    """One way of changing elements: at any positions, and where each is named only once."""

    scatter: Scatter
    combine: Callable[[Array, Array], Array]
    ufunc: np.ufunc | None = None


_SET = _Update(p.scatter_set, lambda old, new: new)
_ADD = _Update(p.scatter_add, p.add, np.add)
_MULTIPLY = _Update(p.scatter_prod, p.multiply, np.multiply)
_MIN = _Update(p.scatter_min, p.minimum, np.minimum)
_MAX = _Update(p.scatter_max, p.maximum, np.maximum)
_RANKS: dict[str | type, int] = {
    "b": 0,
    "i": 1,
    "u": 1,
    "f": 2,
    "V": 2,
    "c": 3,
    int: 1,
    float: 2,
    complex: 3,
}
_FEW_POINTS = 256  # more of them are left to the scatters, which are quicker and add accurately


class Options(TypedDict, total=False):
    """The keywords of a `Selection`'s methods."""

    mode: str | None
    wrap_negative_indices: bool
    indices_are_sorted: bool
    unique_indices: bool


class Indexer:
    """What `x.at` gives. Index it to get a `Selection`."""

    __slots__ = ("_array",)

    def __init__(self, array: Array) -> None:
        self._array = asarray(array)

    def __getitem__(self, index: Index) -> "Selection":
        return Selection(self._array, as_entries(index))


class Selection:
    """What `x.at[index]` gives. Its methods return new arrays, and leave `x` as it is.

    Every method takes these keywords:

    - `mode`: by default an index that is out of range raises `IndexError`. With "clip" it names
      the nearest element; with "fill" or "drop" a read gives `fill_value` and a write is skipped.
    - `wrap_negative_indices`: if false, negative indices are out of range.
    - `indices_are_sorted` and `unique_indices`: promises that change no result.

    >>> import funcarr.numpy as np
    >>> np.zeros(3).at[np.array([0, 0, 2])].add(1.5)
    Array([3. , 0. , 1.5], dtype=float64)
    """

    __slots__ = ("_array", "_entries")

    def __init__(self, array: Array, entries: list[Entry]) -> None:
        self._array, self._entries = array, entries

    def get(self, *, fill_value: ArrayLike | None = None, **options: Unpack[Options]) -> Array:
        """`x[index]`. The default fill is NaN, True, or the integer that is farthest from 0."""
        options["mode"] = reading_mode(options.get("mode"), fill_value)
        mode, wraps = _options(**options)
        return read(self._array, self._entries, mode, fill_value, wraps)

    def set(self, values: ArrayLike, **options: Unpack[Options]) -> Array:
        """`x[index] = values`. Where an index repeats, the last write stays."""
        values, dtype = _beside(self._array, values), self._array.type.dtype
        if _rank(values) == _RANKS["c"] and dtype.kind != "c":
            raise error(TypeError, f"cannot put complex values into a {self._array.type}")
        return self._update(_SET, _in_dtype(values, dtype), options)

    def add(self, values: ArrayLike, **options: Unpack[Options]) -> Array:
        """`x[index] += values`, once for every time that an index occurs."""
        return self._update(_ADD, self._operand(values), options)

    def subtract(self, values: ArrayLike, **options: Unpack[Options]) -> Array:
        """`x[index] -= values`, once for every time that an index occurs."""
        return self._update(_ADD, -self._operand(values), options)

    def multiply(self, values: ArrayLike, **options: Unpack[Options]) -> Array:
        """`x[index] *= values`, once for every time that an index occurs."""
        return self._update(_MULTIPLY, self._operand(values), options)

    mul = multiply

    def divide(self, values: ArrayLike, **options: Unpack[Options]) -> Array:
        """`x[index] /= values`, once for every time that an index occurs."""
        return self._by_product(divide, values, options)

    def power(self, values: ArrayLike, **options: Unpack[Options]) -> Array:
        """`x[index] **= values`, once for every time that an index occurs."""
        return self._by_product(power, values, options)

    def min(self, values: ArrayLike, **options: Unpack[Options]) -> Array:
        """`x[index] = minimum(x[index], values)`, over every time that an index occurs."""
        return self._update(_MIN, self._operand(values), options)

    def max(self, values: ArrayLike, **options: Unpack[Options]) -> Array:
        """`x[index] = maximum(x[index], values)`, over every time that an index occurs."""
        return self._update(_MAX, self._operand(values), options)

    def apply(self, func: Callable[[Array], Array], **options: Unpack[Options]) -> Array:
        """An elementwise function applied to `x[index]`, as often as each index occurs."""
        x = self._array
        arrays = [entry for entry in self._entries if isinstance(entry, Array)]
        if [index.dtype for index in arrays] == [BOOL]:
            return p.select(self._selected(options), asarray(func(x), x.dtype), x)
        picked = self.get(**options)
        may_repeat = any(index.size > 1 for index in arrays)
        if not may_repeat or options.get("unique_indices") or not picked.size:
            return self.set(func(picked), **options)
        counts = Selection(p.zeros(ArrayType(x.shape, INT64)), self._entries).add(1, **options)
        times = Selection(counts, self._entries).get(**options)
        again = lambda k, y: p.select(k < times, asarray(func(y), x.dtype), y)
        return self.set(fori_loop(0, counts.max(), again, picked), **options)

    def _operand(self, values: ArrayLike) -> Array:
        """The values in the array's dtype, which must be of a kind that can hold them."""
        values, dtype = _beside(self._array, values), self._array.type.dtype
        if _rank(values) > _RANKS[dtype.kind]:
            given = common_dtype([signature(values)])
            raise error(TypeError, f"cannot combine {given} values into a {self._array.type}")
        return _in_dtype(values, dtype)

    def _selected(self, options: Options) -> Array:
        nothing = p.zeros(ArrayType(self._array.shape, BOOL))
        return Selection(nothing, self._entries).set(True, **options)

    def _by_product(
        self, operation: Callable[[Array, Array], Array], values: ArrayLike, options: Options
    ) -> Array:
        """Repeated division or exponentiation is one, by the product of the values."""
        x, values = promote(self._array, values)
        changed = operation(
            x, Selection(p.full(1, x.type), self._entries).multiply(values, **options)
        )
        return p.select(self._selected(options), changed, p.cast(x, changed.dtype))

    def _update(self, update: _Update, values: Array, options: Options) -> Array:
        x = self._array
        if not options and x.is_plain and values.is_plain and is_eager():
            with contextlib.suppress(*REFUSALS):  # what follows either can, or says why not
                index = tuple(map(for_numpy, self._entries))
                data = quiet_context().run(_write_on_numpy, update, x.buffer, index, values.buffer)
                if data is not None:
                    return Array(data, x.type)
        mode, wraps = _options(**options)
        masked = _through_mask(update, x, self._entries, values) if wraps else None
        return _write(update, x, self._entries, values, mode, wraps) if masked is None else masked


def _beside(x: Array, values: ArrayLike) -> Operand:
    """The values as an operand. With x64 off, `x` decides whether they keep 64 bits."""
    if not state.narrows or isinstance(values, Array) or is_weak(values):
        return as_operand(values)
    return in_32_bits(_second, (x, values), {})


def _second(x: Array, values: ArrayLike) -> Operand:
    return as_operand(values)


def _rank(values: Operand) -> int:
    """Arrays of one rank can hold the kinds of value of a lower one."""
    return _RANKS[values.type.dtype.kind if isinstance(values, Array) else type(values)]


def _in_dtype(values: Operand, dtype: DType) -> Array:
    if not isinstance(values, Array):
        return as_dtype(values, dtype)
    return asarray(values, None if values.type.dtype is dtype else dtype)


def _options(
    mode: str | None = None,
    wrap_negative_indices: bool = True,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
) -> tuple[str, bool]:
    return as_mode(mode), wrap_negative_indices


def _write_on_numpy(
    update: _Update, data: NDArray, index: tuple[Any, ...], values: NDArray
) -> NDArray | None:
    """A changed copy, unless the order or the precision of repeated writes needs a scatter."""
    if data.dtype.kind == "c" and update in (_MIN, _MAX):
        raise TypeError  # only NumPy orders complex numbers
    arrays = [x for x in index if type(x) is np.ndarray and x.dtype.kind != "b"]
    points = math.prod([x.size for x in arrays])
    if points > 1:
        is_in_order = all(x.flags.c_contiguous for x in (values, *arrays))
        if points > _FEW_POINTS or data.itemsize == 2 or not is_in_order:
            return None
    result, values = data.copy(), values.reshape(()) if values.size == 1 else values
    if update.ufunc is None:
        result[index] = values
    elif points > 1:
        update.ufunc.at(result, index, values)
    else:
        result[index] = update.ufunc(result[index], values)
    return result


def _fitted(values: Array, shape: Shape) -> Array:
    """Assignment also accepts surplus leading axes of length 1."""
    surplus = values.ndim - len(shape)
    if surplus > 0 and math.prod(values.shape[:surplus]) == 1:
        values = p.reshape_to(values, values.shape[surplus:])
    return broadcast_to(values, shape)


def _write(
    update: _Update, x: Array, entries: list[Entry], values: Array, mode: str, wraps: bool
) -> Array:
    subscript, picks, valid = resolve(x.shape, entries, unless_unchecked(mode, "fill"), wraps)
    values = p.reshape_to(_fitted(values, subscript.shape), subscript.core)
    if not values.size or (valid is not None and not x.size):
        return x
    if all(type(pick) is range and (len(pick) == 1 or abs(pick.step) == 1) for pick in picks):
        old = x if subscript.window is None else p.take_window(x, window=subscript.window)
        return _with_window(
            x, subscript.window, update.combine(old, p.reshape_to(values, old.shape))
        )
    indices, batch = point_indices(x.shape, picks, subscript.places, subscript.core)
    if valid is None:
        return update.scatter(x, values, *indices, batch=batch)
    fits = valid[(..., *[0] * (valid.ndim - indices[0].ndim))]
    return scatter_where(update.scatter, fits, x, values, indices, batch)


def _with_window(x: Array, window: p.Window | None, values: Array) -> Array:
    """`x` with a window that has no gaps replaced: the values, and the slabs of `x` around them."""
    if window is None:
        return values
    whole = p.whole_window(x.shape)
    box = [range(min(r[0], r[-1]), max(r[0], r[-1]) + 1) for r in window]
    slabs = [
        (*box[:axis], side, *whole[axis + 1 :])
        for axis, r in enumerate(box)
        for side in (range(r.start), range(r.stop, x.shape[axis]))
        if side
    ]
    pieces = [p.take_window(x, window=slab) for slab in slabs]
    return p.assemble(values, *pieces, shape=x.shape, windows=(window, *slabs), add=False)


def _through_mask(update: _Update, x: Array, entries: list[Entry], values: Array) -> Array | None:
    """An update of the same values at each place that one mask selects, whatever their number."""
    arrays = [(k, entry) for k, entry in enumerate(entries) if isinstance(entry, Array)]
    if len(arrays) != 1 or arrays[0][1].dtype != BOOL or not arrays[0][1].size:
        return None
    at, mask = arrays[0]

    def replaced(*others: Entry) -> list[Entry]:
        return [*entries[:at], *others, *entries[at + 1 :]]

    # The shape that an empty mask selects shows where the points lie, and checks the mask's shape.
    shape = parse(x.shape, replaced(asarray(np.zeros(mask.shape, bool))))[0].shape
    axis = shape.index(0)
    if shape.count(0) > 1 or ((1,) * len(shape) + values.shape)[axis - len(shape)] != 1:
        return None
    rest = [slice(None)] * mask.ndim
    old = read(x, replaced(*rest))
    first = parse(x.shape, replaced(slice(0), *rest[1:]))[0].shape.index(0) if rest else 0
    axes = range(first, first + mask.ndim)
    values = p.reshape_to(_fitted(values, spliced(shape, axis, 1)), spliced(shape, axis))
    values = p.broadcast_along(values, old.shape, p.other_axes(old.ndim, axes))
    new = p.select(lay_along(mask, old.shape, axes), update.combine(old, values), old)
    return _write(_SET, x, replaced(*rest), new, "raise", True)
