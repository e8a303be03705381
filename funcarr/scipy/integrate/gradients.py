"""Reverse mode: by lanes of tangents where the inputs are few, and else by the adjoint.

The adjoint's cost does not grow with the inputs. But it takes the forward steps again, and it jumps
at each output, which in a stiff system takes many short steps.
"""

from collections.abc import Iterator

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.program import Equation, Program
from funcarr.primitives import kinds
from funcarr.scipy.integrate.adjoint import Adjoint
from funcarr.scipy.integrate.lanes import Lanes, lane_counts
from funcarr.scipy.integrate.methods import State
from funcarr.scipy.integrate.sensitivity import Problem, scaled, unit_of
from funcarr.transforms.control import ruled_calls
from funcarr.transforms.derivatives import vjp
from funcarr.transforms.flags import Flags

__all__ = ["gradient"]

_MOST_LANES, _MOST_STIFF_LANES = 8, 32
_MOST_LANE_ELEMENTS = 256  # beyond this an explicit method's time is in proportion to its lanes

# These can have an infinite slope at a finite value. That would be NaN in every lane, as 0 × ∞.
_STEEP = p.sqrt, p.cbrt, p.power, p.arcsin, p.arccos, p.arccosh, p.hypot, p.arctan2


def gradient(problem: Problem, cotangents: State, counted: State, wanted: Flags) -> State:
    """The `wanted` inputs' cotangents, from those of its `derivative` where they are `counted`."""
    moves_times = problem.has_moving_times() or wanted[problem.leaves]
    problem, scale = problem.settling(moves_times).normalised()

    def first_state(xs: State) -> State:
        return problem.replaced(wanted, xs).first_state(moves_times)

    def results(ys: State, xs: State) -> State:
        found = problem.replaced(wanted, xs).results(ys, moves_times)
        return [fnp.where(mask, y, 0) for mask, y in zip(counted, found)]

    def pull_to_ends(ys: State) -> tuple[State, State]:
        at_ends, by_ends = vjp(results, ys, problem.inputs_at(wanted))[1](cotangents)
        return at_ends, by_ends

    by_lanes = _suits_lanes(problem, wanted)
    way = Lanes(problem, wanted) if by_lanes else Adjoint(problem, wanted, unit_of(cotangents))
    return [scaled(x, scale) for x in way.gradient(first_state, pull_to_ends, counted)]


def _suits_lanes(problem: Problem, wanted: Flags) -> bool:
    state, lanes = problem.inputs[: problem.leaves], sum(lane_counts(problem, wanted))
    used = {equation.primitive for equation in _equations(problem.func)}
    is_real = all(x.dtype.kind == "f" for x in [*state, *problem.inputs_at(wanted)])
    if not is_real or ruled_calls.custom in used:  # a rule may be meant for reverse mode alone
        return False
    if problem.solver.method.is_stiff:
        return 0 < lanes <= _MOST_STIFF_LANES
    is_small = lanes * sum(x.size for x in state) <= _MOST_LANE_ELEMENTS
    is_tame = used.isdisjoint(_STEEP) and not any(isinstance(x, kinds.Library) for x in used)
    return 0 < lanes <= _MOST_LANES and is_small and is_tame


def _equations(program: Program) -> Iterator[Equation]:
    for equation in program.equations:
        yield equation
        for inner in equation.subprograms():
            yield from _equations(inner)
