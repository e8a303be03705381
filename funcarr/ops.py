"""Reductions over segments: groups of rows that share an integer label."""

import operator
from collections.abc import Callable

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.modes import UNCHECKED, state
from funcarr.core.types import INT64, ArrayType
from funcarr.eager.precision import follow_precision
from funcarr.primitives.kinds import Scatter

__all__ = ["segment_max", "segment_min", "segment_prod", "segment_sum"]

_DOCSTRING = """The {what} of the rows of `data` in each segment. An empty segment gives {empty}.

    Args:
        data: An array whose leading axes have the shape of `segment_ids`.
        segment_ids: Each row's segment, from 0 up to `num_segments`, in any order.
        num_segments: By default one more than the greatest id. Under `jit` it must be given.
        indices_are_sorted: A hint about speed, which cannot change the result.
        unique_indices: Another such hint.
        bucket_size: A hint about accuracy. Long sums are always kept in higher precision.
        mode: An id that is negative or too great raises `IndexError`, unless this is `"drop"` or
            `"fill"`, which leave its row out, or `"clip"` or `"promise_in_bounds"`, which use the
            nearest segment.
    """


def _destinations(ids: Array, count: int, mode: str | None) -> Array:
    """The row that each id names. Row `count`, past the end, takes what is dropped."""
    inside = (ids >= 0) & (ids < count)
    if mode in ("drop", "fill"):
        return p.select(inside, ids, p.like(count, ids))
    if mode in ("clip", "promise_in_bounds"):
        return p.clip(ids, p.like(0, ids), p.like(max(count - 1, 0), ids))
    if mode not in (None, "raise"):
        raise error(ValueError, f"mode is None, 'drop', 'fill' or 'clip', not {mode!r}")
    message = f"segment id {{}} is out of range for {count} segments; `mode='drop'` leaves it out"
    return p.checked(ids, inside, IndexError, message, ids)


def _segmented(scatter: Scatter, what: str, empty: str) -> Callable[..., Array]:
    monoid = scatter.monoid
    assert monoid

    def function(
        data: ArrayLike,
        segment_ids: ArrayLike,
        num_segments: int | None = None,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        bucket_size: int | None = None,
        mode: str | None = None,
    ) -> Array:
        x, ids = as_array(data), as_array(segment_ids)
        if ids.dtype.kind not in "iu" and ids.size:
            raise error(TypeError, f"segment ids must be integers, not {ids.type}")
        if ids.shape != x.shape[: ids.ndim]:
            message = f"ids of shape {ids.shape} do not label data of shape {x.shape}"
            raise error(ValueError, message)
        ids = p.cast(ids, INT64)
        if num_segments is None:
            known = ids.concrete("a segment reduction without `num_segments`")
            num_segments = known.max(initial=-1) + 1
        count = operator.index(num_segments)
        if count < 0:
            raise error(ValueError, f"num_segments must not be negative, but is {count}")
        mode = "drop" if mode is None and state.options & UNCHECKED else mode
        rows = count + (mode in ("drop", "fill") or not count)  # a spare one, if need be
        start = p.full(monoid.identity(x.dtype), ArrayType((rows, *x.shape[ids.ndim :]), x.dtype))
        totals = scatter(start, x, _destinations(ids, count, mode), batch=0)
        return p.take_range(totals, 0, range(count))

    function.__name__ = function.__qualname__ = f"segment_{monoid.name}"
    function.__doc__ = _DOCSTRING.format(what=what, empty=empty)
    return function


segment_sum = _segmented(p.scatter_add, "sum", "0")
segment_prod = _segmented(p.scatter_prod, "product", "1")
segment_max = _segmented(p.scatter_max, "maximum", "the dtype's least value")
segment_min = _segmented(p.scatter_min, "minimum", "the dtype's greatest value")


follow_precision(__name__)
