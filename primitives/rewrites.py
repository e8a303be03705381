"""What a primitive's `simplify` rule may ask, and the rules that several primitives share."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from funcarr import primitives as p
from funcarr.core.array import Array, scalar
from funcarr.core.primitive import Primitive, Simplify
from funcarr.core.types import UINT64, Axes, T
from funcarr.scalar import formats

SMALL = 64
"""Up to this many elements, an array is folded if it is constant, and is not worth more care."""
_MOST_WRITES = 16  # that are followed back from a choice


class Made(NamedTuple):
    """How an array was made."""

    operands: Sequence[Array]
    params: Mapping[str, Any]


class Simplifier(Protocol):
    """The compiler's pass, as a rule sees it. Whatever a rule applies is simplified in turn."""

    def made_by(self, primitive: Primitive[Array], x: Array) -> Made | None:
        """None unless `x` is a result of this primitive."""

    def number(self, x: Array) -> Any:
        """The one value of all elements as a NumPy scalar, if it is known, and otherwise None."""

    def unbroadcast(self, x: Array) -> tuple[Array, Axes]:
        """What `x` repeats, and the axes that this lies along."""

    def as_it_is(self, primitive: Primitive[T], *operands: Array, **params: object) -> T:
        """Apply a primitive without its `simplify` rule."""

    def branch(
        self, index: Array, branches: Sequence[Callable[..., Array]], *operands: Array
    ) -> Array:
        """`branches[index](*operands)`."""

    def loop(self, body: Callable[..., list[Array]], *operands: Array) -> list[Array]:
        """Replace the first operands by what `body` gives, while any of the first one holds."""


def dropping_neutral(neutral: float, kinds: str) -> Simplify[Array]:
    """`x * 1` is `x`, for these kinds of dtype. A user's `x + 0.0` is not, for it loses -0.0."""

    def rule(simplifier: Simplifier, x: Array, y: Array) -> Array | None:
        if x.dtype.kind not in kinds:
            return None
        if simplifier.number(x) == neutral:
            return y
        return x if simplifier.number(y) == neutral else None

    return rule


def reduced_before_broadcasting(
    reduction: Primitive[Array], simplifier: Simplifier, x: Array, axes: Axes
) -> Array | None:
    """Reduce only what varies. A sum of repeats is a product, which is no less accurate."""
    inner, own = simplifier.unbroadcast(x)
    if inner is x or not 0 < x.size < 1 << 63 or x.dtype.kind == "c" or formats.is_half(x.dtype):
        return None
    varying = tuple(k for k, axis in enumerate(own) if axis in axes)
    result = reduction(inner, axes=varying) if varying else inner
    repeats = math.prod(x.shape[axis] for axis in axes if axis not in own)
    if reduction.is_sum:  # which starts from +0
        result = p.add(result * p.cast(scalar(repeats, UINT64), x.dtype), p.like(0, x))
    kept = p.other_axes(x.ndim, axes)
    shape = tuple(x.shape[k] for k in kept)
    return p.broadcast_along(result, shape, [kept.index(k) for k in own if k in kept])


def chosen_writes(simplifier: Simplifier, condition: Array, x: Array, y: Array) -> Array | None:
    """A choice between small writes to one large array, as writes of chosen values.

    `where(c, b.at[i].set(v), b)`, which is what `vmap` makes of a branch, then touches one row.
    """
    if x.size <= SMALL or x.shape != y.shape:
        return None
    if (joined := _chosen_window(simplifier, condition, x, y)) is not None:
        return joined
    histories = _writes_behind(simplifier, x), _writes_behind(simplifier, y)
    common = next((key for key in histories[0] if key in histories[1]), None)
    if common is None:
        return None
    result, writes = histories[0][common][0], [history[common][1] for history in histories]
    if 4 * sum(made.operands[1].size for own in writes for _, made in own) > x.size:
        return None
    for is_first, own in zip((True, False), writes):
        for scatter, ((_, new, *indices), params) in own:
            holds = p.gather(condition, *indices, **params) if condition.shape else condition
            is_set = scatter is p.scatter_set  # adding -0.0 changes no number
            old = p.gather(result, *indices, **params) if is_set else p.like(-0.0, new)
            chosen = p.select(holds, *((new, old) if is_first else (old, new)))
            result = scatter(result, p.broadcast_to(chosen, new.shape), *indices, **params)
    return result


def _chosen_window(simplifier: Simplifier, condition: Array, x: Array, y: Array) -> Array | None:
    """The same for `b.at[window].set(v)`, which joins `v` to slabs of `b`."""
    for new, old in (x, y), (y, x):
        made = simplifier.made_by(p.assemble, new)
        if not made or made.params["add"] or sum(v.size for v in made.operands) != old.size:
            continue
        (value, *slabs), (window, *places) = made.operands, made.params["windows"]
        taken = (simplifier.made_by(p.take_window, slab) for slab in slabs)
        is_update = all(
            slab and slab.operands[0] is old and slab.params["window"] == place
            for slab, place in zip(taken, places)
        )
        if is_update and 4 * value.size <= old.size:
            holds = p.take_window(condition, window=window) if condition.shape else condition
            choices = [value if v is new else p.take_window(old, window=window) for v in (x, y)]
            return p.assemble(p.select(holds, *choices), *slabs, **made.params)
    return None


_Writes: TypeAlias = list[tuple[Primitive[Array], Made]]


def _writes_behind(simplifier: Simplifier, x: Array) -> dict[int, tuple[Array, _Writes]]:
    """By their ids, `x` and the arrays that it is an update of, each with the writes since."""
    found: dict[int, tuple[Array, _Writes]] = {id(x): (x, [])}
    scatters = (p.scatter_set, p.scatter_add) if x.dtype.kind in "fiu" else (p.scatter_set,)
    while len(found) <= _MOST_WRITES:
        last = [(scatter, made) for scatter in scatters if (made := simplifier.made_by(scatter, x))]
        if not last:
            break
        since, x = found[id(x)][1], last[0][1].operands[0]
        found[id(x)] = x, last + since
    return found
