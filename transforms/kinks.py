"""True second derivatives for the powers of absolute values and lengths.

At 0 the chain rule cannot give them: it multiplies the slope of the kink by itself. So before a
program is differentiated, each such power takes its derivatives from a twin that has no kink, as
`abs(x) ** 2` does from `x ** 2`. The kink may be scaled or rearranged on the way to the power.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.interpret import apply, build, interpret
from funcarr.core.primitive import Kind
from funcarr.core.program import Equation, Program, Var
from funcarr.core.types import is_inexact, kind_of

__all__ = ["has_kinks", "with_penalties", "with_smooth_powers"]

_SUMS = {p.add, p.accumulate, p.subtract, p.select, p.assemble, p.scatter_add, p.scatter_set}


class _Value(NamedTuple):
    """An array. If it has a kink at 0, `square` makes its square without one."""

    array: Array
    square: Callable[[], Array] | None = None
    is_scaled: bool = False

    def squared(self) -> Array:
        return self.square() if self.square else self.array**2


def has_kinks(program: Program) -> bool:
    """Whether it takes an absolute value or a length anywhere."""
    return any(
        e.primitive.square or any(map(has_kinks, e.subprograms())) for e in program.equations
    )


def with_penalties(program: Program) -> Program:
    """A whole function, with each `abs` that it is linear in marked as a `penalty`."""
    kinks = [e.outputs[0] for e in program.equations if e.primitive.square]
    if not kinks:
        return program
    kinked, curved, equations = program.dependents(kinks), set[Var](), []
    for equation in reversed(program.equations):
        if not curved.isdisjoint(equation.outputs) or not _is_straight(equation, kinked):
            curved.update(equation.inputs)
        is_real = (
            equation.primitive is p.absolute
            and kind_of(program.types[equation.inputs[0]].dtype) == "f"
        )
        if is_real and curved.isdisjoint(equation.outputs):
            equation = equation._replace(primitive=p.penalty)
        equations.append(equation)
    return replace(program, equations=tuple(equations[::-1]))


def _is_straight(equation: Equation, kinked: set[Var]) -> bool:
    """Whether it has no second derivative in those of its operands that come from a kink."""
    primitive, positions = (
        equation.primitive,
        [k for k, v in enumerate(equation.inputs) if v in kinked],
    )
    if primitive in _SUMS or primitive is p.with_tangent_of or not primitive.is_differentiable:
        return True
    if primitive is p.multiply or primitive is p.contract:
        return len(positions) < 2
    return (
        bool(primitive.transpose)
        and primitive.kind not in (Kind.CONTROL, Kind.LIBRARY)
        and positions in ([], [0])
    )


def with_smooth_powers(program: Program) -> Program:
    """A program with the same values."""
    return _rewritten(program) if any(e.primitive.square for e in program.equations) else program


@functools.lru_cache(64)
def _rewritten(program: Program) -> Program:
    def smooth(*inputs: Array) -> list[Array]:
        return [y.array for y in interpret(program, map(_Value, inputs), _step)]

    return build(smooth, program.input_types)


def _step(equation: Equation, operands: list[_Value]) -> Sequence[_Value]:
    primitive, params, arrays = (
        equation.primitive,
        dict(equation.params),
        [x.array for x in operands],
    )
    results = apply(equation, arrays)
    if primitive.square and is_inexact(results[0].dtype):
        return [_Value(results[0], functools.partial(primitive.square, *arrays, **params))]
    if not any(x.square for x in operands) or results[0].dtype.kind not in "fV":
        return list(map(_Value, results))
    x, other, y = operands[0], operands[-1], results[0]
    if primitive is p.integer_power:
        return [_Value(_power(x, y, params["exponent"]))]
    if primitive is p.multiply and x.array is other.array:
        return [_Value(_power(x, y, 2))]
    if primitive is p.power and x.square:
        return [_Value(_real_power(x, y, other.array))]
    if primitive is p.negative:
        return [x._replace(array=y)]
    if primitive is p.with_tangent_of:
        return [other._replace(array=y)]
    is_scaling = primitive is p.multiply or (primitive is p.divide and not other.square)
    if is_scaling or primitive is p.convert or primitive.kind is Kind.VIEW:
        square = lambda: apply(equation, [v.squared() for v in operands])[0]
        return [_Value(y, square, is_scaling or x.is_scaled)]
    return list(map(_Value, results))


def _power(x: _Value, y: Array, exponent: int) -> Array:
    if exponent < 2:
        return y
    if exponent % 2:
        return _flat_at_zero(x.array == 0, y)
    twin = x.squared() if exponent == 2 else x.squared() ** (exponent // 2)
    # Squaring the factors one by one might overflow, so it is done only where it is needed.
    return p.with_tangent_of(y, p.select(x.array == 0, twin, y) if x.is_scaled else twin)


def _real_power(x: _Value, y: Array, exponent: Array) -> Array:
    is_zero, flat = x.array == 0, _flat_at_zero((x.array == 0) & (exponent > 2), y)
    return p.with_tangent_of(
        y, p.select(is_zero & (exponent == 2), p.broadcast_to(x.squared(), y.shape), flat)
    )


def _flat_at_zero(is_zero: Array, y: Array) -> Array:
    """Above the second power, the first two derivatives are 0 there."""
    return p.select(is_zero, p.stop_gradient(y), y)
