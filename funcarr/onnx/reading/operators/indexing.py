"""Gathering, scattering and selecting."""

from collections.abc import Callable

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import FLOAT64, INT64, is_inexact
from funcarr.numpy import analysis
from funcarr.onnx.reading.importer import Importer

__all__ = ["IMPORTERS"]

_UPDATES = {"none": "set", "add": "add", "mul": "multiply", "max": "max", "min": "min"}


def _elements(indices: Array, axis: int) -> tuple[Array, ...]:
    index = [p.axis_iota(indices.shape, k) for k in range(indices.ndim)]
    index[axis] = indices
    return tuple(index)


def _points(indices: Array, batch_dims: int = 0) -> tuple[Array, ...]:
    batch = (p.axis_iota(indices.shape[:-1], k) for k in range(batch_dims))
    return (*batch, *(indices[..., k] for k in range(indices.shape[-1])))


def _updated(x: Array, index: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    if reduction != "mean":
        update: Callable[[Array], Array] = getattr(x.at[index], _UPDATES[reduction])
        return update(updates)
    wide = FLOAT64 if is_inexact(x.dtype) else np.dtype(f"{x.dtype.kind}8")
    total = p.cast(x, wide).at[index].add(p.cast(updates, wide))
    count = fnp.ones(x.shape, wide).at[index].add(1)
    return p.cast(total / count if is_inexact(wide) else total // count, x.dtype)


def _scatter_elements(
    x: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none"
) -> Array:
    return _updated(x, _elements(indices, axis), updates, reduction)


def _reverse_sequence(
    x: Array, lengths: Array, *, batch_axis: int = 1, time_axis: int = 0
) -> Array:
    times, ends = p.axis_iota(x.shape, time_axis), p.broadcast_along(lengths, x.shape, [batch_axis])
    return fnp.take_along_axis(x, fnp.where(times < ends, ends - 1 - times, times), time_axis)


def _tensor_scatter(
    cache: Array,
    update: Array,
    starts: Array | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Array:
    times = p.axis_iota(update.shape, axis % update.ndim)
    if starts is not None:
        times += p.broadcast_along(starts, update.shape, [0])
    times = times % cache.shape[axis] if mode == "circular" else times
    return _scatter_elements(cache, times, update, axis=axis)


IMPORTERS: dict[str, Importer] = {
    "Compress": lambda x, condition, *, axis=None: analysis.compress(condition, x, axis),
    "Gather": lambda x, indices, *, axis=0: fnp.take(x, indices, axis),
    "GatherElements": lambda x, indices, *, axis=0: x[_elements(indices, axis)],
    "GatherND": lambda x, indices, *, batch_dims=0: x[_points(indices, batch_dims)],
    "NonZero": lambda x: p.cast(analysis.argwhere(x).T, INT64),
    "ReverseSequence": _reverse_sequence,
    "Scatter": _scatter_elements,
    "ScatterElements": _scatter_elements,
    "ScatterND": lambda x, indices, updates, *, reduction="none": _updated(
        x, _points(indices), updates, reduction
    ),
    "TensorScatter": _tensor_scatter,
}
