"""Sorting and searching along the last axis, in NumPy's order: stable, with NaN last."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Sample, sample
from funcarr.core.types import INT64, ArrayType, NDArray, Shape, is_inexact, kind_of
from funcarr.primitives import rules
from funcarr.primitives.library import library
from funcarr.primitives.rules import Operation, Tangents

__all__ = [
    "argpartition",
    "argsort",
    "first_extreme",
    "partition",
    "searchsorted",
    "sort",
    "take_last",
    "top_positions",
]

# Below these, NumPy's plainest call is the quickest.
_SHORT_ROW, _FEW = 16, 2048
_SHORT_TABLE = 32


_ordering = functools.partial(library, uses_blas=False)
# A block takes a millisecond or more, which is what starting the threads can cost.
_ordering_values = functools.partial(_ordering, block_of_rows=1 << 18)
_ordering_positions = functools.partial(_ordering, block_of_rows=1 << 16)


def take_last(x: Array, indices: Array) -> Array:
    """Each row's elements at that row's indices, which are in range."""
    return p.gather(x, indices, batch=x.ndim - 1)


def _sorted_type(x: ArrayType) -> ArrayType:
    rules.require(x.ndim > 0, "sort", "an axis", x)
    return x


def _comparable(x: NDArray) -> NDArray:
    """NumPy does not put bfloat16's NaN last, and is quickest with single and double precision."""
    return x.astype(np.float32) if kind_of(x.dtype) == "f" and x.itemsize == 2 else x


def _sort(x: NDArray) -> NDArray:
    """NumPy's unstable sort is many times quicker, and differs only in the signs of zeros."""
    keys = _comparable(x)
    kind = keys.dtype.kind
    stable = kind == "c" or (kind == "f" and bool(np.signbit(keys[keys == 0]).any()))
    return np.sort(keys, stable=stable).astype(x.dtype, copy=False)


def _ranks(keys: NDArray) -> NDArray:
    """Unsigned 64-bit integers, from 0 up, that sort and tie as the keys do."""
    if keys.dtype.kind == "f":
        plain = np.where(keys == keys, keys + 0, np.nan)  # one zero and one NaN
        bits = plain.view(f"i{keys.itemsize}")
        keys = bits ^ ((bits >> (8 * bits.itemsize - 1)) & np.iinfo(bits.dtype).max)
    ranks = keys.astype(np.uint64, order="C")
    ranks -= keys.min().astype(np.uint64)
    return ranks


def _argsort(x: NDArray) -> NDArray:
    """NumPy sorts values many times quicker than positions, so each position rides in its value."""
    keys, length = _comparable(x), x.shape[-1]
    if keys.dtype.kind == "c" or keys.itemsize <= 2 or length < _SHORT_ROW or x.size < _FEW:
        return np.argsort(keys, stable=True)
    words, width = _ranks(keys), length.bit_length()
    dropped = max(0, int(words.max()).bit_length() + width - 64)
    if dropped:
        words >>= dropped
    words <<= width
    words |= np.arange(length, dtype=np.uint64)
    words.sort()
    is_settled = not dropped or ((words[..., 1:] ^ words[..., :-1]) >> width).all()
    words &= (1 << width) - 1
    order = words.view(INT64)
    if is_settled:
        return order
    # What the dropped bits decide is left to the stable sort, which is quick when nearly done.
    return np.take_along_axis(order, np.take_along_axis(keys, order, -1).argsort(stable=True), -1)


def _top_positions(x: NDArray, k: int) -> NDArray:
    """Only the elements that reach a row's `k`th greatest are sorted."""
    keys, length = _comparable(x), x.shape[-1]
    if keys.dtype.kind == "c" or not 0 < 2 * k < length or x.size < _FEW:
        return np.asarray(length - 1 - _argsort(keys[..., ::-1])[..., : -k - 1 : -1])
    keys = np.ascontiguousarray(keys)
    least = np.partition(keys, length - k)[..., length - k, None]
    is_kept = ~(keys < least)
    if np.count_nonzero(is_kept) > least.size * k:  # ties, of which the first are kept
        is_tie = np.where(least == least, keys == least, keys != keys)
        is_above = is_kept & ~is_tie & (least == least)
        room = k - is_above.sum(-1, keepdims=True)
        is_kept = is_above | (is_tie & (is_tie.cumsum(-1) <= room))
    kept = np.flatnonzero(is_kept).reshape(*x.shape[:-1], k) % length
    return np.take_along_axis(kept, _top_positions(np.take_along_axis(keys, kept, -1), k), -1)


