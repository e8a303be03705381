"""A nest's loops as one count, which threads take apart to find their place."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from funcarr.backends.llvm.builder import Function, Value, integer
from funcarr.backends.llvm.expressions import intrinsic
from funcarr.backends.llvm.positions import Position
from funcarr.backends.llvm.strides import Strides
from funcarr.scalar.affine import Affine, Atom, Axis

Loops: TypeAlias = dict[Axis, int]
Positions: TypeAlias = dict[Axis, Position]
VECTOR_BYTES = 16


def below(f: Function, index: Value, limit: int, reach: int, tests: list[Value]) -> Value:
    """An index under `reach`, moved back to under `limit`. `tests` learns whether it already was.

    Threads beyond the end then read what the last one does, and need no branch until they write.
    """
    if reach <= limit:
        return index
    tests.append(f.op("icmp ult", index, limit))
    return intrinsic(f, "umin", index, integer(limit - 1))


class Digit(NamedTuple):
    """A place of the count: the loop that it moves, how many values it has, and by what steps."""

    axis: Axis
    values: int
    step: int = 1


class Count:
    """The iterations of some loops, the last of which goes by vectors of this width."""

    def __init__(self, loops: Loops, width: int = 1) -> None:
        self.loops, self.digits = loops, [Digit(*loop) for loop in loops.items()]
        if width > 1:
            axis, extent, _ = self.digits.pop()
            self.digits.append(Digit(axis, extent // width, width))

    @property
    def total(self) -> int:
        return math.prod(digit.values for digit in self.digits)

    def in_patches(self, written: Axis, read: Axis) -> None:
        """Go by squares of 32, and give a warp 8 by 4, so that a transposition wastes no fetch."""
        self.digits = [digit for digit in self.digits if digit.axis not in (written, read)]
        self.digits += [Digit(a, math.ceil(self.loops[a] / 32), 32) for a in (read, written)]
        self.digits += [Digit(read, 8, 4), Digit(written, 4, 8), Digit(read, 4), Digit(written, 8)]

    def positions(
        self, f: Function, known: Positions, number: Value, tests: list[Value]
    ) -> Positions:
        """Where the loops are at this count. If it fits in 32 bits, dividing those is faster."""
        is_narrow = len(self.digits) > 1 and self.total < 1 << 31
        number = f.cast("trunc", number, "i32") if is_narrow else number
        values: dict[Axis, Value] = {}
        for k, (axis, count, step) in reversed(list(enumerate(self.digits))):
            value = number
            if k:
                value, number = f.op("urem", number, count), f.op("udiv", number, count)
            value = f.op("mul", value, step) if step > 1 else value
            values[axis] = f.op("add", values[axis], value) if axis in values else value
        positions = dict(known)
        for axis, value in values.items():
            reach = 1 + sum((d.values - 1) * d.step for d in self.digits if d.axis == axis)
            value = f.cast("zext", value, "i64") if is_narrow else value
            value = below(f, value, self.loops[axis], reach, tests)
            positions[axis] = known[axis]._replace(value=value)
        return positions


def is_aligned(
    strides: Strides,
    flats: Iterable[Affine],
    loops: Loops,
    axis: Axis,
    width: int,
    blocks: Mapping[Axis, int],
) -> bool:
    """Whether vectors along a loop are whole and aligned in each access that moves with it.

    `blocks` has the lengths into which tiles cut some of the axes.
    """

    def step(atom: Atom, stride: int) -> int:
        """What the atom's part of an address is a multiple of."""
        if not isinstance(atom, Axis) or (atom != axis and atom in loops):
            return stride
        return stride * blocks.get(atom, 0)

    moving = [flat for flat in flats if strides.along(flat, axis) != 0]
    steps = [n for x in moving for n in (x.offset, *(step(*term) for term in x.terms.items()))]
    is_adjacent = all(strides.along(flat, axis) == 1 for flat in moving)
    is_whole = not any(n % width for n in (loops[axis], *steps))
    return is_adjacent and is_whole and axis not in strides.as_values
