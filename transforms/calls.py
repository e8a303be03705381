"""Calls: equations whose results are those of a program. An inner `jit` is the plainest.

A call's rules transform its program once, however many equations call it. `inlined` decides where
a program is better off without the call.
"""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import TypeAlias, Unpack

import numpy as np

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array
from funcarr.core.interpret import apply, build, interpret, rebuilt
from funcarr.core.primitive import Primitive, Pruned, Sample, Tangents, sample
from funcarr.core.program import Equation, Params, Program
from funcarr.core.tracing import Mode, Trace
from funcarr.core.types import ArrayType
from funcarr.primitives import kinds
from funcarr.primitives.kinds import ControlFields
from funcarr.primitives.masks import Cotangent, Cotangents, Operand
from funcarr.primitives.reference import reference_function
from funcarr.primitives.rules import batch_size
from funcarr.pytree import PyTree
from funcarr.transforms.batch import batch_program
from funcarr.transforms.cotangents import as_arrays, from_arrays
from funcarr.transforms.flags import Flags, chosen, cut, negated, present, spread
from funcarr.transforms.guard import guarded
from funcarr.transforms.jvp import Dual, from_duals, jvp_program, unzipped
from funcarr.transforms.kinks import has_kinks, kinks_cross
from funcarr.transforms.prune import prune, restrict, used_inputs
from funcarr.transforms.split import partial_eval, residuals
from funcarr.transforms.transpose import Transposer, are_linear

Results: TypeAlias = tuple[Sequence[Array], Flags]

# Fewer or smaller calls cost little to transform one by one, and inlined they give better code.
_FEWEST_KEPT_CALLS, _SMALLEST_KEPT_CALLEE, _MANY_IN_ALL = 8, 16, 160


def calling(name: str, is_transparent: bool = False, **rules: Unpack[ControlFields]) -> kinds.Call:
    """Declare a primitive whose value is that of its parameter `program`."""
    rules.setdefault("evaluate", lambda *xs, program, **_: reference_function(program)(*xs))
    rules.setdefault("expand", lambda *xs, program, **_: interpret(program, xs))
    return kinds.Call(
        name,
        type_rule=lambda *_, program, **__: tuple(program.output_types),
        callee=lambda program, **_: program,
        costly=True,
        is_transparent=is_transparent,
        **rules,
    )


def plain_call(
    name: str, is_transparent: bool = False, **rules: Unpack[ControlFields]
) -> kinds.Call:
    """`calling`, with rules that transform the program, for those that are not given."""

    def jvp(
        operands: Sequence[Array], tangents: Tangents, program: Program, **params: object
    ) -> tuple[list[Array], Tangents]:
        pushed, moving = jvp_program(program, present(tangents))
        flat = from_duals(map(Dual, operands, tangents), present(tangents))
        return unzipped(primitive(*flat, program=pushed, **params), moving)

    def batch(
        operands: Sequence[Array], batched: list[bool], program: Program, **params: object
    ) -> Results:
        mapped, flags = batch_program(program, batch_size(operands, batched), tuple(batched))
        return primitive(*operands, program=mapped, **params), flags

    def guard(active: Array, *operands: Array, program: Program, **params: object) -> list[Array]:
        return primitive(*operands, active, program=guarded(program), **params)

    defaults: ControlFields = {
        "joint_jvp": jvp,
        "batch": batch,
        "guard": guard,
        "split": lambda *args, **params: _split(primitive, *args, **params),
        "transpose": lambda *args, **params: _transpose(primitive, *args, **params),
        "prune": _prune,
    }
    primitive: kinds.Call = calling(name, is_transparent, **(defaults | rules))
    return primitive


def split_inline(
    operands: Sequence[Array], unknown: Flags, program: Program, **_: object
) -> Results:
    program, late = partial_eval(program, unknown)
    return interpret(program, operands), late


def transpose_inline(
    cts: Sequence[Cotangent | None], operands: Sequence[Operand], program: Program
) -> Cotangents:
    return spread(Transposer(program, operands, repeat(True)).pull_back(cts), are_linear(operands))


def _split(
    call: Primitive[list[Array]],
    operands: Sequence[Array],
    unknown: Flags,
    program: Program,
    **params: object,
) -> Results:
    """One call for the known results and the residuals, and one for the rest."""
    if program.has_effect:  # each effect must keep its place among the others
        return split_inline(operands, unknown, program)
    first, second, late = _halves(program, unknown)
    known = (
        call(*chosen(operands, negated(unknown)), program=first, **params) if first.outputs else []
    )
    early, saved = cut(known, late.count(False))
    waiting = call(*operands, *saved, program=second, **params) if any(late) else []
    return spread(waiting, late, early), late


@functools.lru_cache(64)
def _halves(program: Program, unknown: Flags) -> tuple[Program, Program, Flags]:
    program, late = partial_eval(program, unknown)
    waiting, early = chosen(program.outputs, late), chosen(program.outputs, negated(late))
    free = {
        *program.inputs,
        *(e.outputs[0] for e in program.equations if e.primitive is p.constant),
    }
    saved = [
        v for v in residuals(program, chosen(program.inputs, unknown), waiting) if v not in free
    ]
    first = restrict(program, chosen(program.inputs, negated(unknown)), early + saved)
    return first, restrict(program, [*program.inputs, *saved], waiting, effects=False), late


