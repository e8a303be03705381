"""Writing the primitives that move, combine or convert elements.

Each writer takes the declared operator, the result's type, and the operands and parameters.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from funcarr import lax
from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive
from funcarr.core.tracer import Tracer
from funcarr.core.types import BOOL, FLOAT64, INT64, ArrayType, Axes, DType, Shape, is_inexact
from funcarr.onnx.domain import STOPS_GRADIENT
from funcarr.onnx.writing.nodes import integers, node, nodes, runs, widened
from funcarr.primitives.indexing import last_writers
from funcarr.primitives.products import as_matrices
from funcarr.primitives.rules import Rule

__all__ = ["WRITERS"]


def _cast_node(x: Array, dtype: DType) -> Array:
    return nodes("Cast", [ArrayType(x.shape, dtype)], x, to=np_dtype_to_tensor_dtype(dtype))[0]


def _convert(op: str, out: ArrayType, x: Array, dtype: DType) -> Array:
    if not (is_inexact(x.dtype) and dtype.kind in "iu"):
        return _cast_node(x, dtype)
    x, limits = p.cast(x, FLOAT64), np.iinfo(dtype)
    too_high = x >= float(limits.max + 1)
    inside = fnp.where((x != x) | too_high, 0, fnp.maximum(x, float(limits.min)))
    return fnp.where(too_high, limits.max, _cast_node(inside, dtype))


def _broadcast(op: str, out: ArrayType, x: Array, shape: Shape, axes: Axes) -> Array:
    kept = tuple(n if k in axes else 1 for k, n in enumerate(shape))
    return node(op, shape, p.reshape_to(x, kept[axes[0] :] if axes else ()), integers(shape))


def _take_window(op: str, out: ArrayType, x: Array, window: p.Window) -> Array:
    if not window:
        return x
    stops = [r.stop if r.stop >= 0 else -n - 1 for r, n in zip(window, x.shape)]
    columns = [r.start for r in window], stops, range(x.ndim), [r.step for r in window]
    return node(op, out.shape, x, *map(integers, columns))


def _padded(x: Array, before: Sequence[int], shape: Shape) -> Array:
    after = [n - start - own for n, start, own in zip(shape, before, x.shape)]
    return x if x.shape == shape else node("Pad", shape, x, integers([*before, *after]))


def _placed(x: Array, window: p.Window, shape: Shape) -> Array:
    """Zeros, with `x` in its window."""
    for axis, r in enumerate(window):
        if r.step < 0:
            x = fnp.flip(x, axis)
        if abs(r.step) > 1 and len(r) > 1:
            head, tail = x.shape[:axis], x.shape[axis + 1 :]
            x = fnp.expand_dims(x, axis + 1)
            x = _padded(x, [0] * x.ndim, (*head, len(r), abs(r.step), *tail))
            x = p.take_range(x.reshape(*head, -1, *tail), axis, range(abs(r[-1] - r[0]) + 1))
    return _padded(x, [min(r[0], r[-1]) for r in window], shape)


def _lie_end_to_end(windows: Sequence[p.Window], shape: Shape, axis: int) -> bool:
    """Whether the windows fill the shape in order along this axis, as in a concatenation."""
    whole, others = p.whole_window(shape), p.other_axes(len(shape), [axis])
    if not windows or any(window[k] != whole[k] for window in windows for k in others):
        return False
    spans = [window[axis] for window in windows]
    starts, stops = [r.start for r in spans], [r.stop for r in spans]
    return all(r.step == 1 for r in spans) and [*starts, shape[axis]] == [0, *stops]


def _assemble(
    op: str, out: ArrayType, *pieces: Array, shape: Shape, windows: Sequence[p.Window], add: bool
) -> Array:
    filled = [(x, window) for x, window in zip(pieces, windows) if x.size]
    for axis in range(len(shape)):
        if _lie_end_to_end([window for _, window in filled], shape, axis):
            return nodes(op, [out], *(x for x, _ in filled), axis=axis)[0]
    placed = [_placed(x, window, shape) for x, window in filled]
    return sum(placed[1:], placed[0]) if placed else p.zeros(out)


def _sliding_window(
    op: str, out: ArrayType, x: Array, axis: int, size: int, stride: int, dilation: int
) -> Array:
    grid = (out.shape[axis], size)
    positions = p.axis_iota(grid, 0) * stride + p.axis_iota(grid, 1) * dilation
    taken = node(op, (*x.shape[:axis], *grid, *x.shape[axis + 1 :]), x, positions, axis=axis)
    return p.move_axis(taken, axis + 1, -1)


def _as_rows(x: Array, indices: Sequence[Array], batch: int) -> tuple[Array, Array]:
    """The operand with its batch and indexed axes merged, and the row that each point names."""
    leading = x.shape[: batch + len(indices)]
    rows, *others = [*(p.axis_iota(indices[0].shape, k) for k in range(batch)), *indices]
    for index, extent in zip(others, leading[1:]):
        rows = rows * extent + index
    count = math.prod(leading)
    return p.reshape_to(x, (count, *x.shape[len(leading) :])), fnp.clip(rows, 0, count - 1)


def _gather(op: str, out: ArrayType, x: Array, *indices: Array, batch: int) -> Array:
    return node(op, out.shape, *_as_rows(x, indices, batch))


def _scatter(reduction: str) -> Rule:
    def write(
        op: str, out: ArrayType, x: Array, updates: Array, *indices: Array, batch: int
    ) -> Array:
        if not updates.size:
            return x
        table, rows = _as_rows(x, indices, batch)
        shape = (rows.size, *table.shape[1:])
        updates, rows = p.reshape_to(updates, shape), rows.ravel()
        if reduction == "none" and rows.size > 1:  # ONNX does not say which of two writes stays
            updates = p.gather(updates, last_writers(table, [rows], 0)[1], batch=0)
        rows = p.broadcast_along(rows, shape, (0,))
        result = node(op, table.shape, table, rows, updates, data=(0, 2), reduction=reduction)
        if reduction in ("max", "min") and is_inexact(x.dtype):
            nans = _nans(table), rows, _nans(updates)
            result += node(op, table.shape, *nans, data=(0, 2), reduction="add")
        return p.reshape_to(result, out.shape)

    return write


def _nans(x: Array) -> Array:
    """The NaNs among zeros. Added up, they restore what a runtime's maximum may skip."""
    return p.stop_gradient(fnp.where(x == x, 0, x))


