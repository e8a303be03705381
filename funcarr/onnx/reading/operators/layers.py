"""Convolution, pooling and normalisation. Arrays are (batch, channels, *space)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcarr import lax
from funcarr import numpy as jnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import FLOAT32, is_inexact
from funcarr.lax.windows import spans, windowed
from funcarr.onnx.reading.importer import Fixed, Importer, Static, one
from funcarr.onnx.reading.tensors import held_dtype

__all__ = ["IMPORTERS", "convolve"]

_AUTO_PADS = {"SAME_UPPER": "SAME", "SAME_LOWER": "SAME_LOWER", "VALID": "VALID"}


def _space(x: Array) -> tuple[int, ...]:
    return tuple(range(2, x.ndim))


def _wide(x: Array) -> Array:
    return p.cast(x, jnp.promote_types(x.dtype, FLOAT32))


def _per_channel(values: Array, x: Array) -> Array:
    return p.cast(values, x.dtype).reshape(-1, *[1] * (x.ndim - 2))


def _pairs(pads: Sequence[int] | None, count: int) -> list[Any]:
    return list(zip(pads, pads[count:])) if pads else [(0, 0)] * count


def convolve(
    x: Array, w: Array, bias: Any = None, *, auto_pad: str = "NOTSET", dilations: Any = None,
    group: int = 1, kernel_shape: Any = None, pads: Any = None, strides: Any = None,
) -> Array:  # fmt: skip
    count = x.ndim - 2
    padding = _AUTO_PADS.get(auto_pad) or _pairs(pads, count)
    y = lax.conv_general_dilated(
        x, w, strides or [1] * count, padding, None, dilations, None, group
    )
    return y if bias is None else y + _per_channel(bias, y)


def _convolve_transposed(
    x: Array, w: Array, bias: Any = None, *, auto_pad: str = "NOTSET", dilations: Any = None,
    group: int = 1, kernel_shape: Any = None, output_padding: Any = None, output_shape: Any = None,
    pads: Any = None, strides: Any = None,
) -> Array:  # fmt: skip
    count, ones = x.ndim - 2, [1] * (x.ndim - 2)
    strides, extra = strides or ones, output_padding or [0] * count
    reach, crops = spans(w.shape[2:], dilations or ones), _pairs(pads, count)
    if output_shape or auto_pad.startswith("SAME"):
        wanted = (
            output_shape[-count:] if output_shape else np.multiply(x.shape[2:], strides).tolist()
        )
        full = zip(spans(x.shape[2:], strides), reach, extra, wanted)
        totals = [n + k - 1 + more - want for n, k, more, want in full]
        halves = [max(0, t // 2 if auto_pad == "SAME_UPPER" else t - t // 2) for t in totals]
        crops = [(half, total - half) for half, total in zip(halves, totals)]
    padding = [(k - 1 - a, k - 1 - b + more) for k, (a, b), more in zip(reach, crops, extra)]
    w = jnp.flip(w, _space(w)).reshape(group, -1, *w.shape[1:]).swapaxes(1, 2)
    w = w.reshape(-1, *w.shape[2:])
    y = lax.conv_general_dilated(x, w, ones, padding, strides, dilations, None, group)
    return y if bias is None else y + _per_channel(bias, y)


class _Windows:
    """The windows of a pooling operator."""

    def __init__(
        self, x: Array, sizes: Any, auto_pad: str, ceil_mode: int, dilations: Any, pads: Any,
        strides: Any,
    ) -> None:  # fmt: skip
        ones = [1] * len(sizes)
        self.layout = _space(x), sizes, strides or ones, dilations or ones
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

    def of(self, x: Array, fill: Any, overhang_fill: Any = None) -> Array:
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
    x: Array, *, kernel_shape: Any, auto_pad: str = "NOTSET", ceil_mode: int = 0,
    dilations: Any = None, pads: Any = None, storage_order: int = 0, strides: Any = None,
    outputs: int,
) -> Any:  # fmt: skip
    windows = _Windows(x, kernel_shape, auto_pad, ceil_mode, dilations, pads, strides)
    values = windows.of(x, -np.inf if is_inexact(x.dtype) else np.iinfo(x.dtype).min)
    if outputs == 1:
        return values.max(windows.axes)
    order = (0, 1, *_space(x)[:: -1 if storage_order else 1])
    numbers = jnp.arange(x.size).reshape([x.shape[k] for k in order]).transpose(order)
    values, numbers = (v.reshape(*v.shape[: x.ndim], -1) for v in (values, windows.of(numbers, -1)))
    best = values.max(-1, keepdims=True)
    first = ((values == best) & (numbers >= 0)).argmax(-1, keepdims=True)
    return best[..., 0], jnp.take_along_axis(numbers, first, -1)[..., 0]


def _average_pool(
    x: Array, *, kernel_shape: Any, auto_pad: str = "NOTSET", ceil_mode: int = 0,
    count_include_pad: int = 0, dilations: Any = None, pads: Any = None, strides: Any = None,
) -> Array:  # fmt: skip
    windows = _Windows(x, kernel_shape, auto_pad, ceil_mode, dilations, pads, strides)
    counted = windows.of(jnp.ones((1, 1, *x.shape[2:]), x.dtype), count_include_pad, 0)
    return windows.of(x, 0).sum(windows.axes) / counted.sum(windows.axes)


def _norm(x: Array, order: float, axes: Any, keepdims: bool = True) -> Array:
    return jnp.linalg.vector_norm(x, axis=axes, keepdims=keepdims, ord=order)


def _lp_pool(
    x: Array, *, kernel_shape: Any, auto_pad: str = "NOTSET", ceil_mode: int = 0,
    dilations: Any = None, p: int = 2, pads: Any = None, strides: Any = None,
) -> Array:  # fmt: skip
    windows = _Windows(x, kernel_shape, auto_pad, ceil_mode, dilations, pads, strides)
    return _norm(windows.of(x, 0), p, windows.axes, keepdims=False)


def _standardized(x: Array, axes: Any, epsilon: float, stash_type: int = 1) -> list[Array]:
    """Also the mean, and the reciprocal of the deviation."""
    wide = p.cast(x, jnp.promote_types(x.dtype, held_dtype(stash_type)))
    mean = wide.mean(axes, keepdims=True)
    scale = lax.rsqrt(jnp.square(wide - mean).mean(axes, keepdims=True) + epsilon)
    return [p.cast((wide - mean) * scale, x.dtype), mean, scale]


def _layer_norm(
    x: Array, scale: Array, bias: Any = None, *, axis: int = -1, epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:  # fmt: skip
    y, *moments = _standardized(x, tuple(range(x.ndim)[axis:]), epsilon, stash_type)
    y = y * scale if bias is None else y * scale + bias
    return y, *(p.cast(v, held_dtype(stash_type)) for v in moments)


def _instance_norm(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    return _standardized(x, _space(x), epsilon)[0] * _per_channel(scale, x) + _per_channel(bias, x)


def _group_norm(
    x: Array, scale: Array, bias: Array, *, num_groups: int, epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Array:  # fmt: skip
    y = _standardized(x.reshape(len(x), num_groups, -1), -1, epsilon, stash_type)[0]
    y = y.reshape(len(x), len(scale), -1)  # a scale is for a group in opset 18, then for a channel
    return (y * scale[:, None] + bias[:, None]).reshape(x.shape)


def _batch_norm(
    x: Array, scale: Array, bias: Array, mean: Array, variance: Array, *, epsilon: float = 1e-5,
    momentum: float = 0.9, training_mode: int = 0, spatial: int = 1,
) -> Any:  # fmt: skip
    if not spatial:
        raise NotImplementedError("funcarr has no BatchNormalization with spatial=0")
    running = []
    if training_mode:
        axes, wide = (0, *_space(x)), _wide(x)
        seen = wide.mean(axes), wide.var(axes)
        running = [
            p.cast(old * momentum + new * (1 - momentum), old.dtype)
            for old, new in zip((mean, variance), seen)
        ]
        mean, variance = seen
    factor = _per_channel(scale * lax.rsqrt(variance + epsilon), x)
    return (x - _per_channel(mean, x)) * factor + _per_channel(bias, x), *running


def _local_response(
    x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Array:
    squares = jnp.pad(
        _wide(x) ** 2, [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)]
    )
    total = windowed(squares, [1], [size], [1], [1]).sum(-1)
    return p.cast(x / (bias + alpha / size * total) ** beta, x.dtype)


def _lp_normalize(x: Array, *, axis: int = -1, p: int = 2) -> Any:
    length = _norm(x, p, axis)
    return jnp.where(length == 0, 0, x / length)


def _dropout(x: Array, ratio: Fixed = 0.5, training_mode: Static = False, *, seed: int = 0) -> Any:
    if one(training_mode) and (ratio is None or one(ratio)):
        raise NotImplementedError("Dropout in training mode is random; export for inference")
    return x, jnp.ones(x.shape, bool)


def _mean_variance(x: Array, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9) -> Array:
    wide, over = _wide(x), {"axis": tuple(axes) or None, "keepdims": True}
    return p.cast((wide - wide.mean(**over)) / (wide.std(**over) + epsilon), x.dtype)


IMPORTERS: dict[str, Importer] = {
    "Conv": convolve,
    "ConvTranspose": _convolve_transposed,
    "AveragePool": _average_pool,
    "LpPool": _lp_pool,
    "MaxPool": _max_pool,
    "GlobalAveragePool": lambda x: x.mean(_space(x), keepdims=True),
    "GlobalLpPool": lambda x, *, p=2: _norm(x, p, _space(x)),
    "GlobalMaxPool": lambda x: x.max(_space(x), keepdims=True),
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "LpNormalization": _lp_normalize,
    "LRN": _local_response,
    "MeanVarianceNormalization": _mean_variance,
    "Dropout": _dropout,
}
