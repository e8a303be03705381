"""Convolution and pooling. Arrays are (batch, channels, *space)."""

from collections.abc import Sequence

import numpy as np

from funcarr import lax
from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import is_inexact
from funcarr.lax.windows import spans, windowed
from funcarr.onnx.reading.importer import Importer, Ints

__all__ = ["IMPORTERS", "convolve", "per_channel", "space_axes"]

_AUTO_PADS = {"SAME_UPPER": "SAME", "SAME_LOWER": "SAME_LOWER", "VALID": "VALID"}


def space_axes(x: Array) -> tuple[int, ...]:
    return tuple(range(2, x.ndim))


def per_channel(values: Array, x: Array) -> Array:
    """One value for each channel of `x`, ready to broadcast."""
    return p.cast(values, x.dtype).reshape(-1, *[1] * (x.ndim - 2))


def _pairs(pads: Sequence[int] | None, count: int) -> list[tuple[int, int]]:
    return list(zip(pads, pads[count:])) if pads else [(0, 0)] * count


def convolve(
    x: Array, w: Array, bias: Array | None = None, *, auto_pad: str = "NOTSET",
    dilations: Ints = None, group: int = 1, kernel_shape: Ints = None, pads: Ints = None,
    strides: Ints = None,
) -> Array:  # fmt: skip
    count = x.ndim - 2
    padding = _AUTO_PADS.get(auto_pad) or _pairs(pads, count)
    y = lax.conv_general_dilated(
        x, w, strides or [1] * count, padding, None, dilations, None, group
    )
    return y if bias is None else y + per_channel(bias, y)


def _convolve_transposed(
    x: Array, w: Array, bias: Array | None = None, *, auto_pad: str = "NOTSET",
    dilations: Ints = None, group: int = 1, kernel_shape: Ints = None, output_padding: Ints = None,
    output_shape: Ints = None, pads: Ints = None, strides: Ints = None,
) -> Array:  # fmt: skip
    count, ones = x.ndim - 2, [1] * (x.ndim - 2)
    strides, extra = strides or ones, output_padding or [0] * count
    reach, crops = spans(w.shape[2:], dilations or ones), _pairs(pads, count)
    if output_shape or auto_pad.startswith("SAME"):
        scaled = np.multiply(x.shape[2:], strides).tolist()
        wanted = output_shape[-count:] if output_shape else scaled
        full = zip(spans(x.shape[2:], strides), reach, extra, wanted)
        totals = [n + k - 1 + more - want for n, k, more, want in full]
        halves = [max(0, t // 2 if auto_pad == "SAME_UPPER" else t - t // 2) for t in totals]
        crops = [(half, total - half) for half, total in zip(halves, totals)]
    padding = [(k - 1 - a, k - 1 - b + more) for k, (a, b), more in zip(reach, crops, extra)]
    w = fnp.flip(w, space_axes(w)).reshape(group, -1, *w.shape[1:]).swapaxes(1, 2)
    w = w.reshape(-1, *w.shape[2:])
    y = lax.conv_general_dilated(x, w, ones, padding, strides, dilations, None, group)
    return y if bias is None else y + per_channel(bias, y)


class _Windows:
    """The windows of a pooling operator."""

    def __init__(
        self, x: Array, sizes: Sequence[int], auto_pad: str, ceil_mode: int, dilations: Ints,
        pads: Ints, strides: Ints,
    ) -> None:  # fmt: skip
        ones = [1] * len(sizes)
        self.layout = space_axes(x), sizes, strides or ones, dilations or ones
        reach = spans(sizes, dilations or ones)
        padding = _AUTO_PADS.get(auto_pad) or _pairs(pads, len(sizes))
        self.pads = lax.padtype_to_pads(x.shape[2:], reach, strides or ones, padding)
        self.overhang: list[tuple[int, ...]] = [(0, 0)] * len(sizes)
        if ceil_mode and auto_pad not in _AUTO_PADS:
            for k, (n, span, step) in enumerate(zip(x.shape[2:], reach, strides or ones)):
                padded = n + sum(self.pads[k])
                last = -((span - padded) // step) * step
                starts_inside = last < n + self.pads[k][0]
                self.overhang[k] = 0, (last + span - padded) * starts_inside

    def of(self, x: Array, fill: float, overhang_fill: float | None = None) -> Array:
        """`x` with a last axis for each axis of the window."""
        fills = fill, fill if overhang_fill is None else overhang_fill
        for pads, value in zip((self.pads, self.overhang), fills):
            if np.any(pads):
                x = lax.pad(x, p.like(value, x), [(0, 0, 0)] * 2 + [(*pair, 0) for pair in pads])
        return windowed(x, *self.layout)

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(range(-len(self.pads), 0))


def _max_pool(
    x: Array, *, kernel_shape: Sequence[int], auto_pad: str = "NOTSET", ceil_mode: int = 0,
    dilations: Ints = None, pads: Ints = None, storage_order: int = 0, strides: Ints = None,
    outputs: int,
) -> Array | tuple[Array, Array]:  # fmt: skip
    windows = _Windows(x, kernel_shape, auto_pad, ceil_mode, dilations, pads, strides)
    values = windows.of(x, -np.inf if is_inexact(x.dtype) else np.iinfo(x.dtype).min)
    if outputs == 1:
        return values.max(windows.axes)
    order = (0, 1, *space_axes(x)[:: -1 if storage_order else 1])
    numbers = fnp.arange(x.size).reshape([x.shape[k] for k in order]).transpose(order)
    values, numbers = (v.reshape(*v.shape[: x.ndim], -1) for v in (values, windows.of(numbers, -1)))
    best = values.max(-1, keepdims=True)
    first = ((values == best) & (numbers >= 0)).argmax(-1, keepdims=True)
    return best[..., 0], fnp.take_along_axis(numbers, first, -1)[..., 0]


def _average_pool(
    x: Array, *, kernel_shape: Sequence[int], auto_pad: str = "NOTSET", ceil_mode: int = 0,
    count_include_pad: int = 0, dilations: Ints = None, pads: Ints = None, strides: Ints = None,
) -> Array:  # fmt: skip
    windows = _Windows(x, kernel_shape, auto_pad, ceil_mode, dilations, pads, strides)
    counted = windows.of(fnp.ones((1, 1, *x.shape[2:]), x.dtype), count_include_pad, 0)
    return windows.of(x, 0).sum(windows.axes) / counted.sum(windows.axes)


def _lp_pool(
    x: Array, *, kernel_shape: Sequence[int], auto_pad: str = "NOTSET", ceil_mode: int = 0,
    dilations: Ints = None, p: int = 2, pads: Ints = None, strides: Ints = None,
) -> Array:  # fmt: skip
    windows = _Windows(x, kernel_shape, auto_pad, ceil_mode, dilations, pads, strides)
    return fnp.linalg.vector_norm(windows.of(x, 0), axis=windows.axes, ord=p)


def _global_lp_pool(x: Array, *, p: int = 2) -> Array:
    return fnp.linalg.vector_norm(x, axis=space_axes(x), keepdims=True, ord=p)


IMPORTERS: dict[str, Importer] = {
    "Conv": convolve,
    "ConvTranspose": _convolve_transposed,
    "AveragePool": _average_pool,
    "LpPool": _lp_pool,
    "MaxPool": _max_pool,
    "GlobalAveragePool": lambda x: x.mean(space_axes(x), keepdims=True),
    "GlobalLpPool": _global_lp_pool,
    "GlobalMaxPool": lambda x: x.max(space_axes(x), keepdims=True),
}
