"""Refusing a derivative in the time at which a slope jumps.

A condition has no slope, so the tangents would miss what moving the jump does. But `interp`, a ramp
and many functions of the library hold conditions at which nothing jumps. So each time at which one
changes is found, and the slopes on its two sides are compared.
"""

import functools
import operator
from collections.abc import Sequence

from funcarr import lax
from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, scalar
from funcarr.core.interpret import interpret
from funcarr.core.program import Program, Var
from funcarr.core.types import INT64, DType
from funcarr.scipy.integrate.methods import State
from funcarr.scipy.integrate.sensitivity import Problem
from funcarr.transforms.calls import inlined
from funcarr.transforms.exactness import is_decision
from funcarr.transforms.flags import Flags, chosen
from funcarr.transforms.prune import prune

__all__ = ["without_moving_jumps"]

_STRIDE = 0.0271  # of the whole span. It is no round share, so that no period hides between two.
_MOST_STRIDES = 1000
_NUDGE = 0.01
_REFUSAL = (
    "the slope jumps at t = {float}, and the derivative in that time would be lost. Solve on each "
    "side of it with a function that does not switch, or hold the time by `lax.stop_gradient`"
)


def without_moving_jumps(problem: Problem, moving: Flags) -> Problem:
    """The same problem, after raising if the time of a jump depends on the `moving` inputs."""
    func = inlined(problem.func)
    if not (conditions := _moving_conditions(func, moving)):
        return problem
    jumps, time = _Switches(problem, func, conditions).first_jump()
    message, detail = f"`{problem.solver.name}`: {_REFUSAL}", p.bitcast(time, dtype=INT64)
    mxstep = p.checked(problem.limits.mxstep, ~jumps, NotImplementedError, message, detail)
    return problem._replace(limits=problem.limits._replace(mxstep=mxstep))


def _moving_conditions(func: Program, moving: Flags) -> list[Var]:
    """The decisions about the time and a moving parameter, in which the state has no part."""
    leaves, found = len(func.outputs), list[Var]()
    timed = func.dependents([func.inputs[leaves]]) - func.dependents(func.inputs[:leaves])
    moved = set(chosen(func.inputs[leaves + 1 :], moving[leaves + 1 :]))
    for equation in func.equations:
        if moved.isdisjoint(equation.inputs):
            continue
        if is_decision(func, equation):
            found += [v for v in equation.outputs if v in timed]
        elif equation.primitive.is_differentiable:
            moved.update(equation.outputs)
    return found


def _nudged(state: Sequence[Array]) -> State:
    """A state nearby whose elements differ, as a jump may be in proportion to one that is 0."""
    nudged, count = [], 0
    for y in state:
        shares = fnp.arange(count + 1, count + y.size + 1).reshape(y.shape) * 0.618 % 1
        nudged.append(p.cast(y + _NUDGE * shares * (1 - y), y.dtype))
        count += y.size
    return nudged


def _any(flags: Sequence[Array]) -> Array:
    return functools.reduce(operator.or_, map(fnp.any, flags))


def _middle(low: Array, high: Array) -> Array:
    return low + (high - low) / 2


def _eps(dtype: DType) -> float:
    return float(fnp.finfo(dtype).eps)


class _Switches:
    """The times at which some conditions in a function change."""

    def __init__(self, problem: Problem, func: Program, conditions: list[Var]) -> None:
        self.problem, self.state = problem, _nudged(problem.inputs[: problem.leaves])
        self.deciding = prune(func.with_outputs(conditions))
        self.decided = prune(func.with_inputs([*func.inputs, *conditions]))
        self.start, self.end = fnp.min(problem.times), fnp.max(problem.times)
        self.span = self.end - self.start
        self.resolution = _eps(func.input_types[problem.leaves].dtype)

    def conditions(self, t: Array) -> list[Array]:
        return interpret(self.deciding, self.problem.func_inputs(self.state, t))

    def slopes(self, t: Array, conditions: list[Array]) -> State:
        inputs = self.problem.func_inputs(self.state, fnp.clip(t, self.start, self.end))
        return interpret(self.decided, [*inputs, *conditions])

    def first_jump(self) -> tuple[Array, Array]:
        """Whether there is one, and its time."""

        def goes_on(search: tuple[Array, Array, Array]) -> Array:
            jumps, t, strides = search
            return ~jumps & (t < self.end) & (strides < _MOST_STRIDES)

        def stride(search: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            _, t, strides = search
            before, after = self.bracket(t, fnp.minimum(t + _STRIDE * self.span, self.end))
            jumps = lax.cond(before < after, self.jumps, lambda *_: False, before, after)
            return jumps, after, strides + 1

        first = fnp.asarray(False), self.start, scalar(0, INT64)
        jumps, time, _ = lax.while_loop(goes_on, stride, first)
        return jumps, time

    def bracket(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Neighbouring times between which a condition changes, or else `high` twice."""
        first = self.conditions(low)

        def has_changed(t: Array) -> Array:
            return _any([a != b for a, b in zip(first, self.conditions(t))])

        def are_apart(ends: tuple[Array, Array]) -> Array:
            return (ends[0] < _middle(*ends)) & (_middle(*ends) < ends[1])

        def halved(ends: tuple[Array, Array]) -> tuple[Array, Array]:
            is_past = has_changed(middle := _middle(*ends))
            return fnp.where(is_past, ends[0], middle), fnp.where(is_past, middle, ends[1])

        return lax.while_loop(are_apart, halved, (fnp.where(has_changed(high), low, high), high))

    def jumps(self, before: Array, after: Array) -> Array:
        """Whether the slopes on the two sides differ by more than rounding would explain."""
        old, new = self.conditions(before), self.conditions(after)
        blur = 16 * self.resolution * abs(after)
        distances = fnp.stack([0 * blur, blur, _STRIDE * self.span, 10 * _STRIDE * self.span])
        earlier = lax.map(lambda distance: self.slopes(after - distance, old), distances)
        later = lax.map(lambda distance: self.slopes(after + distance, new), distances)
        flags = []
        for a, b in zip(earlier, later):
            size = fnp.nanmax(fnp.fmax(abs(a), abs(b)), 0)
            noise = abs(a[1] - a[0]) + abs(b[1] - b[0]) + _eps(size.dtype) ** 0.5 * size
            flags.append(abs(a[0] - b[0]) > noise)
        return _any(flags)
