"""Telling whether a program is linear, and applying its transpose."""

from collections.abc import Sequence

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.interpret import build, interpret
from funcarr.core.program import Equation, Program, Var
from funcarr.core.types import is_inexact
from funcarr.primitives import kinds
from funcarr.primitives.masks import Cotangent
from funcarr.transforms.calls import inlined
from funcarr.transforms.cotangents import materialized
from funcarr.transforms.flags import Flags, chosen, negated, spread
from funcarr.transforms.prune import prune
from funcarr.transforms.record import Recording
from funcarr.transforms.runner import derive
from funcarr.transforms.split import partial_eval
from funcarr.transforms.transpose import Transposer


def with_zeros_shown(traced: Recording) -> Recording:
    """The zeros that a function closes over as constants: `where(mask, x, 0)` is linear by them."""
    flags = [x.is_plain and x.dtype.kind != "b" and _holds_zeros(x) for x in traced.captured]
    if not any(flags):
        return traced
    own = [False] * (len(traced.program.inputs) - len(flags))
    program = derive(_with_zero_inputs, traced.program, (*own, *flags)).program
    return traced._replace(program=program, captured=chosen(traced.captured, negated(flags)))


def _holds_zeros(x: Array) -> bool:
    return not (x.buffer.flat[:1].any() or x.buffer.tobytes().strip(b"\0"))  # -0.0 is not one


def _with_zero_inputs(program: Program, is_zero: Flags) -> Program:
    def applied(*others: Array) -> list[Array]:
        zeros = map(p.zeros, chosen(program.input_types, is_zero))
        return interpret(program, spread(zeros, is_zero, others))

    return build(applied, chosen(program.input_types, negated(is_zero)))


def nonlinear_part(program: Program, linear: Flags) -> str | None:
    """The name of an operation that keeps the outputs from being linear in the flagged inputs."""
    program = prune(partial_eval(inlined(program), linear)[0], effects=False)
    moving, zeros = set(chosen(program.inputs, linear)), set[Var]()
    for equation in program.equations:
        if moving.isdisjoint(equation.inputs):
            zeros.update(equation.outputs if _is_zero(equation, zeros) else ())
        elif _keeps_linear(program, equation, moving, zeros):
            moving.update(equation.outputs)
        else:
            return equation.primitive.name
    return None


def _is_zero(equation: Equation, zeros: set[Var]) -> bool:
    if equation.primitive is p.constant:
        return not equation.param("value").value.any()
    copies = isinstance(equation.primitive, kinds.View) or equation.primitive is p.convert
    return copies and equation.inputs[0] in zeros


def _keeps_linear(program: Program, equation: Equation, moving: set[Var], zeros: set[Var]) -> bool:
    primitive = equation.primitive
    positions = [k for k, v in enumerate(equation.inputs) if v in moving]
    floats = [v for v in equation.inputs if is_inexact(program.types[v].dtype)]
    if primitive.transpose is None or not moving.intersection(equation.inputs).issubset(floats):
        return False
    if isinstance(primitive, kinds.Control):
        return True  # its own transpose rule finds what is not
    if primitive.is_sum:
        return all(v in moving or v in zeros for v in floats)
    return len(positions) == 1 and positions[0] in (primitive.linear_in or positions)


def apply_transpose(
    program: Program, linear: Flags, known: Sequence[Array], cotangents: Sequence[Array]
) -> list[Array]:
    """The transpose of a program that is linear in the flagged inputs, at values of the others."""
    types = chosen(program.input_types, linear)
    transposer = Transposer(
        prune(partial_eval(program, linear)[0], effects=False), spread(types, linear, known)
    )
    return list(map(materialized, transposer.pull_back(map(Cotangent, cotangents)), types))
