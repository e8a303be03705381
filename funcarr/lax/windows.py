"""Padding an array and viewing it as windows, for convolution and pooling."""

from collections.abc import Sequence
from typing import TypeAlias

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.lax.arrays import integers, one_each

__all__ = ["padtype_to_pads"]

Padding: TypeAlias = str | Sequence[Sequence[int]]


def steps(name: str, values: Sequence[int] | None, count: int) -> tuple[int, ...]:
    """A positive integer for each axis, by default 1."""
    found = (1,) * count if values is None else integers(one_each(name, values, count))
    if min(found, default=1) < 1:
        raise error(ValueError, f"{name} must be positive, but is {found}")
    return found


def spans(sizes: Sequence[int], dilations: Sequence[int]) -> list[int]:
    """How far each run of elements reaches once it is dilated."""
    return [size and (size - 1) * dilation + 1 for size, dilation in zip(sizes, dilations)]


def padtype_to_pads(
    in_shape: Sequence[int],
    window_shape: Sequence[int],
    window_strides: Sequence[int],
    padding: Padding,
) -> list[tuple[int, ...]]:
    """`(low, high)` for each axis.

    `"VALID"` adds nothing. `"SAME"` adds enough for `ceil(length / stride)` windows, with an odd
    element at the end; `"SAME_LOWER"` puts it at the start. Explicit pairs are passed through.
    """
    if not isinstance(padding, str):
        return [integers((low, high)) for low, high in one_each("padding", padding, len(in_shape))]
    if padding.upper() == "VALID":
        return [(0, 0)] * len(in_shape)
    if padding.upper() not in ("SAME", "SAME_LOWER"):
        raise error(
            ValueError, f"padding is 'VALID', 'SAME', 'SAME_LOWER' or pairs, not {padding!r}"
        )
    axes = zip(in_shape, window_shape, window_strides)
    totals = [max(0, (n - 1) // stride * stride + size - n) for n, size, stride in axes]
    order = 1 if padding.upper() == "SAME" else -1
    return [(total // 2, total - total // 2)[::order] for total in totals]


def windowed(
    x: Array,
    axes: Sequence[int],
    sizes: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
) -> Array:
    """`x` with windows numbered along `axes`, and a new last axis for each of them."""
    for axis, size, stride, dilation in zip(axes, sizes, strides, dilations):
        if size == stride == 1:
            x = p.reshape(x, shape=(*x.shape, 1))
        else:
            x = p.sliding_window(x, axis=axis, size=size, stride=stride, dilation=dilation)
    return x


def overlap_add(windows: Array, axis: int, stride: int, dilation: int) -> Array:
    """The transpose of `windowed` along one axis, whose windows lie along the last."""
    *shape, size = windows.shape
    shape[axis] = (shape[axis] - 1) * stride + (size - 1) * dilation + 1
    assert p.sliding_window.transpose
    window = {"axis": axis, "size": size, "stride": stride, "dilation": dilation}
    total: Array = p.sliding_window.transpose(
        windows, windows.type.with_shape(tuple(shape)), **window
    )[0]
    return total
