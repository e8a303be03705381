"""`solve_ivp`: SciPy's arguments, checked and traced."""

import math
import operator
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.types import FLOAT64
from funcarr.lax.implicit import as_floats, record_closure
from funcarr.pytree import PyTree
from funcarr.scipy.integrate.events import Events
from funcarr.scipy.integrate.jacobians import jacobian_of
from funcarr.scipy.integrate.methods import Method
from funcarr.scipy.integrate.ode import as_slopes
from funcarr.scipy.integrate.outcome import Request, outcome
from funcarr.scipy.integrate.results import OdeResult, as_complex
from funcarr.scipy.integrate.rosenbrock import Rosenbrock
from funcarr.scipy.integrate.runge_kutta import explicit_method
from funcarr.scipy.integrate.tolerances import Limits
from funcarr.scipy.integrate.trajectory import Given
from funcarr.transforms.named_axes import refuse_collectives

__all__ = ["solve_ivp"]

_EXPLICIT, _STIFF = ("RK23", "RK45", "DOP853"), ("Radau", "BDF", "LSODA")
_ABOUT_THE_JACOBIAN = {"jac", "jac_sparsity", "lband", "uband"}

Function: TypeAlias = Callable[..., PyTree]


def solve_ivp(
    fun: Function,
    t_span: ArrayLike | Sequence[ArrayLike],
    y0: ArrayLike | Sequence[ArrayLike],
    method: str | type = "RK45",
    t_eval: ArrayLike | Sequence[ArrayLike] | None = None,
    dense_output: bool = False,
    events: Function | Sequence[Function] | None = None,
    vectorized: bool = False,
    args: Iterable[object] | None = None,
    *,
    rtol: ArrayLike = 1e-3,
    atol: ArrayLike = 1e-6,
    first_step: ArrayLike | None = None,
    max_step: ArrayLike = math.inf,
    min_step: ArrayLike | None = None,
    max_steps: ArrayLike = 10_000_000,
    max_events: int = 64,
    **options: object,
) -> OdeResult:
    """Solve `dy/dt = fun(t, y, *args)` from `y(t_span[0]) = y0`, as SciPy's `solve_ivp` does.

    Both modes differentiate the states and the events' times, in `y0`, the times, `args` and all
    that the functions close over. Under `jit` and `vmap` it needs `t_eval`, and NaN marks an event
    that did not happen and the states after a terminal one.

    Args:
        fun: It gives the slope of `y`, as a vector or a list.
        t_span: The first time and the last, which may be the earlier.
        y0: The first state, a vector.
        method: `"RK45"`, `"RK23"` or `"DOP853"`. For a stiff system `"Radau"`, `"BDF"` or
            `"LSODA"`, all of which stand for one Rosenbrock method of order 5.
        t_eval: The times at which the state is wanted, in order. Without it, those of the steps.
        dense_output: Whether the result's `sol` gives the state at any time.
        events: Functions of `(t, y, *args)` whose zeros are wanted. Each may have the attributes
            `terminal`, how often it happens before the solver stops, and `direction`.
        vectorized: Whether `fun` takes the state as a column.
        args: Further arguments of `fun` and of the events.
        rtol: The error of each step is kept within `atol + rtol * abs(y)`.
        atol: See `rtol`. Either may have an entry for each element.
        first_step: The length of the first step to try.
        max_step: The longest step.
        min_step: It gives up if it needs a shorter step.
        max_steps: The most steps to try between two of the times.
        max_events: Under `jit` and `vmap`, the room for each event that is not terminal.
        options: `jac`, `jac_sparsity`, `lband` and `uband` are accepted and not needed. The
            Jacobian and its pattern are derived from `fun`.

    Raises:
        RuntimeError: If it cannot reach the end, with the time and the reason.

    >>> import funcarr
    >>> def fall(height):
    ...     lands = lambda t, y: y[0]
    ...     lands.terminal = True
    ...     found = solve_ivp(lambda t, y: [y[1], -2.0], (0, 10), [height, 0.0], events=lands)
    ...     return found.t_events[0][0]
    >>> [float(x.round(9)) for x in funcarr.value_and_grad(fall)(9.0)]
    [3.0, 0.166666667]
    """
    name = _method_name(method)
    if unknown := sorted(options.keys() - _ABOUT_THE_JACOBIAN):
        warnings.warn(f"these arguments of `solve_ivp` have no effect: {unknown}", stacklevel=2)
    y, times, extra = _vector(y0, "y0"), _times(t_span, t_eval), _arguments(args)
    # The stiff method works on real numbers, so a slope need not be holomorphic.
    is_split = name in _STIFF and y.dtype.kind == "c"
    limits = Limits(
        _tolerance(rtol, "rtol", y, is_split),
        _tolerance(atol, "atol", y, is_split),
        _positive(max_steps, "max_steps"),
        _positive(max_step, "max_step"),
    )

    def split(y: Array) -> Array:
        return fnp.concatenate([y.real, y.imag]) if is_split else y

    def call(function: Function, y: Array, t: Array) -> PyTree:
        return function(t, as_complex(y) if is_split else y, *extra)

    def slope(state: Array, t: Array) -> Array:
        on_column = lambda t, y, *args: fun(t, y[:, None], *args)
        return split(as_slopes(call(on_column if vectorized else fun, state, t), y, "fun")[0])

    traced = record_closure("solve_ivp", slope, split(y), times[0])
    refuse_collectives("solve_ivp", traced.program)
    functions = [events] if callable(events) else None if events is None else list(events)
    watched, event_closure = _events(functions or [], call, split(y), times[0])
    given = Given(
        split(y),
        p.cast(times, FLOAT64),
        traced.captured,
        event_closure,
        limits,
        None if first_step is None else _positive(first_step, "first_step"),
        None if min_step is None else fnp.asarray(min_step, FLOAT64).reshape(()),
    )
    stepping: Method = (
        Rosenbrock(jacobian_of(traced.program, traced.captured))
        if name in _STIFF and y.size
        else explicit_method(name if y.size else "RK45")
    )
    wishes = t_eval is not None, bool(dense_output), events is not None, is_split
    request = Request(stepping, watched, *wishes, operator.index(max_events), times.dtype)
    return outcome(traced.program, request, given)


