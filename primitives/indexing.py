"""Reading and writing at positions that arrays of integers give.

The operand's axes are `(*batch, *indexed, *window)`, with `batch` leading axes and one indexed
axis for each index array. Every index array has the shape `(*batch, *points)`, and what is read or
written has the shape `(*batch, *points, *window)`. Indices are int64 and must be in range: the
layers above check or clip them. One that is not is still never a wild memory access.
"""

import math
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Sample, sample
from funcarr.core.types import INT64, ArrayType, NDArray, Shape, is_inexact
from funcarr.primitives import kinds, masks, rules
from funcarr.primitives.arithmetic import one_or_nan
from funcarr.primitives.kinds import Fields
from funcarr.primitives.rules import Operation, Tangents
from funcarr.scalar.monoids import MAXIMUM, MINIMUM, PRODUCT, SUM, Monoid

__all__ = ["gather", "scatter_add", "scatter_max", "scatter_min", "scatter_prod", "scatter_set"]


def _gathered_type(x: ArrayType, *indices: ArrayType, batch: int) -> ArrayType:
    shape = indices[0].shape
    fits = set(indices) == {ArrayType(shape, INT64)} and shape[:batch] == x.shape[:batch]
    fits &= batch + len(indices) <= x.ndim
    rules.require(
        fits, "indexing", f"int64 indices of one shape with {batch} batch axes", x, *indices
    )
    return x.with_shape(shape + x.shape[batch + len(indices) :])


def _clipped(index: NDArray, extent: int) -> Any:
    is_inside = index.view(np.uint64).max() < extent
    return index if is_inside else np.clip(index, 0, extent - 1)


def _coordinates(shape: Shape, indices: Sequence[NDArray], batch: int) -> tuple[Any, ...]:
    """An index in range for each batch axis and each indexed axis."""
    points = (1,) * (indices[0].ndim - batch)
    batch_indices = np.indices(shape[:batch], sparse=True)
    clipped = (_clipped(i, n) for i, n in zip(indices, shape[batch:]))
    return *(i.reshape(i.shape + points) for i in batch_indices), *clipped


def _rows(shape: Shape, indices: Sequence[NDArray], batch: int) -> tuple[Shape, Any]:
    """The operand's shape as rows of windows, and the row that each point names."""
    leading = shape[: batch + len(indices)]
    as_rows = (math.prod(leading), *shape[len(leading) :])
    if len(leading) == 1:
        return as_rows, indices[0]
    rows, *others = _coordinates(shape, indices, batch)
    for coordinate, extent in zip(others, leading[1:]):
        rows = rows * extent + coordinate
    return as_rows, rows


def _gather(x: NDArray, *indices: NDArray, batch: int) -> Any:
    if not x.size or not indices[0].size:
        return np.zeros(indices[0].shape + x.shape[batch + len(indices) :], x.dtype)
    if not x.flags.c_contiguous and x.size > indices[0].size:  # `take` would copy all of it first
        return x[_coordinates(x.shape, indices, batch)]
    as_rows, rows = _rows(x.shape, indices, batch)
    return x.reshape(as_rows).take(rows, axis=0, mode="clip")


def _gather_batch(operands: Sequence[Array], batched: list[bool], batch: int) -> Array:
    if batched[0]:
        return gather(*rules.batch_all(operands, batched), batch=batch + 1)
    # The new axis joins the points, since repeating the operand would repeat its cotangent.
    indices = [p.move_axis(i, 0, batch) for i in rules.batch_all(operands[1:], batched[1:])]
    return p.move_axis(gather(operands[0], *indices, batch=batch), batch, 0)


