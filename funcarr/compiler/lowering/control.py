"""Lowering loops and branches."""

from collections.abc import Callable, Sequence
from typing import Any

from funcarr import primitives as p
from funcarr.compiler import tuning
from funcarr.compiler.ir.buffers import Buffer
from funcarr.compiler.ir.loops import Branch, Loop
from funcarr.compiler.lowering.elements import Block, Elements
from funcarr.compiler.lowering.step import AnyStep
from funcarr.compiler.passes.ordering import updated_inputs
from funcarr.core.errors import error
from funcarr.core.program import Program
from funcarr.core.types import BOOL, ArrayType
from funcarr.primitives import kinds
from funcarr.scalar.affine import Affine, Counter
from funcarr.scalar.monoids import MAXIMUM
from funcarr.transforms.control.cond import cond
from funcarr.transforms.control.scan import scan
from funcarr.transforms.control.while_loop import while_loop
from funcarr.transforms.flags import cut


def control(step: AnyStep, *operands: Elements, **params: object) -> list[Elements] | None:
    """Any other control primitive has been expanded, or calls Python."""
    rule = _BY_PRIMITIVE.get(step.primitive)
    return rule(step, operands, **params) if rule else None


def _used(results: Sequence[Elements]) -> None:
    for result in results:
        result.uses -= 1


class _Carries:
    """The buffers that a loop updates. Small ones are its own, which keeps them in registers."""

    def __init__(self, step: AnyStep, first: Sequence[Elements], body: Block) -> None:
        self.step, self.body = step, body
        self.before, self.after = step.block.branch(), step.block.branch()
        self.buffers = [
            x.copied(self.before)
            if x.type.size <= tuning.SMALL_CARRY
            else step.overwritable(x, step.block)
            for x in first
        ]
        self.values = [Elements.of(buffer, body) for buffer in self.buffers]

    def finish(self, control: Counter | Buffer) -> list[Elements]:
        """Add the loop to its block, and give the last values."""
        block = self.step.block
        last = [
            Elements.of(buffer, block).copied(self.after)
            if buffer.type.size <= tuning.SMALL_CARRY
            else buffer
            for buffer in self.buffers
        ]
        block.statements.append(
            Loop(control, self.before.statements, self.body.statements, self.after.statements)
        )
        return [Elements.of(buffer, block) for buffer in last]


def _scan(
    step: AnyStep,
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
    together = _steps_together(body, first, length)
    counter, block = Counter(length // together), step.block.loop_body(surely_runs=True)
    stacks = [
        Buffer(type, (0, *(axis + 1 for axis in block.unrolling(type.shape[1:]).memory_order)))
        for type in step.types[carries:]
    ]
    for x in sliced:
        if x.type.size <= tuning.SMALL_CARRY * length:
            x.for_repeated_reads(2)  # whole, it can be vectorised

    def advance(block: Block, values: Sequence[Elements], number: Affine) -> Sequence[Elements]:
        position = number * -1 + (length - 1) if reverse else number
        rows = [_row(x, position, block) for x in sliced]
        results = step.lower_into(block, body, [*values, *rows, *constants])
        for y, stack in zip(results[carries:], stacks):
            block.copy(y, stack, lambda index: (position, *index))
        _used(results[carries:])
        return results[:carries]

    def advance_by(block: Block, values: Sequence[Elements], numbers: list[Affine]) -> Any:
        """The carries after these steps, each with one use to come."""
        for k, number in enumerate(numbers):
            _used(values if k else ())
            values = advance(block, values, number)
        return values

    state = _Carries(step, first, block)
    start = Affine.of(counter) * together
    results = advance_by(block, state.values, [start + k for k in range(together)])
    block.replace_contents(state.buffers, results)
    _used(results)
    last = state.finish(counter)
    if rest := list(map(Affine, range(counter.extent * together, length))):
        _used(last := advance_by(step.block, last, rest))
    return [*last, *(Elements.of(stack, step.block) for stack in stacks)]


def _row(x: Elements, position: Affine, block: Block) -> Elements:
    element = lambda index, guard: x.at((position, *index), guard)
    return Elements(x.type.with_shape(x.type.shape[1:]), block, element, [x])


def _steps_together(body: Program, carries: Sequence[Elements], length: int) -> int:
    """Light elementwise work on large carries waits for memory, unless a pass does several."""
    work = [e.primitive for e in body.equations if e.primitive not in (p.constant, p.broadcast)]
    is_light = len(work) <= tuning.LIGHT_LOOP_BODY and all(
        isinstance(primitive, kinds.Elementwise) and not primitive.costly for primitive in work
    )
    is_large = any(x.type.size > tuning.SMALL_CARRY for x in carries)
    return (
        tuning.STEPS_TOGETHER
        if is_light and is_large and length >= 4 * tuning.STEPS_TOGETHER
        else 1
    )


def _while_loop(step: AnyStep, operands: Sequence[Elements], body: Program) -> list[Elements]:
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


def _cond(
    step: AnyStep, operands: Sequence[Elements], branches: Sequence[Program]
) -> list[Elements]:
    """A large result that is an operand after some writes takes over that operand's memory."""
    index, *inputs = operands
    chosen = index.stored()
    sources = {
        k: at
        for k, at in updated_inputs(tuple(branches)).items()
        if step.may_overwrite(inputs[at], step.block)
    }
    taken = {at: step.overwritable(inputs[at], step.block) for at in sources.values()}
    results = [
        taken[sources[k]] if k in sources else step.block.buffer(t)
        for k, t in enumerate(step.types)
    ]
    blocks = [step.block.branch() for _ in branches]
    for block, branch in zip(blocks, branches):
        own = [Elements.of(taken[at], block) if at in taken else x for at, x in enumerate(inputs)]
        values = step.lower_into(block, branch, own)
        for k, (value, result) in enumerate(zip(values, results)):
            if k not in sources:
                block.copy(value, result)
        block.replace_contents([results[k] for k in sources], [values[k] for k in sources])
        _used(values)
    step.block.statements.append(Branch(chosen, [block.statements for block in blocks]))
    return [Elements.of(result, step.block) for result in results]


_BY_PRIMITIVE: dict[object, Callable[..., list[Elements]]] = {
    scan: _scan,
    while_loop: _while_loop,
    cond: _cond,
}
