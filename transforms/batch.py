"""Applying a program to a batch. A batched value has the batch as its first axis."""

import functools
from collections.abc import Iterable, Sequence

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.interpret import apply, build, interpret
from funcarr.core.program import Equation, Program
from funcarr.primitives import kinds
from funcarr.transforms.flags import Flags, either


def _step(equation: Equation, operands: list[tuple[Array, bool]]) -> Sequence[tuple[Array, bool]]:
    primitive = equation.primitive
    values, batched = [x for x, _ in operands], [flag for _, flag in operands]
    if not any(batched):
        return [(y, False) for y in apply(equation, values)]
    assert primitive.batch, f"{primitive} should have been inlined"
    result = primitive.batch(values, batched, **dict(equation.params))
    if isinstance(primitive, kinds.Control):
        return list(zip(*result))
    return [(y, True) for y in primitive.as_list(result)]


def apply_batched(
    program: Program, arguments: Iterable[Array], batched: Iterable[bool]
) -> tuple[list[Array], Flags]:
    """The outputs, and which of them are batched."""
    results = interpret(program, zip(arguments, batched, strict=True), _step)
    return [y for y, _ in results], tuple(flag for _, flag in results)


def ensure_batched(
    values: Iterable[Array], batched: Iterable[bool], wanted: Iterable[bool], size: int
) -> list[Array]:
    return [
        p.repeat_first(x, size) if wants and not has else x
        for x, has, wants in zip(values, batched, wanted, strict=True)
    ]


@functools.lru_cache(64)
def batch_program(
    program: Program, size: int, batched: Flags, forced: Flags = ()
) -> tuple[Program, Flags]:
    """The program for a batch of this size, and which of its outputs are batched."""
    batched_outputs: Flags = ()

    def mapped(*arguments: Array) -> list[Array]:
        nonlocal batched_outputs
        results, flags = apply_batched(program, arguments, batched)
        batched_outputs = either(flags, forced)
        return ensure_batched(results, flags, batched_outputs, size)

    types = [t.with_shape((size,) * has + t.shape) for t, has in zip(program.input_types, batched)]
    return build(mapped, types), batched_outputs


def all_batched(program: Program, size: int, batched: Flags) -> Program:
    """`batch_program`, with every output batched."""
    return batch_program(program, size, batched, (True,) * len(program.outputs))[0]
