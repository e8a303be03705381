"""Sliding windows, over which convolution contracts and pooling reduces."""

from numpy.lib.stride_tricks import as_strided

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import sample
from funcarr.core.types import ArrayType, NDArray, Shape, spliced
from funcarr.primitives import masks
from funcarr.primitives.rules import Operation, require
from funcarr.primitives.views import view
from funcarr.scalar.affine import Index

__all__ = ["sliding_window"]

_MOST_PIECES = 16


def _shape(x: ArrayType | NDArray, axis: int, size: int, stride: int, dilation: int) -> Shape:
    fits = 0 <= axis < x.ndim and min(size, stride, dilation) > 0
    need = f"axis {axis} and a positive size, stride and dilation"
    require(fits, "sliding_window", need, ArrayType(x.shape, x.dtype))
    count = max(0, (x.shape[axis] - (size - 1) * dilation - 1) // stride + 1)
    return (*spliced(x.shape, axis, count), size)


def _evaluate(x: NDArray, axis: int, size: int, stride: int, dilation: int) -> NDArray:
    step = x.strides[axis]
    strides = (*spliced(x.strides, axis, step * stride), step * dilation)
    raw = x.view(f"V{x.itemsize}")  # as_strided cannot describe bfloat16
    return as_strided(raw, _shape(x, axis, size, stride, dilation), strides).view(x.dtype)


def _source_index(
    index: Index, source: Shape, axis: int, size: int, stride: int, dilation: int
) -> Index:
    return spliced(index[:-1], axis, index[axis] * stride + index[-1] * dilation)


def _overlap_add(
    ct: Array, x: ArrayType, axis: int, size: int, stride: int, dilation: int
) -> tuple[Array]:
    """Short windows are added as shifted slices; long ones by a scatter, to keep programs small."""
    count = ct.shape[axis]
    if not ct.size:
        return (p.zeros(x),)
    if size <= _MOST_PIECES:
        taps = (p.take_range(ct, x.ndim, range(k, k + 1)) for k in range(size))
        pieces = [p.reshape_to(tap, ct.shape[:-1]) for tap in taps]
        spans = (range(k * dilation, x.shape[axis], stride)[:count] for k in range(size))
        windows = tuple(spliced(p.whole_window(x.shape), axis, span) for span in spans)
        overlaps = (size - 1) * dilation >= stride
        return (p.assemble(*pieces, shape=x.shape, windows=windows, add=overlaps),)
    positions = p.axis_iota((count, size), 0) * stride + p.axis_iota((count, size), 1) * dilation
    updates = p.permute(ct, (axis, x.ndim, *p.other_axes(x.ndim, [axis])))
    start = p.zeros(x.with_shape((x.shape[axis], *updates.shape[2:])))
    return (p.move_axis(p.scatter_add(start, updates, positions, batch=0), 0, axis),)


sliding_window: Operation = view(
    "sliding_window",
    _shape,
    lambda _, axis, **window: {"axis": axis + 1, **window},
    evaluate=_evaluate,
    transpose=_overlap_add,
    masked_transpose=masks.moved,
    lower=_source_index,
    onnx="Gather",
    samples=lambda rng: [
        sample(rng.normal(size=(7, 41)), axis=axis, size=size, stride=stride, dilation=dilation)
        for axis, size, stride, dilation in [
            (1, 3, 1, 1),
            (0, 2, 2, 1),
            (1, 4, 3, 2),
            (1, 17, 2, 2),
        ]
    ],
)
"""`result[..., i, ..., k] = x[..., i * stride + k * dilation, ...]`, for every window that fits.

The windows are numbered along `axis`, and a new last axis of length `size` runs over each.
"""
