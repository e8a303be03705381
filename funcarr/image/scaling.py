"""Resizing. Pixel `k` covers the span from `k` to `k + 1`, and has its value at the middle."""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.types import Shape, real_dtype
from funcarr.eager.plans import planned
from funcarr.image import filters
from funcarr.image.filters import Values
from funcarr.lax.products import Precision, PrecisionLike, require_precision
from funcarr.lax.promotion import promote_inexact
from funcarr.numpy.analysis.common import require
from funcarr.numpy.arguments import as_axes, as_shape, check_option

_LEAST_TOTAL = 1000 * 2.0**-23  # weights that add up to less are not scaled up to 1


class ResizeMethod(enum.Enum):
    """How new pixels are made of old ones. Where a method is asked for, its name will do.

    Attributes:
        NEAREST: "nearest".
        LINEAR: "linear", "bilinear", "trilinear" or "triangle".
        LANCZOS3: "lanczos3", a windowed sinc that reaches three pixels.
        LANCZOS5: "lanczos5".
        CUBIC: "cubic", "bicubic" or "tricubic": Keys's filter.
        CUBIC_PYTORCH: "cubic-pytorch" or "bicubic-pytorch". With `antialias` it is `CUBIC`, and
            without it is sharper, and repeats the pixels at the edges.
        AREA: "area", the mean of what a new pixel covers.
    """

    NEAREST = 0
    LINEAR = 1
    LANCZOS3 = 2
    LANCZOS5 = 3
    CUBIC = 4
    CUBIC_PYTORCH = 5
    AREA = 6

    @staticmethod
    def from_string(s: str) -> "ResizeMethod":
        """The method with this name."""
        check_option("method", s, list(_BY_NAME))
        return _BY_NAME[s]


_BY_NAME = {method.name.lower().replace("_", "-"): method for method in ResizeMethod} | {
    **dict.fromkeys(["bilinear", "trilinear", "triangle"], ResizeMethod.LINEAR),
    **dict.fromkeys(["bicubic", "tricubic"], ResizeMethod.CUBIC),
    "bicubic-pytorch": ResizeMethod.CUBIC_PYTORCH,
}
_RADII = {ResizeMethod.LINEAR: 1, ResizeMethod.LANCZOS3: 3, ResizeMethod.LANCZOS5: 5}
_CUBIC_RADIUS = 2


class _Filter(NamedTuple):
    method: ResizeMethod
    antialias: bool

    @staticmethod
    def of(method: str | ResizeMethod, antialias: bool) -> "_Filter":
        found = method if isinstance(method, ResizeMethod) else ResizeMethod.from_string(method)
        is_keys = found is ResizeMethod.CUBIC_PYTORCH and antialias
        return _Filter(ResizeMethod.CUBIC if is_keys else found, bool(antialias))

    def reach(self, spacing: float) -> int:
        """How many old pixels on each side count, if new ones are this far apart."""
        if self.method is ResizeMethod.AREA:
            return math.ceil((spacing + 1) / 2)
        radius = _RADII.get(self.method, _CUBIC_RADIUS)
        return math.ceil(radius * max(spacing, 1)) if self.antialias else radius

    def _heights(self, distance: Values, spacing: Values) -> Values:
        if self.method is ResizeMethod.AREA:
            overlap: Values = ((spacing + 1) / 2 - distance).clip(0, spacing.clip(None, 1))
            return overlap
        distance = distance / spacing.clip(1) if self.antialias else distance
        if self.method is ResizeMethod.LINEAR:
            return filters.triangle(distance)
        if self.method in _RADII:
            return filters.lanczos(distance, _RADII[self.method])
        return filters.cubic(distance, -0.5 if self.method is ResizeMethod.CUBIC else -0.75)

    def weights(self, taps: Values, centres: Values, spacing: Values, size: int) -> Values:
        """How much each tap gives to its row's centre. A centre outside the image gets nothing."""
        where, centres = taps.__array_namespace__().where, centres[:, None]
        margin = _CUBIC_RADIUS if self.method is ResizeMethod.CUBIC_PYTORCH else 0
        counts = (taps >= -margin) & (taps < size + margin)
        if not margin:
            counts = counts & (centres >= -0.5) & (centres <= size - 0.5)
        heights = where(counts, self._heights(abs(taps - centres), spacing), 0)
        total = heights.sum(1, keepdims=True)
        result: Values = heights / where(abs(total) > _LEAST_TOTAL, total, math.inf)
        return result


