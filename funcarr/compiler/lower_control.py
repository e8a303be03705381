"""Lowering loops and branches."""

from collections.abc import Sequence
from typing import Any

from funcarr.compiler.elements import Block, Elements
from funcarr.compiler.loops import Branch, Buffer, Loop
from funcarr.compiler.step import Step
from funcarr.core.errors import error
from funcarr.core.program import Program
from funcarr.core.types import BOOL, ArrayType
from funcarr.scalar.affine import Affine, Counter
from funcarr.scalar.monoids import MAXIMUM
from funcarr.transforms.flags import cut

SMALL_CARRY = 64


def control(step: Step, *operands: Elements, **params: Any) -> Any:
    rule = {"scan": _scan, "while_loop": _while_loop, "cond": _cond}.get(step.primitive.name)
    return rule(step, operands, **params) if rule else NotImplemented  # type: ignore[operator]


def _used(results: Sequence[Elements]) -> None:
    for result in results:
        result.uses -= 1


class _Carries:
    """The buffers that a loop updates. Small ones are its own, which keeps them in registers."""

    def __init__(self, step: Step, first: Sequence[Elements], body: Block) -> None:
        self.step, self.body = step, body
        self.before, self.after = step.block.branch(), step.block.branch()
        self.buffers = [
            x.copied(self.before)
            if x.type.size <= SMALL_CARRY
            else step.overwritable(x, step.block)
            for x in first
        ]
        self.values = [Elements.of(buffer, body) for buffer in self.buffers]

    def finish(self, control: Counter | Buffer) -> list[Elements]:
        """Add the loop to its block, and give the last values."""
        block = self.step.block
        last = [
            Elements.of(buffer, block).copied(self.after)
            if buffer.type.size <= SMALL_CARRY
            else buffer
            for buffer in self.buffers
        ]
        block.statements.append(
            Loop(control, self.before.statements, self.body.statements, self.after.statements)
        )
        return [Elements.of(buffer, block) for buffer in last]


def _scan(
    step: Step,
    operands: Sequence[Elements],
    body: Program,
    carries: int,
    slices: int,
    length: int,
    reverse: bool,
) -> list[Elements]:
    first, sliced, constants = cut(operands, carries, slices)
    if length >= 1 << 63:
        raise error(OverflowError, f"a loop of {length} steps is too long to count")
    if not length:
        return [*first, *(Elements.uniform(t, step.block, 0) for t in step.types[carries:])]
    counter, block = Counter(length), step.block.loop_body(surely_runs=True)
    position = Affine.of(counter) * -1 + (length - 1) if reverse else Affine.of(counter)

    def row(x: Elements) -> Elements:
        if x.type.size <= SMALL_CARRY * length:
            x.for_repeated_reads(2)  # whole, it can be vectorised
        element = lambda index, guard: x.at((position, *index), guard)
        return Elements(x.type.with_shape(x.type.shape[1:]), block, element, [x])

    rows = list(map(row, sliced))
    state = _Carries(step, first, block)
    results = step.lower_into(block, body, [*state.values, *rows, *constants])
    stacks = []
    for type, y in zip(step.types[carries:], results[carries:]):
        order = block.unrolling(y.type.shape).memory_order
        stacks.append(Buffer(type, (0, *(axis + 1 for axis in order))))
        block.copy(y, stacks[-1], lambda index: (position, *index))
    block.replace_contents(state.buffers, results[:carries])
    _used(results)
    return state.finish(counter) + [Elements.of(stack, step.block) for stack in stacks]


def _while_loop(step: Step, operands: Sequence[Elements], body: Program) -> list[Elements]:
    first, constants = cut(operands, len(body.outputs))
    block = step.block.loop_body(surely_runs=False)
    state = _Carries(step, first, block)
    results = step.lower_into(block, body, [*state.values, *constants])
    block.replace_contents(state.buffers, results)
    _used(results)
    active, flag = state.buffers[0], Buffer(ArrayType((), BOOL))
    if not active.type.size:
        return list(first)
    for place in (state.before, block):
        domain = block.unrolling(active.shape)
        place.copy(Elements.uniform(flag.type, place, False), flag)
        place.add_nest(domain, lambda index: flag.stores((), active.load(index), MAXIMUM))
    return state.finish(flag)


def _cond(step: Step, operands: Sequence[Elements], branches: Sequence[Program]) -> list[Elements]:
    index, *inputs = operands
    chosen, results = index.stored(), [step.block.buffer(type) for type in step.types]
    blocks = [step.block.branch() for _ in branches]
    for block, branch in zip(blocks, branches):
        values = step.lower_into(block, branch, inputs)
        for value, result in zip(values, results):
            block.copy(value, result)
        _used(values)
    step.block.statements.append(Branch(chosen, [block.statements for block in blocks]))
    return [Elements.of(result, step.block) for result in results]
