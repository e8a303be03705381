"""Extending an array past its edges."""

from collections.abc import Callable
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.tracer import Tracer
from funcarr.core.types import is_inexact, spliced
from funcarr.eager.plans import planned
from funcarr.numpy import shapes
from funcarr.numpy.arguments import as_axis, check_option
from funcarr.numpy.conversion import asarray
from funcarr.numpy.creation import linspace
from funcarr.numpy.joining import concatenate
from funcarr.numpy.repeating import tile
from funcarr.transforms.vmap import vmap

__all__ = ["pad"]

_STATISTICS = {"maximum": "max", "minimum": "min", "mean": "mean", "median": "median"}
# Each mode's option, with its default.
_OPTIONS: dict[str, tuple[str, object]] = {
    "constant": ("constant_values", 0),
    "linear_ramp": ("end_values", 0),
    **dict.fromkeys(["reflect", "symmetric"], ("reflect_type", "even")),
    **dict.fromkeys(_STATISTICS, ("stat_length", None)),
    **dict.fromkeys(["edge", "wrap", "empty"], ("", 0)),
}


def _suits_numpy(
    array: object, pad_width: object, mode: object = "constant", **options: object
) -> bool:
    """NumPy leaves "empty" unwritten, does not saturate, and loses digits in float32 means."""
    char = getattr(getattr(array, "dtype", None), "char", "?")
    is_exact = char == "d" if mode == "mean" else mode != "linear_ramp" or char in "efdFD"
    return (
        mode != "empty" and is_exact and {int, float, str}.issuperset(map(type, options.values()))
    )


@planned(1, np.pad, _suits_numpy)
def pad(
    array: ArrayLike, pad_width: ArrayLike | dict[int, Any],
    mode: str | Callable[..., Array] = "constant", **kwargs: object,
) -> Array:  # fmt: skip
    """The array with `(before, after)` new elements along each axis, in any of NumPy's modes.

    A function given as `mode` returns the padded vector, where NumPy's changes it in place.

    >>> import funcarr.numpy as np
    >>> np.pad(np.array([1, 2, 3]), (2, 1), mode="reflect")
    Array([3, 2, 1, 2, 3, 2], dtype=int64)
    """
    x = asarray(array)
    widths = _widths(pad_width, x.ndim)
    if callable(mode):
        return _pad_with(mode, pad(x, widths), widths, kwargs)
    check_option("mode", mode, list(_OPTIONS))
    name, default = _OPTIONS[mode]
    if unknown := set(kwargs) - {name}:
        raise error(ValueError, f"unsupported keyword arguments for mode {mode!r}: {unknown}")
    option = kwargs.get(name, default)
    if mode in ("constant", "empty") and type(option) is int and option == 0:
        window = tuple(range(low, low + n) for (low, _), n in zip(widths, x.shape))
        shape = tuple(n + sum(pair) for pair, n in zip(widths, x.shape))
        return x if shape == x.shape else p.assemble(x, shape=shape, windows=(window,), add=False)
    if name == "reflect_type":
        check_option(name, option, ("even", "odd"))
    for axis, (pair, options) in enumerate(zip(widths, _pairs(option, x.ndim))):
        if any(pair):
            x = _pad_axis(x, axis, pair, mode, options)
    return x


def _pairs(values: Any, ndim: int) -> list[Any]:
    """A value for each end of each axis."""
    if values is None or isinstance(values, str | int | float):
        return [(values, values)] * ndim
    table = asarray(values)
    if table.ndim > 2 or any(n not in (1, m) for n, m in zip(table.shape[::-1], (2, ndim))):
        raise error(ValueError, f"`pad` needs values that fit shape {(ndim, 2)}, not {table.shape}")
    if isinstance(table, Tracer):
        return list(map(tuple, p.broadcast_to(table, (ndim, 2))))
    return list(map(tuple, np.broadcast_to(table, (ndim, 2)).tolist()))


