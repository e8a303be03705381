"""Visiting the states of a loop from last to first, when the number of steps is not known ahead.

A stack of fixed size holds checkpoints, and the states between them are computed again. While the
stack has room they are dense. When it is nearly full each halves what is left, so n steps never
take more than n log n. The pass that counts the steps uses the stack as a tape, so a short loop
need not run forwards again.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from funcarr import primitives as p
from funcarr.core.array import Array, scalar
from funcarr.core.types import INT64, ArrayType
from funcarr.pytree import PyTree

_SLOTS_FOR_HALVING = 42  # enough for more steps than anyone can wait for
_MOST_SPARE_SLOTS, _SPARE_BYTES = 214, 1 << 20
_SHORTEST_TAPE = 128  # larger states leave the cache, and cost more to keep than to compute

Advance: TypeAlias = Callable[[list[Array]], list[Array]]
Test: TypeAlias = Callable[[list[Array]], Array]
WhileLoop: TypeAlias = Callable[
    [Callable[[PyTree], Array], Callable[[PyTree], PyTree], PyTree], PyTree
]


def _push(stacks: Sequence[Array], top: Array, values: Sequence[Array]) -> list[Array]:
    return [p.scatter_set(stack, x, top, batch=0) for stack, x in zip(stacks, values)]


def _counted(
    loop: WhileLoop,
    move: Advance,
    goes_on: Test,
    first: list[Array],
    stacks: list[Array],
    room: int,
) -> tuple[Array, Array, list[Array]]:
    """The number of steps, the top, and the stacks, which hold every state if there was room."""

    def step(current: PyTree) -> PyTree:
        point, tape = current
        if room:
            tape = _push(tape, p.minimum(point[0], p.like(room, point[0])), point)
        return move(point), tape

    (steps, *_), tape = loop(lambda x: goes_on(x[0][1:]), step, (first, stacks if room else []))
    if not room:
        return steps, first[0], stacks
    return steps, p.select(steps <= room, steps - 1, first[0]), tape


def in_reverse(
    loop: WhileLoop,
    advance: Advance,
    start: list[Array],
    steps: Array | Test,
    visit: Callable[[PyTree, list[Array]], PyTree],
    state: PyTree,
) -> PyTree:
    """`state = visit(state, x)` for the `x` that each of `steps` calls of `advance` starts from.

    In place of their number, `steps` may be the test of whether another step follows.
    """
    first = [scalar(0, INT64), *start]  # a checkpoint is its position, and then the values
    spare_slots = min(_MOST_SPARE_SLOTS, _SPARE_BYTES // sum(x.nbytes for x in first))
    slots = _SLOTS_FOR_HALVING + spare_slots

    def move(point: list[Array]) -> list[Array]:
        return [point[0] + 1, *advance(point[1:])]

    def descend(
        end: Array, top: Array, stacks: list[Array], point: list[Array]
    ) -> tuple[Array, list[Array], list[Array]]:
        left = end - point[0]
        parts = p.maximum((spare_slots - top) >> 1, p.like(2, top))
        target = point[0] + p.maximum(left // parts, p.like(1, top))
        point = loop(lambda x: x[0] < target, move, point)
        return top + 1, _push(stacks, top + 1, point), point

    def one_step_back(current: PyTree) -> PyTree:
        end, top, stacks, state = current
        point = [p.gather(stack, top, batch=0) for stack in stacks]
        top, stacks, point = loop(
            lambda x: x[2][0] < end - 1, lambda x: descend(end, *x), (top, stacks, point)
        )
        return end - 1, top - 1, stacks, visit(state, point[1:])

    empty = [p.uninitialized(type=ArrayType((slots, *x.shape), x.dtype)) for x in first]
    top, stacks = first[0], _push(empty, first[0], first)
    if not isinstance(steps, Array):
        room = spare_slots if spare_slots >= _SHORTEST_TAPE else 0
        steps, top, stacks = _counted(loop, move, steps, first, stacks, room)
    return loop(lambda x: x[0] > 0, one_step_back, (steps, top, stacks, state))[3]
