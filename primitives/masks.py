"""Cotangents with masks, and the ways in which whole kinds of primitive pass a mask on.

A mask says which elements reach the output at all. It travels with the cotangent, so that an
element which `where`, a slice or a gather left out adds exactly nothing, even if the slopes that
it is multiplied by further on are NaN or infinite.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import BOOL, FLOAT64, ArrayType, Axes, Shape, is_inexact
from funcarr.primitives.kinds import MaskedTranspose, Transpose

Operand: TypeAlias = Array | ArrayType  # a type stands for an operand that is linear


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


class Accumulator(Protocol):
    """The cotangent of one variable, which its uses add to in parts."""

    def add_in_window(self, ct: Cotangent, window: tuple[range, ...]) -> None: ...
    def add_at(self, ct: Cotangent, indices: Sequence[Array], batch: int) -> None: ...


Cotangents: TypeAlias = list[Cotangent | None]


def unmasked(values: Iterable[Array | None]) -> Cotangents:
    return [None if x is None else Cotangent(x) for x in values]


def summed(ct: Cotangent, axes: Axes) -> Cotangent:
    return Cotangent(p.reduce_sum(ct.cleaned(), axes=axes), ct.mask and ct.mask.any(axes))


def kept(ct: Cotangent, values: Iterable[Array | None], keeps_zeros: bool) -> Cotangents:
    """For elementwise operations. A factor that is not finite may turn a zero into NaN."""
    return [None if x is None else Cotangent(x, ct.mask, ct.clean and keeps_zeros) for x in values]


def moved(transpose: Transpose, ct: Cotangent, *operands: Operand, **params: object) -> Cotangents:
    """For operations that only move elements and add them up."""
    if ct.mask is None:
        return unmasked(transpose(ct.value, *operands, **params))
    return dropping(transpose, ct, *operands, **params)


def dropping(
    transpose: Transpose, ct: Cotangent, *operands: Operand, **params: object
) -> Cotangents:
    """`moved`, for one that leaves some elements out, and so starts a mask if there is none."""
    # On booleans a sum is `or`, so the same rule says where the elements that count came from.
    as_flags = [ArrayType(x.shape, BOOL) if isinstance(x, ArrayType) else x for x in operands]
    values = transpose(ct.cleaned(), *operands, **params)
    flags = transpose(ct.flags(), *as_flags, **params)
    return [
        Cotangent(value, Mask(mask)) if value is not None and mask is not None else None
        for value, mask in zip(values, flags)
    ]


def all_moved(
    transpose: Transpose, ct: Cotangent, *operands: Operand, **params: object
) -> Cotangents:
    """`moved`, for one that uses every element, so that a mask of one flag stays one flag."""
    if ct.mask is None or ct.mask.flags.size != 1:
        return moved(transpose, ct, *operands, **params)
    flag, values = p.reshape_to(ct.mask.flags, ()), transpose(ct.cleaned(), *operands, **params)
    return [None if x is None else Cotangent(x).where(flag)._replace(clean=True) for x in values]


def mixing(*last_axes: int) -> MaskedTranspose:
    """For operations that mix elements along these axes, or else along their parameter `axes`.

    Axes count from the end, and masks pass along all the others.
    """

    def rule(
        transpose: Transpose, ct: Cotangent, /, *operands: Operand, **params: Axes
    ) -> Cotangents:
        axes = tuple(sorted(axis + ct.value.ndim for axis in last_axes or params["axes"]))
        mask = ct.mask and ct.mask.mixed(axes)
        values = transpose(ct.cleaned(), *operands, **params)
        return [None if x is None else Cotangent(x, mask, clean=False) for x in values]

    return rule


def probed(
    transpose: Callable[..., Iterable[Array | None]], cts: Cotangents, *operands: Operand
) -> Cotangents:
    """For any linear operation: a second run of `transpose` shows which elements are reached.

    In that run every element that counts has another weight, so that no two cancel.
    """
    values = transpose([ct and ct.cleaned() for ct in cts], *operands)
    if not any(ct and ct.mask for ct in cts):
        return unmasked(values)
    weights = [ct and p.gate(ct.flags(), _weights(ct.value.type, k)) for k, ct in enumerate(cts)]
    reached = transpose(weights, *map(_as_plain_factor, operands))
    return [
        None if x is None or r is None else Cotangent(x, Mask((r != 0) | is_number(x)), clean=False)
        for x, r in zip(values, reached)
    ]


def is_number(x: Array) -> Array:
    """Where `x` is finite and not 0, so that masking it would change a sound result."""
    return (abs(x) > 0) & (abs(x) < float("inf"))


def _weights(type: ArrayType, seed: int) -> Array:
    positions = p.cast(p.iota(size=type.size), FLOAT64)
    weights = 1.5 + p.sin((positions + seed + 1) ** 2)
    if type.dtype.kind == "c":
        weights = p.make_complex(weights, 1 / weights)
    return p.reshape_to(p.cast(weights, type.dtype), type.shape)


def _as_plain_factor(x: Operand) -> Operand:
    """A factor that happens to be 0 hides no element, and one that is NaN shows none."""
    if isinstance(x, ArrayType) or not is_inexact(x.dtype):
        return x
    return p.select(is_number(x), x, p.like(2**-14, x))