def _widths(pad_width: ArrayLike | dict[int, Any], ndim: int) -> list[tuple[int, int]]:
    if isinstance(pad_width, dict):
        given = {as_axis(axis, ndim): width for axis, width in pad_width.items()}
        return [_widths(given.get(axis, 0), 1)[0] for axis in range(ndim)]
    if not ndim:
        return []
    table = asarray(pad_width)
    if table.dtype.kind not in "iu":
        raise error(TypeError, f"`pad_width` must hold integers, not {table.dtype}")
    widths = _pairs(table.concrete("`pad_width`"), ndim)
    if min(map(min, widths)) < 0:
        raise error(ValueError, f"`pad_width` cannot be negative, but is {widths}")
    return widths


def _pad_axis(x: Array, axis: int, widths: tuple[int, int], mode: str, options: Any) -> Array:
    length = x.shape[axis]
    if not length and mode != "constant":
        raise error(ValueError, f"cannot extend the empty axis {axis} in mode {mode!r}")
    if mode == "wrap":
        return _wrapped(x, axis, widths)
    if mode in ("reflect", "symmetric") and length > 1:
        return _mirrored(x, axis, widths, mode == "reflect", options[0] == "odd")
    before, after = (
        [_margin(x, axis, width, mode, option, at_end)] if width else []
        for at_end, width, option in zip((False, True), widths, options)
    )
    return p.concatenate([*before, x, *after], axis)


def _margin(x: Array, axis: int, width: int, mode: str, option: Any, at_end: bool) -> Array:
    """What goes before one end of an axis."""
    shape = spliced(x.shape, axis, width)
    if mode == "constant":
        return p.broadcast_to(asarray(option, x.dtype), shape)
    count = x.shape[axis] if mode in _STATISTICS and option is None else 1
    if mode in _STATISTICS and option is not None and (count := round(option)) <= 0:
        raise error(ValueError, f"`stat_length` must be positive, not {option}")
    positions = range(x.shape[axis])
    near = p.take_range(x, axis, positions[-count:] if at_end else positions[:count])
    if mode == "linear_ramp":
        edge = shapes.squeeze(near, axis)
        ramp = linspace(option, edge, width, endpoint=False, dtype=x.dtype, axis=axis)
        return shapes.flip(ramp, axis) if at_end else ramp
    if mode in _STATISTICS:
        near = getattr(x.__array_namespace__(), _STATISTICS[mode])(near, axis, keepdims=True)
        near = p.cast(near if is_inexact(x.dtype) else near.round(), x.dtype)
    return p.broadcast_to(near, shape)


def _wrapped(x: Array, axis: int, widths: tuple[int, int]) -> Array:
    periods = max(1, -(-max(widths) // x.shape[axis]))
    source = tile(x, spliced((1,) * x.ndim, axis, periods))
    length = source.shape[axis]
    before = p.take_range(source, axis, range(length - widths[0], length))
    return concatenate([before, x, p.take_range(source, axis, range(widths[1]))], axis)


def _mirrored(x: Array, axis: int, widths: tuple[int, int], skips_edge: bool, odd: bool) -> Array:
    """Reflects a whole number of periods at a time, so a wide margin takes few steps."""
    (before, after), period = widths, x.shape[axis] - skips_edge
    while before or after:
        positions = range(x.shape[axis])
        reach = (len(positions) - skips_edge) // period * period
        low, high = min(before, reach), min(after, reach)
        sides = []
        for inwards, count, step in ((positions, low, -1), (positions[::-1], high, 1)):
            side = p.take_range(x, axis, inwards[skips_edge : skips_edge + count][::step])
            if odd:
                side = p.cast(2 * p.take_range(x, axis, inwards[:1]) - side, x.dtype)
            sides.append(side)
        x = concatenate([sides[0], x, sides[1]], axis)
        before, after = before - low, after - high
    return x


def _pad_with(
    function: Callable[..., Array], x: Array, widths: list[tuple[int, int]],
    kwargs: dict[str, object],
) -> Array:  # fmt: skip
    for axis, pair in enumerate(widths):
        rows = p.move_axis(x, axis, -1)
        fill = vmap(lambda row, pair=pair, axis=axis: function(row, pair, axis, kwargs))
        x = p.move_axis(fill(rows.reshape(-1, rows.shape[-1])).reshape(rows.shape), -1, axis)
    return x
