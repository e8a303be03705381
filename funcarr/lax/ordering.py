"""Sorting several arrays together, and picking the greatest elements."""

import operator
from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.eager.plans import planned

__all__ = ["approx_max_k", "approx_min_k", "sort", "sort_key_val", "top_k"]


@planned(1)
def sort(
    operand: ArrayLike | Sequence[ArrayLike],
    dimension: int = -1,
    is_stable: bool = True,
    num_keys: int = 1,
) -> Any:
    """Sort an array along an axis, or a tuple or list of arrays by its first `num_keys`.

    NaN comes last. Ties keep their order, which `is_stable=False` allows as well.
    """
    xs = list(map(as_array, operand if isinstance(operand, tuple | list) else [operand]))
    if len({x.shape for x in xs}) != 1 or not 1 <= num_keys <= len(xs):
        shapes = [x.shape for x in xs]
        raise error(ValueError, f"cannot sort arrays of shapes {shapes} by the first {num_keys}")
    axis = normalize_axis_index(dimension, xs[0].ndim)
    rows = [p.move_axis(x, axis, -1) for x in xs]
    if len(rows) == 1:
        rows = [p.sort(rows[0])]
    else:
        order = p.argsort(rows[num_keys - 1])
        for keys in reversed(rows[: num_keys - 1]):
            order = p.take_last(order, p.argsort(p.take_last(keys, order)))
        rows = [p.take_last(x, order) for x in rows]
    results = tuple(p.move_axis(x, -1, axis) for x in rows)
    return results if isinstance(operand, tuple | list) else results[0]


def sort_key_val(
    keys: ArrayLike, values: ArrayLike, dimension: int = -1, is_stable: bool = True
) -> tuple[Array, Array]:
    """The sorted keys, and the values in the same order."""
    return sort((keys, values), dimension, is_stable)  # type: ignore[no-any-return]


@planned(1)
def top_k(operand: ArrayLike, k: int, *, axis: int = -1) -> tuple[Array, Array]:
    """The `k` greatest elements along an axis, and their positions. Of ties, the first comes first.

    >>> top_k([3, 9, 1, 9], 3)
    (Array([9, 9, 3], dtype=int64), Array([1, 3, 0], dtype=int64))
    """
    x = as_array(operand)
    axis = normalize_axis_index(axis, x.ndim)
    rows = p.move_axis(x, axis, -1)
    if not 0 <= k <= x.shape[axis]:
        raise error(ValueError, f"cannot take the top {k} along axis {axis} of the shape {x.shape}")
    order = p.top_positions(rows, k=operator.index(k))
    return p.move_axis(p.take_last(rows, order), -1, axis), p.move_axis(order, -1, axis)


def approx_max_k(
    operand: ArrayLike, k: int, reduction_dimension: int = -1, recall_target: float = 0.95,
    reduction_input_size_override: int = -1, aggregate_to_topk: bool = True,
) -> tuple[Array, Array]:  # fmt: skip
    """`top_k`. The other arguments permit a rougher answer, but this one is always exact."""
    return top_k(operand, k, axis=reduction_dimension)


def approx_min_k(
    operand: ArrayLike, k: int, reduction_dimension: int = -1, recall_target: float = 0.95,
    reduction_input_size_override: int = -1, aggregate_to_topk: bool = True,
) -> tuple[Array, Array]:  # fmt: skip
    """Like `approx_max_k`, for the `k` least elements."""
    x = as_array(operand)
    turned = operator.invert if x.dtype.kind in "biu" else operator.neg
    values, positions = top_k(turned(x), k, axis=reduction_dimension)
    return turned(values), positions