def _new_shape(image: Array, shape: Sequence[int]) -> Shape:
    new = as_shape(shape)
    require(len(new) == image.ndim, f"the shape {new} needs a length for each axis of {image.type}")
    return new


@planned(1)
def resize(
    image: ArrayLike, shape: Sequence[int], method: str | ResizeMethod, antialias: bool = True,
    precision: PrecisionLike = Precision.HIGHEST,
) -> Array:  # fmt: skip
    """The image at another resolution. Integers become floats, unless the method is "nearest".

    Args:
        shape: The new length of every axis, batch and colour included.
        method: See `ResizeMethod`.
        antialias: Whether to widen the filter when shrinking, so that every pixel counts.

    >>> resize([0.0, 4.0], (4,), "linear")
    Array([0., 1., 3., 4.], dtype=float64)
    """
    require_precision(precision)
    x, chosen = as_array(image), _Filter.of(method, antialias)
    shape, is_nearest = _new_shape(x, shape), chosen.method is ResizeMethod.NEAREST
    dtype = x.dtype if is_nearest else promote_inexact(x)[0].dtype
    if not (x.size and math.prod(shape)):
        return fnp.zeros(shape, dtype)
    x = x if is_nearest else p.at_least_single(p.cast(x, dtype))
    changes = [(k, old, new) for k, (old, new) in enumerate(zip(x.shape, shape)) if old != new]
    # Outer axes are resampled in whole rows, which is cheap, so they take the image at its largest.
    for axis, old, new in sorted(changes, key=lambda c: c[0] if c[2] < c[1] else 2 * x.ndim - c[0]):
        if is_nearest:
            x = fnp.take(x, (2 * np.arange(new) + 1) * old // (2 * new), axis, mode="clip")
            continue
        centres = (np.arange(new) + 0.5) * (old / new) - 0.5
        taps = filters.neighbours(centres, chosen.reach(old / new))
        x = filters.filtered(x, axis, taps, chosen.weights(taps, centres, np.array(old / new), old))
    return p.cast(x, dtype)


def _moved(x: Array, axis: int, new: int, scale: Array, shift: Array, chosen: _Filter) -> Array:
    old = x.shape[axis]
    centres = (fnp.arange(new, dtype=scale.dtype) + 0.5 - shift) / scale - 0.5
    if old and not chosen.antialias and chosen.method is not ResizeMethod.AREA:
        # A tap at the very end of the filter has no weight, but it does have a slope.
        taps = filters.neighbours(centres, chosen.reach(1) + 1)
        return filters.filtered(x, axis, taps, chosen.weights(taps, centres, 1 / scale, old))
    # The filter's width depends on the scale, so any pixel may count.
    weights = chosen.weights(fnp.arange(old, dtype=scale.dtype), centres, 1 / scale, old)
    return p.move_axis(fnp.tensordot(p.cast(weights, real_dtype(x.dtype)), x, (1, axis)), 0, axis)


def scale_and_translate(
    image: ArrayLike, shape: Sequence[int], spatial_dims: Sequence[int], scale: ArrayLike,
    translation: ArrayLike, method: str | ResizeMethod, antialias: bool = True,
    precision: PrecisionLike = Precision.HIGHEST,
) -> Array:  # fmt: skip
    """The image in which what was at `u` is at `u * scale + translation`, with zeros around it.

    `scale` and `translation` have a number for each of `spatial_dims`, and can be differentiated.
    The other arguments are those of `resize`, but the method cannot be "nearest".
    """
    require_precision(precision)
    (x,), chosen = promote_inexact(image), _Filter.of(method, antialias)
    require(chosen.method is not ResizeMethod.NEAREST, "only `resize` has the method 'nearest'")
    shape, axes = _new_shape(x, shape), as_axes(spatial_dims, x.ndim)
    scales, shifts = map(p.at_least_single, promote_inexact(scale, translation))
    fits = scales.shape == shifts.shape == (len(axes),)
    require(fits, f"each of the axes {axes} needs a scale and a translation")
    is_kept = all(x.shape[k] == shape[k] for k in p.other_axes(x.ndim, axes))
    require(is_kept, f"from {x.shape} to {shape}, only the axes {axes} may change")
    y = p.at_least_single(x)
    for axis, factor, shift in zip(axes, scales, shifts):
        y = _moved(y, axis, shape[axis], factor, shift, chosen)
    return p.cast(y, x.dtype)
