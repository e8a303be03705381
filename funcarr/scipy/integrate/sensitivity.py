"""The derivatives of a solution, each found by an adaptive solve of its own.

Steps that suit the state may be far too long for its derivatives, as at an equilibrium. So nothing
is differentiated through the steps. Forward mode solves for the state together with its tangents,
and reverse mode solves the adjoint of that system. Both control the error of what they return.

The state itself is never solved backwards, which would be unstable. The adjoint reads it from the
forward steps, which are taken again from checkpoints.

For a few inputs it is quicker to solve for the tangents along each of them, in *lanes* that share
their steps. An adjoint jumps at each output, which in a stiff system takes many short steps.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr import tree
from funcarr.core.array import Array, from_numpy, scalar
from funcarr.core.interpret import build, interpret
from funcarr.core.program import Program
from funcarr.core.types import FLOAT64, INT64, ArrayType, NDArray
from funcarr.primitives.rules import Tangents
from funcarr.pytree import PyTree
from funcarr.scipy.integrate.jets import Jet, jet_of, push_jets
from funcarr.scipy.integrate.methods import Moment, Slope, State, System
from funcarr.scipy.integrate.runge_kutta import DORMAND_PRINCE
from funcarr.scipy.integrate.stepping import Interval, Progress, Solver, Stepper, intervals_of
from funcarr.scipy.integrate.tolerances import (
    DerivativeTolerance,
    LaneTolerance,
    Limits,
    Tolerance,
    largest_finite,
)
from funcarr.transforms.batch import batch_program
from funcarr.transforms.control import ruled_calls
from funcarr.transforms.control.reversal import in_reverse
from funcarr.transforms.control.scan import scan_trees
from funcarr.transforms.control.while_loop import while_trees
from funcarr.transforms.derivatives import jvp, vjp
from funcarr.transforms.flags import Flags, chosen, cut, negated, spread
from funcarr.transforms.record import record
from funcarr.transforms.vmap import vmap

__all__ = ["Problem", "joining_step"]

# The most elements of the inputs that get lanes, for an explicit method and for a stiff one.
_MOST_LANES = {False: 8, True: 32}

_FirstState: TypeAlias = Callable[[State], State]  # from the wanted inputs
_PullToEnds: TypeAlias = Callable[[State], tuple[State, State]]  # cotangents of states and inputs


def _unit(arrays: Tangents) -> Array:
    """The greatest finite size among the elements, or 1 if there is none but 0."""
    largest = largest_finite([x for x in arrays if x is not None])
    return p.select(largest > 0, largest, p.like(1, largest))


def _scaled(x: Array, factor: Array) -> Array:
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
        moves_times = self._moves_times()
        problem, scale = self._settling(moves_times)._normalised()
        ends = problem._stepper().solve(problem._first_state(moves_times), self.times)[1]
        return [_scaled(y, scale) for y in problem._results(ends.y, moves_times)]

    def gradient(self, cotangents: State, counted: State, wanted: Flags) -> list[Array]:
        """The `wanted` inputs' cotangents, from those of `derivative` where they are `counted`."""
        moves_times, variables = self._moves_times() or wanted[self.leaves], self._chosen(wanted)
        problem, scale = self._settling(moves_times)._normalised()

        def first_state(xs: State) -> State:
            return problem._with(wanted, xs)._first_state(moves_times)

        def results(ys: State, xs: State) -> State:
            found = problem._with(wanted, xs)._results(ys, moves_times)
            return [fnp.where(mask, y, 0) for mask, y in zip(counted, found)]

        def pull_to_ends(ys: State) -> tuple[State, State]:
            at_ends, by_ends = vjp(results, ys, variables)[1](cotangents)
            return at_ends, by_ends

        if self._suits_lanes(wanted):
            totals = _Lanes(problem, wanted).gradient(first_state, pull_to_ends, counted)
        else:
            adjoint = _Adjoint(problem, wanted, _unit(cotangents))
            totals = adjoint.gradient(first_state, pull_to_ends, counted)
        return [_scaled(x, scale) for x in totals]

    def _suits_lanes(self, wanted: Flags) -> bool:
        """`odeint` keeps to the adjoint, where one input's infinite slope spoils no other's."""
        is_real = all(x.dtype.kind == "f" for x in [self.inputs[0], *self._chosen(wanted)])
        is_few = sum(_lane_counts(self, wanted)) <= _MOST_LANES[self.solver.method.is_stiff]
        return self.solver.name != "odeint" and is_real and is_few and not _has_rule(self.func)

    def _settling(self, moves_times: bool) -> "Problem":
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

    def _chosen(self, flags: Flags) -> State:
        return chosen(self.inputs, flags)

    def _with(self, flags: Flags, values: State) -> "Problem":
        return self._replace(inputs=spread(values, flags, self._chosen(negated(flags))))

    def _moves_times(self) -> bool:
        return any(direction[self.leaves] is not None for direction in self.directions)

    def _normalised(self) -> tuple["Problem", Array]:
        """The problem with directions of a size near 1, and the factor for its results."""
        sizes = map(_unit, self.directions)
        # Powers of two, so that dividing by them is exact.
        units = [fnp.ldexp(1.0, fnp.frexp(size)[1] - 1) for size in sizes]
        directions = [
            [t if t is None else p.cast(t / unit, t.dtype) for t in direction]
            for direction, unit in zip(self.directions, units)
        ]
        return self._replace(directions=directions), math.prod(units, start=scalar(1, FLOAT64))

    def _stepper(self) -> Stepper:
        tolerance = DerivativeTolerance(self.limits, self.leaves, scalar(1, FLOAT64))
        return Stepper(self.system, tolerance, self.solver, True)

    def _time_jet(self, rows: int | slice) -> Jet:
        return [t if t is None else t[rows] for t in self._jet(self.leaves)]

    def _first_state(self, moves_times: bool) -> State:
        jets = [
            [p.zeros(self.inputs[k].type) if x is None else x for x in self._jet(k)]
            for k in range(self.leaves)
        ]
        if moves_times:
            jets = push_jets(
                joining_step(self.func, False), [*jets, self._time_jet(0), *self._closure()]
            )
        return _as_state(jets)

    def _results(self, states: State, moves_times: bool) -> State:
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


