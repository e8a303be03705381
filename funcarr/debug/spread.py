"""Which elements of an operation's operands feed each element of its result.

An element has a rank, an integer that is 0 if it is finite. Each rule gives, for every element of
the result, the highest rank among those that feed it.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.primitive import Primitive
from funcarr.core.types import NDArray, Shape, is_inexact
from funcarr.primitives import kinds

_PICK_ONE = {p.maximum, p.minimum, p.clip, p.reduce_max, p.reduce_min}


def feeding(
    primitive: Primitive[object],
    params: dict[str, Any],
    operands: Sequence[NDArray],
    ranks: Sequence[NDArray],
    result: NDArray,
) -> Any:
    """The highest rank that feeds each element of `result`, in a shape that broadcasts to it."""
    if primitive in _PICK_ONE:
        picked = (
            np.expand_dims(result, params["axes"])
            if isinstance(primitive, kinds.Reduce)
            else result
        )
        ranks = [np.where((x == picked) | (x != x), r, 0) for x, r in zip(operands, ranks)]
    in_place = [r if is_inexact(x.dtype) else x for x, r in zip(operands, ranks)]
    if isinstance(primitive, kinds.ONLY_MOVE) or primitive in (p.select, p.gate, p.scatter_set):
        return primitive.evaluate(*in_place, **params)
    if isinstance(primitive, kinds.Elementwise):
        return functools.reduce(np.maximum, ranks)
    if isinstance(primitive, kinds.Scatter):
        return p.scatter_max.evaluate(*in_place, **params)
    if isinstance(primitive, kinds.Reduce):
        return ranks[0].max(params["axes"], initial=0)
    if isinstance(primitive, kinds.Cumulative):
        highest = functools.reduce(np.maximum, ranks)
        return p.cummax.evaluate(highest, **params)
    if isinstance(primitive, kinds.Assemble):
        return _assembled(ranks, **params)
    if isinstance(primitive, kinds.Contract):
        left = _along_result(ranks[0], params["left"], result)
        right = _along_result(ranks[1], params["right"], result)
        return np.maximum(left, right)
    return _whole_matrices(ranks, result)


def _assembled(
    ranks: Sequence[NDArray], shape: Shape, windows: Sequence[p.Window], add: bool
) -> Any:
    if not add:
        return p.assemble.evaluate(*ranks, shape=shape, windows=windows, add=False)
    result = np.zeros(shape, np.int64)
    for rank, window in zip(ranks, windows):
        if rank.size:
            index = np.ix_(*window)
            result[index] = np.maximum(result[index], rank)
    return result


def _along_result(rank: NDArray, labels: Sequence[int], result: NDArray) -> NDArray:
    """For an operand of a product, the highest rank in each row, laid along the result's axes."""
    rows = np.asarray(rank.max(tuple(k for k, label in enumerate(labels) if label < 0), initial=0))
    kept = [label for label in labels if label >= 0]
    shape = [n if axis in kept else 1 for axis, n in enumerate(result.shape)]
    return rows.transpose(np.argsort(kept).tolist()).reshape(shape)


def _whole_matrices(ranks: Sequence[NDArray], result: NDArray) -> NDArray:
    """With nothing more known, all of a matrix feeds all of the result in its place in a batch."""
    batch = max([rank.shape[:-2] for rank in ranks], key=len, default=())
    if any(x.shape[: len(batch)] != batch for x in (*ranks, result)):
        batch = ()
    highest = np.zeros(batch, np.int64)
    for rank in ranks:
        highest = np.maximum(highest, rank.max(tuple(range(len(batch), rank.ndim)), initial=0))
    return np.reshape(highest, batch + (1,) * (result.ndim - len(batch)))
