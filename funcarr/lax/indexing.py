"""Reading and writing many slices at once, described by dimension numbers as in XLA."""

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.modes import UNCHECKED, state
from funcarr.core.types import BOOL, INT64, ArrayType, Axes, DType, Shape, is_inexact
from funcarr.eager.plans import planned
from funcarr.lax.arrays import as_shape, expand_dims, one_each, squeeze
from funcarr.lax.casting import cast_whole
from funcarr.lax.dropping import scatter_where
from funcarr.lax.matrices import require_option
from funcarr.lax.promotion import as_operand
from funcarr.lax.slicing import as_update, nearest_start
from funcarr.primitives.kinds import Scatter
from funcarr.primitives.views import inverse_permutation

__all__ = [
    "GatherDimensionNumbers", "GatherScatterMode", "ScatterDimensionNumbers", "gather", "scatter",
    "scatter_add", "scatter_max", "scatter_min", "scatter_mul", "scatter_sub",
]  # fmt: skip


class GatherDimensionNumbers(NamedTuple):
    """How the axes of `gather`'s arrays correspond.

    Attributes:
        offset_dims: The result's axes that run along a slice. The others are those of the indices.
        collapsed_slice_dims: The operand's axes, with slices of length 1, that the result lacks.
        start_index_map: The operand's axis for each entry along the last axis of the indices.
        operand_batching_dims: The operand's axes that run in step with axes of the indices.
        start_indices_batching_dims: Those axes of the indices.
    """

    offset_dims: Sequence[int]
    collapsed_slice_dims: Sequence[int]
    start_index_map: Sequence[int]
    operand_batching_dims: Sequence[int] = ()
    start_indices_batching_dims: Sequence[int] = ()


class ScatterDimensionNumbers(NamedTuple):
    """The fields of `GatherDimensionNumbers`, in order, with the updates in place of the result."""

    update_window_dims: Sequence[int]
    inserted_window_dims: Sequence[int]
    scatter_dims_to_operand_dims: Sequence[int]
    operand_batching_dims: Sequence[int] = ()
    scatter_indices_batching_dims: Sequence[int] = ()


class GatherScatterMode(enum.StrEnum):
    """What a slice that does not fit does: it is moved, it is left out, or it raises."""

    CLIP = "clip"
    FILL_OR_DROP = "fill"
    PROMISE_IN_BOUNDS = "promise_in_bounds"


_MODES = [None, "raise", "drop", *map(str, GatherScatterMode)]


