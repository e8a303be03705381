"""Reductions over axes and over windows, by any associative function."""

import math
from collections.abc import Callable, Sequence

from numpy.lib.array_utils import normalize_axis_tuple

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.primitive import Primitive
from funcarr.core.tracing import Mode, Trace
from funcarr.core.types import BOOL, Axes, DTypeLike, canonical_dtype
from funcarr.eager.plans import planned
from funcarr.lax.arrays import is_known_to_be, pad
from funcarr.lax.casting import cast_whole
from funcarr.lax.promotion import as_operand
from funcarr.lax.windows import Padding, padtype_to_pads, spans, steps, windowed
from funcarr.primitives.kinds import Reduce
from funcarr.pytree import PyTree, PyTreeDef
from funcarr.transforms.vmap import vmap

__all__ = [
    "argmax", "argmin", "reduce", "reduce_and", "reduce_max", "reduce_min", "reduce_or",
    "reduce_prod", "reduce_sum", "reduce_window", "reduce_xor",
]  # fmt: skip

Combine = Callable[[PyTree, PyTree], PyTree]

_REDUCTIONS = {
    p.add: p.reduce_sum,
    p.multiply: p.reduce_prod,
    p.maximum: p.reduce_max,
    p.minimum: p.reduce_min,
    p.bitwise_and: p.reduce_and,
    p.bitwise_or: p.reduce_or,
    p.bitwise_xor: p.reduce_xor,
}
_LOGICAL = {p.bitwise_or: p.reduce_max, p.bitwise_and: p.reduce_min}


def _sorted_axes(axes: Sequence[int], x: Array) -> Axes:
    return tuple(sorted(normalize_axis_tuple(axes, x.ndim)))


def _over_axes(
    primitive: Primitive[Array], what: str
) -> Callable[[ArrayLike, Sequence[int]], Array]:
    def function(operand: ArrayLike, axes: Sequence[int]) -> Array:
        x = as_array(operand)
        return primitive(x, axes=_sorted_axes(axes, x))

    function.__name__ = function.__qualname__ = primitive.name
    function.__doc__ = f"The {what} over these axes, in the operand's dtype."
    return planned(1)(function)


reduce_sum = _over_axes(p.reduce_sum, "sum")
reduce_prod = _over_axes(p.reduce_prod, "product")
reduce_max = _over_axes(p.reduce_max, "maximum")
reduce_min = _over_axes(p.reduce_min, "minimum")


@planned(1)
def reduce_and(operand: ArrayLike, axes: Sequence[int]) -> Array:
    """The bitwise and over these axes."""
    x = as_array(operand)
    return reduce(x, ~p.like(0, x), p.bitwise_and, axes)  # type: ignore[no-any-return]


@planned(1)
def reduce_or(operand: ArrayLike, axes: Sequence[int]) -> Array:
    """The bitwise or over these axes."""
    return reduce(as_array(operand), 0, p.bitwise_or, axes)  # type: ignore[no-any-return]


@planned(1)
def reduce_xor(operand: ArrayLike, axes: Sequence[int]) -> Array:
    """The bitwise exclusive or over these axes."""
    return reduce(as_array(operand), 0, p.bitwise_xor, axes)  # type: ignore[no-any-return]


@planned(1)
def argmax(operand: ArrayLike, axis: int, index_dtype: DTypeLike) -> Array:
    """The position of the first greatest element along an axis."""
    return p.cast(as_array(operand).argmax(axis), canonical_dtype(index_dtype))


@planned(1)
def argmin(operand: ArrayLike, axis: int, index_dtype: DTypeLike) -> Array:
    """The position of the first least element along an axis."""
    return p.cast(as_array(operand).argmin(axis), canonical_dtype(index_dtype))


def _matching_reduction(combine: Combine, start: Array) -> Reduce | None:
    """The primitive that reduces as `combine` does, however the caller has spelled that."""
    with Trace("reduce", Mode.STAGED) as trace:
        result = combine(trace.argument(start.type), trace.argument(start.type))
    if len(trace.equations) != 1 or getattr(result, "recorder", None) is not trace:
        return None
    primitive, inputs, _, outputs = trace.equations[0]
    if sorted(inputs) != trace.arguments or outputs != (result.var_id,):
        return None
    return (_REDUCTIONS | _LOGICAL if start.dtype == BOOL else _REDUCTIONS).get(primitive)


