"""Lowering `assemble`: as a choice between its pieces, or by writing each into its window."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

from funcarr import primitives as p
from funcarr.compiler import tuning
from funcarr.compiler.ir.buffers import Access, Buffer, Store
from funcarr.compiler.lowering.elements import Block, Elements, Placing
from funcarr.compiler.lowering.step import AnyStep
from funcarr.compiler.lowering.unrolling import as_loops
from funcarr.core.types import ArrayType, Shape
from funcarr.scalar import formats
from funcarr.scalar.affine import Affine, Index
from funcarr.scalar.expr import FALSE, TRUE, Expr, walk
from funcarr.scalar.monoids import SUM

Pieces = Sequence[tuple[Elements, p.Window]]


def assemble(
    step: AnyStep, *pieces: Elements, shape: Shape, windows: Sequence[p.Window], add: bool
) -> Elements:
    placed = [(x, window) for x, window in zip(pieces, windows) if x.type.size]
    if add and _is_small_update(step, placed):
        return _written_pieces(step, placed[1:], add, step.overwritable(placed[0][0], step.home))
    if not add and (updated := _updated_in_place(step, placed)):
        return updated
    if _can_select(step, placed, add):
        result = _selected_pieces(step, placed, add)
        if len(placed) == 1 and step.home.unrolling(shape).loops:
            result.write = functools.partial(_write_padded, *placed[0], shape)
        elif not add and _is_large_join(step, placed):
            result.write = functools.partial(_write_joined, step.type, placed)
        return result
    # A stencil's cotangent is a few shifted copies of the inside, and the thin edges around it.
    large = [piece for piece in placed if 2 * _reach(piece[1]) > step.type.size]
    edges = [piece for piece in placed if piece not in large]
    if add and large and _can_select(step, large, add):
        return _written_pieces(step, edges, add, _selected_pieces(step, large, add).copied())
    if _can_interleave(step, large, add):
        return _written_pieces(step, edges, add, _interleaved(step, large, add))
    return _written_pieces(step, placed, add)


def _has_gaps(type: ArrayType, placed: Pieces) -> bool:
    """Of pieces that do not overlap."""
    return sum(x.type.size for x, _ in placed) < type.size


def _is_static(step: AnyStep, placed: Pieces) -> bool:
    """Whether the windows differ only along axes that are written out."""
    shape = step.type.shape
    cut = {axis for _, window in placed for axis, n in enumerate(shape) if window[axis] != range(n)}
    return cut.issubset(step.home.unrolling(shape).unrolled)


def _needs_wider_sums(step: AnyStep, add: bool) -> bool:
    return add and formats.is_half(step.type.dtype)


def _can_select(step: AnyStep, placed: Pieces, add: bool) -> bool:
    overlaps = 2 * sum(x.type.size for x, _ in placed) > len(placed) * step.type.size
    is_few = len(placed) <= (
        tuning.MOST_OVERLAPPING_PIECES if overlaps else tuning.MOST_SELECTED_PIECES
    )
    in_steps_of_one = all(_step(run) == 1 for _, window in placed for run in window)
    return (
        (is_few or _is_static(step, placed))
        and in_steps_of_one
        and not _needs_wider_sums(step, add)
    )


def _is_large_join(step: AnyStep, placed: Pieces) -> bool:
    return step.type.size >= tuning.SMALLEST_WRITTEN_JOIN and not _is_static(step, placed)


def _is_small_update(step: AnyStep, placed: Pieces) -> bool:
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


def _updated_in_place(step: AnyStep, placed: Pieces) -> Elements | None:
    """`x.at[window].set(y)` is `y` among windows of `x`, which need not move if `x` ends here."""
    if not placed or _has_gaps(step.type, placed) or _is_static(step, placed):
        return None
    block, x = step.home, placed[-1][0].base  # `y` comes first
    if not (x and x.buffer and x.type == step.type):
        return None
    if x.type.size < tuning.SMALLEST_UPDATED_IN_PLACE or not step.may_overwrite(x, block, uses=0):
        return None
    changed = [piece for piece in placed if not _lies_at(*piece, x.buffer)]
    # What reads other elements than it replaces must be made first. Much of that is a stencil,
    # which is better off writing to a second buffer.
    early = [y for y, window in changed if _reads_elsewhere(y, window, x.buffer)]
    if len(changed) == len(placed) or 4 * sum(y.type.size for y in early) > x.type.size:
        return None
    for y in early:
        y.stored()
    x.store_readers(ending=step.operands)
    for y, window in changed:
        block.copy(y, x.buffer, _in_window(window))
    return Elements.of(x.buffer, block)


def _places(y: Elements, window: p.Window, buffer: Buffer) -> tuple[Expr, list[Access]]:
    """Any one element of a piece, and the parts of the element that it goes to."""
    (index,) = as_loops(y.type.shape).indices()
    element = y.at(index)
    return element, [store.access for store in buffer.stores(_in_window(window)(index), element)]


def _lies_at(y: Elements, window: p.Window, buffer: Buffer) -> bool:
    element, places = _places(y, window, buffer)
    return all(x.op == "load" and x.attr == at for x, at in zip(formats.parts(element), places))


def _reads_elsewhere(y: Elements, window: p.Window, buffer: Buffer) -> bool:
    """Either part of a complex number would be written before the other is made."""
    element, places = _places(y, window, buffer)
    reads = {x.attr for x in walk([element]) if x.op == "load" and x.attr.buffer is buffer}
    return bool(reads - set(places) if len(places) == 1 else reads)


def _selected_pieces(step: AnyStep, placed: Pieces, add: bool) -> Elements:
    """Each element asks which pieces cover it. That keeps a padded stencil in one loop."""
    is_static = _is_static(step, placed)
    for x, _ in placed:
        if not is_static and 4 * x.type.size < 3 * step.type.size:
            x.for_repeated_reads(2)
    element = functools.partial(_chosen, step.type, placed, add)
    return step.computed(element, 0 if is_static and not add else 2 * len(placed))


def _chosen(type: ArrayType, placed: Pieces, add: bool, index: Index, guard: Expr) -> Expr:
    total = zero = formats.number(0, type.dtype)
    for x, window in placed:
        own, inside = _in_piece(index, window, type.shape)
        if inside is not FALSE:
            value = x.at(own, guard & inside)
            if add and total is not zero:
                total = formats.add(total, formats.choose(inside, value, zero))
            else:
                total = formats.choose(inside, value, total)
    return total


def _in_piece(index: Index, window: p.Window, shape: Shape) -> tuple[Index, Expr]:
    """An element's index in a window, and whether it lies there."""
    own, inside = [], TRUE
    for entry, run, extent in zip(index, window, shape):
        if (position := (entry + -run[0]).divided(_step(run))) is None:
            return index, FALSE
        if len(run) < extent:
            inside &= position.within(0, len(run))
        own.append(position if len(run) > 1 else Affine(0))
    return tuple(own), inside


