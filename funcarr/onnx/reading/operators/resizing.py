"""Resizing, as a weighted sum of a few neighbours along each axis in turn."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import FLOAT32, NDArray, is_inexact
from funcarr.image import filters
from funcarr.onnx.reading.importer import Importer, Ints, Static

__all__ = ["IMPORTERS"]

_TIE = 1e-6  # onnxruntime takes a position this near to a half for a half

_NEAREST: dict[str, Callable[[NDArray], NDArray]] = {
    "round_prefer_floor": lambda t: np.ceil(t - 0.5 - _TIE),
    "round_prefer_ceil": lambda t: np.floor(t + 0.5 + _TIE),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _sources(
    mode: str, old: int, new: int, scale: float, roi: tuple[float, float], real: Any
) -> Any:
    """Where in the input each output lies, worked out in the float type `real`.

    Scales are float32. In that type 6 / 1.2 is 5, and in a wider one it is less, which would pick
    another pixel. So whatever chooses by position rounds as onnxruntime does, step for step.
    """
    k, scale, (start, end), last = np.arange(new, dtype=real), real(scale), map(real, roi), old - 1
    centred = (k + 0.5) / scale - 0.5
    offset = real(old / 2) * (1 - new / (scale * old))
    cropped = start * last + k * (end - start) * last / max(new - 1, 1)
    sources = {
        "half_pixel": centred,
        "half_pixel_symmetric": offset + (np.arange(new) + 0.5) / scale - 0.5,
        "pytorch_half_pixel": centred if new > 1 else k,
        "tf_half_pixel_for_nn": (k + 0.5) / scale,
        "align_corners": k * last / max(new - 1, 1),
        "asymmetric": k / scale,
        "tf_crop_and_resize": cropped if new > 1 else k + (start + end) * last / 2,
    }[mode]
    return sources.astype(real).astype(float)


def _interpolated(
    x: Array, axis: int, sources: NDArray, cubic: float | None, width: float, exclude_outside: int
) -> Any:
    reach, last = math.ceil(width * (1 if cubic is None else 2)), x.shape[axis] - 1
    taps = filters.neighbours(sources, reach)
    distance = abs(taps - sources[:, None]) / width
    weights = filters.triangle(distance) if cubic is None else filters.cubic(distance, cubic)
    if exclude_outside:
        weights = weights * ((taps >= 0) & (taps <= last))
    return filters.filtered(x, axis, taps, weights / weights.sum(1, keepdims=True))


def _resize(
    x: Array, roi: Static = None, scales: Static = None, sizes: Static = None, *,
    antialias: int = 0, axes: Ints = None, coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75, exclude_outside: int = 0, extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch", mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor", opset: int,
) -> Array:  # fmt: skip
    if opset < 11:  # the second input was the scales, and there was one convention
        roi, scales = None, scales or roi
        coordinate_transformation_mode = "asymmetric"
    axes = [axis % x.ndim for axis in axes or range(x.ndim)]
    old_sizes = [x.shape[axis] for axis in axes]
    scales, sizes = _scales_and_sizes(old_sizes, scales, sizes, keep_aspect_ratio_policy)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    if mode == "nearest" and list(sizes) == old_sizes and not crops:
        return x  # as in onnxruntime, even if a scale is a little over 1
    roi, dtype = roi or [0] * len(axes) + [1] * len(axes), x.dtype
    y = x if mode == "nearest" or is_inexact(dtype) else p.cast(x, FLOAT32)
    outside: NDArray | bool = False
    for axis, scale, new, start, end in zip(axes, scales, sizes, roi, roi[len(axes) :]):
        old = x.shape[axis]
        place = partial(_sources, coordinate_transformation_mode, old, new, scale, (start, end))
        sources = place(np.float32)
        if np.array_equal(sources, np.arange(old)):
            continue
        if mode == "nearest":
            rounding = nearest_mode if opset >= 11 else "ceil" if scale < 1 else "floor"
            y = fnp.take(y, _NEAREST[rounding](sources).astype(int).clip(0, old - 1), axis)
        else:
            width = 1 / min(scale, 1) if antialias else 1
            cubic = cubic_coeff_a if mode == "cubic" else None
            y = _interpolated(y, axis, place(np.float64), cubic, width, exclude_outside)
        beyond = (sources < 0) | (sources > old - 1)
        outside = outside | beyond.reshape(-1, *[1] * (x.ndim - 1 - axis))
    if crops:
        y = fnp.where(outside, p.like(extrapolation_value, y), y)
    return y if y.dtype == dtype else p.cast(fnp.rint(y), dtype)


def _scales_and_sizes(
    shape: list[int], scales: list[float], sizes: list[int], policy: str
) -> tuple[list[float], list[int]]:
    if not sizes:  # in single precision, in which 10 * 0.7 is 7
        return scales, [int(np.float32(n) * np.float32(scale)) for n, scale in zip(shape, scales)]
    scales = [new / old for old, new in zip(shape, sizes)]
    if policy == "stretch":
        return scales, sizes
    scale = min(scales) if policy == "not_larger" else max(scales)
    return [scale] * len(shape), [int(float(n * np.float32(scale)) + 0.5) for n in shape]


def _upsample(x: Array, scales: Static, *, mode: str = "nearest") -> Array:
    return _resize(x, scales, mode=mode, opset=10)


IMPORTERS: dict[str, Importer] = {"Resize": _resize, "Upsample": _upsample}
