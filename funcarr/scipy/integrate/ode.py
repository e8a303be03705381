"""`odeint`: tracing the user's equation, and making the programs that solve it."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr import tree
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.interpret import build
from funcarr.core.program import Program
from funcarr.core.tracer import Tracer
from funcarr.core.tracing import derivative_order
from funcarr.core.types import FLOAT64, ArrayType, is_inexact
from funcarr.lax.implicit import as_floats, record_closure
from funcarr.scipy.integrate.sensitivity import Equation, solve_for_derivatives
from funcarr.scipy.integrate.stepping import Limits, State, Stepper
from funcarr.transforms.call import derive
from funcarr.transforms.control import calls, host, implicit
from funcarr.transforms.flags import Flags, cut

__all__ = ["odeint"]


def odeint(
    func: Callable[..., Any],
    y0: Any,
    t: ArrayLike,
    *args: Any,
    rtol: ArrayLike = 1.4e-8,
    atol: ArrayLike = 1.4e-8,
    mxstep: ArrayLike = 10_000_000,
    hmax: ArrayLike = math.inf,
) -> Any:
    """Solve `dy/dt = func(y, t, *args)` from `y(t[0]) = y0`, for a system that is not stiff.

    Both modes differentiate it in `y0`, `t`, `args` and all that `func` closes over.

    Args:
        func: It gives the slope of `y`, as a pytree like `y`.
        y0: The first state, a pytree. Each array of the result has a new first axis, along `t`.
        t: The times at which the state is wanted. They may fall as well as rise, and may repeat.
        args: Further arguments of `func`.
        rtol: The error of each step is kept within `atol + rtol * abs(y)`.
        atol: See `rtol`.
        mxstep: The most steps to try between two of the times.
        hmax: The longest step.

    Raises:
        RuntimeError: If it cannot reach the end, also under `jit`, `vmap` and `grad`.

    >>> import funcarr.numpy as np
    >>> odeint(lambda y, t, rate: -rate * y, 1.0, np.array([0.0, 1.0, 2.0]), np.log(2.0)).round(6)
    Array([1.  , 0.5 , 0.25], dtype=float64)
    """
    times, y0 = as_floats(as_array(t), "`t`"), as_floats(y0, "`y0`")
    if times.ndim != 1 or not times.size or times.dtype.kind == "c":
        raise error(ValueError, f"`odeint` needs a vector of real times, not {times.type}")
    limits = [fnp.asarray(x, FLOAT64) for x in (rtol, atol, mxstep, hmax)]
    if any(x.shape for x in limits):
        raise error(ValueError, "`rtol`, `atol`, `mxstep` and `hmax` must be scalars")
    leaves, structure = tree.flatten(y0)
    args = tree.map(lambda x: as_array(x) if isinstance(x, np.ndarray) else x, args)
    traced = record_closure("odeint", lambda y, t: _slopes(func(y, t, *args), y), y0, times[0])
    probed = None
    if derivative_order() and not _is_opaque(traced.program):
        probed = tuple(isinstance(x, Tracer) and is_inexact(x.dtype) for x in traced.captured)
    solver = derive(_solver, traced.program, len(times), probed)
    return structure.unflatten(solver([*leaves, times, *traced.captured, *limits]))


def _slopes(returned: Any, y: Any) -> State:
    """What `func` returned, typed like `y`. A sequence of numbers may stand for a vector."""
    found, given = tree.flatten(as_floats(returned, "a slope"))
    wanted, structure = tree.flatten(y)
    sizes = [x.size for x in wanted]
    if given != structure or any(a.shape != b.shape for a, b in zip(found, wanted)):
        is_vector = given.is_leaf() or structure.is_leaf()
        if not is_vector or sum(x.size for x in found) != sum(sizes):
            shapes = tree.map(fnp.shape, (y, returned))
            message = "`func` must return slopes shaped like the state, {}, not {}"
            raise error(ValueError, message.format(*shapes))
        found = fnp.split(
            fnp.concatenate([x.ravel() for x in found]), [*itertools.accumulate(sizes)]
        )
    if any(a.dtype.kind == "c" and b.dtype.kind != "c" for a, b in zip(found, wanted)):
        raise error(TypeError, "`func` returned complex slopes for a real state; make `y0` complex")
    return [p.cast(p.reshape_to(a, b.shape), b.dtype) for a, b in zip(found, wanted)]


def _is_opaque(program: Program) -> bool:
    """Whether it may lack a forward derivative, or must not run twice."""
    return program.has_effect or any(
        e.primitive in (calls.pulled_back, host.pure_callback)
        or any(map(_is_opaque, e.subprograms()))
        for e in program.equations
    )


def _solve(func: Program, probed: Flags | None, *inputs: Array) -> State:
    """The solution, from the first state, the times, what `func` closes over, and the limits."""
    count = len(func.outputs)
    y0, (times,), closure, limits = map(list, cut(inputs, count, 1, len(func.inputs) - count - 1))
    equation, times = Equation(func, closure), p.cast(times, FLOAT64)
    if probed is None:
        later = Stepper(equation.slopes, count, Limits(*limits)).solve(y0, times)[0]
    else:
        later = solve_for_derivatives(equation, probed, y0, times, Limits(*limits))
    return [p.concatenate([first[None], rest], 0) for first, rest in zip(y0, later)]


def _solver(func: Program, length: int, probed: Flags | None) -> Program:
    types, count = func.input_types, len(func.outputs)
    types[count] = types[count].with_shape((length,))
    types += [ArrayType((), FLOAT64)] * len(Limits._fields)
    plain = build(lambda *xs: _solve(func, None, *xs), types)
    if probed is None:
        return plain
    params = {"program": plain, "stand_in": build(lambda *xs: _solve(func, probed, *xs), types)}
    return build(lambda *xs: implicit.substituted(*xs, **params, shared=len(xs), batch=0), types)
