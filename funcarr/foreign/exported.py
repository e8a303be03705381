"""A funcarr function as an opaque operation of another library, with the rules that it asks for.

Reverse mode is two operations. The first gives the results, and *saves* values. The second is
linear, and reads the operands and what was saved. The other library never differentiates saved
values: they only spare work, so a higher derivative is taken of a program that does without them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from funcarr import lax
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.interpret import build, interpret
from funcarr.core.keys import computed_once
from funcarr.core.program import Program, Var
from funcarr.core.types import FLOAT64, ArrayType, is_inexact, real_dtype
from funcarr.foreign.remembered import remembered
from funcarr.primitives.masks import Cotangent
from funcarr.transforms.batch import batch_program
from funcarr.transforms.collector import collector_paused
from funcarr.transforms.cotangents import materialized
from funcarr.transforms.executables import Executables
from funcarr.transforms.flags import Flags, chosen, cut, negated, spread
from funcarr.transforms.jvp import Dual, push_forward
from funcarr.transforms.prune import prune, restrict
from funcarr.transforms.reverse import Linearized
from funcarr.transforms.split import partial_eval, residuals
from funcarr.transforms.transpose import Transposer

_WORD = np.dtype(np.uint32)


class Halves(NamedTuple):
    """`operands -> (*results, *saved)`, and `(*operands, *saved, *tangents) -> tangents`.

    The first tangents are those of the operands that move. `moving` says which results do.
    """

    first: Exported
    linear: Exported
    moving: Flags


class Exported:
    """A program, and what each transform makes of it.

    Args:
        whole: Gives a program of the same types and results that reads no saved value.
        weak: Which of the first results are Python numbers.
        is_narrow: Whether the library has no dtypes of 64 bits, so that saved values must be words.
    """

    def __init__(
        self,
        program: Program,
        whole: Callable[[], Program] | None = None,
        weak: Flags = (),
        is_narrow: bool = False,
    ) -> None:
        self.program, self._make_whole = prune(program), whole
        self.weak, self._is_narrow = weak, is_narrow

    def __repr__(self) -> str:
        return f"<{len(self.program.equations)} equations>"

    @computed_once
    def executables(self) -> Executables:
        return Executables(self.program)

    @computed_once
    def _whole(self) -> Program:
        return self._make_whole() if self._make_whole else self.program

    def _changed(self, change: Callable[[Program], Program], weak: Flags = ()) -> Exported:
        whole = (lambda: change(self._whole)) if self._make_whole else None
        with collector_paused():
            return Exported(change(self.program), whole, weak, self._is_narrow)

    @remembered
    def batched(self, size: int, batched: Flags) -> tuple[Exported, Flags]:
        """For a batch along the first axes, and which results are batched."""
        flags = batch_program(self.program, size, batched)[1]
        if self._make_whole:  # the two programs must agree
            flags = (True,) * len(flags)
        return self._changed(lambda x: batch_program(x, size, batched, flags)[0], self.weak), flags

    @remembered
    def transposed(self, linear: Flags, given: Flags) -> Exported:
        """From the other operands and the given results' cotangents, those of the linear ones."""
        return self._changed(lambda program: _transposed(program, linear, given))

    @remembered
    def pushed(self, moving: Flags) -> Exported:
        """From the operands and the tangents of those that move, those of the inexact results."""
        program = self._whole

        def push(*flat: Array) -> list[Array]:
            operands, tangents = cut(flat, len(moving))
            duals = push_forward(program, map(Dual, operands, spread(tangents, moving)))
            return [p.zeros(y.type) if t is None else t for y, t in duals if is_inexact(y.dtype)]

        types = program.input_types + chosen(program.input_types, moving)
        return Exported(prune(build(push, types), effects=False), is_narrow=self._is_narrow)

    @remembered
    def halves(self, moving: Flags) -> Halves:
        with collector_paused():
            split = _Split(self._whole, moving, self._is_narrow)
            first = Exported(split.first(), None, self.weak, self._is_narrow)
            whole = functools.partial(split.linear, split.unrepeatable)
            linear = Exported(split.linear(split.saved), whole, (), self._is_narrow)
        return Halves(first, linear, split.linearized.moving_outputs)


