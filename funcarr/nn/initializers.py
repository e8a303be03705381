"""Initial weights. An initializer is a function `(key, shape, dtype=None) -> Array`.

>>> from funcarr import nn, random
>>> nn.initializers.he_normal()(random.key(0), (3, 2), "float32").shape
(3, 2)
"""

import math
from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from funcarr import lax, random
from funcarr import numpy as fnp
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import FLOAT64, DType, DTypeLike, Shape, real_dtype
from funcarr.lax.arrays import as_shape
from funcarr.random.arguments import named_or

__all__ = [
    "Initializer", "constant", "delta_orthogonal", "glorot_normal", "glorot_uniform", "he_normal",
    "he_uniform", "kaiming_normal", "kaiming_uniform", "lecun_normal", "lecun_uniform", "normal",
    "ones", "orthogonal", "truncated_normal", "uniform", "variance_scaling", "xavier_normal",
    "xavier_uniform", "zeros",
]  # fmt: skip

Axis: TypeAlias = int | Sequence[int]
Draw: TypeAlias = Callable[[ArrayLike, Shape, DType], Array]

# The variance that is left of a real, and of a complex, standard normal below a magnitude of 2.
_CUT_VARIANCE = 1 - 4 * math.exp(-2) / math.sqrt(2 * math.pi) / math.erf(math.sqrt(2))
_CUT_COMPLEX_VARIANCE = 1 - 4 / math.expm1(4)

_FANS: dict[str, Callable[[int, int], float]] = {
    "fan_in": lambda fan_in, fan_out: fan_in,
    "fan_out": lambda fan_in, fan_out: fan_out,
    "fan_avg": lambda fan_in, fan_out: (fan_in + fan_out) / 2,
    "fan_geo_avg": lambda fan_in, fan_out: math.sqrt(fan_in * fan_out),
}


class Initializer(Protocol):
    """Makes an array of a shape from a key."""

    def __call__(
        self, key: ArrayLike, shape: Sequence[int], dtype: DTypeLike | None = None
    ) -> Array: ...


def _initializer(draw: Draw, default: DTypeLike | None) -> Initializer:
    def initialize(key: ArrayLike, shape: Sequence[int], dtype: DTypeLike | None = None) -> Array:
        chosen = named_or(default if dtype is None else dtype, FLOAT64)
        return lax.convert_element_type(draw(key, as_shape(shape), chosen), chosen)

    return initialize


def constant(value: ArrayLike, dtype: DTypeLike | None = None) -> Initializer:
    """An initializer that broadcasts one value."""
    return _initializer(lambda key, shape, dtype: lax.full(shape, value, dtype), dtype)


def zeros(key: ArrayLike, shape: Sequence[int], dtype: DTypeLike | None = None) -> Array:
    """The initializer that gives zeros."""
    return constant(0)(key, shape, dtype)


def ones(key: ArrayLike, shape: Sequence[int], dtype: DTypeLike | None = None) -> Array:
    """The initializer that gives ones."""
    return constant(1)(key, shape, dtype)


def uniform(scale: ArrayLike = 0.01, dtype: DTypeLike | None = None) -> Initializer:
    """An initializer that is uniform on `[0, scale)`."""
    return _initializer(lambda *arguments: random.uniform(*arguments) * scale, dtype)


def normal(stddev: ArrayLike = 0.01, dtype: DTypeLike | None = None) -> Initializer:
    """An initializer that is normal with mean 0."""
    return _initializer(lambda *arguments: random.normal(*arguments) * stddev, dtype)


def truncated_normal(
    stddev: ArrayLike = 0.01, dtype: DTypeLike | None = None, lower: ArrayLike = -2.0,
    upper: ArrayLike = 2.0,
) -> Initializer:  # fmt: skip
    """An initializer that cuts a standard normal at two bounds, and multiplies it by `stddev`."""
    draw = lambda key, *rest: random.truncated_normal(key, lower, upper, *rest) * stddev
    return _initializer(draw, dtype)


def _circular(
    key: ArrayLike, shape: Shape, dtype: DType, square: Callable[[Array], Array]
) -> Array:
    """Complex numbers at any angle, whose squared magnitude has the quantile function `square`."""
    size, turn = (random.uniform(k, shape, real_dtype(dtype)) for k in random.split(key))
    return fnp.sqrt(square(size)) * fnp.exp(turn * (2j * math.pi))


def _standard_uniform(key: ArrayLike, shape: Shape, dtype: DType) -> Array:
    if dtype.kind == "c":
        return _circular(key, shape, dtype, lambda u: u * 2)
    return random.uniform(key, shape, dtype, -1, 1) * math.sqrt(3)


def _standard_truncated(key: ArrayLike, shape: Shape, dtype: DType) -> Array:
    if dtype.kind == "c":
        square = lambda u: fnp.log1p(u * math.expm1(-4)) / -_CUT_COMPLEX_VARIANCE
        return _circular(key, shape, dtype, square)
    return random.truncated_normal(key, -2, 2, shape, dtype) / math.sqrt(_CUT_VARIANCE)


