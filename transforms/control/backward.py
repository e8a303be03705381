"""One step of a loop in reverse, which `scan` and `while_loop` share."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

from funcarr import primitives as p
from funcarr.core.program import Program
from funcarr.core.types import ArrayType
from funcarr.transforms.cotangents import Cotangent, as_arrays, flags_of, from_arrays, materialized
from funcarr.transforms.flags import chosen, cut, spread
from funcarr.transforms.transpose import Transposer


def are_linear(operands: Sequence[Any]) -> list[bool]:
    return [isinstance(x, ArrayType) for x in operands]


def _packed(cts: Sequence[Any], types: Sequence[ArrayType], masked: bool) -> list[Any]:
    return [(materialized(ct, t), flags_of(ct, t) if masked else None) for ct, t in zip(cts, types)]


def _selects(body: Program) -> bool:
    return any(e.primitive is p.select or any(e.subprograms()) for e in body.equations)


class BackwardStep:
    """Its state is a pytree of the linear carries' cotangents and the sums of the constants'.

    If anything is masked, masks go round the loop too, so that steps whose results are not
    selected add nothing. Masks of rows and constants are pruned away unless something reads them.
    """

    def __init__(
        self,
        body: Program,
        linear_carries: Sequence[bool],
        constants: Sequence[Any],
        cts: Sequence[Cotangent | None],
    ) -> None:
        self.body, self.linear_carries, self.constants = body, linear_carries, constants
        self.carry_types = chosen(body.input_types, linear_carries)
        self.sum_types = chosen(constants, are_linear(constants))
        self.masked = _selects(body) or any(ct and ct.mask for ct in cts)
        self.masked_sums: list[bool] = []
        self.first = self._state(chosen(cts, linear_carries), [None] * len(self.sum_types))

    def _state(self, carried: Sequence[Any], sums: Sequence[Any]) -> Any:
        return _packed(carried, self.carry_types, self.masked), _packed(sums, self.sum_types, True)

    def __call__(
        self,
        state: Any,
        known_carries: Sequence[Any] = (),
        rows: Sequence[Any] = (),
        row_cts: Sequence[Any] = (),
    ) -> tuple[Any, list[Any]]:
        """The state before the step, and the cotangents of the rows that are given as types."""
        carried, sums = (list(map(from_arrays, part)) for part in state)
        carries, row_count = (
            spread(self.carry_types, self.linear_carries, known_carries),
            sum(are_linear(rows)),
        )
        transposer = Transposer(self.body, [*carries, *rows, *self.constants], repeat(True))
        given = [*spread(carried, self.linear_carries), *map(from_arrays, row_cts)]
        found = transposer.pull_back(given, into=[None] * (len(carried) + row_count) + sums)
        to_carries, to_rows, to_sums = cut(found, len(carried), row_count)
        self.masked_sums = [bool(ct and ct.mask) for ct in to_sums]
        return self._state(to_carries, to_sums), list(map(as_arrays, to_rows))

    def results(self, state: Any) -> tuple[list[Any], list[Any]]:
        """From the last state, a cotangent or None for each carry and for each constant."""
        sums = [(x, flags if has else None) for (x, flags), has in zip(state[1], self.masked_sums)]
        carried = spread(map(from_arrays, state[0]), self.linear_carries)
        return carried, spread(map(from_arrays, sums), are_linear(self.constants))
