"""The derivatives of a solution, each found by an adaptive solve of its own.

Steps that suit the state may be far too long for its derivatives, as at an equilibrium. So nothing
is differentiated through the steps. Forward mode solves for the state together with its tangents,
and controls the error of them all. `gradients` has reverse mode.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, scalar
from funcarr.core.interpret import build, interpret
from funcarr.core.program import Program
from funcarr.core.types import FLOAT64, ArrayType
from funcarr.primitives.rules import Tangents
from funcarr.scipy.integrate.jets import Jet, jet_of, push_jets
from funcarr.scipy.integrate.methods import Moment, Slope, State, System
from funcarr.scipy.integrate.runge_kutta import DORMAND_PRINCE
from funcarr.scipy.integrate.stepping import Solver, Stepper
from funcarr.scipy.integrate.tolerances import (
    DerivativeTolerance,
    Limits,
    Tolerance,
    largest_finite,
)
from funcarr.transforms.batch import batch_program
from funcarr.transforms.flags import Flags, chosen, cut, negated, spread
from funcarr.transforms.record import record

__all__ = [
    "FirstState",
    "Problem",
    "PullToEnds",
    "joining_step",
    "scaled",
    "traced_once",
    "unit_of",
]

FirstState: TypeAlias = Callable[[State], State]  # from the wanted inputs
PullToEnds: TypeAlias = Callable[[State], tuple[State, State]]  # cotangents of states and inputs


def unit_of(arrays: Tangents) -> Array:
    """The greatest finite size among the elements, or 1 if there is none but 0."""
    largest = largest_finite([x for x in arrays if x is not None])
    return p.select(largest > 0, largest, p.like(1, largest))


def scaled(x: Array, factor: Array) -> Array:
    return p.cast(x * factor, x.dtype)


class Problem(NamedTuple):
    """An initial value problem, and the directions along which it is differentiated.

    Attributes:
        func: The slopes, from the state, the time, and the values that it closes over.
        inputs: The first state, the times, and those values.
        directions: Each has a tangent, or None, for each input.
    """

    func: Program
    solver: Solver
    limits: Limits
    inputs: Sequence[Array]
    directions: Sequence[Tangents] = ()

    @property
    def leaves(self) -> int:
        """How many arrays the state has."""
        return len(self.func.outputs)

    @property
    def times(self) -> Array:
        return self.inputs[self.leaves]

    @property
    def system(self) -> System:
        return System(self.slopes, self.func_inputs)

    def solution(self) -> State:
        """The state at each time after the first."""
        stepper = Stepper(self.system, Tolerance(self.limits, self.leaves), self.solver)
        return stepper.solve(list(self.inputs[: self.leaves]), self.times)[1].y

    def derivative(self) -> State:
        """The derivative of the solution along all the directions."""
        moves_times = self.has_moving_times()
        problem, scale = self.settling(moves_times).normalised()
        ends = problem.stepper().solve(problem.first_state(moves_times), self.times)[1]
        return [scaled(y, scale) for y in problem.results(ends.y, moves_times)]

    def settling(self, moves_times: bool) -> "Problem":
        """With the steps that derivatives in the times need, if they move."""
        settles = self.solver.settles or (moves_times and self.solver.method.is_stiff)
        return self._replace(solver=self.solver._replace(settles=settles))

    def func_inputs(self, state: State, t: Array) -> State:
        return [*state[: self.leaves], self._as_time(t), *self.inputs[self.leaves + 1 :]]

    def slopes(self, state: State, t: Array) -> State:
        """The slopes of a state that holds entry 0 of each array's jet, then entry 1, and so on."""
        time = jet_of(self._as_time(t), [None] * len(self.directions))
        return _as_state(push_jets(self.func, [*self._as_jets(state), time, *self._closure()]))

    def _as_time(self, t: Array) -> Array:
        return p.cast(t, self.func.input_types[self.leaves].dtype)

    def _as_jets(self, state: State) -> list[Jet]:
        return [state[k :: self.leaves] for k in range(self.leaves)]

    def _jet(self, k: int) -> Jet:
        return jet_of(self.inputs[k], [direction[k] for direction in self.directions])

    def _closure(self) -> list[Jet]:
        return [self._jet(k) for k in range(self.leaves + 1, len(self.inputs))]

    def inputs_at(self, flags: Flags) -> State:
        return chosen(self.inputs, flags)

    def replaced(self, flags: Flags, values: State) -> "Problem":
        """With other values for the flagged inputs."""
        return self._replace(inputs=spread(values, flags, self.inputs_at(negated(flags))))

    def has_moving_times(self) -> bool:
        return any(direction[self.leaves] is not None for direction in self.directions)

    def normalised(self) -> tuple["Problem", Array]:
        """The problem with directions of a size near 1, and the factor for its results."""
        sizes = map(unit_of, self.directions)
        # Powers of two, so that dividing by them is exact.
        units = [fnp.ldexp(1.0, fnp.frexp(size)[1] - 1) for size in sizes]
        directions = [
            [t if t is None else p.cast(t / unit, t.dtype) for t in direction]
            for direction, unit in zip(self.directions, units)
        ]
        return self._replace(directions=directions), math.prod(units, start=scalar(1, FLOAT64))

    def stepper(self) -> Stepper:
        tolerance = DerivativeTolerance(self.limits, self.leaves, scalar(1, FLOAT64))
        return Stepper(self.system, tolerance, self.solver, True)

    def _time_jet(self, rows: int | slice) -> Jet:
        return [t if t is None else t[rows] for t in self._jet(self.leaves)]

    def first_state(self, moves_times: bool) -> State:
        jets = [
            [p.zeros(self.inputs[k].type) if x is None else x for x in self._jet(k)]
            for k in range(self.leaves)
        ]
        if moves_times:
            jets = push_jets(
                joining_step(self.func, False), [*jets, self._time_jet(0), *self._closure()]
            )
        return _as_state(jets)

    def results(self, states: State, moves_times: bool) -> State:
        """The highest derivative in the stacked states."""
        if not moves_times:
            return states[-self.leaves :]
        step, rows = joining_step(self.func, True), len(self.times) - 1
        stacked = (True,) * (self.leaves + 1) + (False,) * (len(self.inputs) - self.leaves - 1)
        steps, _ = batch_program(step, rows, stacked, (True,) * self.leaves)
        jets = [*self._as_jets(states), self._time_jet(slice(1, None)), *self._closure()]
        return [jet[-1] for jet in push_jets(steps, jets)]


