"""Giving a program the values that were computed while it was traced.

Python may have branched on them, and a check may have passed on them. Computed again, perhaps by
another back end, they could differ in their last bits, and a guard that held might then fail.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.demand import known_value
from funcarr.core.interpret import apply, build
from funcarr.core.primitive import Primitive, Sample, sample
from funcarr.core.program import Equation, Program, Var
from funcarr.core.tracing import Trace
from funcarr.core.types import ArrayType, is_inexact
from funcarr.primitives import kinds
from funcarr.primitives.reference import is_one_operation
from funcarr.primitives.rules import Tangents, batch_size
from funcarr.transforms.batch import batch_program, ensure_batched
from funcarr.transforms.exactness import is_decision, is_exact
from funcarr.transforms.flags import Flags, T, cut, present
from funcarr.transforms.jvp import Dual, as_inside_derivative, push_forward, tangent_of
from funcarr.transforms.kinks import has_kinks
from funcarr.transforms.sharing import first_copies

Place: TypeAlias = Literal["after", "inside"] | None


class Derivation(NamedTuple):
    """How known values were reached. It never runs, so it is no subprogram of its equation.

    The results of a derivative get their own slopes back `"after"` it. If it was taken in a custom
    rule, they are still `"inside"` the derivative that applies the rule.
    """

    program: Program
    place: Place = None

    def __repr__(self) -> str:
        return ", ".join(dict.fromkeys(str(e.primitive) for e in self.program.equations))


def recall(
    program: Program, inputs: Iterable[Array], outputs: Iterable[Array], *, place: Place = None
) -> list[Array]:
    """A program's known outputs, with the derivatives that computing them would give."""
    return recalled(*inputs, *outputs, of=Derivation(program, place))


def apply_inside_derivative(equation: Equation, operands: Sequence[Array]) -> Sequence[Array]:
    """A step of a custom rule."""
    if equation.primitive is recalled and (of := equation.param("of")).place:
        return recalled(*operands, of=of._replace(place="inside"))
    return apply(equation, operands)


def _jvp(
    operands: Sequence[Array], tangents: Tangents, of: Derivation
) -> tuple[list[Array], Tangents]:
    results, count = recalled(*operands, of=of), len(of.program.inputs)
    inputs, moves = operands[:count], tangents[:count]
    if all(t is None for t in moves):
        return results, [None] * len(results)
    program = of.program
    if of.place == "inside":
        program = as_inside_derivative(program, present(moves))
    if is_one_operation(program) and (only := program.equations[0]).primitive.jvp:
        return results, [tangent_of(only, results[0], inputs, moves)]  # which reuses the result
    duals = push_forward(program, map(Dual, inputs, moves))
    if has_kinks(program):  # inside a derivative, their own slopes at 0 are NaN
        results = list(map(_derived_as, results, (y.value for y in duals)))
    return results, [y.tangent for y in duals]


def _derived_as(known: Array, twin: Array) -> Array:
    return p.with_tangent_of(known, twin) if is_inexact(known.dtype) else known


def _batch(
    operands: Sequence[Array], batched: list[bool], of: Derivation
) -> tuple[list[Array], Flags]:
    size, (own, given) = batch_size(operands, batched), cut(batched, len(of.program.inputs))
    mapped, flags = batch_program(of.program, size, tuple(own), tuple(given))
    operands = ensure_batched(operands, batched, [*own, *flags], size)
    return recalled(*operands, of=of._replace(program=mapped)), flags


def _outputs(*operands: T, of: Derivation) -> list[T]:
    return list(operands[len(of.program.inputs) :])


def _samples(rng: np.random.Generator) -> list[Sample]:
    identity = build(lambda x: [x + 0], [ArrayType((5,), np.dtype(int))])
    return [sample(*[rng.integers(9, size=5)] * 2, of=Derivation(identity))]


recalled: Primitive[list[Array]] = kinds.Control(
    "recalled",
    type_rule=_outputs,
    evaluate=_outputs,
    expand=_outputs,
    joint_jvp=_jvp,
    batch=_batch,
    samples=_samples,
)
"""`recall`. Its operands are the program's inputs and then its outputs."""


def values_of(trace: Trace, variables: Iterable[Var]) -> list[Array]:
    types = trace.types
    return [Array(np.asarray(known_value(trace, v), types[v].dtype), types[v]) for v in variables]


@functools.lru_cache(256)
def with_known_values(program: Program, known: tuple[Var, ...]) -> tuple[Program, list[Var]]:
    """The program with more inputs that stand in for known variables, and those variables."""
    return _substituted(program, _sources(program, known, lambda e: not is_exact(program, e)))


@functools.lru_cache(256)
def with_decisions_shown(
    program: Program, known: tuple[Var, ...]
) -> tuple[Program, list[Var], list[Var]]:
    """Like `with_known_values`, but it computes all that cannot raise again, on one back end.

    So no comparison meets two copies of a value. The decisions that were known are further
    outputs, and their variables come third. Unless they `agree`, the other outputs mean nothing.
    """
    decisions = [v for e in program.equations if is_decision(program, e) for v in e.outputs]
    shown = sorted(set(decisions).intersection(known))
    wider = program.with_outputs([*program.outputs, *shown])
    return *_substituted(wider, _sources(wider, known, lambda e: e.primitive.may_raise)), shown


def agree(trace: Trace, variables: Iterable[Var], arrays: Iterable[Array]) -> bool:
    """Whether the arrays have the bits that the variables are known to have."""
    known = trace.known.values
    return all(
        x.buffer.tobytes() == np.asarray(known[v], x.type.dtype).tobytes()
        for v, x in zip(variables, arrays)
    )


def _substituted(program: Program, sources: dict[Var, Var]) -> tuple[Program, list[Var]]:
    taken = list(dict.fromkeys(sources.values()))

    def substituted(*inputs: Array) -> list[Array]:
        values = dict(zip(program.inputs, inputs))
        given = dict(zip(taken, inputs[len(program.inputs) :]))
        for equation in program.equations:
            operands = [values[v] for v in equation.inputs]
            found = [given[sources[v]] for v in equation.outputs if v in sources]
            results = _given(equation, operands, found) if found else apply(equation, operands)
            values.update(zip(equation.outputs, results))
        return [values[v] for v in program.outputs]

    return build(substituted, program.input_types + program.types_of(taken)), taken


def _sources(
    program: Program, known: Iterable[Var], is_wanted: Callable[[Equation], bool]
) -> dict[Var, Var]:
    """For each wanted result that is needed, a known variable that is the same work."""
    first = first_copies(program)
    holders = {first[v]: v for v in known if v in first}
    needed, sources = set(program.outputs), dict[Var, Var]()
    for equation in reversed(program.equations):
        is_effect = equation.primitive.has_effect
        if is_effect or not needed.isdisjoint(equation.outputs):
            needed.update(equation.inputs)
            is_known = all(first[v] in holders for v in equation.outputs)
            if is_known and not is_effect and is_wanted(equation):
                sources |= {v: holders[first[v]] for v in equation.outputs}
    return sources


def _given(equation: Equation, operands: list[Array], known: list[Array]) -> Sequence[Array]:
    if equation.primitive.may_raise:  # which must not get a second chance to
        return recall(
            build(lambda *xs: apply(equation, xs), [x.type for x in operands]), operands, known
        )
    return list(map(_derived_as, known, apply(equation, operands)))
