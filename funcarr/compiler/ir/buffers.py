"""The memory of the loop IR: buffers, their elements, and stores to them."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import NamedTuple

from funcarr.core.types import ArrayType, Axes, NDArray, real_dtype
from funcarr.scalar import formats
from funcarr.scalar.affine import Affine, Index
from funcarr.scalar.expr import TRUE, Expr, const
from funcarr.scalar.monoids import Monoid


class Place(enum.Enum):
    """Where a buffer's elements are."""

    ARGUMENT = enum.auto()  # the caller's array, or a result, at `slot`
    CONSTANT = enum.auto()  # in the code, as `data`
    SHARED = enum.auto()  # in the arena, at `offset`
    PRIVATE = enum.auto()  # in the part of the arena that a tile's worker has to itself
    STACK = enum.auto()  # small and indexed by constants, so it ends up in registers
    NOWHERE = enum.auto()  # only ever read in the iteration that wrote it


class Buffer:
    """An array in memory. A complex one is real, with a last axis for the two parts."""

    def __init__(self, type: ArrayType, order: Axes | None = None) -> None:
        self.type, self.is_complex = type, type.dtype.kind == "c"
        self.shape, self.dtype = type.shape + (2,) * self.is_complex, real_dtype(type.dtype)
        self.order = (
            *(range(type.ndim) if order is None else order),
            *[type.ndim] * self.is_complex,
        )
        self.place = Place.SHARED
        self.dense = False  # whether something outside relies on its layout
        self.is_donated = False  # whether it is an argument that may be overwritten
        self.is_partial = False  # whether its first axis is the chunks of a tile
        self.slot = self.offset = 0
        self.data: NDArray | None = None
        self.windows: dict[int, int] = {}  # the axes that tiles shorten, with their lengths
        self.strides: Sequence[int] = ()
        self.nbytes = type.nbytes

    @staticmethod
    def constant(data: NDArray) -> Buffer:
        buffer = Buffer(ArrayType(data.shape, data.dtype))
        buffer.place, buffer.data, buffer.dense = Place.CONSTANT, data, True
        return buffer

    def alias(self, type: ArrayType) -> Buffer:
        """An argument's or a constant's memory in another shape."""
        buffer = Buffer(type)
        buffer.place, buffer.slot, buffer.data, buffer.dense = (
            self.place,
            self.slot,
            self.data,
            True,
        )
        return buffer

    @property
    def innermost(self) -> int | None:
        """The axis whose elements are adjacent."""
        return next((axis for axis in reversed(self.order) if self.shape[axis] > 1), None)

    @property
    def is_row_major(self) -> bool:
        order = [axis for axis in self.order if self.shape[axis] > 1]
        return order == sorted(order)

    def _parts(self, index: Index) -> list[Access]:
        indices = [(*index, Affine(0)), (*index, Affine(1))] if self.is_complex else [index]
        return [Access(self, index) for index in indices]

    def load(self, index: Index, guard: Expr = TRUE) -> Expr:
        """An element. Where `guard` is false the index may be wild, and the value is any."""
        data = tuple(Access(self, index).data)
        if guard is not TRUE and any(i.within(0, n) is not TRUE for i, n in zip(index, self.shape)):
            data = (*data, guard)
        loads = [Expr("load", self.dtype, data, access) for access in self._parts(index)]
        return formats.pair(*loads) if self.is_complex else loads[0]

    def stores(
        self, index: Index, value: Expr, combine: Monoid | None = None, fresh: bool = False
    ) -> list[Store]:
        return [
            Store(access, part, combine, fresh)
            for access, part in zip(self._parts(index), formats.parts(value))
        ]

    def __repr__(self) -> str:
        return f"{self.place.name.lower()}{id(self) >> 4 & 0xFFF:03x}"


class Access(NamedTuple):
    """One element. The arguments of its load are the index's data, and then any guard."""

    buffer: Buffer
    index: Index  # type: ignore[assignment]

    @property
    def data(self) -> list[Expr]:
        return [atom for entry in self.index for atom in entry.terms if type(atom) is Expr]

    @property
    def overshoot(self) -> int:
        """The most elements by which the index may leave its buffer, once that is laid out."""
        ends = zip((entry.bounds() for entry in self.index), self.buffer.shape, self.buffer.strides)
        return sum(max(0, -low, high + 1 - n) * stride for (low, high), n, stride in ends)

    def __repr__(self) -> str:
        return f"{self.buffer}{list(self.index)}"


class Store(NamedTuple):
    """`access = value`, or `access = combine(access, value)`.

    With `fresh`, the buffer is not read: it starts from the identity when the nest starts.
    """

    access: Access
    value: Expr
    combine: Monoid | None = None
    fresh: bool = False

    @property
    def expressions(self) -> list[Expr]:
        return [self.value, *self.access.data]

    def cleared(self) -> Store:
        """The store that gives a fresh one's elements their first value."""
        assert self.combine
        return Store(self.access, const(self.combine.identity(self.value.dtype), self.value.dtype))
