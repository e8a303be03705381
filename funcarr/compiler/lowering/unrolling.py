"""Which axes become loops, and which are written out element by element.

Writing out short axes keeps small arrays in registers, and lets a sum over three coordinates fuse
with its neighbours while a long axis fills the vectors. The choice depends on the shape alone, so
that arrays of one shape get nests that can fuse.
"""

import functools
import itertools
import math
from collections import Counter
from typing import NamedTuple

from funcarr.compiler import tuning
from funcarr.core.program import Equation, Program
from funcarr.core.types import Axes, Shape
from funcarr.primitives import kinds
from funcarr.scalar.affine import Affine, Axis, Index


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
def _with_short_axes_unrolled(shape: Shape, and_medium: bool, most: int) -> Domain:
    if math.prod(shape) <= tuning.SMALL_ARRAY:
        return Domain(shape, tuple(range(len(shape))))
    unrolled, copies, limit = [], 1, tuning.SHORT_AXIS
    for axis in reversed(range(len(shape))):
        if shape[axis] <= limit and copies * shape[axis] <= most:
            unrolled.append(axis)
            copies *= shape[axis]
        else:
            limit, most = tuning.SHORT_LEADING_AXIS, min(most, tuning.SHORT_LEADING_AXIS**2)
    domain = as_loops(shape, tuple(unrolled))
    if and_medium and len(domain.loops) > 1:
        before, last = domain.extents[-2:]
        if (
            last <= tuning.MEDIUM_AXIS
            and copies * last <= 2 * tuning.MEDIUM_AXIS
            and before >= tuning.FILLS_VECTORS
        ):
            return as_loops(shape, (*unrolled, domain.loops[-1]))
    return domain


class Unrolling:
    """The choice for one program.

    Shapes that only elementwise work sees are better left flat. A last axis of up to a dozen is
    written out too, unless something moves whole rows of it. Two budgets keep the time to compile
    in proportion to the program.
    """

    def __init__(self, program: Program) -> None:
        self._structured: set[Shape] = set()
        self._in_rows: set[Shape] = set()
        self._counts: Counter[Shape] = Counter()
        self._in_loops: set[Shape] = set()
        self._visit(program, False)
        self._is_over_budget = False
        domains = [(self(shape), count) for shape, count in self._counts.items()]
        copies = sum(count * len(domain.indices()) for domain, count in domains if domain.loops)
        self._is_over_budget = copies - sum(self._counts.values()) > tuning.WRITTEN_OUT_BUDGET
        # Arguments lie in rows, and gathering their columns pays only if they are read often.
        reduced = (e.inputs[0] for e in program.equations if isinstance(e.primitive, kinds.Reduce))
        self._in_rows.update(
            program.types[v].shape for v in set(program.inputs).intersection(reduced)
        )

    def __call__(self, shape: Shape) -> Domain:
        size = math.prod(shape)
        is_frequent = size * self._counts[shape] > tuning.FLAT_BUDGET and size >= tuning.SHORT_AXIS
        is_long = size > tuning.MOST_COPIES or (is_frequent and shape not in self._in_loops)
        return (
            as_loops(shape) if is_long and shape not in self._structured else self.structured(shape)
        )

    def structured(self, shape: Shape) -> Domain:
        is_cut_down = self._is_over_budget and math.prod(shape) > tuning.SMALL_CARRY
        most = tuning.SHORT_AXIS if is_cut_down else tuning.MOST_COPIES
        return _with_short_axes_unrolled(shape, shape not in self._in_rows, most)

    def _visit(self, program: Program, is_in_loop: bool) -> None:
        for equation in program.equations:
            primitive, params = equation.primitive, dict(equation.params)
            shapes = [program.types[v].shape for v in equation.inputs + equation.outputs]
            treats_as_flat = (
                isinstance(primitive, kinds.View | kinds.Reduce)
                and () in shapes
                and "window" not in params
            )
            for subprogram in equation.subprograms():
                self._visit(subprogram, is_in_loop or "body" in params)
            self._in_loops.update(shapes if is_in_loop else ())
            if not isinstance(primitive, kinds.View | kinds.Source):
                self._counts.update(shapes[len(equation.inputs) :])
            if not isinstance(primitive, kinds.Elementwise | kinds.Control) and not treats_as_flat:
                self._structured.update(shapes)
            if isinstance(primitive, kinds.Gather | kinds.Scatter | kinds.Library) or (
                isinstance(primitive, kinds.Contract) and _moves_rows(program, equation)
            ):
                self._in_rows.update(shapes)


def _moves_rows(program: Program, product: Equation) -> bool:
    """Whether a contraction is a matrix product, or a plain matrix times a vector."""
    x, y = program.types_of(product.inputs)
    is_matrix_product = (
        min(product_sizes(x.shape, y.shape, **dict(product.params))) > tuning.SHORT_AXIS
    )
    return is_matrix_product or sorted((x.ndim, y.ndim)) == [1, 2]


def product_sizes(x: Shape, y: Shape, left: Axes, right: Axes) -> tuple[int, int, int]:
    """The rows, the columns and the length of the sum."""
    rows = math.prod(n for n, k in zip(x, left) if k not in right)
    columns = math.prod(n for n, k in zip(y, right) if k not in left)
    return rows, columns, math.prod(n for n, k in zip(x, left) if k < 0)
