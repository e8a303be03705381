"""Adding up cotangents, and passing them into subprograms with their masks."""

import functools
from collections.abc import Sequence
from typing import TypeAlias

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import BOOL, ArrayType
from funcarr.primitives.masks import Cotangent, Mask

Packed: TypeAlias = tuple[Array, Array | None] | None
"""A cotangent's value and its mask if it has one, or None for zero."""


def materialized(ct: Cotangent | None, type: ArrayType) -> Array:
    return p.zeros(type) if ct is None else ct.cleaned()


def flags_of(ct: Cotangent | None, type: ArrayType) -> Array:
    return p.zeros(ArrayType(type.shape, BOOL)) if ct is None else ct.flags()


def as_arrays(ct: Cotangent | None) -> Packed:
    """A cotangent as a pytree of arrays, which can pass into or out of a subprogram."""
    return ct and (ct.cleaned(), ct.flags() if ct.mask else None)


def from_arrays(pair: Packed) -> Cotangent | None:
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
        if not self.keeps_mask or (self.sum and not self.sum.mask) or p.covers(whole, shape):
            return Cotangent(value)
        flags = assemble(*(ct.flags() for ct in cts))
        return Cotangent(value, Mask(flags, frozenset(cut_axes) if whole else None))


def _either(a: Array, b: Array) -> Array:
    return p.accumulate(a, b) if a.shape == b.shape else a | b  # the first can be done in place
