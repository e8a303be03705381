"""Tracing the functions that control flow is given, and applying the result."""

from collections.abc import Callable, Sequence

import numpy as np

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.interpret import build, interpret
from funcarr.core.modes import state
from funcarr.core.primitive import Primitive
from funcarr.core.program import Program
from funcarr.core.tracer import is_weak
from funcarr.core.types import BOOL, FLOAT64, INT64, ArrayType, DType, kind_of
from funcarr.primitives.library import type_of
from funcarr.pytree import PyTree
from funcarr.transforms.control.varying import run_control
from funcarr.transforms.flags import cut
from funcarr.transforms.prune import restrict
from funcarr.transforms.record import Recording, as_leaf, record


def apply_control(
    primitive: Primitive[list[Array]], operands: Sequence[Array], **params: object
) -> list[Array]:
    """Apply a primitive. Outside a trace it is compiled, if it has enough work to pay for that."""
    if state.trace is not None and state.trace.staged:
        return primitive(*operands, **params)
    program = build(lambda *xs: primitive(*xs, **params), [x.type for x in operands])
    return run_control(program, operands)


def as_condition(x: object, name: str) -> Array:
    """One truth value as a boolean scalar."""
    condition = as_leaf(x, f"the condition of `{name}` is")
    if condition.size != 1:
        raise error(
            TypeError, f"`{name}` needs one truth value, not {condition.type}; use `any` or `all`"
        )
    return p.cast(p.reshape_to(condition, ()), BOOL)


def weak_fits(weak: DType, dtype: DType) -> bool:
    """Whether a Python number of the first dtype may stand for the second. A bool stays one."""
    ranks = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
    return weak == dtype or 0 < ranks[kind_of(weak)] <= ranks[kind_of(dtype)]


def with_output_types(program: Program, types: Sequence[ArrayType]) -> Program:
    """The program with any Python numbers among its first outputs converted to these dtypes."""
    if program.output_types[: len(types)] == list(types):
        return program

    def converted(*inputs: Array) -> list[Array]:
        outputs = interpret(program, inputs)
        return [p.cast_number(y, t.dtype) for y, t in zip(outputs, types)] + outputs[len(types) :]

    return build(converted, program.input_types)


def sharing_captures(recordings: Sequence[Recording]) -> tuple[list[Program], list[Array]]:
    """The programs, each taking after its own arguments all that any of them closes over."""
    captured = {id(x): x for traced in recordings for x in traced.captured}
    if not captured:
        return [traced.program for traced in recordings], []

    def widened(traced: Recording) -> Program:
        arguments, closure = cut(
            traced.program.inputs, len(traced.program.inputs) - len(traced.captured)
        )
        own = dict(zip(map(id, traced.captured), closure))
        return traced.program.with_inputs(
            [*arguments, *(own.get(key, x.type) for key, x in captured.items())]
        )

    return list(map(widened, recordings)), list(captured.values())


def record_loop_body(
    name: str,
    body: Callable[..., tuple[PyTree, PyTree]],
    init: PyTree,
    other_types: Sequence[ArrayType],
    may_not_run: bool,
) -> tuple[Recording, list[Array]]:
    """Trace `body(carry, *others) -> (carry, extra)`. Gives that and the first carry's leaves.

    A Python number in `init` takes the dtype that the body gives it.
    """
    leaves, structure = pytree.flatten(init)
    carry = [as_leaf(x, f"the carry of `{name}` holds") for x in leaves]
    weak, count = [is_weak(x) for x in leaves], len(leaves)

    def flat(*tracers: Array) -> PyTree:
        return body(structure.unflatten(tracers[:count]), *tracers[count:])

    while True:
        types = [x.type for x in carry]
        traced = record(
            name,
            flat,
            [*types, *other_types],
            weak + [False] * len(other_types),
            is_conditional=may_not_run,
        )
        if (returned := traced.structure.child(0)) != structure:
            raise error(
                TypeError, f"the carry of `{name}` changes structure from {structure} to {returned}"
            )
        results, settled = traced.program.output_types, True
        for k, (before, after) in enumerate(zip(types, results)):
            adopts = weak[k] and weak_fits(before.dtype, after.dtype)
            differs = before != after or not traced.weak_outputs[k]
            if adopts and differs and before.shape == after.shape:
                carry[k] = p.cast_number(carry[k], after.dtype)
                weak[k], settled = traced.weak_outputs[k], False
        if not settled and not any(weak) and _ignores_weakness(traced.program, carry):
            settled = True  # nested loops would otherwise be traced twice for each level
        if settled:
            _require_same_types(name, structure, types, traced)
            return traced._replace(program=with_output_types(traced.program, types)), carry


def _ignores_weakness(body: Program, carry: Sequence[Array]) -> bool:
    """A Python number acts as an array of its dtype does, unless it meets a narrower one."""
    is_same = all(x.type == type for x, type in zip(carry, body.input_types))
    return is_same and _dtypes(body) <= {BOOL, INT64, FLOAT64}


def _dtypes(program: Program) -> set[DType]:
    inner = (_dtypes(x) for e in program.equations if e.params for x in e.subprograms())
    return {type.dtype for type in program.types}.union(*inner)


def _require_same_types(
    name: str, structure: pytree.PyTreeDef, types: Sequence[ArrayType], traced: Recording
) -> None:
    for k, (before, after) in enumerate(zip(types, traced.program.output_types)):
        converts = (
            traced.weak_outputs[k]
            and before.shape == after.shape
            and weak_fits(after.dtype, before.dtype)
        )
        if before != after and not converts:
            raise error(
                TypeError,
                f"the carry of `{name}` must keep its shape and dtype, but "
                f"{pytree.leaf_paths(structure, 'carry')[k]} goes in as {before} "
                f"and comes out as {after}{_where_widened(traced, k)}",
            )


def _where_widened(traced: Recording, position: int) -> str:
    """The user's line at which the carry first became what it is returned as."""
    program = traced.program
    wanted, start = program.output_types[position].dtype, program.inputs[position]
    made = restrict(program, program.inputs, [program.outputs[position]]).equations
    reached = program.dependents([start])
    of_type = [v for e in made for v in e.outputs if program.types[v].dtype == wanted]
    first = next((v for v in of_type if v in reached), program.outputs[position])
    line = traced.trace.origins.lines.get(first)
    return (
        f".\n  It became {wanted} at {line}"
        if line and wanted != program.types[start].dtype
        else ""
    )


def sample_program(function: Callable[..., Sequence[Array]], *examples: ArrayLike) -> Program:
    """For a primitive's samples, the program of a function at these NumPy values."""
    return build(function, [type_of(np.asarray(x)) for x in examples])
