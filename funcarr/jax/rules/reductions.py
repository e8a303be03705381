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
from funcarr.core.types import (
    BOOL,
    INT32,
    Axes,
    DType,
    Shape,
    canonical_dtype,
    is_inexact,
    real_dtype,
)
from funcarr.jax.rules.arrays import plain
from funcarr.jax.rules.elementwise import (
    in_single,
    in_total_order,
    maximum,
    minimum,
    with_signed_zeros,
)
from funcarr.jax.translation import RULES, AnyJaxpr, applied, result_types, rule
from funcarr.lax.windows import windowed
from funcarr.numpy import fft
from funcarr.primitives.kinds import Reduce
from funcarr.transforms.derivatives import vjp
from funcarr.transforms.flags import cut
from funcarr.transforms.vmap import vmap


def _over_axes(function: Callable[[Array, Axes], Array]) -> Callable[..., Array]:
    return lambda x, axes: function(x, axes) if axes else x


def _position(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, axes, index_dtype: function(x, *axes, index_dtype)


_MONOIDS: dict[str, tuple[Reduce, Callable[..., Array]]] = {
    "add": (p.reduce_sum, p.add),
    "mul": (p.reduce_prod, p.multiply),
    "max": (p.reduce_max, maximum),
    "min": (p.reduce_min, minimum),
}


def _identity(name: str, x: Array) -> Array:
    return p.like(_MONOIDS[name][0].monoid.identity(real_dtype(x.dtype)), x)


def _signed(name: str, function: Callable[[Array], Array], x: Array) -> Array:
    return with_signed_zeros(function, x) if name in ("max", "min") else function(x)


def _reduced(name: str, _: JaxprEqn, x: Array, axes: Axes) -> Array:
    reduction, combine = _MONOIDS[name]
    if x.dtype.kind == "c" and name in ("max", "min"):
        total: Array = lax.reduce(x, _identity(name, x), combine, axes)
        return total
    if not x.size:
        return _identity(name, x)
    return _signed(name, lambda x: reduction(x, axes=tuple(sorted(axes))), x) if axes else x


def _pooled(name: str, _: JaxprEqn, x: Array, **window: Any) -> Array:
    combine = _MONOIDS[name][1]
    return _signed(name, lambda x: lax.reduce_window(x, _identity(name, x), combine, **window), x)


def _running(name: str, x: Array, **params: object) -> Array:
    return _signed(name, functools.partial(getattr(lax, f"cum{name}"), **params), x)


for _name, _monoid in {"sum": "add", "prod": "mul", "max": "max", "min": "min"}.items():
    RULES[f"reduce_{_name}"] = functools.partial(_reduced, _monoid)
for _name, _monoid in {"sum": "add", "max": "max", "min": "min"}.items():
    RULES[f"reduce_window_{_name}"] = functools.partial(_pooled, _monoid)
for _name in ("and", "or", "xor"):
    RULES[f"reduce_{_name}"] = plain(_over_axes(getattr(lax, f"reduce_{_name}")))
for _name in ("sum", "prod", "max", "min", "logsumexp"):
    RULES[f"cum{_name}"] = plain(functools.partial(_running, _name))
RULES.update(argmax=plain(_position(lax.argmax)), argmin=plain(_position(lax.argmin)))


def _monoid_of(jaxpr: AnyJaxpr) -> str | None:
    """The name of the one primitive that a function of two scalars applies, if it is a monoid's."""
    inner = getattr(jaxpr, "jaxpr", jaxpr)
    if len(inner.eqns) != 1 or len(inner.invars) != 2:
        return None
    (only,) = inner.eqns
    takes_both = set(map(id, only.invars)) == set(map(id, inner.invars))
    is_plain = takes_both and only.outvars == inner.outvars
    return only.primitive.name if is_plain and only.primitive.name in _MONOIDS else None


@rule("reduce")
def _reduce(
    equation: JaxprEqn, *operands: Array, computation: object, jaxpr: AnyJaxpr, dimensions: Axes
) -> Any:
    xs, starts = cut(list(operands), len(operands) // 2)
    if name := _monoid_of(jaxpr):
        return _MONOIDS[name][1](*starts, _reduced(name, equation, xs[0], dimensions))
    return lax.reduce(xs, starts, lambda a, b: applied(jaxpr, [*a, *b]), dimensions)


@rule("reduce_window")
def _reduce_window(
    equation: JaxprEqn, *operands: Array, jaxpr: AnyJaxpr, consts: tuple[()], **window: Any
) -> Array | Sequence[Array]:
    """XLA skips padding and gaps, where `lax` would use the start again. A flag marks the rest."""
    xs, starts = cut(list(operands), len(operands) // 2)
    if name := _monoid_of(jaxpr):
        return _MONOIDS[name][1](*starts, _pooled(name, equation, *xs, **window))

    def combine(a: Sequence[Array], b: Sequence[Array]) -> list[Array]:
        both = zip(a[1:], b[1:], applied(jaxpr, [*a[1:], *b[1:]]))
        return [a[0] | b[0], *(p.select(a[0], p.select(b[0], z, x), y) for x, y, z in both)]

    is_there = p.full(True, xs[0].type._replace(dtype=BOOL))
    totals = lax.reduce_window([is_there, *xs], [False, *starts], combine, **window)
    finish = vmap(lambda found: combine([p.like(True, is_there), *starts], found)[1:])
    return [y.reshape(totals[0].shape) for y in finish([x.ravel() for x in totals])]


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


# Those that XLA has for a CPU. The formats that one takes come before that of its sum.
_DOT_ALGORITHMS = (
    "BF16_BF16_F32", "BF16_BF16_F32_X3", "BF16_BF16_F32_X6", "F16_F16_F16", "F16_F16_F32",
    "F32_F32_F32", "F64_F64_F64",
)  # fmt: skip


def _factors(x: Array, y: Array, dtype: DType, precision: Any) -> list[Array]:
    """The operands of a product in the dtype that it is summed in."""
    name = getattr(precision, "name", "DEFAULT" if isinstance(precision, tuple | None) else None)
    if name in _DOT_ALGORITHMS:
        taken = list(map(canonical_dtype, precision.supported_lhs_types))
        stored = (v if v.dtype in taken else p.cast(v, taken[0]) for v in (x, y))
        return [p.cast(v, canonical_dtype(precision.accumulation_type)) for v in stored]
    if name != "DEFAULT":
        raise NotImplementedError(precision)
    is_narrower = dtype.itemsize < max(x.itemsize, y.itemsize) and is_inexact(x.dtype)
    return [v if is_narrower else in_single(p.cast(v, dtype)) for v in (x, y)]


@rule("dot_general")
def _dot(
    equation: JaxprEqn, x: Array, y: Array, dimension_numbers: Any, preferred_element_type: DType
) -> Array:
    x, y = _factors(x, y, result_types(equation)[0].dtype, equation.params["precision"])
    return lax.dot_general(x, y, dimension_numbers)


@rule("conv_general_dilated")
def _convolve(_: JaxprEqn, x: Array, y: Array, dimension_numbers: Any, **params: Any) -> Array:
    if not (x.size and y.size):
        return p.like(0, x)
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


@rule("approx_top_k")
def _approximate_top(
    equation: JaxprEqn, x: Array, reduction_dimension: int, is_max_k: bool, **_: object
) -> list[Array]:
    """On a CPU it is exact. The other parameters decide only how many elements there are."""
    rows = p.move_axis(x, reduction_dimension, -1)
    k = result_types(equation)[0].shape[reduction_dimension]
    order = p.top_positions(rows if is_max_k else -rows, k=k)
    return [p.move_axis(y, -1, reduction_dimension) for y in (p.take_last(rows, order), order)]