def default_fill(dtype: DType) -> complex:
    """What is read out of range: NaN, True, or the integer that is farthest from 0."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min or np.iinfo(dtype).max
    return math.nan if is_inexact(dtype) else True


def _as_indices(indices: ArrayLike) -> Array:
    index = as_array(indices)
    if not index.ndim or index.dtype.kind not in "iu":
        raise error(TypeError, f"indices must be integers with a last axis, not {index.type}")
    return index


def _checked_numbers(x: Array, index: Array, numbers: Sequence[Any]) -> GatherDimensionNumbers:
    offsets, collapsed, indexed, batched, partners = numbers
    rank = index.ndim - 1 + len(offsets)
    found = map(normalize_axis_tuple, numbers, (rank, x.ndim, x.ndim, x.ndim, index.ndim - 1))
    offsets, collapsed, indexed, batched, partners = found
    fits = (
        len(offsets) + len(collapsed) + len(batched) == x.ndim
        and list(offsets) == sorted(offsets)
        and len(indexed) == index.shape[-1]
        and set(batched).isdisjoint(collapsed + indexed)
        and [x.shape[k] for k in batched] == [index.shape[k] for k in partners]
    )
    if not fits:
        message = f"the dimension numbers {numbers} do not suit {x.type} and the indices"
        raise error(ValueError, f"{message} {index.type}")
    return GatherDimensionNumbers(offsets, collapsed, indexed, batched, partners)


class _Slices:
    """Slices as the primitives take them: an index for each element along the axes that are cut.

    Attributes:
        order: The operand's axes, with those that are cut first.
        positions: For each of those, indices with the axes of the points and then of the cut.
        fits: For each point, whether its slice lies inside the operand.
    """

    def __init__(
        self,
        x: Array,
        index: Array,
        numbers: GatherDimensionNumbers,
        sizes: Shape,
        mode: Any,
        in_place: bool = False,
    ) -> None:
        require_option("mode", mode, _MODES)
        self.points, self._offsets = index.shape[:-1], tuple(numbers.offset_dims)
        self._dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
        if any(n > x.shape[k] or (k in self._dropped and n != 1) for k, n in enumerate(sizes)):
            raise error(ValueError, f"slices of shape {sizes} do not suit {x.type} with {numbers}")
        batched = zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims)
        starts = {axis: p.axis_iota(self.points, partner) for axis, partner in batched}
        self.fits = p.full(True, ArrayType(self.points, BOOL))
        for k, axis in enumerate(numbers.start_index_map):
            wanted = p.reshape_to(p.take_range(index, index.ndim - 1, range(k, k + 1)), self.points)
            starts[axis] = nearest_start(wanted, x.shape[axis], sizes[axis], wraps=False)
            if mode != "clip":
                self.fits &= starts[axis] == p.cast(wanted, INT64)
        cut = [k for k, n in enumerate(sizes) if n < x.shape[k]] or [0]
        if in_place:  # the array stays as it lies, and the axes before a cut are indexed too
            cut = list(range(cut[-1] + 1))
        self.order = (*cut, *p.other_axes(x.ndim, cut))
        shape = (*self.points, *(sizes[axis] for axis in cut))
        self.positions = [p.axis_iota(shape, k) for k in range(len(self.points), len(shape))]
        for k, axis in enumerate(cut):
            if axis in starts:
                self.positions[k] += self.for_each_point(starts[axis], shape)

    def for_each_point(self, values: Array, shape: Shape) -> Array:
        return p.broadcast_along(values, shape, range(len(self.points)))

    def checked(self, y: Array) -> Array:
        if state.options & UNCHECKED:
            return y
        return p.checked(y, self.fits, IndexError, "a slice is out of bounds for its operand")

    def _orders(self) -> tuple[Axes, Axes, Axes]:
        """From the primitives' layout to the user's: an order, the axes to drop, and an order."""
        count = len(self.points)
        first = (*range(count), *(count + k for k in inverse_permutation(self.order)))
        points = p.other_axes(count + len(self._offsets), self._offsets)
        last = inverse_permutation((*points, *self._offsets))
        return first, tuple(count + k for k in self._dropped), last

    def for_user(self, y: Array) -> Array:
        first, dropped, last = self._orders()
        return p.permute(squeeze(p.permute(y, first), dropped), last)

    def from_user(self, y: Array) -> Array:
        first, dropped, last = self._orders()
        y = expand_dims(p.permute(y, inverse_permutation(last)), dropped)
        return p.permute(y, inverse_permutation(first))


def gather(
    operand: ArrayLike, start_indices: ArrayLike, dimension_numbers: GatherDimensionNumbers,
    slice_sizes: Sequence[int], *, unique_indices: bool = False, indices_are_sorted: bool = False,
    mode: str | None = None, fill_value: ArrayLike | None = None,
) -> Array:  # fmt: skip
    """A slice of shape `slice_sizes` for each vector of starts along the indices' last axis.

    A slice that does not fit raises `IndexError`. In the `mode` "clip" it is moved until it does,
    and in the mode "fill", which a `fill_value` implies, all of it is that value. Negative starts
    do not count from the end. The two promises about the indices change nothing.

    >>> gather([0, 10, 20, 30], [[2], [0]], GatherDimensionNumbers((1,), (), (0,)), [2]).tolist()
    [[20, 30], [0, 10]]
    """
    mode = "fill" if mode is None and fill_value is not None else mode
    numbers = tuple(dimension_numbers)
    return _gather(operand, start_indices, numbers, slice_sizes, mode and str(mode), fill_value)


@planned(2)
def _gather(
    operand: ArrayLike, indices: ArrayLike, numbers: Any, sizes: Sequence[int], mode: Any,
    fill_value: ArrayLike | None,
) -> Array:  # fmt: skip
    x, index = _with_axes(operand), _as_indices(indices)
    sizes = as_shape(one_each("slice_sizes", sizes, x.ndim))
    slices = _Slices(x, index, _checked_numbers(x, index, numbers), sizes, mode)
    y = p.gather(p.permute(x, slices.order), *slices.positions, batch=0)
    if mode in ("fill", "drop"):
        fill = as_operand(default_fill(x.dtype) if fill_value is None else fill_value)
        y = p.select(slices.for_each_point(slices.fits, y.shape), y, cast_whole(fill, x.dtype))
    elif mode != "clip":
        y = slices.checked(y)
    return slices.for_user(y)


def _with_axes(operand: ArrayLike) -> Array:
    x = as_array(operand)
    if not x.ndim:
        raise error(ValueError, f"only an array with axes has slices, not {x.type}")
    return x


def _window_sizes(x: Array, index: Array, new: Array, numbers: GatherDimensionNumbers) -> Shape:
    points = tuple(new.shape[k] for k in p.other_axes(new.ndim, numbers.offset_dims))
    if points != index.shape[:-1] or new.ndim != len(points) + len(numbers.offset_dims):
        raise error(ValueError, f"the updates {new.type} do not suit the indices {index.type}")
    dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    lengths = (new.shape[k] for k in numbers.offset_dims)
    return tuple(1 if axis in dropped else next(lengths) for axis in range(x.ndim))


def _scatter(write: Scatter, x: Array, index: Array, new: Array, numbers: Any, mode: Any) -> Array:
    numbers = _checked_numbers(x, index, numbers)
    slices = _Slices(x, index, numbers, _window_sizes(x, index, new, numbers), mode, in_place=True)
    new, positions = slices.from_user(new), slices.positions
    if mode not in ("fill", "drop") and (mode == "clip" or not state.options & UNCHECKED):
        y = write(x, new, *positions, batch=0)
        return y if mode == "clip" else slices.checked(y)
    fits = slices.for_each_point(slices.fits, positions[0].shape)
    is_apart = math.prod(slices.points) <= math.prod(
        x.shape[k] for k in numbers.operand_batching_dims
    )
    return scatter_where(write, fits, x, new, positions, 0, is_apart)


def _scattering(
    name: str, write: Scatter, effect: str, negates: bool = False
) -> Callable[..., Array]:
    @planned(3)
    def apply(x: ArrayLike, index: ArrayLike, new: ArrayLike, numbers: Any, mode: Any) -> Array:
        x = _with_axes(x)
        new = -as_update(new, x) if negates else as_update(new, x)
        return _scatter(write, x, _as_indices(index), new, numbers, mode)

    def function(
        operand: ArrayLike,
        scatter_indices: ArrayLike,
        updates: ArrayLike,
        dimension_numbers: ScatterDimensionNumbers,
        *,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        mode: str | None = None,
    ) -> Array:
        return apply(
            operand, scatter_indices, updates, tuple(dimension_numbers), mode and str(mode)
        )

    function.__name__ = function.__qualname__ = name
    function.__doc__ = (
        f"The operand with the slices that `gather` would read {effect}.\n\n"
        'In the `mode` "drop", a slice that does not fit is left out.'
    )
    return function


scatter = _scattering("scatter", p.scatter_set, "replaced. The last write stays")
scatter_add = _scattering("scatter_add", p.scatter_add, "increased by the updates")
scatter_sub = _scattering("scatter_sub", p.scatter_add, "decreased by the updates", negates=True)
scatter_mul = _scattering("scatter_mul", p.scatter_prod, "multiplied by the updates")
scatter_min = _scattering("scatter_min", p.scatter_min, "lowered to any lesser updates")
scatter_max = _scattering("scatter_max", p.scatter_max, "raised to any greater updates")