def _sort_jvp(operands: Sequence[Array], tangents: Tangents) -> tuple[Array, Array]:
    (x,), (t,) = operands, tangents
    assert t is not None
    order = argsort(x)
    return take_last(x, order), take_last(t, order)


def _sorting_samples(rng: np.random.Generator) -> list[Sample]:
    return [
        sample(rules.random_array(rng, shape, dtype))
        for dtype in ("f8", "i1", "c16")
        for shape in [(9,), (2, 3, 5)]
    ]


sort: Operation = _ordering_values(
    "sort", _sorted_type, _sort, joint_jvp=_sort_jvp, samples=_sorting_samples
)
argsort: Operation = _ordering_positions(
    "argsort",
    lambda x: ArrayType(_sorted_type(x).shape, INT64),
    _argsort,
    jvp=(None,),
    samples=_sorting_samples,
)


def _partitioned_type(x: ArrayType, kth: tuple[int, ...]) -> ArrayType:
    fits = x.ndim > 0 and all(0 <= k < x.shape[-1] for k in kth)
    rules.require(fits, "partition", f"rows with the places {kth}", x)
    return x


def _partition(x: NDArray, kth: tuple[int, ...]) -> NDArray:
    return np.partition(_comparable(x), kth).astype(x.dtype, copy=False) if kth else x


def _argpartition(x: NDArray, kth: tuple[int, ...]) -> NDArray:
    return np.argpartition(_comparable(x), kth) if kth else _argsort(x)


def _partition_jvp(
    operands: Sequence[Array], tangents: Tangents, kth: tuple[int, ...]
) -> tuple[Array, Array]:
    """`argpartition` may choose another order, so elements are matched up by their ranks."""
    (x,), (t,) = operands, tangents
    assert t is not None
    y = partition(x, kth=kth)
    return y, take_last(t, take_last(argsort(x), argsort(argsort(y))))


def _partition_samples(rng: np.random.Generator) -> list[Sample]:
    """These places leave no freedom in the order."""
    shapes = [(5,), (2, 3, 5)]
    return [sample(rules.random_array(rng, shape, "f8"), kth=(1, 3)) for shape in shapes]


partition: Operation = _ordering_values(
    "partition", _partitioned_type, _partition, joint_jvp=_partition_jvp, samples=_partition_samples
)
"""Rows with the places `kth` as sorting would fill them, and in any order between those."""

argpartition: Operation = _ordering_values(
    "argpartition",
    lambda x, kth: ArrayType(_partitioned_type(x, kth).shape, INT64),
    _argpartition,
    jvp=(None,),
    samples=_partition_samples,
)


def _top_type(x: ArrayType, k: int) -> ArrayType:
    rules.require(x.ndim > 0 and 0 <= k <= x.shape[-1], "top_k", f"rows of at least {k}", x)
    return ArrayType((*x.shape[:-1], k), INT64)


top_positions: Operation = _ordering(
    "top_positions",
    _top_type,
    _top_positions,
    jvp=(None,),
    samples=lambda rng: [sample(*case.operands, k=2) for case in _sorting_samples(rng)],
)
"""Where each row's `k` greatest elements are, from the greatest down. Ties keep their order."""


def _extreme_type(x: ArrayType, axis: int, greatest: bool) -> ArrayType:
    rules.require_dtype("argmax", "biuf", x)
    rules.require(-x.ndim <= axis < 0 and x.shape[axis] > 0, "argmax", f"an axis {axis}", x)
    return ArrayType(tuple(n for k, n in enumerate(x.shape, -x.ndim) if k != axis), INT64)


def _least_position(x: Array, axis: int, greatest: bool) -> Array:
    axes = (x.ndim + axis,)
    found = x == p.unreduce((p.reduce_max if greatest else p.reduce_min)(x, axes=axes), x, axes)
    if is_inexact(x.dtype):
        found |= x != x
    positions = p.axis_iota(x.shape, *axes)
    last = p.like(x.shape[axis] - 1, positions)
    return p.reduce_min(p.select(found, positions, last), axes=axes)


