"""Operations that a processor does in sequence, in forms that many threads can do at once."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

from funcarr import primitives as p
from funcarr.backends.cuda import tuning
from funcarr.compiler.passes.simplify import simplify
from funcarr.core.array import Array
from funcarr.core.interpret import apply, rebuilt
from funcarr.core.program import Equation, Program
from funcarr.core.types import INT32, ArrayType, is_inexact
from funcarr.primitives import kinds
from funcarr.primitives.decompositions import pseudoinverse, reflections, subsets
from funcarr.primitives.indexing import last_writers
from funcarr.scalar.monoids import MAXIMUM, MINIMUM, PRODUCT, SUM

_COMBINE = {SUM: p.add, PRODUCT: p.multiply, MAXIMUM: p.maximum, MINIMUM: p.minimum}
# Only LAPACK has these shortcuts. The whole decompositions stay on the device.
_IN_WHOLE: dict[object, Callable[..., list[Array]]] = {
    p.eigh_subset: functools.partial(subsets.sliced, p.eigh),
    p.lstsq: pseudoinverse.lstsq_by_svd,
    p.qr_product: reflections.product_by_forming,
}


def parallel(program: Program) -> Program:
    """Rewrite running totals, overwriting scatters and partial decompositions."""
    if not _is_sequential(program):
        return program
    return replace(simplify(rebuilt(program, _step)), overwrites=program.overwrites)


def _is_sequential(program: Program) -> bool:
    return any(
        isinstance(equation.primitive, kinds.Cumulative)
        or equation.primitive is p.scatter_set
        or equation.primitive in _IN_WHOLE
        or any(map(_is_sequential, equation.subprograms()))
        for equation in program.equations
    )


def _step(equation: Equation, operands: list[Array]) -> Sequence[Array]:
    equation = equation.with_subprograms(parallel)
    primitive, params = equation.primitive, dict(equation.params)
    if primitive is p.cumprod and is_inexact(operands[0].dtype):
        return [_running_product(operands[0], **params)]
    if isinstance(primitive, kinds.Cumulative):
        return [_in_runs(primitive, operands, **params)]
    if primitive is p.scatter_set:
        return [_without_races(*operands, **params)]
    if primitive in _IN_WHOLE:
        return _IN_WHOLE[primitive](*operands, **params)
    return apply(equation, operands)


def _without_races(x: Array, updates: Array, *indices: Array, batch: int) -> Array:
    """Duplicate indices all write the last one's value, so a race between them is harmless."""
    points = indices[0].shape
    if math.prod(points[batch:]) > 1 and updates.size:
        rows = p.reshape_to(updates, (indices[0].size, *updates.shape[len(points) :]))
        updates = p.gather(rows, last_writers(x, indices, batch)[1], batch=0)
    return p.scatter_set(x, updates, *indices, batch=batch)


def _running_product(x: Array, axis: int, reverse: bool) -> Array:
    """After a zero it stays 0, even if the product of a later run by itself overflows."""
    y = _in_runs(cast("kinds.Cumulative", p.cumprod), [x], axis, reverse)
    if x.shape[axis] <= 4 * tuning.SHORT_RUN:
        return y
    kind = p.select(abs(x) < math.inf, p.cast(x == 0, INT32), p.full(2, ArrayType(x.shape, INT32)))
    seen = _in_runs(cast("kinds.Cumulative", p.cummax), [kind], axis, reverse)
    return p.select((seen == 1) & (y != y), p.like(0, y), y)


def _in_runs(
    primitive: kinds.Cumulative, operands: Sequence[Array], axis: int, reverse: bool
) -> Array:
    """Accumulate within short runs, then over their totals, and again from what each is given."""
    x = operands[0]
    length = x.shape[axis]
    # Along memory, neighbouring threads must have neighbouring runs.
    is_along = math.prod(x.shape[axis + 1 :]) < tuning.SHORT_RUN
    run = tuning.SHORT_RUN if is_along else tuning.CUMULATIVE_RUN
    if length <= 4 * run or not x.size or (x.size // length >= tuning.ENOUGH_ROWS and not is_along):
        return primitive(*operands, axis=axis, reverse=reverse)
    monoid, order = primitive.monoid, range(length)[:: -1 if reverse else 1]
    wide, count = monoid.accumulator(x.dtype, length), math.ceil(length / run)
    before, after = x.shape[:axis], x.shape[axis + 1 :]

    def as_runs(v: Array) -> Array:
        v = p.take_range(p.cast(v, wide), axis, order)
        padding = p.zeros(v.type.with_shape((*before, count * run - length, *after)))
        return p.reshape_to(p.concatenate([v, padding], axis), (*before, count, run, *after))

    def totals(v: Array) -> Array:
        last = p.take_range(v, axis + 1, range(run - 1, run))
        return p.reshape_to(last, (*before, count, *after))

    runs, along = list(map(as_runs, operands)), {"axis": axis + 1, "reverse": False}
    is_first = p.broadcast_along(p.iota(size=run) == 0, runs[0].shape, [axis + 1])
    later = [p.select(is_first, p.like(0, a), a) for a in runs[:-1]]  # an inf times 0 would be NaN
    within = primitive(*later, runs[-1], **along)
    factors = [p.cumprod(runs[0], **along)] if primitive is p.recurrence else []
    over_runs = _in_runs(primitive, [*map(totals, factors), totals(within)], axis, False)
    start = -0.0 if monoid is SUM else monoid.identity(wide)  # 0.0 would change a first -0.0
    earlier = p.previous(over_runs, start, axis, False)
    carried = p.unreduce(earlier, within, (axis + 1,))
    seeded = _COMBINE[monoid](carried * runs[0] if factors else carried, runs[-1])
    whole = primitive(*later, p.select(is_first, seeded, runs[-1]), **along)
    flat = p.reshape_to(p.cast(whole, x.dtype), (*before, count * run, *after))
    return p.take_range(flat, axis, order)
