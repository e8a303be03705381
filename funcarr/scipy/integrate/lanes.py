"""A gradient from the tangents along each of a few inputs, in *lanes* that share their steps."""

import itertools
from collections.abc import Callable

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, from_numpy
from funcarr.core.types import NDArray
from funcarr.scipy.integrate.methods import State, System
from funcarr.scipy.integrate.sensitivity import (
    FirstState,
    Problem,
    PullToEnds,
    traced_once,
)
from funcarr.scipy.integrate.stepping import Stepper
from funcarr.scipy.integrate.tolerances import LaneTolerance
from funcarr.transforms.derivatives import jvp
from funcarr.transforms.flags import Flags, chosen, cut
from funcarr.transforms.vmap import vmap

__all__ = ["Lanes", "lane_counts"]


def lane_counts(problem: Problem, wanted: Flags) -> list[int]:
    """Of the times, only the first needs a lane: the others move just their own results."""
    return chosen(
        (1 if k == problem.leaves else x.size for k, x in enumerate(problem.inputs)), wanted
    )


class Lanes:
    """The tangents of a problem's state along each element of its `wanted` inputs."""

    def __init__(self, problem: Problem, wanted: Flags) -> None:
        self.problem, self.wanted, self.variables = problem, wanted, problem.inputs_at(wanted)
        counts = lane_counts(problem, wanted)
        self.seeds = [
            from_numpy(_seed(x, start, count, sum(counts)))
            for x, start, count in zip(self.variables, itertools.accumulate([0, *counts]), counts)
        ]

    def gradient(self, first_state: FirstState, pull_to_ends: PullToEnds, counted: State) -> State:
        problem, first = self.problem, first_state(self.variables)
        first += _pushed(first_state, [self.variables], [self.seeds])
        system = System(traced_once(self._slopes, first), problem.func_inputs)
        # The elements of `odeint`'s state may be in any units, since it has only one `atol`.
        tolerance = LaneTolerance(problem.limits, problem.leaves, problem.solver.name != "odeint")
        last = Stepper(system, tolerance, problem.solver, True).solve(first, problem.times)[1]
        ends, lanes = cut(last.y, len(first) // 2)
        at_ends, by_ends = pull_to_ends(list(ends))
        total = sum(map(_contracted, at_ends, lanes, itertools.cycle(counted)))
        return [
            x + p.cast(fnp.where(seed != 0, total, 0).sum(-1), x.dtype)
            for x, seed in zip(by_ends, self.seeds)
        ]

    def _slopes(self, state: State, t: Array) -> State:
        def slopes(y: State, xs: State) -> State:
            return self.problem.replaced(self.wanted, xs).slopes(y, t)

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


def _contracted(cotangent: Array, lanes: Array, counted: Array) -> Array:
    """For each lane. A result that does not count adds nothing, even if its tangent is infinite."""
    terms = fnp.where(((cotangent != 0) | counted)[..., None], cotangent[..., None] * lanes, 0)
    return terms.sum(tuple(range(cotangent.ndim)))