first_extreme: Operation = _ordering(
    "first_extreme",
    _extreme_type,
    lambda x, axis, greatest: (np.argmax if greatest else np.argmin)(_comparable(x), axis),
    jvp=(None,),
    expand=_least_position,
    samples=lambda rng: [
        sample(rules.random_array(rng, (5, 19), dtype), axis=axis, greatest=greatest)
        for dtype, axis, greatest in [("f8", -1, True), ("f4", -2, False), ("i8", -1, False)]
    ],
)
"""Where the first greatest or least element, or the first NaN, is along a negative axis."""


def _positions_type(table: ArrayType, values: ArrayType, right: bool) -> ArrayType:
    rules.require_dtype("searchsorted", "biufc", table, values)
    fits = min(table.ndim, values.ndim) > 0 and table.shape[:-1] == values.shape[:-1]
    rules.require(fits, "searchsorted", "rows with the same batch", table, values)
    return ArrayType(values.shape, INT64)


def _search_row(table: NDArray, values: NDArray, right: bool) -> NDArray:
    """NumPy's bisection mispredicts its branches, so a short table is compared with throughout."""
    is_short = 0 < len(table) <= _SHORT_TABLE and len(values) >= _FEW
    if not is_short or table.dtype.kind == "c" or table[-1] != table[-1]:
        return table.searchsorted(values, "right" if right else "left")
    values, following = np.ascontiguousarray(values), np.zeros(len(values), np.uint8)
    for entry in table:
        following += (values < entry if right else values <= entry).view(np.uint8)
    return (len(table) - following).astype(INT64)


def _searchsorted(table: NDArray, values: NDArray, right: bool) -> NDArray:
    table, values = _comparable(table), _comparable(values)
    if table.ndim == 1:
        return _search_row(table, values, right)
    positions = np.empty(values.shape, INT64)
    for row in np.ndindex(table.shape[:-1]):
        positions[row] = _search_row(table[row], values[row], right)
    return positions


def _search_batch(operands: Sequence[Array], batched: list[bool], right: bool) -> Array:
    if batched[0]:
        return searchsorted(*rules.batch_all(operands, batched), right=right)
    # One table serves the whole batch, whose values join each row's.
    table, values = operands[0], p.move_axis(operands[1], 0, -2)
    joined = p.reshape_to(values, (*table.shape[:-1], math.prod(values.shape[-2:])))
    return p.move_axis(p.reshape_to(searchsorted(table, joined, right=right), values.shape), -2, 0)


def _precedes(x: Array, y: Array) -> Array:
    """Whether `x` sorts strictly before `y`."""
    if x.dtype.kind == "c":
        keys = [(2 * (re != re) + (im != im), re, im) for re, im in map(_parts, (x, y))]
        before = _precedes(keys[0][2], keys[1][2])
        for mine, other in zip(keys[0][1::-1], keys[1][1::-1]):
            before = _precedes(mine, other) | (before & ~_precedes(other, mine))
        return before
    return ~(y <= x) & (x == x) if is_inexact(x.dtype) else x < y


def _parts(x: Array) -> tuple[Array, Array]:
    return p.real(x), p.imag(x)


def _bisect(table: Array, values: Array, right: bool) -> Array:
    """Halve the range a fixed number of times, with no branches, so that it vectorises."""
    low, remaining = p.zeros(ArrayType(values.shape, INT64)), table.shape[-1] + 1
    while remaining > 1:
        half = remaining // 2
        entry = take_last(table, low + (half - 1))
        beyond = ~_precedes(values, entry) if right else _precedes(entry, values)
        low, remaining = p.select(beyond, low + half, low), remaining - half
    return low


def _search_samples(rng: np.random.Generator) -> list[Sample]:
    cases: list[tuple[Shape, int, str, bool]] = [
        ((), 7, "f8", False),
        ((3,), 12, "i8", True),
        ((2,), 1, "c16", False),
    ]
    draw = functools.partial(rules.random_array, rng)
    return [
        sample(np.sort(draw((*batch, size), dtype)), draw((*batch, 19), dtype), right=right)
        for batch, size, dtype, right in cases
    ]


searchsorted: Operation = _ordering(
    "searchsorted",
    _positions_type,
    _searchsorted,
    batch=_search_batch,
    jvp=(None, None),
    expand=_bisect,
    samples=_search_samples,
)
"""`(table, values)`: how many entries of a sorted row precede each value, or with `right` tie."""
