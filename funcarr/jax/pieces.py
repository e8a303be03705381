"""A traced JAX function of flat arrays, and what JAX's own transforms make of it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from funcarr.core.array import Array, scalar
from funcarr.core.interpret import build
from funcarr.core.keys import computed_once
from funcarr.core.modes import outside_traces
from funcarr.core.program import Program
from funcarr.core.types import BOOL, NDArray, is_inexact
from funcarr.foreign.remembered import remembered
from funcarr.jax.choices import Settled, equations_in
from funcarr.jax.native import translation
from funcarr.jax.records import noted
from funcarr.jax.translation import stand_in, traced
from funcarr.jax.trees import as_words
from funcarr.jax.values import Aval, type_of
from funcarr.transforms.control import host
from funcarr.transforms.flags import Flags, chosen, cut, negated, spread
from funcarr.transforms.runner import Runner

Values = Sequence[Any]


class Halves(NamedTuple):
    """`operands -> (*results, *saved)`, and `(*saved, *tangents) -> tangents`."""

    first: Piece
    linear: Piece


class Piece:
    """Its operands and results are plain arrays. Every inexact result has a tangent.

    Attributes:
        is_guarded: Whether it holds a branch that must stay one, to keep a loop or callback idle.
    """

    def __init__(self, name: str, jaxpr: ClosedJaxpr, is_guarded: bool = False) -> None:
        self.name, self.jaxpr, self.is_guarded = name, jaxpr, is_guarded
        self.result_types = tuple(map(type_of, jaxpr.out_avals))
        self.inexact = tuple(is_inexact(type.dtype) for type in self.result_types)
        self._function, self._has_x64 = jaxpr_as_fun(jaxpr), jax.config.jax_enable_x64

    def __repr__(self) -> str:
        return self.name

    @computed_once
    def translation(self) -> Program | str:
        with jax.enable_x64(self._has_x64):
            return translation(self.jaxpr)

    @computed_once
    def program(self) -> Program:
        """The translation, or else a call of XLA."""
        found, record = self.translation, noted(self.name)
        if isinstance(found, Program):
            return found
        record.fallback = found
        return self._on_xla()

    @computed_once
    def runner(self) -> Runner:
        return Runner(self.program, compile_at_once=True)

    @computed_once
    def may_hang_or_raise(self) -> bool:
        names = {equation.primitive.name for equation in equations_in(self.jaxpr)}
        return "while" in names or isinstance(self.translation, str) or self.translation.acts

    def _on_xla(self) -> Program:
        def function(*operands: jax.Array) -> Values:
            return self._function(*operands) or [True]

        function.__name__ = Settled(self.name)
        jitted = jax.jit(function)

        def call(*arrays: NDArray) -> list[NDArray]:
            with jax.core.eval_context(), jax.enable_x64(self._has_x64):
                return list(map(np.array, jitted(*arrays)))

        def apply(*operands: Array) -> list[Array]:
            primitive = host.effect if self.jaxpr.effects else host.pure_callback
            called = host.HostFunction(call, self.result_types or host.DONE)
            return primitive(scalar(True, BOOL), *operands, host=called)[: len(self.result_types)]

        with outside_traces():
            return build(apply, map(type_of, self.jaxpr.in_avals))

    def _derived(self, role: str, function: Callable[..., Values], avals: Values) -> Piece:
        with jax.enable_x64(self._has_x64):
            return Piece(f"{role}({self.name})", traced(function, avals), self.is_guarded)

    def _of_some(self, flags: Flags, others: Values, *own: jax.Array) -> Values:
        """As a function of the flagged operands."""
        results: Values = self._function(*spread(own, flags, others))
        return results

    @remembered
    def pushed(self, moving: Flags) -> Piece:
        """From the operands and the tangents of those that move, the results and their tangents."""

        def push(*flat: jax.Array) -> Values:
            operands, tangents = cut(flat, len(moving))
            function = functools.partial(self._of_some, moving, chosen(operands, negated(moving)))
            results, found = jax.jvp(function, chosen(operands, moving), list(tangents))
            return [*results, *chosen(found, self.inexact)]

        avals = self.jaxpr.in_avals
        return self._derived("jvp", push, [*avals, *chosen(avals, moving)])

    @remembered
    def halves(self, moving: Flags) -> Halves:
        restored: Callable[[Values], Callable[..., Values]]

        def save(*operands: jax.Array) -> Values:
            nonlocal restored
            function = functools.partial(self._of_some, moving, chosen(operands, negated(moving)))
            results, push = jax.linearize(function, *chosen(operands, moving))
            saved, restored = _closure_of(push)
            return [*results, *saved]

        def linear(*flat: jax.Array) -> Values:
            saved, tangents = cut(flat, len(saved_avals))
            return chosen(restored(saved)(*tangents), self.inexact)

        first = self._derived("forward", save, self.jaxpr.in_avals)
        saved_avals = first.jaxpr.out_avals[len(self.result_types) :]
        avals = [*saved_avals, *chosen(self.jaxpr.in_avals, moving)]
        return Halves(first, self._derived("linear", linear, avals))

    @remembered
    def transposed(self, linear: Flags, given: Flags) -> Piece:
        """From the other operands and the given results' cotangents, those of the linear ones."""
        avals, others = (chosen(self.jaxpr.in_avals, flags) for flags in (linear, negated(linear)))

        def pull(*flat: jax.Array) -> Values:
            known, cotangents = cut(flat, len(others))
            function = lambda *own: chosen(self._of_some(linear, known, *own), given)
            found: Values = jax.linear_transpose(function, *map(stand_in, avals))(list(cotangents))
            return found

        return self._derived("transpose", pull, [*others, *chosen(self.jaxpr.out_avals, given)])

    @remembered
    def batched(self, size: int, batched: Flags) -> tuple[Piece, Flags]:
        """For a batch along the first axes, and which results are batched."""
        flags: Flags = ()

        def sorted_results(*operands: jax.Array) -> tuple[Values, Values]:
            nonlocal flags
            results = self._function(*operands)
            flags = _are_batched(results, chosen(operands, batched)[0])
            return chosen(results, flags), chosen(results, negated(flags))

        def mapped(*operands: jax.Array) -> Values:
            axes = tuple(0 if flag else None for flag in batched)
            varying, shared = jax.vmap(sorted_results, axes, (0, None))(*operands)
            return spread(varying, flags, shared)

        pairs = zip(self.jaxpr.in_avals, batched)
        avals = [x.update(shape=(size, *x.shape), sharding=None) if has else x for x, has in pairs]
        return self._derived("vmap", mapped, avals), flags

    @computed_once
    def guarded(self) -> Piece:
        """With a first operand that says whether to run."""

        def idle(*_: jax.Array) -> Values:
            return [jax.numpy.zeros(*type) for type in self.result_types]

        def function(active: jax.Array, *operands: jax.Array) -> Values:
            results: Values = jax.lax.cond(active, self._function, idle, *operands)
            return results

        active: Aval = jax.core.ShapedArray((), BOOL)
        piece = self._derived("guard", function, [active, *self.jaxpr.in_avals])
        piece.is_guarded = True
        return piece


def _closure_of(push: object) -> tuple[Values, Callable[[Values], Callable[..., Values]]]:
    """The traced values that a linear function holds, and how to make it again from others."""
    leaves, structure = jax.tree.flatten(push)
    is_traced = [isinstance(x, jax.core.Tracer) for x in leaves]
    constants = chosen(leaves, negated(is_traced))
    saved, as_keys, _ = as_words(chosen(leaves, is_traced))
    return saved, lambda new: structure.unflatten(spread(as_keys(new), is_traced, constants))


def _are_batched(values: Values, witness: jax.Array) -> Flags:
    """JAX tells this only to a batching rule, which it calls if at least the witness is batched."""
    found: list[bool] = []

    def note(_: int, batched: Sequence[bool], *__: jax.Array) -> object:
        found.extend(batched[1:])
        return (), ()

    probe = jax.custom_batching.custom_vmap(lambda *_: ())
    probe.def_vmap(note)
    probe(witness, *values)
    return tuple(found)
