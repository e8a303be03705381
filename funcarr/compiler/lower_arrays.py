"""Lowering the kinds that need no loop of their own: sources, elementwise work and views."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import mul
from typing import Any

from funcarr import primitives as p
from funcarr.compiler.elements import Elements
from funcarr.compiler.loops import Buffer, Check, Place
from funcarr.compiler.step import Step
from funcarr.core.program import Literal
from funcarr.core.types import INT64, Shape
from funcarr.primitives.checks import Failure
from funcarr.scalar import formats
from funcarr.scalar.affine import Affine, Index, position_arithmetic
from funcarr.scalar.expr import FALSE, TRUE, Expr, walk
from funcarr.scalar.monoids import SUM
from funcarr.scalar.routine import cost

_MOST_SELECTED_PIECES = 4
_MOST_OVERLAPPING_PIECES = 12


def source(step: Step, value: Literal | None = None, **params: Any) -> Elements:
    if step.primitive is p.uninitialized:
        return Elements.of(Buffer(step.type), step.block)
    if value is None:
        return step.computed(lambda index, guard: step.rule(index, **params), 0)
    if value.bits == value.bits[: value.type.dtype.itemsize] * value.type.size:
        return Elements.uniform(step.type, step.home, value.value.flat[0])
    return Elements.of(Buffer.constant(value.value), step.home)


def placeholder(x: Elements) -> Expr:
    """Any element of `x`, to try a rule on."""
    return Buffer(x.type.with_shape(())).load(())


def elementwise(step: Step, *operands: Elements, **params: Any) -> Any:
    trial = step.rule(*map(placeholder, operands), **params)
    if trial is NotImplemented:
        return trial
    price = sum(cost(node) for node in walk([trial]) if node.op != "load")
    if step.primitive is p.add and step.type.dtype == INT64 and any(x.is_index for x in operands):
        price = 0  # an offset, which indexing wants to see
    for x in operands:
        if x.type.size < step.type.size:
            x.for_repeated_reads()

    on_positions = len(operands) == 2 and all(x.type.dtype == INT64 for x in operands)

    def element(index: Index, guard: Expr) -> Any:
        values = [x.at(index, guard) if x.type.shape else x.at(()) for x in operands]
        known = position_arithmetic(step.primitive.name, *values) if on_positions else None
        return step.rule(*values, **params) if known is None else known

    return step.computed(element, price)


def view(step: Step, x: Elements, **params: Any) -> Elements:
    if step.type.size > x.type.size:
        x.for_repeated_reads()
    if step.type.size >= 16 * x.type.size:
        x = x.unit_strided()
    if step.primitive is p.reshape:
        x = _with_merged_axes(x, step)
        if x.type == step.type:
            return x
    return x.viewed(step.type, lambda index: step.rule(index, x.type.shape, **params))


def _with_merged_axes(x: Elements, step: Step) -> Elements:
    """Merging axes would put divisions in the index, so it stores. Splitting is free."""
    ends = [set(accumulate(shape, mul, initial=1)) for shape in (x.type.shape, step.type.shape)]
    if ends[0] <= ends[1]:
        return x
    common = sorted(ends[0] & ends[1])
    type = x.type.with_shape(tuple(b // a for a, b in pairwise(common)))
    if x.buffer and x.buffer.place in (Place.ARGUMENT, Place.CONSTANT) and not x.buffer.is_donated:
        return Elements.of(x.buffer.alias(type), x.block)  # safe, as nothing writes to either
    merged = x.block.buffer(type)
    x.block.copy(x, merged, lambda index: step.rule(index, type.shape, shape=x.type.shape))
    return Elements.of(merged, x.block)


def assemble(
    step: Step, *pieces: Elements, shape: Shape, windows: Sequence[p.Window], add: bool
) -> Elements:
    placed = [(x, window) for x, window in zip(pieces, windows) if x.type.size]
    cut = {axis for _, window in placed for axis, n in enumerate(shape) if window[axis] != range(n)}
    is_static = cut.issubset(step.home.unrolling(shape).unrolled)
    overlaps = 2 * sum(x.type.size for x in pieces) > len(placed) * step.type.size
    is_few = len(placed) <= (_MOST_OVERLAPPING_PIECES if overlaps else _MOST_SELECTED_PIECES)
    in_steps_of_one = all(len(run) == 1 or run.step == 1 for _, window in placed for run in window)
    if add and _is_small_update(step, placed):
        return _written_pieces(step, placed[1:], add, step.overwritable(placed[0][0], step.home))
    if (is_static or is_few) and in_steps_of_one and not (add and formats.is_half(step.type.dtype)):
        return _selected_pieces(step, placed, add, is_static)
    return _written_pieces(step, placed, add)


def _is_small_update(step: Step, placed: Sequence[tuple[Elements, p.Window]]) -> bool:
    """Whether the first piece is the whole, is in memory already, and little is added to it."""
    if (
        not placed
        or formats.is_half(step.type.dtype)
        or placed[0][1] != p.whole_window(step.type.shape)
    ):
        return False
    return (
        placed[0][0].buffer is not None
        and 64 * sum(x.type.size for x, _ in placed[1:]) < step.type.size
    )


def _selected_pieces(
    step: Step, placed: Sequence[tuple[Elements, p.Window]], add: bool, is_static: bool
) -> Elements:
    """Each element asks which pieces cover it. That keeps a padded stencil in one loop."""
    zero = formats.number(0, step.type.dtype)
    for x, _ in placed:
        if not is_static and 4 * x.type.size < 3 * step.type.size:
            x.for_repeated_reads(2)

    def element(index: Index, guard: Expr) -> Expr:
        total = zero
        for x, window in placed:
            inside = TRUE
            for entry, run, extent in zip(index, window, step.type.shape):
                if len(run) < extent:
                    inside &= entry.within(run[0], run[-1] + 1)
            if inside is not FALSE:
                own = tuple(
                    i + -run[0] if len(run) > 1 else Affine(0) for i, run in zip(index, window)
                )
                value = x.at(own, guard & inside)
                if add and total is not zero:
                    total = formats.add(total, formats.choose(inside, value, zero))
                else:
                    total = formats.choose(inside, value, total)
        return total

    return step.computed(element, 0 if is_static and not add else 2 * len(placed))


def _written_pieces(
    step: Step, placed: Sequence[tuple[Elements, p.Window]], add: bool, start: Buffer | None = None
) -> Elements:
    block = step.home
    type = step.type._replace(dtype=SUM.accumulator(step.type.dtype, 1)) if add else step.type
    result = start or block.buffer(type)
    if not start and (add or sum(x.type.size for x, _ in placed) < type.size):
        block.copy(Elements.uniform(type, block, 0), result)
    for x, window in placed:
        place = lambda index, w=window: tuple(i * run.step + run.start for i, run in zip(index, w))
        block.copy(x, result, place, SUM if add else None)
    return Elements.of(result, block).converted(step.type)


def check(step: Step, x: Elements, ok: Elements, detail: Elements, failure: Failure) -> Elements:
    block = step.block.certain.deepest([ok, detail])

    def checks(index: Index) -> list[Check]:
        passed = ok.at(index)
        is_certain = passed.op == "const" and passed.attr
        return [] if is_certain else [Check(~passed, detail.at(index), failure)]

    block.add_nest(block.unrolling(ok.type.shape), checks)
    return x
