"""Taking a strided window out of an array, and assembling an array from windows."""

import functools
import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import starmap
from types import EllipsisType
from typing import TypeAlias

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import sample
from funcarr.core.types import ArrayType, NDArray, Shape
from funcarr.primitives import kinds, masks, rules
from funcarr.primitives.rewrites import Simplifier
from funcarr.primitives.rules import Operation, Tangents
from funcarr.primitives.views import view

__all__ = ["Window", "assemble", "covers", "take_window", "whole_window", "window_shape"]

Window: TypeAlias = tuple[range, ...]

_MOST_CELLS_TRIED = 1 << 20


def whole_window(shape: Shape) -> Window:
    return tuple(map(range, shape))


def window_shape(window: Window) -> Shape:
    return tuple(map(len, window))


def covers(windows: Sequence[Window], shape: Shape) -> bool:
    """Whether the windows plainly cover the whole shape."""
    if sum(math.prod(window_shape(window)) for window in windows) < math.prod(shape):
        return False
    solid = [w for w in windows if all(run.step == 1 for run in w)]
    # Between two neighbouring edges nothing changes, so one cell stands for each such stretch.
    edges = [
        sorted({0, n}.union(*((w[axis].start, w[axis].stop) for w in solid)))
        for axis, n in enumerate(shape)
    ]
    if math.prod(map(len, edges)) > _MOST_CELLS_TRIED:
        return False
    covered = np.zeros([len(cuts) - 1 for cuts in edges], bool)
    for window in solid:
        cells = ((bisect_left(e, r.start), bisect_left(e, r.stop)) for e, r in zip(edges, window))
        covered[tuple(starmap(slice, cells))] = True
    return bool(covered.all())


@functools.lru_cache(4096)
def _slices(window: Window) -> tuple[slice | EllipsisType, ...]:
    ends = (
        slice(r.start, r.stop if r.stop >= 0 else None, r.step) if r else slice(0) for r in window
    )
    return (*ends, ...)


def _fits(window: Window, shape: Shape) -> bool:
    inside = (not r or (0 <= r[0] < n and 0 <= r[-1] < n) for r, n in zip(window, shape))
    return len(window) == len(shape) and all(inside)


def _taken_shape(x: ArrayType, window: Window) -> Shape:
    rules.require(_fits(window, x.shape), "take_window", f"an operand that holds {window}", x)
    return window_shape(window)


take_window: Operation = view(
    "take_window",
    _taken_shape,
    lambda size, window: {"window": (range(size), *window)},
    evaluate=lambda x, window: x[_slices(window)],
    transpose=lambda ct, x, window: (assemble(ct, shape=x.shape, windows=(window,), add=False),),
    adds_into=lambda total, ct, window: total.add_in_window(ct, window),
    lower=lambda index, source, window: tuple(i * r.step + r.start for i, r in zip(index, window)),
    samples=lambda rng: [
        sample(rng.normal(size=(5, 40)), window=(range(1, 4), columns))
        for columns in (
            range(2, 39),
            range(39, -1, -1),
            range(1, 40, 3),
            range(30, 4, -2),
            range(0),
        )
    ],
    onnx="Slice",
)


def _assembled_type(
    *pieces: ArrayType, shape: Shape, windows: Sequence[Window], add: bool
) -> ArrayType:
    rules.require_dtype("assemble", "biufc", *pieces)
    fit = (
        _fits(w, shape) and window_shape(w) == x.shape for x, w in zip(pieces, windows, strict=True)
    )
    rules.require(all(fit), "assemble", f"pieces that fill their windows in {shape}", *pieces)
    return pieces[0].with_shape(shape)


def _assemble(*pieces: NDArray, shape: Shape, windows: Sequence[Window], add: bool) -> NDArray:
    covered = not add and sum(piece.size for piece in pieces) == math.prod(shape)
    result = (np.empty if covered else np.zeros)(shape, pieces[0].dtype)
    for piece, window in zip(pieces, windows):
        if add:
            result[_slices(window)] += piece
        else:
            result[_slices(window)] = piece
    return result


def _assemble_jvp(
    pieces: Sequence[Array], tangents: Tangents, windows: Sequence[Window], **params: object
) -> tuple[Array, Array]:
    moving, their_windows = zip(*[(t, w) for t, w in zip(tangents, windows) if t is not None])
    return (
        assemble(*pieces, windows=windows, **params),
        assemble(*moving, windows=their_windows, **params),
    )


def _assemble_batch(
    pieces: Sequence[Array], batched: list[bool], shape: Shape, windows: Sequence[Window], add: bool
) -> Array:
    size = rules.batch_size(pieces, batched)
    windows = tuple((range(size), *window) for window in windows)
    return assemble(
        *rules.batch_all(pieces, batched), shape=(size, *shape), windows=windows, add=add
    )


def _simplify_assemble(
    simplifier: Simplifier, *pieces: Array, shape: Shape, windows: Sequence[Window], add: bool
) -> Array | None:
    """Windows that only put an array together again are that array.

    The gradient of `x.at[window].add(y)` makes such, of the window and of the rest.
    """
    unmoved: dict[int, tuple[Array, dict[int, Window]]] = {}
    for k, (piece, window) in enumerate(zip(pieces, windows)):
        made = simplifier.made_by(take_window, piece)
        if made and made.params["window"] == window and (x := made.operands[0]).shape == shape:
            unmoved.setdefault(id(x), (x, {}))[1][k] = window
    for x, parts in unmoved.values():
        if sum(pieces[k].size for k in parts) == x.size and covers([*parts.values()], shape):
            others = [k for k in range(len(pieces)) if k not in parts]
            placed = (whole_window(shape), *(windows[k] for k in others))
            kept = [x, *(pieces[k] for k in others)]
            return assemble(*kept, shape=shape, windows=placed, add=add) if others else x
    return p.sliding.as_convolution(simplifier, *pieces, shape=shape, windows=windows, add=add)


assemble: Operation = kinds.Assemble(
    "assemble",
    type_rule=_assembled_type,
    evaluate=_assemble,
    batch=_assemble_batch,
    joint_jvp=_assemble_jvp,
    is_sum=True,
    onnx="Concat",
    transpose=lambda ct, *_, shape, windows, add: [take_window(ct, window=w) for w in windows],
    masked_transpose=masks.all_moved,
    simplify=_simplify_assemble,
    samples=lambda rng: [
        sample(
            *(rng.normal(size=(6, len(r))) for r in columns),
            shape=(6, width),
            windows=tuple((range(6), r) for r in columns),
            add=add,
        )
        for width, columns, add in [
            (30, [range(10), range(10, 30)], False),
            (30, [range(1, 29)], False),
            (30, [range(29), range(1, 30), range(29, 0, -1)], True),
            (30, [range(0, 30, 2), range(3, 5)], True),
            (3, [range(1), range(2, 3)], False),
        ]
    ],
)
"""Zeros, with each piece in its window: padding, joining, and the transpose of slicing.

Windows may overlap only with `add`, and the pieces are then summed.
"""