def _reduce(op: str, out: ArrayType, x: Array, axes: Axes) -> Array:
    if not axes:
        return x
    if x.dtype == np.uint64 and op in ("ReduceMax", "ReduceMin"):
        return p.cast(_reduce(op, out, _signed_order(x), axes), x.dtype) ^ (1 << 63)
    if op in ("ReduceSum", "ReduceProd") and x.dtype.kind in "iu":  # runtimes round these
        rows = p.permute(x, (*p.other_axes(x.ndim, axes), *axes)).reshape(*out.shape, -1)
        running = p.cumsum if op == "ReduceSum" else p.cumprod
        return running(rows, axis=out.ndim, reverse=False)[..., -1]
    result = node(op, out.shape, x, integers(axes), keepdims=0)
    if op in ("ReduceMax", "ReduceMin") and is_inexact(x.dtype):
        return result + p.reduce_sum(_nans(x), axes=axes)
    return result


def _in_pairs(combine: Callable[[Array, Array], Array]) -> Rule:
    return lambda op, out, x, axes: p.by_halves(combine, x, axes)


def _signed_order(x: Array) -> Array:
    """uint64 as int64, in the same order."""
    return p.cast(x ^ (1 << 63), INT64)


def _contract(op: str, out: ArrayType, x: Array, y: Array, left: Axes, right: Axes) -> Array:
    x_axes, x_shape, y_axes, y_shape, shape, axes = as_matrices(x.shape, y.shape, left, right)
    a, b = p.reshape_to(p.permute(x, x_axes), x_shape), p.reshape_to(p.permute(y, y_axes), y_shape)
    product = node(op, (*x_shape[:-1], y_shape[-1]), a, b, data=(0, 1))
    return p.permute(p.reshape_to(product, shape), axes)


def _by_doubling(combine: Rule) -> Rule:
    """A running operation in a logarithmic number of steps. The last operand is its result."""

    def write(op: None, out: ArrayType, *xs: Array, axis: int, reverse: bool) -> Array:
        return lax.associative_scan(combine, xs, reverse, axis)[-1]  # type: ignore[no-any-return]

    return write


def _ascending(keys: Array) -> Array:
    keys = _signed_order(keys) if keys.dtype == np.uint64 else keys
    keys = p.cast(keys, widened("TopK", keys.dtype))
    types = keys.type, ArrayType(keys.shape, INT64)
    return nodes("TopK", types, keys, integers(keys.shape[-1:]), largest=0)[1]