def _method_name(method: str | type) -> str:
    """SciPy's own classes stand for their names."""
    is_scipys = isinstance(method, type) and method.__module__.startswith("scipy.integrate.")
    name = method.__name__ if isinstance(method, type) and is_scipys else method
    if not isinstance(name, str) or name not in _EXPLICIT + _STIFF:
        raise error(ValueError, f"`method` must be one of {_EXPLICIT + _STIFF}, not {method!r}")
    return name


def _vector(x: ArrayLike | Sequence[ArrayLike], name: str) -> Array:
    found: Array = as_floats(fnp.asarray(x), f"`{name}`")
    if found.ndim != 1:
        raise error(ValueError, f"`{name}` must be 1-dimensional, not {found.type}")
    return found


def _times(
    t_span: ArrayLike | Sequence[ArrayLike], t_eval: ArrayLike | Sequence[ArrayLike] | None
) -> Array:
    """Both ends, with `t_eval` between them."""
    span = _vector(t_span, "t_span")
    if span.size != 2:
        raise error(ValueError, f"`t_span` must be two times, not {span.type}")
    times = span
    if t_eval is not None:
        times = fnp.concatenate([span[:1], _vector(t_eval, "t_eval"), span[1:]])
    if times.dtype.kind == "c":
        raise error(ValueError, "the times of `solve_ivp` must be real")
    if t_eval is None:
        return times
    outside = (times < span.min()) | (times > span.max())
    times = p.checked(times, ~outside, ValueError, "values in `t_eval` are not within `t_span`")
    turns = fnp.where(span[1] < span[0], times[1:] > times[:-1], times[1:] < times[:-1])
    return p.checked(times, ~turns, ValueError, "values in `t_eval` are not properly sorted")


def _arguments(args: Iterable[object] | None) -> list[object]:
    try:
        listed = [] if args is None else [*args]
    except TypeError:
        raise error(TypeError, f"`args` must be a tuple, such as `args=({args},)`") from None
    return [
        as_array(x) if isinstance(x, np.ndarray) and x.dtype.kind in "biufc" else x for x in listed
    ]


def _tolerance(value: ArrayLike, name: str, y: Array, is_split: bool) -> Array:
    x = fnp.asarray(value, FLOAT64)
    if x.shape not in ((), y.shape):
        raise error(ValueError, f"`{name}` must be a scalar or shaped like `y0`, not {x.type}")
    x = p.checked(x, x >= 0, ValueError, f"`{name}` must not be negative")
    return fnp.tile(x, 2) if is_split and x.ndim else x


def _positive(value: ArrayLike, name: str) -> Array:
    x = fnp.asarray(value, FLOAT64)
    if x.ndim:
        raise error(ValueError, f"`{name}` must be a scalar, not {x.type}")
    return p.checked(x, x > 0, ValueError, f"`{name}` must be positive")


def _events(
    functions: Sequence[Function], call: Callable[[Function, Array, Array], PyTree], *likes: Array
) -> tuple[Events | None, list[Array]]:
    """The events, and what they close over."""
    if not functions:
        return None, []

    def value(function: Function, y: Array, t: Array) -> Array:
        found = fnp.asarray(call(function, y, t))
        if found.size != 1 or found.dtype.kind == "c":
            raise error(ValueError, f"an event must return one real number, not {found.type}")
        return p.cast(found.reshape(()), FLOAT64)

    traced = record_closure(
        "solve_ivp", lambda y, t: fnp.stack([value(f, y, t) for f in functions]), *likes
    )
    refuse_collectives("solve_ivp", traced.program)
    terminal = [getattr(f, "terminal", None) or 0 for f in functions]
    if any(n < 0 or n != int(n) for n in terminal):
        raise error(ValueError, "an event's `terminal` must be a boolean or a positive integer")
    directions = (int(np.sign(getattr(f, "direction", 0))) for f in functions)
    return Events(traced.program, tuple(directions), tuple(map(int, terminal))), traced.captured