def _step(run: range) -> int:
    return run.step if len(run) > 1 else 1


def _reach(window: p.Window) -> int:
    """The elements of a window, with those in its gaps."""
    return math.prod(len(run) * abs(_step(run)) for run in window)


def _periods(placed: Pieces) -> Shape:
    """For each axis, the length after which the pattern of the windows repeats."""
    return tuple(math.lcm(*map(_step, runs)) for runs in zip(*(window for _, window in placed)))


def _can_interleave(step: AnyStep, placed: Pieces, add: bool) -> bool:
    count = math.prod(_periods(placed))
    return (
        1 < count <= tuning.MOST_COPIES
        and step.type.size >= tuning.SMALLEST_INTERLEAVED
        and sum(x.type.size for x, _ in placed) <= tuning.MOST_OVERLAPPING_PIECES * step.type.size
        and not _needs_wider_sums(step, add)
    )


def _interleaved(step: AnyStep, placed: Pieces, add: bool) -> Buffer:
    """An iteration writes a whole period. Its pieces are then known, and its vectors are dense."""
    block, periods = step.home, _periods(placed)
    result, unrolled = block.buffer(step.type), block.unrolling(step.type.shape).unrolled

    def write(parts: Sequence[tuple[int, range]]) -> None:
        counts, phases = zip(*parts)

        def stores(index: Index) -> Iterator[Store]:
            for phase in itertools.product(*phases):
                at = tuple(i * period + k for i, period, k in zip(index, periods, phase))
                yield from result.stores(at, _chosen(step.type, placed, add, at, TRUE))

        block.add_nest(as_loops(counts, unrolled), stores)

    axes = zip(step.type.shape, periods)
    whole_and_rest = [[(n // k, range(k)), (1, range(n - n % k, n))] for n, k in axes]
    for parts in itertools.product(
        *([part for part in both if part[1]] for both in whole_and_rest)
    ):
        write(parts)
    return result


def _write_padded(
    x: Elements, window: p.Window, shape: Shape, block: Block, result: Buffer, place: Placing
) -> None:
    """The margins, and then the inside, whose nest can fuse with the one that makes `x`."""
    whole = p.whole_window(shape)
    for axis, (run, full) in enumerate(zip(window, whole)):
        for side in filter(None, (full[: run[0]], full[run[-1] + 1 :])):
            margin = (*window[:axis], side, *whole[axis + 1 :])
            zeros = Elements.uniform(x.type.with_shape(p.window_shape(margin)), block, 0)
            block.copy(zeros, result, _in_window(margin, place))
    x.write_to(block, result, _in_window(window, place))


def _write_joined(
    type: ArrayType, placed: Pieces, block: Block, result: Buffer, place: Placing
) -> None:
    if _has_gaps(type, placed):
        block.copy(Elements.uniform(type, block, 0), result, place)
    for x, window in placed:
        x.write_to(block, result, _in_window(window, place))


def _in_window(window: p.Window, place: Placing = lambda index: index) -> Placing:
    return lambda index: place(tuple(i * run.step + run.start for i, run in zip(index, window)))


def _written_pieces(
    step: AnyStep, placed: Pieces, add: bool, start: Buffer | None = None
) -> Elements:
    block = step.home
    type = step.type._replace(dtype=SUM.accumulator(step.type.dtype, 1)) if add else step.type
    result = start or block.buffer(type)
    if not start and (add or _has_gaps(type, placed)):
        block.copy(Elements.uniform(type, block, 0), result)
    for x, window in placed:
        block.copy(x, result, _in_window(window), SUM if add else None)
    return Elements.of(result, block).converted(step.type)