def _transposed(program: Program, linear: Flags, given: Flags) -> Program:
    separated = prune(partial_eval(program, linear)[0], effects=False)
    types, others = (chosen(program.input_types, flags) for flags in (linear, negated(linear)))

    def pull(*flat: Array) -> list[Array]:
        known, cotangents = cut(flat, len(others))
        transposer = Transposer(separated, spread(types, linear, known))
        found = transposer.pull_back(spread(map(Cotangent, cotangents), given))
        return list(map(materialized, found, types))

    return build(pull, others + chosen(program.output_types, given))


class _Split:
    """A program's derivative. Operands are not saved, nor is what follows from constants alone."""

    def __init__(self, program: Program, moving: Flags, is_narrow: bool) -> None:
        reordered = chosen(program.inputs, moving) + chosen(program.inputs, negated(moving))
        self.linearized = linearized = Linearized(program.with_inputs(reordered), sum(moving))
        self._joint = joint = linearized.program
        moved, at_rest = cut(linearized.inputs, sum(moving))
        self._operands, self._is_narrow = spread(moved, moving, at_rest), is_narrow
        waiting = joint.dependents(linearized.tangent_inputs)
        known = tuple(e for e in joint.equations if waiting.isdisjoint(e.outputs))
        self._known = replace(joint, equations=known)
        effects = (e for e in known if e.primitive.has_effect and not e.primitive.transpose)
        self.unrepeatable = [v for e in effects for v in e.outputs]
        computed = joint.dependents([*self._operands, *self.unrepeatable]) - {*self._operands}
        needed = residuals(joint, linearized.tangent_inputs, joint.outputs)
        self.saved = [v for v in dict.fromkeys(needed + self.unrepeatable) if v in computed]

    def first(self) -> Program:
        values = self.linearized.values
        program = restrict(self._known, self._operands, values + self.saved)

        def save(*operands: Array) -> list[Array]:
            results, saved = cut(interpret(program, operands), len(values))
            return [*results, *(_packed(p.stop_gradient(x), self._is_narrow) for x in saved)]

        return build(save, program.input_types)

    def linear(self, read: Sequence[Var]) -> Program:
        """It reads these of the saved values, and computes the others again."""
        joint, tangents = self._joint, self.linearized.tangent_inputs
        program = restrict(joint, [*self._operands, *read, *tangents], joint.outputs, effects=False)

        def push(*flat: Array) -> list[Array]:
            operands, packed, moves = cut(flat, len(self._operands), len(self.saved))
            given = dict(zip(self.saved, packed))
            saved = (_unpacked(given[v], joint.types[v]) for v in read)
            return interpret(program, [*operands, *saved, *moves])

        packed = [_packed_type(joint.types[v], self._is_narrow) for v in self.saved]
        return build(push, [*joint.types_of(self._operands), *packed, *joint.types_of(tangents)])


def _packed_type(type: ArrayType, is_narrow: bool) -> ArrayType:
    if is_narrow and real_dtype(type.dtype).itemsize == 8:
        return ArrayType((*type.shape, type.dtype.itemsize // 4), _WORD)
    return type


def _packed(x: Array, is_narrow: bool) -> Array:
    if _packed_type(x.type, is_narrow) == x.type:
        return x
    parts = [x.real, x.imag] if x.dtype.kind == "c" else [x]
    return p.concatenate([lax.bitcast_convert_type(part, _WORD) for part in parts], x.ndim)


def _unpacked(x: Array, type: ArrayType) -> Array:
    if x.type == type:
        return x
    if type.dtype.kind != "c":
        return lax.bitcast_convert_type(x, type.dtype)
    return lax.complex(*(lax.bitcast_convert_type(x[..., k : k + 2], FLOAT64) for k in (0, 2)))
