"""Making, moving and indexing arrays. As in XLA, an index out of range is clamped or dropped."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import JaxprEqn

from funcarr import lax
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import Axes, Shape, spliced
from funcarr.jax import internals
from funcarr.jax.rules.elementwise import with_signed_zeros
from funcarr.jax.translation import RULES, AnyJaxpr, Rule, applied, result_types, rule
from funcarr.jax.values import Aval, Unsupported, as_array, is_key, keys_of
from funcarr.transforms.vmap import vmap


def plain(function: Callable[..., Array | Sequence[Array]]) -> Rule:
    """A rule that does not look at the equation."""
    return lambda _, *operands, **params: function(*operands, **params)


def _tiled(x: Array, reps: Shape) -> Array:
    pairs = tuple(n for pair in zip(reps, x.shape, strict=True) for n in pair)
    repeated = p.broadcast_along(x, pairs, range(1, len(pairs), 2))
    return p.reshape_to(repeated, tuple(k * n for k, n in zip(reps, x.shape)))


def _unstacked(x: Array, axis: int) -> list[Array]:
    pieces = (p.take_range(x, axis, range(k, k + 1)) for k in range(x.shape[axis]))
    return [p.reshape(piece, shape=spliced(x.shape, axis)) for piece in pieces]


def _reshaped(x: Array, new_sizes: Shape, dimensions: Axes | None) -> Array:
    return p.reshape_to(x if dimensions is None else p.permute(x, dimensions), new_sizes)


_MOVES: dict[str, Callable[..., Array | Sequence[Array]]] = {
    "broadcast_in_dim": lax.broadcast_in_dim,
    "concatenate": lambda *xs, dimension: p.concatenate(xs, dimension),
    "iota": lambda dtype, shape, dimension: p.axis_iota(shape, dimension),
    "pad": lambda x, value, padding_config: lax.pad(x, value, padding_config),
    "reshape": _reshaped,
    "rev": lax.rev,
    "slice": lax.slice,
    "split": lax.split,
    "squeeze": lax.squeeze,
    "stack": lambda *xs, axis: p.concatenate([lax.expand_dims(x, [axis]) for x in xs], axis),
    "tile": _tiled,
    "transpose": lambda x, permutation: p.permute(x, permutation),
    "unstack": _unstacked,
    "dynamic_slice": lambda x, *starts, slice_sizes: lax.dynamic_slice(
        x, starts, slice_sizes, allow_negative_indices=False
    ),
    "dynamic_update_slice": lambda x, new, *starts: lax.dynamic_update_slice(
        x, new, starts, allow_negative_indices=False
    ),
}
RULES.update({name: plain(function) for name, function in _MOVES.items()})


@rule("copy", "name", "optimization_barrier", "random_clone", "stop_gradient")
@rule("xla_metadata_value")
def _same(_: JaxprEqn, *operands: Array, **__: object) -> Sequence[Array]:
    return operands


@rule("empty", "empty2", "create_token", "after_all", "dce_sink")
def _any_values(equation: JaxprEqn, *_: Array, **__: object) -> list[Array]:
    return list(map(p.zeros, result_types(equation)))


@rule("device_put")
def _put(_: JaxprEqn, *operands: Array, devices: Sequence[object], **__: object) -> Sequence[Array]:
    first = jax.local_devices(backend="cpu")[0]
    if any(x not in (None, first, jax.sharding.SingleDeviceSharding(first)) for x in devices):
        raise Unsupported("`device_put` names another device")
    return operands


def _mode(mode: jax.lax.GatherScatterMode, otherwise: str) -> str:
    modes = jax.lax.GatherScatterMode
    return {modes.CLIP: "clip", modes.FILL_OR_DROP: "fill", modes.PROMISE_IN_BOUNDS: otherwise}[
        mode
    ]


@rule("gather")
def _gather(
    equation: JaxprEqn,
    x: Array,
    index: Array,
    dimension_numbers: Any,
    slice_sizes: Shape,
    mode: jax.lax.GatherScatterMode,
    fill_value: object,
    unique_indices: bool,
    indices_are_sorted: bool,
) -> Array:
    if not x.ndim:
        return x
    how = _mode(mode, "clip")
    fill = _filling(fill_value, equation.outvars[0].aval) if how == "fill" else None
    return lax.gather(x, index, dimension_numbers, slice_sizes, mode=how, fill_value=fill)


def _filling(value: Any, aval: Aval) -> Array:
    """A number in place of a key stands for each of its words."""
    if is_key(aval) and not is_key(value):
        return keys_of(lax.full(internals.key_shape(aval.dtype), value, "uint32").ravel())
    return as_array(value, aval.update(shape=()))


def _scatter(
    write: Callable[..., Array],
    _: JaxprEqn,
    x: Array,
    index: Array,
    new: Array,
    dimension_numbers: Any,
    mode: jax.lax.GatherScatterMode,
    update_jaxpr: AnyJaxpr | None,
    update_consts: Sequence[object],
    unique_indices: bool,
    indices_are_sorted: bool,
) -> Array:
    if not new.size:
        return x
    if write is lax.scatter and update_jaxpr is not None:  # `x.at[i].apply(f)`
        return _applying(update_jaxpr, x, index, new, dimension_numbers, _mode(mode, "fill"))

    def written(x: Array, new: Array) -> Array:
        return write(x, index, new, dimension_numbers, mode=_mode(mode, "fill"))

    is_extreme = write in (lax.scatter_max, lax.scatter_min)
    return with_signed_zeros(written, x, new) if is_extreme else written(x, new)


def _applying(
    update: AnyJaxpr, x: Array, index: Array, new: Array, numbers: Any, mode: str
) -> Array:
    """The function once for each point that names an element. It never reads the updates."""
    counts = lax.scatter_add(
        lax.full(x.shape, 0), index, lax.full(new.shape, 1), numbers, mode=mode
    )
    once = vmap(lambda v: applied(update, [v, v])[0])

    def again(k: Array, y: Array) -> Array:
        return p.select(counts > k, once(y.ravel()).reshape(x.shape), y)

    jaxpr = getattr(update, "jaxpr", update)
    if (
        any(v is jaxpr.invars[1] for e in jaxpr.eqns for v in e.invars)
        or jaxpr.outvars[0] is jaxpr.invars[1]
    ):
        raise Unsupported("`scatter` combines by a function of its own")
    return lax.fori_loop(0, counts.max(), again, x)


for _name in ("scatter", "scatter-add", "scatter-sub", "scatter-mul", "scatter-min", "scatter-max"):
    RULES[_name] = functools.partial(_scatter, getattr(lax, _name.replace("-", "_")))
