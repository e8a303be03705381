"""Dividing a program between kernels and the host.

Launches cost more than most small work does, so parts that do not wait for each other share one.
"""

from collections.abc import Iterable
from typing import NamedTuple

from funcarr.backends.cuda import costs, tuning
from funcarr.backends.cuda.gemm import Gemm, as_gemm
from funcarr.backends.cuda.parts import Part, in_one_block, nest_parts, product_part, tile_part
from funcarr.backends.cuda.products import as_product
from funcarr.compiler.ir.buffers import Buffer, Place
from funcarr.compiler.ir.loops import Nest, Statement, Tile, calls_python, may_fail, waits
from funcarr.compiler.passes.cuts import Cutter
from funcarr.compiler.tuning import LONGEST_FUNCTION
from funcarr.scalar.affine import Counter


class Partition(NamedTuple):
    """Each kernel is a tile around its parts. The only nests left to the host are for cuBLAS."""

    kernels: dict[Tile, list[Part]]
    gemms: dict[Nest, Gemm]


def partition(statements: list[Statement]) -> Partition:
    found = Partition({}, {})
    _partition(statements, found)
    cutter = Cutter(statements)
    for part in (part for parts in found.kernels.values() for part in parts):
        if part.is_one_block:
            _keep_in_block(part.tile, cutter.private_to(part.tile.body))
    return found


def _keep_in_block(tile: Tile, own: set[Buffer]) -> None:
    """As many of its own temporaries as fit in shared memory."""
    room = tuning.SHARED_BYTES
    used = [buffer for buffer in tile.uses[1] if buffer in own]
    for buffer in sorted(used, key=lambda buffer: buffer.nbytes):
        room -= buffer.nbytes + 64
        if room >= 0 or buffer.type.size <= tuning.ELEMENTS_PER_THREAD:
            buffer.place = Place.PRIVATE
            tile.private.append(buffer)


def _partition(statements: list[Statement], found: Partition) -> None:
    schedule = _Schedule()
    for statement in statements:
        for item in _items(statement, found):
            schedule.add(item)
    statements.clear()
    for step in schedule.steps:
        if isinstance(step, list):
            kernel = Tile(1, 1, Counter(1), {}, [], [part.tile for part in step])
            found.kernels[kernel] = step
        statements.append(kernel if isinstance(step, list) else step)


def _items(statement: Statement, found: Partition) -> Iterable[Part | Statement]:
    if isinstance(statement, Tile):
        return [tile_part(statement)]
    is_split = isinstance(statement, Nest) and costs.is_heavy_product(statement)
    if costs.fits_block(statement) and not is_split:
        return [in_one_block([statement])]
    if not isinstance(statement, Nest):
        for block in statement.blocks:
            _partition(block, found)
        statement.forget_uses()
    elif not (product := as_product(statement)):
        return nest_parts(statement)
    elif gemm := as_gemm(statement, product):
        found.gemms[statement] = gemm
    else:
        return [product_part(statement, product)]
    return [statement]


def _uses(statement: Statement) -> tuple[set[Buffer | None], set[Buffer | None]]:
    """None stands for the failed checks, after which a loop might never end."""
    reads, writes = statement.uses
    is_after_checks = waits([statement]) or calls_python(statement)
    return {*reads, *[None] * may_fail(statement)}, {*writes, *[None] * is_after_checks}


class _Schedule:
    """Launches and the host's statements, in order. Each part goes in the first launch it can."""

    def __init__(self) -> None:
        self.steps: list[list[Part] | Statement] = []
        self._read: dict[Buffer | None, int] = {}
        self._written: dict[Buffer | None, int] = {}

    def add(self, item: Part | Statement) -> None:
        reads, writes = _uses(item.tile if isinstance(item, Part) else item)
        if isinstance(item, Part):
            position = self._place(item, reads, writes)
        else:
            position = len(self.steps)
            self.steps.append(item)
        self._read |= {b: max(position, self._read.get(b, 0)) for b in reads}
        self._written |= dict.fromkeys(writes, position)

    def _place(self, part: Part, reads: set[Buffer | None], writes: set[Buffer | None]) -> int:
        needed = [self._written.get(b, -1) for b in reads | writes]
        after = max([-1, *needed, *(self._read.get(b, -1) for b in writes)])
        floor = self._read.get(None, 0) if None in reads else 0  # checks keep their order
        if sum(b.nbytes for b in writes if b) > tuning.HOISTED_BYTES:
            floor = max(floor, len(self.steps) - 1)
        if after >= floor and self._continues(after, part, reads, writes):
            return after
        for position in range(max(after + 1, floor), len(self.steps)):
            if isinstance(step := self.steps[position], list) and _may_share([*step, part]):
                step.append(part)
                return position
        self.steps.append([part])
        return len(self.steps) - 1

    def _continues(
        self, position: int, part: Part, reads: set[Buffer | None], writes: set[Buffer | None]
    ) -> bool:
        """Let one block go on to this part, if it can run all that the part waits for."""
        if not (part.is_one_block and isinstance(step := self.steps[position], list)):
            return False

        def is_needed(other: Part) -> bool:
            their_reads, their_writes = _uses(other.tile)
            return bool(their_writes & (reads | writes) or their_reads & writes)

        needed = list(filter(is_needed, step))
        if not all(other.is_one_block for other in needed):
            return False
        *shorter, _ = sorted(costs.in_blocks(other.tile.body) for other in needed)
        delay = costs.in_blocks(part.tile.body) * (position < len(self.steps) - 1)
        joined = in_one_block([s for other in (*needed, part) for s in other.tile.body])
        parts = [joined, *(other for other in step if other not in needed)]
        if max(sum(shorter), delay) > tuning.LAUNCH_WORK or not _may_share(parts):
            return False
        step[:] = parts
        return True


def _weight(part: Part) -> int:
    """Roughly what it asks of a multiprocessor's registers and shared memory."""
    return part.tile.length + 500 * bool(part.product or part.tile.private)


def _may_share(parts: list[Part]) -> bool:
    """All of a kernel's blocks get the threads, registers and memory that any part needs."""
    threads, heaviest = max(part.threads for part in parts), max(map(_weight, parts))
    return sum(map(_weight, parts)) <= LONGEST_FUNCTION and all(
        (part.threads == threads or part.may_have_more_threads)
        and not (part.fills_card and heaviest > _weight(part) + tuning.LIGHT_COMPANION)
        for part in parts
    )
