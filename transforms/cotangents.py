"""Cotangents with masks, and adding them up.

A mask says which elements reach the output at all. It travels with the cotangent, so that an
element which `where`, a slice or a gather left out adds exactly nothing, even if the slopes that
it is multiplied by further on are NaN or infinite.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import BOOL, ArrayType, Axes, Shape


class Mask(NamedTuple):
    """Which elements count.

    Attributes:
        flags: Booleans. An axis along which they do not vary may have length 1.
        picks_along: If known, axes across which at least one element always counts.
    """

    flags: Array
    picks_along: frozenset[int] | None = None

    def expanded(self, shape: Shape) -> Array:
        return p.broadcast_to(self.flags, shape)

    def any(self, axes: Axes) -> "Mask | None":
        """The mask of a sum over these axes. None if everything counts."""
        if self.picks_along is not None and self.picks_along.issubset(axes):
            return None
        if all(self.flags.shape[k] == 1 for k in axes):
            kept = tuple(n for k, n in enumerate(self.flags.shape) if k not in axes)
            return Mask(p.reshape_to(self.flags, kept))
        return Mask(p.reduce_sum(self.flags, axes=axes))

    def mixed(self, axes: Axes) -> "Mask | None":
        """The mask of an operand whose every element along these axes feeds every result there."""
        reduced = self.any(axes)
        kept = tuple(1 if k in axes else n for k, n in enumerate(self.flags.shape))
        return reduced and Mask(p.reshape_to(reduced.flags, kept))


class Cotangent(NamedTuple):
    """A cotangent. Unless it is `clean`, it holds rubbish, not zeros, where the mask is false."""

    value: Array
    mask: Mask | None = None
    clean: bool = True

    def cleaned(self) -> Array:
        if self.clean or self.mask is None:
            return self.value
        # This is `select`, not `gate`, so that a second derivative is masked as well.
        return p.select(self.flags(), self.value, p.like(0, self.value))

    def flags(self) -> Array:
        shape = self.value.shape
        return self.mask.expanded(shape) if self.mask else p.full(True, ArrayType(shape, BOOL))

    def where(self, condition: Array) -> "Cotangent":
        """The cotangent, masked further by booleans of its shape or by one boolean."""
        condition = p.reshape_to(condition, condition.shape or (1,) * self.value.ndim)
        return Cotangent(
            self.value, Mask(self.mask.flags & condition if self.mask else condition), False
        )


def materialized(ct: Cotangent | None, type: ArrayType) -> Array:
    return p.zeros(type) if ct is None else ct.cleaned()


def flags_of(ct: Cotangent | None, type: ArrayType) -> Array:
    return p.zeros(ArrayType(type.shape, BOOL)) if ct is None else ct.flags()


def as_arrays(ct: Cotangent | None) -> Any:
    """A cotangent as a pytree of arrays, which can pass into or out of a subprogram."""
    return ct and (ct.cleaned(), ct.flags() if ct.mask else None)


def from_arrays(pair: Any) -> Any:
    return pair and Cotangent(pair[0], None if pair[1] is None else Mask(pair[1]))


class Total:
    """The cotangent of one variable, as its uses add to it.

    Slices and gathers add into one array, or indexing in a loop would have a quadratic gradient.
    """

    def __init__(self, type: ArrayType, keeps_mask: bool) -> None:
        self.type, self.keeps_mask = type, keeps_mask
        self.sum: Cotangent | None = None
        self.pieces: dict[p.Window, Cotangent] = {}

    def add(self, ct: Cotangent) -> None:
        self.sum = self._plus(self.sum, ct)

    def add_in_window(self, ct: Cotangent, window: p.Window) -> None:
        self.pieces[window] = self._plus(self.pieces.get(window), ct)

    def add_at(self, ct: Cotangent, indices: Sequence[Array], batch: int) -> None:
        before, mask = self.sum, None
        value = p.scatter_add(materialized(before, self.type), ct.cleaned(), *indices, batch=batch)
        if self.keeps_mask and (before is None or before.mask):
            flags = p.scatter_add(flags_of(before, self.type), ct.flags(), *indices, batch=batch)
            picks = ct.mask is None and ct.value.size > 0
            mask = Mask(flags, frozenset(range(batch, batch + len(indices))) if picks else None)
        self.sum = Cotangent(value, mask)

    def result(self) -> Cotangent | None:
        if self.pieces:
            self.add(self._assembled())
            self.pieces = {}
        return self.sum

    def _plus(self, a: Cotangent | None, b: Cotangent) -> Cotangent:
        if a is None:
            return b if self.keeps_mask else Cotangent(b.cleaned())
        if a.mask and a.mask is b.mask:
            return Cotangent(p.accumulate(a.value, b.value), a.mask, a.clean and b.clean)
        mask = None
        if a.mask and b.mask:
            mask = Mask(
                _either(a.mask.flags, b.mask.flags), a.mask.picks_along or b.mask.picks_along
            )
        return Cotangent(p.accumulate(a.cleaned(), b.cleaned()), mask)

    def _assembled(self) -> Cotangent:
        shape, windows, cts = self.type.shape, tuple(self.pieces), self.pieces.values()
        assemble = functools.partial(p.assemble, shape=shape, windows=windows, add=len(cts) > 1)
        value = assemble(*(ct.cleaned() for ct in cts))
        whole = [w for w, ct in self.pieces.items() if ct.mask is None and ct.value.size]
        cut_axes = {axis for w in whole for axis, n in enumerate(shape) if len(w[axis]) < n}
        if (
            not self.keeps_mask
            or (self.sum and not self.sum.mask)
            or _cover(whole, shape, cut_axes)
        ):
            return Cotangent(value)
        flags = assemble(*(ct.flags() for ct in cts))
        return Cotangent(value, Mask(flags, frozenset(cut_axes) if whole else None))


def _either(a: Array, b: Array) -> Array:
    return p.accumulate(a, b) if a.shape == b.shape else a | b  # the first can be done in place


def _cover(windows: Sequence[p.Window], shape: Shape, cut_axes: set[int]) -> bool:
    """Whether the windows plainly cover the whole shape."""
    if sum(math.prod(p.window_shape(window)) for window in windows) < math.prod(shape):
        return False
    if len(cut_axes) != 1:
        return not cut_axes
    (axis,) = cut_axes
    reached = 0
    for run in sorted((w[axis] for w in windows if w[axis].step == 1), key=lambda r: r.start):
        reached = max(reached, run.stop) if run.start <= reached else reached
    return reached == shape[axis]
