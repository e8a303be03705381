"""The passes from a program to statements that are ready to be divided among kernels."""

import functools
from collections.abc import Callable

from funcarr.backends.cuda import costs, tuning
from funcarr.backends.cuda.gemm import as_gemm
from funcarr.backends.cuda.products import as_product, best_blocking
from funcarr.backends.cuda.rewrites import parallel
from funcarr.backends.cuda.slabs import in_slabs
from funcarr.backends.cuda.target import GpuTarget
from funcarr.backends.llvm.strides import axes_in
from funcarr.compiler import simplified
from funcarr.compiler.ir.buffers import Buffer, Store
from funcarr.compiler.ir.loops import Nest, Statement, Tile, descendants
from funcarr.compiler.lowering.program import lower
from funcarr.compiler.passes.fuse import fuse
from funcarr.compiler.passes.memory import lay_out
from funcarr.compiler.passes.tile import tile
from funcarr.core.program import Program
from funcarr.core.types import ArrayType
from funcarr.scalar import formats
from funcarr.scalar.affine import Affine, Axis, Counter
from funcarr.scalar.monoids import SUM


def scheduled(program: Program) -> list[Statement]:
    """Passes are repeated, so that what adds up the parts of a sum can join its users."""
    target = GpuTarget()
    statements = lower(parallel(simplified(program, target)), target, program.overwrites)
    fuse(statements)
    in_slabs(statements, statements)
    _lay_out(statements)
    _split_sums(statements, costs.is_heavy_product)
    fuse(statements)
    tile(statements, target)
    _split_sums(statements, lambda nest: not costs.fits_block(nest))
    tile(statements, target)
    _lay_out(statements)
    return statements


def _lay_out(statements: list[Statement]) -> None:
    for statement in descendants(statements):
        statement.forget_uses()
    for buffer in {b for s in statements for used in s.uses for b in used}:
        buffer.dense = True  # a GPU's caches hash addresses, so rows need no padding
        lay_out(buffer)


def _split_sums(statements: list[Statement], is_alone: Callable[[Nest], bool]) -> None:
    """Let blocks share the sums of products that have a kernel to themselves and few results."""
    result: list[Statement] = []
    for statement in statements:
        result.append(statement)
        if isinstance(statement, Nest):
            result += _split(statement) if statement.is_product and is_alone(statement) else []
        elif not (isinstance(statement, Tile) or costs.fits_block(statement)):
            for block in statement.blocks:
                _split_sums(block, is_alone)
            statement.forget_uses()
    statements[:] = result


def _split(nest: Nest) -> list[Statement]:
    """Each block writes its own copy of the result. Gives what adds those up, in order."""
    product = as_product(nest)
    if not product or nest.stores[0].access.buffer.is_partial or as_gemm(nest, product):
        return []
    if (count := best_blocking(product, tuning.SPLITS).splits) == 1:
        return []
    (store,), split = nest.stores, Counter(count)
    shape = nest.shape[: len(axes_in(store))]  # the loops of the sum come last
    index = tuple(Affine.of(Axis(k, n)) for k, n in enumerate(shape))
    copies = Buffer(ArrayType((count, *shape), store.value.dtype))
    copies.is_partial = True
    nest.set_actions([*copies.stores((Affine.of(split), *index), store.value, SUM, fresh=True)])
    if count > tuning.MOST_ADDED_COPIES:
        value = copies.load((Affine.of(Axis(len(shape), count)), *index))
        return [Nest((*shape, count), [store._replace(value=value)])]
    value = functools.reduce(formats.add, [copies.load((Affine(k), *index)) for k in range(count)])
    return [Nest(shape, [Store(store.access, value, None if store.fresh else SUM)])]