def _traced_once(slope: Slope, y: State) -> Slope:
    """The same function, whose transforms are not applied again for each stage of a step."""
    types = [*(x.type for x in y), ArrayType((), FLOAT64)]
    traced = record("a slope", lambda *xs: slope(list(xs[:-1]), xs[-1]), types)
    return lambda y, t: interpret(traced.program, [*y, t, *traced.captured])


def _has_rule(program: Program) -> bool:
    """Whether it has a custom rule, which may be meant for reverse mode alone."""
    return any(
        e.primitive is ruled_calls.custom or any(map(_has_rule, e.subprograms()))
        for e in program.equations
    )


def _lane_counts(problem: Problem, wanted: Flags) -> list[int]:
    """Of the times, only the first needs a lane: the others move just their own results."""
    return chosen(
        (1 if k == problem.leaves else x.size for k, x in enumerate(problem.inputs)), wanted
    )


class _Lanes:
    """The tangents of a problem's state along each element of its `wanted` inputs."""

    def __init__(self, problem: Problem, wanted: Flags) -> None:
        self.problem, self.wanted, self.variables = problem, wanted, problem._chosen(wanted)
        counts = _lane_counts(problem, wanted)
        self.seeds = [
            from_numpy(_seed(x, start, count, sum(counts)))
            for x, start, count in zip(self.variables, itertools.accumulate([0, *counts]), counts)
        ]

    def gradient(
        self, first_state: _FirstState, pull_to_ends: _PullToEnds, counted: State
    ) -> State:
        problem, first = self.problem, first_state(self.variables)
        first += _pushed(first_state, [self.variables], [self.seeds])
        system = System(_traced_once(self._slopes, first), problem.func_inputs)
        tolerance = LaneTolerance(problem.limits, problem.leaves, scalar(1, FLOAT64))
        last = Stepper(system, tolerance, problem.solver, True).solve(first, problem.times)[1]
        ends, lanes = cut(last.y, len(first) // 2)
        at_ends, by_ends = pull_to_ends(list(ends))
        # A result that does not count adds nothing, even if its tangent is infinite.
        total = sum(
            fnp.where(((c != 0) | counted[0])[..., None], c[..., None] * lane, 0).sum((0, 1))
            for c, lane in zip(at_ends, lanes)
        )
        return [
            x + p.cast(fnp.where(seed != 0, total, 0).sum(-1), x.dtype)
            for x, seed in zip(by_ends, self.seeds)
        ]

    def _slopes(self, state: State, t: Array) -> State:
        def slopes(y: State, xs: State) -> State:
            return self.problem._with(self.wanted, xs).slopes(y, t)

        y, lanes = map(list, cut(state, len(state) // 2))
        return slopes(y, self.variables) + _pushed(slopes, [y, self.variables], [lanes, self.seeds])


def _seed(x: Array, start: int, count: int, width: int) -> NDArray:
    """The tangents of `x` in every lane, if its first `count` elements have those from `start`."""
    seed = np.eye(x.size, width, start, x.dtype)
    seed[count:] = 0
    return seed.reshape(*x.shape, width)


def _pushed(function: Callable[..., State], at: list[State], lanes: list[State]) -> State:
    """The function's tangents. Lanes are along the last axis, where vectors can hold them."""
    found: State = vmap(lambda dots: jvp(function, at, dots)[1], -1, -1)(lanes)
    return found


class _Adjoint:
    """The cotangents of a problem's state, and then of the values that its slope closes over."""

    def __init__(self, problem: Problem, wanted: Flags, unit: Array) -> None:
        solver = problem.solver._replace(method=problem.solver.method.interpolating())
        self.problem, self.variables = problem._replace(solver=solver), problem._chosen(wanted)
        self.wanted = (False,) * (problem.leaves + 1) + wanted[problem.leaves + 1 :]
        self.forward, self.method = self.problem._stepper(), problem.solver.method
        self.tolerance = DerivativeTolerance(problem.limits, 0, unit)

    def gradient(
        self, first_state: _FirstState, pull_to_ends: _PullToEnds, counted: State
    ) -> State:
        first, pull_to_start = vjp(first_state, self.variables)
        starts, ends = self.forward.solve(first, self.problem.times)
        at_ends, by_ends = pull_to_ends(ends.y)
        at_start, by_slopes = self.solve(starts, ends, at_ends, counted)
        totals = [a + b for a, b in zip(pull_to_start(at_start)[0], by_ends)]
        rest = len(totals) - len(by_slopes)
        totals[rest:] = [a + b for a, b in zip(totals[rest:], by_slopes)]
        return totals

    def solve(
        self, starts: Progress, ends: Progress, cotangents: State, counted: State
    ) -> tuple[State, State]:
        """The cotangents of the first state and the inputs, from those at the intervals' ends."""
        intervals, size = intervals_of(self.problem.times), len(cotangents)
        y = [p.zeros(x.type.with_shape(x.shape[1:])) for x in cotangents]
        y += [p.zeros(x.type) for x in self.problem._chosen(self.wanted)]
        memory, seen = self.tolerance.first_memory(y), [x != x for x in y[: len(counted)]]
        first = Progress.at_start(y, y, scalar(np.inf, FLOAT64), memory), seen
        rows = (
            intervals._replace(number=intervals.number - 1),
            starts,
            ends.tries,
            cotangents,
            counted,
        )
        last = scan_trees(self._cross, first, rows, len(intervals.start), True)[0][0]
        return last.y[:size], last.y[size:]

    def _cross(
        self, carry: tuple[Progress, State], row: tuple[Interval, Progress, Array, State, State]
    ) -> tuple[tuple[Progress, State], None]:
        (now, seen), (interval, start, tries, cotangents, counted) = carry, row
        seen = [a | b for a, b in zip(seen, counted)]
        y = [a + b for a, b in zip(now.y, cotangents)] + now.y[len(cotangents) :]
        now = now._replace(y=y, elapsed=interval.length, tries=scalar(0, INT64))
        leaves, structure = tree.flatten(start)
        progress: Callable[[State], PyTree] = structure.unflatten

        def advance(xs: State) -> State:
            following = self.forward.attempt(progress(xs), interval, interval.length)
            return tree.leaves(following)

        def visit(now: Progress, xs: State) -> Progress:
            return self._back_to(progress(xs), now, interval, seen)

        return (in_reverse(while_trees, advance, leaves, tries, visit, now), seen), None

    def _back_to(self, node: Progress, now: Progress, interval: Interval, seen: State) -> Progress:
        """Go back over the forward step that starts at `node`, in as many steps as that takes."""
        h = now.elapsed - node.elapsed  # zero if the step was rejected
        state_at, rate = self.forward.step(node, interval, h).at, fnp.where(h == 0, 0, 1 / h)
        size = len(node.y)

        def slopes(y: State, elapsed: Array) -> State:
            state = state_at((elapsed - node.elapsed) * rate)
            return self._slopes(y[:size], state, interval.start + elapsed, seen)

        def inputs(_: State, elapsed: Array) -> State:
            state = state_at((elapsed - node.elapsed) * rate)
            return self.problem.func_inputs(state, interval.start + elapsed)

        system = System(_traced_once(slopes, now.y), inputs, size)
        first = now._replace(slope=system.slope(now.y, now.elapsed), arrived=h == 0)
        solver = self.problem.solver._replace(method=self.method, settles=False)
        stepper = Stepper(system, self.tolerance, solver, True, interval.start)
        return stepper.advance(first, interval._replace(start=scalar(0, FLOAT64)), node.elapsed)

    def _slopes(self, cotangents: State, state: State, t: Array, seen: State) -> State:
        # An element that no counted result has reached adds nothing, even if its slope is infinite.
        counts = [(x != 0) | seen[k % len(seen)] for k, x in enumerate(cotangents)]

        def forward(state: State, xs: State) -> State:
            slopes = self.problem._with(self.wanted, xs).slopes(state, t)
            return [fnp.where(mask, slope, 0) for mask, slope in zip(counts, slopes)]

        pulled = vjp(forward, state, self.problem._chosen(self.wanted))[1](cotangents)
        return [-x for part in pulled for x in part]
