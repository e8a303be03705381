"""What a primitive's `simplify` rule may ask, and the rules that several primitives share."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from funcarr import primitives as p
from funcarr.core.array import Array, scalar
from funcarr.core.primitive import Primitive, Simplify
from funcarr.core.types import UINT64, Axes
from funcarr.scalar import formats

SMALL = 64
"""Up to this many elements, an array is folded if it is constant, and is not worth more care."""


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

    def as_it_is(self, primitive: Primitive[Array], *operands: Array, **params: object) -> Array:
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
