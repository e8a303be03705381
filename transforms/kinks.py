"""True second derivatives for the powers of absolute values and lengths.

At 0 the chain rule cannot give them: it multiplies the slope of the kink by itself. So before a
program is differentiated, each such power takes its derivatives from a *twin*: an equal expression
that has no kink, as `abs(x) ** 2` does from `x ** 2`. The kink may be scaled or rearranged on the
way to the power.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.interpret import apply, build, interpret
from funcarr.core.program import Equation, Program, Var
from funcarr.core.types import is_inexact, kind_of
from funcarr.primitives import kinds
from funcarr.transforms.sharing import with_work_shared

_KEEP_SQUARES = p.negative, p.with_tangent_of


class _Value(NamedTuple):
    """An array. If it has a kink at 0, `square` makes its square without one.

    If it has been scaled since the kink, `gain` makes the square of the factor.
    """

    array: Array
    square: Callable[[], Array] | None = None
    gain: Callable[[], Array] | None = None

    def squared(self) -> Array:
        return self.square() if self.square else self.array**2

    def squared_factor(self) -> Array:
        if not self.square:
            return self.array**2
        return self.gain() if self.gain else p.full(1, self.array.type)


def has_kinks(program: Program) -> bool:
    """Whether it takes an absolute value or a length anywhere."""
    return any(
        e.primitive.square or any(map(has_kinks, e.subprograms())) for e in program.equations
    )


def kinks_cross(program: Program, calls: Sequence[Equation], callees: Sequence[Program]) -> bool:
    """Whether a kink and what decides its curvature might lie on two sides of one of the calls."""
    if any(_absolutes(c) or not _scaled_kinks(c).isdisjoint(c.outputs) for c in callees):
        return True
    absolutes = _absolutes(program)  # whether one is a penalty depends on all that follows it
    if absolutes and any(map(has_kinks, callees)):
        return True
    reached = _scaled_kinks(program) | program.dependents(absolutes)
    return any(not reached.isdisjoint(call.inputs) for call in calls)


def _absolutes(program: Program) -> list[Var]:
    return [e.outputs[0] for e in program.equations if e.primitive is p.absolute]


def _scaled_kinks(program: Program) -> set[Var]:
    """The variables for which `_followed` might give a `square`."""
    found = set[Var]()
    for e in program.equations:
        if e.primitive.square or any(v in found and _carries(e, k) for k, v in enumerate(e.inputs)):
            found.update(e.outputs)
    return found


def _carries(equation: Equation, position: int) -> bool:
    """Whether a kink in this operand is in the result too, at most scaled or rearranged."""
    if equation.primitive is p.divide:
        return position == 0
    return equation.primitive in (*_KEEP_SQUARES, p.multiply) or _only_moves(equation)


def with_penalties(program: Program, count: int) -> Program:
    """A whole function of `count` inputs, with each `abs` that it is linear in as a `penalty`."""
    kinks = [e.outputs[0] for e in program.equations if e.primitive.square]
    if not kinks:
        return program
    moving = program.dependents(program.inputs[:count])
    kinked, curved, equations = program.dependents(kinks), set[Var](), []
    for equation in reversed(program.equations):
        if not curved.isdisjoint(equation.outputs) or not _is_straight(equation, kinked):
            curved.update(equation.inputs)
        is_real = (
            equation.primitive is p.absolute
            and kind_of(program.types[equation.inputs[0]].dtype) == "f"
        )
        if is_real and equation.inputs[0] in moving and curved.isdisjoint(equation.outputs):
            equation = equation._replace(primitive=p.penalty)
        equations.append(equation)
    return replace(program, equations=tuple(equations[::-1]))


def _is_straight(equation: Equation, kinked: set[Var]) -> bool:
    """Whether it has no second derivative in those of its operands that come from a kink."""
    primitive = equation.primitive
    positions = [k for k, v in enumerate(equation.inputs) if v in kinked]
    if primitive.is_sum or primitive is p.with_tangent_of or not primitive.is_differentiable:
        return True
    if primitive.linear_in == (0, 1):
        return len(positions) < 2
    return (
        bool(primitive.transpose)
        and not isinstance(primitive, kinds.Control | kinds.Library)
        and positions in ([], [0])
    )


def with_smooth_powers(program: Program) -> Program:
    """A program with the same values."""
    return _rewritten(program) if any(e.primitive.square for e in program.equations) else program


@functools.lru_cache(64)
def _rewritten(program: Program) -> Program:
    def smooth(*inputs: Array) -> list[Array]:
        return [y.array for y in interpret(with_work_shared(program), map(_Value, inputs), _step)]

    return build(smooth, program.input_types)


def _step(equation: Equation, operands: list[_Value]) -> Sequence[_Value]:
    results = apply(equation, [x.array for x in operands])
    is_kinked = equation.primitive.square or any(x.square for x in operands)
    if not is_kinked or len(results) != 1 or kind_of(results[0].dtype) != "f":
        return list(map(_Value, results))
    return [_followed(equation, operands, results[0])]


def _followed(equation: Equation, operands: list[_Value], y: Array) -> _Value:
    """The result `y` of an operation that has a kink, or has an operand with one."""
    primitive, params = equation.primitive, dict(equation.params)
    x, other = operands[0], operands[-1]
    if primitive is p.euclidean_length and x.square and not x.gain:
        return _Value(y, lambda: p.reduce_sum(x.squared(), **params))
    if primitive.square:
        return _Value(
            y, functools.partial(primitive.square, *(v.array for v in operands), **params)
        )
    if primitive is p.integer_power:
        return _Value(_power(x, y, params["exponent"]))
    if primitive is p.multiply and x is other:
        return _Value(_power(x, y, 2))
    if primitive is p.contract and x is other and params["left"] == params["right"]:
        squares, ones = _power(x, x.array * x.array, 2), p.full(1, x.array.type)
        return _Value(p.with_tangent_of(y, p.contract(squares, ones, **params)))
    if primitive is p.power and x.square:
        return _Value(_real_power(x, y, other.array))
    if not all(_carries(equation, k) for k, v in enumerate(operands) if v.square):
        return _Value(y)
    if primitive in _KEEP_SQUARES:
        return other._replace(array=y)

    def applied(part: Callable[[_Value], Array]) -> Callable[[], Array]:
        given = lambda v: part(v) if is_inexact(v.array.dtype) else v.array
        return lambda: apply(equation, list(map(given, operands)))[0]

    is_scaled = not _only_moves(equation) or any(v.gain for v in operands)
    return _Value(y, applied(_Value.squared), applied(_Value.squared_factor) if is_scaled else None)


def _only_moves(equation: Equation) -> bool:
    primitive = equation.primitive
    is_join = primitive is p.assemble and not equation.param("add")
    return is_join or isinstance(primitive, kinds.View | kinds.Gather) or primitive is p.convert


def _power(x: _Value, y: Array, exponent: int) -> Array:
    if exponent < 2:
        return y
    if exponent % 2:
        return _flat_at_zero(x.array == 0, y)
    twin = x.squared() if exponent == 2 else x.squared() ** (exponent // 2)
    return p.with_tangent_of(y, p.select(_takes_twin(x), twin, y) if x.gain else twin)


def _takes_twin(x: _Value) -> Array:
    """A factor's square might overflow, so the twin serves only on the kink, and if it does not."""
    if not x.gain:
        return x.array == 0
    return (x.array == 0) & (x.gain() < math.inf)


def _real_power(x: _Value, y: Array, exponent: Array) -> Array:
    flat = _flat_at_zero((x.array == 0) & (exponent > 2), y)
    twin = p.broadcast_to(x.squared(), y.shape)
    return p.with_tangent_of(y, p.select(_takes_twin(x) & (exponent == 2), twin, flat))


def _flat_at_zero(is_zero: Array, y: Array) -> Array:
    """Above the second power, the first two derivatives are 0 there."""
    return p.select(is_zero, p.stop_gradient(y), y)
