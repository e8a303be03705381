"""Computing the entries of a sparse Jacobian in one compiled pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from funcarr import primitives as p
from funcarr.core.array import Array, from_numpy
from funcarr.core.interpret import build, interpret
from funcarr.core.keys import BoundedCache
from funcarr.core.modes import outside_traces
from funcarr.core.program import Program, Var
from funcarr.core.types import FLOAT32, INT64, ArrayType, DType, is_inexact
from funcarr.numpy.sparse.pattern import Pattern
from funcarr.sparse.arrays import csr_array
from funcarr.sparse.colouring import colour
from funcarr.sparse.constants import Constants, Facts
from funcarr.sparse.parsing import is_constant
from funcarr.sparse.patterns import inline_calls, pattern_of
from funcarr.transforms.batch import apply_batched, ensure_batched
from funcarr.transforms.flags import cut
from funcarr.transforms.prune import prune
from funcarr.transforms.reverse import forward_passes, reverse_passes
from funcarr.transforms.runner import Runner

__all__ = ["SparseJacobian"]

_PLANS_KEPT = 4


class _Plan(NamedTuple):
    known: set[Var]
    facts: Facts
    pattern: sparse.csr_array
    places: Pattern  # the same, as a result holds it
    colouring: list[Array]
    runner: Runner


class SparseJacobian:
    """The Jacobian of a program in its first `count` inputs. The others are constants."""

    def __init__(self, program: Program, count: int) -> None:
        self.program, self.count = program, count
        self.first, self.push = forward_passes(program, count, len(program.outputs))
        self.linear = inline_calls(build(self._tangents, program.input_types + self.argument_types))
        self._plans: tuple[_Plan, ...] = ()
        self._runners: BoundedCache[tuple[int, ...], Runner] = BoundedCache(_PLANS_KEPT)

    @property
    def argument_types(self) -> list[ArrayType]:
        return self.program.input_types[: self.count]

    def plan(self, inputs: Sequence[Array | None]) -> _Plan:
        """The pattern and how to get its entries, whatever the values of inputs that are None."""
        known = zip(self.linear.inputs[self.count :], inputs[self.count :])
        constants = Constants(self.linear, {v: x.__array__ for v, x in known if x is not None})
        plans = (plan for plan in self._plans if plan.known == constants.known)
        plan = next((plan for plan in plans if constants.agree(plan.facts)), None)
        if plan is None:
            plan = self._plan(constants)
            self._plans = (plan, *self._plans[: _PLANS_KEPT - 1])
        return plan

    def __call__(self, inputs: Sequence[Array]) -> csr_array:
        known = [x if k >= self.count and is_constant(x) else None for k, x in enumerate(inputs)]
        with outside_traces():
            plan = self.plan(known)
        return csr_array.on(plan.places, *plan.runner([*inputs, *plan.colouring]))

    def _saved(self, inputs: Sequence[Array]) -> list[Array]:
        return interpret(self.first, inputs)[len(self.program.outputs) :]

    def _tangents(self, *flat: Array) -> list[Array]:
        inputs, tangents = cut(flat, len(self.program.inputs))
        return interpret(self.push, [*self._saved(inputs), *tangents])

    def _plan(self, constants: Constants) -> _Plan:
        pattern = pattern_of(constants, self.linear.inputs[len(self.program.inputs) :])
        pattern.sort_indices()
        colouring = colour(pattern)
        forward, reverse = (int(colours.max(initial=-1)) + 1 for colours in colouring[:2])
        sizes = forward, reverse, pattern.nnz
        if (runner := self._runners.get(sizes)) is None:
            types = self.program.input_types + [ArrayType(x.shape, INT64) for x in colouring]
            entries = build(lambda *xs: [self._entries(xs, forward, reverse)], types)
            runner = self._runners.remember(sizes, Runner(prune(entries), compile_at_once=True))
        places = Pattern(pattern.shape, pattern.indptr, pattern.indices)
        colours = list(map(from_numpy, colouring))
        return _Plan(constants.known, constants.facts, pattern, places, colours, runner)

    def _entries(self, flat: Sequence[Array], forward: int, reverse: int) -> Array:
        *inputs, columns, rows, positions = flat
        types = self.argument_types + self.program.output_types
        floats = [t.dtype for t in types if is_inexact(t.dtype) and t.dtype.itemsize > 2]
        saved, dtype, products = self._saved(inputs), np.result_type(FLOAT32, *floats), []
        if forward:
            products.append(_products(self.push, saved, columns, forward, dtype))
        if reverse:
            pull = reverse_passes(self.program, self.count, len(self.program.outputs))[1]
            products.append(_products(pull, saved, rows, reverse, dtype))
        if not products:
            return p.zeros(ArrayType((0,), dtype))
        return p.gather(p.concatenate(products, 0), positions, batch=0)


def _products(
    linear: Program, saved: list[Array], colours: Array, count: int, dtype: DType
) -> Array:
    """A linear map applied to the indicator of each colour, with the results end to end."""
    seeds, start = [], 0
    for type in linear.input_types[len(saved) :]:
        own = p.repeat_first(p.take_range(colours, 0, range(start, start + type.size)), count)
        hot = p.cast(own == p.axis_iota(own.shape, 0), type.dtype)
        seeds.append(p.reshape_to(hot, (count, *type.shape)))
        start += type.size
    is_seed = [False] * len(saved) + [True] * len(seeds)
    results, batched = apply_batched(linear, saved + seeds, is_seed)
    results = ensure_batched(results, batched, [True] * len(results), count)
    rows = [p.cast(p.reshape_to(y, (count, y.size // count)), dtype) for y in results]
    joined = p.concatenate(rows, 1)
    return p.reshape_to(joined, (joined.size,))
