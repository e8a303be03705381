"""Running the linear part of a program backwards."""

import functools
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.interpret import apply, walk
from funcarr.core.primitive import Kind
from funcarr.core.program import Equation, Program, Var
from funcarr.core.types import ArrayType, is_inexact
from funcarr.primitives import masks
from funcarr.primitives.masks import Cotangent
from funcarr.primitives.rules import is_linear
from funcarr.transforms.cotangents import Total


def are_linear(operands: Sequence[Array | ArrayType]) -> list[bool]:
    return list(map(is_linear, operands))


class Transposer:
    """A separated program, with its known part applied and its linear part ready to reverse.

    An argument that the program is linear in is given as its type. The cotangents of those that
    `masked_inputs` flags keep their masks, for the program around this one.
    """

    def __init__(
        self,
        program: Program,
        arguments: Iterable[Array | ArrayType],
        masked_inputs: Iterable[bool] = (),
    ) -> None:
        self.program = program
        self.values: dict[Var, Any] = dict(zip(program.inputs, arguments, strict=True))
        self.linear_inputs = [v for v in program.inputs if self._is_linear(v)]
        self.linear: list[Equation] = []
        # A mask matters only to a cotangent that is yet to meet a slope that might not be finite.
        self.needs_mask = set(compress(self.linear_inputs, masked_inputs))
        self._harmless: set[Var] = set()
        for equation in walk(program.equations):
            self._visit(equation)

    def _is_linear(self, var: Var) -> bool:
        return isinstance(self.values[var], ArrayType)

    def _visit(self, equation: Equation) -> None:
        primitive, inputs, _, outputs = equation
        known = [v for v in inputs if not self._is_linear(v)]
        if len(known) == len(inputs):
            self.values.update(zip(outputs, apply(equation, [self.values[v] for v in inputs])))
            is_finite = primitive is p.constant and np.isfinite(equation.param("value").value).all()
            if is_finite or (primitive is p.broadcast and inputs[0] in self._harmless):
                self._harmless.update(outputs)
            return
        self.linear.append(equation)
        self.values.update(zip(outputs, self.program.types_of(outputs)))
        slopes = [v for v in known if is_inexact(self.program.types[v].dtype)]
        is_opaque = primitive.kind is Kind.LIBRARY and not primitive.masked_transpose
        risky = is_opaque or primitive is p.divide or not self._harmless.issuperset(slopes)
        if risky or not self.needs_mask.isdisjoint(inputs):
            self.needs_mask.update(outputs)

    def pull_back(
        self, cotangents: Iterable[Cotangent | None], into: Iterable[Cotangent | None] = ()
    ) -> list[Cotangent | None]:
        """From a cotangent for each output, those of the linear inputs, added to any `into`."""
        totals: dict[Var, Total] = {}

        def total(var: Var) -> Total:
            if var not in totals:
                totals[var] = Total(self.program.types[var], var in self.needs_mask)
            return totals[var]

        for var, start in zip(self.linear_inputs, into):
            if start is not None:
                total(var).add(start)
        for var, ct in zip(self.program.outputs, cotangents, strict=True):
            if ct is not None and self._is_linear(var):
                total(var).add(ct)
        for equation in walk(reversed(self.linear), "transpose"):
            cts = [totals.pop(v).result() if v in totals else None for v in equation.outputs]
            # Other ranks wait for a collective, even if this one has nothing to add.
            if not any(cts) and not (
                equation.primitive.has_effect and equation.primitive.transpose
            ):
                continue
            operands, first = [self.values[v] for v in equation.inputs], cts[0]
            if equation.primitive is p.take_window and first:
                total(equation.inputs[0]).add_in_window(first, equation.param("window"))
            elif equation.primitive is p.gather and first:
                total(equation.inputs[0]).add_at(first, operands[1:], equation.param("batch"))
            else:
                for var, ct in zip(equation.inputs, _transposed(equation, cts, operands)):
                    if ct is not None and self._is_linear(var):
                        total(var).add(ct)
        return [total(var).result() for var in self.linear_inputs]


def _transposed(equation: Equation, cts: list[Any], operands: list[Any]) -> Sequence[Any]:
    primitive, params, ct = equation.primitive, dict(equation.params), cts[0]
    is_product = primitive in (p.multiply, p.contract) and isinstance(operands[0], ArrayType)
    is_nonlinear = (is_product or primitive is p.divide) and isinstance(operands[1], ArrayType)
    if primitive.transpose is None or is_nonlinear:
        raise error(
            NotImplementedError,
            f"reverse mode cannot go through {primitive} of a tangent. "
            "A rule for forward mode must be linear in its tangents.",
        )
    if primitive.kind is Kind.CONTROL:
        return primitive.transpose(cts, *operands, **params)  # type: ignore[no-any-return]
    if primitive.kind is Kind.ELEMENTWISE:
        rule = primitive.masked_transpose or masks.kept
        found = rule(primitive.transpose, ct, *operands, **params)
        return [_as_scalar(part, x) for part, x in zip(found, operands)]
    if primitive.masked_transpose:
        return primitive.masked_transpose(primitive.transpose, ct, *operands, **params)  # type: ignore[no-any-return]
    transpose = functools.partial(primitive.transpose, **params)
    if primitive.multiple_results:
        return masks.probed(transpose, cts, *operands)
    return masks.probed(lambda values, *xs: transpose(*values, *xs), cts, *operands)


def _as_scalar(ct: Cotangent | None, operand: masks.Operand) -> Cotangent | None:
    """An elementwise operation repeats a scalar operand, whose cotangent is therefore a sum."""
    if ct and isinstance(operand, ArrayType) and operand.ndim < ct.value.ndim:
        return masks.summed(ct, tuple(range(ct.value.ndim)))
    return ct
