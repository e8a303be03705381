"""From a traced problem to the result of `solve_ivp`.

One pass logs the values. Their derivatives are attached afterwards: those of the states are the
ones of a solve through the logged times, and those of an event's time come from its equation.

Where the inputs have values, as under plain `grad`, the log is as long as it needs to be. Where
they have none, its length is fixed and NaN fills what is left.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr import tree
from funcarr.core.array import Array, from_numpy
from funcarr.core.demand import catch_up, peek
from funcarr.core.errors import TracerValueError, error
from funcarr.core.interpret import interpret
from funcarr.core.modes import state
from funcarr.core.program import Program
from funcarr.core.types import DType
from funcarr.lax.implicit import custom_root
from funcarr.pytree import PyTree
from funcarr.scipy.integrate.events import Events
from funcarr.scipy.integrate.methods import Method
from funcarr.scipy.integrate.primitives import solve
from funcarr.scipy.integrate.results import OdeResult, OdeSolution, as_complex
from funcarr.scipy.integrate.sensitivity import joining_step
from funcarr.scipy.integrate.stepping import Solver
from funcarr.scipy.integrate.tolerances import Limits
from funcarr.scipy.integrate.trajectory import (
    RUNNING,
    STEP,
    Course,
    Given,
    Log,
    Position,
    event_kind,
    travel,
)
from funcarr.transforms.prune import prune
from funcarr.transforms.scope import may_be_differentiated
from funcarr.transforms.vmap import vmap

__all__ = ["Request", "outcome"]

_ROWS_AT_ONCE, _BYTES_AT_ONCE = 1024, 1 << 24  # of a log whose length is not known
_MESSAGES = "The solver reached the end of `t_span`.", "A terminal event happened."
_EITHER = "The solver reached the end of `t_span` or a terminal event: see `status`."


class Request(NamedTuple):
    """What is static about a call. `is_split` says that the state holds a complex one's parts."""

    method: Method
    events: Events | None
    has_times: bool
    is_dense: bool
    lists_events: bool
    is_split: bool
    max_events: int
    time_dtype: DType

    @property
    def terminal(self) -> tuple[int, ...]:
        return self.events.terminal if self.events else ()

    @property
    def room(self) -> list[int]:
        return [n or self.max_events for n in self.terminal]

    def course(self, logs_steps: bool, capacity: int) -> Course:
        looks_within = logs_steps or self.events
        method = (
            self.method.interpolating() if looks_within and self.method.is_stiff else self.method
        )
        return Course(Solver("solve_ivp", method), self.events, logs_steps, capacity)


def outcome(func: Program, request: Request, given: Given) -> OdeResult:
    if (values := _values_of(given)) is not None:
        return _Outcome(func, request, given, True, *_whole_log(func, request, values)).result()
    if not request.has_times:
        raise error(
            TracerValueError,
            "under `jit`, `vmap` or a loop, `solve_ivp` needs `t_eval`, since the number of its "
            "steps is not known. For the last state alone, give `t_eval=t_span[1:]`.",
        )
    return _Outcome(func, request, given, False, *_fixed_log(func, request, given)).result()


def _values_of(given: Given) -> Given | None:
    """The same without its tracers, if they all have values and no program is being staged."""
    trace = state.trace
    while trace is not None:
        if trace.staged:
            return None
        trace = trace.parent
    leaves, structure = tree.flatten(given)
    found = [x if x.is_plain else peek(x) for x in leaves]
    known = [fnp.asarray(x) for x in found if x is not None]
    return cast("Given", structure.unflatten(known)) if len(known) == len(found) else None


