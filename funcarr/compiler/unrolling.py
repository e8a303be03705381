"""Which axes become loops, and which are written out element by element.

Writing out short axes keeps small arrays in registers, and lets a sum over three coordinates fuse
with its neighbours while a long axis fills the vectors. The choice depends on the shape alone, so
that arrays of one shape get nests that can fuse.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from funcarr.core.primitive import Kind
from funcarr.core.program import Program
from funcarr.core.types import Axes, Shape
from funcarr.scalar.affine import Affine, Axis, Index

SHORT_AXIS = 4
_SHORT_LEADING_AXIS = 3
_MOST_COPIES = 16
_SMALL_ARRAY = 8


class Domain(NamedTuple):
    """The elements of a shape, as the iterations of a nest and the copies of its body."""

    shape: Shape
    unrolled: Axes

    @property
    def loops(self) -> Axes:
        return tuple(axis for axis in range(len(self.shape)) if axis not in self.unrolled)

    @property
    def extents(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.loops)

    @property
    def memory_order(self) -> Axes:
        """Unrolled axes go outermost, so that each copy's elements are adjacent."""
        return self.unrolled + self.loops

    def indices(self) -> list[Index]:
        """The index of each copy."""
        return _indices(self)


@functools.lru_cache(1024)
def _indices(domain: Domain) -> list[Index]:
    variables = {axis: Axis(k, domain.shape[axis]) for k, axis in enumerate(domain.loops)}
    choices = [
        [Affine.of(variables[axis])] if axis in variables else list(map(Affine, range(extent)))
        for axis, extent in enumerate(domain.shape)
    ]
    return list(itertools.product(*choices))


def as_loops(shape: Shape, unrolled: Axes = ()) -> Domain:
    """A loop for each axis but these, and those of length 1."""
    return Domain(shape, tuple(axis for axis, n in enumerate(shape) if n == 1 or axis in unrolled))


@functools.lru_cache(1024)
def _with_short_axes_unrolled(shape: Shape) -> Domain:
    if math.prod(shape) <= _SMALL_ARRAY:
        return Domain(shape, tuple(range(len(shape))))
    unrolled, copies, limit, most = [], 1, SHORT_AXIS, _MOST_COPIES
    for axis in reversed(range(len(shape))):
        if shape[axis] <= limit and copies * shape[axis] <= most:
            unrolled.append(axis)
            copies *= shape[axis]
        else:
            limit, most = _SHORT_LEADING_AXIS, _SHORT_LEADING_AXIS**2
    return as_loops(shape, tuple(unrolled))


class Unrolling:
    """The choice for one program. Shapes that only elementwise work sees are better left flat."""

    def __init__(self, program: Program) -> None:
        self._structured = set(_structured_shapes(program))

    def __call__(self, shape: Shape) -> Domain:
        if shape in self._structured or math.prod(shape) <= _MOST_COPIES:
            return _with_short_axes_unrolled(shape)
        return as_loops(shape)

    def structured(self, shape: Shape) -> Domain:
        return _with_short_axes_unrolled(shape)


def _structured_shapes(program: Program) -> Iterator[Shape]:
    for equation in program.equations:
        kind = equation.primitive.kind
        if kind is Kind.CONTROL:
            for subprogram in equation.subprograms():
                yield from _structured_shapes(subprogram)
        elif kind is not Kind.ELEMENTWISE:
            shapes = [program.types[v].shape for v in equation.inputs + equation.outputs]
            if not (
                kind in (Kind.VIEW, Kind.REDUCE)
                and () in shapes
                and "window" not in dict(equation.params)
            ):
                yield from shapes