def _index_samples(rng: np.random.Generator, with_updates: bool) -> list[Sample]:
    cases: list[tuple[Shape, Shape, int, int]] = [
        ((7,), (20,), 1, 0),
        ((5, 18), (), 1, 0),
        ((5, 6, 2), (3, 7), 2, 0),
        ((6, 5, 9), (6, 3), 1, 1),
    ]
    samples = []
    for shape, points, count, batch in cases:
        indices = [rng.integers(n, size=points) for n in shape[batch : batch + count]]
        shapes = [shape, points + shape[batch + count :]][: 1 + with_updates]
        samples.append(sample(*(rng.uniform(0.5, 1.5, s) for s in shapes), *indices, batch=batch))
    return samples


gather: Operation = kinds.Gather(
    "gather",
    type_rule=_gathered_type,
    evaluate=_gather,
    batch=_gather_batch,
    joint_jvp=rules.linear_jvp(lambda: gather),
    transpose=lambda ct, x, *indices, batch: (scatter_add(p.zeros(x), ct, *indices, batch=batch),),
    adds_into=lambda total, ct, *indices, batch: total.add_at(ct, indices, batch),
    samples=lambda rng: _index_samples(rng, with_updates=False),
    onnx="Gather",
)


def _scatter(name: str, monoid: Monoid | None, **fields: Unpack[Fields]) -> kinds.Scatter:
    """Declare `(x, updates, *indices)`. Without a monoid to combine them, the last write stays."""

    def type_rule(x: ArrayType, updates: ArrayType, *indices: ArrayType, batch: int) -> ArrayType:
        expected = _gathered_type(x, *indices, batch=batch)
        rules.require(updates == expected, name, f"updates of type {expected}", updates)
        return x

    def evaluate(x: NDArray, updates: NDArray, *indices: NDArray, batch: int) -> NDArray:
        if not x.size or not updates.size:
            return x
        as_rows, rows = _rows(x.shape, indices, batch)
        rows = _clipped(np.ravel(rows), as_rows[0])
        count = math.prod(indices[0].shape[batch:])
        wide = monoid.accumulator(x.dtype, count) if monoid else x.dtype
        result = np.array(x, wide, order="C").reshape(as_rows)
        updates = updates.reshape(len(rows), *as_rows[1:]).astype(wide, copy=False)
        if monoid:
            monoid.ufunc.at(result, rows, updates)
        else:
            result[rows] = np.ascontiguousarray(updates)
        return result.reshape(x.shape).astype(x.dtype, copy=False)

    shared: Fields = {
        "batch": lambda xs, batched, batch: primitive(
            *rules.batch_all(xs, batched), batch=batch + 1
        ),
        "samples": lambda rng: _index_samples(rng, with_updates=True),
        "costly": True,
        "onnx": "ScatterElements",
        **fields,
    }
    primitive: kinds.Scatter = kinds.Scatter(
        name,
        type_rule=type_rule,
        evaluate=evaluate,
        monoid=monoid,
        **shared,
    )
    return primitive


def last_writers(x: Array | ArrayType, indices: Sequence[Array], batch: int) -> tuple[Array, Array]:
    """Each point's number, and that of the last point which names the same position."""
    numbers = p.reshape_to(p.iota(size=indices[0].size), indices[0].shape)
    nobody = p.full(-1, ArrayType(x.shape[: batch + len(indices)], INT64))
    return numbers, gather(
        scatter_max(nobody, numbers, *indices, batch=batch), *indices, batch=batch
    )


def _over_windows(x: Array, shape: Shape) -> Array:
    return p.broadcast_along(x, shape, range(x.ndim))


def _set_transpose(
    ct: Array, x: masks.Operand, updates: masks.Operand, *indices: Array, batch: int
) -> Sequence[Array | None]:
    to_updates = gather(ct, *indices, batch=batch)
    if math.prod(indices[0].shape[batch:]) > 1:
        numbers, last = last_writers(x, indices, batch)
        to_updates = p.gate(_over_windows(last == numbers, updates.shape), to_updates)
    return scatter_set(ct, p.zeros(to_updates.type), *indices, batch=batch), to_updates


def _set_if_active(active: Array, x: Array, updates: Array, *indices: Array, batch: int) -> Array:
    updates = p.select(active, updates, gather(x, *indices, batch=batch))
    return scatter_set(x, updates, *indices, batch=batch)