def _reduce_in_pairs(
    xs: Sequence[Array], starts: Sequence[Array], combine: Combine, axes: Axes
) -> list[Array]:
    """Combine neighbours until one is left: in order, and in logarithmically many steps."""
    shape, kept = xs[0].shape, p.other_axes(xs[0].ndim, axes)
    count, result_shape = math.prod(shape[k] for k in axes), tuple(shape[k] for k in kept)
    width = math.prod(result_shape)
    rows = [p.reshape_to(p.permute(x, axes + kept), (count, width)) for x in xs]
    firsts = [p.broadcast_to(start, (1, width)) for start in starts]
    while (count := len(rows[0])) > 1:
        paired = count - count % 2
        halves = ([p.take_range(x, 0, range(k, paired, 2)) for x in rows] for k in (0, 1))
        merged = vmap(vmap(combine))(*halves)
        if paired < count:
            lasts = [p.take_range(x, 0, range(paired, count)) for x in rows]
            merged = [p.concatenate(pair, 0) for pair in zip(merged, lasts)]
        rows = merged
    totals = vmap(vmap(combine))(firsts, rows) if count else firsts
    return [p.reshape_to(x, result_shape) for x in totals]


def _operands(operands: PyTree, init_values: PyTree) -> tuple[list[Array], list[Array], PyTreeDef]:
    leaves, structure = pytree.flatten(operands)
    xs = list(map(as_array, leaves))
    given = structure.flatten_up_to(init_values)
    starts = [cast_whole(as_operand(start), x.dtype) for start, x in zip(given, xs)]
    if len({x.shape for x in xs}) != 1 or any(start.ndim for start in starts):
        types = [x.type for x in xs + starts]
        raise error(ValueError, f"a reduction needs arrays of one shape and scalar starts: {types}")
    return xs, starts, structure


def reduce(
    operands: PyTree, init_values: PyTree, computation: Combine, dimensions: Sequence[int]
) -> PyTree:
    """Reduce an array, or a pytree of like-shaped ones, by an associative function of scalars."""
    xs, starts, structure = _operands(operands, init_values)
    axes = _sorted_axes(dimensions, xs[0])
    if structure.is_leaf() and (reduction := _matching_reduction(computation, starts[0])):
        total = reduction(xs[0], axes=axes)
        is_neutral = is_known_to_be(starts[0], reduction.monoid.identity(total.dtype))
        combine_all = next(op for op, found in _REDUCTIONS.items() if found is reduction)
        return total if is_neutral else combine_all(starts[0], total)

    def combine(a: Sequence[Array], b: Sequence[Array]) -> list[Array]:
        result = computation(structure.unflatten(a), structure.unflatten(b))
        ys: list[PyTree] = structure.flatten_up_to(result)
        return [cast_whole(y, x.dtype) for y, x in zip(ys, xs)]

    return structure.unflatten(_reduce_in_pairs(xs, starts, combine, axes))


def reduce_window(
    operand: PyTree, init_value: PyTree, computation: Combine, window_dimensions: Sequence[int],
    window_strides: Sequence[int] | None = None, padding: Padding = "VALID",
    base_dilation: Sequence[int] | None = None, window_dilation: Sequence[int] | None = None,
) -> PyTree:  # fmt: skip
    """`reduce` over each window. Padding, and the gaps of `base_dilation`, hold `init_value`.

    Every argument after `computation` has an entry for each axis of the operand.

    >>> from funcarr import lax, numpy as np
    >>> lax.reduce_window(np.array([1.0, 3, 2, 5]), -np.inf, lax.max, [2], [2], "VALID")
    Array([3., 5.], dtype=float64)
    """
    xs, starts, structure = _operands(operand, init_value)
    shape, ndim = xs[0].shape, xs[0].ndim
    sizes = steps("window_dimensions", window_dimensions, ndim)
    strides = steps("window_strides", window_strides, ndim)
    gaps = steps("base_dilation", base_dilation, ndim)
    dilations = steps("window_dilation", window_dilation, ndim)
    pads = padtype_to_pads(shape, spans(sizes, dilations), strides, padding)
    config = [(*ends, gap - 1) for ends, gap in zip(pads, gaps)]
    axes = [k for k in range(ndim) if (sizes[k], strides[k]) != (1, 1)]
    window = [[values[k] for k in axes] for values in (sizes, strides, dilations)]
    views = [windowed(pad(x, start, config), axes, *window) for x, start in zip(xs, starts)]
    return reduce(structure.unflatten(views), init_value, computation, range(ndim, views[0].ndim))
