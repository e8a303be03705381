"""The pass of `solve_ivp` that finds values: it logs the outputs, the events and the steps.

Nothing is differentiated through it. It fixes the times at which derivatives are then solved for.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr import tree
from funcarr.core.array import Array, scalar
from funcarr.core.interpret import build
from funcarr.core.program import Program
from funcarr.core.types import BOOL, FLOAT64, INT64, ArrayType
from funcarr.pytree import PyTree, PyTreeDef
from funcarr.scipy.integrate.events import Events, Watch
from funcarr.scipy.integrate.sensitivity import Problem
from funcarr.scipy.integrate.stepping import Interval, Progress, Solver, Stepper
from funcarr.scipy.integrate.tolerances import Limits, Tolerance
from funcarr.transforms.control.while_loop import while_trees
from funcarr.transforms.runner import derive

__all__ = ["RUNNING", "STEP", "Course", "Given", "Log", "Position", "event_kind", "travel"]

RUNNING = -1  # the other statuses are SciPy's
STEP = 0
_FOREVER = 1e300
_ENDLESS = "`solve_ivp` cannot reach an infinite time, and no terminal event happens on the way"


def event_kind(k: int) -> int:
    return -1 - k


class Log(NamedTuple):
    """Rows in the order of time, of which the first `length` are filled.

    A row's kind is the position of its time among those given, or `STEP`, or an `event_kind`.
    """

    t: Array
    y: Array
    kinds: Array
    length: Array

    def with_row(self, t: Array, y: Array, kind: Array | int, is_kept: Array) -> "Log":
        row = t, y, fnp.asarray(kind, INT64)
        t, y, kinds = (p.scatter_set(a, x, self.length, batch=0) for a, x in zip(self, row))
        return Log(t, y, kinds, self.length + p.cast(is_kept, INT64))


class Given(NamedTuple):
    """The arrays that define a problem. `times` has both ends, and `t_eval` between them."""

    y0: Array
    times: Array
    closure: list[Array]
    event_closure: list[Array]
    limits: Limits
    first_step: Array | None
    min_step: Array | None


class Position(NamedTuple):
    """All that is needed to go on. `goal` is the position of the next among the times."""

    now: Progress
    goal: Array
    counts: Array  # of each event
    tries: Array
    status: Array


class Course(NamedTuple):
    """What is static about the pass. It pauses rather than log more than `capacity` rows."""

    solver: Solver
    events: Events | None
    logs_steps: bool
    capacity: int

    @property
    def terminal(self) -> tuple[int, ...]:
        return self.events.terminal if self.events else ()


def travel(
    func: Program, course: Course, given: Given, start: Position | None = None
) -> tuple[Position, Log]:
    """Go on from `start`, or from the first state, until the end or until the log is full."""
    leaves, structure = tree.flatten((given, start))
    runner = derive(_program, func, course, structure, tuple(x.type for x in leaves))
    found: PyTree = _RESULT.unflatten(runner(leaves))
    position, log = found
    return position, log


_RESULT = tree.structure(
    (Position(Progress([0], [0], 0, [], 0, 0, 0), 0, 0, 0, 0), Log(0, 0, 0, 0))  # type: ignore[arg-type, list-item]
)


def _program(
    func: Program, course: Course, structure: PyTreeDef, types: Sequence[ArrayType]
) -> Program:
    def travelled(*leaves: Array) -> list[Array]:
        arguments: PyTree = structure.unflatten(leaves)
        given, start = arguments
        return tree.leaves(_Traveller(func, course, given).run(start))

    return build(travelled, types)


class _Traveller:
    def __init__(self, func: Program, course: Course, given: Given) -> None:
        inputs = [given.y0, given.times, *given.closure]
        system = Problem(func, course.solver, given.limits, inputs).system
        tolerance = Tolerance(given.limits, 1)
        self.stepper = Stepper(system, tolerance, course.solver, shortest=given.min_step)
        self.course, self.given = course, given

    def run(self, start: Position | None) -> tuple[Position, Log]:
        # One turn of the loop may write a row for the time, and one for each event.
        rows, y0 = self.course.capacity + 1 + len(self.course.terminal), self.given.y0
        columns = ((), FLOAT64), (y0.shape, y0.dtype), ((), INT64)
        t, y, kinds = (p.zeros(ArrayType((rows, *shape), dtype)) for shape, dtype in columns)

        def goes_on(state: tuple[Position, Log]) -> Array:
            return (state[0].status == RUNNING) & (state[1].length <= self.course.capacity)

        first = start or self._start(), Log(t, y, kinds, scalar(0, INT64))
        position, log = while_trees(goes_on, lambda state: self._leg(*state), first)
        return position, log

    def _start(self) -> Position:
        given = self.given
        now = self.stepper.begin([given.y0], given.times[0])
        if given.first_step is not None:
            now = now._replace(step=given.first_step)
        elif given.min_step is not None:
            now = now._replace(step=fnp.maximum(now.step, given.min_step))
        counts = p.zeros(ArrayType((len(self.course.terminal),), INT64))
        return Position(now, scalar(1, INT64), counts, scalar(0, INT64), scalar(RUNNING, INT64))

    def _leg(self, position: Position, log: Log) -> tuple[Position, Log]:
        """Go as far as the next thing to log."""
        first, goal, counts, tries, _ = position
        start, stop = (p.gather(self.given.times, k, batch=0) for k in (goal - 1, goal))
        is_endless = fnp.isinf(stop) & any(self.course.terminal)
        stop = fnp.where(is_endless, fnp.sign(stop) * _FOREVER, stop)
        interval = Interval(start, stop - start, goal)
        now, happened = self._advanced(first, interval, counts)
        t = fnp.where(now.arrived, stop, start + now.elapsed)
        counts = p.checked(counts + happened, ~(is_endless & now.arrived), RuntimeError, _ENDLESS)

        is_step = (now.elapsed != first.elapsed) & self.course.logs_steps
        log = log.with_row(t, now.y[0], fnp.where(now.arrived, goal, STEP), now.arrived | is_step)
        for k in range(counts.size):
            log = log.with_row(t, now.y[0], event_kind(k), happened[k])

        is_stopped = scalar(False, BOOL)
        for k, most in enumerate(self.course.terminal):
            is_stopped |= (counts[k] >= most) & (most > 0)
        tries, goal = tries + (now.tries - first.tries), goal + now.arrived
        status = fnp.where(is_stopped, 1, fnp.where(goal == len(self.given.times), 0, RUNNING))
        following = Progress.at_start(now.y, now.slope, now.step, now.memory)
        now = tree.map(functools.partial(p.select, now.arrived), following, now)
        return Position(now, goal, counts, tries, p.cast(status, INT64)), log

    def _advanced(self, now: Progress, interval: Interval, counts: Array) -> tuple[Progress, Array]:
        """Where the solver pauses next, and which events happen there."""
        now = self.stepper.vetted(now, interval)._replace(arrived=interval.length == 0)
        events, unseen = self.course.events, (counts == 0) & (interval.start == self.given.times[0])
        watch = events and Watch(events, self.given.event_closure, interval, unseen)

        def stops(before: Progress, after: Progress) -> Array:
            if self.course.logs_steps:
                return after.arrived | (after.elapsed != before.elapsed)
            return after.arrived | watch.crossed(before, after).any() if watch else after.arrived

        before, after = self.stepper.advance_until(now, interval, interval.length, stops)
        return watch.first(self.stepper, before, after) if watch else (after, counts < 0)
