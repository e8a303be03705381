"""Sharing a large scatter among threads, each of which writes its own rows of the result.

The points are first linked into lists, one for each run of points and each set of rows. A task
follows the lists of its set in order, so every element gets its updates as it would on one thread.
So the number of sets, unlike that of a tile's chunks, may depend on the number of threads.
"""

import math
from collections.abc import Callable, Sequence

from funcarr.compiler import tuning
from funcarr.compiler.ir.buffers import Buffer, Place, Store
from funcarr.compiler.ir.loops import Loop, Nest, Statement, Tile
from funcarr.compiler.lowering.unrolling import Domain, as_loops
from funcarr.core.types import BOOL, INT64, ArrayType, Shape
from funcarr.scalar import expr
from funcarr.scalar.affine import Affine, Counter, Index, row_major_strides
from funcarr.scalar.expr import Expr

_END = expr.const(-1, INT64)


def by_destination(
    buckets: int,
    points: Shape,
    window: Domain,
    row: Callable[[Index], Affine],
    stores: Callable[[Index], list[Store]],
) -> list[Statement]:
    """`row(point)` says where a point goes, and `stores(index)` writes one of its elements."""
    parts, count = tuning.SORTED_RUNS, math.prod(points)
    run = math.ceil(count / parts)
    heads = Buffer(
        ArrayType((parts, buckets + 8), INT64)
    )  # with a list for the points past the end
    links = Buffer(ArrayType((parts * run,), INT64))
    # Neighbouring rows stay together, so that no two tasks write one cache line.
    together = (4 * tuning.CACHE_LINE // math.prod(window.shape)).bit_length()

    def bucket(number: Expr) -> Expr:
        place = row(_unravelled(number, points)).as_expr()
        return expr.select(number < count, expr.residue(place >> together, buckets), buckets)

    def written(number: Expr) -> Nest:
        point = _unravelled(number, points)
        return Nest(window.extents, [s for at in window.indices() for s in stores((*point, *at))])

    return [_linking(heads, links, bucket), _following(buckets, heads, links, written)]


def _unravelled(number: Expr, shape: Shape) -> Index:
    number = expr.smaller(expr.larger(number, 0), math.prod(shape) - 1)
    if len(shape) == 1:
        return (Affine.of(number),)
    places = (
        expr.residue(expr.quotient(number, k), n) for k, n in zip(row_major_strides(shape), shape)
    )
    return tuple(Affine.of(expr.smaller(expr.larger(i, 0), n - 1)) for i, n in zip(places, shape))


def _linking(heads: Buffer, links: Buffer, bucket: Callable[[Expr], Expr]) -> Tile:
    """From the last point of a run to its first, each goes to the front of its list."""
    part = Counter(heads.shape[0])
    step, lists = Counter(links.shape[0] // part.extent), as_loops(heads.shape[1:])
    number = Affine.of(part) * step.extent + Affine.of(step) * -1 + (step.extent - 1)
    head = Affine.of(part), Affine.of(bucket(number.as_expr()))
    empty = [s for at in lists.indices() for s in heads.stores((Affine.of(part), *at), _END)]
    pushed = [*links.stores((number,), heads.load(head)), *heads.stores(head, number.as_expr())]
    return _tasks(part, [Nest(lists.extents, [*empty]), Loop(step, [], [Nest((), [*pushed])], [])])


def _following(buckets: int, heads: Buffer, links: Buffer, written: Callable[[Expr], Nest]) -> Tile:
    bucket, part = Counter(buckets), Counter(heads.shape[0])
    current, goes_on = Buffer(ArrayType((), INT64)), Buffer(ArrayType((), BOOL))

    def move_to(number: Expr) -> Nest:
        return Nest((), [*goes_on.stores((), number >= 0), *current.stores((), number)])

    first = move_to(heads.load((Affine.of(part), Affine.of(bucket))))
    step: list[Statement] = [
        written(current.load(())),
        move_to(links.load((Affine.of(current.load(())),))),
    ]
    trips = max(1, links.shape[0] // (bucket.extent * part.extent))
    one_list = Loop(goes_on, [first], step, [], guessed_trips=trips)
    return _tasks(bucket, [Loop(part, [], [one_list], [])], [current, goes_on])


def _tasks(counter: Counter, body: list[Statement], private: Sequence[Buffer] = ()) -> Tile:
    for buffer in private:
        buffer.place = Place.PRIVATE
    return Tile(counter.extent, 1, Counter(counter.extent), {}, [], body, [*private], counter)
