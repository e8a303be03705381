"""`odeint`: tracing the user's equation, and checking what comes with it."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr import tree
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.interpret import build
from funcarr.core.program import Program
from funcarr.core.types import FLOAT64
from funcarr.lax.implicit import as_floats, record_closure
from funcarr.pytree import PyTree
from funcarr.scipy.integrate.methods import State
from funcarr.scipy.integrate.primitives import shared_types, solve
from funcarr.scipy.integrate.runge_kutta import DORMAND_PRINCE
from funcarr.scipy.integrate.stepping import Solver
from funcarr.transforms.named_axes import refuse_collectives
from funcarr.transforms.runner import derive

__all__ = ["as_slopes", "odeint"]


def odeint(
    func: Callable[..., PyTree],
    y0: PyTree,
    t: ArrayLike,
    *args: object,
    rtol: ArrayLike = 1.4e-8,
    atol: ArrayLike = 1.4e-8,
    mxstep: ArrayLike = 10_000_000,
    hmax: ArrayLike = math.inf,
) -> PyTree:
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
    traced = record_closure("odeint", lambda y, t: as_slopes(func(y, t, *args), y), y0, times[0])
    refuse_collectives("odeint", traced.program)
    if len(times) == 1:
        return tree.map(lambda x: x[None], y0)
    solver = derive(_solver, traced.program, len(times))
    inputs = [*leaves, p.cast(times, FLOAT64), *traced.captured, *limits]
    return structure.unflatten(solver(inputs))


def as_slopes(returned: PyTree, y: PyTree, name: str = "func") -> State:
    """What `func` returned, typed like `y`. A sequence of numbers may stand for a vector."""
    found, given = tree.flatten(as_floats(returned, "a slope"))
    wanted, structure = tree.flatten(y)
    sizes = [x.size for x in wanted]
    if given != structure or any(a.shape != b.shape for a, b in zip(found, wanted)):
        is_vector = given.is_leaf() or structure.is_leaf()
        if not is_vector or sum(x.size for x in found) != sum(sizes):
            shapes = tree.map(fnp.shape, (y, returned))
            message = "`{}` must return slopes shaped like the state, {}, not {}"
            raise error(ValueError, message.format(name, *shapes))
        found = fnp.split(
            fnp.concatenate([x.ravel() for x in found]), [*itertools.accumulate(sizes)]
        )
    if any(a.dtype.kind == "c" and b.dtype.kind != "c" for a, b in zip(found, wanted)):
        raise error(
            TypeError, f"`{name}` returned complex slopes for a real state; make `y0` complex"
        )
    return [p.cast(p.reshape_to(a, b.shape), b.dtype) for a, b in zip(found, wanted)]


def _solver(func: Program, length: int) -> Program:
    def solved(*inputs: Array) -> State:
        later = solve(func, Solver("odeint", DORMAND_PRINCE), *inputs)
        return [p.concatenate([first[None], rest], 0) for first, rest in zip(inputs, later)]

    return build(solved, shared_types(func, length))
