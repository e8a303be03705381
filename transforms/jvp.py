"""Forward-mode differentiation of a program."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.interpret import apply, build, interpret
from funcarr.core.program import Equation, Program
from funcarr.core.types import is_inexact
from funcarr.transforms.flags import Flags, either, present
from funcarr.transforms.kinks import has_kinks, with_smooth_powers
from funcarr.transforms.prune import prune


class Dual(NamedTuple):
    """A value with its tangent, which is None where it is known to be zero."""

    value: Array
    tangent: Array | None


def push_forward(program: Program, arguments: Iterable[Dual]) -> list[Dual]:
    """Apply a program to values and their tangents."""
    return interpret(with_smooth_powers(program), arguments, _step, "derivative")


def _step(equation: Equation, operands: list[Dual]) -> Sequence[Dual]:
    primitive, params = equation.primitive, dict(equation.params)
    values, tangents = [x.value for x in operands], [x.tangent for x in operands]
    if not any(present(tangents)):
        return [Dual(y, None) for y in apply(equation, values)]
    if primitive.joint_jvp:
        result, tangent = primitive.joint_jvp(values, tangents, **params)
        if primitive.multiple_results:
            return list(map(Dual, result, tangent))
        return [Dual(result, _spread_like(result, tangent))]
    if not primitive.jvp:
        raise error(NotImplementedError, f"{primitive} has no derivative")
    (result,) = apply(equation, values)
    return [Dual(result, tangent_of(equation, result, values, tangents))]


def tangent_of(
    equation: Equation, result: Array, operands: Sequence[Array], tangents: Sequence[Array | None]
) -> Array | None:
    """The sum of what the primitive's rules give for the operands that move."""
    rules = [
        (rule, t) for rule, t in zip(equation.primitive.jvp, tangents) if rule and t is not None
    ]
    found = [rule(t, result, *operands, **dict(equation.params)) for rule, t in rules]
    parts = [part for part in found if part is not None]
    return _spread_like(result, functools.reduce(p.accumulate, parts) if parts else None)


def _spread_like(result: Array, tangent: Array | None) -> Array | None:
    return None if tangent is None else p.broadcast_to(tangent, result.shape)


@functools.lru_cache(64)
def jvp_program(program: Program, moving: Flags, forced: Flags = ()) -> tuple[Program, Flags]:
    """The program with a tangent after each moving input and output, and which outputs move."""
    moving_outputs: Flags = ()

    def pushed(*flat: Array) -> list[Array]:
        nonlocal moving_outputs
        results = push_forward(program, to_duals(flat, moving))
        moving_outputs = either(present(y.tangent for y in results), forced)
        return from_duals(results, moving_outputs)

    types = [t for t, moves in zip(program.input_types, moving) for _ in range(1 + moves)]
    return build(pushed, types), moving_outputs


def as_inside_derivative(program: Program, moving: Flags) -> Program:
    """The same values, with kinks as a derivative has them. `moving` is for the last inputs."""
    if not has_kinks(program):
        return program
    moving = (False,) * (len(program.inputs) - len(moving)) + moving

    def values(*xs: Array) -> list[Array]:
        duals = [Dual(x, p.zeros(x.type) if moves else None) for x, moves in zip(xs, moving)]
        return [y.value for y in push_forward(program, duals)]

    return prune(build(values, program.input_types))


def to_duals(flat: Iterable[Array], moving: Flags) -> list[Dual]:
    entries = iter(flat)
    return [Dual(next(entries), next(entries) if moves else None) for moves in moving]


def from_duals(duals: Iterable[Dual], moving: Flags) -> list[Array]:
    """Each value, followed by its tangent if it is to move, even by zero."""
    flat = []
    for (value, tangent), moves in zip(duals, moving, strict=True):
        flat.append(value)
        if moves:
            assert is_inexact(value.dtype)
            flat.append(p.zeros(value.type) if tangent is None else tangent)
    return flat


def unzipped(flat: Iterable[Array], moving: Flags) -> tuple[list[Array], list[Array | None]]:
    """The outputs of a `jvp_program`, as a joint rule returns them."""
    duals = to_duals(flat, moving)
    return [y.value for y in duals], [y.tangent for y in duals]


def is_tangent(moving: Flags) -> Flags:
    """Which inputs or outputs of a `jvp_program` are tangents."""
    return tuple(flag for moves in moving for flag in (False, True)[: 1 + moves])
