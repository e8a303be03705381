"""A NumPy interpreter that knows, for each NaN and infinity, the operation that made it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from funcarr import primitives as p
from funcarr.core.interpret import build
from funcarr.core.program import Equation, Program
from funcarr.core.types import ArrayType, NDArray, is_inexact
from funcarr.debug.origins import Located, Origin
from funcarr.debug.spread import feeding
from funcarr.primitives import kinds
from funcarr.transforms.control.cond import cond
from funcarr.transforms.control.scan import scan
from funcarr.transforms.control.while_loop import while_loop
from funcarr.transforms.flags import cut

__all__ = ["Interpreter", "Value"]

# A blame is 0, or an even number that is higher for an earlier fault, plus 1 once it has gone
# through a backward pass. As a rank, any NaN goes before any infinity, and the innocent come last.
_INNOCENT, _FIRST_FAULT, _IS_NAN = 1, 1 << 40, 1 << 41

_ADVICE = {
    "eigh": "Eigenvectors have no slope where eigenvalues repeat. If they only serve to build a "
    "function of the matrix or a projector, use `funcarr.scipy.linalg.funm(a, f, hermitian=True)`. "
}


class Value(NamedTuple):
    """An array, and a blame for each element unless none has any."""

    data: NDArray
    blame: NDArray | None = None

    def row(self, t: int) -> "Value":
        return Value(self.data[t], None if self.blame is None else self.blame[t])

    def ranks(self) -> NDArray:
        """For each element, 0 if it is finite, and otherwise more the sooner it is to blame."""
        if not is_inexact(self.data.dtype):
            return np.zeros(self.data.shape, np.int64)
        level = _INNOCENT if self.blame is None else np.maximum(self.blame, _INNOCENT)
        return np.where(np.isfinite(self.data), 0, level + _IS_NAN * np.isnan(self.data))


class _Fault(NamedTuple):
    primitive: str
    origin: Origin
    made: str


def _beside_fill(operands: Sequence[Value]) -> Value | None:
    """For a selection between a constant that is not finite and something else, the latter."""
    for fill, other in (operands[:0:-1], operands[1:]):
        if fill.blame is None and not fill.data.ndim and not np.isfinite(fill.data):
            return other
    return None


class Interpreter:
    """Runs programs on `Value`s. Floating-point warnings are the caller's to silence."""

    def __init__(self) -> None:
        self._blames: dict[_Fault, int] = {}

    def explain(self, blame: int) -> str:
        """What happened, for one element's blame."""
        primitive, origin, made = list(self._blames)[(_FIRST_FAULT - (blame & ~1)) // 2]
        if origin.role == "value":
            return f"`{primitive}` made {made} in the forward pass\n  at {origin.line}"
        is_backward = origin.role == "transpose" or blame & 1
        where = "the backward pass" if is_backward else "forward-mode differentiation"
        if origin.operation is None:
            return f"`{primitive}` made {made} in {where}\n  at {origin.line}"
        return (
            f"the derivative of `{origin.operation}` made {made} in {where}, in a `{primitive}`. "
            f"{_ADVICE.get(origin.operation, '')}The forward line is\n  at {origin.line}"
        )

    def run(self, program: Program, arguments: Sequence[Value], around: Origin) -> list[Value]:
        """The outputs. An equation that has no origin takes that of what is `around` it."""
        values = dict(zip(program.inputs, arguments, strict=True))
        for step, dying in zip(program.equations, program.last_uses()):
            origin = step.origin if isinstance(step, Located) else around
            operands = [values[v] for v in step.inputs]
            values.update(zip(step.outputs, self.apply(step, operands, origin)))
            for var in dying:
                del values[var]
        return [values[v] for v in program.outputs]

    def apply(self, step: Equation, operands: list[Value], origin: Origin) -> list[Value]:
        """The results of one operation."""
        primitive, params = step.primitive, dict(step.params)
        if primitive is scan:
            return self._scan(operands, origin, **params)
        if primitive is while_loop:
            carry, constants = cut(operands, len(params["body"].outputs))
            while carry[0].data.any():
                carry = self.run(params["body"], [*carry, *constants], origin)
            return list(carry)
        if primitive is cond:
            return self.run(params["branches"][operands[0].data], operands[1:], origin)
        if isinstance(primitive, kinds.Control) and (expand := primitive.expand):
            program = params.get("program") or build(
                lambda *xs: primitive.as_list(expand(*xs, **params)),
                [ArrayType(x.data.shape, x.data.dtype) for x in operands],
            )
            return self.run(program, operands, origin)
        results = primitive.as_list(primitive.evaluate(*[x.data for x in operands], **params))
        return [Value(y, self._blame(step, operands, y, origin)) for y in map(np.asarray, results)]

    def _blame(
        self, step: Equation, operands: list[Value], y: NDArray, origin: Origin
    ) -> NDArray | None:
        """Each element of `y` inherits the blame of what feeds it, or is a new fault."""
        primitive = step.primitive
        if isinstance(primitive, kinds.Source) or not is_inexact(y.dtype) or np.isfinite(y).all():
            return None
        data, ranks = [np.asarray(x.data) for x in operands], [x.ranks() for x in operands]
        name, fed = primitive.name, feeding(primitive, dict(step.params), data, ranks, y)
        if primitive is p.select and origin.fills and (other := _beside_fill(operands)):
            # The constant is funcarr's own, so it is as if the formula beside it had made this.
            name, fed = origin.fills, np.where(np.isinf(y) & np.isnan(other.data), 0, other.ranks())
        level, is_finite = fed & ~_IS_NAN, np.isfinite(y)
        blame = np.where(is_finite | (level <= _INNOCENT), 0, level | (origin.role == "transpose"))
        new_nan = np.isnan(y) & (fed <= _INNOCENT)
        new_infinity = np.isinf(y) & (fed == 0) & ~new_nan
        for made, where in (("an infinity", new_infinity), ("a NaN", new_nan)):
            if where.any():
                fresh = _FIRST_FAULT - 2 * len(self._blames)
                blame[where] = self._blames.setdefault(_Fault(name, origin, made), fresh)
        return blame if blame.any() else None

    def _scan(
        self,
        operands: list[Value],
        origin: Origin,
        body: Program,
        length: int,
        carries: int,
        slices: int,
        reverse: bool,
    ) -> list[Value]:
        carry, sliced, constants = cut(operands, carries, slices)
        stacks = [np.empty((length, *t.shape), t.dtype) for t in body.output_types[carries:]]
        blames = [np.zeros(stack.shape, np.int64) for stack in stacks]
        for t in range(length)[:: -1 if reverse else 1]:
            inputs = [*carry, *(x.row(t) for x in sliced), *constants]
            carry, rows = cut(self.run(body, inputs, origin), carries)
            for stack, blame, row in zip(stacks, blames, rows):
                stack[t], blame[t] = row.data, 0 if row.blame is None else row.blame
        return [*carry, *(Value(y, b if b.any() else None) for y, b in zip(stacks, blames))]
