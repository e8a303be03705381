"""One step of a loop in reverse, which `scan` and `while_loop` share."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array, scalar
from funcarr.core.program import Program
from funcarr.core.tracing import Mode, Trace
from funcarr.core.types import BOOL, ArrayType, Shape
from funcarr.primitives.masks import Cotangent, Cotangents, Operand
from funcarr.pytree import PyTree
from funcarr.transforms.cotangents import Packed, as_arrays, from_arrays, materialized
from funcarr.transforms.flags import chosen, cut, negated, spread
from funcarr.transforms.transpose import Transposer, are_linear


def _mask_shape(ct: Cotangent | None, type: ArrayType) -> Shape | None:
    """A cotangent that is absent is masked by one flag."""
    return (1,) * type.ndim if ct is None else ct.mask and ct.mask.flags.shape


def _joined(a: Shape | None, b: Shape | None) -> Shape | None:
    return b if a is None else a if b is None else np.broadcast_shapes(a, b)


def _packed(
    ct: Cotangent | None, type: ArrayType, mask_shape: Shape | None
) -> tuple[Array, Array | None]:
    if mask_shape is None:
        return materialized(ct, type), None
    flags = ct.mask.flags if ct and ct.mask else scalar(ct is not None, BOOL)
    return materialized(ct, type), p.broadcast_to(flags, mask_shape)


class BackwardStep:
    """Its state is a pytree of the linear carries' cotangents and the sums of the constants'.

    Masks go round the loop too, so that steps whose results are not selected add nothing. Each
    carry has the smallest mask that serves, or none. Masks that nothing reads are pruned away.
    """

    def __init__(
        self,
        body: Program,
        linear_carries: Sequence[bool],
        constants: Sequence[Operand],
        cts: Sequence[Cotangent | None],
        linear_rows: Sequence[bool] = (),
    ) -> None:
        self.body, self.linear_carries, self.constants = body, linear_carries, constants
        self.carry_types = chosen(body.input_types, linear_carries)
        self.sum_types = [x for x in constants if isinstance(x, ArrayType)]
        self.masked_sums: list[bool] = []
        carried, sums = chosen(cts, linear_carries), [None] * len(self.sum_types)
        self.mask_shapes: list[Shape | None] = [None] * len(carried)
        self.first = self._state(carried, sums)
        tried = None
        while tried != self.mask_shapes:  # a step widens the masks, until they hold what it gives
            tried = self.mask_shapes
            self._try_step(linear_rows, cts[len(linear_carries) :])
            self.first = self._state(carried, sums)

    def _try_step(self, linear_rows: Sequence[bool], row_cts: Sequence[Cotangent | None]) -> None:
        carries, rows, _ = cut(self.body.input_types, len(self.linear_carries), len(linear_rows))
        with Trace("a loop", Mode.STAGED) as trace:
            known = map(trace.argument, chosen(carries, negated(self.linear_carries)))
            given = [t if linear else trace.argument(t) for t, linear in zip(rows, linear_rows)]
            stacks, structure = pytree.flatten(list(map(as_arrays, row_cts)))
            one_row = [trace.argument(x.type.with_shape(x.shape[1:])) for x in stacks]
            row_ct: PyTree = structure.unflatten(one_row)
            self(self.first, list(known), given, row_ct)

    def _state(
        self, carried: Sequence[Cotangent | None], sums: Sequence[Cotangent | None]
    ) -> PyTree:
        needed = map(_mask_shape, carried, self.carry_types)
        self.mask_shapes = list(map(_joined, self.mask_shapes, needed))
        return (
            list(map(_packed, carried, self.carry_types, self.mask_shapes)),
            [_packed(ct, type, type.shape) for ct, type in zip(sums, self.sum_types)],
        )

    def __call__(
        self,
        state: PyTree,
        known_carries: Sequence[Array] = (),
        rows: Sequence[Operand] = (),
        row_cts: Sequence[Packed] = (),
    ) -> tuple[PyTree, list[Packed]]:
        """The state before the step, and the cotangents of the rows that are given as types."""
        carried, sums = (list(map(from_arrays, part)) for part in state)
        carries = spread(self.carry_types, self.linear_carries, known_carries)
        row_count = sum(are_linear(rows))
        transposer = Transposer(self.body, [*carries, *rows, *self.constants], repeat(True))
        given = [*spread(carried, self.linear_carries), *map(from_arrays, row_cts)]
        found = transposer.pull_back(given, into=[None] * (len(carried) + row_count) + sums)
        to_carries, to_rows, to_sums = cut(found, len(carried), row_count)
        self.masked_sums = [bool(ct and ct.mask) for ct in to_sums]
        return self._state(to_carries, to_sums), list(map(as_arrays, to_rows))

    def results(self, state: PyTree) -> tuple[Cotangents, Cotangents]:
        """From the last state, a cotangent or None for each carry and for each constant."""
        sums = [(x, flags if has else None) for (x, flags), has in zip(state[1], self.masked_sums)]
        carried = spread(map(from_arrays, state[0]), self.linear_carries)
        return carried, spread(map(from_arrays, sums), are_linear(self.constants))
