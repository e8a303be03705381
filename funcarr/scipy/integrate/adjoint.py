"""A gradient from the adjoint of a problem and its tangents, which runs back in time.

The state itself is never solved backwards, which would be unstable. The adjoint reads it from the
forward steps, which are taken again from checkpoints.
"""

from collections.abc import Callable

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr import tree
from funcarr.core.array import Array, scalar
from funcarr.core.types import FLOAT64, INT64
from funcarr.pytree import PyTree
from funcarr.scipy.integrate.methods import State, System
from funcarr.scipy.integrate.sensitivity import FirstState, Problem, PullToEnds, traced_once
from funcarr.scipy.integrate.stepping import Interval, Progress, Stepper, intervals_of
from funcarr.scipy.integrate.tolerances import (
    DerivativeTolerance,
)
from funcarr.transforms.control.reversal import in_reverse
from funcarr.transforms.control.scan import scan_trees
from funcarr.transforms.control.while_loop import while_trees
from funcarr.transforms.derivatives import vjp
from funcarr.transforms.flags import Flags

__all__ = ["Adjoint"]


class Adjoint:
    """The cotangents of a problem's state, and then of the values that its slope closes over."""

    def __init__(self, problem: Problem, wanted: Flags, unit: Array) -> None:
        solver = problem.solver._replace(method=problem.solver.method.interpolating())
        self.problem, self.variables = problem._replace(solver=solver), problem.inputs_at(wanted)
        self.wanted = (False,) * (problem.leaves + 1) + wanted[problem.leaves + 1 :]
        self.forward, self.method = self.problem.stepper(), problem.solver.method
        self.tolerance = DerivativeTolerance(problem.limits, 0, unit)

    def gradient(self, first_state: FirstState, pull_to_ends: PullToEnds, counted: State) -> State:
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
        y += [p.zeros(x.type) for x in self.problem.inputs_at(self.wanted)]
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

        system = System(traced_once(slopes, now.y), inputs, size)
        first = now._replace(slope=system.slope(now.y, now.elapsed), arrived=h == 0)
        solver = self.problem.solver._replace(method=self.method, settles=False)
        stepper = Stepper(system, self.tolerance, solver, True, interval.start)
        return stepper.advance(first, interval._replace(start=scalar(0, FLOAT64)), node.elapsed)

    def _slopes(self, cotangents: State, state: State, t: Array, seen: State) -> State:
        # An element that no counted result has reached adds nothing, even if its slope is infinite.
        counts = [(x != 0) | seen[k % len(seen)] for k, x in enumerate(cotangents)]

        def forward(state: State, xs: State) -> State:
            slopes = self.problem.replaced(self.wanted, xs).slopes(state, t)
            return [fnp.where(mask, slope, 0) for mask, slope in zip(counts, slopes)]

        pulled = vjp(forward, state, self.problem.inputs_at(self.wanted))[1](cotangents)
        return [-x for part in pulled for x in part]