def _add_if_active(active: Array, x: Array, updates: Array, *indices: Array, batch: int) -> Array:
    return scatter_add(x, p.select(active, updates, harmless_term(x)), *indices, batch=batch)


def harmless_term(x: Array) -> Array:
    """The scalar that changes no element when it is added. 0.0 would spoil a -0.0."""
    return -p.like(0, x) if is_inexact(x.dtype) else p.like(0, x)


def _extreme_jvp(
    scatter: Operation, operands: Sequence[Array], tangents: Tangents, batch: int
) -> tuple[Array, Array]:
    """The mean tangent of the values that equal the result."""
    x, updates, *indices = operands
    y = scatter(*operands, batch=batch)
    chosen = [
        (v == top) | (v != v) for v, top in ((x, y), (updates, gather(y, *indices, batch=batch)))
    ]
    moving = [p.gate(c, p.like(0, x) if t is None else t) for c, t in zip(chosen, tangents)]
    ties = scatter_add(*(p.cast(c, x.dtype) for c in chosen), *indices, batch=batch)
    return y, scatter_add(*moving, *indices, batch=batch) / (ties * one_or_nan(y))


def _product_jvp(operands: Sequence[Array], tangents: Tangents, batch: int) -> tuple[Array, Array]:
    """An update's slope is the product of the other factors, taken apart from their zeros."""
    x, updates, *indices = operands

    def spread(scatter: Operation, start: int, v: Array) -> Array:
        return scatter(p.full(start, x.type), v, *indices, batch=batch)

    total = None
    if tangents[0] is not None:
        total = tangents[0] * spread(scatter_prod, 1, updates)
    if tangents[1] is not None:
        is_zero = updates == 0
        nonzero = p.select(is_zero, p.like(1, x), updates)

        def read(v: Array) -> Array:
            return gather(v, *indices, batch=batch)

        def sum_of_others(v: Array) -> Array:
            return read(spread(scatter_add, 0, v)) - v

        count = sum_of_others(p.cast(is_zero, x.dtype))
        # A zero counts through its own value, so that second derivatives see it too.
        lone_zero = sum_of_others(p.gate(is_zero, updates))
        others = p.select(count == 0, p.like(1, x), p.gate(count == 1, lone_zero))
        slope = read(x * spread(scatter_prod, 1, nonzero)) / nonzero * others
        part = spread(scatter_add, 0, tangents[1] * slope)
        total = part if total is None else p.accumulate(total, part)
    assert total is not None
    return scatter_prod(*operands, batch=batch), total


scatter_set: kinds.Scatter = _scatter(
    "scatter_set",
    None,
    joint_jvp=rules.linear_jvp(lambda: scatter_set, 2),
    is_sum=True,
    transpose=_set_transpose,
    masked_transpose=masks.dropping,
    guard=_set_if_active,
    idles=lambda x, *_, batch: [x],
)
scatter_add: kinds.Scatter = _scatter(
    "scatter_add",
    SUM,
    joint_jvp=rules.linear_jvp(lambda: scatter_add, 2),
    is_sum=True,
    transpose=lambda ct, x, updates, *indices, batch: (ct, gather(ct, *indices, batch=batch)),
    masked_transpose=masks.moved,
    guard=_add_if_active,
    idles=lambda x, *_, batch: [x],
)
scatter_prod: kinds.Scatter = _scatter("scatter_prod", PRODUCT, joint_jvp=_product_jvp)
scatter_max: kinds.Scatter = _scatter(
    "scatter_max",
    MAXIMUM,
    joint_jvp=lambda xs, ts, batch: _extreme_jvp(scatter_max, xs, ts, batch),
)
scatter_min: kinds.Scatter = _scatter(
    "scatter_min",
    MINIMUM,
    joint_jvp=lambda xs, ts, batch: _extreme_jvp(scatter_min, xs, ts, batch),
)