def _as_state(jets: Sequence[Sequence[Array]]) -> State:
    return [x for entries in zip(*jets) for x in entries]


def joining_step(func: Program, outwards: bool) -> Program:
    """Like `func`, but it gives the state after a step from a fixed time to `t`, or back.

    The solver runs between fixed times. Times that move are joined to those by this step of length
    zero, whose derivatives are exact up to the fifth.
    """
    leaves, types = len(func.outputs), func.input_types
    dtype, types[leaves] = types[leaves].dtype, ArrayType((), FLOAT64)

    def step(*inputs: Array) -> State:
        y, (t,), closure = map(list, cut(inputs, leaves, 1))
        fixed = p.stop_gradient(t)
        start, h = (fixed, t - fixed) if outwards else (t, fixed - t)

        def slope(y: State, t: Array) -> State:
            return interpret(func, [*y, p.cast(t, dtype), *closure])

        first = Moment(y, slope(y, start), start, scalar(0, FLOAT64))
        return DORMAND_PRINCE.stages(slope, first, h)[0]

    return build(step, types)


def traced_once(slope: Slope, y: State) -> Slope:
    """The same function, whose transforms are not applied again for each stage of a step."""
    types = [*(x.type for x in y), ArrayType((), FLOAT64)]
    traced = record("a slope", lambda *xs: slope(list(xs[:-1]), xs[-1]), types)
    return lambda y, t: interpret(traced.program, [*y, t, *traced.captured])
