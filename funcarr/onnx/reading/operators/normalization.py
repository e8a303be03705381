"""Normalisation and dropout. Arrays are (batch, channels, *space)."""

from collections.abc import Sequence

from funcarr import lax
from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import FLOAT32, Axes
from funcarr.lax.windows import windowed
from funcarr.onnx.reading.importer import Fixed, Importer, Static, one
from funcarr.onnx.reading.operators.windows import per_channel, space_axes
from funcarr.onnx.reading.tensors import held_dtype

__all__ = ["IMPORTERS"]


def _wide(x: Array) -> Array:
    return p.cast(x, fnp.promote_types(x.dtype, FLOAT32))


def _standardized(x: Array, axes: Axes | int, epsilon: float, stash_type: int = 1) -> list[Array]:
    """Also the mean, and the reciprocal of the deviation."""
    wide = p.cast(x, fnp.promote_types(x.dtype, held_dtype(stash_type)))
    mean = wide.mean(axes, keepdims=True)
    scale = lax.rsqrt(fnp.square(wide - mean).mean(axes, keepdims=True) + epsilon)
    return [p.cast((wide - mean) * scale, x.dtype), mean, scale]


def _layer_norm(
    x: Array, scale: Array, bias: Array | None = None, *, axis: int = -1, epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Array, ...]:  # fmt: skip
    y, *moments = _standardized(x, tuple(range(x.ndim)[axis:]), epsilon, stash_type)
    y = y * scale if bias is None else y * scale + bias
    return y, *(p.cast(v, held_dtype(stash_type)) for v in moments)


def _instance_norm(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    y = _standardized(x, space_axes(x), epsilon)[0]
    return y * per_channel(scale, x) + per_channel(bias, x)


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
) -> tuple[Array, ...]:  # fmt: skip
    if not spatial:
        raise NotImplementedError("funcarr has no BatchNormalization with spatial=0")
    running = []
    if training_mode:
        axes, wide = (0, *space_axes(x)), _wide(x)
        seen = wide.mean(axes), wide.var(axes)
        running = [
            p.cast(old * momentum + new * (1 - momentum), old.dtype)
            for old, new in zip((mean, variance), seen)
        ]
        mean, variance = seen
    factor = per_channel(scale * lax.rsqrt(variance + epsilon), x)
    return (x - per_channel(mean, x)) * factor + per_channel(bias, x), *running


def _local_response(
    x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Array:
    widths = [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)]
    squares = fnp.pad(_wide(x) ** 2, widths)
    total = windowed(squares, [1], [size], [1], [1]).sum(-1)
    return p.cast(x / (bias + alpha / size * total) ** beta, x.dtype)


def _lp_normalize(x: Array, *, axis: int = -1, p: int = 2) -> Array:
    length = fnp.linalg.vector_norm(x, axis=axis, keepdims=True, ord=p)
    return fnp.where(length == 0, 0, x / length)


def _dropout(
    x: Array, ratio: Fixed = 0.5, training_mode: Static = False, *, seed: int = 0
) -> tuple[Array, Array]:
    if one(training_mode) and (ratio is None or one(ratio)):
        raise NotImplementedError("Dropout in training mode is random; export for inference")
    return x, fnp.ones(x.shape, bool)


def _mean_variance(x: Array, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9) -> Array:
    wide, over = _wide(x), tuple(axes) or None
    centred = wide - wide.mean(over, keepdims=True)
    return p.cast(centred / (wide.std(over, keepdims=True) + epsilon), x.dtype)


IMPORTERS: dict[str, Importer] = {
    "BatchNormalization": _batch_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "LpNormalization": _lp_normalize,
    "LRN": _local_response,
    "MeanVarianceNormalization": _mean_variance,
    "Dropout": _dropout,
}