def _transpose(
    call: Primitive[list[Array]],
    cts: Cotangents,
    *operands: Operand,
    program: Program,
    **params: object,
) -> Cotangents:
    linear = tuple(are_linear(operands))
    given, takes = pytree.flatten((list(map(as_arrays, cts)), chosen(operands, negated(linear))))
    transposed, gives = _transposed(program, linear, takes, *(x.type for x in given))
    results = call(*given, program=transposed, **params)
    packed: PyTree = gives.unflatten(results)
    return spread(map(from_arrays, packed), linear)


@functools.lru_cache(64)
def _transposed(
    program: Program, linear: Flags, takes: pytree.PyTreeDef, *types: ArrayType
) -> tuple[Program, pytree.PyTreeDef]:
    """From cotangents, their masks and the known operands, to cotangents and their masks."""
    with Trace("a transform", Mode.CLOSED) as trace:
        given: PyTree = takes.unflatten(map(trace.argument, types))
        cts, known = given
        operands = spread(chosen(program.input_types, linear), linear, known)
        found = chosen(transpose_inline(list(map(from_arrays, cts)), operands, program), linear)
        results, gives = pytree.flatten(list(map(as_arrays, found)))
        return trace.finish(results), gives


def _prune(used: Flags, program: Program, **params: object) -> Pruned:
    read, narrowed = _narrowed(program, used)
    return read, used, {"program": narrowed, **params}


@functools.lru_cache(64)
def _narrowed(program: Program, used: Flags) -> tuple[Flags, Program]:
    program = prune(program.with_outputs(chosen(program.outputs, used)))
    read = used_inputs(program)
    return read, program.with_inputs(chosen(program.inputs, read))


def sine_samples(rng: np.random.Generator, **params: object) -> list[Sample]:
    x, y = rng.normal(size=(2, 9))
    program = build(lambda a, b: [p.sin(a) * b], [ArrayType(x.shape, x.dtype)] * 2)
    return [sample(x, y, program=program, **params)]


def _is_transparent(equation: Equation) -> bool:
    return isinstance(equation.primitive, kinds.Call) and equation.primitive.is_transparent


def inlined(program: Program, is_wanted: Callable[[Equation], bool] = _is_transparent) -> Program:
    """The program with the wanted equations expanded, at any depth."""
    done: dict[Program, Program | None] = {}  # None where nothing changes

    def inside(program: Program) -> Program:
        if program not in done:
            is_plain = not any(
                is_wanted(e) or any(inside(x) is not x for x in e.subprograms())
                for e in program.equations
            )
            done[program] = None if is_plain else rebuilt(program, step)
        return done[program] or program

    def step(equation: Equation, operands: list[Array]) -> Sequence[Array]:
        primitive = equation.primitive
        if not (is_wanted(equation) and primitive.expand):
            return apply(
                equation.with_subprograms(inside) if equation.params else equation, operands
            )
        if isinstance(primitive, kinds.Call):
            return interpret(inside(primitive.callee(**dict(equation.params))), operands)
        expand = functools.partial(primitive.expand, **dict(equation.params))
        return interpret(inside(build(expand, [x.type for x in operands])), operands)

    return inside(program)


def inlined_for_transforms(program: Program) -> Program:
    """Without the transparent calls, but for large ones that recur, such as a model's layers."""
    kept = recurring_calls(program, _SMALLEST_KEPT_CALLEE)
    flat = inlined(program, lambda e: _is_transparent(e) and e.params not in kept)
    if not kept or not has_kinks(flat):
        return flat
    calls = list(filter(_is_transparent, flat.equations))
    callees = [inlined(dict(params)["program"]) for params in kept]
    return inlined(flat) if kinks_cross(flat, calls, callees) else flat


def recurring_calls(program: Program, smallest: int) -> set[Params]:
    """The parameters of the transparent calls that are better worked on once than one by one.

    A callee of fewer than `smallest` equations must hold a product, and be called very often.
    """
    counts = Counter(e.params for e in program.equations if e.params and _is_transparent(e))
    frequent = ((params, n) for params, n in counts.items() if n >= _FEWEST_KEPT_CALLS)
    return {params for params, n in frequent if _may_stay(dict(params)["program"], n, smallest)}


def _may_stay(callee: Program, count: int, smallest: int) -> bool:
    """Not if it reads or writes a part of an operand: each call would then make a whole array."""
    callee = inlined(callee)
    own, equations = set(callee.inputs), callee.equations
    has_product = any(isinstance(e.primitive, kinds.Contract) for e in equations)
    is_large = len(equations) >= smallest or (
        has_product and count * len(equations) >= _MANY_IN_ALL
    )

    def takes_part(e: Equation) -> bool:
        is_partial = isinstance(e.primitive, kinds.Scatter) or getattr(
            e.primitive, "adds_into", None
        )
        return bool(is_partial) and e.inputs[0] in own

    return is_large and not any(e.has_effect or takes_part(e) for e in equations)
