"""How long statements would take inside a block, and as kernels of their own. The unit is work."""

import math
from collections.abc import Sequence

from funcarr.backends.cuda import tuning
from funcarr.compiler.ir.loops import Call, Loop, Nest, Statement, Tile, descendants, work
from funcarr.scalar.affine import Counter


def nests_in(statements: Sequence[Statement]) -> list[Nest]:
    return [s for s in descendants(statements) if isinstance(s, Nest)]


def _rate(nest: Nest) -> float:
    """A product's threads load both factors of each term, and doubles go at half speed."""
    is_double = any(s.value.dtype.char == "d" for s in nest.stores)
    return (0.4 if nest.is_product else 0.7) / (1 + is_double)


def work_of(statements: Sequence[Statement]) -> float:
    return work(statements, _rate)


def is_heavy_product(nest: Nest) -> bool:
    """Whether it needs a kernel that shares its factors among threads."""
    least = max(tuning.LIGHT_PRODUCT, tuning.LIGHT_REUSE * largest_array(nest))
    is_split = any(buffer.is_partial for buffer in nest.uses[1])
    return nest.is_product and (math.prod(nest.shape) > least or is_split)


def largest_array(nest: Nest) -> int:
    return max((size // b.dtype.itemsize for b, size in nest.touched.items()), default=0)


def _repeats(statement: Statement) -> list[tuple[int, list[Statement]]]:
    counts = [1, statement.trips, 1] if isinstance(statement, Loop) else [1] * len(statement.blocks)
    return list(zip(counts, statement.blocks))


def shared_by(blocks: float, work: float) -> float:
    """The time that blocks take. Over a long one, it shows that each is alone with its waits."""
    each = work / min(blocks, tuning.MULTIPROCESSORS)
    return each + max(0, each - 4 * tuning.LAUNCH_WORK) * (blocks < 2 * tuning.MULTIPROCESSORS)


def in_blocks(statements: Sequence[Statement], blocks: float = 1) -> float:
    """The time if this many blocks each take an equal part of every nest."""
    total = 0.0
    for s in statements:
        if isinstance(s, Nest):
            total += tuning.BARRIER_WORK + shared_by(blocks, work_of([s]))
        total += sum(count * in_blocks(block, blocks) for count, block in _repeats(s))
    return total


def in_launches(statements: Sequence[Statement]) -> float:
    """The time if each runs as suits it alone."""
    return sum(in_blocks([s]) if fits_block(s) else _from_host(s) for s in statements)


def _from_host(statement: Statement) -> float:
    if not statement.blocks or isinstance(statement, Tile):
        return tuning.LAUNCH_WORK + work_of([statement]) / tuning.MULTIPROCESSORS
    is_counted = isinstance(statement, Loop) and isinstance(statement.control, Counter)
    each = tuning.LAUNCH_WORK if is_counted else tuning.HOST_WORK
    return sum(n * (each + in_launches(block)) for n, block in _repeats(statement) if block)


def fits_block(statement: Statement) -> bool:
    """Whether one block would be as quick as the whole card."""
    if isinstance(statement, Nest):
        return work_of([statement]) <= tuning.SMALL_WORK
    if any(isinstance(s, Call | Tile) for s in descendants([statement])):
        return False
    known = vars(statement)  # or nested loops would be asked about again at each level
    if "fits_block" not in known:
        known["fits_block"] = in_blocks([statement]) <= _from_host(statement)
    return bool(known["fits_block"])
