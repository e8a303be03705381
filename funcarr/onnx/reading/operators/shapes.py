"""Making arrays, and rearranging their elements."""

import itertools
import math

import numpy as np

from funcarr import lax
from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, from_numpy
from funcarr.core.types import FLOAT32, FLOAT64, INT64, is_inexact
from funcarr.onnx.reading.importer import Fixed, Floats, Importer, Ints, Static, one
from funcarr.onnx.reading.tensors import held_dtype

__all__ = ["IMPORTERS"]


def _constant(
    *, value: Array | None = None, value_float: float | None = None, value_floats: Floats = None,
    value_int: int | None = None, value_ints: Ints = None,
) -> Array:  # fmt: skip
    for given in (value_float, value_floats):
        if given is not None:
            return from_numpy(given, FLOAT32)
    for given in (value_int, value_ints):
        if given is not None:
            return from_numpy(given, INT64)
    if value is None:
        raise ValueError("a Constant node has no value")
    return value


def _constant_of_shape(shape: Static, *, value: Array | None = None) -> Array:
    return fnp.broadcast_to(np.float32(0) if value is None else value.reshape(()), shape)


def _range(start: Fixed, limit: Fixed, delta: Fixed, *, stash_type: int = 1) -> Array:
    low, high, step = (
        x.concrete("the length of ONNX's Range").item() for x in (start, limit, delta)
    )
    wide = FLOAT64 if is_inexact(start.dtype) else INT64
    count = math.ceil((high - low) / step) if wide == FLOAT64 else -((low - high) // step)
    steps = fnp.arange(max(count, 0), dtype=wide)
    return p.cast(start.reshape(()) + steps * delta.reshape(()), start.dtype)


def _reshape(x: Array, shape: Static, *, allowzero: int = 0) -> Array:
    return x.reshape([x.shape[k] if n == 0 and not allowzero else n for k, n in enumerate(shape)])


def _squeeze(x: Array, axes: Static = None) -> Array:
    return fnp.squeeze(x, None if axes is None else tuple(np.ravel(axes).tolist()))


def _unsqueeze(x: Array, axes: Static) -> Array:
    return fnp.expand_dims(x, tuple(np.ravel(axes).tolist()))


def _expand(x: Array, shape: Static) -> Array:
    return fnp.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape)))


def _tile(x: Array, repeats: Static) -> Array:
    return fnp.tile(x, repeats)


def _slice(
    x: Array, starts: Static, ends: Static, axes: Static = None, steps: Static = None
) -> Array:
    index = [slice(None)] * x.ndim
    axes, steps = axes or range(x.ndim), steps or itertools.repeat(1)
    for axis, start, end, step in zip(axes, starts, ends, steps):
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(index)]


def _split(
    x: Array, split: Static = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> list[Array]:
    sizes = split or [-(-x.shape[axis] // outputs)] * outputs
    return fnp.split(x, list(itertools.accumulate(sizes[:-1])), axis)


def _pad(
    x: Array, pads: Static, value: Fixed = 0, axes: Static = None, *, mode: str = "constant"
) -> Array:
    widths = [(0, 0)] * x.ndim
    for axis, before, after in zip(axes or range(x.ndim), pads, pads[len(pads) // 2 :]):
        widths[axis] = before, after
    if mode == "constant":
        fill = fnp.asarray(0 if value is None else value, x.dtype).reshape(())
        return lax.pad(x, fill, [(*pair, 0) for pair in widths])
    cropped = lax.pad(x, p.like(0, x), [(min(a, 0), min(b, 0), 0) for a, b in widths])
    return fnp.pad(cropped, [(max(a, 0), max(b, 0)) for a, b in widths], mode)


def _triangle(x: Array, k: Array | None = None, *, upper: int = 1) -> Array:
    offsets = p.axis_iota(x.shape[-2:], 1) - p.axis_iota(x.shape[-2:], 0)
    diagonal = 0 if k is None else k.reshape(())
    return fnp.where(offsets >= diagonal if upper else offsets <= diagonal, x, p.like(0, x))


def _depth_to_space(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    (n, channels, h, w), b = x.shape, blocksize
    c = channels // b**2
    if mode == "DCR":
        x = x.reshape(n, b, b, c, h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        x = x.reshape(n, c, b, b, h, w).transpose(0, 1, 4, 2, 5, 3)
    return x.reshape(n, c, h * b, w * b)


def _space_to_depth(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    (n, c, h, w), b = x.shape, blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = x.reshape(n, c, h // b, b, w // b, b).transpose(order)
    return blocks.reshape(n, c * b**2, h // b, w // b)


def _one_hot(indices: Array, depth: Static, values: Fixed, *, axis: int = -1) -> Array:
    count, indices = int(one(depth)), p.cast(indices, INT64)
    hot = fnp.where(indices < 0, indices + count, indices)[..., None] == fnp.arange(count)
    return fnp.moveaxis(fnp.where(hot, values[1], values[0]), -1, axis)


IMPORTERS: dict[str, Importer] = {
    "Concat": lambda *xs, axis: fnp.concatenate(xs, axis),
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "DepthToSpace": _depth_to_space,
    "Expand": _expand,
    "EyeLike": lambda x, *, dtype=0, k=0: fnp.eye(
        len(x), x.shape[1], k, held_dtype(dtype) if dtype else x.dtype
    ),
    "Flatten": lambda x, *, axis=1: x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])),
    "Identity": lambda x: x,
    "OneHot": _one_hot,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Shape": lambda x, *, start=0, end=None: from_numpy(x.shape[start:end], INT64),
    "Size": lambda x: from_numpy(x.size, INT64),
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": lambda x, *, perm=None: fnp.transpose(x, perm),
    "Trilu": _triangle,
    "Unsqueeze": _unsqueeze,
}
