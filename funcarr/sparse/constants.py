"""The values in a program that do not depend on its argument: what a pattern assumes of them."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from funcarr import primitives as p
from funcarr.core.primitive import quiet_context
from funcarr.core.program import Equation, Program, Var
from funcarr.core.types import NDArray
from funcarr.primitives import kinds

__all__ = ["Constants", "Facts"]

Facts: TypeAlias = dict[tuple[Var, bool], NDArray]
"""By variable and exactness: its value, or else where it is not zero."""

_SEARCH_DEPTH = 6


class Constants:
    """Evaluates constants on demand. A pattern holds for as long as the `facts` that it read do."""

    def __init__(self, program: Program, given: Mapping[Var, Callable[[], NDArray]]) -> None:
        self.program, self._given = program, given
        self.facts: Facts = {}
        self._values: dict[Var, NDArray] = {}
        self._makers = {v: e for e in program.equations for v in e.outputs}
        self.known, self._changeable = set(given), program.dependents(given)
        for e in program.equations:
            is_plain = not isinstance(e.primitive, kinds.Control) and not e.has_effect
            if is_plain and e.primitive is not p.uninitialized and self.known.issuperset(e.inputs):
                self.known.update(e.outputs)

    def agree(self, facts: Facts) -> bool:
        """Whether these facts, read from other values of the inputs, hold for these too."""
        return all(_same_bits(self._fact(*key), value) for key, value in facts.items())

    def value(self, var: Var, exact: bool = True) -> NDArray:
        """The value of a variable that is `known`, or if not `exact`, where it is not zero."""
        fact = self._fact(var, exact)
        if var in self._changeable:
            self.facts[var, exact] = fact
        return fact

    def support(self, var: Var, depth: int = _SEARCH_DEPTH) -> NDArray | None:
        """Where any variable may be other than zero. None stands for everywhere."""
        if var in self.known:
            nonzero = self.value(var, exact=False)
            return None if nonzero.all() else nonzero
        if not depth or var not in self._makers:
            return None
        primitive, inputs, params, _ = self._makers[var]
        found: NDArray | None = None
        if primitive is p.multiply or primitive is p.gate:
            a, b = (self.support(v, depth - 1) for v in inputs)
            found = b if a is None else a if b is None else a & b
        elif primitive in (p.divide, p.negative, p.convert) or isinstance(primitive, kinds.View):
            found = self.support(inputs[0], depth - 1)
            if found is not None and isinstance(primitive, kinds.View):
                found = primitive.evaluate(found, **dict(params))
        return None if found is None else np.broadcast_to(found, self.program.types[var].shape)

    def _fact(self, var: Var, exact: bool) -> NDArray:
        pending = [var]
        while pending:
            if (top := pending[-1]) in self._values:
                pending.pop()
            elif top in self._given:
                self._values[top] = self._given[top]()
            elif missing := [v for v in self._makers[top].inputs if v not in self._values]:
                pending += missing
            else:
                self._evaluate(self._makers[top])
        return self._values[var] if exact else np.asarray(self._values[var] != 0)

    def _evaluate(self, equation: Equation) -> None:
        primitive, inputs, params, outputs = equation
        operands = [self._values[v] for v in inputs]
        if primitive is p.check:  # it may be in a branch that is never taken
            result = operands[0]
        else:
            result = quiet_context().run(primitive.evaluate, *operands, **dict(params))
        self._values.update(zip(outputs, map(np.asarray, primitive.as_list(result))))


def _same_bits(a: NDArray, b: NDArray) -> bool:
    return a.tobytes() == b.tobytes()