_WITH_UNIT_VARIANCE: dict[str, Draw] = {
    "normal": random.normal,
    "truncated_normal": _standard_truncated,
    "uniform": _standard_uniform,
}


def _fans(shape: Shape, in_axis: Axis, out_axis: Axis, batch_axis: Axis) -> tuple[int, int]:
    """How many inputs reach each output, and how many outputs each input reaches."""
    if len(shape) < 2 and in_axis == -2:
        raise error(ValueError, f"weights need an input and an output axis, but have shape {shape}")

    def length(axis: Axis) -> int:
        return max(1, math.prod(shape[k] for k in normalize_axis_tuple(axis, len(shape))))

    weights = math.prod(shape) // length(batch_axis)
    return weights // length(out_axis), weights // length(in_axis)


def variance_scaling(
    scale: float | Array, mode: str, distribution: str, in_axis: Axis = -2, out_axis: Axis = -1,
    batch_axis: Axis = (), dtype: DTypeLike | None = None,
) -> Initializer:  # fmt: skip
    """An initializer with mean 0 and the variance `scale / fan`.

    Args:
        scale: The variance for a fan of 1.
        mode: `"fan_in"`, `"fan_out"`, their mean `"fan_avg"`, or `"fan_geo_avg"`.
        distribution: `"normal"`, `"truncated_normal"` or `"uniform"`.
        in_axis: The axes of the input features.
        out_axis: The axes of the output features.
        batch_axis: Axes to leave out. All others are a receptive field, and count in both fans.
        dtype: The dtype, unless the initializer is given one.
    """
    for name, known in ((mode, _FANS), (distribution, _WITH_UNIT_VARIANCE)):
        if name not in known:
            raise error(ValueError, f"expected one of {', '.join(known)}, but got {name!r}")

    def draw(key: ArrayLike, shape: Shape, dtype: DType) -> Array:
        fan = _FANS[mode](*_fans(shape, in_axis, out_axis, batch_axis)) or 1
        return _WITH_UNIT_VARIANCE[distribution](key, shape, dtype) * (scale / fan) ** 0.5

    return _initializer(draw, dtype)


def _scheme(name: str, scale: float, mode: str, distribution: str) -> Callable[..., Initializer]:
    def scheme(
        in_axis: Axis = -2, out_axis: Axis = -1, batch_axis: Axis = (),
        dtype: DTypeLike | None = None,
    ) -> Initializer:  # fmt: skip
        return variance_scaling(scale, mode, distribution, in_axis, out_axis, batch_axis, dtype)

    scheme.__name__ = scheme.__qualname__ = name
    scheme.__doc__ = f"`variance_scaling({scale}, {mode!r}, {distribution!r}, ...)`."
    return scheme


glorot_uniform = xavier_uniform = _scheme("glorot_uniform", 1, "fan_avg", "uniform")
glorot_normal = xavier_normal = _scheme("glorot_normal", 1, "fan_avg", "truncated_normal")
he_uniform = kaiming_uniform = _scheme("he_uniform", 2, "fan_in", "uniform")
he_normal = kaiming_normal = _scheme("he_normal", 2, "fan_in", "truncated_normal")
lecun_uniform = _scheme("lecun_uniform", 1, "fan_in", "uniform")
lecun_normal = _scheme("lecun_normal", 1, "fan_in", "truncated_normal")


def orthogonal(
    scale: ArrayLike = 1.0, column_axis: int = -1, dtype: DTypeLike | None = None
) -> Initializer:
    """An initializer of orthogonal matrices, whose rows are all axes but `column_axis`."""

    def draw(key: ArrayLike, shape: Shape, dtype: DType) -> Array:
        if len(shape) < 2:
            raise error(ValueError, f"an orthogonal matrix needs two axes, not the shape {shape}")
        axis = normalize_axis_index(column_axis, len(shape))
        rows = shape[:axis] + shape[axis + 1 :]
        matrix = random.orthogonal(key, math.prod(rows), (), dtype, shape[axis])
        return fnp.moveaxis(matrix.reshape(*rows, shape[axis]), -1, axis) * scale

    return _initializer(draw, dtype)


def delta_orthogonal(
    scale: ArrayLike = 1.0, column_axis: int = -1, dtype: DTypeLike | None = None
) -> Initializer:
    """An initializer of convolution kernels that are orthogonal at their centre and 0 elsewhere."""

    def draw(key: ArrayLike, shape: Shape, dtype: DType) -> Array:
        if len(shape) < 3 or shape[-1] < shape[-2]:
            expected = "(*spatial, inputs, at least as many outputs)"
            raise error(ValueError, f"expected the shape {expected}, not {shape}")
        matrix = orthogonal(scale, column_axis)(key, shape[-2:], dtype)
        around = [((n - 1) // 2, n // 2, 0) for n in shape[:-2]] + [(0, 0, 0)] * 2
        return lax.pad(lax.broadcast_to_rank(matrix, len(shape)), 0, around)

    return _initializer(draw, dtype)
