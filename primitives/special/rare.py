"""Careful formulas, for the few elements at which a plain one would overflow or cancel.

`careful(condition, plain, *operands)` means `select(condition, formula(*operands), plain)`. The
formula is written once, in elementwise primitives. It runs in double precision, and only where
the condition holds. Its derivatives of any order are formulas of the same kind.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.interpret import apply, build, interpret
from funcarr.core.primitive import Sample, sample
from funcarr.core.program import Equation, Program
from funcarr.core.types import FLOAT64, ArrayType, DType, NDArray
from funcarr.primitives import rules
from funcarr.primitives.elementwise import mixed_elementwise
from funcarr.primitives.reference import as_numpy_function
from funcarr.primitives.rules import Operation, Tangents
from funcarr.scalar import expr, formats
from funcarr.scalar.expr import Expr
from funcarr.scalar.routine import Routine

__all__ = ["by_precision", "mended", "rare"]

_Dual = tuple[Array, Array | None]


def by_precision(x: Array, single: float, double: float) -> float:
    """A threshold that suits the dtype of `x`."""
    return double if x.dtype == FLOAT64 else single


def mended(careful: Operation, condition: Array, plain: Array, *operands: Array) -> Array:
    """`plain`, or the careful formula where the condition holds. The arguments are broadcast."""
    given = condition, plain, *operands
    shape = np.broadcast_shapes(*(x.shape for x in given))
    return careful(*(p.broadcast_to(x, shape) if x.ndim else x for x in given), slopes=())


def _pushed(equation: Equation, operands: list[_Dual]) -> list[_Dual]:
    primitive, params = equation.primitive, dict(equation.params)
    values, tangents = [x for x, _ in operands], [t for _, t in operands]
    if primitive.joint_jvp and any(t is not None for t in tangents):
        return [primitive.joint_jvp(values, tangents, **params)]
    (y,) = apply(equation, values)
    active = [(rule, t) for rule, t in zip(primitive.jvp, tangents) if rule and t is not None]
    parts = [x for rule, t in active if (x := rule(t, y, *values, **params)) is not None]
    return [(y, functools.reduce(p.add, parts) if parts else None)]


def _slope(program: Program, position: int) -> Program:
    def slope(*operands: Array) -> list[Array]:
        duals = [(x, p.like(1, x) if k == position else None) for k, x in enumerate(operands)]
        ((y, tangent),) = interpret(program, duals, _pushed)
        return [p.like(0, y) if tangent is None else tangent]

    return build(slope, program.input_types)


def _lowered(equation: Equation, operands: list[Expr]) -> list[Expr]:
    if equation.primitive is p.constant:
        value = equation.param("value").value
        return [expr.const(value, value.dtype)]
    if expand := equation.primitive.expand:
        types = [ArrayType((), x.dtype) for x in operands]
        expanded = build(lambda *xs: [expand(*xs, **dict(equation.params))], types)
        return interpret(expanded, operands, _lowered)
    assert equation.primitive.lower
    return [equation.primitive.lower(*operands, **dict(equation.params))]


def _dtype(condition: ArrayType, *values: ArrayType, slopes: tuple[int, ...]) -> DType:
    rules.require_dtype("a careful formula", "b", condition)
    rules.require_dtype("a careful formula", "f", *values)
    return values[0].dtype


def rare(
    name: str, formula: Callable[..., Array], *domains: tuple[float, float], generated: bool = True
) -> Operation:
    """Declare a careful formula. Its parameter `slopes` lists the operands to differentiate in.

    Args:
        domains: For each of the formula's operands, where its samples are drawn from.
        generated: Whether compiled code gets a routine for it, or else evaluates it on NumPy.
    """

    @functools.lru_cache(64)
    def program(slopes: tuple[int, ...]) -> Program:
        if slopes:
            return _slope(program(slopes[:-1]), slopes[-1])
        return build(lambda *xs: [formula(*xs)], [ArrayType((), FLOAT64)] * len(domains))

    @functools.lru_cache(64)
    def on_numpy(slopes: tuple[int, ...]) -> Callable[..., NDArray]:
        return as_numpy_function(program(slopes), single=True)

    @functools.lru_cache(64)
    def routine(slopes: tuple[int, ...]) -> Routine:
        def body(*operands: Expr) -> Expr:
            wide = [formats.convert(x, FLOAT64) for x in operands]
            return formats.convert(interpret(program(slopes), wide, _lowered)[0], operands[0].dtype)

        body.__name__ = "_".join([name, *map(str, slopes)])
        return Routine(body)

    def evaluate(
        condition: NDArray, plain: NDArray, *operands: NDArray, slopes: tuple[int, ...]
    ) -> NDArray:
        shape = plain.shape or max([x.shape for x in (condition, *operands)])
        if not np.count_nonzero(condition):
            return plain if plain.shape == shape else np.full(shape, plain)
        result, chosen = np.full(shape, plain), condition if condition.ndim else ...
        wide = [np.asarray(x[chosen] if x.ndim else x, float) for x in operands]
        result[chosen] = on_numpy(slopes)(*wide)
        return result

    def lower(condition: Expr, plain: Expr, *operands: Expr, slopes: tuple[int, ...]) -> Any:
        if condition.op == "const" and not condition.attr:
            return plain
        if not generated or formats.is_half(plain.dtype):
            return NotImplemented
        return routine(slopes).rarely(condition, operands, plain)

    def jvp(
        values: Sequence[Array], tangents: Tangents, slopes: tuple[int, ...]
    ) -> tuple[Array, Array]:
        (condition, _, *operands), zero = values, p.like(0, values[1])
        parts = [
            t * primitive(condition, zero, *operands, slopes=tuple(sorted([*slopes, k])))
            for k, t in enumerate(tangents[2:])
            if t is not None
        ]
        careful = functools.reduce(p.accumulate, parts) if parts else zero
        tangent = p.select(condition, careful, zero if tangents[1] is None else tangents[1])
        return primitive(*values, slopes=slopes), tangent

    def samples(rng: np.random.Generator) -> list[Sample]:
        def drawn(dtype: str) -> list[NDArray]:
            values = [rules.random_array(rng, (9,), dtype, d) for d in [(0, 1), *domains]]
            return [np.arange(9) % 3 > 0, *values]

        return [sample(*drawn("f8"), slopes=()), sample(*drawn("f4"), slopes=(0,))]

    primitive = mixed_elementwise(
        name, _dtype, evaluate, lower, joint_jvp=jvp, samples=samples, costly=True
    )
    return primitive