def _argsort(op: str, out: ArrayType, x: Array) -> Array:
    """`TopK` is stable but has no place for NaN, which a second pass moves behind infinity."""
    if not is_inexact(x.dtype):
        return _ascending(x)
    order = _ascending(fnp.where(x == x, x, np.inf))
    return p.take_last(order, _ascending(p.take_last(x != x, order)))


def _check(
    op: None, out: ArrayType, x: Array, ok: Array, detail: Array, failure: p.Failure
) -> Array:
    """ONNX cannot raise, but a `Gather` past the end does, and runtimes report its name."""
    failed = p.cast(~ok.all(), INT64)
    name = f"{failure.kind.__name__}: {failure.message.replace('{}', '?')}"
    return node("Gather", x.shape, x[None], failed, name=name)


def _convolve(op: None, out: ArrayType, x: Array, y: Array, kept: range) -> Array:
    x, y = (x, y) if x.shape[-1] >= y.shape[-1] else (y, x)
    last, size = x.ndim - 1, y.shape[-1]
    x = _padded(x, [0] * last + [size - 1], (*x.shape[:-1], x.shape[-1] + 2 * size - 2))
    windows = p.sliding_window(x, axis=last, size=size, stride=1, dilation=1)
    return fnp.matmul(p.take_range(windows, last, kept), y[..., ::-1, None])[..., 0]


def _clip(op: str, out: ArrayType, x: Array, low: Array, high: Array) -> Array:
    """`Clip` takes scalar bounds, and runtimes differ where they are NaN or in the wrong order."""
    is_fixed = not any(isinstance(v, Tracer) or v.ndim for v in (low, high))
    if is_fixed and low.item() <= high.item() and runs(op, x.dtype):
        return node(op, out.shape, x, low, high)
    return p.minimum(p.maximum(x, low), high)


def _sigmoid(op: str, out: ArrayType, x: Array) -> Array:
    """Runtimes round the lower tail to 0, so it is taken from the upper one."""
    upper = node(op, out.shape, fnp.where(x < 0, -x, x))
    return upper * p.exp(p.gate(x < 0, x))


def _select(op: str, out: ArrayType, condition: Array, x: Array, y: Array) -> Array:
    if out.dtype == BOOL:
        return condition & x | ~condition & y
    return node(op, out.shape, condition, x, y, data=(1, 2))


WRITERS: dict[Primitive[object], Rule] = {
    p.iota: lambda op, out, size: node(op, out.shape, *map(integers, (0, size, 1))),
    p.convert: _convert,
    p.stop_gradient: lambda op, out, x: node(op, x.shape, x, doc_string=STOPS_GRADIENT),
    p.select: _select,
    p.clip: _clip,
    p.sigmoid: _sigmoid,
    p.check: _check,
    p.broadcast: _broadcast,
    p.reshape: lambda op, out, x, shape: node(op, shape, x, integers(shape)),
    p.transpose: lambda op, out, x, axes: node(op, out.shape, x, perm=axes) if axes else x,
    p.take_window: _take_window,
    p.sliding_window: _sliding_window,
    p.assemble: _assemble,
    p.gather: _gather,
    p.scatter_set: _scatter("none"),
    p.scatter_add: _scatter("add"),
    p.scatter_prod: _scatter("mul"),
    p.scatter_max: _scatter("max"),
    p.scatter_min: _scatter("min"),
    **dict.fromkeys([p.reduce_sum, p.reduce_prod, p.reduce_max, p.reduce_min], _reduce),
    p.reduce_and: _in_pairs(p.bitwise_and),
    p.reduce_or: _in_pairs(p.bitwise_or),
    p.reduce_xor: _in_pairs(p.bitwise_xor),
    p.contract: _contract,
    p.convolve: _convolve,
    p.cumsum: lambda op, out, x, axis, reverse: node(
        op, x.shape, x, integers(axis), reverse=int(reverse)
    ),
    p.cumprod: _by_doubling(lambda a, b: (a[0] * b[0],)),
    p.cummax: _by_doubling(lambda a, b: (p.maximum(a[0], b[0]),)),
    p.cummin: _by_doubling(lambda a, b: (p.minimum(a[0], b[0]),)),
    p.recurrence: _by_doubling(lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1])),
    p.argsort: _argsort,
    p.argpartition: lambda op, out, x, kth: p.argsort(x),
    p.partition: lambda op, out, x, kth: p.sort(x),
    p.top_positions: lambda op, out, x, k: x.argsort(descending=True)[..., :k],
    p.sort: lambda op, out, x: p.take_last(x, p.argsort(x)),
}
