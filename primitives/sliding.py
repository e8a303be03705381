"""Sliding windows, over which convolution contracts and pooling reduces."""

from collections.abc import Sequence
from itertools import permutations

from numpy.lib.stride_tricks import as_strided

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import sample
from funcarr.core.types import ArrayType, NDArray, Shape, spliced
from funcarr.primitives import masks
from funcarr.primitives.rewrites import Simplifier
from funcarr.primitives.rules import Operation, require
from funcarr.primitives.views import view
from funcarr.primitives.windows import Window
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


def as_convolution(
    simplifier: Simplifier, *pieces: Array, shape: Shape, windows: Sequence[Window], add: bool
) -> Array | None:
    """For `assemble`: a product's taps, added up at a stride of 1, as one product with windows.

    That is a convolution's gradient in its input. No tap is stored then.
    """
    taps = _source_of_taps(simplifier, pieces) if add and len(pieces) > 1 else None
    axes = [k for k, n in enumerate(shape) if windows[0][k] != range(n)]
    if taps is None or len(axes) != 1:
        return None
    (axis,), count, dilation = axes, taps.shape[axes[0]], windows[1][axes[0]].start
    reach = dilation * (len(pieces) - 1)
    runs = [range(k * dilation, k * dilation + count) for k in range(len(pieces))]
    if (
        list(windows) != [spliced(windows[0], axis, run) for run in runs]
        or count + reach != shape[axis]
    ):
        return None
    for (image, own), (kernel, its) in permutations(_factors(simplifier, taps), 2):
        if axis in set(own).difference(its) and len(shape) in set(its).difference(own):
            padded = _with_margins(simplifier, image, own.index(axis), reach)
            window = {"size": len(pieces), "stride": 1, "dilation": dilation}
            patches = sliding_window(padded, axis=own.index(axis), **window)
            flipped = p.take_range(kernel, its.index(len(shape)), range(len(pieces))[::-1])
            return p.contract_labelled(patches, [*own, len(shape)], flipped, its, range(len(shape)))
    return None


def _source_of_taps(simplifier: Simplifier, pieces: Sequence[Array]) -> Array | None:
    """The array whose last axis runs over the pieces, if there is one."""
    sources = []
    for k, piece in enumerate(pieces):
        squeezed = simplifier.made_by(p.reshape, piece)
        taken = squeezed and simplifier.made_by(p.take_window, squeezed.operands[0])
        if not taken or taken.params["window"] != (*p.whole_window(piece.shape), range(k, k + 1)):
            return None
        sources.append(taken.operands[0])
    is_one = all(
        x is sources[0] and x.shape == (*y.shape, len(pieces)) for x, y in zip(sources, pieces)
    )
    return sources[0] if is_one else None


def _factors(simplifier: Simplifier, x: Array) -> list[tuple[Array, list[int]]]:
    """If it is a product, the two operands. A label of 0 or more is an axis of `x`."""
    moved = simplifier.made_by(p.transpose, x)
    order = moved.params["axes"] if moved else range(x.ndim)
    made = simplifier.made_by(p.contract, moved.operands[0] if moved else x)
    sides = zip(made.operands, (made.params["left"], made.params["right"])) if made else ()
    return [(y, [k if k < 0 else order.index(k) for k in labels]) for y, labels in sides]


def _with_margins(simplifier: Simplifier, x: Array, axis: int, width: int) -> Array:
    """Zeros at both ends of an axis. They go under any windows, which would be large to store."""
    windowed = simplifier.made_by(sliding_window, x)
    if windowed and axis not in (windowed.params["axis"], x.ndim - 1):
        inner = _with_margins(simplifier, windowed.operands[0], axis, width)
        return sliding_window(inner, **windowed.params)
    padded = simplifier.made_by(p.assemble, x)
    pieces = padded.operands if padded else [x]
    windows = padded.params["windows"] if padded else [p.whole_window(x.shape)]
    moved = tuple(
        spliced(w, axis, range(w[axis].start + width, w[axis].stop + width, w[axis].step))
        for w in windows
    )
    shape = spliced(x.shape, axis, x.shape[axis] + 2 * width)
    return p.assemble(
        *pieces, shape=shape, windows=moved, add=bool(padded and padded.params["add"])
    )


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
