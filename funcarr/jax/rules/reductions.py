"""Sums, windows, products and sorts."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import JaxprEqn

from funcarr import lax
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import BOOL, INT32, Axes, DType, Shape, is_inexact
from funcarr.jax.rules.arrays import plain
from funcarr.jax.rules.elementwise import in_total_order
from funcarr.jax.translation import RULES, AnyJaxpr, applied, result_types, rule
from funcarr.lax.windows import windowed
from funcarr.numpy import fft
from funcarr.primitives.kinds import Reduce
from funcarr.transforms.derivatives import vjp
from funcarr.transforms.flags import cut


def _over_axes(function: Callable[[Array, Axes], Array]) -> Callable[..., Array]:
    return lambda x, axes: function(x, axes) if axes else x


def _position(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, axes, index_dtype: function(x, *axes, index_dtype)


for _name in ("sum", "prod", "max", "min", "and", "or", "xor"):
    RULES[f"reduce_{_name}"] = plain(_over_axes(getattr(lax, f"reduce_{_name}")))
for _name in ("cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp"):
    RULES[_name] = plain(getattr(lax, _name))
RULES.update(argmax=plain(_position(lax.argmax)), argmin=plain(_position(lax.argmin)))


def _combining(jaxpr: AnyJaxpr, count: int) -> Callable[..., object]:
    """As `lax.reduce` takes it: on arrays if there is one operand, and otherwise on lists."""
    if count == 1:
        return lambda a, b: applied(jaxpr, [a, b])[0]
    return lambda a, b: applied(jaxpr, [*a, *b])


def _halves(operands: Sequence[Array]) -> Sequence[object]:
    count = len(operands) // 2
    return operands if count == 1 else cut(list(operands), count)


@rule("reduce")
def _reduce(
    _: JaxprEqn, *operands: Array, computation: object, jaxpr: AnyJaxpr, dimensions: Axes
) -> Any:
    xs, starts = _halves(operands)
    return lax.reduce(xs, starts, _combining(jaxpr, len(operands) // 2), dimensions)


@rule("reduce_window")
def _reduce_window(
    _: JaxprEqn, *operands: Array, jaxpr: AnyJaxpr, consts: tuple[()], **window: Any
) -> Any:
    xs, starts = _halves(operands)
    return lax.reduce_window(xs, starts, _combining(jaxpr, len(operands) // 2), **window)


def _pooled(
    reduction: Reduce, combine: Callable[..., Array], equation: JaxprEqn, x: Array, **window: Any
) -> Any:
    start = p.like(reduction.monoid.identity(x.dtype), x)
    (result,) = result_types(equation)
    return lax.reduce_window(x, start, combine, **window) if result.size else p.zeros(result)


RULES["reduce_window_sum"] = functools.partial(_pooled, p.reduce_sum, p.add)
RULES["reduce_window_max"] = functools.partial(_pooled, p.reduce_max, p.maximum)
RULES["reduce_window_min"] = functools.partial(_pooled, p.reduce_min, p.minimum)


@rule("select_and_scatter_add")
def _unpooled(
    _: JaxprEqn,
    source: Array,
    x: Array,
    select_prim: object,
    window_dimensions: Shape,
    window_strides: Shape,
    padding: Sequence[tuple[int, int]],
) -> Array:
    """The transpose of max or min pooling. The first of a window's extremes takes it all."""
    reduction = {jax.lax.ge_p: p.reduce_max, jax.lax.le_p: p.reduce_min}[select_prim]
    axes = [k for k in range(x.ndim) if (window_dimensions[k], window_strides[k]) != (1, 1)]
    sizes, strides = ([values[k] for k in axes] for values in (window_dimensions, window_strides))

    def windows(x: Array, fill: complex) -> Array:
        padded = lax.pad(x, p.like(fill, x), [(*ends, 0) for ends in padding])
        return windowed(padded, axes, sizes, strides, [1] * len(axes))

    values = windows(x, reduction.monoid.identity(x.dtype))
    inner = tuple(range(x.ndim, values.ndim))
    places = p.reshape_to(p.cast(p.iota(size=math.prod(sizes)), INT32), tuple(sizes))
    places = p.broadcast_along(places, values.shape, inner)
    best = p.unreduce(reduction(values, axes=inner), values, inner)
    is_best = (values == best) | (values != values)
    first = p.reduce_min(p.select(is_best, places, p.like(places.size % 2**31, places)), axes=inner)
    chosen = p.gate(places == p.unreduce(first, values, inner), p.unreduce(source, values, inner))
    total: Array = vjp(lambda v: windows(v, 0), p.zeros(x.type._replace(dtype=source.dtype)))[1](
        chosen
    )[0]
    return total


@rule("dot_general")
def _dot(
    equation: JaxprEqn, x: Array, y: Array, dimension_numbers: Any, preferred_element_type: DType
) -> Array:
    if not isinstance(equation.params["precision"], tuple | None):
        raise NotImplementedError("it names an algorithm")
    dtype = result_types(equation)[0].dtype
    is_narrower = dtype.itemsize < max(x.itemsize, y.itemsize) and is_inexact(x.dtype)
    operands = (x, y) if is_narrower else (p.cast(v, dtype) for v in (x, y))
    return lax.dot_general(*operands, dimension_numbers)  # type: ignore[call-arg]


@rule("conv_general_dilated")
def _convolve(
    equation: JaxprEqn, x: Array, y: Array, dimension_numbers: Any, **params: Any
) -> Array:
    (result,) = result_types(equation)
    if not (result.size and x.size and y.size):
        return p.zeros(result)
    numbers = lax.ConvDimensionNumbers(*dimension_numbers)
    return lax.conv_general_dilated(x, y, dimension_numbers=numbers, **params)


@rule("fft")
def _fft(_: JaxprEqn, x: Array, fft_type: jax.lax.FftType, fft_lengths: Shape) -> Array:
    transform = getattr(fft, f"{fft_type.name.lower()}n")
    result: Array = transform(x, fft_lengths, range(-len(fft_lengths), 0))
    return result


@rule("sort")
def _sort(_: JaxprEqn, *operands: Array, dimension: int, is_stable: bool, num_keys: int) -> Any:
    keys = [part for x in operands[:num_keys] for part in _sort_keys(x)]
    if len(keys) == num_keys:
        return lax.sort(operands, dimension, is_stable, num_keys)
    return lax.sort((*keys, *operands), dimension, is_stable, len(keys))[len(keys) :]


def _sort_keys(x: Array) -> list[Array]:
    return [x.real, x.imag] if x.dtype.kind == "c" else [x]


@rule("top_k")
def _top(_: JaxprEqn, x: Array, k: int, axis: int, is_stable: bool = True) -> list[Array]:
    """Unlike a sort, this tells the zeros apart, and puts a negative NaN last."""
    rows = p.move_axis(x, axis, -1)
    order = p.top_positions(p.cast(rows, INT32) if x.dtype == BOOL else in_total_order(rows), k=k)
    return [p.move_axis(y, -1, axis) for y in (p.take_last(rows, order), order)]
