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
from funcarr.core.program import Equation, Program, Var
from funcarr.core.types import ArrayType, is_inexact
from funcarr.primitives import kinds, masks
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
        self._finite: set[Var] = set()
        self._harmless: set[Var] = set()  # the results of steps that leave a zero a zero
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
            if is_finite or (isinstance(primitive, kinds.View) and inputs[0] in self._finite):
                self._finite.update(outputs)
            return
        self.linear.append(equation)
        self.values.update(zip(outputs, self.program.types_of(outputs)))
        slopes = [v for v in known if is_inexact(self.program.types[v].dtype)]
        # A finite factor is harmless. A finite divisor may be 0.
        only_multiplies = primitive.is_sum or len(primitive.linear_in or ()) > 1
        is_harmless = not slopes or (only_multiplies and self._finite.issuperset(slopes))
        risky = not is_harmless or (
            isinstance(primitive, kinds.Library) and not primitive.masked_transpose
        )
        if is_harmless:
            self._harmless.update(outputs)
        if risky or not self.needs_mask.isdisjoint(inputs):
            self.needs_mask.update(outputs)

    def pull_back(
        self, cotangents: Iterable[Cotangent | None], into: Iterable[Cotangent | None] = ()
    ) -> list[Cotangent | None]:
        """From a cotangent for each output, those of the linear inputs, added to any `into`."""
        totals: dict[Var, Total] = {}
        types = self.program.types

        def total(var: Var) -> Total:
            if var not in totals:
                totals[var] = Total(types[var], var in self.needs_mask)
            return totals[var]

        def take(var: Var) -> Cotangent | None:
            """An empty cotangent has nothing to pass on."""
            return totals.pop(var).result() if var in totals and types[var].size else None

        for var, start in zip(self.linear_inputs, into):
            if start is not None:
                total(var).add(start)
        for var, ct in zip(self.program.outputs, cotangents, strict=True):
            if ct is not None and self._is_linear(var):
                total(var).add(ct)
        for equation in walk(reversed(self.linear), "transpose"):
            cts = list(map(take, equation.outputs))
            # Other ranks wait for a collective, even if this one has nothing to add.
            if not any(cts) and not (
                equation.primitive.has_effect and equation.primitive.transpose
            ):
                continue
            primitive, operands = equation.primitive, [self.values[v] for v in equation.inputs]
            if isinstance(primitive, kinds.FirstOrder) and primitive.adds_into and cts[0]:
                params = dict(equation.params)
                primitive.adds_into(total(equation.inputs[0]), cts[0], *operands[1:], **params)
            else:
                found = _transposed(equation, cts, operands, equation.outputs[0] in self._harmless)
                for var, ct in zip(equation.inputs, found):
                    if ct is not None and self._is_linear(var):
                        total(var).add(ct)
        return [total(var).result() for var in self.linear_inputs]


def _transposed(
    equation: Equation, cts: masks.Cotangents, operands: list[masks.Operand], keeps_zeros: bool
) -> Sequence[Cotangent | None]:
    primitive, params, ct = equation.primitive, dict(equation.params), cts[0]
    positions = [k for k, x in enumerate(operands) if is_linear(x)]
    allowed = primitive.linear_in
    is_nonlinear = allowed is not None and (len(positions) > 1 or positions[0] not in allowed)
    if primitive.transpose is None or is_nonlinear:
        raise error(
            NotImplementedError,
            f"reverse mode cannot go through {primitive} of a tangent. "
            "A rule for forward mode must be linear in its tangents.",
        )
    if not isinstance(primitive, kinds.FirstOrder):
        return primitive.transpose(cts, *operands, **params)
    if ct and isinstance(primitive, kinds.Elementwise):
        if primitive.masked_transpose:
            found = primitive.masked_transpose(primitive.transpose, ct, *operands, **params)
        else:
            found = masks.kept(ct, primitive.transpose(ct.value, *operands, **params), keeps_zeros)
        return [_as_scalar(part, x) for part, x in zip(found, operands)]
    if ct and primitive.masked_transpose:
        return primitive.masked_transpose(primitive.transpose, ct, *operands, **params)
    transpose = functools.partial(primitive.transpose, **params)
    if primitive.multiple_results:
        return masks.probed(transpose, cts, *operands)
    return masks.probed(lambda values, *xs: transpose(*values, *xs), cts, *operands)


def _as_scalar(ct: Cotangent | None, operand: masks.Operand) -> Cotangent | None:
    """An elementwise operation repeats a scalar operand, whose cotangent is therefore a sum."""
    if ct and isinstance(operand, ArrayType) and operand.ndim < ct.value.ndim:
        return masks.summed(ct, tuple(range(ct.value.ndim)))
    return ct