def _whole_log(func: Program, request: Request, given: Given) -> tuple[Position, Log]:
    logs_steps, capacity = request.is_dense or not request.has_times, len(given.times)
    if varies := logs_steps or request.events:
        capacity += min(_ROWS_AT_ONCE, _BYTES_AT_ONCE // max(1, given.y0.nbytes))
    course, parts = request.course(logs_steps, capacity), []
    position: Position | None = None
    while position is None or int(position.status) == RUNNING:
        position, log = travel(func, course, given, position)
        parts.append([x[: int(log.length)] for x in log[:3]])
    t, y, kinds = map(fnp.concatenate, zip(*parts))
    log = Log(t, y, kinds, fnp.asarray(len(t)))
    # A power of two, so that a few programs for the derivatives serve logs of any length.
    is_padded = varies and may_be_differentiated()
    return position, _resized(log, 1 << (len(t) - 1).bit_length()) if is_padded else log


def _fixed_log(func: Program, request: Request, given: Given) -> tuple[Position, Log]:
    capacity = len(given.times) - 1 + sum(request.room)
    constant = tree.map(lambda x: p.stop_gradient(x) if x.dtype.kind in "fc" else x, given)
    position, log = travel(func, request.course(False, capacity), constant)
    if not request.events:
        return position, Log(
            given.times[1:], log.y[:capacity], p.iota(size=capacity) + 1, log.length
        )
    fits = position.counts <= from_numpy(np.array(request.room))
    message = (
        f"event {{}} of `solve_ivp` happens over {request.max_events} times; raise `max_events`"
    )
    status, length = (
        p.checked(x, fits, RuntimeError, message, p.iota(size=fits.size))
        for x in (position.status, log.length)
    )
    return position._replace(status=status), _resized(log._replace(length=length), capacity)


def _resized(log: Log, size: int) -> Log:
    """With this many rows. Those that are not filled become steps of length zero."""
    places = p.iota(size=size)
    t, y, kinds = (p.gather(x, fnp.minimum(places, log.length - 1), batch=0) for x in log[:3])
    return Log(t, y, fnp.where(places < log.length, kinds, STEP), log.length)


def _with_derivatives(values: PyTree, function: Callable[[], PyTree]) -> PyTree:
    """The values, with the derivatives of a function that gives the same. It is never run."""
    if not may_be_differentiated():
        return values
    difference = lambda x: tree.map(fnp.subtract, x, function())
    return custom_root(difference, values, lambda _, x: x, lambda _, y: y)


def _scalar_limits(limits: Limits) -> Limits:
    """With the least tolerance of any element, unless that is 0."""

    def least(x: Array) -> Array:
        return fnp.min(fnp.where(x > 0, x, x.max(initial=0)), initial=np.inf) if x.ndim else x

    return limits._replace(rtol=least(limits.rtol), atol=least(limits.atol))


class _Outcome:
    """Reads a result's fields from a log. `is_whole` says that Python can see its values."""

    def __init__(
        self,
        func: Program,
        request: Request,
        given: Given,
        is_whole: bool,
        position: Position,
        log: Log,
    ) -> None:
        self.func, self.request, self.given = prune(func, effects=False), request, given
        self.is_whole, self.position = is_whole, position
        self.solver = Solver("solve_ivp", request.method)
        self.rest = [*given.closure, *_scalar_limits(given.limits)]
        self._pause()
        self.log = self._differentiable(log)
        self._pause()

    def result(self) -> OdeResult:
        request, position = self.request, self.position
        events = [self._event(k) for k in range(len(request.terminal))]
        self._pause()
        t, y = self._at_times() if request.has_times else self._at_steps(events)
        as_time = functools.partial(p.cast, dtype=request.time_dtype)
        as_state = as_complex if request.is_split else lambda y: y
        tries, status = (int(x) if self.is_whole else x for x in (position.tries, position.status))
        is_known = self.is_whole or not any(request.terminal)
        return OdeResult(
            t=as_time(t),
            y=as_state(y).T,
            sol=self._solution() if request.is_dense else None,
            t_events=[as_time(t) for t, _ in events] if request.lists_events else None,
            y_events=[as_state(y) for _, y in events] if request.lists_events else None,
            nfev=1 + tries * request.method.evaluations,
            njev=tries * request.method.is_stiff,
            nlu=tries * request.method.is_stiff,
            status=status,
            message=_MESSAGES[self.is_whole and int(status)] if is_known else _EITHER,
        )

    def _moving_times(self, log: Log) -> Array:
        """The log's times, where those that the user gave have their derivatives."""
        times = p.gather(self.given.times, fnp.maximum(log.kinds, 0), batch=0)
        return fnp.where(log.kinds > STEP, times, log.t)

    def _differentiable(self, log: Log) -> Log:
        given, t = self.given, self._moving_times(log)
        settles = self.request.method.is_stiff and self.request.events is not None

        def solved() -> Array:
            times, solver = (
                fnp.concatenate([given.times[:1], t]),
                self.solver._replace(settles=settles),
            )
            return solve(self.func, solver, given.y0, times, *self.rest)[0]

        return log._replace(t=t, y=_with_derivatives(log.y, solved))

    def _pause(self) -> None:
        """Under plain `grad`, keep the solves apart from the work whose shapes change with the log.

        Each is then a segment of its own, which is compiled once.
        """
        trace, varies = state.trace, self.request.is_dense or not self.request.has_times
        if self.is_whole and varies and trace and not trace.parent and trace.known.differentiates:
            catch_up(trace)

    def _rows(self, is_wanted: Array, room: int) -> tuple[Array, Array, Array]:
        """The times and states of some rows, and which of the `room` places have one."""
        (rows,) = fnp.nonzero(is_wanted, size=None if self.is_whole else room)
        t, y = (p.gather(x, rows, batch=0) for x in self.log[:2])
        return t, y, fnp.arange(len(rows)) < is_wanted.sum()

    def _at_times(self) -> tuple[Array, Array]:
        times, log = self.given.times[1:-1], self.log
        if not self.request.events and not (self.is_whole and self.request.is_dense):
            return times, log.y[:-1]
        t, y, is_filled = self._rows((log.kinds > STEP) & (log.kinds <= len(times)), len(times))
        return (t, y) if self.is_whole else (times, fnp.where(is_filled[:, None], y, np.nan))

    def _at_steps(self, events: list[tuple[Array, Array]]) -> tuple[Array, Array]:
        kinds = self.log.kinds
        t, y, _ = self._rows((kinds >= STEP) & (fnp.arange(len(kinds)) < self.log.length), 0)
        for (times, states), most in zip(events, self.request.terminal):
            if 0 < most == len(times):  # the last step ends on this event, and moves with it
                t, y = fnp.concatenate([t[:-1], times[-1:]]), fnp.concatenate([y[:-1], states[-1:]])
        return self._after_start(t, y)

    def _after_start(self, t: Array, y: Array) -> tuple[Array, Array]:
        given = self.given
        return fnp.concatenate([given.times[:1], t]), fnp.concatenate([given.y0[None], y])

    def _solution(self) -> OdeSolution:
        size = int(self.log.length) if self.is_whole else None
        t, y = self._after_start(self.log.t[:size], self.log.y[:size])
        return OdeSolution(t, y, self.rest, self.func, self.solver, self.request.is_split)

    def _event(self, k: int) -> tuple[Array, Array]:
        t, y, is_filled = self._rows(self.log.kinds == event_kind(k), self.request.room[k])
        if len(t):
            crossing = functools.partial(self._crossing, k)
            found = tree.map(p.stop_gradient, (t, y))
            t, y = _with_derivatives(found, functools.partial(vmap(crossing), t, y))
        return fnp.where(is_filled, t, np.nan), fnp.where(is_filled[:, None], y, np.nan)

    def _crossing(self, k: int, t: Array, y: Array) -> tuple[Array, Array]:
        """An event's time and state, which move so that its value stays zero, from fixed ones."""
        events, given, step = self.request.events, self.given, joining_step(self.func, True)
        assert events
        quiet = events._replace(program=prune(events.program, effects=False))

        def state_at(t: Array) -> Array:
            moved: Array = interpret(step, [y, t, *given.closure])[0]
            return moved

        def value(t: Array) -> Array:
            return quiet.values(state_at(t), t, given.event_closure)[k]

        t = custom_root(value, t, lambda _, t: t, lambda slope, x: x / slope(fnp.ones_like(x)))
        return t, state_at(t)
