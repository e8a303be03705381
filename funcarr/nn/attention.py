"""Scaled dot-product attention."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.types import BOOL, Shape
from funcarr.lax.arrays import broadcast_to_rank, stretched
from funcarr.lax.casting import cast_whole
from funcarr.lax.promotion import promote_inexact
from funcarr.nn.normalization import logsumexp, softmax

__all__ = ["dot_product_attention"]


def _require_heads(q: Array, k: Array, v: Array) -> None:
    fits = q.ndim == k.ndim == v.ndim == 4 and k.shape[:3] == v.shape[:3]
    if fits:
        (batch, _, heads, features), groups = q.shape, k.shape[2]
        fits = (batch, features) == (k.shape[0], k.shape[3]) and groups > 0 and not heads % groups
    if not fits:
        raise error(
            ValueError,
            "attention needs a query (B, T, N, H), and a key and a value (B, S, K, H) where K "
            f"divides N, but got {q.shape}, {k.shape} and {v.shape}",
        )


def _conditions(
    shape: Shape, mask: ArrayLike | None, is_causal: bool, window: int | tuple[int, int] | None,
    *lengths: ArrayLike | None,
) -> Iterator[Array]:  # fmt: skip
    """Each restriction on which keys a query sees, as booleans that broadcast to (B, N, T, S)."""
    query, key = (p.axis_iota(shape[2:], axis) for axis in (0, 1))  # their positions
    if mask is not None:
        if as_array(mask).dtype != BOOL:
            raise error(TypeError, "an attention mask is boolean; pass numbers to add as `bias`")
        yield as_array(mask)
    if is_causal:
        yield key <= query
    if window is not None:
        before, after = window if isinstance(window, tuple | list) else (window, window)
        yield (key >= query - before) & (key <= query + after)
    for place, length in zip((query, key), lengths):
        if length is not None:
            yield place < as_array(length).reshape(shape[0], 1, 1, 1)


def dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    bias: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    scale: ArrayLike | None = None,
    is_causal: bool = False,
    query_seq_lengths: ArrayLike | None = None,
    key_value_seq_lengths: ArrayLike | None = None,
    local_window_size: int | tuple[int, int] | None = None,
    implementation: str | None = None,
    return_residual: bool = False,
) -> Any:
    """`softmax(scale * query @ key.T + bias) @ value` for each head.

    A query that may see no key at all gives zeros.

    Args:
        query: Of shape (batch, targets, heads, features). The batch axis is optional.
        key: Of shape (batch, sources, groups, features). Each group serves as many heads.
        value: Like `key`, with any number of features.
        bias: Added to the scores, whose shape is (batch, heads, targets, sources).
        mask: Booleans that broadcast to the scores, true where a query may see a key.
        scale: By default `1 / sqrt(features)`.
        is_causal: Hide the keys after each query's own position.
        query_seq_lengths: For each batch entry, how many of the queries are not padding.
        key_value_seq_lengths: The same for the keys.
        local_window_size: How far a query sees each way, or before and after as a pair.
        implementation: None or `"xla"`, which mean the same.
        return_residual: Also give the scores' `logsumexp`, of shape (batch, targets, heads),
            which is not differentiated.
    """
    if implementation not in (None, "xla"):
        raise error(NotImplementedError, f"attention has no implementation {implementation!r}")
    given = promote_inexact(query, key, value)
    q, k, v = (broadcast_to_rank(p.at_least_single(x), 4) for x in given)
    _require_heads(q, k, v)
    (batch, targets, heads, features), (sources, groups) = q.shape, k.shape[1:3]
    shape = batch, heads, targets, sources
    grouped = batch, groups, heads // groups, targets, sources
    in_groups: Callable[..., Array] = lambda x: p.reshape(stretched(x, shape), shape=grouped)

    q = p.cast(q * (features**-0.5 if scale is None else scale), q.dtype)
    q = p.reshape(q, shape=(batch, targets, *grouped[1:3], features))
    scores = p.contract_labelled(q, "btkgh", k, "bskh", "bkgts")
    if bias is not None:
        scores += in_groups(cast_whole(as_array(bias), scores.dtype))
    limits = mask, is_causal, local_window_size, query_seq_lengths, key_value_seq_lengths
    conditions = list(_conditions(shape, *limits))
    seen = in_groups(functools.reduce(operator.and_, conditions)) if conditions else None
    mixed = p.contract_labelled(softmax(scores, where=seen), "bkgts", v, "bskh", "btkgh")

    result_shape, dtype = given[0].shape[:-1], given[0].dtype
    result = p.cast(p.reshape(mixed, shape=(*result_shape, v.shape[-1])), dtype)
    if not return_residual:
        return result
    residual = p.move_axis(logsumexp(p.stop_gradient(scores), -1, where=seen), 3, 1)
    return result, p.cast(p.reshape(residual, shape=result_shape), dtype)
